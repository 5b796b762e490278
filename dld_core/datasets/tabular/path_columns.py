"""Detect the column of a table that refers to the images."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import Literal, NamedTuple

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.datasets.name_parsing import has_keyword, is_number, normalize_name, parse_keywords
from dld_core.datasets.path_matching import PathMatcher, has_image_suffix
from dld_core.datasets.records import format_list
from dld_core.datasets.tabular.column_keywords import CLASS_KEYWORDS, METADATA_KEYWORDS
from dld_core.datasets.tabular.file_parsers import HEADER_ROW_NUMBER, Rows
from dld_core.datasets.tabular.tables import Table, build_no_match_error, sample_rows

# Normalized column names, in order of precedence.
PATH_COLUMN_NAMES = (
    "path",
    "filename",
    "filepath",
    "imagepath",
    "relativepath",
    "file",
    "image",
    "img",
    "imageid",
    "id",
)
NEARLY_ALL_FRACTION = 0.9
_IMAGE_KEYWORDS = parse_keywords("image img file filename photo picture path name fname imageid")
_NON_IMAGE_KEYWORDS = (METADATA_KEYWORDS | CLASS_KEYWORDS) - _IMAGE_KEYWORDS - {"id"}
_INDEX_NAME_PATTERN = re.compile(r"|unnamed\d*|index|idx|level0|row(num(ber)?|id|no)?|no|nr|n|x")

type MatchMode = Literal["strict", "fuzzy", "directory"]


class PathColumn(NamedTuple):
    """A column in which some cells match images."""

    column_index: int
    match_mode: MatchMode
    match_count: int  # distinct sampled cells that match
    is_numeric: bool  # whether all matching cells are bare numbers


class _Reliability(IntEnum):
    """How strongly matches in a column indicate that it refers to the images."""

    UNRELATED_NUMBERS = 0  # named as a row index, a class or metadata
    UNEXPLAINED_NUMBERS = 1
    IMAGE_NUMBERS = 2  # named like `image_id`
    FILE_NAMES = 3


def get_lookup(matcher: PathMatcher, match_mode: MatchMode) -> Callable[[str, str], list[str]]:
    """Return the method of `matcher` for `match_mode`. It takes a cell and the label file's directory."""
    match match_mode:
        case "strict":
            return matcher.find_images
        case "fuzzy":
            return matcher.find_images_fuzzily
        case "directory":
            return matcher.find_images_in_directory


def is_index_name(heading: str) -> bool:
    """Return whether `heading` is blank, or a usual name for row numbers such as `Unnamed: 0`."""
    return bool(_INDEX_NAME_PATTERN.fullmatch(normalize_name(heading)))


def find_path_candidates(rows: Rows, matcher: PathMatcher, base_directory: str) -> list[PathColumn]:
    """Return the columns in which sampled cells match images or, failing that, directories."""
    sampled_rows = sample_rows(rows)
    column_count = max(map(len, sampled_rows))
    distinct_cells = [
        {cells[index] for cells in sampled_rows if index < len(cells) and cells[index].strip()}
        for index in range(column_count)
    ]

    def match_column(column_index: int, match_mode: MatchMode) -> PathColumn:
        find_images = get_lookup(matcher, match_mode)
        matching_cells = [cell for cell in distinct_cells[column_index] if find_images(cell, base_directory)]
        return PathColumn(column_index, match_mode, len(matching_cells), all(map(is_number, matching_cells)))

    file_candidates = []
    for column_index in range(column_count):
        candidate = match_column(column_index, "strict")
        half_cell_count = len(distinct_cells[column_index]) / 2
        if candidate.match_count < half_cell_count:
            # A few fuzzy matches occur by chance, so they must cover most of the column.
            fuzzy_candidate = match_column(column_index, "fuzzy")
            if fuzzy_candidate.match_count > max(2 * candidate.match_count, half_cell_count):
                candidate = fuzzy_candidate
        if candidate.match_count:
            file_candidates.append(candidate)

    best_match_count = max((candidate.match_count for candidate in file_candidates), default=0)
    if best_match_count >= 2:
        return file_candidates
    threshold = max(len(sampled_rows) / 2, 2 * best_match_count, 1)
    directory_candidates = (match_column(column_index, "directory") for column_index in range(column_count))
    return [candidate for candidate in directory_candidates if candidate.match_count > threshold] or file_candidates


