"""Read a Parquet file as a label table, and interpret the schemas that Hugging Face's `datasets` writes."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import pyarrow.parquet

from dld_core.base import limits
from dld_core.datasets.tabular.file_parsers import RawTable
from dld_core.datasets.tabular.json_flattening import flatten_records

_IMAGE_TYPE_PATTERN = re.compile(r"(large_)?binary|struct<.*bytes: \w*binary")
# File contents and embeddings are no labels, and are slow to convert to text.
_SKIPPED_TYPE_PATTERN = re.compile(r"binary|list<\w+: (half)?(float|double)")


def read_parquet(file: Path) -> RawTable:
    """Return the table of `file` without binary and float vector columns. An image column gives its paths."""
    with pyarrow.parquet.ParquetFile(file) as parquet_file:
        limits.check_limit(parquet_file.metadata.num_rows, limits.MAX_ROWS, "rows")
        uncompressed_bytes = count_uncompressed_bytes(parquet_file.metadata)
        limits.check_limit(uncompressed_bytes, limits.MAX_LABEL_FILE_BYTES, f"bytes in {file.name}")
        schema = parquet_file.schema_arrow
        columns = [column.name for column in schema if not _SKIPPED_TYPE_PATTERN.search(str(column.type))]
        path_column = find_image_path_column(schema)
        records = parquet_file.read([*filter(None, [path_column]), *columns]).to_pylist()
    if path_column:
        replace_class_ids(records, schema)
    return flatten_records(records)


def count_uncompressed_bytes(metadata: pyarrow.parquet.FileMetaData) -> int:
    return sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))


def find_image_column(schema: pyarrow.Schema) -> str:
    """Return the name of the column with image bytes, or "". Names such as `image` and `img` come first."""
    names = [column.name for column in schema if _IMAGE_TYPE_PATTERN.match(str(column.type))]
    return min(names, key=lambda name: not name.startswith("im"), default="")


def find_image_path_column(schema: pyarrow.Schema) -> str:
    """Return a name such as "image.path" if the image column is a struct with a path, else ""."""
    image_column = find_image_column(schema)
    has_path = bool(image_column) and "path: " in str(schema.field(image_column).type)
    return f"{image_column}.path" if has_path else ""


def replace_class_ids(records: list[dict[str, Any]], schema: pyarrow.Schema) -> None:
    """Replace the ids in each ClassLabel column of `records` with a list of class names. -1 means unlabeled."""
    for column, class_names in _read_class_names(schema).items():
        valid_ids = range(len(class_names))
        for record in records:
            class_ids = record[column] if isinstance(record[column], list) else [record[column]]
            record[column] = [class_names[class_id] for class_id in class_ids if class_id in valid_ids]


def _read_class_names(schema: pyarrow.Schema) -> dict[str, list[str]]:
    """Return the class names of each ClassLabel column, from the Hugging Face metadata of `schema`."""
    class_names_by_column = {}
    with suppress(TypeError, KeyError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            if isinstance(feature, dict) and column in schema.names:
                item_feature = feature.get("feature", feature)  # a list of ClassLabel nests it
                if "names" in item_feature:
                    class_names_by_column[column] = item_feature["names"]
    return class_names_by_column
