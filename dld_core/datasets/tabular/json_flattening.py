"""Flatten nested JSON records into columns such as `ground_truth.label`."""

from collections.abc import Iterator
from typing import Any

lazy import pandas as pd

from dld_core.base import limits
from dld_core.base.errors import CuratorError
from dld_core.datasets.name_parsing import has_keyword, normalize_name
from dld_core.datasets.tabular.column_keywords import ANNOTATOR_KEYWORDS, CLASS_KEYWORDS
from dld_core.datasets.tabular.file_parsers import (
    HEADER_ROW_NUMBER,
    KeyPath,
    RawTable,
    format_cell,
    number_rows,
    parse_json,
)

type Record = dict[str, Any]

_MAX_COLUMNS_PER_FIELD = 200  # a field with more has identifiers as keys, and stays serialized in one column
_KEY_SEPARATOR = "\0"  # keys may contain dots
_VOTE_SAMPLE_SIZE = 50  # records that are searched for an array of votes


def flatten_records(records: list[Record], title: str = "") -> RawTable:
    """Return a table with a row for each record, and a column for each key path.

    An array of objects gives one column for each of their keys, whose cell lists the values. An array of annotators'
    votes gives one row for each vote instead.
    """
    limits.check_limit(len(records), limits.MAX_ROWS, "rows")
    record_numbers = range(1, len(records) + 1)
    if vote_field := _find_vote_field(records):
        numbered_rows = [
            (record_number, {**record, vote_field: vote})
            for record_number, record in zip(record_numbers, records, strict=True)
            for vote in _as_list(record.get(vote_field)) or [None]
        ]
        row_numbers, records = [number for number, _ in numbered_rows], [row for _, row in numbered_rows]
    else:
        row_numbers = list(record_numbers)

    fields = dict.fromkeys(key for record in records for key in record)
    limits.check_limit(len(fields), limits.MAX_COLUMNS, "columns")
    cells_by_path: dict[KeyPath, list[str]] = {}
    for field in fields:
        cells_by_path |= _flatten_field(field, [record.get(field) for record in records])
        limits.check_limit(len(cells_by_path), limits.MAX_COLUMNS, "columns")

    rows = number_rows(list(cells) for cells in zip(*cells_by_path.values(), strict=True))
    if vote_field:
        rows = [(row_numbers[position - 1], cells) for position, cells in rows]
    header = [".".join(path) for path in cells_by_path]
    key_paths = {".".join(path): path for path in cells_by_path if len(path) > 1}
    return RawTable([(HEADER_ROW_NUMBER, header), *rows], title, key_paths=key_paths)


def flatten_json_cells(column: str, cells: list[str]) -> dict[KeyPath, list[str]]:
    """Return the nested columns of a text column in which every non-empty cell is JSON with objects, or else {}."""
    if not all(cell.startswith(("{", "[")) for cell in cells if cell):
        return {}
    try:
        cells_by_path = _flatten_field(column, [parse_json(cell, column) if cell else None for cell in cells])
    except CuratorError, RecursionError:
        return {}
    return {path: nested_cells for path, nested_cells in cells_by_path.items() if len(path) > 1}


def iterate_leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the key path and value of each scalar in a JSON value. Array indexes are not part of a path."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from iterate_leaves(child, (*path, key))
    elif isinstance(value, list):
        for child in value:
            yield from iterate_leaves(child, path)
    else:
        yield path, value


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _find_vote_field(records: list[Record]) -> str:
    """Return the first field that holds an array of objects with an annotator and a label, or ""."""
    for record in records[:_VOTE_SAMPLE_SIZE]:
        for field, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                has_annotator = any(has_keyword(key, ANNOTATOR_KEYWORDS) for key in value[0])
                if has_annotator and any(has_keyword(key, CLASS_KEYWORDS) for key in value[0]):
                    return field
    return ""


def _flatten_field(field: str, values: list[Any]) -> dict[KeyPath, list[str]]:
    """Return the cells of each non-empty column within `field`. Unless all `values` are objects, it is one column."""
    if not _hold_only_objects(values):
        return {(field,): [format_cell(value) for value in values]}
    objects = []
    key_paths: set[KeyPath] = set()
    for value in values:
        objects.append(_merge_values([value]) or {})
        key_paths.update(path for path, _ in iterate_leaves(objects[-1]))
        if len(key_paths) > _MAX_COLUMNS_PER_FIELD:
            return {(field,): [format_cell(value) for value in values]}

    frame = pd.json_normalize(objects, sep=_KEY_SEPARATOR).fillna("")
    cells_by_path = {(field, *name.split(_KEY_SEPARATOR)): frame[name].tolist() for name in frame.columns}
    return {path: cells for path, cells in cells_by_path.items() if any(cells)}


def _hold_only_objects(values: list[Any]) -> bool:
    """Return whether `values` has at least one object, and otherwise only nulls, objects and arrays of objects."""
    has_object = False
    for value in values:
        for item in _as_list(value):
            if not isinstance(item, dict):
                return False
            has_object = True
    return has_object


def _merge_values(values: list[Any]) -> Record | str:
    """Merge the values at one key path into nested objects without arrays, whose leaves are cell text."""
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    items: list[Any] = []
    for value in values:
        items += map(_pivot_attribute, value) if isinstance(value, list) else _as_list(value)
    if items and all(isinstance(item, dict) for item in items):
        keys = dict.fromkeys(key for item in items for key in item)
        return {key: _merge_values([item[key] for item in items if key in item]) for key in keys}
    if len(values) > 1:  # sibling objects often repeat a value
        items = list(dict.fromkeys(map(format_cell, items)))
    return format_cell(items)


def _pivot_attribute(item: Any) -> Any:
    """Convert an array item such as {"name": "species", "value": "cat"} to {"species": "cat"}. Others stay."""
    if not isinstance(item, dict):
        return item
    name = item.get("name", item.get("key"))
    value_key = next((key for key in item if has_keyword(key, {"answer", "answers"})), "value")
    value = item.get(value_key)
    if not isinstance(name, str) or value is None:
        return item
    is_option = isinstance(value, str) and normalize_name(value) == normalize_name(name)  # a class and its slug
    has_other_structure = any(isinstance(item[key], dict | list) and item[key] for key in item if key != value_key)
    return item if is_option or has_other_structure else {name: value}
