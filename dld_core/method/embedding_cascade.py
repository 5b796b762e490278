"""Select the uncertain samples for the full-resolution embedding pass, and impute that pass for the others."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dld_core.base.backbone_info import BackboneInfo
from dld_core.base.settings import Settings
from dld_core.method.arrays import Labels, PreCorrection, RankedSuggestions, iter_row_chunks, subsample_evenly
from dld_core.method.curation import Curation
from dld_core.method.issue_detectors import NON_PHOTO, OFF_TOPIC
from dld_core.method.ood.class_similarity import normalize_rows


class CascadeRound(NamedTuple):
    """The budget of one round of selection."""

    max_fraction: float  # of the samples that are at full resolution by the end of the round
    min_uncertainty: float  # below which a sample is not selected


# Each round changes which samples are uncertain, so several small rounds beat one large one. The first three spend
# their whole budget, as uncertain samples are scored against the others and need exact features among them. The last
# applies to datasets that stay uncertain at low resolution.
ROUNDS = (
    CascadeRound(0.06, 0.0),
    CascadeRound(0.12, 0.0),
    CascadeRound(0.2, 0.0),
    CascadeRound(0.35, 0.003),
    CascadeRound(0.6, 0.1),
)
# A further round runs if one of these is exceeded. Tuned on CIFAR-10, TrashNet and six uncurated photo collections.
MIN_GAIN = 0.025  # expected corrected suggestions per sample that the last round embedded
MIN_FUSED_GAIN = 0.12  # replaces it where the layer view is selected, which the second pass does not improve
MAX_IMPUTED_OOD_FRACTION = 0.06  # of the expected errors: the summed OOD probability of the imputed samples
MIN_FULL_RESOLUTION_COUNT = 100  # samples, from which the imputation can be fitted
MAX_INCREMENTAL_FRACTION = 0.05  # up to this fraction of new samples, one round over them replaces `ROUNDS`
INCREMENTAL_CONTEXT_SIZE = 2000  # previous samples among which the new ones are scored in that round
MAX_IMPUTATION_PAIRS = 50_000
IMPUTATION_PENALTY = 1.0  # of the ridge regression, on unit vectors


class CascadeResult(NamedTuple):
    """Full-resolution features of all samples."""

    features: np.ndarray  # (n, d) unit vectors; exact where `is_full_resolution`, and imputed elsewhere
    is_full_resolution: np.ndarray  # (n,)


class PreviousCascade(NamedTuple):
    """The selection of a previous run on the same dataset."""

    is_unchanged: np.ndarray  # (n,) whether that run had the sample, with the same label
    is_full_resolution: np.ndarray  # (n,)


class UncertaintyEstimate(NamedTuple):
    """What pre-correction makes of the features at one point of the cascade."""

    uncertainty: np.ndarray  # (n,) 1 - confidence, or 1 for an OOD sample
    precorrection: PreCorrection
    suggestions: RankedSuggestions


def run_embedding_cascade(
    low_resolution_features: np.ndarray,
    labels: Labels,
    device: str,
    embed_full_resolution: Callable[[np.ndarray], np.ndarray],
    previous: PreviousCascade | None = None,
    *,
    layers: np.ndarray | None = None,
    backbone: BackboneInfo | None = None,
    low_resolution_backbone: BackboneInfo | None = None,
    on_partition: Callable[[np.ndarray], None] | None = None,
) -> CascadeResult:
    """Select samples in rounds. `embed_full_resolution` returns the features of the samples in an (n,) mask.

    `labels` must hold no decisions, so that concurrent reviewing does not change the result. Held-out samples are
    selected separately and without their labels: re-embedding only the misclassified ones would inflate test accuracy.
    `layers` is the layer view of the low-resolution pass, and `backbone` describes the full-resolution pass.
    `on_partition` receives the (n,) partition before each round.
    """
    is_training = labels.is_training
    training_labels = Labels(np.where(is_training, labels.given, -1), labels.verified, is_training, labels.n_classes)
    is_full_resolution = np.zeros(len(low_resolution_features), bool)
    # The imputation of another model's features needs more pairs, so such a cascade starts larger and runs to its end.
    stops_early = (
        not (backbone and low_resolution_backbone) or backbone.model_name == low_resolution_backbone.model_name
    )
    rounds = list(ROUNDS if stops_early else ROUNDS[1:])
    if is_training.sum() <= MIN_FULL_RESOLUTION_COUNT or (training_labels.class_sizes > 0).sum() < 2:
        is_full_resolution = ~is_full_resolution
        rounds = []
    elif previous and (previous.is_full_resolution & is_training).sum() >= MIN_FULL_RESOLUTION_COUNT:
        is_full_resolution = previous.is_full_resolution
        is_new = ~previous.is_unchanged
        if is_new.mean() <= MAX_INCREMENTAL_FRACTION:
            is_selected = _select_new_samples(
                is_new, low_resolution_features, training_labels, device, low_resolution_backbone
            )
            is_full_resolution = is_full_resolution | is_selected
            rounds = []

    def embed_and_impute(mask: np.ndarray) -> np.ndarray:
        return impute_features(low_resolution_features, mask, embed_full_resolution(mask), is_training)

    features = embed_and_impute(is_full_resolution) if is_full_resolution.any() else low_resolution_features
    if not rounds:
        return CascadeResult(features, is_full_resolution)

    initial_backbone = backbone if is_full_resolution.any() else low_resolution_backbone
    estimate = estimate_uncertainty(features, training_labels, device, initial_backbone, layers)
    if estimate.precorrection.view_fusion is None:
        layers = None  # so that later rounds do not repeat the comparison
    is_active = np.ones(len(features), bool)
    for cascade_round in rounds:
        if on_partition:
            on_partition(estimate.precorrection.partition)
        is_selected = is_active & _select_most_uncertain(
            estimate.uncertainty, is_full_resolution, is_training, cascade_round
        )
        # Near duplicates are embedded at one resolution, or their features would no longer match.
        duplicate_group = estimate.precorrection.duplicate_group
        selected_groups = duplicate_group[(is_selected | is_full_resolution) & is_training]
        is_grouped = np.isin(duplicate_group, selected_groups) & ~is_full_resolution & is_active
        if not (is_selected | is_grouped).any():
            continue
        is_full_resolution = is_full_resolution | is_selected | is_grouped
        features = embed_and_impute(is_full_resolution)
        if cascade_round is rounds[-1]:
            break
        previous_estimate, estimate = (
            estimate,
            estimate_uncertainty(features, training_labels, device, backbone, layers),
        )
        if stops_early:
            # Held-out samples continue with the training samples, and on their own, but never prolong those.
            needs_round = partial(_needs_further_round, previous_estimate, estimate, is_selected, is_full_resolution)
            if not needs_round(is_training & is_active):
                is_active &= ~is_training & needs_round(~is_training)
            if not is_active.any():
                break
    return CascadeResult(features, is_full_resolution)


def _needs_further_round(
    before: UncertaintyEstimate,
    after: UncertaintyEstimate,
    is_selected: np.ndarray,
    is_full_resolution: np.ndarray,
    subset: np.ndarray,
) -> bool:
    """Return whether the samples in the (n,) mask `subset` need another round, after one that embedded `is_selected`.

    A change to a suggestion of confidence c corrects it with probability c, and spoils it with at most 1 - c. Counting
    changes alone would include the ties, which any perturbation of the features reverses.
    """
    if not (selected_count := (is_selected & subset).sum()):
        return bool(subset.any())
    old, new = before.suggestions, after.suggestions
    is_changed = (new.suggested != old.suggested) | (new.is_ood != old.is_ood)
    gain = (2 * new.confidence[is_changed & subset] - 1).clip(0).sum() / selected_count
    if gain > (MIN_GAIN if after.precorrection.view_fusion is None else MIN_FUSED_GAIN):
        return True
    # Full resolution improves the ranking of OOD suspects even where it changes no suggestion.
    assert new.issue_scores is not None
    ood_columns = [OFF_TOPIC.index, NON_PHOTO.index]
    imputed_ood_count = new.issue_scores[subset & ~is_full_resolution][:, ood_columns].sum()
    return bool(imputed_ood_count > MAX_IMPUTED_OOD_FRACTION * max(new.error_probability[subset].sum(), 1))


def _select_most_uncertain(
    uncertainty: np.ndarray, is_full_resolution: np.ndarray, is_training: np.ndarray, cascade_round: CascadeRound
) -> np.ndarray:
    """Return the (n,) mask of one round. Training and held-out samples have separate budgets."""
    is_selected = np.zeros(len(uncertainty), bool)
    is_eligible = ~is_full_resolution & (uncertainty >= cascade_round.min_uncertainty)
    for subset, min_count in ((is_training, MIN_FULL_RESOLUTION_COUNT), (~is_training, 0)):
        budget = max(int(cascade_round.max_fraction * subset.sum()), min_count)
        remaining_budget = budget - int((is_full_resolution & subset).sum())
        if remaining_budget < min_count // 2:  # too few to measure a gain on, so they are left to the next round
            continue
        candidates = np.flatnonzero(subset & is_eligible)
        most_uncertain_first = candidates[np.argsort(-uncertainty[candidates], stable=True)]
        is_selected[most_uncertain_first[:remaining_budget]] = True
    return is_selected


def _select_new_samples(
    is_new: np.ndarray, features: np.ndarray, labels: Labels, device: str, backbone: BackboneInfo | None
) -> np.ndarray:
    """Return the (n,) mask of the new samples that the last two rounds would select, scored within a subsample."""
    is_scored = is_new | (np.random.default_rng(0).permutation(len(is_new)) < INCREMENTAL_CONTEXT_SIZE)
    scored_labels = Labels(
        labels.given[is_scored], labels.verified[is_scored], labels.is_training[is_scored], labels.n_classes
    )
    if is_new.sum() <= MIN_FULL_RESOLUTION_COUNT or (scored_labels.class_sizes > 0).sum() < 2:
        return is_new
    uncertainty = np.zeros(len(is_new))
    uncertainty[is_scored] = estimate_uncertainty(features[is_scored], scored_labels, device, backbone).uncertainty
    budget_threshold = np.quantile(uncertainty[is_new], 1 - ROUNDS[-2].max_fraction)
    return is_new & (uncertainty >= min(budget_threshold, ROUNDS[-1].min_uncertainty))


def estimate_uncertainty(
    features: np.ndarray,
    labels: Labels,
    device: str,
    backbone: BackboneInfo | None = None,
    layers: np.ndarray | None = None,
) -> UncertaintyEstimate:
    """Run pre-correction on `features`, and on the layer view `layers` if that is given.

    This uses the default settings, so that runs which differ only in their settings share their features.
    """
    feature_views = {"weak": features} if layers is None else {"weak": features, "layers": layers}
    curation = Curation(feature_views, labels, Settings(), device, backbone=backbone)
    suggestions = curation.build_feedback_model(None).rank_suggestions(labels)
    uncertainty = np.where(suggestions.is_ood, 1, 1 - suggestions.confidence).clip(0, 1)
    return UncertaintyEstimate(uncertainty, curation.precorrection, suggestions)


def impute_features(
    low_resolution: np.ndarray, is_full_resolution: np.ndarray, full_resolution: np.ndarray, is_training: np.ndarray
) -> np.ndarray:
    """Return (n, d) unit vectors: `full_resolution` in the rows `is_full_resolution`, and an estimate elsewhere.

    The estimate is a rotation of `low_resolution`, corrected by ridge regression. Regression alone would shrink each
    sample toward the mean, and so hide the outliers.
    """
    features = np.empty((len(low_resolution), full_resolution.shape[1]), np.float16)
    exact_indices = np.flatnonzero(is_full_resolution)
    if not is_full_resolution.all():
        pairs = subsample_evenly(np.flatnonzero(is_training[is_full_resolution]), MAX_IMPUTATION_PAIRS)
        x = normalize_rows(low_resolution[exact_indices[pairs]])
        y = normalize_rows(full_resolution[pairs])
        x_mean, y_mean = x.mean(0), y.mean(0)
        mapping = _fit_linear_map((x - x_mean).double(), (y - y_mean).double()).float()
        for rows in iter_row_chunks(*features.shape):
            centered = normalize_rows(low_resolution[rows]) - x_mean
            features[rows] = normalize(centered @ mapping + y_mean).numpy()
    for rows in iter_row_chunks(*full_resolution.shape):
        features[exact_indices[rows]] = normalize_rows(full_resolution[rows]).numpy()
    return features


def _fit_linear_map(x: Tensor, y: Tensor) -> Tensor:
    """Fit the matrix that maps centered `x` to centered `y`: orthogonal Procrustes, then ridge on the residual."""
    # The identity term preserves poorly determined directions, which is correct if one model made both passes.
    cross_covariance = x.T @ y + IMPUTATION_PENALTY * torch.eye(x.shape[1], y.shape[1])
    left, _, right = torch.linalg.svd(cross_covariance, full_matrices=False)
    rotation = left @ right
    gram = x.T @ x + IMPUTATION_PENALTY * torch.eye(x.shape[1])
    return rotation + torch.linalg.solve(gram, x.T @ (y - x @ rotation))
