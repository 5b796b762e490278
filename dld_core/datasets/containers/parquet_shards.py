"""Extract Parquet and Arrow shards that embed their images, as Hugging Face's `datasets` writes them."""

import io
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from PIL import Image
lazy import pyarrow.ipc
lazy import pyarrow.parquet

from dld_core.base import limits
from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.base.files import compute_cache_key, write_atomically
from dld_core.datasets.containers.archives import check_extracted_size, fingerprint_files
from dld_core.datasets.containers.directories import (
    DirectoryListing,
    get_base_name,
    get_parent_path,
    get_stem,
    get_suffix,
    is_hidden,
)
from dld_core.datasets.name_parsing import get_split_kind, is_container_name, normalize_split_name
from dld_core.datasets.path_matching import PathMatcher, has_image_suffix
from dld_core.datasets.records import format_count, format_list
from dld_core.datasets.tabular.parquet_files import (
    count_uncompressed_bytes,
    find_image_column,
    find_image_path_column,
    replace_class_ids,
)
from dld_core.images.decode import PILLOW_FORMATS

METADATA_FILE_NAME = "metadata.jsonl"
_BATCH_SIZE = 64  # rows, and so images, in memory at once
_MAX_FILE_NAME_BYTES = 200
_SHARD_NUMBER_PATTERN = re.compile(r"[-_]?\d+(-of-\d+.*)?$")
_SUFFIX_BY_FORMAT = {"JPEG": "jpg", "JPEG2000": "jp2"}  # the other formats are named like their suffix


class Shard(NamedTuple):
    """A Parquet or Arrow file with embedded images."""

    path: str  # relative to the data set's root
    row_count: int
    split: str = ""
    subset: str = ""  # the directory of its Hugging Face configuration


def find_image_shards(listing: DirectoryListing) -> list[Shard]:
    """Return the files that embed images, if they hold over twice as many as `listing` has image files.

    A Parquet file with only the paths of its images is a label file. Raises CuratorError if there is nothing else.
    """
    shards, external_image_error = [], None
    for path in listing.other_files:
        is_cache_file = get_base_name(path).startswith("cache-")  # left by Dataset.map
        if get_suffix(path) not in (".parquet", ".arrow") or is_cache_file:
            continue
        with suppress(pyarrow.ArrowException, OSError):
            row_count, external_path = _inspect_shard(listing.root / path)
            if external_path:
                external_image_error = CuratorError(
                    f"{path} holds no images, only their paths, such as {external_path}. "
                    "Choose the folder of those images, and name this file as the label file."
                )
            elif row_count:
                shards.append(Shard(path, row_count))
    if external_image_error and not shards and not listing.images:
        raise external_image_error
    total_row_count = sum(shard.row_count for shard in shards)
    limits.check_limit(total_row_count, limits.MAX_ROWS, "images")
    return _assign_splits(shards) if total_row_count > 2 * len(listing.images) else []


def select_subset(shards: list[Shard], labels_from: str) -> str:
    """Return the configuration whose metadata file `labels_from` names, or "" for all shards.

    Raises AmbiguousInputError if several configurations have the same split, as they often hold the same images.
    """
    shards_by_subset: dict[str, list[Shard]] = defaultdict(list)
    for shard in shards:
        shards_by_subset[shard.subset].append(shard)
    splits = [split for members in shards_by_subset.values() for split in {shard.split for shard in members} if split]
    if len(splits) == len(set(splits)) or labels_from == METADATA_FILE_NAME:
        return ""
    subsets_by_choice = {f"{subset}/{METADATA_FILE_NAME}": subset for subset in shards_by_subset if subset}
    if labels_from in subsets_by_choice:
        return subsets_by_choice[labels_from]

    captions = [
        f"Only {subset} ({format_count(sum(shard.row_count for shard in shards_by_subset[subset]), 'image')})"
        for subset in subsets_by_choice.values()
    ]
    raise AmbiguousInputError(
        f"This data set comes in several versions: {format_list(subsets_by_choice.values())}. Which one do you want?",
        [{"labels_from": choice} for choice in (*subsets_by_choice, METADATA_FILE_NAME)],
        [*captions, "All of them together"],
    )


def extract_shards(listing: DirectoryListing, shards: list[Shard], subset: str, extraction_directory: Path) -> Path:
    """Write the shards of `subset`, or all if that is "", as an imagefolder, and return the path of the extraction.

    The imagefolder lies in its subdirectory `subset`, and has a directory for each split and a metadata file.
    """
    shards = [shard for shard in shards if subset in ("", shard.subset)]
    files = [listing.root / shard.path for shard in shards]
    custom_splits = sorted({shard.split for shard in shards if shard.split and not get_split_kind(shard.split)})
    directory_name = fingerprint_files(*files)
    if subset or custom_splits:
        directory_name = compute_cache_key(directory_name, subset, custom_splits)
    output_directory = extraction_directory / directory_name
    if output_directory.exists():
        return output_directory
    for file in files:
        check_extracted_size(file, _measure_shard_bytes(file), extraction_directory)

    with write_atomically(output_directory, durable=False) as temporary_directory:
        writer = _ImageWriter(temporary_directory / subset, listing)
        with (writer.root / METADATA_FILE_NAME).open("w", encoding="utf-8") as metadata_file:
            for shard, file in zip(shards, files, strict=True):
                try:
                    records = writer.write_shard(file, shard.split)
                except pyarrow.ArrowException as error:
                    raise CuratorError(f"{shard.path} is damaged ({error}).") from error
                for record in records:
                    if custom_splits:  # a directory named `ood` is not recognized as a split, but a column is
                        record["subset" if "split" in record else "split"] = shard.split
                    metadata_file.write(json.dumps(record, default=str) + "\n")
    return output_directory


