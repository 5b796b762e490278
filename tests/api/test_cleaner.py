"""LabelCleaner on synthetic features."""

import numpy as np
import pandas as pd
import pytest

from dld_core import LabelCleaner
from dld_core.base.errors import CuratorError
from dld_core.base.settings import BASELINES
from tests.support.helpers import make_blobs, make_overlapping_classes


def fit_cleaner(features, labels, strong_features=None, verified=None, held_out=None, **settings):
    cleaner = LabelCleaner(**{"epochs": 10, "width": 48} | settings)
    return cleaner.fit(features, labels, strong_features, verified=verified, held_out=held_out)


def test_wrong_labels_are_corrected_and_new_samples_are_classified():
    features, given_labels, true_labels = make_blobs([150] * 4, noise=0.25)
    cleaner = LabelCleaner().fit(features[::2], given_labels[::2])
    is_wrong = (given_labels != true_labels)[::2]
    assert (cleaner.suggested_labels_ != true_labels[::2]).mean() < 0.02
    assert cleaner.error_probability_[is_wrong].mean() > 0.9 > 0.1 > cleaner.error_probability_[~is_wrong].mean()
    assert is_wrong[cleaner.sets_ == "noisy"].all()
    assert not is_wrong[cleaner.sets_ == "clean"].any()
    assert (cleaner.predict(features[1::2]) == true_labels[1::2]).mean() > 0.97
    assert np.allclose(cleaner.predict_proba(features[:9]).sum(1), 1, atol=1e-5)
    assert np.allclose(cleaner.predict_proba(features[:9])[5], cleaner.predict_proba(features[5:6]), atol=1e-4)


def test_result_is_determined_by_the_seed():
    features, given_labels, _ = make_blobs([40] * 3, noise=0.2, spread=2)
    first, repeated, other_seed = (
        fit_cleaner(features, given_labels, random_state=seed).confidence_ for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize("class_sizes", [[80, 80, 80], [50, 50, 2], [50, 50, 1], [500, 15], [3, 2], [1, 1]])
def test_clean_labels_are_kept_for_any_class_sizes(class_sizes):
    features, given_labels, _ = make_blobs(class_sizes, spread=1.2)
    assert (fit_cleaner(features, given_labels).suggested_labels_ == given_labels).all()


def test_rare_class_inside_a_large_class_keeps_its_labels():
    features, given_labels, _ = make_blobs([300, 300], noise=0.2)
    given_labels[:8] = 2
    assert (fit_cleaner(features, given_labels).suggested_labels_[:8] == 2).all()


def test_near_duplicates_do_not_vote_for_each_other():
    features, given_labels, true_labels = make_blobs([100] * 3, noise=0.15)
    row = np.flatnonzero(given_labels != true_labels)[0]
    duplicates = features[row] + np.random.default_rng(0).normal(0, 0.01, (12, 32))
    cleaner = fit_cleaner(np.vstack([features, duplicates]), np.append(given_labels, [given_labels[row]] * 12))
    assert (cleaner.suggested_labels_[-12:] == true_labels[row]).all()


def test_out_of_fold_predictions_do_not_reproduce_random_training_labels():
    rng = np.random.default_rng(0)
    features, given_labels = rng.normal(size=(300, 64)), rng.integers(3, size=300)
    training_accuracy = [
        (
            fit_cleaner(
                features, given_labels, precorrection="none", epochs=60, folds=fold_count
            ).prediction_.top_classes.top_class
            == given_labels
        ).mean()
        for fold_count in (3, 1)
    ]
    assert training_accuracy[0] < 0.45
    assert training_accuracy[1] > 0.8


@pytest.mark.parametrize("values", [["007", "NA", "猫"], [1, 5, 9], [1, "1", "None"]])
def test_suggested_labels_preserve_the_label_values(values):
    features, given_labels, _ = make_blobs([30] * 3)
    labels = [values[class_index] for class_index in given_labels]
    assert fit_cleaner(features, labels).suggested_labels_.tolist() == labels


def test_unlabeled_samples_get_a_class_unless_they_are_ood():
    features, _, true_labels = make_blobs([100, 100, 100, 20], spread=0.5)
    labels = pd.Series([None if label == 3 else "abc"[label] for label in true_labels], dtype=object)
    labels[[0, 100, 200]] = None, np.nan, " "
    cleaner = fit_cleaner(features, labels)
    assert cleaner.classes_.tolist() == cleaner.suggested_labels_[[0, 100, 200]].tolist() == ["a", "b", "c"]
    assert cleaner.fits_no_class_[300:].mean() > 0.7
    assert not cleaner.fits_no_class_[:300].any()
    assert set(cleaner.suggested_labels_[cleaner.fits_no_class_]) == {None}


def test_verified_labels_are_fixed_and_raise_the_suggestion_threshold():
    features, given_labels, _ = make_blobs([200] * 3, noise=0.15, spread=2.2)
    before = fit_cleaner(features, given_labels)
    flagged = np.flatnonzero(before.suggested_labels_ != given_labels)
    after = fit_cleaner(features, given_labels, verified={row: given_labels[row] for row in flagged[::2]})
    assert (after.suggested_labels_ == given_labels)[flagged[::2]].all()
    assert (after.confidence_[flagged[::2]] == 1).all()
    assert (after.suggested_labels_ != given_labels)[flagged[1::2]].mean() < 0.5


def test_held_out_samples_get_suggestions_without_affecting_training_samples():
    features, given_labels, true_labels = make_blobs([80] * 3, noise=0.2)
    is_held_out = np.arange(240) % 4 == 0
    first, second = (
        fit_cleaner(features, labels, held_out=is_held_out)
        for labels in (given_labels, np.where(is_held_out, 0, given_labels))
    )
    assert np.allclose(first.error_probability_[~is_held_out], second.error_probability_[~is_held_out], atol=1e-5)
    assert (first.suggested_labels_ == true_labels)[is_held_out].mean() > 0.95


def test_published_precorrection_gives_the_published_y_0_and_y_n():
    features, given_labels, _ = make_blobs([100] * 3, noise=0.2, spread=1.5)
    strong_features = features + np.random.default_rng(1).normal(size=features.shape)
    precorrection = fit_cleaner(features, given_labels, strong_features, precorrection="published").precorrection_
    is_clean, is_noisy, is_hard = (precorrection.partition == index for index in range(3))
    assert is_clean.any()
    assert is_noisy.any()
    assert (is_hard == (precorrection.divergence > precorrection.divergence_threshold)).all()
    assert (precorrection.y_0.get_class_values(given_labels)[is_clean] == 1).all()
    assert not precorrection.y_n.values[is_clean].any()
    assert (precorrection.y_0.get_class_values(given_labels)[is_noisy] == 0).all()
    assert (precorrection.y_n.get_class_values(given_labels)[is_noisy] == 1).all()
    assert np.allclose(precorrection.y_n.values[is_hard].sum(1), 1)
    assert (precorrection.y_0.values[is_hard].max(1) < 1).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "linear", "networks": 2, "precorrection": "published", "condition": "both"},
        {"head": "linear", "metric": "euclidean", "targets": "onehot"},
        {"networks": 2, "eta": 1.0, "steps": 30, "alpha_power": 2.0, "beta_power": 0.0},
        *BASELINES.values(),
    ],
)
def test_every_variant_learns(settings):
    features, given_labels, true_labels = make_blobs([200] * 3, noise=0.1)
    cleaner = fit_cleaner(
        features, given_labels, features + 0.1, epochs=60, batch_size=128, folds=1, learning_rate=0.01, **settings
    )
    assert (cleaner.predict(features) == true_labels).mean() > 0.8


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (np.ones((4, 3)), [1] * 4, "two classes"),
        (np.ones((4, 3)), [1, 2], "one value for each"),
        (np.full((2, 3), np.nan), [1, 2], "NaN"),
        (np.ones(4), [1, 2, 1, 2], "one row for each"),
    ],
)
def test_invalid_input_raises_a_specific_error(features, labels, message):
    with pytest.raises(CuratorError, match=message):
        LabelCleaner().fit(features, labels)


