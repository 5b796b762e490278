"""Read MATLAB and NumPy files: struct arrays that name images, and vectors in the order of numbered images."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
lazy import scipy.io

from dld_core.base import limits
from dld_core.datasets.containers.directories import get_parent_path, get_stem
from dld_core.datasets.name_parsing import get_exact_split_kind, get_split_kind
from dld_core.datasets.tabular.file_parsers import RawTable, build_raw_table
from dld_core.datasets.tabular.json_documents import convert_document

_NUMBERED_STEM_PATTERN = re.compile(r"(?P<prefix>.*?)(?P<number>\d+)")
_INDEX_SUFFIX_PATTERN = re.compile(r"_?(ids?|idx|inds?|ind(ex|ices))$", re.IGNORECASE)  # `trnid`, `test_idx`


def read_array_file(file: Path, images: list[str]) -> list[RawTable]:
    """Return each plausible table of a .mat or .npy file. Vectors without paths are aligned with `images`."""
    variables = _read_mat(file) if file.suffix.lower() == ".mat" else _read_npy(file)
    vectors = {
        name: value
        for name, value in variables.items()
        if isinstance(value, list) and len(value) > 1 and all(isinstance(item, int | float | str) for item in value)
    }
    sequences = _find_numbered_sequences(images)
    aligned_table = _align_split_indices(vectors, sequences) or _align_label_vectors(vectors, sequences, file.stem)
    return [*convert_document(variables), *filter(None, [aligned_table])]


def _read_mat(file: Path) -> dict[str, Any]:
    """Return the vectors, cell arrays and structs of a MATLAB file. Matrices hold pixels or features."""
    limits.check_limit(file.stat().st_size, limits.MAX_LABEL_FILE_BYTES, f"bytes in {file.name}")
    names = []
    for name, shape, matlab_class in scipy.io.whosmat(file):
        if matlab_class == "char" or sum(length > 1 for length in shape) <= 1:
            limits.check_limit(max(shape, default=0), limits.MAX_ROWS, "rows")
            names.append(name)
    variables = scipy.io.loadmat(file, variable_names=names, simplify_cells=True)
    return {name: _convert_to_json(variables[name]) for name in names}


def _read_npy(file: Path) -> dict[str, Any]:
    """Return the array under the file's stem if it is a vector. Pickled objects raise ValueError."""
    array = np.load(file, mmap_mode="r", allow_pickle=False).squeeze()
    if array.ndim != 1:
        return {}
    limits.check_limit(len(array), limits.MAX_ROWS, "rows")
    return {file.stem: array.tolist()}


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_json(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_convert_to_json(child) for child in value]
    return value.rstrip() if isinstance(value, str) else value  # MATLAB pads the rows of a char matrix


def _find_numbered_sequences(images: list[str]) -> list[dict[int, str]]:
    """Return the sets of images with one directory and name prefix that are numbered from 0 or 1 without a gap."""
    numbered_images: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for image in images:
        if match := _NUMBERED_STEM_PATTERN.fullmatch(get_stem(image)):
            numbered_images[get_parent_path(image), match["prefix"]].append((int(match["number"]), image))
    sequences = []
    for pairs in map(sorted, numbered_images.values()):
        numbers = [number for number, _ in pairs]
        if numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            sequences.append(dict(pairs))
    return sequences


def _align_split_indices(vectors: dict[str, list[Any]], sequences: list[dict[int, str]]) -> RawTable | None:
    """Return the splits, if vectors named like `trnid` and `tstid` partition the numbers of exactly one sequence."""
    split_by_number: dict[int, str] = {}
    for name, numbers in vectors.items():
        if split := get_exact_split_kind(name) or get_exact_split_kind(_INDEX_SUFFIX_PATTERN.sub("", name)):
            split_by_number |= dict.fromkeys(numbers, split)
    matching_sequences = [sequence for sequence in sequences if sequence.keys() == split_by_number.keys()]
    if len(matching_sequences) != 1:
        return None
    return build_raw_table(
        [{"file": image, "split": split_by_number[number]} for number, image in matching_sequences[0].items()]
    )


def _align_label_vectors(
    vectors: dict[str, list[Any]], sequences: list[dict[int, str]], file_stem: str
) -> RawTable | None:
    """Return a column for each vector whose length, and split name if any, identify exactly one sequence."""
    records_by_image: dict[str, dict[str, Any]] = {}
    for name, values in vectors.items():
        split_kind = get_split_kind(name) or get_split_kind(file_stem)
        matching_sequences = [
            list(sequence.values())
            for sequence in sequences
            if len(sequence) == len(values) and _is_in_split(next(iter(sequence.values())), split_kind)
        ]
        if len(matching_sequences) == 1:
            for image, value in zip(matching_sequences[0], values, strict=True):
                records_by_image.setdefault(image, {"file": image})[name] = value
    if not records_by_image:
        return None
    note = "It names no images, so its values are matched to them in the order of their numbers."
    return build_raw_table(list(records_by_image.values()), notes=[note])


def _is_in_split(image: str, split_kind: str) -> bool:
    """Return False only if the path of `image` names another split than `split_kind`."""
    image_split_kind = get_split_kind(image)
    return not split_kind or not image_split_kind or image_split_kind == split_kind