class _ImageWriter:
    """Writes the images of shards under `root`. An image that a shard stores as a path is copied from `source`."""

    def __init__(self, root: Path, source: DirectoryListing) -> None:
        root.mkdir(parents=True)
        self.root = root
        self._source_root = source.root
        self._source_matcher = PathMatcher(source.images)
        self._used_paths: set[str] = set()

    def write_shard(self, file: Path, split: str) -> list[dict[str, Any]]:
        """Write the images of `file` into the directory `split`, and return a metadata record for each."""
        (self.root / split).mkdir(exist_ok=True)
        records = []
        with _open_shard(file) as (schema, batches):
            image_column = find_image_column(schema)
            metadata_columns = [column.name for column in schema if "binary" not in str(column.type)]
            for batch in batches:
                for record in batch.select([image_column, *metadata_columns]).to_pylist():
                    path = self._write_image(record.pop(image_column), split)
                    records.append({**record, "file_name": path})
        replace_class_ids(records, schema)
        return records

    def _write_image(self, image: dict[str, Any] | bytes | None, split: str) -> str:
        """Return the image's relative path. A missing image becomes an empty file, which is reported as unreadable."""
        content, stored_path = (image["bytes"], image.get("path") or "") if isinstance(image, dict) else (image, "")
        if not content and stored_path and len(matches := self._source_matcher.find_images(stored_path)) == 1:
            content = (self._source_root / matches[0]).read_bytes()
        path = _allocate_path(split, stored_path, content or b"", self._used_paths)
        (self.root / path).write_bytes(content or b"")
        return path


@contextmanager
def _open_shard(file: Path) -> Iterator[tuple[pyarrow.Schema, Iterator[pyarrow.RecordBatch]]]:
    """Yield the schema and the record batches of a Parquet file or an Arrow IPC stream."""
    if file.suffix.lower() == ".parquet":
        with pyarrow.parquet.ParquetFile(file) as parquet_file:
            yield parquet_file.schema_arrow, parquet_file.iter_batches(_BATCH_SIZE)
    else:
        with pyarrow.memory_map(str(file)) as source, pyarrow.ipc.open_stream(source) as stream:
            yield stream.schema, iter(stream)


def _inspect_shard(file: Path) -> tuple[int, str]:
    """Return the number of images, and the first image's path if the first batch has paths and no bytes."""
    with _open_shard(file) as (schema, batches):
        image_column = find_image_column(schema)
        first_batch = next(batches, None) if image_column else None
        if first_batch is None or not len(first_batch):
            return 0, ""
        images = first_batch[image_column]
        if find_image_path_column(schema) and images.field("bytes").null_count == len(images):
            return 0, images.field("path")[0].as_py() or ""
        if file.suffix.lower() == ".parquet":
            return pyarrow.parquet.read_metadata(file).num_rows, ""
        return len(first_batch) + sum(map(len, batches)), ""


def _measure_shard_bytes(file: Path) -> int:
    """Return the uncompressed size. `datasets` does not compress Arrow files."""
    if file.suffix.lower() == ".parquet":
        return count_uncompressed_bytes(pyarrow.parquet.read_metadata(file))
    return file.stat().st_size


def _assign_splits(shards: list[Shard]) -> list[Shard]:
    """Return `shards` with the split and the configuration that their paths denote.

    The layouts are `CONFIG/SPLIT-00000-of-00001.parquet` and `CONFIG/SPLIT/data-00000-of-00001.arrow`. A split with a
    name of its own, such as `ood`, counts only beside a training split.
    """
    assigned_shards = []
    for shard in shards:
        directory = get_parent_path(shard.path)
        name = _SHARD_NUMBER_PATTERN.sub("", get_stem(shard.path))
        if not name or is_container_name(name) or name in ("part", "shard"):
            directory, name = posixpath.split(directory)
        if get_split_kind(get_base_name(directory)):  # `train/train-00000-of-00001.parquet`
            directory = get_parent_path(directory)
        components = re.split("[/.-]", shard.path)
        standard_split = next(filter(None, map(normalize_split_name, reversed(components))), "")
        assigned_shards.append(shard._replace(split=standard_split or name, subset=directory))

    has_training_split = any(get_split_kind(shard.split) == "train" for shard in assigned_shards)
    return [
        shard if get_split_kind(shard.split) or has_training_split else shard._replace(split="")
        for shard in assigned_shards
    ]


def _allocate_path(directory: str, stored_path: str, content: bytes, used_paths: set[str]) -> str:
    """Return an unused relative path, and add it to `used_paths`. An image without a valid name is numbered."""
    name = re.sub(r'[<>:"|?*\x00-\x1f]', "_", PureWindowsPath(stored_path).name)
    if not has_image_suffix(name) or is_hidden(name) or len(name.encode()) > _MAX_FILE_NAME_BYTES:
        name = f"{len(used_paths):06d}.{_detect_suffix(content)}"
    while f"{directory}/{name}".casefold() in used_paths:
        name = f"{len(used_paths):06d}-{name}"
    used_paths.add(f"{directory}/{name}".casefold())
    return f"{directory}/{name}".lstrip("/")


def _detect_suffix(content: bytes) -> str:
    """Return the file suffix for the image format of `content`, or "png" if it cannot be decoded."""
    with suppress(Exception), Image.open(io.BytesIO(content), formats=PILLOW_FORMATS) as image:
        image_format = image.format or "PNG"
        return _SUFFIX_BY_FORMAT.get(image_format, image_format.lower())
    return "png"
