"""Detect columns that encode a label together: one-hot flags, scores for each class, or annotators' votes."""

import re
from collections import Counter
from itertools import combinations
from typing import NamedTuple

from dld_core.datasets.inference.label_sources import Weight, are_mostly_unique
from dld_core.datasets.label_normalization import get_label_key
from dld_core.datasets.name_parsing import has_keyword, is_number, normalize_name, tokenize_name
from dld_core.datasets.tabular.column_keywords import ANNOTATOR_KEYWORDS, METADATA_KEYWORDS, PREDICTION_KEYWORDS

type ColumnSample = dict[str, list[str]]  # the cells of the same sampled rows, by column

_FLAG_VALUES = dict.fromkeys(("1", "true", "yes", "x"), True) | dict.fromkeys(("0", "false", "no", "-1", ""), False)
_MAX_INVALID_CELL_FRACTION = 0.1  # one typing error must not remove a class
_MIN_ONE_HOT_FRACTION = 0.6
_MIN_ANNOTATOR_AGREEMENT = 0.3
_MAX_ANNOTATOR_COLUMNS = 30  # the comparison is quadratic in their number
_MAX_ROW_SUM_RATIO = 1.05  # rounded probabilities do not sum to exactly 1
_NUMBERED_LABEL_PATTERN = re.compile(r"(label|vote|answer|annotation|class)(\d+|[a-z])")


class ColumnGroup(NamedTuple):
    columns: list[str]
    weight: float


def parse_flag(cell: str) -> bool | None:
    """Return the boolean value of `cell`, or None if it has none."""
    return _FLAG_VALUES.get(get_label_key(cell))


def are_flags(cells: list[str]) -> bool:
    """Return whether nearly all non-empty `cells` are boolean."""
    invalid_count = sum(parse_flag(cell) is None for cell in cells)
    return invalid_count <= _MAX_INVALID_CELL_FRACTION * sum(map(bool, cells))


def is_annotator_vote_column(name: str) -> bool:
    """Return True for one annotator's column, such as `rater_1`, and False for `rater` alone."""
    return len(tokenize_name(name)) > 1 and has_keyword(name, ANNOTATOR_KEYWORDS)


def find_one_hot_columns(sample: ColumnSample) -> ColumnGroup | None:
    """Find the boolean columns of which most rows set exactly one, without attributes such as `blurry`."""
    flags_by_column = {
        column: [bool(parse_flag(cell)) for cell in cells]
        for column, cells in sample.items()
        if are_flags(cells) and not is_annotator_vote_column(column)
    }
    if sum(map(any, flags_by_column.values())) < 2 and any(map(all, flags_by_column.values())):
        return None  # constant settings, such as `reviewed` and `skipped`
    if len(flags_by_column) < 2:
        return None
    boolean_columns = list(flags_by_column)
    row_sums = [sum(flags) for flags in zip(*flags_by_column.values(), strict=True)]

    def get_sums_where_set(column: str) -> list[int]:
        return [row_sum for row_sum, is_set in zip(row_sums, flags_by_column[column], strict=True) if is_set]

    def measure_removal_gain(column: str) -> int:
        """Return the change in the number of one-hot rows if `column` were removed."""
        sums = get_sums_where_set(column)
        return sums.count(2) - sums.count(1)

    while len(flags_by_column) > 2:
        column = max(flags_by_column, key=measure_removal_gain)
        # An attribute is never the only flag of a row. A class that often occurs with others sometimes is.
        if measure_removal_gain(column) <= 0 or 1 in get_sums_where_set(column):
            break
        removed_flags = flags_by_column.pop(column)
        row_sums = [row_sum - is_set for row_sum, is_set in zip(row_sums, removed_flags, strict=True)]

    labeled_row_count = sum(row_sum > 0 for row_sum in row_sums)
    one_hot_row_count = row_sums.count(1)
    is_mostly_labeled = labeled_row_count >= _MIN_ONE_HOT_FRACTION * len(row_sums)
    if is_mostly_labeled and one_hot_row_count >= _MIN_ONE_HOT_FRACTION * labeled_row_count:
        is_certain = len(flags_by_column) > 2 or one_hot_row_count == labeled_row_count
        return ColumnGroup(list(flags_by_column), Weight.CLASS_COLUMN if is_certain else Weight.OTHER_COLUMN)
    return ColumnGroup(boolean_columns, Weight.OTHER_COLUMN) if len(boolean_columns) > 2 else None  # multi-label


