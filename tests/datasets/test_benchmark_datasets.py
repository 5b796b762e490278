"""The paper's benchmark data sets are read from their published layouts."""

import hashlib
import pickle

import numpy as np
import pytest
import torchvision

from dld_core.base.errors import CuratorError
from tests.support.helpers import get_labels_by_path, make_images, open_review_state


def write_text_files(root, text_by_path):
    for path, text in text_by_path.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100"])
def test_cifar_verifies_checksums_and_takes_a_noisy_label_file(tmp_path, monkeypatch, name):
    dataset_class = getattr(torchvision.datasets, name)
    root = tmp_path / "cifar"
    batch_directory = root / dataset_class.base_folder
    batch_directory.mkdir(parents=True)

    def write_pickle(file_name, content):
        """Return the file's MD5 checksum."""
        serialized = pickle.dumps(content)
        (batch_directory / file_name).write_bytes(serialized)
        return hashlib.md5(serialized).hexdigest()

    label_key = "labels" if name == "CIFAR10" else "fine_labels"
    batch = {"data": np.zeros((2, 3072), np.uint8), label_key: [0, 1]}
    checksum_lists = {
        attribute: [[file_name, write_pickle(file_name, batch)] for file_name, _ in getattr(dataset_class, attribute)]
        for attribute in ("train_list", "test_list")
    }
    with pytest.raises(CuratorError, match="unchanged copy"):  # an unknown pickle is never loaded
        open_review_state(root)

    for attribute, checksums in checksum_lists.items():
        monkeypatch.setattr(dataset_class, attribute, checksums)
    meta = dataset_class.meta
    monkeypatch.setitem(meta, "md5", write_pickle(meta["filename"], {meta["key"]: ["p", "q"]}))
    np.save(tmp_path / "noisy.npy", np.ones(2 * len(checksum_lists["train_list"]), int))

    state = open_review_state(root, tmp_path / "noisy.npy")
    labels = get_labels_by_path(state)
    assert (labels["train/00000.png"], labels["test/00000.png"]) == ("q", "p")
    assert state.held_out.sum() == 2
    assert state.readable.all()


def test_clothing1m_trains_on_the_noisy_labels_only(tmp_path):
    root = make_images(tmp_path / "set", [f"images/0/{stem}.jpg" for stem in "abcd"])
    text_by_path = {
        "category_names_eng.txt": "T-Shirt\nShirt\n",
        "noisy_label_kv.txt": "images/0/a.jpg 0\nimages/0/c.jpg 0\n",
        "clean_label_kv.txt": "".join(f"images/0/{stem}.jpg 1\n" for stem in "abcd"),
        "noisy_train_key_list.txt": "images/0/a.jpg\n",
        "clean_val_key_list.txt": "images/0/b.jpg\n",
        "clean_test_key_list.txt": "images/0/c.jpg\n",
        "clean_train_key_list.txt": "images/0/d.jpg\n",
    }
    write_text_files(root, text_by_path)
    state = open_review_state(root)
    assert list(get_labels_by_path(state).values()) == ["T-Shirt", "Shirt", "Shirt"]
    assert list(state.samples.split) == ["train", "val", "test"]


def test_webvision_keeps_fifty_classes_and_holds_out_ilsvrc12(tmp_path):
    expected_labels = {
        "google/q0001/a.jpg": "n00000000",
        "imagenet/val/n00000049/c.JPEG": "n00000049",
        "val_images_256/val000001.jpg": "n00000001",
    }
    root = make_images(tmp_path / "set", [*expected_labels, "google/q0099/b.jpg", "imagenet/val/n00000050/d.JPEG"])
    text_by_path = {
        "info/synsets.txt": "".join(f"n{class_id:08d} a, b\n" for class_id in range(60)),
        "info/val_filelist.txt": "val000001.jpg 1\n",
        "info/train_filelist_google.txt": "google/q0001/a.jpg 0\ngoogle/q0099/b.jpg 50\n",
    }
    write_text_files(root, text_by_path)
    state = open_review_state(root)
    assert get_labels_by_path(state) == expected_labels
    assert state.held_out.tolist() == [False, True, True]
