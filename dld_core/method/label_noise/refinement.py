"""Iterative label refinement: each round scores the samples with the corrected labels of the previous round."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dld_core.base.progress import PRECORRECTION, Progress
from dld_core.method import hyperparameters
from dld_core.method.arrays import Labels, NeighborGraph, SparseClassScores, encode_one_hot
from dld_core.method.label_noise.class_evidence import (
    ClassEvidence,
    collect_class_evidence,
    compute_class_logits,
    compute_nearest_ratio,
)
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights
from dld_core.method.label_noise.noise_model import NoiseFit, fit_noise_model
from dld_core.method.label_noise.ridge import KernelRidge
from dld_core.method.neighbors.knn_voting import NeighborVote


class RefinedLogits(NamedTuple):
    """The result of refinement."""

    class_logits: SparseClassScores  # out-of-sample, for each sample's candidate classes
    initial_prediction: np.ndarray  # (n,) the top class of the first round, before any label was corrected


class RefinedEvidence(NamedTuple):
    """The inputs of the final logits."""

    evidence: ClassEvidence  # of the last round
    nearest_ratio: np.ndarray  # (n, m) see `compute_nearest_ratio`
    initial_prediction: np.ndarray  # as in `RefinedLogits`

    def compute_logits(self) -> RefinedLogits:
        """Apply the fitted weights."""
        return RefinedLogits(compute_class_logits(self.evidence, self.nearest_ratio), self.initial_prediction)


class RoundsResult(NamedTuple):
    """The result of `correct_labels`."""

    evidence: ClassEvidence  # of the last round
    noise_fit: NoiseFit  # of the last round
    corrected_labels: np.ndarray  # (n,) after the last round
    initial_prediction: np.ndarray


def refine_evidence(
    x: Tensor,
    graph: NeighborGraph,
    duplicate_group: np.ndarray,
    labels: Labels,
    seed: int,
    progress: Progress,
    device: str = "cpu",
) -> RefinedEvidence:
    """Run the rounds on the scaled features `x`, and compare each sample with those whose label they confirm."""
    result = correct_labels(KernelRidge(x, labels, duplicate_group, seed, device=device), graph, labels, seed, progress)
    is_trusted = labels.count_groups_once(duplicate_group).is_voter & (result.corrected_labels == labels.current)
    exemplar_classes = np.where(is_trusted, labels.current, -1)
    nearest_ratio = compute_nearest_ratio(
        x, exemplar_classes, result.evidence.classes, labels.n_classes, duplicate_group, seed, device
    )
    return RefinedEvidence(result.evidence, nearest_ratio, result.initial_prediction)


def correct_labels(
    ridge: KernelRidge, graph: NeighborGraph, labels: Labels, seed: int, progress: Progress
) -> RoundsResult:
    """Run the rounds. At a high noise rate, also try a strongly regularized start."""
    round_count, duplicate_group = hyperparameters.ROUND_COUNT, ridge.duplicate_group
    completed_rounds = count()

    def report_progress() -> None:
        progress(PRECORRECTION, next(completed_rounds), 2 * round_count)

    def build_vote(inverse_temperature: float) -> NeighborVote:
        return NeighborVote(graph, duplicate_group, labels.is_voter, inverse_temperature, labels.n_classes)

    local_vote = build_vote(hyperparameters.LOCAL_VOTE_INVERSE_TEMPERATURE)
    result = _run_rounds(ridge, local_vote, labels, labels.current, round_count, report_progress)

    class_sizes = labels.count_groups_once(duplicate_group).class_sizes
    fitted_fraction = min(1, hyperparameters.MAX_RIDGE_SAMPLES / class_sizes.sum())
    penalty = hyperparameters.SMOOTH_PENALTY * float(np.median(class_sizes[class_sizes > 0])) * fitted_fraction
    if result.noise_fit.noise_rate <= hyperparameters.MIN_SMOOTH_START_NOISE_RATE or penalty <= ridge.penalty:
        return result

    # A smooth start cannot fit a region in which one wrong label is the majority. It underfits a multimodal class,
    # but then it ends with a higher expected error rate, and is discarded.
    smooth_ridge = KernelRidge(
        ridge.x, labels, duplicate_group, seed, penalty, hyperparameters.COARSE_LANDMARK_COUNT, device=ridge.device
    )
    # Its rounds are not calibrated, which would take its disagreement with those regions for errors.
    smooth_count = round_count - round_count // 2
    start = _run_rounds(
        smooth_ridge, build_vote(0), labels, labels.current, smooth_count, report_progress, is_calibrated=False
    )
    smoothed = _run_rounds(ridge, local_vote, labels, start.corrected_labels, round_count // 2, report_progress)
    smoothed = smoothed._replace(initial_prediction=start.initial_prediction)
    return min(result, smoothed, key=lambda candidate: candidate.noise_fit.expected_error_rate)


def _run_rounds(
    ridge: KernelRidge,
    vote: NeighborVote,
    labels: Labels,
    corrected_labels: np.ndarray,
    round_count: int,
    report_progress: Callable[[], None],
    is_calibrated: bool = True,
) -> RoundsResult:
    """Run `round_count` rounds, of which the first is fitted to the (n,) `corrected_labels`."""
    observations, weights = labels.count_groups_once(ridge.duplicate_group), get_label_noise_weights()
    for round_index in range(round_count):
        report_progress()
        evidence = collect_class_evidence(ridge, vote, encode_one_hot(corrected_labels), labels)
        class_logits = compute_class_logits(evidence, is_calibrated=is_calibrated)
        class_logits.values *= weights.rounds.logit_scale
        if round_index == 0:
            initial_prediction = class_logits.top_class
        noise_fit = fit_noise_model(class_logits, observations)
        posterior = noise_fit.compute_posterior(class_logits.values, weights.posterior, weights.rounds.flip_penalty)
        predicted = SparseClassScores(evidence.classes, posterior).top_class
        corrected_labels = np.where(labels.verified >= 0, labels.verified, predicted)
    return RoundsResult(evidence, noise_fit, corrected_labels, initial_prediction)
