"""The posterior of each sample's class, if independent label flips were the only cause of errors."""

import numpy as np

from dld_core.method.arrays import MIN_CLASS_SIZE, Labels, SparseClassScores
from dld_core.method.label_noise.class_overlap import compute_overlap_mask, merge_overlapping_logits
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights
from dld_core.method.label_noise.logit_calibration import (
    compute_expected_error_rate,
    find_logit_scale,
    select_calibration_indices,
)
from dld_core.method.label_noise.noise_model import NoiseFit, fit_noise_model

MAX_UNSUPPORTED_FLIP_PROBABILITY = 0.49  # below one half, so that no relabeling is suggested


def combine_with_prediction(
    class_logits: SparseClassScores, candidate_probabilities: np.ndarray, observations: Labels
) -> SparseClassScores:
    """Add DLD's (n, m) log probabilities to `class_logits`, and rescale the sum: DLD is trained on those logits."""
    weights, indices = get_label_noise_weights().prediction, select_calibration_indices(observations)
    logits = class_logits.values + weights.log_probability * np.log(candidate_probabilities + weights.probability_floor)
    if len(indices):
        error_rate = weights.error_rate_ratio * compute_expected_error_rate(class_logits.values[indices])
        logits *= find_logit_scale(logits[indices], error_rate)
    return SparseClassScores(class_logits.classes, logits)


def compute_flip_posterior(
    class_logits: SparseClassScores,
    overlapping_class_pairs: np.ndarray,
    labels: Labels,
    exponent: float = 1.0,
    noise_fit: NoiseFit | None = None,
) -> SparseClassScores:
    """Return the noise model's posterior, tempered by `exponent`. Column 0 is the given label, where there is one.

    `noise_fit` defaults to a fit to the logits.
    The given label stays the likeliest against a class that overlaps it, and in a class below `MIN_CLASS_SIZE`.
    """
    merged_logits = merge_overlapping_logits(class_logits, overlapping_class_pairs, labels.given)
    noise_fit = noise_fit or fit_noise_model(merged_logits, labels)
    posterior = noise_fit.compute_posterior(merged_logits.values, get_label_noise_weights().posterior) ** exponent
    posterior /= posterior.sum(1, keepdims=True)

    # Between overlapping classes the features are uninformative, so the dataset's noise rate applies.
    if len(overlapping_class_pairs):
        plausibility = np.exp(class_logits.values - class_logits.values.max(1, keepdims=True))
        plausibility *= compute_overlap_mask(overlapping_class_pairs, labels.given, class_logits.classes)
        flip_rate = min(noise_fit.noise_rate, MAX_UNSUPPORTED_FLIP_PROBABILITY)
        moved_probability = flip_rate * posterior[:, :1] * plausibility / plausibility.sum(1, keepdims=True).clip(1)
        posterior[:, 0] -= moved_probability.sum(1)
        posterior += moved_probability

    # Scaling, unlike clipping, preserves the ranking within a small class.
    is_in_small_class = (labels.given >= 0) & (labels.class_sizes < MIN_CLASS_SIZE)[labels.given]
    posterior[is_in_small_class, 1:] *= MAX_UNSUPPORTED_FLIP_PROBABILITY
    posterior[is_in_small_class, 0] = 1 - posterior[is_in_small_class, 1:].sum(1)
    return SparseClassScores(class_logits.classes, posterior.astype(np.float32))
