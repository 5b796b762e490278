"""Fits the weights of the wrong-label and mislabeled-cluster detectors on cases that are generated from DIR/cases."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from benchmarks.data import Case
from benchmarks.fit_detectors._label_noise_cases import generate_fit_cases
from benchmarks.fit_detectors._label_noise_examples import (
    Example,
    PredictionExample,
    collect_example,
    collect_prediction_example,
    prepare_rounds,
)
from benchmarks.fit_detectors._least_squares import minimize_log_loss
from dld_core.method.arrays import SparseClassScores
from dld_core.method.label_noise.class_overlap import merge_overlapping_logits
from dld_core.method.label_noise.cluster_errors import center_margin
from dld_core.method.label_noise.fitted_weights import (
    CalibrationWeights,
    ClusterWeights,
    LabelNoiseWeights,
    LogitWeights,
    PosteriorWeights,
    PredictionWeights,
    RoundWeights,
    override_label_noise_weights,
)
from dld_core.method.label_noise.flip_posterior import compute_flip_posterior
from dld_core.method.label_noise.noise_model import fit_noise_model

MIN_PROBABILITY = 1e-3  # bounds a sample's loss, as the true labels hold a few errors
ERROR_RATE_OFFSET = 0.01  # added to a case's error rate, so that a nearly clean case does not dominate
MAX_ROUND_EVALUATIONS = 8
PREDICTION_CASE_STRIDE = 3  # DLD is trained on every third case
# Uncleaned folders have few wrong labels, so those cases count most. The cases of a category share its weight.
CATEGORY_WEIGHTS = {"low noise": 3, "clean": 1, "standard": 3, "wrong groups": 2}
# The result does not depend on the shipped weights, so that a run reproduces them.
INITIAL_WEIGHTS = LabelNoiseWeights(
    LogitWeights(ridge=3, log_vote=0.4, vote_floor=0.01, log_class_size=-0.1, log_nearest=3, nearest_floor=0.1),
    CalibrationWeights(prior_error_count=2, exponent=0.7),
    RoundWeights(logit_scale=1.3, flip_penalty=0.7),
    PosteriorWeights(log_odds_shift=-1, ambiguity_gain=3, shrinkage_exponent=4, log_runner_up_lift=0.9),
    PredictionWeights(log_probability=0.25, probability_floor=1e-4, error_rate_ratio=1, posterior_exponent=1),
    ClusterWeights(intercept=0, margin=8, prior_prevalence=0.01, prior_cluster_count=20),
)


def _compute_case_weights(cases: list[Case], losses: list[np.ndarray]) -> np.ndarray:
    """Return each case's share of its category's weight, over its loss, so that the hard cases do not dominate."""
    case_counts = Counter(case.noise_category for case in cases)
    shares = np.array([CATEGORY_WEIGHTS[case.noise_category] / case_counts[case.noise_category] for case in cases])
    return shares / [sample_losses.mean() + ERROR_RATE_OFFSET for sample_losses in losses]


def _compute_bounded_loss(probability: np.ndarray) -> np.ndarray:
    return -np.log(MIN_PROBABILITY + (1 - MIN_PROBABILITY) * probability.astype(float).clip(0, 1))


def _compute_posterior_losses(flip_posterior: SparseClassScores, cluster_odds: np.ndarray, case: Case) -> np.ndarray:
    """Return the log loss of each true class. A wrong label's is explained by a flip to it or by the cluster."""
    values, is_true = flip_posterior.values.astype(float), flip_posterior.classes == case.true[:, None]
    flip_probability = np.where(is_true.any(1), (values * is_true).sum(1), 1 - values[:, 0])
    cluster_probability = cluster_odds * values[:, 0]
    probability = (flip_probability + case.is_wrong * cluster_probability) / (1 + cluster_probability)
    return _compute_bounded_loss(probability)


def fit_round_weights(start: LabelNoiseWeights, cases: list[Case]) -> LabelNoiseWeights:
    """Minimize the geometric mean of the labels that the rounds leave wrong. It has no gradient."""
    runs = [prepare_rounds(case) for case in cases]

    def build_weights(values: np.ndarray) -> LabelNoiseWeights:
        return replace(start, rounds=RoundWeights(*values.round(2).tolist()))

    def compute_loss(values: np.ndarray) -> float:
        with override_label_noise_weights(build_weights(values)):
            return float(np.mean([np.log(run_rounds() + ERROR_RATE_OFFSET) for run_rounds in runs]))

    values = np.array(astuple(start.rounds))
    options = {"maxfev": MAX_ROUND_EVALUATIONS, "initial_simplex": np.vstack([values, values + np.diag(values / 4)])}
    return build_weights(minimize(compute_loss, values, method="Nelder-Mead", options=options).x)


