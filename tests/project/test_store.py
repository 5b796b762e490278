"""The project database: sample identity, the decision log, and format checks."""

import shutil
import sqlite3
import uuid
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dld_core.base.errors import CuratorError
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.images.decode import load_image
from dld_core.method.arrays import OOD_LABEL
from dld_core.project.database import classes
from dld_core.project.database.connection import DATABASE_FILENAME
from dld_core.project.database.state import ScanChanges
from dld_core.project.database.store import Project, resolve_image_path
from dld_core.project.decisions import decision_log
from dld_core.project.decisions.current_labels import STATUSES
from dld_core.project.importing import import_dataset, make_dataset_config
from dld_core.project.old_formats import FORMAT_VERSION
from dld_core.review.queue.history import get_undo_stacks
from dld_core.review.state import ReviewState
from tests.support.helpers import (
    get_labels_by_path,
    make_images,
    open_review_state,
    record_decision,
    save_image,
    snapshot_directory,
)

PATHS = ["a/1.png", "a/2.png", "a/3.png", "b/4.png", "b/5.png"]


@pytest.fixture
def root(tmp_path):
    return make_images(tmp_path / "images", PATHS)


def get_statuses_by_path(state):
    return dict(zip(state.samples.path, (STATUSES[index] for index in state.status), strict=True))


def test_decisions_follow_their_images(root):
    state = open_review_state(root)
    for path in PATHS:
        record_decision(state, path, "relabelled", "c")
    (root / "a/1.png").rename(root / "a/renamed.png")
    save_image(root / "a/2.png", 99)
    (root / "a/3.png").rename(root / "b/3.png")
    (root / "b/4.png").rename(root.parent / "away.png")
    shutil.copy(root / "b/5.png", root / "b/copy.png")
    assert get_labels_by_path(open_review_state(root)) == {
        "a/renamed.png": "c",
        "a/2.png": "a",
        "b/3.png": "b",
        "b/5.png": "c",
        "b/copy.png": "b",
    }
    assert state.project.state.scan_changes == ScanChanges(new=1, pixels_changed=1, label_changed=1, moved=1, missing=1)

    (root.parent / "away.png").rename(root / "b/4.png")
    moved_root = root.rename(root.with_name("elsewhere"))
    with pytest.raises(CuratorError, match="connect that drive"):
        open_review_state(root)
    import_dataset(make_dataset_config(moved_root), state.project.directory)
    assert get_labels_by_path(state.refresh())["b/4.png"] == "c"
    assert state.root == moved_root


def test_a_conflict_remains_until_it_is_superseded(root):
    state = open_review_state(root)
    record_decision(state, "a/1.png", "accepted", "b")
    record_decision(state, "a/1.png", "unsure", reviewer_name="Reviewer 3")
    assert get_statuses_by_path(state)["a/1.png"] == "accepted"
    record_decision(state, "a/1.png", "excluded", reviewer_name="Reviewer 2")
    assert get_statuses_by_path(state)["a/1.png"] == "conflict"
    assert (get_labels_by_path(state)["a/1.png"], state.verified[0]) == ("a", -1)
    record_decision(state, "a/1.png", "accepted", "b", reviewer_name="Reviewer 3", input_method="settle")
    assert get_labels_by_path(state)["a/1.png"] == "b"


def test_only_the_author_can_undo_and_anyone_can_revert(root):
    state = open_review_state(root)
    uid = record_decision(state, "a/1.png", "accepted", "b")
    with pytest.raises(CuratorError, match="your own"):
        decision_log.append_action(state.project, decision_log.Action("u", "Reviewer 2", 0, "undo", target=uid))
    assert [step["uid"] for step in get_undo_stacks(state, "", "Reviewer 1")[0]] == [uid]
    decision_log.append_action(state.project, decision_log.Action("r", "Reviewer 2", 0, "revert", target=uid))
    assert get_labels_by_path(state.refresh())["a/1.png"] == "a"
    assert not get_undo_stacks(state, "", "Reviewer 1")[0]


def test_only_images_that_were_seen_are_verified(root):
    state = open_review_state(root)
    record_decision(state, "a/1.png", "accepted", "b")
    record_decision(state, "a/2.png", "accepted", "b", input_method="lasso", seen=False)
    record_decision(state, "a/3.png", "excluded")
    assert state.get_method_labels().verified.tolist() == [1, -1, OOD_LABEL, -1, -1]
    assert not state.get_method_labels().is_training[2]


