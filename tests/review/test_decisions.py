"""Recording actions, undo and redo, and leases, without a browser."""

import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dld_core.base.errors import CuratorError
from dld_core.project.decisions import decision_log
from dld_core.project.decisions.current_labels import STATUSES
from dld_core.review.filters import SampleFilter
from dld_core.review.queue.history import get_history_page, get_undo_stacks
from dld_core.review.queue.leases import LEASE_TIMEOUT_SECONDS
from dld_core.review.queue.record_action import record_action
from dld_core.review.sample_payloads import build_tile
from dld_core.review.state import ReviewState
from dld_core.web.endpoints import review
from dld_core.web.server.workspace import Workspace
from tests.support.helpers import get_labels_by_path, make_images, open_review_state, record_decision

PATHS = ["a/1.png", "b/2.png"]


@pytest.fixture
def state(tmp_path):
    return open_review_state(make_images(tmp_path / "images", PATHS))


def get_effective_uids(state):
    """Return the action uids of the first sample's effective decisions."""
    return [decision["uid"] for decision in build_tile(state.get_snapshot(), 0)["decisions"]]


def relabel_first_sample(state, reviewer, label, *, name="Reviewer 1", seen_uids=None):
    """By default, the reviewer has seen all effective decisions."""
    seen_uids = get_effective_uids(state) if seen_uids is None else seen_uids
    sample_id, version = int(state.samples.id[0]), int(state.samples.version[0])
    choice = decision_log.DecisionInput(sample_id, version, "relabelled", label, known_uids=seen_uids)
    record_action(state, decision_log.Action(uuid.uuid4().hex, name, 0, decisions=[choice], reviewer=reviewer))


def get_first_outcome(state):
    return STATUSES[state.status[0]], get_labels_by_path(state)[PATHS[0]]


def test_decision_on_stale_view_overwrites_nothing(state):
    relabel_first_sample(state, "one", "b")
    with pytest.raises(CuratorError, match="another tab"):
        relabel_first_sample(state, "one", "c", seen_uids=[])
    relabel_first_sample(state, "two", "c", seen_uids=[])  # another reviewer with the same name
    assert get_first_outcome(state) == ("conflict", "a")

    conflicting_uids = get_effective_uids(state)
    relabel_first_sample(state, "three", "b", name="Reviewer 3", seen_uids=conflicting_uids)
    assert get_first_outcome(state) == ("relabelled", "b")
    relabel_first_sample(state, "two", "c", seen_uids=conflicting_uids)
    assert get_first_outcome(state) == ("conflict", "a")


def test_reviewer_id_outlasts_a_change_of_name(state):
    relabel_first_sample(state, "two", "c")
    relabel_first_sample(state, "two", "d", name="New name")
    assert get_first_outcome(state) == ("relabelled", "d")
    undoable, _ = get_undo_stacks(state, "two", "New name")
    assert len(undoable) == 2


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["b", "c", "d", "undo", "undo", "redo", "revert"]), max_size=12))
def test_undo_and_redo_restore_earlier_states(tmp_path_factory, commands):
    state = open_review_state(make_images(tmp_path_factory.mktemp("undo") / "images", PATHS))

    def observe_state():
        return get_first_outcome(state), state.classes.names

    history, position = [observe_state()], 0
    for command in commands:
        undoable, redoable = get_undo_stacks(ReviewState(state.project), "one", "Reviewer 1")
        assert bool(undoable) == (position > 0)
        assert bool(redoable) == (position < len(history) - 1)
        target_uids = {
            "undo": [action["uid"] for action in undoable],
            "redo": [action["uid"] for action in redoable],
            "revert": get_effective_uids(state),
        }
        if command not in target_uids:
            relabel_first_sample(state, "one", command)
        elif uids := target_uids[command]:
            action = decision_log.Action(uuid.uuid4().hex, "Reviewer 1", 0, command, target=uids[-1], reviewer="one")
            record_action(state, action)
        else:
            continue

        position += -1 if command == "undo" else 1
        if command in ("undo", "redo"):
            assert observe_state() == history[position]
        else:
            history[position:] = [observe_state()]


def test_idle_reviewer_loses_their_lease(review_state):
    workspace = Workspace(review_state.project)

    def count_cards(reviewer, idle_seconds=0.0):
        """Return the numbers of cards leased to `reviewer` and to others."""
        response = review.lease_samples(
            workspace, reviewer, "grid", SampleFilter(flagged=True), 100, idle_seconds=idle_seconds
        )
        return len(response["cards"]), response["leased_by_others_count"]

    pending_count = int(review_state.suggestions.is_flagged.sum())
    assert count_cards("idle", LEASE_TIMEOUT_SECONDS + 1) == (pending_count, 0)
    assert count_cards("busy") == (pending_count, 0)
    count_cards("busy", LEASE_TIMEOUT_SECONDS + 1)  # a forgotten second tab
    assert count_cards("idle") == (0, pending_count)


def test_stale_decision_does_not_cost_the_rest_of_its_action(state):
    relabel_first_sample(state, "one", "b")
    samples = zip(state.samples.id.tolist(), state.samples.version.tolist(), strict=True)
    choices = [
        decision_log.DecisionInput(sample_id, version, "excluded", known_uids=[]) for sample_id, version in samples
    ]
    result = record_action(state, decision_log.Action("bulk", "Reviewer 1", 0, decisions=choices, reviewer="one"))
    assert result.stale_sample_ids == [state.samples.id[0]]
    assert get_labels_by_path(state) == {PATHS[0]: "b", PATHS[1]: ""}


def test_unsure_leaves_a_conflict_open_and_its_note_keeps_its_author(state):
    record_decision(state, PATHS[0], "rejected", "a", reviewer_name="Reviewer 1")
    record_decision(state, PATHS[0], "excluded", reviewer_name="Reviewer 2")
    record_decision(state, PATHS[0], "unsure", reviewer_name="Reviewer 2", note="too dark")
    assert get_first_outcome(state) == ("conflict", "a")

    relabel_first_sample(state, "three", "b", name="Reviewer 3")
    assert get_first_outcome(state) == ("relabelled", "b")
    assert state.resolve_decision(0).notes == ["Reviewer 2 was unsure: too dark"]


def test_replaced_decision_is_marked_in_history_and_cannot_be_reverted(state):
    replaced_uid = record_decision(state, PATHS[0], "excluded")
    record_decision(state, PATHS[0], "relabelled", "b")
    entries, _ = get_history_page(state.get_snapshot(), None, "")
    assert [(entry["current_count"], entry["replaced_count"]) for entry in entries] == [(1, 0), (0, 1)]
    with pytest.raises(CuratorError, match="replaced"):
        record_action(state, decision_log.Action("revert", "Reviewer 1", 0, "revert", target=replaced_uid))
