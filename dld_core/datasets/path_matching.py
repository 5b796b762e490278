"""Match the paths in a label file to the images on disk."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import parse_qs, unquote, urlsplit

from dld_core.base.errors import CuratorError
from dld_core.datasets.containers.directories import get_base_name, get_directory_names, get_parent_path
from dld_core.datasets.name_parsing import get_exact_split_kind, get_split_kind, is_non_class_name
from dld_core.datasets.records import Manifest, ManifestEntry, format_count, format_list
from dld_core.images.decode import IMAGE_SUFFIXES

LABEL_STUDIO_LOCAL_FILES_PREFIX = "/data/local-files/?d="


@dataclass
class _SuffixNode:
    """A node of a trie over reversed path components: the images whose paths end in the same `depth` components."""

    images: list[str] = field(default_factory=list)
    depth: int = 1

    @cached_property
    def children(self) -> dict[str, _SuffixNode]:
        """Child nodes by the next directory name, built on first use. The key "" holds paths that have no more."""
        children: dict[str, _SuffixNode] = defaultdict(lambda: _SuffixNode(depth=self.depth + 1))
        for image in self.images:
            components = image.split("/")
            has_more_components = len(components) > self.depth
            key = _fold_case(components[-self.depth - 1]) if has_more_components else ""
            children[key].images.append(image)
        return dict(children)


class PathMatcher:
    """Finds the images that a path in a label file can denote. It never accesses the file system.

    A lookup costs one step for each path component, however many images share a file name. The returned lists are
    shared with the indexes, and must not be modified. In every method, `base_directory` is the directory of the label
    file, relative to the data set's root.
    """

    def __init__(self, images: list[str]) -> None:
        self.images = images
        self._image_set = set(images)
        # By the id() of a list of matches. Each value references that list, so that its id is not reused.
        self._scope_indexes: dict[int, tuple[list[str], dict[str, list[str]]]] = {}

    def find_images(self, raw_path: str, base_directory: str = "") -> list[str]:
        """Return the exact match, or else the images where one path is a suffix of the other, ignoring case."""
        if not base_directory and raw_path in self._image_set:
            return [raw_path]
        path = self._normalize_path(raw_path)
        for candidate in (posixpath.normpath(posixpath.join(base_directory, path)), path):
            if candidate in self._image_set:
                return [candidate]
        if path.startswith("../"):
            return []

        *directory_names, file_name = _fold_case(path).split("/")
        node = self._nodes_by_file_name.get(file_name)
        suffix_matches: list[str] = []  # images whose whole path is a suffix of `path`
        for directory_name in reversed(directory_names):
            if node is None:
                break
            if "" in node.children:
                suffix_matches = node.children[""].images
            node = node.children.get(directory_name) if directory_name else None
        return self._prefer_directory(node.images if node else suffix_matches, base_directory)

    def find_images_fuzzily(self, raw_path: str, base_directory: str = "") -> list[str]:
        """Like `find_images`, but tolerate other directories, another suffix and other leading zeros."""
        *directory_names, file_name = _fold_case(self._normalize_path(raw_path)).split("/")
        stem = re.sub(r"\.[a-z][a-z0-9]{1,4}$", "", file_name)
        node = (
            self._nodes_by_file_name.get(file_name)
            or self._nodes_by_file_name.get(stem)
            or self._nodes_by_number.get(_normalize_integer(stem))
        )
        if node is None:
            return []
        for directory_name in reversed(directory_names):
            if not directory_name or directory_name not in node.children:
                break
            node = node.children[directory_name]
        matches = self._prefer_directory(node.images, base_directory)

        split_kind = next(filter(None, map(get_exact_split_kind, reversed(directory_names))), "")
        if split_kind and self._has_split_directories:  # train/1.jpg never denotes test/1.jpg
            return self.filter_by_scope(matches, split_kind)
        return matches

    def find_images_in_directory(self, raw_path: str, base_directory: str = "") -> list[str]:
        """Return the images below the one directory that `raw_path` denotes, for a table with a row per patient."""
        components = self._normalize_path(raw_path).split("/")
        images_by_directory = self._directories_by_name.get(_fold_case(components[-1]), {})
        for start in range(len(components) - 1):
            path_suffix = "/".join(components[start:])
            for directory in (posixpath.join(base_directory, path_suffix), path_suffix):
                if directory in images_by_directory:
                    return images_by_directory[directory]
        is_unique_bare_name = len(components) == 1 and len(images_by_directory) == 1
        return next(iter(images_by_directory.values())) if is_unique_bare_name else []

    def filter_by_scope(self, matches: list[str], scope: str) -> list[str]:
        """Return the `matches` below a directory named `scope`, or else those in the split kind that it denotes."""
        index = self._get_scope_index(matches)
        return index.get(_fold_case(scope.strip())) or index.get(f"/{get_split_kind(scope)}", [])

    def _prefer_directory(self, matches: list[str], directory: str) -> list[str]:
        """Return the `matches` below `directory` if there are any, else all of them."""
        if not directory or len(matches) <= 1:
            return matches
        return self._get_scope_index(matches).get(f"{directory}/", matches)

    def _get_scope_index(self, matches: list[str]) -> dict[str, list[str]]:
        """Index `matches` by three kinds of key: "name" and "path/" of each ancestor, and "/kind" of each split."""
        if id(matches) in self._scope_indexes:
            return self._scope_indexes[id(matches)][1]
        index = defaultdict(list)
        for image in matches:
            directory_names = get_directory_names(image)
            keys = set(map(_fold_case, directory_names))
            keys |= {f"/{kind}" for kind in map(get_split_kind, directory_names) if kind}
            keys |= {"/".join(directory_names[:depth]) + "/" for depth in range(1, len(directory_names) + 1)}
            for key in keys:
                index[key].append(image)
        if len(matches) > 1:
            self._scope_indexes[id(matches)] = (matches, index)
        return index

    def _normalize_path(self, raw_path: str) -> str:
        """Return a POSIX path for a Windows path, a URL, or a Label Studio address."""
        path = raw_path.strip()
        if LABEL_STUDIO_LOCAL_FILES_PREFIX in path:
            query = path.partition("?")[2].replace("+", "%2B")  # Label Studio does not encode spaces as +
            path = parse_qs(query).get("d", [""])[0]
        elif "/data/upload/" in path:
            path = unquote(posixpath.basename(path))
            if _fold_case(path) not in self._nodes_by_file_name:
                path = re.sub(r"^[0-9a-f]{8}-", "", path)  # the random prefix of a Label Studio upload
        elif re.match(r"\w+://[^\[\]]*$", path):  # urlsplit rejects brackets
            path = unquote(urlsplit(path).path)
        return posixpath.normpath(path.replace("\\", "/"))

    @cached_property
    def _nodes_by_file_name(self) -> dict[str, _SuffixNode]:
        """The roots of the trie, by case-folded file name, both with and without its suffix."""
        nodes: dict[str, _SuffixNode] = defaultdict(_SuffixNode)
        for image in self.images:
            file_name = _fold_case(get_base_name(image))
            nodes[file_name].images.append(image)
            nodes[file_name.rpartition(".")[0]].images.append(image)
        return dict(nodes)

    @cached_property
    def _nodes_by_number(self) -> dict[str, _SuffixNode]:
        """The roots of the trie for numeric file stems, by their value without leading zeros."""
        nodes: dict[str, _SuffixNode] = defaultdict(_SuffixNode)
        for file_name, node in self._nodes_by_file_name.items():
            if number := _normalize_integer(file_name):
                nodes[number].images += node.images
        return dict(nodes)

    @cached_property
    def _directories_by_name(self) -> dict[str, dict[str, list[str]]]:
        """Images by case-folded directory name and then by directory path, without splits and generic names."""
        index: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for image in self.images:
            directory_names = get_directory_names(image)
            for depth, name in enumerate(directory_names, 1):
                index[_fold_case(name)]["/".join(directory_names[:depth])].append(image)

        def is_identifier(name: str) -> bool:
            is_generic = name.isalpha() and is_non_class_name(name)
            return not is_generic and not get_exact_split_kind(name)

        return {name: images_by_directory for name, images_by_directory in index.items() if is_identifier(name)}

    @cached_property
    def _has_split_directories(self) -> bool:
        directories = set(map(get_parent_path, self.images))
        return any(get_split_kind(name) for directory in directories for name in directory.split("/"))


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _normalize_integer(text: str) -> str:
    """Return "7" for `007` or `7.0`, and "" if `text` is not an integer."""
    match = re.fullmatch(r"0*(\d+)(\.0)?", text)
    return match[1] if match else ""


def has_image_suffix(path: str) -> bool:
    """Return whether `path` ends in the suffix of a supported image format."""
    return posixpath.splitext(path.strip())[1].lower() in IMAGE_SUFFIXES


def format_mismatch_notes(unmatched_rows: list[str], ambiguous_rows: list[str]) -> list[str]:
    """Return the import report's notes on rows that match no image, and on rows that match several."""
    notes = []
    if unmatched_rows:
        row_count = format_count(len(unmatched_rows), "row")
        notes.append(f"No image in the folder fits {row_count}: {format_list(unmatched_rows)}.")
    if ambiguous_rows:
        row_count = format_count(len(ambiguous_rows), "row")
        notes.append(f"Several images fit {row_count}, so add the folder: {format_list(ambiguous_rows)}.")
    return notes


