"""Build label sources from table columns: a single column, one-hot columns, class scores or annotators' votes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dld_core.datasets.inference.column_groups import (
    are_flags,
    find_class_score_columns,
    find_max_score_columns,
    is_annotator_vote_column,
    parse_flag,
)
from dld_core.datasets.inference.column_weights import weigh_columns
from dld_core.datasets.inference.label_sources import LabelSource, Weight
from dld_core.datasets.inference.majority_vote import Vote, apply_majority_vote
from dld_core.datasets.inference.regions import parse_box_list_labels
from dld_core.datasets.inference.table_groups import TableGroup
from dld_core.datasets.name_parsing import is_unlabeled_name
from dld_core.datasets.records import DatasetConfig, format_list
from dld_core.datasets.tabular.multi_label_cells import split_multi_label_cells
from dld_core.datasets.tabular.tables import Table

# Each source costs a pass over the rows, and a wide table has hundreds of columns that nobody would select.
_MIN_SOURCES_PER_GROUP = 4
_MAX_SOURCES_PER_GROUP = 12
_MIN_PLACEHOLDER_ROWS = 5  # test rows with one constant value, before that value counts as a placeholder


class _ColumnDecoder(NamedTuple):
    """How a row's cells in some columns encode labels."""

    description: str
    decode_row: Callable[[dict[str, str]], list[tuple[str, list[str]]]]  # returns (annotator, labels) pairs
    declared_classes: Sequence[str] = ()
    notes: Sequence[str] = ()


def find_table_sources(group: TableGroup, config: DatasetConfig, test_images: set[str]) -> list[LabelSource]:
    """Return the sources with the highest weights in `group`, and the one that `config.label_column` selects."""
    requested_columns = resolve_label_columns(config.label_column, group.first_table)
    weights = weigh_columns(group, requested_columns)
    plausible_count = sum(weight >= Weight.MIN_PLAUSIBLE for weight in weights.values())
    source_count = min(max(_MIN_SOURCES_PER_GROUP, plausible_count + 1), _MAX_SOURCES_PER_GROUP)
    ranked_columns = sorted(weights, key=lambda columns: (columns != requested_columns, -weights[columns]))
    sources = [
        _build_column_source(group, list(columns), weights[columns], config, test_images)
        for columns in ranked_columns[:source_count]
    ]

    has_only_paths = not any(map(any, group.column_sample.values()))
    if has_only_paths and len(group.tables) > 1 and not any(table.split_kind for table in group.tables):
        sources.append(_build_class_list_source(group))
    return sources


def resolve_label_columns(label_column: str, table: Table) -> tuple[str, ...]:
    """Resolve one column name, or several separated by commas. Return () unless `table` has them all."""
    if label_column and (column := table.find_column(label_column)):
        return (column,)
    columns = tuple(table.find_column(name.strip()) for name in label_column.split(",") if name.strip())
    return columns if all(columns) else ()


def _build_class_list_source(group: TableGroup) -> LabelSource:
    """Label each image with the name of the list that contains it, as with cats.txt and dogs.txt."""
    return LabelSource(
        kind="table",
        choice={"labels_from": group.first_table.name},
        description=f"the names of the lists {group.display_name}",
        weight=Weight.OTHER_COLUMN,
        labels={image: table.stem for table in group.tables for image in table.matched_images},
        used_columns={table: [] for table in group.tables},
    )


def _build_column_source(
    group: TableGroup, columns: list[str], weight: float, config: DatasetConfig, test_images: set[str]
) -> LabelSource:
    decoder = _select_decoder(group, columns)
    source = LabelSource(
        kind="table",
        choice={"labels_from": group.first_table.name, "label_column": ",".join(columns)},
        description=f"{decoder.description} of {group.display_name}",
        weight=weight,
        labels={},
        declared_classes=list(decoder.declared_classes),
        notes=list(decoder.notes),
        labels_regions=group.labels_regions(columns[0]) and not group.first_table.holds_predictions,
    )
    used_columns = [*columns, group.annotator_column] if group.annotator_column else columns
    votes_by_image: dict[str, list[Vote]] = defaultdict(list)
    for table in group.tables:
        if not config.labels and _holds_test_placeholders(table, columns, test_images):
            source.notes.append(f"{table.name} gives all its test images one value, which is taken for a placeholder.")
            continue
        source.used_columns[table] = used_columns
        column_indices = [(column, table.columns.index(column)) for column in used_columns]
        for (row_number, cells), images in zip(table.rows, table.images_by_row, strict=True):
            row = {column: cells[column_index] for column, column_index in column_indices}
            votes = [Vote(annotator, labels, row_number) for annotator, labels in decoder.decode_row(row) if labels]
            for image in images:
                votes_by_image[image] += votes
    apply_majority_vote(source, votes_by_image, join_multi_labels=config.several_labels == "join")
    return source


def _select_decoder(group: TableGroup, columns: list[str]) -> _ColumnDecoder:
    quoted_names = format_list((f"“{column}”" for column in columns), 4)
    distinct_cells = {cell for table in group.tables for column in columns for cell in table.get_cells(column)}
    if group.holds_box_lists(columns[0]):
        labels_by_cell = {cell: parse_box_list_labels(cell) for cell in distinct_cells}
    else:
        known_labels = set().union(*(table.known_labels for table in group.tables))
        labels_by_cell = split_multi_label_cells(distinct_cells, known_labels)
    class_names = {column: group.first_table.get_key_path(column)[-1] for column in columns}
    if len(columns) == 1:
        return _ColumnDecoder(
            f"the column {quoted_names}",
            lambda row: [(row.get(group.annotator_column, ""), labels_by_cell[row[columns[0]]])],
            [name for table in group.tables for name in table.raw.declared_classes],
        )

    if not any(map(is_annotator_vote_column, columns)):
        if all(are_flags(group.column_sample.get(column, [])) for column in columns):
            return _build_one_hot_decoder(class_names, quoted_names, distinct_cells)
        score_group = find_class_score_columns(group.column_sample)
        if score_group and score_group.columns == columns:
            return _ColumnDecoder(
                f"the largest of the columns {quoted_names}",
                lambda row: [("", [class_names[column] for column in find_max_score_columns(row, columns)])],
                list(class_names.values()),
            )
    return _ColumnDecoder(
        f"the majority of the columns {quoted_names}",
        lambda row: [(column, labels_by_cell[row[column]]) for column in columns],
    )


def _build_one_hot_decoder(class_names: dict[str, str], quoted_names: str, distinct_cells: set[str]) -> _ColumnDecoder:
    """`class_names` holds the class of each column."""
    class_names = {column: name for column, name in class_names.items() if not is_unlabeled_name(name)}
    notes = []
    if invalid_flags := sorted(cell for cell in distinct_cells if parse_flag(cell) is None):
        values = format_list(invalid_flags)
        notes.append(f"In the one-hot columns, these values are neither yes nor no, and count as no: {values}.")
    return _ColumnDecoder(
        f"the one-hot columns {quoted_names}",
        lambda row: [("", [name for column, name in class_names.items() if parse_flag(row[column])])],
        list(class_names.values()),
        notes,
    )


def _holds_test_placeholders(table: Table, columns: list[str], test_images: set[str]) -> bool:
    """Return whether `table` lists only test images, with one constant value in each of `columns`."""
    is_test_table = table.split_kind == "test" or table.matched_images <= test_images
    if not is_test_table or len(table.rows) < _MIN_PLACEHOLDER_ROWS:
        return False
    return all(len(set(table.get_cells(column))) == 1 for column in columns)
