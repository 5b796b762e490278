"""A class is renamed only on evidence about the whole class, and a class that nothing uses is not listed."""

import shutil

import pytest

from tests.support.helpers import get_labels_by_path, make_images, open_review_state, record_decision

PATHS = [f"{name}/{name}{index}.png" for name in ("cat", "dog", "fox") for index in range(6)]


@pytest.fixture
def root(tmp_path):
    root = make_images(tmp_path / "images", PATHS)
    record_decision(open_review_state(root), "cat/cat0.png", "relabelled", "fox")
    return root


@pytest.mark.parametrize("target_class", ["dog", "wolf"])
def test_a_deleted_class_is_not_renamed_by_its_one_moved_image(root, target_class):
    (root / target_class).mkdir(exist_ok=True)
    (root / "fox/fox0.png").rename(root / target_class / "fox0.png")
    shutil.rmtree(root / "fox")
    state = open_review_state(root)
    assert get_labels_by_path(state)["cat/cat0.png"] == "fox"
    assert not state.project.state.decision_notes


@pytest.mark.parametrize("destination", ["..", "cat"])
def test_a_class_that_is_emptied_over_two_scans_is_not_merged(root, destination):
    for index in range(1, 6):
        (root / f"fox/fox{index}.png").move_into(root / destination)
    open_review_state(root)
    (root / "fox/fox0.png").rename(root / "dog/fox0.png")
    (root / "fox").rmdir()
    assert get_labels_by_path(open_review_state(root))["cat/cat0.png"] == "fox"


def test_a_rename_is_followed_although_a_few_images_were_deleted(root):
    (root / "fox/fox0.png").unlink()
    (root / "fox").rename(root / "vixen")
    assert get_labels_by_path(open_review_state(root))["cat/cat0.png"] == "vixen"


def test_another_label_source_leaves_no_empty_class_and_reports_what_changed(root):
    rows = [f"{path},{['old', 'young'][index % 2]}\n" for index, path in enumerate(PATHS)]
    (label_file := root.parent / "ages.csv").write_text("path,label\n" + "".join(rows))
    state = open_review_state(root, label_file)
    assert state.classes.names == ["old", "young"]
    assert state.project.state.scan_changes.describe() == "18 with another label"

    state = open_review_state(root, labels_from="folders")
    assert state.classes.names == ["cat", "dog", "fox"]
    assert get_labels_by_path(state)["cat/cat0.png"] == "fox"
