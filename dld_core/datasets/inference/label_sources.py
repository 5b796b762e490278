"""A candidate source of labels, and the prior weight of each kind of source."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from dld_core.datasets.label_normalization import get_label_key
from dld_core.datasets.name_parsing import is_number, tokenize_name
from dld_core.datasets.records import ConfigChoice, format_count, format_list
from dld_core.datasets.tabular.tables import Table

_MIN_SAMPLES_FOR_UNIQUENESS = 12  # among fewer images, even real classes need not repeat
_MAX_CLASSES_PER_IMAGE = 0.7  # face data sets, which have the most, stay under 0.5


class Weight:
    """How strongly a kind of source indicates that it holds the labels.

    Only the order and the ratios matter. Two sources whose scores are within `source_selection.AMBIGUITY_RATIO` of
    each other make the layout ambiguous.
    """

    LABEL_COLUMN = 1.0  # a column named "label"
    CLASS_COLUMN = 0.84  # "class" or "target"; one-hot columns; annotators' votes
    SUBJECT_COLUMN = 0.7  # "species" or "diagnosis"
    ONLY_COLUMN = 0.6  # the only column besides the paths
    WORD_DIRECTORIES = 0.55
    CODE_DIRECTORIES = 0.48  # "n0144" and "7" may be classes or patients
    CODE_SUBDIRECTORIES = 0.42
    OTHER_COLUMN = 0.38
    FILENAME_WORDS = 0.35  # cat.12.jpg
    FILENAME_FIELD = 0.25  # 3_12.jpg
    MIN_PLAUSIBLE = 0.2  # a source with less is used only if the user selects it
    UNLIKELY = 0.1  # "width", or "batch 1" and "batch 2"


@dataclass(eq=False)
class LabelSource:
    """One possible origin of labels, with the labels that it gives."""

    kind: Literal["table", "directories", "filenames", "sidecars"]
    choice: ConfigChoice  # the read options that select it
    description: str  # completes the sentence "Labels come from ..."
    weight: float
    labels: dict[str, str]  # by image; blank where the source states that the image has none
    declared_classes: list[str] = field(default_factory=list)
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)  # by image: its votes, or its several labels
    notes: list[str] = field(default_factory=list)
    used_columns: dict[Table, list[str]] = field(default_factory=dict)
    labels_regions: bool = False  # whether the labels are those of annotated boxes in each image

    @cached_property
    def label_keys(self) -> dict[str, str]:
        """The comparable key of each labeled image's label."""
        return {image: get_label_key(label) for image, label in self.labels.items() if label.strip()}

    @cached_property
    def class_keys(self) -> set[str]:
        return set(self.label_keys.values())

    @cached_property
    def is_numeric(self) -> bool:
        return all(map(is_number, self.class_keys))

    @property
    def is_plausible(self) -> bool:
        return self.weight >= Weight.MIN_PLAUSIBLE

    @property
    def is_indirect(self) -> bool:
        """Whether it is a nested or joined column. Those often describe something else, such as a camera."""
        return any(
            table.join or not table.raw.key_paths.keys().isdisjoint(columns)
            for table, columns in self.used_columns.items()
        )

    @property
    def is_id_column(self) -> bool:
        """Whether its column is named like `tag_id`."""
        return tokenize_name(self.choice.get("label_column", ""))[-1:] == ("id",)

    def format_summary(self) -> str:
        """Return a text such as "24 images in 3 classes: ant, bee, fly"."""
        class_sizes = Counter(self.labels[image] for image in self.label_keys)
        largest_classes = format_list((label[:30] for label, _ in class_sizes.most_common()), 4)
        image_count = format_count(len(self.label_keys), "image")
        class_count = format_count(len(class_sizes), "class", "classes")
        return f"{image_count} in {class_count}: {largest_classes}"


def are_mostly_unique(values: list[str]) -> bool:
    """Return whether `values` repeat too rarely to be classes, as identifiers and captions do."""
    return len(values) >= _MIN_SAMPLES_FOR_UNIQUENESS and len(set(values)) > _MAX_CLASSES_PER_IMAGE * len(values)
