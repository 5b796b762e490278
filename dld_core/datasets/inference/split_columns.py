"""Detect the table columns that assign splits, and parse their cells."""

from dld_core.datasets.name_parsing import (
    get_exact_split_kind,
    get_split_kind,
    has_keyword,
    normalize_name,
    normalize_split_name,
    tokenize_name,
)
from dld_core.datasets.tabular.tables import Table, sample_rows

_SPLIT_COLUMN_NAMES = {"split", "subset", "partition", "datasplit", "datasetsplit"}
_TRUE_VALUES = {"true", "1", "1.0", "yes"}
_FALSE_VALUES = {"false", "0", "0.0", "no", ""}
_BOOLEAN_VALUES = _TRUE_VALUES | _FALSE_VALUES
_UNASSIGNED_VALUES = {"", "UNASSIGNED"}


def find_split_columns(table: Table) -> list[str]:
    """Return the columns that are named as splits, that flag one split, or that hold only split names."""
    sampled_rows = sample_rows(table.rows)

    def is_split_column(column_index: int, column: str) -> bool:
        if normalize_name(column) in _SPLIT_COLUMN_NAMES:
            return True
        is_hugging_face_label = (table.stem, table.path_column, column) == ("metadata", "file_name", "label")
        is_declared_label = column in (table.fixed_label_column, *table.raw.declared_label_columns)
        if table.is_cleaned_table or is_hugging_face_label or is_declared_label:
            return False  # the format says what the column is, although classes may be named like splits
        values = {cells[column_index].strip() for cells in sampled_rows}
        if _get_flagged_split(column) and set(map(str.lower, values)) <= _BOOLEAN_VALUES:
            return True
        if get_exact_split_kind(column) and _is_lone_split_flag(table, column):
            return True
        kinds = set(map(get_exact_split_kind, values - _UNASSIGNED_VALUES))
        is_single_class = normalize_name(column) in ("label", "class") and len(kinds) == 1  # every image shows a train
        return bool(kinds) and "" not in kinds and not is_single_class

    return [
        column
        for column_index, column in enumerate(table.columns)
        if column != table.path_column and is_split_column(column_index, column)
    ]


def parse_split_cell(cell: str, column: str, training_value: str = "") -> str:
    """Return the split that `cell` denotes, or "". If `training_value` is given, any other value means test."""
    if training_value:
        if not cell:
            return ""
        return "train" if cell == training_value else "test"
    flagged_split = _get_flagged_split(column) or get_exact_split_kind(column)
    if flagged_split and cell.lower() in _TRUE_VALUES:
        return flagged_split
    if flagged_split and cell.lower() in _FALSE_VALUES:
        return "test" if get_split_kind(flagged_split) == "train" else "train"
    return normalize_split_name(cell) or cell


def _get_flagged_split(column: str) -> str:
    """Return the split that a name such as `is_valid` flags, or "". A bare `train` may be a one-hot class."""
    prefix, *other_tokens = tokenize_name(column) or [""]
    remainder = "_".join(other_tokens)
    return normalize_split_name(remainder) if prefix in ("is", "in", "for") and get_exact_split_kind(remainder) else ""


def _is_lone_split_flag(table: Table, column: str) -> bool:
    """Return whether a column named like a split, such as `test`, is the table's only boolean column.

    Among other boolean columns it is a one-hot class. A column `valid` that is mostly true means "correct".
    """
    sampled_rows = sample_rows(table.rows)
    values_by_column = {
        name: [cells[column_index].strip().lower() for cells in sampled_rows]
        for column_index, name in enumerate(table.columns)
    }
    boolean_columns = {
        name
        for name, values in values_by_column.items()
        if _BOOLEAN_VALUES.issuperset(values) and not _TRUE_VALUES.isdisjoint(values)
    }
    if column not in boolean_columns:
        return False
    if any(not has_keyword(name, {"label", "class", "target"}) for name in boolean_columns - {column}):
        return False
    is_mostly_true = sum(value in _TRUE_VALUES for value in values_by_column[column]) > len(sampled_rows) / 2
    return not (is_mostly_true and normalize_name(column) == "valid")
