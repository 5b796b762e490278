"""Partition the samples into clean, noisy and hard, and compute their y_0 and y_n (slides, equations 14 and 15)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize
lazy from sklearn.mixture import GaussianMixture

from dld_core.base.backbone_info import BackboneInfo
from dld_core.base.progress import PRECORRECTION, SILENT, Progress
from dld_core.base.settings import Settings
from dld_core.method.arrays import (
    CLEAN,
    HARD,
    NOISY,
    Labels,
    NeighborGraph,
    PreCorrection,
    SparseClassScores,
    encode_one_hot,
    iter_row_chunks,
    subsample_evenly,
)
from dld_core.method.detector_weights import DetectorWeights
from dld_core.method.label_noise.error_causes import estimate_error_causes
from dld_core.method.label_noise.feedback_model import FeedbackModel
from dld_core.method.label_noise.refinement import refine_evidence
from dld_core.method.neighbors.bursts import find_observation_groups
from dld_core.method.neighbors.knn import find_neighbors
from dld_core.method.neighbors.knn_voting import NeighborVote
from dld_core.method.ood.novel_class import compute_novel_class_log_odds
from dld_core.method.view_fusion import fuse_views, select_view_fusion

MAX_VOTE_CLASSES = 10  # kept of each vote distribution
VOTE_SMOOTHING = 0.05  # the weight of a uniform distribution in each vote, which keeps the divergence finite
WORKING_COLUMNS = 200  # the votes' memory per row beyond their distributions, which sizes the chunks
MAX_MIXTURE_SAMPLES = 20_000
MIXTURE_VARIANCE_FLOOR = 1e-3  # of the total variance; many divergences are exactly 0


@dataclass
class ViewVotes:
    """The neighbor votes p_w and p_s of the weak and the strong view."""

    p_ws: SparseClassScores  # their mean
    difference: SparseClassScores  # |p_w - p_s|, normalized; 0 where the views agree
    divergence: np.ndarray  # (n,) KL(p_s || p_w)


def precorrect_labels(
    feature_views: Mapping[str, np.ndarray],
    x: Tensor,
    weak_graph: NeighborGraph,
    strong_graph: NeighborGraph | None,
    labels: Labels,
    settings: Settings,
    weights: DetectorWeights,
    progress: Progress = SILENT,
    backbone: BackboneInfo | None = None,
    known_duplicate_group: np.ndarray | None = None,
    device: str = "cpu",
) -> PreCorrection:
    """Run pre-correction. `x` holds the scaled features of the weak view, and `weak_graph` is their graph.

    The layer view is an input of the refinement alone.
    """
    features, layers = feature_views["weak"], feature_views.get("layers") if settings.metric == "cosine" else None
    duplicate_group = find_observation_groups(weak_graph, labels, known_duplicate_group)
    view_fusion, refinement_x, refinement_graph = None, x, weak_graph
    if layers is not None and (
        view_fusion := select_view_fusion(features, layers, duplicate_group, labels, settings.seed)
    ):
        refinement_x = fuse_views(view_fusion, features, layers)
        refinement_graph = find_neighbors(refinement_x, labels.is_neighbor_candidate, settings.neighbours, device)
    evidence = refine_evidence(refinement_x, refinement_graph, duplicate_group, labels, settings.seed, progress, device)
    refined = evidence.compute_logits()
    votes = compute_view_votes(weak_graph, strong_graph, duplicate_group, labels)
    novel_class_log_odds = compute_novel_class_log_odds(
        weak_graph, votes.p_ws, duplicate_group, refined.class_logits.top_class, labels
    )
    flip_posterior, error_causes = estimate_error_causes(
        feature_views,
        x,
        refined,
        duplicate_group,
        labels,
        settings.seed,
        weights,
        backbone,
        novel_class_log_odds,
        device,
    )
    suggestions = FeedbackModel(flip_posterior, error_causes, labels.given).rank_suggestions(labels)
    divergence_threshold = find_divergence_threshold(votes.divergence[labels.is_voter])

    if settings.precorrection == "published":
        posterior = votes.p_ws
        is_hard = (votes.divergence > divergence_threshold) | (labels.given < 0)
        partition = np.select([is_hard, posterior.top_class == labels.given], [HARD, CLEAN], NOISY).astype(np.int8)
    else:
        posterior, partition = flip_posterior, suggestions.partition
    y_0, y_n = _compute_diffusion_endpoints(partition, posterior, votes, labels, settings)
    progress(PRECORRECTION, 1, 1)
    return PreCorrection(
        partition=partition,
        y_0=y_0,
        y_n=y_n,
        class_logits=refined.class_logits,
        error_probability=suggestions.error_probability,
        divergence=votes.divergence,
        divergence_threshold=np.array(divergence_threshold),
        is_ood=suggestions.is_ood,
        duplicate_group=duplicate_group,
        error_causes=error_causes,
        view_fusion=view_fusion,
    )


def compute_view_votes(
    weak_graph: NeighborGraph, strong_graph: NeighborGraph | None, duplicate_group: np.ndarray, labels: Labels
) -> ViewVotes:
    """Compute the uniform neighbor vote in both views. Without `strong_graph`, p_s equals p_w."""
    sample_count, n_classes = len(duplicate_group), labels.n_classes
    weak_vote = NeighborVote(weak_graph, duplicate_group, labels.is_voter, 0, n_classes)
    strong_vote = strong_graph and NeighborVote(strong_graph, duplicate_group, labels.is_voter, 0, n_classes)
    shape = (sample_count, min(n_classes, MAX_VOTE_CLASSES))
    p_ws = SparseClassScores(np.empty(shape, np.int32), np.empty(shape, np.float32))
    difference = SparseClassScores(np.empty(shape, np.int32), np.empty(shape, np.float32))
    divergence = np.empty(sample_count, np.float32)
    targets = encode_one_hot(labels.current)
    for rows in iter_row_chunks(sample_count, n_classes + WORKING_COLUMNS):
        p_w = weak_vote(targets, rows)
        p_s = strong_vote(targets, rows) if strong_vote else p_w
        for sparse, dense in ((p_ws, p_w + p_s), (difference, (p_w - p_s).abs())):
            top = dense.topk(shape[1])
            sparse.classes[rows] = top.indices.numpy()
            sparse.values[rows] = normalize(top.values, p=1, eps=1e-4).numpy()
        p_w, p_s = ((1 - VOTE_SMOOTHING) * vote + VOTE_SMOOTHING / n_classes for vote in (p_w, p_s))
        divergence[rows] = (p_s * (p_s / p_w).log()).sum(1).clamp(min=0).numpy()
    return ViewVotes(p_ws, difference, divergence)


def find_divergence_threshold(divergence: np.ndarray) -> float:
    """Fit two Gaussians, and return the value above which the higher one is likelier; infinity if there is none."""
    values = subsample_evenly(divergence, MAX_MIXTURE_SAMPLES).astype(np.float64)
    if values.std() < 1e-6:
        return float("inf")
    variance_floor = MIXTURE_VARIANCE_FLOOR * values.var()
    # Starting from the split at the mean makes the fit deterministic.
    halves = (values[values <= values.mean()], values[values > values.mean()])
    mixture = GaussianMixture(
        n_components=2,
        covariance_type="spherical",
        reg_covar=variance_floor,
        tol=1e-4,
        max_iter=1000,
        weights_init=[len(half) / len(values) for half in halves],
        means_init=[[half.mean()] for half in halves],
        precisions_init=[1 / (half.var() + variance_floor) for half in halves],
    )
    component = mixture.fit_predict(values[:, None])
    # The wider component also wins in the far left tail, which does not count as high.
    is_high = (component == mixture.means_.argmax()) & (values > mixture.means_.min())
    return float(values[values < values[is_high].min()].max()) if is_high.any() else float("inf")


def _compute_diffusion_endpoints(
    partition: np.ndarray, posterior: SparseClassScores, votes: ViewVotes, labels: Labels, settings: Settings
) -> tuple[SparseClassScores, SparseClassScores]:
    """Return the target y_0 and the noise end y_n of each sample, by the rule `settings.precorrection`."""
    is_verified = labels.verified >= 0
    zeros = encode_one_hot(np.full(len(partition), -1))
    if settings.precorrection == "none":
        return encode_one_hot(labels.current), zeros
    if settings.precorrection == "lra":  # the sample's own label counts as one more neighbor
        own_label = encode_one_hot(labels.current)
        counts = np.hstack([own_label.values, votes.p_ws.values * settings.neighbours * ~is_verified[:, None]])
        counts /= counts.sum(1, keepdims=True).clip(1e-9)
        return SparseClassScores(np.hstack([own_label.classes, votes.p_ws.classes]), counts), zeros

    target_class = np.select([is_verified, partition == CLEAN], [labels.verified, labels.given], posterior.top_class)
    is_hard = (partition == HARD) & ~is_verified
    y_0 = _select_soft_or_one_hot(is_hard & (settings.targets == "vector"), posterior, target_class)
    y_n = _select_soft_or_one_hot(is_hard, votes.difference, np.where(target_class != labels.given, labels.given, -1))
    return y_0, y_n


def _select_soft_or_one_hot(
    is_soft: np.ndarray, distribution: SparseClassScores, classes: np.ndarray
) -> SparseClassScores:
    """Return `distribution` in the rows `is_soft`, and elsewhere one-hot `classes`, which is all zero for -1."""
    one_hot_values = (np.arange(distribution.values.shape[1]) == 0) & (classes >= 0)[:, None]
    return SparseClassScores(
        np.where(is_soft[:, None], distribution.classes, classes.clip(0)[:, None]).astype(np.int32),
        np.where(is_soft[:, None], distribution.values, one_hot_values).astype(np.float32),
    )
