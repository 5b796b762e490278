"""Property tests: randomly composed layouts are read correctly, and arbitrary label files never crash the reader."""

import json
import random
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.datasets.containers.directories import DirectoryListing
from dld_core.datasets.inference.inspector import LayoutInspector
from dld_core.datasets.records import DatasetConfig
from tests.support.layouts import DatasetBuilder

CLASS_LISTS = [
    ["ant", "bee", "fly"],
    ["Normal", "Pneumonia"],
    ["fruit fly", "honey bee", "wasp", "moth"],
    ["0", "1", "2"],
    ["n0144", "n0153", "n0160"],
    ["bus", "car", "train"],
    ["été", "猫", "Straße"],
]
SPLIT_SPELLINGS = [
    {"train": "train", "val": "val", "test": "test"},
    {"train": "Training", "val": "Validation", "test": "Testing"},
    {"train": "train_images", "val": "valid_images", "test": "test_images"},
    {"train": "seg_train", "val": "seg_val", "test": "seg_test"},
    {"train": "TrainSet", "val": "DevSet", "test": "TestSet"},
    {"train": "train2019", "val": "val2019", "test": "test2019"},
]


class RandomDatasetBuilder(DatasetBuilder):
    """Writes a data set whose label source, split source and naming conventions are drawn from `seed`."""

    def __init__(self, root, seed):
        super().__init__(root)
        self.rng = rng = random.Random(seed)
        self.classes = rng.choice(CLASS_LISTS)
        self.split_spellings = rng.choice(SPLIT_SPELLINGS)
        self.label_source = rng.choice(["directories", "directories", "column", "column", "one-hot", "votes", "names"])
        self.has_label_table = self.label_source in ("column", "one-hot", "votes")
        split_sources = ["none", "directories", "directories", "lists", "column"]
        self.split_source = rng.choice([*split_sources, "tables"] if self.has_label_table else split_sources)
        self.splits = ["train"]
        if self.split_source != "none":
            self.splits = rng.choice([["train", "test"], ["train", "val", "test"]])

        # Splits can reuse file names only if both a directory and a table of their own identify them.
        has_split_directories = self.split_source == "directories"
        self.reuses_file_names = has_split_directories and rng.random() < 0.5
        self.has_table_per_split = self.split_source == "tables" or (
            has_split_directories and (self.reuses_file_names or rng.random() < 0.5)
        )
        self.hides_test_labels = self.split_source in ("directories", "tables") and rng.random() < 0.4
        self.wrapper_prefix = rng.choice(["", "", "data/", "My Set v2/", "archive/dataset/"])
        self.write_images()

        self.path_style = rng.choice(["path", "name", "stem", "absolute", "windows"])
        self.delimiter = rng.choice(",,;\t")
        self.write_tables()
        if rng.random() < 0.3:
            self.write_lines("README.txt", "Collected in spring.", "See the paper, page 3.")
        if rng.random() < 0.3:
            self.write_lines("classes.txt", *(f"{class_id} {name}" for class_id, name in enumerate(self.classes)))

    def write_images(self):
        rng = self.rng
        inner_directory = rng.choice(["", "", "images/"])
        batch_template = rng.choice(["", "", "batch_{}/"])
        stem_template = rng.choice(["{}", "{:05d}", "IMG_{:04d}", "x{}f"])
        suffix = rng.choice([".jpg", ".PNG", ".jpeg"])
        image_number = rng.choice([0, 1, 1000])
        for split in self.splits:
            if self.reuses_file_names:
                image_number = 0
            split_directory = f"{self.split_spellings[split]}/" if self.split_source == "directories" else ""
            labels = self.classes * rng.randint(6, 9)
            for true_label in rng.sample(labels, len(labels)):
                label = "" if split == "test" and self.hides_test_labels else true_label
                path = self.wrapper_prefix + split_directory + inner_directory + batch_template.format(image_number % 2)
                if label and self.label_source == "directories":
                    path += f"{label}/"
                elif label and self.label_source == "names":
                    path += f"{label}_"
                self.write_image(path + stem_template.format(image_number) + suffix, label, split)
                image_number += 1

    def format_path(self, path):
        file_name = path.rpartition("/")[2]
        return {
            "path": path,
            "name": file_name,
            "stem": file_name.rpartition(".")[0],
            "absolute": f"/home/user/{path}",
            "windows": path.replace("/", "\\"),
        }[self.path_style]

    def get_label(self, path):
        return self.expected[path][0]

    def get_split(self, path):
        return self.expected[path][1]

    def draw_metadata_columns(self):
        """Return the columns other than the labels, each as a function of the image path and the row index."""
        rng = self.rng
        columns = {rng.choice(["file_name", "image", "image_id", "Bild", "id"]): lambda path, _: self.format_path(path)}
        if rng.random() < 0.5:
            columns[rng.choice(["", "Unnamed: 0", "index"])] = lambda _, row_index: row_index
        for name in rng.sample(["width", "source", "age", "license"], rng.randint(0, 2)):
            columns[name] = lambda *_: rng.choice([1, 2, 3])
        if self.split_source == "column":
            if len(self.splits) == 2 and rng.random() < 0.5:
                columns["is_test"] = lambda path, _: self.get_split(path) == "test"
            else:
                columns[rng.choice(["split", "set", "Usage"])] = lambda path, _: self.get_split(path)
        return columns

    def draw_label_columns(self):
        """Return the label columns, in the form of `draw_metadata_columns`."""

        def make_one_hot_column(class_name):
            return lambda path, _: int(self.get_label(path) == class_name)

        def make_vote_column(rater_index):
            """Each rater votes at random on a different quarter of the rows."""
            return lambda path, row: self.rng.choice(self.classes) if row % 4 == rater_index else self.get_label(path)

        match self.label_source:
            case "column":
                name = self.rng.choice(["label", "Class", "target", "species", "Tier"])
                return {name: lambda path, _: self.get_label(path)}
            case "one-hot":
                return {class_name: make_one_hot_column(class_name) for class_name in self.classes}
            case "votes":
                return {f"rater{rater_index}": make_vote_column(rater_index) for rater_index in range(3)}
        return {}

    def write_tables(self):
        rng = self.rng
        metadata_columns = self.draw_metadata_columns()
        columns = metadata_columns | self.draw_label_columns()
        column_order = rng.sample(list(columns), len(columns))

        def write_table(file_name, paths):
            has_labels = any(map(self.get_label, paths))
            header = [name for name in column_order if has_labels or name in metadata_columns]
            paths = [path for path in rng.sample(paths, len(paths)) if self.get_label(path) or not has_labels]
            rows = [[str(columns[name](path, row_index)) for name in header] for row_index, path in enumerate(paths)]
            self.write_lines(self.wrapper_prefix + file_name, *map(self.delimiter.join, [header, *rows]))

        paths_by_split = {
            split: [path for path in self.expected if self.get_split(path) == split] for split in self.splits
        }
        if self.has_label_table and self.has_table_per_split:
            for split, paths in paths_by_split.items():
                write_table(f"{split}.csv", paths)
        elif self.has_label_table or self.split_source == "column":
            write_table(rng.choice(["labels.csv", "metadata.csv", "data.tsv"]), list(self.expected))
        if self.split_source == "lists":
            for split, paths in paths_by_split.items():
                list_path = f"{self.wrapper_prefix}lists/{self.split_spellings[split]}.txt"
                self.write_lines(list_path, *map(self.format_path, paths))


