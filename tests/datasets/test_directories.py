"""Importing a directory of images: class and split directories, special files, and label spellings."""

import os

import pytest

from dld_core.base.errors import CuratorError
from dld_core.project.database import classes
from dld_core.project.importing import import_dataset, make_dataset_config
from dld_core.review.issues.summary import build_import_notes
from tests.support.helpers import get_labels_by_path, make_images, open_review_state, snapshot_directory


@pytest.mark.parametrize(
    "expected",
    [
        {"a/1.jpg": ("a", ""), "b/1.jpg": ("b", ""), "b/deep/a.JPG": ("b", ""), "a/l'església, 1.jpg": ("a", "")},
        {"Train/a/1.jpg": ("a", "Train"), "val/b/1.jpg": ("b", "val"), "test/2.jpg": ("", "test")},
        {"train/1.jpg": ("", "train"), "test/1.jpg": ("", "test")},
        {"train/1.jpg": ("train", ""), "bus/1.jpg": ("bus", "")},
        {"wrap/per/a/1.jpg": ("a", ""), "wrap/per/b/1.jpg": ("b", "")},
        {"007/1.jpg": ("007", ""), "NA/1.jpg": ("NA", ""), "_unlabeled/1.jpg": ("", ""), "no_label/1.jpg": ("", "")},
        {"training/0_img_1.jpg": ("cat", "training"), "testing/9_img_1.jpg": ("guinea pig", "testing")},
    ],
)
def test_directories_give_labels_and_splits(tmp_path, expected):
    state = open_review_state(make_images(tmp_path / "images", expected))
    labels = get_labels_by_path(state)
    splits = dict(zip(state.samples.path, state.samples.split, strict=True))
    assert {path: (labels[path], splits[path]) for path in labels} == expected


def test_hidden_files_and_link_cycles_are_ignored_and_an_empty_class_is_kept(tmp_path):
    hidden_images = ["a/.ipynb_checkpoints/1.png", "__MACOSX/a/1.png", "a/._1.png"]
    root = make_images(tmp_path / "images", ["a/1.png", "b/1.png", *hidden_images])
    (root / "empty").mkdir()
    (root / ".DS_Store").touch()
    (root / "a/loop").symlink_to(root)
    state = open_review_state(root)
    assert list(state.samples.path) == ["a/1.png", "b/1.png"]
    assert state.classes.names == ["a", "b", "empty"]


def test_special_files_are_reported_as_unreadable(tmp_path):
    root = make_images(tmp_path / "images", ["a/1.png", "b/1.png", os.fsdecode(b"b/\xff.png")])
    (root / "a/dangling.png").symlink_to("nowhere")
    os.mkfifo(root / "a/pipe.png")
    state = open_review_state(root)
    assert state.readable.tolist() == [True, False, False, True, False]
    assert "Skipped 3 unreadable files" in build_import_notes(state)[-1]


def test_spellings_are_merged_and_can_be_restored(tmp_path):
    paths = ["cat/1.png", "cat/2.png", "Cat/1.png", "cat /1.png", "A/1.png", "a/1.png"]
    root = make_images(tmp_path / "images", paths)
    state = open_review_state(root)
    assert state.classes.names == ["A", "a", "cat"]
    notes = " ".join(build_import_notes(state))
    for fragment in ("“Cat”, “cat ” into “cat”", "Kept apart", "Too small to judge"):
        assert fragment in notes

    classes.restore_spelling(state.project, "Cat")
    classes.rename_class(state.project, "A", "a")
    assert open_review_state(root).classes.names == ["Cat", "a", "cat"]


def test_fullwidth_spelling_is_merged_into_the_ascii_one(tmp_path):
    root = make_images(tmp_path / "images", ["ａｎｔ/1.png", "ａｎｔ/2.png", "ant/3.png", "bee/4.png"])
    assert open_review_state(root).classes.names == ["ant", "bee"]


def test_import_writes_nothing_into_the_image_directory(tmp_path):
    root = make_images(tmp_path / "images", ["a/1.png", "b/1.png"])
    files_before = snapshot_directory(root)
    assert not import_dataset(make_dataset_config(root)).directory.is_relative_to(root)
    with pytest.raises(CuratorError, match="among the images"):
        import_dataset(make_dataset_config(root), root / "project")
    assert snapshot_directory(root) == files_before


def test_failed_import_creates_no_project(tmp_path):
    with pytest.raises(CuratorError, match="no folder"):
        open_review_state(tmp_path / "images")
    (tmp_path / "images").mkdir()
    with pytest.raises(CuratorError, match="no images"):
        open_review_state(tmp_path / "images")
    assert not (tmp_path / "images-project").exists()
