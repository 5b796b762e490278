"""Weigh the classes that an external model predicts into the flip posterior. This needs no torch.

That model may have seen the given labels, and its errors may be those of our own features. So each prediction is taken
to come from one of three sources, whose rates are fitted to the data set by maximum likelihood:

memorized    the given label, whatever the image shows
redundant    a draw from our own class logits, at a fitted temperature; a random model is the flat extreme
informative  the true class

Only the last depends on the true class, and so only it moves the posterior. A real model also confuses some classes
and memorizes some more than others, so no prediction counts for more than its class's own confusion counts allow.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
lazy from scipy.optimize import minimize

from dld_core.method.arrays import SparseClassScores, subsample_evenly

MIN_LIKELIHOOD_RATIO_STATISTIC = 10.0  # against a model that is never informative, which passes about once in 1,000
MIN_RELATIVE_CLASS_AGREEMENT = 0.5  # below this fraction of its overall agreement, the model does not know a class
BOUND_ITERATIONS = 2
PRIOR_FLIP_COUNT = 1.0  # with which a class's rate of memorized flips is shrunk toward the overall one
MAX_FIT_SAMPLES = 20_000
MIN_LOG_PROBABILITY = -12.0  # of our own classifier, whose tails are not calibrated
EPSILON = 1e-12


class ExternalEvidence(NamedTuple):
    flip_posterior: SparseClassScores
    weights: dict[int, float]  # by sample group: the fraction of its predictions that count as informative


class _Parameters(NamedTuple):
    """The first three give a redundant prediction's logits."""

    log_probability_slope: float
    probability_slope: float
    other_class_logit: float  # of all classes outside a sample's candidates together
    memorized_rate: float
    informative_rate: float  # among the predictions that are not memorized


_INITIAL_PARAMETERS = _Parameters(1, 1, -2, 0.1, 0.5)
_BOUNDS = ((0, 40), (-20, 20), (-20, 20), (0, 0.999))  # of all but the informative rate
_MAX_INFORMATIVE_RATE = 0.99
_LOGIT_PRIOR_STD = 5.0


@dataclass
class _Observations:
    """Arrays have shape (n, m), over each sample's candidate classes."""

    posterior: np.ndarray
    log_probability: np.ndarray  # from the features alone
    is_predicted: np.ndarray
    predicts_given: np.ndarray  # (n, 1)

    def select_rows(self, rows: np.ndarray) -> _Observations:
        return _Observations(*(array[rows] for array in vars(self).values()))

    def compute_likelihood(self, parameters: _Parameters) -> np.ndarray:
        """Return (n, m) the probability of each sample's prediction, if that candidate is its true class."""
        log_probability = self.log_probability
        odds = np.exp(
            parameters.log_probability_slope * log_probability / 4
            + parameters.probability_slope * np.exp(log_probability)
        )
        other_odds = np.exp(parameters.other_class_logit)
        predicted_odds = np.where(self.is_predicted.any(1), (odds * self.is_predicted).sum(1), other_odds)
        redundant = (predicted_odds / (odds.sum(1) + other_odds))[:, None]
        unmemorized = redundant + parameters.informative_rate * (self.is_predicted - redundant)
        return unmemorized + parameters.memorized_rate * (self.predicts_given - unmemorized) + EPSILON


def apply_external_evidence(
    flip_posterior: SparseClassScores,
    class_logits: np.ndarray,
    given: np.ndarray,
    predicted: np.ndarray,
    sample_group: np.ndarray | None = None,
) -> ExternalEvidence:
    """Return `flip_posterior` updated by the (n,) `predicted` classes, in which -1 is no prediction.

    `class_logits` are (n, m), out of sample, for the classes of `flip_posterior`. The rates are fitted separately for
    each value of the (n,) `sample_group`, as a model may have memorized only its training split. Unlabeled samples
    are left alone.
    """
    if sample_group is None:
        sample_group = np.zeros(len(given), int)
    observations = _Observations(
        flip_posterior.values.astype(float),
        log_softmax(class_logits.astype(float), axis=1).clip(MIN_LOG_PROBABILITY),
        flip_posterior.classes == predicted[:, None],
        (predicted == given)[:, None],
    )
    is_comparable = (predicted >= 0) & (given >= 0)
    values = flip_posterior.values.copy()
    weights = {}
    for group in np.unique(sample_group[is_comparable]).tolist():
        rows = np.flatnonzero(is_comparable & (sample_group == group))
        rows = rows[_find_known_classes(given[rows], predicted[rows], observations.posterior[rows, 0])]
        parameters, significance = _fit_parameters(observations.select_rows(subsample_evenly(rows, MAX_FIT_SAMPLES)))
        weights[group] = significance * parameters.informative_rate * (1 - parameters.memorized_rate)
        if significance:
            group_observations = observations.select_rows(rows)
            likelihood = group_observations.compute_likelihood(parameters)
            # The confusion counts are weighted by the posterior, which the predictions themselves improve.
            for _ in range(BOUND_ITERATIONS):
                bounds = _compute_ratio_bounds(group_observations, given[rows], predicted[rows])
                ratio = (likelihood / likelihood[:, :1]).clip(*bounds)
                updated = flip_posterior.values[rows] * ratio**significance
                values[rows] = group_observations.posterior = updated / updated.sum(1, keepdims=True)
    return ExternalEvidence(SparseClassScores(flip_posterior.classes, values), weights)


