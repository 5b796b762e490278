"""Suggestions follow the decisions, through the Python API and in a project alike."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dld_core import CuratorError, LabelCleaner
from dld_core.base.progress import SILENT
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.pipeline import orchestrator
from dld_core.pipeline.prediction import classify_images
from dld_core.project.artifacts.run_arrays import RunArrays
from tests.method.synthetic import FIRST_OOD_GROUP, SECOND_OOD_GROUP, make_ood_dataset
from tests.support.helpers import (
    QUICK_SETTINGS,
    make_blobs,
    make_images,
    make_noisy_dataset,
    open_review_state,
    record_decision,
)


@pytest.fixture(scope="module")
def shared_cleaner():
    return LabelCleaner(epochs=6, width=32).fit(*make_ood_dataset())


@pytest.fixture
def cleaner(shared_cleaner):
    return copy.deepcopy(shared_cleaner)


def test_ood_samples_lead_the_queue_in_clusters_and_keep_their_label(cleaner):
    assert set(cleaner.queue_[:24]) == {*FIRST_OOD_GROUP, *SECOND_OOD_GROUP}
    assert (cleaner.sets_[600:] != "clean").all()
    assert len(set(cleaner.doubted_groups_[FIRST_OOD_GROUP])) == 1
    assert cleaner.doubted_groups_[600] >= 0
    assert (cleaner.suggested_labels_[600:] == 0).all()
    assert not cleaner.fits_no_class_[:600].any()


def test_exclusions_and_confirmations_generalize_to_similar_samples(cleaner):
    cleaner.learn(dict.fromkeys(FIRST_OOD_GROUP[:2]) | dict.fromkeys(SECOND_OOD_GROUP[:3], 0))
    assert set(cleaner.queue_[:10]) == set(FIRST_OOD_GROUP[2:])
    assert cleaner.fits_no_class_[FIRST_OOD_GROUP].all()
    assert not cleaner.fits_no_class_[SECOND_OOD_GROUP].any()
    assert len(cleaner.queue_) == 624 - 5


def test_result_depends_only_on_the_latest_decision_for_each_row(shared_cleaner):
    @settings(max_examples=15)
    @given(st.lists(st.tuples(st.integers(590, 623), st.sampled_from([None, 0, 1, 2])), max_size=8))
    def check_order_independence(decisions):
        sequential = copy.deepcopy(shared_cleaner)
        for row, label in decisions:
            sequential.learn({row: label})
        batched = copy.deepcopy(shared_cleaner).learn(dict(reversed(dict(decisions).items())))
        assert np.allclose(sequential.error_probability_, batched.error_probability_)
        assert sorted([*batched.queue_, *dict(decisions)]) == list(range(624))

    check_order_independence()


def test_decision_can_add_a_class_but_not_a_row(cleaner):
    cleaner.learn({600: "parade"})
    assert cleaner.suggested_labels_[600] == "parade"
    assert cleaner.predict_proba(np.ones((1, 32))).shape == (1, 4)
    with pytest.raises(CuratorError, match="row indices from 0 to 623, got 624"):
        cleaner.learn({624: 0})


def test_confirming_confident_suggestions_keeps_the_other_probabilities_calibrated():
    features, given_labels, true_labels = make_blobs([200] * 3, noise=0.2, spread=1.5)
    cleaner = LabelCleaner(epochs=6, width=32).fit(features, given_labels)
    decided, undecided = np.split(cleaner.queue_, [60])
    cleaner.learn(dict(zip(decided, true_labels[decided], strict=True)))
    error_probability = cleaner.error_probability_[undecided]
    is_wrong = (given_labels != true_labels)[undecided]
    assert error_probability.sum() == pytest.approx(is_wrong.sum(), rel=0.25)
    assert error_probability[~is_wrong].mean() < 0.03


def test_project_and_api_agree_with_two_views_and_with_decisions(tmp_path, tiny_settings):
    make_noisy_dataset(tmp_path)
    state = open_review_state(tmp_path / "images")
    run_settings = tiny_settings.with_changes(condition="both")
    paths = list(state.samples.path)
    record_decision(state, paths[3], "relabelled", "dog")
    record_decision(state, paths[4], "excluded")
    feature_set = RunArrays(orchestrator.run_pipeline(state.project, run_settings)).feature_set
    labels = [path.partition("/")[0] for path in paths]
    cleaner = LabelCleaner(epochs=run_settings.epochs, width=run_settings.width, condition="both")
    cleaner.fit(feature_set.weak, labels, feature_set.strong, verified={3: "dog", 4: None})
    for row, status, label in [(50, "rejected", "dog"), (51, "excluded", ""), (90, "relabelled", "cat")]:
        record_decision(state, paths[row], status, label)
        cleaner.learn({row: label or None})
        table = CleanedDataset(state.get_snapshot()).build_table()
        assert table["suggested_label"].tolist() == cleaner.suggested_labels_.tolist()
        assert table["set"].tolist() == cleaner.sets_.tolist()
        assert np.allclose(table["error_probability"], cleaner.error_probability_, atol=1e-5)
        assert np.allclose(table["confidence"], cleaner.confidence_, atol=1e-4)
        # The queues are compared by probability, as near ties may be in either order.
        project_queue = state.suggestions.queue[np.isin(state.suggestions.queue, cleaner.queue_)]
        error_probability = cleaner.error_probability_
        assert np.allclose(error_probability[project_queue], error_probability[cleaner.queue_], atol=1e-5)


def test_ood_samples_are_marked_in_the_table_and_in_predictions_and_accept_excludes_none(tmp_path):
    features, labels = make_ood_dataset()
    rows = np.r_[0:600:3, 600:602, 612:614]
    paths = [f"{labels[row]}/{row}.png" for row in rows]
    np.savez(tmp_path / "features.npz", paths=paths, features=features[rows])
    state = open_review_state(make_images(tmp_path / "images", paths), embeddings=tmp_path / "features.npz")
    run = orchestrator.run_pipeline(state.project, QUICK_SETTINGS)
    is_ood = pd.Series(rows >= 600, paths).sort_index()
    table = CleanedDataset(state.get_snapshot(), accept=0).build_table().set_index("path")
    assert table["fits_no_class"].equals(is_ood)
    assert (table["status"] == "unreviewed").all()

    predictions = classify_images(state.project, run, tmp_path / "images", tmp_path / "features.npz", SILENT)
    predictions = predictions.set_index("path").sort_index()
    assert predictions["fits_no_class"].equals(is_ood)
    assert predictions["confidence"][is_ood].max() < 0.5
