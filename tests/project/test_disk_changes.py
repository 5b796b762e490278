"""A project follows changes to its files, and no command modifies them."""

import shutil

import numpy as np
import pandas as pd
import pytest

from dld_core import CuratorError, clean_folder
from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.cli import main
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.project.database import classes
from dld_core.project.importing import import_dataset, make_dataset_config, rescan_if_changed
from dld_core.review.state import ReviewState
from tests.support.helpers import (
    get_labels_by_path,
    make_images,
    make_noisy_dataset,
    open_review_state,
    record_decision,
    save_image,
    snapshot_directory,
)

PATHS = [f"{name}/{index}.png" for name in ("cat", "dog") for index in range(4)]


@pytest.fixture
def root(tmp_path):
    return make_images(tmp_path / "images", PATHS)


@pytest.fixture
def reviewed_state(root):
    state = open_review_state(root)
    record_decision(state, "cat/0.png", "excluded")
    record_decision(state, "cat/1.png", "relabelled", "dog")
    record_decision(state, "dog/0.png", "relabelled", "cat")
    return state


def get_decided_labels(state):
    table = CleanedDataset(state.get_snapshot()).build_table()
    return dict(table[table["status"] != "unreviewed"][["path", "label"]].to_numpy().tolist())


def test_changes_on_disk_are_detected_once(root, reviewed_state, tmp_path, capsys):
    assert not rescan_if_changed(reviewed_state.project)
    save_image(root / "dog/new.png", 99)
    (root / "cat/0.png").unlink()
    assert main(["export", f"--project={reviewed_state.project.directory}", f"--out={tmp_path / 'a.csv'}"]) == 0
    assert set(pd.read_csv(tmp_path / "a.csv")["path"]) == {*PATHS[1:], "dog/new.png"}
    output = capsys.readouterr().out
    assert "1 new, 1 missing" in output
    assert "1 image with a decision" in output
    assert not rescan_if_changed(reviewed_state.project)


def test_an_unavailable_drive_is_not_a_change(root, reviewed_state):
    shutil.rmtree(root)
    assert not rescan_if_changed(reviewed_state.project)
    root.mkdir()
    assert not rescan_if_changed(reviewed_state.project)
    assert len(get_decided_labels(reviewed_state)) == 3


def test_a_new_label_file_does_not_change_the_labels(root, reviewed_state):
    (root / "labels.csv").write_text(
        "path,label\n" + "".join(f"{path},x{index % 2}\n" for index, path in enumerate(PATHS))
    )
    assert rescan_if_changed(reviewed_state.project)
    assert len(get_decided_labels(reviewed_state)) == 3
    assert "though it names 8 images: labels.csv" in " ".join(reviewed_state.project.state.notes)


@pytest.mark.parametrize("name", ["feline", "Cat"])
def test_decisions_follow_a_renamed_class_and_back(root, reviewed_state, name):
    before = get_decided_labels(reviewed_state)
    (root / "cat").rename(root / name)
    open_review_state(root)
    assert get_decided_labels(reviewed_state) == {f"{name}/0.png": "", f"{name}/1.png": "dog", "dog/0.png": name}
    assert sorted(reviewed_state.classes.names) == sorted(["dog", name])
    (root / name).rename(root / "cat")
    open_review_state(root)
    assert get_decided_labels(reviewed_state) == before
    assert reviewed_state.classes.names == ["cat", "dog"]


def test_decisions_follow_a_class_that_is_merged_on_disk(root, reviewed_state):
    for file in list((root / "cat").iterdir()):
        file.rename(root / "dog" / f"was-{file.name}")
    (root / "cat").rmdir()
    assert open_review_state(root).classes.names == ["dog"]
    assert get_decided_labels(reviewed_state) == {"dog/was-0.png": "", "dog/was-1.png": "dog", "dog/0.png": "dog"}


def test_a_decision_that_lapses_is_counted_and_returns(root, reviewed_state):
    (root / "cat").rename(root / "feline")
    open_review_state(root)
    (root / "feline/0.png").rename(root / "dog/moved.png")
    assert "lapsed on 1 image" in open_review_state(root).project.state.decision_notes[0]
    assert len(get_decided_labels(reviewed_state)) == 2
    (root / "dog/moved.png").rename(root / "feline/0.png")
    assert len(get_decided_labels(open_review_state(root))) == 3


def test_other_images_replace_a_data_set_only_on_request(reviewed_state, tmp_path):
    for seed, path in enumerate(PATHS):
        save_image(tmp_path / "other" / path, 100 + seed)
    config, project_directory = make_dataset_config(tmp_path / "other"), reviewed_state.project.directory
    (table := reviewed_state.root / "a.csv").write_text(
        "path,label\n" + "".join(f"{path},{path[:3]}\n" for path in PATHS)
    )
    open_review_state(reviewed_state.root, table)
    with pytest.raises(AmbiguousInputError, match="other images"):
        import_dataset(config, project_directory)
    assert len(get_decided_labels(reviewed_state)) == 3
    assert reviewed_state.root == tmp_path / "images"
    assert import_dataset(config, project_directory, other_images=True).root == tmp_path / "other"