def fit_logit_weights(
    start: LabelNoiseWeights, prefixes: tuple[str, ...], examples: Sequence[Example | PredictionExample]
) -> LabelNoiseWeights:
    """Fit the weights under `prefixes` by the logits' log loss, on the samples whose true class is a candidate."""

    def compute_losses(weights: LabelNoiseWeights) -> list[np.ndarray]:
        with override_label_noise_weights(weights):
            logits_by_case = [example.compute_logits() for example in examples]
        return [
            _compute_bounded_loss(softmax(logits.values, axis=1)[logits.classes == example.case.true[:, None]])
            for logits, example in zip(logits_by_case, examples, strict=True)
        ]

    case_weights = _compute_case_weights([example.case for example in examples], compute_losses(start))
    return minimize_log_loss(start, prefixes, compute_losses, case_weights)


def fit_posterior_weights(
    start: LabelNoiseWeights, prefixes: tuple[str, ...], examples: list[Example]
) -> LabelNoiseWeights:
    """Fit the weights under `prefixes` by the posterior's log loss, with each noise model held fixed."""
    with override_label_noise_weights(start):
        noise_fits = [
            fit_noise_model(
                merge_overlapping_logits(example.compute_logits(), example.overlapping_pairs, example.case.given),
                example.observations,
            )
            for example in examples
        ]

    def compute_losses(weights: LabelNoiseWeights) -> list[np.ndarray]:
        losses = []
        with override_label_noise_weights(weights):
            for example, noise_fit in zip(examples, noise_fits, strict=True):
                posterior = compute_flip_posterior(
                    example.compute_logits(), example.overlapping_pairs, example.observations, noise_fit=noise_fit
                )
                losses.append(_compute_posterior_losses(posterior, example.compute_cluster_odds(), example.case))
        return losses

    case_weights = _compute_case_weights([example.case for example in examples], compute_losses(start))
    return minimize_log_loss(start, prefixes, compute_losses, case_weights)


def fit_posterior_exponent(start: LabelNoiseWeights, examples: list[PredictionExample]) -> LabelNoiseWeights:
    """Fit the tempering of the final posterior, on the cases whose errors are all flips."""
    examples = [example for example in examples if example.case.noise_category != "wrong groups"]
    no_overlaps = np.empty((0, 2), int)

    def compute_losses(weights: LabelNoiseWeights) -> list[np.ndarray]:
        exponent = weights.prediction.posterior_exponent
        with override_label_noise_weights(weights):
            return [
                _compute_posterior_losses(
                    compute_flip_posterior(example.compute_logits(), no_overlaps, example.observations, exponent),
                    np.zeros(1),
                    example.case,
                )
                for example in examples
            ]

    case_weights = _compute_case_weights([example.case for example in examples], compute_losses(start))
    return minimize_log_loss(start, ("prediction.posterior_exponent",), compute_losses, case_weights)


def fit_cluster_likelihood(start: LabelNoiseWeights, examples: list[Example]) -> LabelNoiseWeights:
    """Fit the margin's likelihood ratio on the cases with mislabeled clusters."""
    margins, outcomes = [], []
    for example in examples:
        if example.case.noise_category == "wrong groups":
            is_clustered = example.clusters.cluster_id >= 0
            is_scored = is_clustered & example.has_cluster_label
            margins.append(center_margin(example.clusters.margin, is_clustered)[is_scored])
            outcomes.append(example.case.is_wrong[is_scored])
    is_wrong = np.concatenate(outcomes)
    model = LogisticRegression(class_weight="balanced").fit(np.concatenate(margins)[:, None], is_wrong)
    cluster = replace(start.cluster, intercept=round(model.intercept_.item(), 2), margin=round(model.coef_.item(), 2))
    return replace(start, cluster=cluster)


def _has_intact_boundaries(case: Case) -> bool:
    """Instance-dependent noise moves the class boundaries, so such a case says nothing about the logits' quality."""
    return "instance" not in case.name


def fit_weights(data_directory: Path) -> LabelNoiseWeights:
    """Return the weights to ship. Each stage has its own objective, so that it cannot compensate for another."""
    cases = generate_fit_cases(data_directory)
    weights = fit_round_weights(INITIAL_WEIGHTS, cases)
    with override_label_noise_weights(weights):
        examples = [collect_example(case) for case in cases]
    logit_examples = [example for example in examples if _has_intact_boundaries(example.case)]
    weights = fit_logit_weights(weights, ("logits", "calibration"), logit_examples)
    weights = fit_cluster_likelihood(weights, examples)
    weights = fit_posterior_weights(weights, ("posterior", "cluster.prior"), examples)
    with override_label_noise_weights(weights):
        prediction_examples = [
            collect_prediction_example(example.case) for example in logit_examples[::PREDICTION_CASE_STRIDE]
        ]
    logit_fields = ("prediction.log_probability", "prediction.probability_floor", "prediction.error_rate_ratio")
    return fit_posterior_exponent(fit_logit_weights(weights, logit_fields, prediction_examples), prediction_examples)