def classify_outcome(builder):
    """Return "correct", "ambiguous" if an offered answer is correct, or else what went wrong."""
    try:
        return builder.find_mismatches() or "correct"
    except AmbiguousInputError as error:
        has_correct_answer = any(not builder.find_mismatches(**answer) for answer in error.answers)
        return "ambiguous" if has_correct_answer else str(error)


def test_no_generated_layout_is_misread(tmp_path):
    outcomes = {seed: classify_outcome(RandomDatasetBuilder(tmp_path / str(seed), seed)) for seed in range(150)}
    assert not {seed: outcome for seed, outcome in outcomes.items() if outcome not in ("correct", "ambiguous")}
    assert list(outcomes.values()).count("ambiguous") <= 15


PATH_CELLS = ["a.jpg", "b", "d/a.jpg", "d", "//", "../"]
KEYWORD_CELLS = ["label", "id", "split", "test"]
SYNTAX_CELLS = ["0", "1", "x", "", "1.5", "[]", '["p"]', "{", '"']
CELLS = st.sampled_from(PATH_CELLS + KEYWORD_CELLS + SYNTAX_CELLS)
JSON_KEYS = CELLS | st.sampled_from(["data", "labels"])
JSON_VALUES = st.recursive(
    st.none() | st.integers(0, 2) | CELLS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(JSON_KEYS, children, max_size=3),
)
CSV_TEXTS = st.lists(st.lists(CELLS, max_size=4).map(",".join), max_size=6).map("\n".join)
JSON_FILES = st.tuples(st.just("t.json"), JSON_VALUES.map(json.dumps))
CSV_FILES = st.tuples(st.sampled_from(["test.csv", "t.txt"]), CSV_TEXTS)


