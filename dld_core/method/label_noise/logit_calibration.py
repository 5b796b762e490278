"""Scale class logits to a dataset, so that their expected error rate approaches an estimate of their real one.

No fixed scale suits all datasets: the same margin is decisive among many small classes, and is chance among a few
overlapping ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from dld_core.method.arrays import Labels, subsample_evenly
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights
from dld_core.method.label_noise.noise_model import rank_by_ambiguity

MAX_CALIBRATION_SAMPLES = 10_000
SCALE_BOUNDS = (0.05, 20.0)  # of the root search


class ErrorStatistics(NamedTuple):
    """Two estimates of the classifier's error rate, neither of which needs true labels."""

    estimator_disagreement: float  # the rate at which the top classes of the ridge score and the vote differ
    label_disagreement: float  # the rate at which the top class differs from the given label, beyond `noise_rate`
    noise_rate: float  # that rate in the less ambiguous half of each class, where the classifier is rarely wrong
    fitted_indices: np.ndarray  # the samples that the rates describe


def select_calibration_indices(observations: Labels) -> np.ndarray:
    """Return the indices of a subsample of the voters."""
    return subsample_evenly(np.flatnonzero(observations.is_voter), MAX_CALIBRATION_SAMPLES)


def compute_error_statistics(
    classes: np.ndarray, ridge_score: np.ndarray, vote: np.ndarray, observations: Labels
) -> ErrorStatistics:
    """The arrays are (n, m), for the candidate `classes`. `observations` counts each duplicate group once."""
    indices = select_calibration_indices(observations)
    ridge_score, top_column = ridge_score[indices], ridge_score[indices].argmax(1)
    predicted = classes[indices, top_column]
    is_clear = rank_by_ambiguity(ridge_score, predicted, np.ones(len(indices), bool)) <= 0.5
    disagrees = predicted != observations.current[indices]
    noise_rate = float(disagrees[is_clear].mean())
    label_disagreement = max(float(disagrees.mean()) - noise_rate, 0) / max(1 - noise_rate, 1 / len(indices))
    estimator_disagreement = float((top_column != vote[indices].argmax(1)).mean())
    return ErrorStatistics(estimator_disagreement, label_disagreement, noise_rate, indices)


def estimate_error_rate(statistics: ErrorStatistics) -> float:
    """Return the weighted geometric mean of the two estimates.

    Wrong labels of ambiguous samples look like errors of the classifier, so the labels count less where many are wrong.
    """
    floor = get_label_noise_weights().calibration.prior_error_count / len(statistics.fitted_indices)
    from_estimators = statistics.estimator_disagreement + floor
    from_labels = statistics.label_disagreement + floor
    label_weight = from_estimators / (from_estimators + statistics.noise_rate)
    return from_labels**label_weight * from_estimators ** (1 - label_weight)


def calibrate_logits(logits: np.ndarray, statistics: ErrorStatistics) -> np.ndarray:
    """Return the (n, m) `logits` times a power of the factor at which they expect the estimated error rate."""
    scale = find_logit_scale(logits[statistics.fitted_indices], estimate_error_rate(statistics))
    return logits * scale ** get_label_noise_weights().calibration.exponent


def compute_expected_error_rate(logits: np.ndarray) -> float:
    """Return the mean probability, by the (n, m) `logits`, that the top class is wrong."""
    return float(1 - softmax(logits.T.astype(float, order="C"), axis=0).max(0).mean())


def find_logit_scale(logits: np.ndarray, error_rate: float) -> float:
    """Return the factor within `SCALE_BOUNDS` at which the (n, m) `logits` come closest to expecting `error_rate`."""

    def compute_excess(log_scale: float) -> float:
        return compute_expected_error_rate(math.exp(log_scale) * logits) - error_rate

    lower, upper = map(math.log, SCALE_BOUNDS)
    if compute_excess(lower) <= 0:
        return SCALE_BOUNDS[0]
    return SCALE_BOUNDS[1] if compute_excess(upper) >= 0 else math.exp(brentq(compute_excess, lower, upper, xtol=1e-4))
