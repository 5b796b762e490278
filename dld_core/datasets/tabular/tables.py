"""A label table with its rows matched to images, and the lookup of its columns."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dld_core.base.errors import CuratorError
from dld_core.datasets.label_normalization import get_label_key
from dld_core.datasets.name_parsing import (
    get_exact_split_kind,
    get_split_kind,
    normalize_name,
    parse_keywords,
    tokenize_name,
)
from dld_core.datasets.records import CLEANED_COLUMNS, format_list
from dld_core.datasets.tabular.file_parsers import KeyPath, RawTable, Rows
from dld_core.datasets.tabular.multi_label_cells import split_multi_label_cells

_SAMPLE_ROW_COUNT = 300  # rows that are inspected to classify the columns
POSITION_COLUMN = "array index"  # added to a JSON array, whose items another array may refer to by index
# A nested key of only these tokens takes its meaning from its parent, as in `category.display_name`.
_GENERIC_KEY_TOKENS = parse_keywords(
    "name names display title text value values radio checklist answer answers choices"
)
_PREDICTION_EXPORT_COLUMNS = {"path", "label", "confidence", "problem"}
_DECISION_LOG_COLUMNS = {"step", "path", "suggested_label", "stands"}
_PREDICTION_FILE_PATTERN = re.compile(r"submis|submit|predict|\bpreds?\b")


class UnrelatedFileError(CuratorError):
    """The file is not corrupt, but gives no usable reference to the data set's images."""


class KeyIndex(NamedTuple):
    """The images for each value of a key column."""

    images_by_key: dict[str, list[str]]
    is_unique: bool  # whether no key occurs in two rows


class Join(NamedTuple):
    """How a table refers to images: its path column holds values of `base_column` in `base_tables`."""

    base_tables: list[Table]
    base_column: str
    is_many_to_one: bool  # whether base rows share keys, as the images of one patient or one class do


