"""Read the benchmark data sets of the DLD paper, and CUB-200, in their published layouts."""

import re
from pathlib import Path

import numpy as np
from PIL import Image
lazy import torchvision

from dld_core.base.errors import CuratorError
from dld_core.base.files import write_atomically
from dld_core.datasets.containers.directories import DirectoryListing
from dld_core.datasets.formats.annotation_tools import read_class_id_lines, read_stripped_lines
from dld_core.datasets.name_parsing import normalize_name
from dld_core.datasets.records import Dataset, InferredLayout, Manifest, ManifestEntry

_ANIMAL10N_CLASSES = [
    "cat",
    "lynx",
    "wolf",
    "coyote",
    "cheetah",
    "jaguar",
    "chimpanzee",
    "orangutan",
    "hamster",
    "guinea pig",
]
_ANIMAL10N_IMAGE_COUNT = 55_000
_WEBVISION_CLASS_COUNT = 50  # the paper's subset
_CIFAR_NAME_BY_DIRECTORY = {"cifar-10-batches-py": "CIFAR10", "cifar-100-python": "CIFAR100"}


def describe_fixed_format(format_name: str) -> InferredLayout:
    """Return the layout of a format whose specification leaves no options."""
    return InferredLayout(f"Labels and splits are read as {format_name} lays them out.")


def find_cifar_directory(directory: Path) -> Path | None:
    """Return `directory` or its child if that has the name of a CIFAR download, else None."""
    candidates = (directory, *(directory / name for name in _CIFAR_NAME_BY_DIRECTORY))
    return next((path for path in candidates if path.name in _CIFAR_NAME_BY_DIRECTORY and path.is_dir()), None)


def read_cifar(directory: Path, noisy_label_file: Path | None, extraction_directory: Path) -> Dataset:
    """Read CIFAR-10 or CIFAR-100, and write its images once as PNG files under `extraction_directory`.

    torchvision verifies the checksum of each batch before it unpickles it. `noisy_label_file` replaces the training
    labels.
    """
    name = _CIFAR_NAME_BY_DIRECTORY[directory.name]
    dataset_class = getattr(torchvision.datasets, name)
    try:
        datasets = {split: dataset_class(directory.parent, train=split == "train") for split in ("test", "train")}
    except RuntimeError as error:
        raise CuratorError(f"{directory} is not a whole, unchanged copy of {name}.") from error
    classes = datasets["train"].classes
    if noisy_label_file:
        datasets["train"].targets = _read_noisy_labels(noisy_label_file, len(datasets["train"]), len(classes))

    root = extraction_directory / directory.name
    if not root.exists():
        with write_atomically(root) as temporary_directory:
            for split, dataset in datasets.items():
                (temporary_directory / split).mkdir(parents=True)
                for index, pixels in enumerate(dataset.data):
                    Image.fromarray(pixels).save(temporary_directory / f"{split}/{index:05d}.png", compress_level=1)
    entries = [
        ManifestEntry(f"{split}/{index:05d}.png", classes[class_id], split)
        for split, dataset in datasets.items()
        for index, class_id in enumerate(dataset.targets)
    ]
    manifest = Manifest(name, entries, classes, input_files=[noisy_label_file] if noisy_label_file else [])
    return Dataset(root, manifest, describe_fixed_format(name))


def _read_noisy_labels(file: Path, sample_count: int, class_count: int) -> list[int]:
    """Read `sample_count` class ids from a .npy file."""
    message = (
        f"{file.name} must be a .npy file of {sample_count:,} class numbers from 0 to {class_count - 1}, "
        "in training order."
    )
    try:
        class_ids = np.asarray(np.load(file, mmap_mode="r")).ravel()
    except (ValueError, EOFError) as error:
        raise CuratorError(message) from error
    if len(class_ids) != sample_count or not np.isin(class_ids, range(class_count)).all():
        raise CuratorError(message)
    return class_ids.astype(int).tolist()