def select_path_column(table: Table, header: list[str], candidates: list[PathColumn]) -> PathColumn:
    """Select the candidate that refers to the images. `header` holds the raw headings, which may be blank.

    File names outrank bare numbers, which may count rows or annotations, even if the numbers match more images.
    Raises AmbiguousInputError if several numeric columns are equally plausible.
    """
    sampled_rows = sample_rows(table.rows)
    plausible = _filter_plausible(table, header, candidates)
    if not plausible:
        raise build_no_match_error(table.name, [(HEADER_ROW_NUMBER, header), *table.rows])

    reliabilities = {candidate: _rate_reliability(table, header, candidate) for candidate in plausible}
    top_reliability = max(reliabilities.values())
    most_reliable = [candidate for candidate in plausible if reliabilities[candidate] == top_reliability]
    top_match_count = max(candidate.match_count for candidate in most_reliable)
    finalists = [item for item in most_reliable if item.match_count >= NEARLY_ALL_FRACTION * top_match_count]
    named_finalists = [
        candidate
        for name in PATH_COLUMN_NAMES
        for candidate in finalists
        if normalize_name(header[candidate.column_index]) == name
    ]
    if top_reliability == _Reliability.UNEXPLAINED_NUMBERS:  # an `id` that counts from 0 or 1 may be a row index
        named_finalists = [candidate for candidate in named_finalists if not _is_consecutive(table, candidate)]

    distinct_columns = {tuple(cells[candidate.column_index] for cells in sampled_rows) for candidate in finalists}
    is_decided_by_name = bool(named_finalists) and top_reliability != _Reliability.IMAGE_NUMBERS
    if top_reliability != _Reliability.FILE_NAMES and len(distinct_columns) > 1 and not is_decided_by_name:
        names = [table.columns[candidate.column_index] for candidate in finalists]
        raise AmbiguousInputError(
            f"Which column of {table.name} names the images: {format_list(names)}?",
            [{"path_column": name} for name in names],
            [f"The column “{name}”" for name in names],
        )
    return (named_finalists or finalists)[0]


def _filter_plausible(table: Table, header: list[str], candidates: list[PathColumn]) -> list[PathColumn]:
    """Drop the candidates whose matches are coincidental, such as class ids that equal some file stems."""
    sampled_rows = sample_rows(table.rows)
    has_file_names = any(has_image_suffix(cell) for cells in sampled_rows for cell in cells)
    distinct_counts = {item: len({cells[item.column_index] for cells in sampled_rows}) for item in candidates}

    def is_plausible(candidate: PathColumn) -> bool:
        has_high_cardinality = distinct_counts[candidate] >= max(distinct_counts.values()) / 2
        if not candidate.is_numeric:
            return has_high_cardinality or candidate.match_count > 1 or has_file_names
        is_named_as_id = (
            _rate_reliability(table, header, candidate) == _Reliability.IMAGE_NUMBERS
            or normalize_name(header[candidate.column_index]) == "id"
        )
        return has_high_cardinality and (is_named_as_id or not has_file_names)

    return list(filter(is_plausible, candidates))


def _rate_reliability(table: Table, header: list[str], candidate: PathColumn) -> _Reliability:
    if not candidate.is_numeric:
        return _Reliability.FILE_NAMES
    heading = header[candidate.column_index]
    is_row_index = is_index_name(heading) if table.has_header else _is_consecutive(table, candidate)
    if is_row_index or has_keyword(heading, _NON_IMAGE_KEYWORDS):
        return _Reliability.UNRELATED_NUMBERS
    return _Reliability.IMAGE_NUMBERS if has_keyword(heading, _IMAGE_KEYWORDS) else _Reliability.UNEXPLAINED_NUMBERS


def _is_consecutive(table: Table, candidate: PathColumn) -> bool:
    """Return whether the column counts the rows from 0 or from 1."""
    cells = table.get_cells(table.columns[candidate.column_index])
    return any(all(cell.strip() == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))
