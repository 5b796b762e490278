"""Estimate how likely each column, or group of columns, is to hold the labels."""

import re
from collections import defaultdict

from dld_core.datasets.inference.column_groups import (
    ColumnGroup,
    ColumnSample,
    find_annotator_columns,
    find_class_score_columns,
    find_one_hot_columns,
    is_annotator_vote_column,
)
from dld_core.datasets.inference.label_sources import Weight, are_mostly_unique
from dld_core.datasets.inference.regions import are_box_lists, contains_serialized_regions
from dld_core.datasets.inference.table_groups import TableGroup
from dld_core.datasets.name_parsing import has_keyword, is_number, normalize_name, tokenize_name
from dld_core.datasets.tabular.column_keywords import (
    CLASS_KEYWORDS,
    METADATA_KEYWORDS,
    PREDICTION_KEYWORDS,
    SUBJECT_KEYWORDS,
)
from dld_core.datasets.tabular.file_parsers import KeyPath
from dld_core.datasets.tabular.tables import Table

_FRACTION_PATTERN = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_MAX_GRADE_DIGITS = 2
_BOX_COLUMN_COUNT = 4
_TYPE_COLUMN_PENALTY = 0.15  # `dx_type` states how `dx` was determined


def weigh_columns(group: TableGroup, requested_columns: tuple[str, ...]) -> dict[tuple[str, ...], float]:
    """Return the weight of each non-empty column, of each detected column group, and of `requested_columns`."""
    table = group.first_table
    sample = {column: cells for column, cells in group.column_sample.items() if any(cells)}
    weights: dict[tuple[str, ...], float] = {(column,): _weigh_column(group, column, sample) for column in sample}

    for column_group in _find_column_groups(table, sample):
        weights |= {(column,): Weight.UNLIKELY for column in column_group.columns}
        weights[tuple(column_group.columns)] = column_group.weight
    if requested_columns:
        weights.setdefault(requested_columns, 0.0)

    empty_columns = group.column_sample.keys() - sample.keys()
    if "label" in map(normalize_name, empty_columns):  # the label column exists, so no other column replaces it
        weights = dict.fromkeys(weights, 0.0)
    if table.is_cleaned_table:
        weights = {columns: weight for columns, weight in weights.items() if len(columns) == 1}
    for columns in weights:
        if table.holds_predictions or _describes_classes(table) or group.labels_regions(columns[0]):
            weights[columns] = min(weights[columns], Weight.UNLIKELY)
    return weights


def _find_column_groups(table: Table, sample: ColumnSample) -> list[ColumnGroup]:
    """Find one-hot and score columns among the keys of each JSON object, and a column for each annotator."""
    samples_by_parent: dict[KeyPath, ColumnSample] = defaultdict(dict)
    vote_sample: ColumnSample = {}
    for column, cells in sample.items():
        key_path = table.get_key_path(column)
        samples_by_parent[key_path[:-1]][column] = cells
        # Nested objects repeat a value under several keys, which is no agreement between annotators.
        is_annotator_object = any(map(is_annotator_vote_column, key_path[:-1])) and has_keyword(
            key_path[-1], CLASS_KEYWORDS
        )
        if len(key_path) == 1 or is_annotator_object or key_path[-1][-1:].isdigit():
            vote_sample[column] = cells

    groups = []
    for sibling_sample in samples_by_parent.values():
        groups += [find_one_hot_columns(sibling_sample), find_class_score_columns(sibling_sample)]
    if not table.raw.declared_label_columns:
        groups.append(find_annotator_columns(vote_sample))
    return [group for group in groups if group and not _is_within_prediction(table, group.columns[0])]


def _describes_classes(table: Table) -> bool:
    """Return whether `table` is joined on another file's label column, whose exact text then takes precedence."""
    if table.join is None or table.join.base_tables[0].file == table.file:
        return False
    return has_keyword(table.join.base_column, CLASS_KEYWORDS | SUBJECT_KEYWORDS)


def _is_within_prediction(table: Table, column: str) -> bool:
    return any(has_keyword(key, PREDICTION_KEYWORDS) for key in table.get_key_path(column)[:-1])


