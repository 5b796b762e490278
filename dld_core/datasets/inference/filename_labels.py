"""Infer labels and splits from file names such as `cat.12.jpg` and `test_0001.png`."""

import re
import string
from itertools import dropwhile, takewhile

from dld_core.datasets.containers.directories import get_stem
from dld_core.datasets.inference.label_sources import LabelSource, Weight
from dld_core.datasets.name_parsing import (
    get_exact_split_kind,
    get_split_kind,
    is_generated_name,
    normalize_split_name,
)

_FIELD_PATTERN = re.compile(r"[^\W_]+")  # a run of letters and digits
_TRAILING_NUMBER_PATTERN = re.compile(r"(^|[\W_])([^\W\d_]{3,}|^[^\W\d_]+)(\d+)$")  # as in `cat12`
_MAX_FIELD_COUNT = 4
_MIN_COVERAGE = 0.8  # with a smaller fraction of labeled images, the pattern is a coincidence
_MAX_CLASS_ID_DIGITS = 3  # longer numbers are dates and serial numbers
_MIN_IMAGES_PER_WORD_CLASS = 2
_MIN_IMAGES_PER_FIELD_CLASS = 3


def find_filename_splits(images: list[str]) -> dict[str, str]:
    """Return each image's split, if the names mention a training split and another: `train_1.jpg` may show a train."""
    splits = {}
    for image in images:
        for field in _FIELD_PATTERN.findall(get_stem(image)):
            word = field.rstrip(string.digits)
            if word.isalpha() and get_exact_split_kind(word):
                splits[image] = normalize_split_name(word)
                break
    kinds = set(map(get_split_kind, splits.values()))
    return splits if "train" in kinds and len(kinds) > 1 and len(splits) >= len(images) / 2 else {}


def find_filename_sources(
    images: list[str], images_needing_labels: set[str], has_filename_splits: bool
) -> list[LabelSource]:
    """Return a source for the words in the file names, and one for each of their leading fields."""

    def is_ignored(field: str) -> bool:
        word = field.strip(string.digits)
        is_split = has_filename_splits and bool(get_exact_split_kind(word))
        return bool(word) and (is_generated_name(word) or is_split)

    stems = {image: get_stem(image) for image in images}
    fields_by_image = {image: _FIELD_PATTERN.findall(stem) for image, stem in stems.items()}
    distinct_fields = {field for fields in fields_by_image.values() for field in fields}
    ignored_fields = set(filter(is_ignored, distinct_fields))

    word_labels = {image: _extract_class_words(stem, ignored_fields) for image, stem in stems.items()}
    word_source = LabelSource(
        "filenames", {"labels_from": "names"}, "the words in the file names", Weight.FILENAME_WORDS, word_labels
    )
    sources = [_validate_source(word_source, images_needing_labels, _MIN_IMAGES_PER_WORD_CLASS)]

    # A name with a single field has no room for both a class and an identifier.
    columns = [
        {image: fields[index] for image, fields in fields_by_image.items() if len(fields) > max(index, 1)}
        for index in range(_MAX_FIELD_COUNT)
    ]
    identifier_column = max(columns, key=lambda column: len(set(column.values())))
    for field_number, column in enumerate(columns, 1):
        if column is identifier_column:
            continue
        labels = {
            image: field
            for image, field in column.items()
            if field not in ignored_fields and not (field.isdigit() and len(field) > _MAX_CLASS_ID_DIGITS)
        }
        choice = {"labels_from": f"names:{field_number}"}
        description = f"part {field_number} of the file names"
        field_source = LabelSource("filenames", choice, description, Weight.FILENAME_FIELD, labels)
        sources.append(_validate_source(field_source, images_needing_labels, _MIN_IMAGES_PER_FIELD_CLASS))
    return sources


def _extract_class_words(stem: str, ignored_fields: set[str]) -> str:
    """Return the first run of meaningful words: "great_dane" for `img_great_dane_12`."""
    stem = _TRAILING_NUMBER_PATTERN.sub(r"\1\2 \3", stem)

    def is_class_word(match: re.Match[str]) -> bool:
        field = match[0]
        return field.isalpha() and field not in ignored_fields and not is_generated_name(field)

    from_first_word = dropwhile(lambda match: not is_class_word(match), _FIELD_PATTERN.finditer(stem))
    words = list(takewhile(is_class_word, from_first_word))
    if not words:
        return ""
    start, end = words[0].start(), words[-1].end()
    is_size_marker = start > 0 and end - start == 1  # the `m` of `4821_m`
    return "" if is_size_marker else stem[start:end]


def _validate_source(source: LabelSource, images_needing_labels: set[str], min_images_per_class: int) -> LabelSource:
    """Drop the labels that only test images have, and lower the weight unless the rest look like classes."""
    labels = {image: label for image, label in source.labels.items() if label}
    if training_classes := {label for image, label in labels.items() if image in images_needing_labels}:
        labels = {image: label for image, label in labels.items() if label in training_classes}
    source.labels = labels

    class_count = len(set(labels.values()))
    if class_count < 2 or class_count > len(labels) / min_images_per_class:
        source.weight = 0.0
    elif len(images_needing_labels & labels.keys()) < _MIN_COVERAGE * len(images_needing_labels):
        source.weight = Weight.UNLIKELY
    return source
