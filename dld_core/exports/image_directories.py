"""The exports for training: class directories for torchvision, and a Hugging Face imagefolder."""

import json
from collections import defaultdict
from itertools import product
from pathlib import Path

import msgspec
import yaml

from dld_core.datasets.formats.exported_directories import DIRECTORY_NAMES_FILE, DirectoryNames
from dld_core.datasets.records import HELD_OUT_SPLITS, VALIDATION_SPLITS, format_list
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.exports.image_files import (
    FileNameAllocator,
    ImageCopier,
    iter_exported_images,
    join_lines,
    write_text_file,
)

INSTRUCTIONS_FILE = "README.txt"


def write_class_directories(dataset: CleanedDataset, output_directory: Path, use_links: bool = False) -> None:
    """Write `[split/]class/image`, and a file that gives the exact name behind each directory."""
    images = list(iter_exported_images(dataset))
    class_names = dataset.snapshot.classes.names
    reserved_names = (DIRECTORY_NAMES_FILE, INSTRUCTIONS_FILE)
    split_directories = FileNameAllocator(reserved_names).allocate_names({image.split for image in images} - {""})
    class_directories = FileNameAllocator(reserved_names).allocate_names({class_names[image.label] for image in images})

    def get_directory(split: str, class_name: str) -> Path:
        return output_directory / split_directories.get(split, "") / class_directories[class_name]

    copier = ImageCopier(dataset.snapshot.project, use_links)
    for image in images:
        copier.copy_image(image.source_file, get_directory(image.split, class_names[image.label]))
    for split, class_name in _find_missing_classes(dataset):
        get_directory(split, class_name).mkdir()

    directory_names = DirectoryNames(
        splits={directory: split for split, directory in split_directories.items()},
        classes={directory: class_name for class_name, directory in class_directories.items()},
    )
    (output_directory / DIRECTORY_NAMES_FILE).write_bytes(msgspec.json.encode(directory_names))
    if instructions := get_class_directory_instructions(dataset):
        write_text_file(output_directory / INSTRUCTIONS_FILE, join_lines(instructions))


def write_linked_class_directories(dataset: CleanedDataset, output_directory: Path) -> None:
    write_class_directories(dataset, output_directory, use_links=True)


def get_class_directory_instructions(dataset: CleanedDataset) -> list[str]:
    if not (missing_classes := _find_missing_classes(dataset)):
        return []
    examples = format_list(f"{split} has no “{class_name}”" for split, class_name in missing_classes)
    return [
        f"Some splits lack a class: {examples}. Each gets an empty folder, so that the classes have the same numbers "
        "in every split. Load them with ImageFolder(..., allow_empty=True)."
    ]


def _find_missing_classes(dataset: CleanedDataset) -> list[tuple[str, str]]:
    """Return each split paired with each class name that only other splits have."""
    is_labeled = dataset.label >= 0
    splits = [split or "train" for split in dataset.split[is_labeled]]
    class_names = dataset.label_name[is_labeled]
    return sorted(set(product(set(splits), set(class_names))) - set(zip(splits, class_names, strict=True)))


def write_hugging_face(dataset: CleanedDataset, output_directory: Path) -> None:
    """Write a directory with `metadata.jsonl` for each split, and a data set card that declares the ClassLabel."""
    class_names = dataset.snapshot.classes.names
    copier = ImageCopier(dataset.snapshot.project)
    metadata_lines = defaultdict(list)
    for image in iter_exported_images(dataset):
        split = _get_hugging_face_split(image.split)
        output_file = copier.copy_image(image.source_file, output_directory / split)
        record = {"file_name": output_file.name, "label": class_names[image.label]}
        metadata_lines[split].append(json.dumps(record, ensure_ascii=False))
    for split, lines in metadata_lines.items():
        write_text_file(output_directory / split / "metadata.jsonl", join_lines(lines))

    config = {
        "config_name": "default",
        # Without `data_files`, `datasets` takes a word such as "test" in a file name for a split.
        "data_files": [{"split": split, "path": f"{split}/*"} for split in metadata_lines],
        # The imagefolder builder ignores the features under `dataset_info`.
        "features": [
            {"name": "image", "dtype": "image"},
            {"name": "label", "dtype": {"class_label": {"names": class_names}}},
        ],
    }
    front_matter = yaml.safe_dump({"configs": [config]}, sort_keys=False)
    write_text_file(output_directory / "README.md", f"---\n{front_matter}---\n")


def _get_hugging_face_split(split: str) -> str:
    if split.lower() in VALIDATION_SPLITS:
        return "validation"
    return "test" if split.lower() in HELD_OUT_SPLITS else "train"