def read_animal10n(listing: DirectoryListing) -> Manifest | None:
    """Read Animal-10N, whose file names start with the class id. Return None for any other data set.

    Other data sets use such names too, so the directory name, the image count or the rest of each name must match.
    """
    has_known_name = "animal10" in normalize_name(listing.root.name + listing.images[0])
    is_identified = has_known_name or len(listing.images) == _ANIMAL10N_IMAGE_COUNT
    entries = []
    for path in listing.images:
        match = re.fullmatch(r"(?:.*/)?(?P<split>training|testing)/(?P<class_id>\d)_(?P<rest>[^/]*)", path)
        if not match or not (is_identified or re.fullmatch(r"img_\d+\.jpg", match["rest"])):
            return None
        entries.append(ManifestEntry(path, _ANIMAL10N_CLASSES[int(match["class_id"])], match["split"]))
    return Manifest("Animal-10N", entries, _ANIMAL10N_CLASSES)


def read_clothing1m(directory: Path) -> Manifest:
    """Read the noisy training list and the clean validation and test lists. The paper omits clean training data."""
    classes = read_stripped_lines(directory / "category_names_eng.txt")
    entries = []
    for label_quality, splits in (("noisy", ["train"]), ("clean", ["val", "test"])):
        labeled_entries = read_class_id_lines(directory / f"{label_quality}_label_kv.txt", classes)
        label_by_path = {entry.path: entry.label for entry in labeled_entries}
        for split in splits:
            for entry in read_class_id_lines(directory / f"{label_quality}_{split}_key_list.txt", None, split):
                entry.label = label_by_path.get(entry.path, "")
                entries.append(entry)
    return Manifest("Clothing1M", entries, classes, input_files=sorted(directory.glob("*.txt")), is_exhaustive=True)


def read_cub(directory: Path) -> Manifest:
    """Read CUB-200 or NABirds, whose text files each map an image id to one value."""

    def read_values_by_id(file: Path) -> dict[str, str]:
        partitioned_lines = (line.partition(" ") for line in read_stripped_lines(file))
        return {image_id: value for image_id, _, value in partitioned_lines}

    path_file, split_file = directory / "images.txt", directory / "train_test_split.txt"
    training_flags = read_values_by_id(split_file)
    entries = []
    for image_id, path in read_values_by_id(path_file).items():
        class_directory = path.partition("/")[0]
        split = "test" if training_flags.get(image_id) == "0" else "train"
        entries.append(ManifestEntry(path, class_directory, split, source_location=f"image {image_id}"))
    return Manifest("CUB-200", entries, input_files=[path_file, split_file])


def read_webvision(directory: Path, listing: DirectoryListing) -> Manifest:
    """Read the first 50 classes: Google training images, validation images, and ILSVRC12's in `val/<synset>/`."""
    info_directory = directory / "info"
    synset_file = info_directory / "synsets.txt"
    synsets = [line.split()[0] for line in read_stripped_lines(synset_file)] if synset_file.exists() else []
    classes = synsets[:_WEBVISION_CLASS_COUNT] or [str(class_id) for class_id in range(_WEBVISION_CLASS_COUNT)]

    entries = []
    file_lists = (("train_filelist_google.txt", "train", ""), ("val_filelist.txt", "val", "val_images_256/"))
    for file_name, split, path_prefix in file_lists:
        for entry in read_class_id_lines(info_directory / file_name, None, split):
            if entry.label and int(entry.label) < _WEBVISION_CLASS_COUNT:
                entry.path = path_prefix + entry.path
                entry.label = classes[int(entry.label)]
                entries.append(entry)
    for path in listing.images:
        match = re.search(r"(?:^|/)val/(?P<synset>n\d{8})/[^/]+$", path)
        if match and match["synset"] in classes:
            entries.append(ManifestEntry(path, match["synset"], "ilsvrc12"))
    input_files = sorted(info_directory.glob("*.txt"))
    return Manifest("WebVision", entries, classes, input_files=input_files, is_exhaustive=True)