def parse_score(cell: str) -> float | None:
    """Return the value of a number with a decimal point or comma and an optional percent sign, or None."""
    text = cell.replace(",", ".").rstrip(" %")
    return float(text) if is_number(text) else None


def find_class_score_columns(sample: ColumnSample) -> ColumnGroup | None:
    """Find numeric columns with a constant row sum: a vote count or a probability for each class."""
    scores_by_column = {}
    for column, cells in sample.items():
        scores = [parse_score(cell) for cell in cells]
        if scores.count(None) <= _MAX_INVALID_CELL_FRACTION * len(cells) and not has_keyword(column, METADATA_KEYWORDS):
            scores_by_column[column] = scores
    complete_rows = [scores for scores in zip(*scores_by_column.values(), strict=True) if None not in scores]
    if len(scores_by_column) < 2 or len(complete_rows) < 3:
        return None
    row_sums = [sum(scores) for scores in complete_rows]
    is_one_hot = all(score in (0, 1) for scores in complete_rows for score in scores)
    has_constant_sum = 0 < max(row_sums) < _MAX_ROW_SUM_RATIO * min(row_sums)
    return ColumnGroup(list(scores_by_column), Weight.SUBJECT_COLUMN) if has_constant_sum and not is_one_hot else None


def find_max_score_columns(row: dict[str, str], columns: list[str]) -> list[str]:
    """Return the `columns` with the highest positive value in `row`: several for a tie, none if one is missing."""
    scores = {column: score for column in columns if (score := parse_score(row[column])) is not None}
    if len(scores) < len(columns):
        return []
    max_score = max(scores.values())
    return [column for column, score in scores.items() if score == max_score and score > 0]


def find_annotator_columns(sample: ColumnSample) -> ColumnGroup | None:
    """Find a column of votes for each annotator: by their names, or else by how often they agree."""
    keys_by_column = {
        column: [get_label_key(cell) for cell in cells]
        for column, cells in sample.items()
        if _may_hold_votes(column, cells)
    }
    named_columns = [
        column
        for column in keys_by_column
        if is_annotator_vote_column(column) or _NUMBERED_LABEL_PATTERN.fullmatch(normalize_name(column))
    ]
    if len(named_columns) > 1:
        return ColumnGroup(named_columns, Weight.CLASS_COLUMN)

    # Measurements and grades also share small numbers, so only columns of words count from here on.
    word_keys = {column: keys for column, keys in keys_by_column.items() if not all(map(is_number, filter(None, keys)))}
    columns = _find_numbered_series(word_keys) or _find_agreeing_columns(word_keys)
    return ColumnGroup(columns, Weight.SUBJECT_COLUMN) if columns else None


def _may_hold_votes(column: str, cells: list[str]) -> bool:
    if normalize_name(column) in ("label", "labels") or has_keyword(column, PREDICTION_KEYWORDS):
        return False
    values = [cell for cell in cells if cell]
    is_categorical = len(set(values)) > 1 and not are_mostly_unique(values)
    return is_categorical and (is_annotator_vote_column(column) or not are_flags(cells))


def _find_numbered_series(keys_by_column: ColumnSample) -> list[str]:
    """Return three or more columns named like `ann1`, `ann2` and `ann3` that share at least two labels."""
    prefixes = {column: tokenize_name(column)[:-1] for column in keys_by_column if column[-1].isdigit()}
    prefix_counts = Counter(prefixes.values())
    series = [column for column, prefix in prefixes.items() if prefix_counts[prefix] > 2]
    if not series or "column" in series[0]:  # `column 2` is the generated name of a column without a heading
        return []
    shared_keys = set.intersection(*(set(keys_by_column[column]) for column in series)) - {""}
    return series if len(shared_keys) > 1 else []


def _find_agreeing_columns(keys_by_column: ColumnSample) -> list[str]:
    """Return the columns that often agree with another, if there are at least three."""
    agreeing_columns: set[str] = set()
    for first, second in combinations(list(keys_by_column)[:_MAX_ANNOTATOR_COLUMNS], 2):
        pairs = [pair for pair in zip(keys_by_column[first], keys_by_column[second], strict=True) if all(pair)]
        agreement_count = sum(first_key == second_key for first_key, second_key in pairs)
        if pairs and agreement_count >= _MIN_ANNOTATOR_AGREEMENT * len(pairs):
            agreeing_columns |= {first, second}
    return [column for column in keys_by_column if column in agreeing_columns] if len(agreeing_columns) > 2 else []