def _find_known_classes(given: np.ndarray, predicted: np.ndarray, correct_probability: np.ndarray) -> np.ndarray:
    """Return whether the model recognizes each sample's class. It contradicts every label of a class that it lacks."""
    agreement_counts = np.bincount(given, correct_probability * (predicted == given))
    class_sizes = np.bincount(given, correct_probability)
    overall_rate = agreement_counts.sum() / (class_sizes.sum() + EPSILON)
    return (agreement_counts >= MIN_RELATIVE_CLASS_AGREEMENT * overall_rate * class_sizes)[given]


def _compute_ratio_bounds(
    observations: _Observations, given: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, 1) bounds on the likelihood of another true class over that of the given label.

    They are the ratios that the confusion counts give, with each sample weighted by its posterior.
    """
    correct_probability = observations.posterior[:, 0]
    flip_probability = 1 - correct_probability + EPSILON
    is_agreement = predicted == given
    pair_index = np.unique(given * (predicted.max() + 1) + predicted, return_inverse=True)[1]
    pair_count = np.bincount(pair_index, correct_probability)[pair_index]
    rate_if_correct = (pair_count + 1) / (np.bincount(given, correct_probability)[given] + 1)

    detected_flip_count = (observations.posterior * observations.is_predicted)[~is_agreement].sum()
    detection_rate = detected_flip_count / flip_probability.sum()
    prior_count = PRIOR_FLIP_COUNT * np.average(is_agreement, weights=flip_probability)
    missed_flip_counts = np.bincount(given, flip_probability * is_agreement) + prior_count
    miss_rate = (missed_flip_counts / (np.bincount(given, flip_probability) + PRIOR_FLIP_COUNT))[given]

    ratio = (np.where(is_agreement, miss_rate, detection_rate) / rate_if_correct)[:, None]
    return ratio.clip(max=1), ratio.clip(min=1)


def _fit_parameters(observations: _Observations) -> tuple[_Parameters, float]:
    """Return the fitted parameters, and a factor from 0 to 1 that is 0 unless they are significant."""
    sample_count = len(observations.posterior)

    def compute_loss(vector: np.ndarray) -> float:
        likelihood = (observations.compute_likelihood(_Parameters(*vector)) * observations.posterior).sum(1)
        return (((vector[:3] / _LOGIT_PRIOR_STD) ** 2).sum() / 2 - np.log(likelihood).sum()) / sample_count

    def fit_from(start: _Parameters, max_informative_rate: float) -> tuple[_Parameters, float]:
        bounds = [*_BOUNDS, (0, max_informative_rate)]
        result = minimize(compute_loss, start, bounds=bounds, method="SLSQP", tol=0.01 / sample_count)
        return _Parameters(*result.x.tolist()), result.fun

    parameters, loss = fit_from(_INITIAL_PARAMETERS, _MAX_INFORMATIVE_RATE)
    # A poor optimum without informative predictions would make those seem significant, so it has two starts.
    null_loss = min(fit_from(start._replace(informative_rate=0), 0)[1] for start in (_INITIAL_PARAMETERS, parameters))
    statistic = 2 * sample_count * (null_loss - loss)
    return parameters, float(1 - MIN_LIKELIHOOD_RATIO_STATISTIC / max(statistic, MIN_LIKELIHOOD_RATIO_STATISTIC))