def _weigh_column(group: TableGroup, column: str, sample: ColumnSample) -> float:
    """Weigh one column by its name and its cells. The first rule that applies decides."""
    table = group.first_table
    cells = [cell for cell in sample[column] if cell]
    distinct_count = len(set(cells))
    # A list of classes whose ids or names match images by chance has one row for each value.
    may_list_classes = table.has_weak_path_match and distinct_count == len(cells)

    *parent_keys, heading = table.get_meaningful_keys(column)
    is_nested = column in table.raw.key_paths

    if declared_columns := {name for member in group.tables for name in member.raw.declared_label_columns}:
        return Weight.CLASS_COLUMN if column in declared_columns else Weight.UNLIKELY
    is_serialized = contains_serialized_regions(cells) or column in table.expanded_columns
    if is_serialized and column != table.fixed_label_column:
        return 0.0
    if normalize_name(column) in ("label", "labels"):
        return Weight.UNLIKELY if may_list_classes and len(cells) > 2 else Weight.LABEL_COLUMN

    is_constant = distinct_count == 1 and len(cells) > 1 and _is_constant(group, column)
    is_prediction = has_keyword(heading, PREDICTION_KEYWORDS) or _is_within_prediction(table, column)
    if table.is_cleaned_table or is_prediction or may_list_classes or is_constant or are_box_lists(cells):
        return Weight.UNLIKELY
    if is_nested and distinct_count == len(cells) and are_mostly_unique(cells):
        return 0.0  # an identifier, whatever its name
    is_coordinate = normalize_name(heading) == "y" and (is_nested or "x" in map(normalize_name, sample))
    is_annotation_name = is_nested and normalize_name(heading) in ("annotation", "annotations")
    if is_annotation_name or (has_keyword(heading, CLASS_KEYWORDS) and not is_coordinate):
        return Weight.CLASS_COLUMN
    if any(map(_FRACTION_PATTERN.fullmatch, cells)) or are_mostly_unique(cells):
        return 0.0
    if has_keyword(heading, SUBJECT_KEYWORDS) and normalize_name(heading) != "annotationid":
        return Weight.SUBJECT_COLUMN - (_TYPE_COLUMN_PENALTY if "type" in tokenize_name(heading) else 0.0)
    if has_keyword(heading, METADATA_KEYWORDS):
        return Weight.UNLIKELY
    if parent_keys and normalize_name(parent_keys[-1]) in CLASS_KEYWORDS and not _is_numeric(cells):
        return Weight.ONLY_COLUMN  # as in `labels.weather`
    if table.join and table.join.is_many_to_one:  # an attribute of a site or a patient
        return Weight.OTHER_COLUMN if len(sample) == 1 else Weight.UNLIKELY
    if table.has_header:
        return _weigh_unrecognized_column(table, column, sample)
    return _weigh_headerless_column(column, sample)


def _weigh_unrecognized_column(table: Table, column: str, sample: ColumnSample) -> float:
    """Weigh a column whose heading has no keyword, by whether any other column competes with it."""
    competing_columns = [other for other in sample if other != column and other not in table.expanded_columns]
    if table.split_kind or has_keyword(table.stem, CLASS_KEYWORDS | {"annotations"}):  # named like a label file
        competing_columns = [other for other in competing_columns if not has_keyword(other, METADATA_KEYWORDS)]
    may_hold_counts = table.has_weak_path_match and _is_numeric(sample[column])  # such as images per class
    return Weight.OTHER_COLUMN if competing_columns or may_hold_counts else Weight.ONLY_COLUMN


def _weigh_headerless_column(column: str, sample: ColumnSample) -> float:
    """Without a header, the label is the only column, or the only one with words, or a grade beside that one."""
    word_columns = [other for other, cells in sample.items() if not _is_numeric(cells)]
    if len(sample) == 1 or word_columns == [column]:
        return Weight.CLASS_COLUMN
    may_hold_boxes = len(sample) - len(word_columns) >= _BOX_COLUMN_COUNT
    is_grade = column not in word_columns and all(len(cell) <= _MAX_GRADE_DIGITS for cell in sample[column])
    return Weight.CLASS_COLUMN if is_grade and len(word_columns) == 1 and not may_hold_boxes else Weight.FILENAME_FIELD


def _is_constant(group: TableGroup, column: str) -> bool:
    """Check every matched row, because a sample can miss a rare class."""
    values = set()
    for table in group.tables:
        cells = zip(table.get_cells(column), table.images_by_row, strict=True)
        values |= {cell.strip() for cell, images in cells if images}
    return len(values - {""}) == 1


def _is_numeric(cells: list[str]) -> bool:
    return all(is_number(cell) for cell in cells if cell)
