"""The review snapshot, and the suggestions that it holds."""

import threading
import uuid

import numpy as np
import pytest

from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.method.label_noise.feedback_model import FeedbackModel
from dld_core.pipeline.orchestrator import run_pipeline
from dld_core.project.database.classes import rename_class, restore_spelling
from dld_core.project.decisions import decision_log
from dld_core.review import sample_payloads
from dld_core.review.queue.ranking import INTRODUCTION_SAMPLE_COUNT, rank_samples
from dld_core.review.queue.record_action import record_action
from dld_core.review.suggestions import EXCLUDE, NO_SUGGESTION, SuggestedClass, count_run_suggestions
from tests.support.helpers import QUICK_SETTINGS, get_labels_by_path, record_decision


def test_snapshot_is_unaffected_by_later_changes(review_state):
    record_decision(review_state, "dog/000.png", "relabelled", "cat")
    snapshot = review_state.get_snapshot()
    expected_table = CleanedDataset(snapshot).build_table()

    record_decision(review_state, "dog/000.png", "excluded", reviewer_name="Reviewer 2")
    record_decision(review_state, "dog/005.png", "relabelled", "wolf")
    rename_class(review_state.project, "fox", "dog")
    assert get_labels_by_path(review_state.get_snapshot())["dog/005.png"] == "wolf"
    assert CleanedDataset(snapshot).build_table().equals(expected_table)
    with pytest.raises(ValueError, match="read-only"):
        snapshot.label[0] = 1


def test_recording_does_not_wait_for_a_model_update(review_state, monkeypatch):
    choice = decision_log.DecisionInput(int(review_state.samples.id[0]), int(review_state.samples.version[0]), "unsure")
    action = decision_log.Action(uuid.uuid4().hex, "Reviewer 1", 0, decisions=[choice])
    writer = threading.Thread(target=record_action, args=(review_state, action), daemon=True)
    rank_suggestions = FeedbackModel.rank_suggestions

    def record_while_ranking(*arguments):
        writer.start()
        writer.join(timeout=30)
        assert not writer.is_alive()
        return rank_suggestions(*arguments)

    monkeypatch.setattr(FeedbackModel, "rank_suggestions", record_while_ranking)
    assert not review_state.get_snapshot().decision_index.actions
    assert action.uid in review_state.decision_index.by_uid


def test_run_makes_no_suggestion_about_a_class_that_it_did_not_know(review_state):
    project = review_state.project
    rename_class(project, "fox", "dog")
    run_pipeline(project, QUICK_SETTINGS)
    assert not review_state.get_snapshot().staleness

    restore_spelling(project, "fox")
    snapshot = review_state.get_snapshot()
    cat, dog, fox = range(3)
    outcome = snapshot.suggestions.outcome
    assert (outcome[np.isin(snapshot.given, (dog, fox))] == NO_SUGGESTION).all()
    assert set(outcome.tolist()) == {cat, NO_SUGGESTION}  # "dog" may now mean either class
    assert (outcome == cat).sum() == 32
    assert CleanedDataset(snapshot, accept=0).counts.changed_labels == 0
    assert snapshot.staleness.unknown_classes == ["fox"]
    for sample_index in range(len(outcome)):
        card = sample_payloads.build_card(snapshot, sample_index)
        assert {entry["label"] for entry in card.get("top", [])} <= {"cat"}

    rename_class(project, "fox", "dog")
    assert NO_SUGGESTION not in review_state.suggestions.outcome


def test_card_names_the_suspected_issue_and_a_blind_card_hides_it(review_state):
    snapshot = review_state.get_snapshot()
    sample_index = list(snapshot.samples.path).index("dog/000.png")
    suggestion = snapshot.suggestions.get_suggestion(sample_index)
    assert suggestion == SuggestedClass(snapshot.classes.names.index("cat"), pytest.approx(1, abs=0.4))
    assert sample_payloads.build_card(snapshot, sample_index)["issue"]["key"] == "wrong_label"
    assert sample_payloads.build_blind_card(snapshot, sample_index)["issue"] is None
    assert sample_payloads.build_card(snapshot, list(snapshot.samples.path).index("cat/001.png"))["issue"] is None


def test_new_review_opens_with_suggested_changes(review_state):
    def rank_with_informative_sample_first():
        snapshot = review_state.get_snapshot()
        snapshot.suggestions.queue = np.roll(np.argsort(-snapshot.suggestions.error_probability), 1)
        return snapshot.suggestions.is_flagged[rank_samples(snapshot, "likely")].tolist()

    assert rank_with_informative_sample_first() == [True] * 24 + [False] * 96
    for path in review_state.samples.path[:INTRODUCTION_SAMPLE_COUNT]:
        record_decision(review_state, path, "unsure")
    assert rank_with_informative_sample_first()[:2] == [False, True]


def test_thumbnail_distinguishes_excluded_from_unlabeled(review_state):
    record_decision(review_state, review_state.samples.path[0], "excluded")
    thumbnails = [sample_payloads.build_thumbnail(review_state.get_snapshot(), index) for index in (0, 1)]
    assert [thumbnail["is_excluded"] for thumbnail in thumbnails] == [True, False]


def test_exclusions_count_as_suggestions_until_their_issue_type_is_accepted(off_topic_state):
    snapshot = off_topic_state.get_snapshot()
    is_off_topic = snapshot.lookup.match_paths("off-topic")
    assert (snapshot.suggestions.outcome[is_off_topic] == EXCLUDE).all()
    assert count_run_suggestions(snapshot.suggestions.run) == CleanedDataset(snapshot).counts.pending

    off_topic_state.project.state.accepted_issue_types = ["off_topic"]
    assert EXCLUDE not in off_topic_state.suggestions.outcome
    off_topic_state.project.state.accepted_issue_types = []
    assert np.array_equal(off_topic_state.suggestions.outcome, snapshot.suggestions.outcome)