def test_undoing_a_merge_does_not_relabel_confirmed_samples(root):
    state = open_review_state(root)
    classes.rename_class(state.project, "a", "b")
    record_decision(state.refresh(), "a/1.png", "rejected", "b")
    classes.restore_spelling(state.project, "a")
    assert get_labels_by_path(state.refresh())["a/1.png"] == "a"


def test_the_log_is_atomic_and_append_only(root):
    state = open_review_state(root)
    choices = [decision_log.DecisionInput(1, 0, "relabelled", "new"), decision_log.DecisionInput(999, 0, "excluded")]
    with pytest.raises(CuratorError, match="no image 999"):
        decision_log.append_action(state.project, decision_log.Action("x", "Reviewer 1", 0, decisions=choices))
    assert decision_log.read_entries_since(state.project, 0) == ([], [])
    assert state.refresh().classes.names == ["a", "b"]
    record_decision(state, "a/1.png", "excluded")
    for sql in ("DELETE FROM decisions", "UPDATE actions SET who = ''"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            state.project.query(sql)


STEPS = st.tuples(
    st.sampled_from(["decide", "decide", "undo", "redo", "resend"]),
    st.sampled_from("PQ"),
    st.integers(0, 9),
    st.sampled_from("abc"),
)


@given(st.lists(STEPS, max_size=14))
def test_any_history_matches_a_reference_model(tmp_path_factory, steps):
    paths = PATHS[2:4]
    live_state = open_review_state(make_images(tmp_path_factory.mktemp("log") / "images", paths))
    sample_ids, versions = live_state.samples.id.tolist(), live_state.samples.version.tolist()
    decide_actions, sent_actions, undone_uids = [], [], set()
    for kind, reviewer_name, index, label in steps:
        if kind == "decide":
            choice = decision_log.DecisionInput(sample_ids[index % 2], versions[index % 2], "relabelled", label)
            action = decision_log.Action(uuid.uuid4().hex, reviewer_name, 0, decisions=[choice])
            decide_actions.append(action)
        elif not decide_actions:
            continue
        elif kind == "resend":
            action = sent_actions[index % len(sent_actions)]
        else:
            target = decide_actions[index % len(decide_actions)]
            action = decision_log.Action(uuid.uuid4().hex, target.reviewer_name, 0, kind, target=target.uid)
            undone_uids = undone_uids | {target.uid} if kind == "undo" else undone_uids - {target.uid}
        sent_actions.append(action)
        decision_log.append_action(live_state.project, action)
        live_state.refresh()

    for sample_id, path in zip(sample_ids, paths, strict=True):
        latest_labels = {
            action.reviewer_name: action.decisions[0].label
            for action in decide_actions
            if action.uid not in undone_uids and action.decisions[0].sample == sample_id
        }
        distinct_labels = set(latest_labels.values())
        expected_status = ["unreviewed", "relabelled", "conflict"][len(distinct_labels)]
        expected_label = distinct_labels.pop() if expected_status == "relabelled" else Path(path).parent.name
        for state in (live_state, ReviewState(live_state.project)):
            assert get_statuses_by_path(state)[path] == expected_status
            assert get_labels_by_path(state)[path] == expected_label


def test_a_newer_project_is_refused_and_not_modified(root):
    project = open_review_state(root).project
    project.query(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    project.close()
    files_before = snapshot_directory(project.directory)
    with pytest.raises(CuratorError, match="newer"):
        open_review_state(root)
    assert snapshot_directory(project.directory) == files_before


def test_an_untrusted_project_cannot_point_outside_its_directories(review_state):
    with pytest.raises(CuratorError, match="outside"):
        resolve_image_path(review_state.root, "../secret.png")
    review_state.project.query("UPDATE runs SET matrix = '../..'")
    with pytest.raises(CuratorError, match="outside"):
        ReviewState(review_state.project).get_snapshot()


def test_a_directory_with_other_files_is_not_a_project(root, tmp_path):
    with pytest.raises(CuratorError, match="other files"):
        Project.open_or_create(root)
    (tmp_path / DATABASE_FILENAME).write_text("not a database, " * 20)
    with pytest.raises(CuratorError, match="damaged"):
        Project(tmp_path)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_project_of_each_format_exports_the_same_table(tmp_path, version):
    shutil.unpack_archive(Path(__file__).parents[1] / f"fixtures/format-{version}.zip", tmp_path)
    state = ReviewState(Project(tmp_path / "project"))
    expected = (tmp_path / "expected.csv").read_text(encoding="utf-8")
    columns = expected.partition("\n")[0].split(",")
    assert CleanedDataset(state.get_snapshot()).build_table()[columns].to_csv(index=False) == expected
    assert load_image(resolve_image_path(state.root, state.samples.path[0])).size == (32, 32)
