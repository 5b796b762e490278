"""The detectors of out-of-distribution (OOD) samples, which are off-topic or non-photos.

Each is a logistic regression on scores that are relative to the dataset's own classes. The regressions are fitted on
uncurated data. In a curated dataset the most unusual samples are far less often errors, so the prevalence is estimated.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from dld_core.base.backbone_info import BackboneInfo
from dld_core.method import hyperparameters
from dld_core.method.arrays import ClassExemplars, Labels, SparseClassScores, subsample_evenly
from dld_core.method.detector_weights import DetectorWeights, LogisticWeights
from dld_core.method.ood.class_similarity import MIN_MEDIAN_SIMILARITY, normalize_rows
from dld_core.method.ood.non_photo import compute_non_photo_score, find_non_photo_direction

MAX_FITTED_SAMPLES = 20_000


class OodInputs(NamedTuple):
    """The inputs of the two detectors."""

    ood_score: np.ndarray  # (n,) about 0 for a typical sample of its class, and 1 for one that is unrelated to it
    non_photo_score: np.ndarray | None  # (n,) about 0 for a photo, and 1 for a drawing; None without a direction
    fitted_indices: np.ndarray  # the samples from which the dataset's statistics are estimated


def compute_ood_inputs(
    features: np.ndarray,
    exemplars: ClassExemplars,
    similarity: np.ndarray,
    posterior: SparseClassScores,
    labels: Labels,
    duplicate_group: np.ndarray,
    backbone: BackboneInfo | None = None,
    device: str = "cpu",
) -> OodInputs:
    """Score every row of `features`. `similarity` is (n, m), for the classes of `posterior`."""
    is_first = duplicate_group == np.arange(len(duplicate_group))
    is_fitted = (labels.is_training | labels.is_neighbor_candidate) & is_first
    fitted_indices = subsample_evenly(np.flatnonzero(is_fitted), MAX_FITTED_SAMPLES)

    class_median = exemplars.median_similarity[posterior.classes].clip(MIN_MEDIAN_SIMILARITY)
    ood_score = (np.nan_to_num(1 - similarity / class_median) * posterior.values).sum(1)
    # Some backbones and subjects give all pairs a high cosine. Their scores are scaled toward the spread of photos.
    spread = np.quantile(ood_score[fitted_indices], 0.8) - np.median(ood_score[fitted_indices])
    ood_score *= hyperparameters.SCORE_SPREAD_RANGE[1] / np.clip(spread, *hyperparameters.SCORE_SPREAD_RANGE)

    non_photo_score = None
    direction = find_non_photo_direction(normalize_rows(features[fitted_indices]).numpy(), backbone)
    if direction is not None:
        non_photo_score = compute_non_photo_score(
            direction, exemplars, features, posterior.top_class, duplicate_group, device
        )
    return OodInputs(ood_score.astype(np.float32), non_photo_score, fitted_indices)


def compute_outlier_mass(ood_score: np.ndarray, weights: LogisticWeights) -> float:
    """Return a soft fraction of the samples that are clearly off-topic.

    It includes one pseudo-sample, as a few samples cannot show that a dataset is curated.
    """
    probability = expit(weights.compute_log_odds(ood_score))
    return float((probability**hyperparameters.OUTLIER_MASS_EXPONENT).sum() + 1) / len(probability)


def estimate_prevalence_ratio(outlier_mass: float, weights: LogisticWeights) -> float:
    """Return the prevalence relative to uncurated data: 1 for such a dataset, and less for a curated one."""
    uncurated_probability = expit(weights.compute_log_odds(np.log(outlier_mass)))
    return float(np.interp(uncurated_probability, (0, 1), (hyperparameters.CURATED_PREVALENCE_RATIO, 1)))


def compute_ood_log_odds(
    inputs: OodInputs, weights: DetectorWeights, novel_class_log_odds: np.ndarray | float = -np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n,) log-odds of either OOD type, and the fraction of that probability that is due to non-photos.

    The two types are independent causes. A sample that has both counts as a non-photo.
    """
    outlier_mass = compute_outlier_mass(inputs.ood_score[inputs.fitted_indices], weights.off_topic)
    prevalence_ratio = estimate_prevalence_ratio(outlier_mass, weights.prevalence)
    off_topic_log_odds = weights.off_topic.compute_log_odds(inputs.ood_score) + np.log(prevalence_ratio)
    off_topic = expit(np.maximum(off_topic_log_odds, novel_class_log_odds))
    non_photo = np.zeros(len(off_topic))
    if inputs.non_photo_score is not None:
        # A curated dataset has far fewer drawings, which scales the odds. It keeps even an obvious one on purpose,
        # which scales the probability.
        non_photo_log_odds = weights.non_photo.compute_log_odds(inputs.non_photo_score) + 2 * np.log(prevalence_ratio)
        non_photo = prevalence_ratio * expit(non_photo_log_odds)
    either = (non_photo + (1 - non_photo) * off_topic).clip(1e-30)
    log_odds = logit(hyperparameters.MAX_OOD_PROBABILITY * either)
    return log_odds.astype(np.float32), (non_photo / either).astype(np.float32)
