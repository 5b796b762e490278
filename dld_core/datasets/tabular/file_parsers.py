"""Parse delimited text and Excel files into rows of text cells."""

import csv
import io
import json
import locale
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit
lazy import openpyxl

from dld_core.base import limits
from dld_core.base.errors import CuratorError
from dld_core.datasets.name_parsing import is_number
from dld_core.datasets.tabular.formula_escaping import unescape_formula
from dld_core.images.decode import IMAGE_SUFFIXES

type Rows = list[tuple[int, list[str]]]  # the non-empty rows, each as (its 1-based number in the file, its cells)
type KeyPath = tuple[str, ...]  # the keys that lead to a value in nested JSON

HEADER_ROW_NUMBER = 0  # marks column names that the format declares, as JSON and Parquet do
_DELIMITERS = ("\t", ";", ",", "|")  # in order of precedence
_JSON_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
_SAMPLE_LINE_COUNT = 200
_SAMPLE_CHARACTER_COUNT = 100_000
_LEADING_PATH_PATTERN = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))[\s:]+(.*)", re.IGNORECASE)


@dataclass
class RawTable:
    """The cells of a label file or worksheet, before its header and path column are detected."""

    rows: Rows
    title: str = ""  # of a worksheet, or of an array in a relational JSON document
    key_paths: dict[str, KeyPath] = field(default_factory=dict)  # of the columns that were flattened
    declared_label_columns: list[str] = field(default_factory=list)
    declared_classes: list[str] = field(default_factory=list)
    known_labels: set[str] = field(default_factory=set)  # texts that the format defines as one label each
    has_regions: bool = False  # whether it annotates boxes, polygons or masks, not whole images
    is_own_export: bool = False  # whether this program wrote it
    notes: list[str] = field(default_factory=list)


def read_text(file: Path) -> str:
    """Return the decoded content of a label file within the size limit."""
    limits.check_limit(file.stat().st_size, limits.MAX_LABEL_FILE_BYTES, f"bytes in {file.name}")
    return decode_text(file.read_bytes())


def decode_text(content: bytes) -> str:
    """Decode by the byte order mark, as UTF-8, in the locale's encoding, or else in a detected one."""
    if not content:  # UnicodeDammit would log a warning
        return ""
    # Excel on Windows saves in the locale's encoding. Detection comes last, as it can misjudge short text.
    return UnicodeDammit(content, user_encodings=["utf-8", locale.getencoding()]).unicode_markup or ""


def parse_json(text: str, location: str) -> Any:
    """Parse JSON with numbers kept as text, so that the label 1.10 stays 1.10. `location` names `text` in errors."""
    try:
        return _JSON_DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise CuratorError(f"{location} is not valid JSON: {error}.") from error