def test_equivalent_spellings_form_one_class(tmp_path):
    root = make_images(tmp_path / "images", [f"{name}.png" for name in "abcd"])
    (root / "train.csv").write_text("file,label\na.png,1\nb.png,paper\n")
    (root / "val.csv").write_text("file,label\nc.png,1.0\nd.png,card\n")
    state = open_review_state(root)
    classes.rename_class(state.project, "card", "paper ")
    assert list(get_labels_by_path(state.refresh()).values()) == ["1", "paper", "1", "paper"]


def test_a_stored_option_is_reused_only_if_needed_and_is_reported(root, tmp_path):
    (root / "a.csv").write_text("path,age\n" + "".join(f"{path},{index % 2}\n" for index, path in enumerate(PATHS)))
    np.savez(tmp_path / "e.npz", paths=PATHS, features=np.eye(8))
    with pytest.raises(CuratorError, match="no embeddings file"):
        open_review_state(root, embeddings=tmp_path / "typo.npz")
    assert open_review_state(root, label_column="age", embeddings=tmp_path / "e.npz").classes.names == ["0", "1"]
    state = open_review_state(root)
    assert state.classes.names == ["cat", "dog"]
    assert not state.project.source.embeddings
    record_decision(open_review_state(root, label_column="age"), PATHS[0], "excluded")
    state = open_review_state(root)
    assert state.classes.names == ["0", "1"]
    assert "label column “age”" in " ".join(state.project.state.notes)


def test_a_question_lists_keywords_in_python_and_options_on_the_command_line(tmp_path, capsys):
    root = make_images(tmp_path / "images", ["1.png", "2.png", "3.png"])
    (root / "a.csv").write_text("file,first,second one\n1.png,p,q\n2.png,q,q\n3.png,p,p\n")
    with pytest.raises(CuratorError, match="label_column='second one'") as raised:
        clean_folder(root)
    assert "--" not in str(raised.value)
    assert main(["read", str(root)]) == 1
    assert "--label-column 'second one'" in capsys.readouterr().err
    before = snapshot_directory(tmp_path)
    assert main(["read", str(root), "--label-column=first"]) == 0
    assert snapshot_directory(tmp_path) == before
    assert "Labels come from the column “first” of a.csv. There are no splits." in capsys.readouterr().out


def test_a_competition_layout_can_be_cleaned_twice_in_place_and_keeps_its_test_split(tmp_path, capsys):
    true_labels, root = make_noisy_dataset(tmp_path), tmp_path / "set"
    paths = [f"{'train' if index % 4 else 'test'}_images/{path[-7:]}" for index, path in enumerate(true_labels)]
    for old, new in zip(true_labels, paths, strict=True):
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / old).rename(root / new)
    rows = [f"{new[-7:]},{old[:3]}\n" for old, new in zip(true_labels, paths, strict=True) if new.startswith("train")]
    (root / "train.csv").write_text("image_id,Tier\n" + "".join(rows))
    np.savez(tmp_path / "e.npz", paths=paths, features=np.load(tmp_path / "features.npz")["features"])
    options = {"embeddings": tmp_path / "e.npz", "project": tmp_path / "p", "epochs": 6, "width": 32, "accept": 0.5}
    command = ["clean", str(root), *(f"--{name}={value}" for name, value in options.items())]

    assert main([*command, f"--out={root / 'train.csv'}", "--overwrite"]) == 1
    assert "input" in capsys.readouterr().err
    assert main([*command, f"--out={root / 'cleaned.csv'}"]) == main([*command, f"--out={root / 'cleaned.csv'}"]) == 0
    assert "Not read, as an earlier export: cleaned.csv" in capsys.readouterr().out
    table = clean_folder(root, label_column="Tier", **options)
    test = table[table["path"].str.startswith("test")]
    assert set(test["split"]) == {"test"}
    assert set(test["label"]) == {""}
    assert "auto" in set(table["status"])

    before = (tmp_path / "e.npz").read_bytes()
    files = [f"--{name}={tmp_path / 'e.npz'}" for name in ("embeddings", "out")]
    assert main(["predict", str(root), f"--project={tmp_path / 'p'}", *files, "--overwrite"]) == 1
    assert (tmp_path / "e.npz").read_bytes() == before
    assert ReviewState(import_dataset(make_dataset_config(root))).held_out.sum() == 30


def test_a_merge_on_disk_that_is_undone_restores_the_decisions(root):
    def import_with_labels(*names):
        (root / "a.csv").write_text(
            "path,label,all\n" + "".join(f"{path},{names[index // 4]},x\n" for index, path in enumerate(PATHS))
        )
        return open_review_state(root, root / "a.csv")

    record_decision(import_with_labels("p", "q"), "cat/0.png", "relabelled", "q")
    assert get_decided_labels(import_with_labels("pets", "pets")) == {"cat/0.png": "pets"}
    assert get_decided_labels(import_with_labels("p", "q")) == {"cat/0.png": "q"}
    assert get_decided_labels(open_review_state(root, root / "a.csv", label_column="all")) == {}
    state = open_review_state(root, root / "a.csv", label_column="label")
    assert get_decided_labels(state) == {"cat/0.png": "q"}
    assert state.classes.names == ["p", "q"]