@dataclass(eq=False)
class Table:
    """A table that refers to images. Every row has one cell for each of `columns`."""

    file: Path
    name: str  # the path relative to the data set, else the file name; with ":TITLE" for one of several worksheets
    columns: list[str]
    has_header: bool
    rows: Rows
    path_column: str
    raw: RawTable
    images_by_row: list[list[str]] = field(default_factory=list)  # several for a directory or a shared key
    notes: list[str] = field(default_factory=list)
    index_columns: list[str] = field(default_factory=list)  # row numbers, such as a pandas index
    alternative_path_columns: list[str] = field(default_factory=list)
    # Whether the path column holds numbers or directory names, which a list of classes can match by chance.
    has_weak_path_match: bool = False
    join: Join | None = None
    expanded_columns: set[str] = field(default_factory=set)  # columns of JSON objects, whose keys are further columns
    _key_indexes: dict[str, KeyIndex] = field(default_factory=dict, init=False)

    def get_cells(self, column: str) -> list[str]:
        """Return the cell of `column` in each row."""
        column_index = self.columns.index(column)
        return [cells[column_index] for _, cells in self.rows]

    def get_key_index(self, column: str) -> KeyIndex:
        """Return the cached index of `column`, by `get_label_key`. A cell may be a JSON array of keys."""
        if column not in self._key_indexes:
            cells = self.get_cells(column)
            listed_keys = split_multi_label_cells({cell for cell in cells if cell.startswith("[")})
            images_by_key: dict[str, list[str]] = {}
            key_count = 0
            for cell, images in zip(cells, self.images_by_row, strict=True):
                for key in filter(None, map(get_label_key, listed_keys.get(cell, [cell]))):
                    images_by_key.setdefault(key, []).extend(images)
                    key_count += 1
            self._key_indexes[column] = KeyIndex(images_by_key, is_unique=key_count == len(images_by_key))
        return self._key_indexes[column]

    def get_key_path(self, column: str) -> KeyPath:
        """Return the JSON keys that lead to a flattened column, or else just its name."""
        return self.raw.key_paths.get(column, (column,))

    def get_meaningful_keys(self, column: str) -> KeyPath:
        """Return the key path without trailing generic keys, so that the last key states what `column` holds.

        The column `name` of a joined table `categories` gives ("categories",).
        """
        keys = self.get_key_path(column)
        if self.join and len(keys) == 1 and _is_generic_key(column):
            return (self.stem,)
        while len(keys) > 1 and _is_generic_key(keys[-1]):
            keys = keys[:-1]
        return keys

    def find_column(self, name: str) -> str:
        """Return the column with the exact or normalized `name`, with that 1-based number, or with that last key."""
        if name in self.columns:
            return name
        normalized_name = normalize_name(name)
        for column in self.columns:
            if normalized_name and normalize_name(column) == normalized_name:
                return column
        for number, column in enumerate(self.columns, 1):
            if name == str(number):
                return column
        nested_columns = [
            column
            for column in self.raw.key_paths
            if normalized_name and normalize_name(self.get_meaningful_keys(column)[-1]) == normalized_name
        ]
        owners = {self.get_meaningful_keys(column) for column in nested_columns}
        return nested_columns[0] if len(owners) == 1 else ""

    def require_column(self, name: str) -> str:
        """Like `find_column`, but raise UnrelatedFileError if there is no such column."""
        if column := self.find_column(name):
            return column
        raise UnrelatedFileError(f"{self.name} has no column “{name}”. It has {format_list(self.columns, 20)}.")

    @cached_property
    def matched_images(self) -> set[str]:
        return {image for images in self.images_by_row for image in images}

    @property
    def file_name(self) -> str:
        """`name` without the title."""
        return self.name.removesuffix(f":{self.raw.title}")

    @property
    def stem(self) -> str:
        """The title if its file has several tables, else the stem of the file name."""
        return self.file.stem if self.name == self.file_name else self.raw.title

    @property
    def is_cleaned_table(self) -> bool:
        """Whether it is the cleaned table that this program exports."""
        return set(self.columns) >= set(CLEANED_COLUMNS)

    @cached_property
    def known_labels(self) -> set[str]:
        """Texts that are one label each, even if they look like a list, JSON, a box or a split."""
        return set(self.get_cells("label")) - {""} if self.is_cleaned_table else self.raw.known_labels

    @property
    def fixed_label_column(self) -> str:
        """The column that the format defines as the only one with labels, or ""."""
        if len(self.raw.declared_label_columns) == 1:
            return self.raw.declared_label_columns[0]
        has_fixed_column = self.is_cleaned_table or (self.raw.known_labels and not self.raw.declared_label_columns)
        return "label" if has_fixed_column else ""

    @property
    def is_own_export(self) -> bool:
        """Whether this program wrote it: a cleaned table, predictions, a decision log or Label Studio tasks."""
        columns = set(self.columns)
        is_predictions_or_log = columns >= _PREDICTION_EXPORT_COLUMNS or columns >= _DECISION_LOG_COLUMNS
        return self.is_cleaned_table or self.raw.is_own_export or is_predictions_or_log

    @property
    def holds_predictions(self) -> bool:
        """Whether its name denotes a model's predictions or a competition's sample submission."""
        return bool(_PREDICTION_FILE_PATTERN.search(" ".join(tokenize_name(self.stem))))

    @property
    def split_kind(self) -> str:
        """The split kind that its name denotes, or "". A sample submission lists the test images."""
        if "submis" in self.stem.lower():
            return "test"
        if self.join:  # test_results.csv may be about the patients of every split
            return get_exact_split_kind(self.stem)
        return "" if self.holds_predictions else get_split_kind(self.stem)


def _is_generic_key(key: str) -> bool:
    tokens = tokenize_name(key)
    return bool(tokens) and _GENERIC_KEY_TOKENS.issuperset(tokens)


def sample_indices(row_count: int) -> Sequence[int]:
    """Return all indices of a short table, or else a fixed random sample. A stride would alias with cyclic labels."""
    if row_count < 2 * _SAMPLE_ROW_COUNT:
        return range(row_count)
    return sorted(random.Random(0).sample(range(row_count), _SAMPLE_ROW_COUNT))


def sample_rows(rows: Rows) -> list[list[str]]:
    """Return the cells of the `rows` at `sample_indices`."""
    return [rows[index][1] for index in sample_indices(len(rows))]


def build_no_match_error(table_name: str, rows: Rows) -> UnrelatedFileError:
    """Return the error for a table in which no column matches images, with its second row as an example."""
    if len(rows) == 1:
        return UnrelatedFileError(f"{table_name} has only one row, and it names no image in the folder.")
    _, example_cells = rows[1]
    example = format_list(f"“{cell[:60]}”" for cell in example_cells)
    return UnrelatedFileError(
        f"No column of {table_name} names images in the folder. One of its rows reads: {example}."
    )
