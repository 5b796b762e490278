"""Labeling from scratch and new classes, through `LabelCleaner` and `LabelingModel`."""

import pickle

import numpy as np
import pytest

from dld_core import CuratorError, LabelCleaner
from dld_core.method.arrays import OOD_LABEL, Labels
from dld_core.method.hyperparameters import GROUP_CONFIDENCE
from dld_core.method.labeling.class_names import ZeroShotAnswers
from dld_core.method.labeling.embedding import LabelingEmbedding
from dld_core.method.labeling.model import LabelingModel
from dld_core.method.neighbors.knn import build_neighbor_graph
from tests.support.helpers import make_blobs


def create_model(features, **options):
    neighbors = build_neighbor_graph(features, np.ones(len(features), bool), "cosine", 10).index
    return LabelingModel(None, lambda: LabelingEmbedding.fit(features, neighbors), **options)


def create_labels(sample_count, class_count, decisions):
    verified = np.full(sample_count, -1)
    verified[list(decisions)] = list(decisions.values())
    return Labels(np.full(sample_count, -1), verified, verified != OOD_LABEL, class_count)


def test_the_first_queries_cover_every_class_and_their_answers_label_the_rest():
    features, _, true_labels = make_blobs([300, 200, 100, 30, 15])
    cleaner = LabelCleaner().fit(features, [None] * len(features))
    assert set(cleaner.suggested_labels_) == {None}
    assert len(cleaner.queue_) == len(features)
    assert set(true_labels[cleaner.queue_[:8]]) == set(range(5))
    with pytest.raises(CuratorError, match="call fit again"):
        cleaner.predict(features)

    cleaner = pickle.loads(pickle.dumps(cleaner))
    cleaner.learn({row: "abcde"[true_labels[row]] for row in cleaner.queue_[:8]})
    assert (cleaner.suggested_labels_ == np.array(list("abcde"))[true_labels]).mean() > 0.98


def test_one_named_class_is_not_suggested_with_confidence_for_other_classes():
    features, _, true_labels = make_blobs([100] * 4)
    cleaner = LabelCleaner().fit(features, [None] * 400).learn({0: "cat", 1: "cat"})
    assert np.median(cleaner.confidence_[true_labels == 0]) > 0.9
    assert cleaner.confidence_[true_labels > 0].max() < 0.5
    assert (true_labels[cleaner.queue_[:3]] > 0).all()


def test_classes_without_a_label_are_queried_and_not_excluded():
    features, _, true_labels = make_blobs([100] * 4)
    labels = [label if label < 2 and row % 5 == 0 else None for row, label in enumerate(true_labels)]
    cleaner = LabelCleaner(epochs=6, width=32).fit(features, labels)
    assert not cleaner.fits_no_class_[true_labels >= 2].any()
    assert set(true_labels[cleaner.queue_[:2]]) == {2, 3}


def test_many_held_out_samples_do_not_disable_exclusions():
    features, _, true_labels = make_blobs([120] * 3, spread=0.4)
    features = np.concatenate([features, np.random.default_rng(1).normal(size=(1, 32))])
    labels = [label if row % 3 == 0 else None for row, label in enumerate(true_labels)] + [None]
    cleaner = LabelCleaner(epochs=6, width=32).fit(features, labels, held_out=[label is None for label in labels])
    assert np.flatnonzero(cleaner.fits_no_class_).tolist() == [360]


def test_a_single_sample_is_refused():
    with pytest.raises(CuratorError, match="at least two images"):
        LabelCleaner().fit(np.ones((1, 4)), [None])


@pytest.mark.parametrize("features", [np.ones((2, 4)), np.ones((30, 20)), np.arange(6.0).reshape(3, 2)])
def test_degenerate_features_give_finite_results(features):
    cleaner = LabelCleaner().fit(features, [None] * len(features))
    for row in range(min(len(features), 3)):
        cleaner.learn({row: ["a", "b", None][row]})
        assert np.isfinite(cleaner.confidence_).all()
    assert cleaner.suggested_labels_[0] == "a"


def test_a_new_class_is_suggested_in_a_labeled_data_set_only_if_the_features_show_it():
    features, _, true_labels = make_blobs([150, 150, 150, 80])
    cleaner = LabelCleaner(epochs=6, width=32).fit(features, np.where(true_labels == 3, 0, true_labels))
    arbitrary = pickle.loads(pickle.dumps(cleaner)).learn(dict.fromkeys(range(0, 450, 57), 9))
    assert (arbitrary.suggested_labels_ == 9).sum() == 8

    cleaner.learn(dict.fromkeys(range(450, 458), 3))
    assert (cleaner.suggested_labels_ == true_labels).mean() > 0.98
    assert (true_labels[cleaner.queue_[:50]] == 3).all()
    undecided = cleaner.queue_
    np.testing.assert_allclose(
        cleaner.issue_scores_.iloc[undecided, :4].sum(axis=1), cleaner.error_probability_[undecided], atol=1e-4
    )


def test_a_suggestion_ignores_its_own_decision_and_a_duplicate_inherits_it():
    features, _, _ = make_blobs([60, 60])
    groups = np.arange(120)
    groups[[31, 33]] = [30, 32]
    decisions = dict.fromkeys(range(8), 0) | dict.fromkeys(range(60, 68), 1) | {30: 1, 32: OOD_LABEL}
    ranked = create_model(features, duplicate_group=groups).rank_suggestions(create_labels(120, 2, decisions))
    assert ranked.suggested[[30, 31]].tolist() == [0, 1]
    assert np.flatnonzero(ranked.is_ood & (ranked.confidence == GROUP_CONFIDENCE)).tolist() == [33]


def test_exclusions_extend_to_similar_samples_only():
    features, _, true_labels = make_blobs([60] * 4, spread=0.5)
    labels = create_labels(240, 2, {0: 0, 60: 1, 120: OOD_LABEL, 121: OOD_LABEL})
    ranked = create_model(features).rank_suggestions(labels)
    np.testing.assert_array_equal(ranked.is_ood, (true_labels == 2) & (labels.verified == -1))


def test_class_names_give_a_first_guess_and_lose_their_weight_if_they_mislead():
    features, _, true_labels = make_blobs([150] * 3, spread=1.5)
    rows = np.arange(0, 450, 3)

    def rank(answered_classes, decisions):
        answers = ZeroShotAnswers(rows, np.arange(3), 0.05 * np.eye(3)[answered_classes])
        model = create_model(features, zero_shot_answers=answers)
        return model.rank_suggestions(create_labels(450, 3, decisions))

    assert (rank(true_labels[rows], {}).suggested == true_labels).mean() > 0.9
    permuted_classes = (true_labels[rows] + 1) % 3
    assert rank(permuted_classes, {}).confidence.max() < 0.8
    decisions = {row: true_labels[row] for row in range(0, 450, 50)}
    without_names = create_model(features).rank_suggestions(create_labels(450, 3, decisions))
    np.testing.assert_array_equal(rank(permuted_classes, decisions).suggested, without_names.suggested)
