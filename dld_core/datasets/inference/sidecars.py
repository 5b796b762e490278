"""Detect sidecar files, which hold the label or the boxes of the image with the same stem."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dld_core.datasets.containers.directories import DirectoryListing, get_parent_path, get_stem, get_suffix
from dld_core.datasets.inference.label_sources import LabelSource, Weight, are_mostly_unique
from dld_core.datasets.path_matching import PathMatcher
from dld_core.datasets.tabular.file_parsers import decode_text, format_cell

_SIDECAR_SUFFIXES = {".txt", ".cls", ".json", ".xml"}
_MIN_SIDECAR_COUNT = 3  # fewer files share an image's stem by chance
_SAMPLE_SIZE = 20  # files that are inspected before all are read
_MAX_SIDECAR_BYTES = 65_536
# A YOLO line, a Pascal VOC or CVAT element, or a JSON key of LabelMe and similar tools.
_REGION_PATTERN = re.compile(
    r'^\d+([ \t]+[\d.e-]+){4,}\s*$|<bndbox>|<polygon|"(shapes|bbox|points|box2d)"', re.MULTILINE
)


@dataclass
class Sidecars:
    files: set[str] = field(default_factory=set)
    label_sources: list[LabelSource] = field(default_factory=list)
    region_file: str = ""  # an example of a sidecar with boxes or polygons


def find_sidecars(listing: DirectoryListing, matcher: PathMatcher) -> Sidecars:
    """Find the sidecar files of `listing`, with a label source for each suffix that holds labels."""
    matches_by_suffix: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for path in listing.other_files:
        suffix = get_suffix(path)
        if suffix in _SIDECAR_SUFFIXES and (images := matcher.find_images(get_stem(path), get_parent_path(path))):
            matches_by_suffix[suffix][path] = images

    sidecars = Sidecars()
    for suffix, images_by_file in matches_by_suffix.items():
        if len(images_by_file) < min(_MIN_SIDECAR_COUNT, len(listing.images)):
            continue
        sidecars.files |= images_by_file.keys()
        sampled_paths = list(images_by_file)[:: 1 + len(images_by_file) // _SAMPLE_SIZE]
        region_files = (path for path in sampled_paths if _REGION_PATTERN.search(_read_head(listing.root / path)))
        if region_file := next(region_files, ""):
            sidecars.region_file = region_file
        elif any(_read_label(listing.root / path) for path in sampled_paths):
            source = _build_source(listing.root, suffix, images_by_file)
            # Nested JSON labels are left to `record_files`.
            if suffix != ".json" or not any(label.startswith(("{", "[")) for label in source.labels.values()):
                sidecars.label_sources.append(source)
    return sidecars


def _build_source(root: Path, suffix: str, images_by_file: dict[str, list[str]]) -> LabelSource:
    labels = {images[0]: _read_label(root / path) for path, images in images_by_file.items() if len(images) == 1}
    if are_mostly_unique(list(labels.values())) or len(set(labels.values())) < 2:
        weight = 0.0  # captions, or one constant text
    else:
        weight = Weight.CLASS_COLUMN if suffix == ".cls" else Weight.ONLY_COLUMN
    choice = {"labels_from": f"sidecars:{suffix.removeprefix('.')}"}
    return LabelSource("sidecars", choice, f"the {suffix} file of each image", weight, labels)


def _read_head(file: Path) -> str:
    """Return the start of `file` as text, or "" if it is not a readable regular file."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return decode_text(stream.read(_MAX_SIDECAR_BYTES))
    return ""


def _read_label(file: Path) -> str:
    """Return the single line of a text file, or the label field of a JSON object, or else ""."""
    text = _read_head(file).strip()
    if file.suffix.lower() != ".json":
        return "" if "\n" in text or text.startswith("<") else text
    with suppress(ValueError, TypeError, RecursionError):
        document = json.loads(text)
        return next((format_cell(document[key]) for key in ("label", "class", "category") if key in document), "")
    return ""