@given(label_file=JSON_FILES | CSV_FILES, is_requested=st.booleans())
def test_arbitrary_label_file_is_read_or_raises_curator_error(tmp_path_factory, label_file, is_requested):
    file_name, content = label_file
    builder = DatasetBuilder(tmp_path_factory.mktemp("arbitrary") / "data")
    for path in ("a.jpg", "b.jpg", "0.jpg", "1.jpg", "d/a.jpg", "d/x.jpg"):
        builder.write_image(path)
    builder.write_lines(file_name, content)
    with suppress(CuratorError):
        dataset = builder.read_dataset(labels=str(builder.root / file_name) if is_requested else "")
        assert len(dataset.manifest.entries) == 6


def count_calls_to_read(root, images, label_files):
    """Return the number of profiler events while reading, which does not depend on the machine's load.

    `label_files` holds the text of each file by name. The images are not written.
    """
    directories = {path[:end] for path in images for end, character in enumerate(path) if character == "/"}
    root.mkdir()
    for name, text in label_files.items():
        (root / name).write_text(text)
    listing = DirectoryListing(root, sorted(images), sorted(label_files), sorted(directories))
    call_count = 0

    def count_call(*_):
        nonlocal call_count
        call_count += 1

    sys.setprofile(count_call)
    try:
        dataset = LayoutInspector(listing, DatasetConfig(str(root))).read_dataset({})
    finally:
        sys.setprofile(None)
    assert all(entry.label for entry in dataset.manifest.entries)
    return call_count


@pytest.mark.parametrize(
    "get_label", [lambda index: f"c{index % 4}", lambda index: "defect" if index == 601 else "good"]
)
def test_cyclic_and_rare_classes_are_not_taken_for_a_constant(tmp_path, get_label):
    images = [f"p{index}.jpg" for index in range(1200)]
    rows = [f"{image},{get_label(index)}" for index, image in enumerate(images)]
    (tmp_path / "a.csv").write_text("\n".join(["file,class", *rows]))
    listing = DirectoryListing(tmp_path, images, ["a.csv"])
    entries = LayoutInspector(listing, DatasetConfig(str(tmp_path))).read_dataset({}).manifest.entries
    assert [entry.label for entry in entries] == [get_label(index) for index in range(1200)]


@pytest.mark.parametrize("row_template", ["/mnt/set/k{index}/image.png,", "image.png,k{index}"])
def test_reading_scales_linearly_when_all_images_share_a_file_name(tmp_path, row_template):
    def count_calls(image_count):
        images = [f"k{index}/image.png" for index in range(image_count)]
        rows = [f"{row_template.format(index=index)},c{index % 3}\n" for index in range(image_count)]
        return count_calls_to_read(tmp_path / str(image_count), images, {"a.csv": "path,dir,label\n" + "".join(rows)})

    assert count_calls(1200) < 5 * count_calls(300)