def format_cell(value: Any) -> str:
    """Convert a typed value to cell text. None and NaN are empty, and a list of one item is that item."""
    if isinstance(value, str):
        return value
    is_nan = value != value
    if value is None or is_nan:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list) and len(value) <= 1:
        return format_cell(value[0]) if value else ""
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def build_raw_table(records: list[dict[str, Any]], **attributes: Any) -> RawTable:
    """Return a table with a column for each key of `records`. `attributes` are further fields of `RawTable`."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    limits.check_limit(len(columns), limits.MAX_COLUMNS, "columns")
    rows = number_rows([format_cell(record.get(column)) for column in columns] for record in records)
    return RawTable([(HEADER_ROW_NUMBER, columns), *rows], **attributes)


def number_rows(cell_rows: Iterable[list[str]]) -> Rows:
    """Number `cell_rows` from 1, drop the blank ones, and enforce the limits on rows and columns."""
    rows = []
    for row_number, cells in enumerate(cell_rows, 1):
        limits.check_limit(row_number - 1, limits.MAX_ROWS, "rows")  # without the header
        if "".join(cells).strip():
            limits.check_limit(len(cells), limits.MAX_COLUMNS, "columns")
            rows.append((row_number, cells))
    return rows


def read_delimited(file: Path) -> list[Rows]:
    """Return each plausible way to split the lines of `file` into cells, in order of precedence."""
    text = read_text(file)
    limits.check_limit(text.count("\n") - 1, limits.MAX_ROWS, "rows")
    suffix = file.suffix.lower()
    delimiter = _detect_delimiter(text)
    if not delimiter:
        parsings = _split_on_whitespace(text)
        return parsings[::-1] if suffix == ".csv" else parsings  # for a CSV file, the single column comes first

    # In a plain list, a comma may be part of a label.
    fallback_parsings = _split_on_whitespace(text) if suffix in (".txt", ".list") and delimiter != "\t" else []
    has_padded_cells = text.count(f"{delimiter} ") >= text.count(delimiter) - 1 > 0
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=has_padded_cells, strict=True)
    try:
        rows = number_rows([unescape_formula(cell) for cell in cells] for cells in reader)
    except csv.Error as error:
        if fallback_parsings:
            return fallback_parsings
        raise CuratorError(
            f"{file.name} has a stray quotation mark or too long a cell by line {reader.line_num}."
        ) from error
    return [rows, *fallback_parsings]


def _detect_delimiter(text: str) -> str:
    """Return the delimiter that splits the most lines into one number of cells, or "" if none splits any."""

    def measure_consistency(delimiter: str) -> float:
        stream = io.StringIO(text[:_SAMPLE_CHARACTER_COUNT], newline="")
        rows = list(islice(csv.reader(stream, delimiter=delimiter), _SAMPLE_LINE_COUNT))
        row_counts_by_width = Counter(len(cells) for cells in rows if len(cells) > 1)
        return max(row_counts_by_width.values(), default=0) / max(len(rows), 1)

    delimiter = max(_DELIMITERS, key=measure_consistency)
    return delimiter if measure_consistency(delimiter) else ""


def _split_on_whitespace(text: str) -> list[Rows]:
    """Return the distinct ways to split lines such as `path label`, where both may contain spaces."""
    splitters: list[Callable[[str], list[str]]] = [
        _split_after_path,
        lambda line: line.rsplit(maxsplit=1),
        lambda line: line.split(maxsplit=1),
        lambda line: line.split(maxsplit=limits.MAX_COLUMNS - 1),
        lambda line: [line],
    ]
    lines = [line.strip() for line in text.splitlines()]
    sample_lines = [line for line in lines[:: 1 + len(lines) // _SAMPLE_LINE_COUNT] if line]
    parsings, sample_results = [], []
    for split_line in splitters:
        sample_result = [split_line(line) for line in sample_lines]
        if sample_result not in sample_results:
            sample_results.append(sample_result)
            parsings.append(number_rows(map(split_line, lines)))
    return parsings


def _split_after_path(line: str) -> list[str]:
    """Split `line` after its first image suffix, or else after its first word.

    The remainder is one cell, as in `fruit fly` or `class 2`, unless several numbers follow its first word.
    """
    if match := _LEADING_PATH_PATTERN.fullmatch(line):
        path, *remainder = match.groups()
    else:
        path, *remainder = line.split(maxsplit=1) or [""]
    fields = "".join(remainder).split()
    has_numeric_fields = len(fields) != 2 and all(map(is_number, fields[1:]))
    return [path, *(fields if has_numeric_fields else remainder)]


def read_excel(file: Path) -> list[RawTable]:
    """Return a table for each worksheet, with the cached values of formulas."""
    with zipfile.ZipFile(file) as archive:
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    limits.check_limit(uncompressed_bytes, limits.MAX_LABEL_FILE_BYTES, f"bytes in {file.name}")

    workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    try:
        tables = []
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # some programs record a wrong size
            rows = number_rows([_format_excel_cell(cell) for cell in cells] for cells in worksheet.iter_rows())
            tables.append(RawTable(rows, worksheet.title))
        return tables
    finally:
        workbook.close()


def _format_excel_cell(cell: Any) -> str:
    """Return the text of an openpyxl cell. The value 7 with the number format `000` is "007"."""
    text = format_cell(cell.value)
    is_zero_padded = text.isdigit() and set(cell.number_format) == {"0"}
    return text.zfill(len(cell.number_format)) if is_zero_padded else text
