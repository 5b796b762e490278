"""Quality on real features. Each bound is a little looser than what is reached, so a drop fails.

fixtures/digits.npz holds DINOv2 ViT-S/14 features, at 112 px, of 600 of scikit-learn's handwritten digits 0 to 5
(Alpaydin and Kaynak, CC BY 4.0), and of 24 crops of its two sample photos (CC BY 2.0), whose true class is -1.
"""

from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from dld_core import LabelCleaner
from dld_core.base.backbone_info import BackboneInfo
from dld_core.base.settings import Settings
from dld_core.method.ood.class_similarity import normalize_rows
from dld_core.method.ood.non_photo import find_non_photo_direction

DATA = np.load(Path(__file__).parents[1] / "fixtures/digits.npz")
FEATURES, TRUE_LABELS = DATA["features"], DATA["true"].astype(int)
IS_DIGIT = TRUE_LABELS >= 0


def fit_cleaner(features, labels):
    return LabelCleaner(epochs=20, width=96).fit(features, labels)


def test_flips_and_photos_among_the_digits_are_found():
    rng = np.random.default_rng(0)
    given_labels = np.where(
        ~IS_DIGIT | (rng.random(len(TRUE_LABELS)) < 0.2),
        (TRUE_LABELS + rng.integers(1, 6, len(TRUE_LABELS))) % 6,
        TRUE_LABELS,
    )
    cleaner, is_wrong = fit_cleaner(FEATURES, given_labels), given_labels != TRUE_LABELS
    assert (cleaner.suggested_labels_ != TRUE_LABELS)[IS_DIGIT].mean() < 0.03
    assert average_precision_score(is_wrong, cleaner.error_probability_) > 0.98
    assert cleaner.fits_no_class_[~IS_DIGIT].mean() > 0.9
    assert cleaner.fits_no_class_[IS_DIGIT].mean() < 0.01
    assert 0.85 < cleaner.error_probability_.sum() / is_wrong.sum() < 1.2


def test_correct_labels_get_few_suggestions():
    cleaner = fit_cleaner(FEATURES[IS_DIGIT], TRUE_LABELS[IS_DIGIT])
    assert ((cleaner.suggested_labels_ != TRUE_LABELS[IS_DIGIT]) | cleaner.fits_no_class_).mean() < 0.01


def test_non_photo_direction_is_identified_only_for_its_own_backbone():
    x = normalize_rows(FEATURES).numpy()
    projection = x @ find_non_photo_direction(x)
    assert np.quantile(projection[IS_DIGIT], 0.05) > np.quantile(projection[~IS_DIGIT], 0.9)
    assert find_non_photo_direction(x[:, ::-1]) is None
    assert find_non_photo_direction(x[:, :100]) is None
    assert find_non_photo_direction(np.vstack([x[:200], x[200:, ::-1]])) is not None
    assert find_non_photo_direction(x[:5]) is None


def test_non_photo_direction_of_a_described_backbone_is_looked_up_by_name():
    x = normalize_rows(FEATURES).numpy()
    dinov2 = BackboneInfo.from_settings(Settings(extractor="timm/vit_small_patch14_dinov2.lvd142m"))
    other = BackboneInfo.from_settings(Settings(extractor="vit_small_patch16_224"))
    assert np.array_equal(find_non_photo_direction(x[:5], dinov2), find_non_photo_direction(x))
    assert find_non_photo_direction(x, other) is None


def test_samples_shifted_along_the_non_photo_direction_lead_the_queue():
    x = normalize_rows(FEATURES[IS_DIGIT]).numpy()
    direction = find_non_photo_direction(x)
    x[::60] += 0.7 * direction / (direction @ direction)
    known_backbone_hits, unknown_backbone_hits = (
        (fit_cleaner(features, TRUE_LABELS[IS_DIGIT]).queue_[:12] % 60 == 0).sum() for features in (x, x[:, ::-1])
    )
    assert known_backbone_hits >= 8
    assert unknown_backbone_hits <= 4


def test_a_few_decisions_resolve_a_mislabeled_cluster():
    features, true_labels = FEATURES[IS_DIGIT].astype(float), TRUE_LABELS[IS_DIGIT]
    threes = np.flatnonzero(true_labels == 3)
    cluster = threes[np.argsort(np.linalg.norm(features[threes] - features[threes[0]], axis=1))[:25]]
    given_labels = true_labels.copy()
    given_labels[cluster] = 5
    cleaner = fit_cleaner(features, given_labels)
    assert average_precision_score(given_labels != true_labels, cleaner.error_probability_) > 0.78
    for _ in range(6):
        cleaner.learn({cleaner.queue_[0]: true_labels[cleaner.queue_[0]]})
    assert (cleaner.suggested_labels_ != true_labels).sum() <= 9  # of 25


def test_random_halves_of_a_class_are_reported_as_overlapping():
    given_labels = np.where(
        (TRUE_LABELS == 2) & (np.random.default_rng(0).random(len(TRUE_LABELS)) < 0.5), 6, TRUE_LABELS
    )[IS_DIGIT]
    cleaner, is_split_class = fit_cleaner(FEATURES[IS_DIGIT], given_labels), np.isin(given_labels, (2, 6))
    assert cleaner.cannot_judge_ == [(2, 6)]
    assert not np.isin(
        cleaner.suggested_labels_[is_split_class & (cleaner.suggested_labels_ != given_labels)], (2, 6)
    ).any()
    assert cleaner.error_probability_[is_split_class].sum() < 5
