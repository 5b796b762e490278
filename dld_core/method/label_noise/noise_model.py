"""Combine a sample's out-of-sample logits with its given label, through an estimated model of the label noise.

The odds that class k is labeled j are O[k, j] * exp(b * ambiguity). O is estimated on the confidently classified
samples, because only there does a disagreement imply a wrong label. The slope b measures whether errors concentrate on
ambiguous samples, as human errors do. Bayes' rule then gives the posterior of each candidate class.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from dld_core.method import hyperparameters
from dld_core.method.arrays import Labels, SparseClassScores
from dld_core.method.label_noise.fitted_weights import PosteriorWeights

EM_ITERATIONS = 3
UNCONFIDENT_WEIGHT = 0.01  # of every sample in the counts, so that they are defined without confident samples
PRIOR_NOISE_RATE = 0.3  # of one pseudo-sample
PRIOR_STRENGTHS = (3, 10, 30, 100, 300, 1000, 10_000)  # candidates, in pseudo-samples per class
MAX_SLOPE_AMBIGUITY = 0.9  # more ambiguous samples have unreliable logits, and are left out of the fit of b
MAX_SLOPE_SAMPLES = 50_000


class _TransitionOdds:
    """The matrix O, on the (candidate, given label) pairs that occur, so that memory does not grow with c²."""

    def __init__(self, candidates: np.ndarray, labels: Labels, ambiguity: np.ndarray) -> None:
        self.candidates = candidates
        self.n_classes = labels.n_classes
        self.is_labeled = labels.given >= 0
        self.ambiguity = ambiguity
        pair_codes = candidates.astype(np.int64) * self.n_classes + candidates[:, :1]
        pairs, pair_index = np.unique(pair_codes, return_inverse=True)
        self.pair_index = pair_index.reshape(candidates.shape)
        self.true_class = pairs // self.n_classes
        self.is_diagonal = self.true_class == pairs % self.n_classes

    def fit(self, responsibilities: np.ndarray, prior_strength: float) -> None:
        """Estimate the odds from (n, m) weighted posteriors, with `prior_strength` pseudo-samples of uniform noise."""
        n_classes = self.n_classes
        counts = np.bincount(self.pair_index.ravel(), responsibilities.ravel())
        self.noise_rate = rate = float((counts[~self.is_diagonal].sum() + PRIOR_NOISE_RATE) / (counts.sum() + 1))
        correct_counts = np.bincount(self.true_class, counts * self.is_diagonal, n_classes)
        correct_counts = correct_counts + prior_strength * (1 - rate)
        flipped_counts = np.bincount(self.true_class, counts * ~self.is_diagonal, n_classes) + prior_strength * rate
        pair_counts = counts + prior_strength * rate / (n_classes - 1)
        self.pair_odds = (pair_counts / correct_counts[self.true_class]).astype(np.float32)
        self.class_flip_odds = (flipped_counts / correct_counts).astype(np.float32)

    def compute_likelihood(
        self, slope: float = 0, odds_scale: float = 1.0, data_weight: float = 1.0, rows: slice = slice(None)
    ) -> np.ndarray:
        """Return (rows, m) P(given label | candidate class) for b = `slope`; 1 for unlabeled samples.

        A pair's odds are the geometric mean of its own, with the weight `data_weight`, and those of uniform noise.
        """
        uniform_odds = self.noise_rate / (1 - self.noise_rate) / (self.n_classes - 1)
        pair_odds = self.pair_odds**data_weight * (odds_scale * uniform_odds ** (1 - data_weight))
        ambiguity_factor = np.exp(slope * (self.ambiguity[rows, None] - hyperparameters.CONFIDENT_FRACTION / 2))
        odds = pair_odds[self.pair_index[rows]] * ambiguity_factor
        odds[:, 0] = 1
        normalizer = 1 + self.class_flip_odds[self.candidates[rows]] * ambiguity_factor
        return np.where(self.is_labeled[rows, None], odds / normalizer, 1)


@dataclass
class NoiseFit:
    """The result of `fit_noise_model`. Its posteriors are (n, m), given the features and the given label."""

    transitions: _TransitionOdds | None = None  # None without a labeled training sample
    ambiguity_slope: float = 0.0
    noise_rate: float = 0.0  # the fraction of wrong labels among the confidently classified samples
    expected_error_rate: float = 0.0  # of the logits' top class, by their own probabilities
    runner_up_lift: float = 1.0  # how much more often than by chance a wrong label is the second likeliest class

    @property
    def flip_fraction(self) -> float:
        """The fraction of the disagreements with the given labels that is due to flips, not to the classifier."""
        return self.noise_rate and self.noise_rate / (self.noise_rate + self.expected_error_rate)

    def compute_posterior(self, logits: np.ndarray, weights: PosteriorWeights, flip_penalty: float = 0.0) -> np.ndarray:
        """Return the posterior, with O shrunk toward uniform noise, and the log-odds of a flip `flip_penalty` lower.

        The classifier's own confusions look like flips between those classes. They dominate where flips are rare.
        """
        if self.transitions:
            data_weight = self.flip_fraction**weights.shrinkage_exponent
            log_odds_shift = weights.log_odds_shift * (1 - self.flip_fraction) - flip_penalty
            log_odds_shift += weights.ambiguity_gain * math.log1p(self.ambiguity_slope) * self.flip_fraction
            log_odds_shift += weights.log_runner_up_lift * (1 - data_weight) * math.log(self.runner_up_lift)
            logits = logits + np.log(self.transitions.compute_likelihood(0, math.exp(log_odds_shift), data_weight))
        return softmax(logits, axis=1)


def fit_noise_model(class_logits: SparseClassScores, labels: Labels) -> NoiseFit:
    """Fit O and b. Column 0 of `class_logits` must be the given label, where there is one."""
    probabilities = softmax(class_logits.values, axis=1)
    is_fitted = labels.is_training & (labels.given >= 0)
    if not is_fitted.any():
        return NoiseFit()
    predicted = class_logits.top_class
    ambiguity = rank_by_ambiguity(class_logits.values, predicted, is_fitted)
    has_wide_margin = is_fitted & (ambiguity < hyperparameters.CONFIDENT_FRACTION)
    is_confident = has_wide_margin & (probabilities.max(1) > hyperparameters.MIN_CONFIDENT_PROBABILITY)
    sample_weight = (is_fitted * UNCONFIDENT_WEIGHT + is_confident)[:, None]
    prior_strength = _select_prior_strength(predicted[has_wide_margin], labels.given[has_wide_margin], labels.n_classes)

    transitions = _TransitionOdds(class_logits.classes, labels, ambiguity)
    # A decision reveals the true class, which replaces the posterior in the counts.
    is_verified_class = class_logits.classes == labels.verified[:, None]
    prior = posterior = np.where(is_verified_class.any(1, keepdims=True), is_verified_class, probabilities)
    for _ in range(EM_ITERATIONS):
        transitions.fit(posterior / posterior.sum(1, keepdims=True) * sample_weight, prior_strength)
        posterior = prior * transitions.compute_likelihood()
    slope = _select_ambiguity_slope(transitions, probabilities, is_fitted)
    expected_error_rate = float(1 - probabilities[is_fitted].max(1).mean())
    lift = _estimate_runner_up_lift(class_logits.values[is_confident], labels.n_classes)
    return NoiseFit(transitions, slope, transitions.noise_rate, expected_error_rate, lift)


def _estimate_runner_up_lift(logits: np.ndarray, n_classes: int) -> float:
    """Return the fraction of disagreeing labels that rank second, over that by chance, with one pseudo-sample."""
    label_rank = (logits > logits[:, :1]).sum(1)
    return float(((label_rank == 1).sum() * (n_classes - 1) + 1) / ((label_rank > 0).sum() + 1))


def rank_by_ambiguity(logits: np.ndarray, predicted: np.ndarray, is_fitted: np.ndarray) -> np.ndarray:
    """Return each fitted sample's quantile in its predicted class: 0 for the widest margin, 1 for the narrowest."""
    second_highest, highest = np.sort(logits, axis=1)[:, -2:].T
    group = np.where(is_fitted, predicted + 1, 0)
    order = np.lexsort((second_highest - highest, group))
    group_sizes = np.bincount(group)
    group_offsets = group_sizes.cumsum() - group_sizes
    rank_in_group = np.arange(len(order)) - group_offsets[group[order]]
    quantile = np.empty(len(order), np.float32)
    quantile[order] = (rank_in_group + 0.5) / group_sizes[group[order]]
    return quantile


