"""Build data sets in a given layout, with the expected label and split of each image.

The image files are empty, because layout inference reads only their paths. A layout is a list of steps, each of
which takes a `DatasetBuilder`. Templates are expanded by `render` for each image index.
"""

import json

from dld_core.datasets.name_parsing import get_split_kind
from dld_core.datasets.reader import read_dataset
from dld_core.datasets.records import DatasetConfig

CLASS_NAMES = ["ant", "bee", "fly"]
INDICES = range(24)
FIRST_INDICES, LAST_INDICES = range(15), range(15, 24)


def render(template, index):
    """Fill in the placeholders of `template` for the image with `index`."""
    class_id = index % 3
    return template.format(
        index=index,
        shuffled=(5 * index + 1) % 24,  # a permutation of INDICES
        class_id=class_id,
        label=CLASS_NAMES[class_id],
        wrong_label=CLASS_NAMES[(class_id + 1) % 3],
        one_hot=",".join(str(int(class_id == other_id)) for other_id in range(3)),
        half=index // 12,
        parity=index % 2,
    )


def render_all(template, indices=INDICES):
    return [render(template, index) for index in indices]


class DatasetBuilder:
    """Writes a data set under `root`, and compares how it is read with what is expected."""

    def __init__(self, root):
        self.root = root
        self.expected = {}  # (label, split kind) by image path

    def write_image(self, path, label="", split="train"):
        self.write_lines(path)
        self.expected[path] = (str(label), split)

    def write_lines(self, path, *lines):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    def read_dataset(self, **options):
        return read_dataset(DatasetConfig(str(self.root), **options), self.root.with_name("extracted"))

    def find_mismatches(self, **options):
        """Return the actual (label, split kind) of each image that differs from `expected`, or None if it is absent."""
        entries = self.read_dataset(**options).manifest.entries
        actual = {entry.path: (entry.label, get_split_kind(entry.split) or "train") for entry in entries}
        paths = self.expected.keys() | actual.keys()
        return {path: actual.get(path) for path in paths if actual.get(path) != self.expected.get(path)}


def build_dataset(tmp_path, steps):
    builder = DatasetBuilder(tmp_path / "data")
    for step in steps:
        step(builder)
    return builder


def add_images(path_template, split="train", label="{label}", indices=INDICES):
    """Return a step that writes an image for each index, with its expected label and split."""

    def write_images(builder):
        for index in indices:
            builder.write_image(render(path_template, index), render(label, index), split)

    return write_images


def add_test_images(path_template, indices=INDICES):
    """Return a step that writes unlabeled test images."""
    return add_images(path_template, "test", "", indices)


def add_text(path, *lines):
    return lambda builder: builder.write_lines(path, *lines)


def add_table(path, header, row_template, indices=INDICES):
    """Return a step that writes `header`, unless it is empty, and a row for each index."""
    header_lines = [header] if header else []
    return add_text(path, *header_lines, *render_all(row_template, indices))


def add_json(path, document):
    return add_text(path, json.dumps(document))


def add_sidecars(path_template, content_template):
    """Return a step that writes one text file for each index."""

    def write_sidecars(builder):
        for index in INDICES:
            builder.write_lines(render(path_template, index), render(content_template, index))

    return write_sidecars


FLAT_IMAGES = add_images("p{index}.jpg")
CLASS_DIRECTORIES = add_images("{label}/p{index}.jpg")
LABEL_BY_PATH = dict(zip(render_all("p{index}.jpg"), render_all("{label}"), strict=True))  # of FLAT_IMAGES
