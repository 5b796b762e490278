"""Read a collection of JSON files, each of which describes one image, as one table."""

import posixpath
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dld_core.base.errors import CuratorError
from dld_core.datasets.containers.directories import DirectoryListing, get_parent_path, get_stem, get_suffix
from dld_core.datasets.formats.annotation_tools import parse_tool_json
from dld_core.datasets.name_parsing import is_number
from dld_core.datasets.path_matching import PathMatcher
from dld_core.datasets.tabular.file_parsers import RawTable
from dld_core.datasets.tabular.json_documents import read_json_document, starts_like_json
from dld_core.datasets.tabular.json_flattening import flatten_records, iterate_leaves

STEM_MATCH_COLUMN = "image file"  # added to the records of files that are named after their images
_MIN_FILE_COUNT = 3
_MAX_RECORD_BYTES = 1024**2  # a larger file is not parsed to find out whether it is a record


class RecordFiles(NamedTuple):
    """JSON files that each hold one record."""

    paths: list[str]
    is_matched_by_stem: bool  # if False, a value in each record names its image

    @property
    def table_name(self) -> str:
        """A pattern such as `annotations/*.json`."""
        directory = posixpath.commonpath([get_parent_path(path) for path in self.paths])
        return posixpath.join(directory, f"*{get_suffix(self.paths[0])}")


def find_record_files(listing: DirectoryListing, matcher: PathMatcher) -> list[RecordFiles]:
    """Return the files whose content names an image, and the other JSON files that have an image's stem.

    Content takes precedence: the task file `7.json` need not describe `7.jpg`.
    """
    paths_by_directory: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path in listing.other_files:
        if get_suffix(path) in (".json", ""):
            paths_by_directory[get_parent_path(path), get_suffix(path)].append(path)

    content_paths, stem_paths = [], []
    for (_, suffix), paths in paths_by_directory.items():
        if len(paths) >= _MIN_FILE_COUNT and _are_matched_by_content(listing.root, paths, matcher):
            content_paths += paths
        elif suffix:
            stem_paths += [path for path in paths if _find_images_by_stem(path, matcher)]
    collections = [
        RecordFiles(content_paths, is_matched_by_stem=False),
        RecordFiles(stem_paths, is_matched_by_stem=True),
    ]
    return [collection for collection in collections if len(collection.paths) >= _MIN_FILE_COUNT]


def read_record_files(root: Path, files: RecordFiles, matcher: PathMatcher) -> RawTable:
    """Return a table with a row for each of `files`. A file that holds no object gives an empty row."""
    documents = [read_json_document(root / path) for path in files.paths]
    records = [document if isinstance(document, dict) else {} for document in documents]
    if tool_table := parse_tool_json(list(filter(None, records))):
        return tool_table
    if files.is_matched_by_stem:
        for path, record in zip(files.paths, records, strict=True):
            images = _find_images_by_stem(path, matcher)
            record[STEM_MATCH_COLUMN] = images[0] if len(images) == 1 else get_stem(path)
    return flatten_records(records)


def _find_images_by_stem(path: str, matcher: PathMatcher) -> list[str]:
    """Return the nearest images with the stem of `path`, so that train/ann/1.json denotes train/img/1.jpg."""
    directory = get_parent_path(path)
    images = matcher.find_images(get_stem(path), directory)
    while len(images) > 1 and (directory := get_parent_path(directory)):
        images = matcher.find_images(get_stem(path), directory)
    return images


def _are_matched_by_content(root: Path, paths: list[str], matcher: PathMatcher) -> bool:
    """Return whether most sampled files name exactly one image, and they are not .json sidecars of that image."""
    sampled_paths = paths[:: max(1, len(paths) // 5)]
    record_count, has_other_stem = 0, False
    for path in sampled_paths:
        if image := _find_referenced_image(root / path, get_parent_path(path), matcher):
            record_count += 1
            has_other_stem |= image not in _find_images_by_stem(path, matcher)
    is_sidecar = not has_other_stem and get_suffix(paths[0]) == ".json"
    return not is_sidecar and record_count > len(sampled_paths) / 2


def _find_referenced_image(file: Path, directory: str, matcher: PathMatcher) -> str:
    """Return the image that the JSON object in `file` names, or "" unless there is exactly one."""
    with suppress(CuratorError, OSError, RecursionError):
        if not starts_like_json(file) or file.stat().st_size > _MAX_RECORD_BYTES:
            return ""
        document = read_json_document(file)
        texts = {value for _, value in iterate_leaves(document) if isinstance(value, str) and not is_number(value)}
        matches = [matcher.find_images(text, directory) for text in texts if text.strip()]
        images = {images[0] for images in matches if len(images) == 1}
        if isinstance(document, dict) and len(images) == 1:
            return images.pop()
    return ""