def test_identical_features_give_no_suggestions():
    cleaner = fit_cleaner(np.ones((40, 8)), [0, 1] * 20)
    assert cleaner.suggested_labels_.tolist() == [0, 1] * 20
    assert np.isfinite(cleaner.confidence_).all()


@pytest.mark.parametrize("noise", [0, 0.2])
def test_class_of_near_duplicates_is_not_left_out_of_its_own_vote(noise):
    features, given_labels, true_labels = make_blobs([30] * 4, noise, spread=0.02)
    assert np.array_equal(LabelCleaner(epochs=6, width=32).fit(features, given_labels).suggested_labels_, true_labels)


def test_classes_that_consist_of_a_few_bursts_keep_their_labels():
    features, _, burst = make_blobs([12] * 9, spread=0.02)
    assert np.array_equal(LabelCleaner(epochs=6, width=32).fit(features, burst // 3).suggested_labels_, burst // 3)


def test_errors_are_found_among_hundreds_of_small_classes():
    features, given_labels, true_labels = make_overlapping_classes(3000, 300)
    suggested = LabelCleaner(epochs=2, width=32).fit(features, given_labels).suggested_labels_
    assert (suggested != true_labels).mean() < 0.5 * (given_labels != true_labels).mean()


def test_clusters_with_a_wrong_majority_label_are_corrected():
    cluster_features, _, cluster = make_blobs([50] * 48)
    true_labels = cluster % 4
    features = make_blobs([1] * 4, seed=9, spread=0)[0][true_labels] + 0.3 * cluster_features
    is_wrong = np.random.default_rng(0).random(len(true_labels)) < np.where(cluster < 12, 0.8, 0.25)
    given_labels = np.where(is_wrong, (true_labels + 1 + cluster // 4 % 3) % 4, true_labels)
    assert (fit_cleaner(features, given_labels).suggested_labels_ != true_labels).mean() < 0.02


def test_multimodal_classes_are_not_oversmoothed_at_high_noise():
    features, given_labels, true_labels = make_blobs([25] * 80, noise=0.6)
    assert (fit_cleaner(features, given_labels % 3).suggested_labels_ != true_labels % 3).mean() < 0.11


@pytest.mark.parametrize("is_labeled", [True, False])
def test_novel_class_is_not_assigned_to_the_most_similar_class(is_labeled):
    features, _, true_labels = make_blobs([60] * 11, spread=0.5)
    is_novel = true_labels == 10
    features[is_novel] += 0.9 * features[true_labels == 0].mean(0)
    novel_labels = np.random.default_rng(0).integers(10, size=660) if is_labeled else np.nan
    cleaner = fit_cleaner(features, np.where(is_novel, novel_labels, true_labels))
    assert cleaner.fits_no_class_[is_novel].mean() > 0.9
    assert not cleaner.fits_no_class_[~is_novel].any()
