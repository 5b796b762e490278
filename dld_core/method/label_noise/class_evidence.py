"""Out-of-sample evidence for each sample's candidate classes, and the class logits that follow from it.

A sample's label, or its duplicate group's, never supports itself.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from dld_core.method import hyperparameters
from dld_core.method.arrays import Labels, SparseClassScores, iter_row_chunks
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights
from dld_core.method.label_noise.logit_calibration import ErrorStatistics, calibrate_logits, compute_error_statistics
from dld_core.method.label_noise.ridge import KernelRidge
from dld_core.method.neighbors.bursts import find_majority_labels
from dld_core.method.neighbors.knn_voting import NeighborVote
from dld_core.method.ood.class_similarity import compute_class_similarity, compute_similarity_ratio, select_exemplars

EMPTY_CLASS_LOGIT = -30.0
GIVEN_LABEL_BONUS = 1e4  # added to the given label's score during top-k selection, so that it is column 0
WORKING_COLUMNS = 400  # the estimators' memory per row beyond their scores, which sizes the chunks


class ClassEvidence(NamedTuple):
    """Each array is (n, m), for the m candidate classes. Column 0 is the given label, where there is one."""

    classes: np.ndarray
    ridge_score: np.ndarray
    vote: np.ndarray  # the class's fraction of the similarity-weighted neighbor vote
    log_class_size: np.ndarray  # the other scores are biased toward large classes
    fixed_logit: np.ndarray  # for an empty class, and for the majority label of the sample's duplicate group
    error_statistics: ErrorStatistics


def collect_class_evidence(
    ridge: KernelRidge, vote: NeighborVote, targets: SparseClassScores, labels: Labels
) -> ClassEvidence:
    """Fit to the one-hot `targets`, and return the scores of the given label and of the top other classes."""
    ridge.fit(targets)
    shape = (len(labels.given), min(labels.n_classes, hyperparameters.CANDIDATE_COUNT))
    classes = np.empty(shape, np.int64)
    ridge_score, vote_fraction, fixed_logit = np.empty((3, *shape), np.float32)
    empty_class_logit = torch.from_numpy(EMPTY_CLASS_LOGIT * (labels.class_sizes == 0)).float()
    # A group has one true class. Its members' agreement proves nothing, but their disagreement proves an error.
    majority_label, count_ratio = map(torch.from_numpy, find_majority_labels(ridge.duplicate_group, labels))
    majority_logit = float(logit(hyperparameters.GROUP_CONFIDENCE)) * count_ratio.log()
    for rows in iter_row_chunks(shape[0], labels.n_classes + WORKING_COLUMNS):
        scores, votes = ridge(rows), vote(targets, rows)
        fixed = empty_class_logit.expand_as(scores).scatter_add(
            1, majority_label[rows, None], majority_logit[rows, None]
        )
        given = torch.from_numpy(labels.given[rows, None])
        bonus = GIVEN_LABEL_BONUS * (given >= 0).float()
        candidates = (scores + votes + fixed).scatter_add_(1, given.clamp(min=0), bonus).topk(shape[1]).indices
        classes[rows] = candidates.numpy()
        for output, dense in ((ridge_score, scores), (vote_fraction, votes), (fixed_logit, fixed)):
            output[rows] = dense.gather(1, candidates).numpy()
    class_sizes = np.bincount(targets.top_class[labels.is_voter], minlength=labels.n_classes)
    log_class_size = np.log1p(class_sizes, dtype=np.float32)[classes]
    statistics = compute_error_statistics(
        classes, ridge_score, vote_fraction, labels.count_groups_once(ridge.duplicate_group)
    )
    return ClassEvidence(classes, ridge_score, vote_fraction, log_class_size, fixed_logit, statistics)


def compute_class_logits(
    evidence: ClassEvidence, nearest_ratio: np.ndarray | None = None, is_calibrated: bool = True
) -> SparseClassScores:
    """Return the weighted sum of the terms. A logarithm separates a low score from zero.

    `nearest_ratio` is the result of `compute_nearest_ratio`, which only the last round has.
    """
    weights = get_label_noise_weights().logits
    logits = weights.ridge * evidence.ridge_score + weights.log_class_size * evidence.log_class_size
    logits += weights.log_vote * np.log(evidence.vote + weights.vote_floor)
    if nearest_ratio is not None:
        logits += weights.log_nearest * np.log(nearest_ratio + weights.nearest_floor)
    if is_calibrated:
        logits = calibrate_logits(logits, evidence.error_statistics)
    return SparseClassScores(evidence.classes, logits + evidence.fixed_logit)


def compute_nearest_ratio(
    x: Tensor,
    exemplar_classes: np.ndarray,
    candidates: np.ndarray,
    n_classes: int,
    duplicate_group: np.ndarray,
    seed: int,
    device: str,
) -> np.ndarray:
    """Return the (n, m) mean cosine to each candidate class's nearest exemplars, over the median of that class.

    Unlike the vote, it measures how far a class is even if none of the sample's neighbors belongs to it.
    `exemplar_classes` is -1 for the samples that must not be exemplars.
    """
    features = x.numpy()
    exemplars = select_exemplars(features, exemplar_classes, n_classes, seed, device, _average_nearest)
    similarity = compute_class_similarity(exemplars, features, candidates, duplicate_group, device, _average_nearest)
    return compute_similarity_ratio(exemplars, similarity, candidates)


def _average_nearest(cosines: Tensor) -> Tensor:
    """Return the mean of each row's `NEAREST_EXEMPLAR_COUNT` largest values."""
    return cosines.topk(hyperparameters.NEAREST_EXEMPLAR_COUNT, sorted=False).values.mean(1).cpu()
