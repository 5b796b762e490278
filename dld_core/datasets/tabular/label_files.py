"""Parse a label file of any supported format into raw tables."""

from pathlib import Path

from dld_core.base.errors import CuratorError
from dld_core.datasets.formats.annotation_tools import read_cvat_xml
from dld_core.datasets.tabular.array_files import read_array_file
from dld_core.datasets.tabular.file_parsers import RawTable, read_delimited, read_excel
from dld_core.datasets.tabular.json_documents import convert_document, read_json_document, starts_like_json
from dld_core.datasets.tabular.parquet_files import read_parquet

_DELIMITED_SUFFIXES = {".csv", ".tsv", ".txt", ".lst", ".list"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".manifest"}
_EXCEL_SUFFIXES = {".xlsx", ".xlsm"}
ARRAY_SUFFIXES = {".mat", ".npy"}
LABEL_FILE_SUFFIXES = {".parquet", ".xml"} | _DELIMITED_SUFFIXES | _JSON_SUFFIXES | _EXCEL_SUFFIXES | ARRAY_SUFFIXES


def read_raw_tables(file: Path, images: list[str]) -> list[RawTable]:
    """Return the non-empty tables of `file`. Titled ones are separate tables, and the others alternative parsings.

    `images` lists the data set's images, for arrays of labels that have no paths.
    """
    try:
        raw_tables = _parse_file(file, images)
    except CuratorError, FileNotFoundError, PermissionError, MemoryError:
        raise
    except Exception as error:  # each library raises its own types for a corrupt file
        raise CuratorError(f"{file.name} is damaged, or is not what its name says ({error}).") from error
    return [raw for raw in raw_tables if raw.rows and any(raw.rows[0][1])]


def _parse_file(file: Path, images: list[str]) -> list[RawTable]:
    suffix = file.suffix.lower()
    if suffix in _JSON_SUFFIXES or starts_like_json(file):
        return convert_document(read_json_document(file))
    if suffix in _DELIMITED_SUFFIXES:
        return [RawTable(rows) for rows in read_delimited(file)]
    if suffix in _EXCEL_SUFFIXES:
        return read_excel(file)
    if suffix in ARRAY_SUFFIXES:
        return read_array_file(file, images)
    if suffix == ".xml":
        return [read_cvat_xml(file)]
    if suffix == ".parquet":
        return [read_parquet(file)]
    raise CuratorError(f"{file.name} is not a label file that can be read. Save it as CSV or .xlsx.")
