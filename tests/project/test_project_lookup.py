"""A data set finds its project again when no project directory is given."""

from pathlib import Path

import pytest

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.project.importing import import_dataset, make_dataset_config, preview_dataset
from dld_core.review.state import ReviewState
from tests.support.helpers import get_labels_by_path, make_images, record_decision, save_image

PATHS = [f"{index}.png" for index in range(6)]


def write_label_file(file, class_names):
    rows = [f"{path},{class_names[index % 2]}\n" for index, path in enumerate(PATHS)]
    file.write_text("path,label\n" + "".join(rows))
    return file


def open_default_project(root, labels="", directory=None):
    return ReviewState(import_dataset(make_dataset_config(root, labels), directory))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DLD_HOME", str(tmp_path / "home"))
    root = make_images(tmp_path / "images", PATHS)
    write_label_file(root / "labels.csv", ["cat", "dog"])
    return root


@pytest.mark.parametrize("is_named_first", [False, True])
def test_naming_the_detected_label_file_opens_the_same_project(root, is_named_first):
    label_files = [root / "labels.csv", ""] if is_named_first else ["", root / "labels.csv"]
    state = open_default_project(root, label_files[0])
    record_decision(state, "0.png", "relabelled", "dog")
    reopened = open_default_project(root, label_files[1])
    assert reopened.project.id == state.project.id
    assert get_labels_by_path(reopened)["0.png"] == "dog"


@pytest.mark.parametrize("is_relocated", [False, True])
def test_a_moved_data_set_opens_the_same_project(root, is_relocated):
    state = open_default_project(root)
    record_decision(state, "0.png", "relabelled", "dog")
    moved_root = root.rename(root.with_name("moved"))
    if is_relocated:
        open_default_project(moved_root, directory=state.project.directory)
    reopened = open_default_project(moved_root)
    assert (reopened.project.id, reopened.root) == (state.project.id, moved_root)
    assert get_labels_by_path(reopened)["0.png"] == "dog"


def test_other_images_with_the_same_names_get_their_own_project(root, tmp_path):
    state = open_default_project(root)
    other_root = root.rename(tmp_path / "other")
    for seed, path in enumerate(PATHS):
        save_image(other_root / path, 100 + seed)
    assert open_default_project(other_root).project.id != state.project.id


def test_other_labels_for_reviewed_images_raise_a_question_once(root, tmp_path):
    state = open_default_project(root)
    record_decision(state, "0.png", "excluded")
    other_labels = write_label_file(tmp_path / "other.csv", ["old", "young"])
    assert len(preview_dataset(make_dataset_config(root, other_labels)).manifest.entries) == len(PATHS)
    with pytest.raises(AmbiguousInputError, match="already have a project") as raised:
        open_default_project(root, other_labels)
    existing_directory, new_directory = (Path(answer["project"]) for answer in raised.value.answers)
    assert existing_directory == state.project.directory

    separate = open_default_project(root, other_labels, new_directory)
    assert open_default_project(root, other_labels).project.id == separate.project.id != state.project.id
    assert open_default_project(root).project.id == state.project.id