def _select_ambiguity_slope(transitions: _TransitionOdds, probabilities: np.ndarray, is_fitted: np.ndarray) -> float:
    """Return the slope b that maximizes the penalized log-likelihood of the given labels."""
    rows = slice(None, None, 1 + int(is_fitted.sum()) // MAX_SLOPE_SAMPLES)
    is_counted = (is_fitted & (transitions.ambiguity < MAX_SLOPE_AMBIGUITY))[rows]

    def compute_objective(slope: float) -> float:
        label_probability = (probabilities[rows] * transitions.compute_likelihood(slope, rows=rows)).sum(1)
        return np.log(label_probability[is_counted]).sum() - hyperparameters.AMBIGUITY_SLOPE_PENALTY * slope * slope

    return max(hyperparameters.AMBIGUITY_SLOPES, key=compute_objective)


def _select_prior_strength(predicted: np.ndarray, given: np.ndarray, n_classes: int) -> float:
    """Return the strength of the uniform-noise prior with the best leave-one-out likelihood of the confusion counts."""
    pairs, counts = np.unique(predicted.astype(np.int64) * n_classes + given, return_counts=True)
    rate = ((predicted != given).sum() + PRIOR_NOISE_RATE) / (len(predicted) + 1)
    prior = np.where(pairs // n_classes == pairs % n_classes, 1 - rate, rate / (n_classes - 1))
    row_totals = np.bincount(predicted, minlength=n_classes)[pairs // n_classes]

    def compute_log_likelihood(strength: float) -> float:
        return (counts * np.log((counts - 1 + strength * prior) / (row_totals - 1 + strength))).sum()

    return max(PRIOR_STRENGTHS, key=compute_log_likelihood)