def format_ambiguous_row(location: str, raw_path: str, matches: list[str]) -> str:
    """Describe a row that matches several images. The cost does not depend on the length of `matches`."""
    omitted = f" and {len(matches) - 3:,} more" if len(matches) > 3 else ""
    return f"{location} ({raw_path} could be {', '.join(matches[:3])}{omitted})"


def match_manifest(manifest: Manifest, matcher: PathMatcher, base_directory: str) -> Manifest:
    """Resolve the raw paths of a fixed format's `manifest` to one entry per image, with notes on the mismatches."""
    entries_by_image: dict[str, ManifestEntry] = {}
    unmatched_rows, ambiguous_rows, conflicting_entries = [], [], []
    for entry in manifest.entries:
        matches = matcher.find_images(entry.path, base_directory)
        if len(matches) > 1 and entry.split:
            matches = matcher.filter_by_scope(matches, entry.split) or matches
        if not matches:
            unmatched_rows.append(f"{entry.source_location} ({entry.path})")
        elif len(matches) > 1:
            ambiguous_rows.append(format_ambiguous_row(entry.source_location, entry.path, matches))
        else:
            first_entry = entries_by_image.setdefault(matches[0], replace(entry, path=matches[0]))
            if first_entry.label != entry.label:
                conflicting_entries.append(first_entry)
    for entry in conflicting_entries:
        entry.label = ""

    notes = format_mismatch_notes(unmatched_rows, ambiguous_rows)
    if conflicting_entries:
        paths = format_list(entry.path for entry in conflicting_entries)
        notes.append(f"Listed twice with different labels, and so left unlabelled: {paths}.")
    if len(entries_by_image) <= len(ambiguous_rows):
        raise CuratorError(" ".join(["The label file does not match the images.", *notes]))
    if unlisted_images := [image for image in matcher.images if image not in entries_by_image]:
        outcome = "Left out" if manifest.is_exhaustive else "Unlabelled"
        image_count = format_count(len(unlisted_images), "image")
        notes.append(f"{outcome}, for want of a row: {image_count} ({format_list(unlisted_images, 3)}).")

    images = sorted(entries_by_image) if manifest.is_exhaustive else matcher.images
    entries = [entries_by_image.get(image) or ManifestEntry(image) for image in images]
    return replace(manifest, entries=entries, notes=manifest.notes + notes)
