"""Detect clusters of similar samples that share a wrong label, which leave-one-out scores cannot reveal.

Each class is split by k-means, and each cluster is scored by a ridge regression that is fitted without it.
"""

from statistics import median_high
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from dld_core.method import hyperparameters
from dld_core.method.arrays import Labels, encode_one_hot, group_indices_by_value, iter_row_chunks
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights
from dld_core.method.label_noise.ridge import KernelRidge

NO_CLUSTER_LOG_ODDS = -30.0  # for a sample in no cluster
K_MEANS_ITERATIONS = 10
EM_ITERATIONS = 10


class ClusterScores(NamedTuple):
    """For each sample, the scores of its cluster."""

    margin: np.ndarray  # (n,) by which another class leads, averaged over `CLUSTER_COUNTS`; NaN in no cluster
    alternative_class: np.ndarray  # (n,) the highest-scoring other class when the cluster is left out
    cluster_id: np.ndarray  # (n,) in the clustering with the median count, which reviewers see; -1 in a small class


def score_clusters(
    x: Tensor, corrected_labels: Labels, duplicate_group: np.ndarray, seed: int, device: str = "cpu"
) -> ClusterScores:
    """Cluster and score the scaled features `x`. In `corrected_labels`, independent flips are already corrected."""
    rng = np.random.default_rng(seed)
    margin = np.full(len(x), np.nan, np.float32)
    alternative_class = corrected_labels.current.clip(0)
    cluster_id = np.full(len(x), -1)
    ridge = KernelRidge(
        x,
        corrected_labels,
        duplicate_group,
        seed,
        landmark_count=hyperparameters.COARSE_LANDMARK_COUNT,
        max_samples=hyperparameters.MAX_CLUSTERED_SAMPLES,
        device=device,
    )
    ridge.fit(encode_one_hot(corrected_labels.current))
    displayed_count = median_high(hyperparameters.CLUSTER_COUNTS)
    is_empty_class = torch.from_numpy(corrected_labels.class_sizes == 0)
    for label, members in group_indices_by_value(corrected_labels.current):
        is_fitted = (ridge.fitted_index[members] >= 0) & (duplicate_group[members] == members)
        fitted_members = members[is_fitted]
        if len(fitted_members) < displayed_count:
            continue
        margin[members] = 0
        for cluster_count in hyperparameters.CLUSTER_COUNTS:
            centers = _fit_k_means(x[fitted_members], cluster_count, rng)
            chunks = iter_row_chunks(len(members), x.shape[1])
            assignment = np.concatenate([_assign_to_centers(x[members[rows]], centers) for rows in chunks])
            scores = torch.zeros(len(centers), corrected_labels.n_classes)
            for cluster, rows in group_indices_by_value(assignment[is_fitted]):
                scores[cluster] = ridge.predict_leave_group_out(ridge.fitted_index[fitted_members[rows]]).mean(0)
            label_score = scores[:, label].clone()
            scores[:, is_empty_class] = scores[:, label] = -1
            best_other = scores.max(1)
            cluster_margin = (best_other.values - label_score).numpy()
            margin[members] += cluster_margin[assignment] / len(hyperparameters.CLUSTER_COUNTS)
            if cluster_count == displayed_count:
                alternative_class[members] = best_other.indices.numpy()[assignment]
                cluster_id[members] = label * cluster_count + assignment
    return ClusterScores(margin, alternative_class, cluster_id)


def compute_cluster_log_odds(clusters: ClusterScores, is_overlapping: np.ndarray, is_fitted: np.ndarray) -> np.ndarray:
    """Return the (n,) log-odds that each sample's cluster is mislabeled.

    The prevalence of mislabeled clusters is estimated by EM on the samples `is_fitted`; a cluster is one observation.
    `is_overlapping` marks the samples whose label overlaps the alternative class, where a margin is no evidence.
    """
    weights = get_label_noise_weights().cluster
    is_fitted = is_fitted & (clusters.cluster_id >= 0)
    margin = center_margin(clusters.margin, is_fitted)
    log_likelihood_ratio = weights.intercept + weights.margin * np.where(is_overlapping, margin.clip(max=0), margin)
    fitted_log_ratio = log_likelihood_ratio[is_fitted]
    cluster_count = np.count_nonzero(np.bincount(clusters.cluster_id[is_fitted]))
    prevalence, prior_count = weights.prior_prevalence, weights.prior_cluster_count
    for _ in range(EM_ITERATIONS if cluster_count else 0):
        mislabeled_count = cluster_count * expit(fitted_log_ratio + logit(prevalence)).mean()
        prevalence = (weights.prior_prevalence * prior_count + mislabeled_count) / (prior_count + cluster_count)
    log_odds = (log_likelihood_ratio + logit(prevalence)).clip(max=hyperparameters.MAX_CLUSTER_ERROR_LOG_ODDS)
    return np.nan_to_num(log_odds, nan=NO_CLUSTER_LOG_ODDS)


def center_margin(margin: np.ndarray, is_fitted: np.ndarray) -> np.ndarray:
    """Subtract a positive median. Most clusters are correct, so it comes from classes with many distinct subclasses."""
    return margin - (max(np.median(margin[is_fitted]), 0) if is_fitted.any() else 0)


def _fit_k_means(x: Tensor, cluster_count: int, rng: np.random.Generator) -> Tensor:
    """Return the centers. This uses torch, as SciPy threads contend with torch threads, doubling the time."""
    centers = x[rng.permutation(len(x))[:cluster_count]]
    for _ in range(K_MEANS_ITERATIONS):
        membership = (_assign_to_centers(x, centers) == torch.arange(len(centers))[:, None]).float()
        sizes = membership.sum(1, keepdim=True)
        centers = torch.where(sizes > 0, membership @ x / sizes, centers)
    return centers


def _assign_to_centers(x: Tensor, centers: Tensor) -> Tensor:
    """Return the index of the nearest center for each row of `x`."""
    return torch.addmm(centers.square().sum(1), x, centers.T, alpha=-2).argmin(1)
