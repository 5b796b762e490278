"""Find the records in a JSON document of any shape."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

from dld_core.base import limits
from dld_core.datasets.formats.annotation_tools import parse_tool_json
from dld_core.datasets.name_parsing import get_split_kind
from dld_core.datasets.tabular.file_parsers import RawTable, format_cell, parse_json, read_text
from dld_core.datasets.tabular.json_flattening import Record, flatten_records

_JSON_START_PATTERN = re.compile(rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"')
_MAX_ENVELOPE_KEYS = 20  # an object with more keys holds records, and is not searched for nested collections
_MAX_ENVELOPE_DEPTH = 3
_MAX_VALUES_PER_IMAGE = 1_000  # a larger array or object is a collection, not one image's annotation


def starts_like_json(file: Path) -> bool:
    """Return whether `file` starts with a JSON object or an array of objects, whatever its suffix."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(_JSON_START_PATTERN.match(stream.read(256)))


def read_json_document(file: Path) -> Any:
    """Parse a JSON document. JSON Lines give an array, with an empty object for each blank line."""
    text = read_text(file).strip()
    first_line, line_break, _ = text.partition("\n")
    has_object_per_line = bool(line_break) and first_line.rstrip().endswith("}")
    if text.startswith("[") or not (has_object_per_line or file.suffix.lower() in (".jsonl", ".ndjson")):
        return parse_json(text, file.name)
    limits.check_limit(text.count("\n"), limits.MAX_ROWS, "rows")
    return [
        parse_json(line, f"Line {line_number} of {file.name}") if line.strip() else {}
        for line_number, line in enumerate(io.StringIO(text, newline=None), 1)
    ]


def convert_document(document: Any) -> list[RawTable]:
    """Return a titled table for each array of a relational document, or else each plausible view of its records."""
    if tool_table := parse_tool_json(document):
        return [tool_table]
    if isinstance(document, list):
        return [flatten_records([_convert_to_record(item) for item in document])]
    if not isinstance(document, dict):
        return []

    envelopes = list(_iterate_envelopes(document))
    object_arrays = {
        key: value
        for envelope in envelopes
        for key, value in envelope.items()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    }
    if len(document) <= _MAX_ENVELOPE_KEYS and _are_relational(object_arrays):
        titled_tables = [flatten_records(records, title) for title, records in object_arrays.items()]
        return [*titled_tables, flatten_records(_view_keys_as_paths(document))]
    views = [records for envelope in envelopes for records in _list_record_views(envelope)]
    return [flatten_records(records) for records in views if _count_keys(records) <= limits.MAX_COLUMNS]


def _iterate_envelopes(document: Record, depth: int = 1) -> Iterator[Record]:
    """Yield `document` and the objects nested in it that may contain the records."""
    yield document
    if depth < _MAX_ENVELOPE_DEPTH and len(document) <= _MAX_ENVELOPE_KEYS:
        for value in document.values():
            if isinstance(value, dict) and any(isinstance(child, dict | list) for child in value.values()):
                yield from _iterate_envelopes(value, depth + 1)


def _are_relational(object_arrays: dict[str, list[Record]]) -> bool:
    """Return whether the arrays hold different kinds of entity, and not the images of each class or split."""
    if len(object_arrays) > _MAX_ENVELOPE_KEYS or any(map(get_split_kind, object_arrays)):
        return False
    key_sets = [{key for record in records for key in record} for records in object_arrays.values()]
    return any(not (first <= second or second <= first) for first, second in combinations(key_sets, 2))


def _count_keys(records: list[Record]) -> int:
    return len({key for record in records for key in record})


def _convert_to_record(item: Any) -> Record:
    """Convert an array item, which is an object, a [path, label] pair or a path."""
    if isinstance(item, dict):
        return item
    if isinstance(item, list):
        return dict(zip(("file", "label"), item, strict=False))
    return {"file": item}


def _list_record_views(document: Record) -> list[list[Record]]:
    """Return each way to view an object as records, in order of precedence."""
    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    objects = {key: value for key, value in document.items() if isinstance(value, dict)}

    views = []
    if len(arrays) == 1 and not objects:  # {"version": 1, "items": [records]}
        (items,) = arrays.values()
        views.append([_convert_to_record(item) for item in items])
    has_record_array = bool(views) and all(isinstance(item, dict) for item in items)
    views.append(_view_keys_as_paths(document))
    if len(document) <= limits.MAX_COLUMNS and (objects or {"label", "labels"} & arrays.keys()):
        views.append(_view_keys_as_columns(objects or arrays))
    if not has_record_array:
        views.append(_view_keys_as_groups(arrays))
    return views


def _view_keys_as_paths(document: Record) -> list[Record]:
    """View {"1.jpg": "cat"} or {"1.jpg": {"label": "cat"}} as records."""
    return [
        {"file": path, **value} if isinstance(value, dict) else {"file": path, "label": value}
        for path, value in document.items()
        if not isinstance(value, dict | list) or len(value) <= _MAX_VALUES_PER_IMAGE
    ]


def _view_keys_as_columns(columns: Record) -> list[Record]:
    """View {"label": {"0": "cat"}}, as pandas writes it, or {"label": ["cat"]} as records."""
    records_by_index: dict[Any, Record] = defaultdict(dict)
    for column, values in columns.items():
        indexed_values = values.items() if isinstance(values, dict) else enumerate(values)
        for index, value in indexed_values:
            records_by_index[index] |= {"index": format_cell(index), column: value}
    return list(records_by_index.values())


def _view_keys_as_groups(arrays: dict[str, list[Any]]) -> list[Record]:
    """View {"cat": [paths]} or {"train": [records]}, whose keys are classes or splits, as records."""
    records = []
    for group, items in arrays.items():
        for item in items:
            group_column = "key" if isinstance(item, dict | list) else "label"
            records.append({**_convert_to_record(item), group_column: group})
    return records
