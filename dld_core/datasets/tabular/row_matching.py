"""Match each row of a table to its image."""

from collections.abc import Callable

from dld_core.base.errors import CuratorError
from dld_core.datasets.name_parsing import get_split_kind
from dld_core.datasets.path_matching import PathMatcher, format_ambiguous_row, format_mismatch_notes
from dld_core.datasets.tabular.path_columns import NEARLY_ALL_FRACTION, MatchMode, get_lookup
from dld_core.datasets.tabular.tables import Table, UnrelatedFileError, build_no_match_error, sample_indices

_MIN_IMAGES_IN_TEXT_FILE = 3  # a .txt file that matches fewer, and has other lines, is prose


def match_rows(table: Table, match_mode: MatchMode, matcher: PathMatcher, base_directory: str) -> None:
    """Set `table.images_by_row` and `table.notes`. Raise CuratorError if too few rows match exactly one image."""
    find_images = get_lookup(matcher, match_mode)
    raw_paths = table.get_cells(table.path_column)
    matches_by_row = [find_images(raw_path, base_directory) if raw_path.strip() else [] for raw_path in raw_paths]
    if match_mode == "directory":
        table.images_by_row = matches_by_row
    else:
        matches_by_row = _disambiguate_matches(table, matches_by_row, matcher)
        table.images_by_row = [matches if len(matches) == 1 else [] for matches in matches_by_row]

    unmatched_rows, ambiguous_rows = [], []
    for row_index, (row_number, _) in enumerate(table.rows):
        matches, raw_path = matches_by_row[row_index], raw_paths[row_index]
        if not matches:
            unmatched_rows.append(f"row {row_number} ({raw_path or 'no path'})")
        elif not table.images_by_row[row_index]:
            ambiguous_rows.append(format_ambiguous_row(f"row {row_number}", raw_path, matches))
    notes = format_mismatch_notes(unmatched_rows, ambiguous_rows)
    table.notes = [f"{table.name}: {note}" for note in table.raw.notes + notes]

    image_count = len(table.matched_images)
    is_mostly_prose = image_count < min(_MIN_IMAGES_IN_TEXT_FILE, len(unmatched_rows)) and not ambiguous_rows
    if table.file.suffix.lower() == ".txt" and is_mostly_prose:
        raise build_no_match_error(table.name, table.raw.rows)
    if image_count <= len(ambiguous_rows):
        error_type = CuratorError if ambiguous_rows else UnrelatedFileError
        raise error_type(" ".join([f"{table.name} does not match the images.", *notes]))


def _disambiguate_matches(table: Table, matches_by_row: list[list[str]], matcher: PathMatcher) -> list[list[str]]:
    """Where a file name occurs in several directories, select one by another column or by the table's name.

    A scope is applied only if it fits nearly every row, and then to all rows: a row of train.csv whose image is
    missing must not label the test image of the same name.
    """

    def filter_matches(matches: list[str], scope: str) -> list[str]:
        matches_in_scope = matcher.filter_by_scope(matches, scope)
        if not matches_in_scope and get_split_kind(scope) == "val":  # validation images are often kept in train/
            return matcher.filter_by_scope(matches, "train")
        return matches_in_scope

    sampled_indices = [index for index in sample_indices(len(matches_by_row)) if matches_by_row[index]]
    for get_scope in _list_scope_getters(table):
        if all(len(matches_by_row[index]) <= 1 for index in sampled_indices):
            break
        remaining_counts = {i: len(filter_matches(matches_by_row[i], get_scope(i))) for i in sampled_indices}
        fitting_count = sum(map(bool, remaining_counts.values()))
        narrows_any_row = any(0 < count < len(matches_by_row[index]) for index, count in remaining_counts.items())
        if fitting_count >= NEARLY_ALL_FRACTION * len(sampled_indices) and narrows_any_row:
            matches_by_row = [filter_matches(matches, get_scope(index)) for index, matches in enumerate(matches_by_row)]
    return matches_by_row


def _list_scope_getters(table: Table) -> list[Callable[[int], str]]:
    """Return functions from a row index to a directory name or split that may contain the row's image."""
    other_columns = [column for column in table.columns if column not in (table.path_column, *table.index_columns)]
    getters: list[Callable[[int], str]] = [table.get_cells(column).__getitem__ for column in other_columns]
    getters += [lambda _: table.stem, lambda _: table.split_kind]
    raw_paths = table.get_cells(table.path_column)
    if len(set(raw_paths)) >= NEARLY_ALL_FRACTION * len(raw_paths):
        getters.append(lambda _: "train")  # labels without a split are training labels
    return getters
