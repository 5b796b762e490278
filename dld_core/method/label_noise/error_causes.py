"""Score the causes of a wrong label: an independent flip, a mislabeled cluster, or an out-of-distribution sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from dld_core.base.backbone_info import BackboneInfo
from dld_core.method.arrays import ErrorCauses, Labels, SparseClassScores
from dld_core.method.detector_weights import DetectorWeights
from dld_core.method.label_noise.class_overlap import compute_overlap_mask, find_overlapping_classes
from dld_core.method.label_noise.cluster_errors import NO_CLUSTER_LOG_ODDS, compute_cluster_log_odds, score_clusters
from dld_core.method.label_noise.flip_posterior import compute_flip_posterior
from dld_core.method.label_noise.refinement import RefinedLogits
from dld_core.method.ood.class_similarity import compute_class_similarity, select_exemplars
from dld_core.method.ood.detector import compute_ood_inputs, compute_ood_log_odds
from dld_core.method.ood.style import compute_style


def estimate_error_causes(
    feature_views: Mapping[str, np.ndarray],
    x: Tensor,
    refined: RefinedLogits,
    duplicate_group: np.ndarray,
    labels: Labels,
    seed: int,
    weights: DetectorWeights,
    backbone: BackboneInfo | None = None,
    novel_class_log_odds: np.ndarray | float = -np.inf,
    device: str = "cpu",
) -> tuple[SparseClassScores, ErrorCauses]:
    """Return the flip posterior of the refined logits, and the other error causes.

    `x` holds the scaled features of the weak view.
    """
    features = feature_views["weak"]
    style_views = [feature_views[name] for name in ("weak", "strong") if name in feature_views]
    class_logits = refined.class_logits
    observations = labels.count_groups_once(duplicate_group)
    overlapping_pairs = find_overlapping_classes(refined.initial_prediction, class_logits.top_class, observations)
    flip_posterior = compute_flip_posterior(class_logits, overlapping_pairs, observations)
    predicted_class = flip_posterior.top_class

    # An exemplar has a label that is verified or predicted to be correct, and is the first of its duplicate group.
    is_trusted = (predicted_class == labels.given) | (labels.verified >= 0)
    is_eligible = observations.is_voter & is_trusted
    exemplars = select_exemplars(features, np.where(is_eligible, labels.current, -1), labels.n_classes, seed, device)
    similarity = compute_class_similarity(exemplars, features, class_logits.classes, duplicate_group, device)
    ood_inputs = compute_ood_inputs(
        features, exemplars, similarity, flip_posterior, labels, duplicate_group, backbone, device
    )
    ood_log_odds, non_photo_fraction = compute_ood_log_odds(ood_inputs, weights, novel_class_log_odds)

    corrected_labels = replace(labels, given=np.where(labels.given >= 0, predicted_class, -1))
    clusters = score_clusters(x, corrected_labels, duplicate_group, seed, device)
    has_cluster_label = corrected_labels.current == labels.given  # a flipped sample is clustered under another label
    is_overlapping = compute_overlap_mask(overlapping_pairs, labels.given, clusters.alternative_class[:, None])[:, 0]
    cluster_log_odds = compute_cluster_log_odds(clusters, is_overlapping, observations.is_voter)

    error_causes = ErrorCauses(
        ood_log_odds=ood_log_odds,
        ood_score=ood_inputs.ood_score,
        cluster_error_log_odds=np.where(has_cluster_label, cluster_log_odds, NO_CLUSTER_LOG_ODDS).astype(np.float32),
        alternative_class=clusters.alternative_class,
        cluster_id=np.where(has_cluster_label, clusters.cluster_id, -1),
        style=compute_style(style_views, exemplars, predicted_class, labels.is_neighbor_candidate),
        overlapping_class_pairs=overlapping_pairs,
        exemplars=exemplars,
        non_photo_fraction=non_photo_fraction,
        duplicate_group=duplicate_group,
    )
    return flip_posterior, error_causes
