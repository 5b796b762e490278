"""Noise injection and the random audit."""

import numpy as np
import pytest
import torch

from dld_core.method.arrays import Labels
from dld_core.method.evaluation.noise_injection import inject_noise
from dld_core.method.evaluation.random_audit import estimate_error_count
from tests.method.synthetic import make_unit_blobs


@pytest.mark.parametrize("kind", ["symmetric", "asymmetric", "instance"])
def test_injected_noise_has_the_requested_rate_and_structure(kind):
    x, true_labels = make_unit_blobs([200] * 4, spread=2)
    labels = Labels(true_labels, np.full(800, -1), np.arange(800) % 2 == 0, 4)
    noisy_labels = inject_noise(x, labels, kind, 0.3)
    is_wrong = noisy_labels != true_labels
    assert is_wrong[::2].sum() == 120
    assert not is_wrong[1::2].any()
    if kind == "instance":
        centers = torch.stack([x[true_labels == class_index].mean(0) for class_index in range(4)])
        center_similarity = (x * centers[true_labels]).sum(1).numpy()
        assert center_similarity[is_wrong].mean() < 0.8 * center_similarity.mean()
    else:
        transitions = set(zip(true_labels[is_wrong], noisy_labels[is_wrong], strict=True))
        assert len(transitions) == {"symmetric": 12, "asymmetric": 4}[kind]


def test_audit_interval_covers_the_true_count_when_the_model_is_overconfident():
    rng = np.random.default_rng(0)
    error_probability = np.where(rng.random(5000) < 0.2, 0.99, 0.001)
    is_wrong = rng.random(5000) < np.where(error_probability > 0.5, 0.8, 0.06)
    covered_count = 0
    for _ in range(200):
        audited, unreviewed = np.split(rng.permutation(5000), [200])
        estimate = estimate_error_count(error_probability[unreviewed], error_probability[audited], is_wrong[audited])
        covered_count += estimate.low <= is_wrong[unreviewed].sum() <= estimate.high
    assert covered_count >= 180
    assert estimate_error_count(error_probability, error_probability[:5], is_wrong[:5]) is None


def test_audit_without_errors_has_a_lower_bound_of_zero():
    error_probability = np.array([0.001] * 5000 + [0.95] * 30)
    estimate = estimate_error_count(error_probability, np.full(200, 0.001), np.zeros(200, bool))
    assert estimate.low == 0
    assert estimate.high >= 30
