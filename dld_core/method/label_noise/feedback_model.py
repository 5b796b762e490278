"""Turn the error causes and the reviewers' decisions into suggestions and a review order. This needs no torch.

A sample is out-of-distribution (OOD), or its label was flipped, or its whole cluster is mislabeled, or its label is
correct. Decisions update the log-odds of each cause by a Bayesian logistic regression. The review queue is no random
sample, but it selects on the inputs of those regressions, so it does not bias them.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from dld_core.base.settings import Settings
from dld_core.method import hyperparameters
from dld_core.method.arrays import (
    CLEAN,
    HARD,
    NOISY,
    OOD_LABEL,
    ErrorCauses,
    Labels,
    PreCorrection,
    RankedSuggestions,
    SparseClassScores,
    group_indices_by_value,
)
from dld_core.method.issue_detectors import (
    LABEL_ERROR_DETECTORS,
    MISLABELED_CLUSTER,
    NON_PHOTO,
    OFF_TOPIC,
    WRONG_LABEL,
    select_suspected_issue,
    split_ood_probability,
)
from dld_core.method.label_noise.bayesian_logistic import fit_bayesian_logistic

EPSILON = 1e-30  # keeps logarithms and quotients finite
UNLABELED_PRIORITY = 0.5


class FeedbackModel:
    """Suggestions that depend on the set of decisions, but not on their order or on a sample's own decision.

    Column 0 of `flip_posterior` is the given label. `fixed_partition` replaces the partition by the posterior.
    """

    def __init__(
        self,
        flip_posterior: SparseClassScores,
        error_causes: ErrorCauses,
        given: np.ndarray,
        fixed_partition: np.ndarray | None = None,
    ) -> None:
        self.flip_posterior = flip_posterior
        self.error_causes = error_causes
        self.given = given
        self.fixed_partition = fixed_partition
        self.is_labeled = given >= 0
        is_other_class = flip_posterior.classes != given[:, None]  # includes column 0 of an unlabeled sample
        flip_probability = (flip_posterior.values * is_other_class).sum(1, dtype=np.float64) + EPSILON
        keep_probability = (flip_posterior.values * ~is_other_class).sum(1, dtype=np.float64) + EPSILON
        self.flip_log_odds = np.log(flip_probability) - np.log(keep_probability)
        # (n, m) the distribution of the true class, given a flip
        self.flip_destination = (flip_posterior.values * is_other_class / flip_probability[:, None]).astype(np.float32)

    @cached_property
    def style(self) -> np.ndarray:
        """`error_causes.style` in float32, which multiplies much faster than the stored float16."""
        return self.error_causes.style.astype(np.float32)

    @cached_property
    def shared_group(self) -> np.ndarray | None:
        """(n,) an id for each duplicate group and given label; -1 if unlabeled. None in runs of format 2."""
        if (duplicate_group := self.error_causes.duplicate_group) is None:
            return None
        pair_codes = duplicate_group.astype(np.int64) * (self.given.max() + 2) + self.given + 1
        return np.where(self.is_labeled, np.unique(pair_codes, return_inverse=True)[1], -1)

    def rank_suggestions(self, labels: Labels, accepted_issue_types: Collection[str] = ()) -> RankedSuggestions:
        """Compute every sample's suggestion and priority, given the decisions in `labels.verified`.

        The issue types whose keys are in `accepted_issue_types` are no errors in this dataset.
        """
        verified, cluster_id = labels.verified, self.error_causes.cluster_id
        is_kept, is_excluded = (verified >= 0) & labels.is_training, verified == OOD_LABEL
        is_counted, group_decision = self._resolve_group_decisions(np.where(is_kept | is_excluded, verified, -1))
        kept = np.flatnonzero(is_kept & is_counted)
        decided = kept[self.is_labeled[kept]]
        is_wrong = verified[decided] != self.given[decided]

        ood_probability = expit(self._update_ood_log_odds(kept, np.flatnonzero(is_excluded & is_counted)))
        cluster_odds = np.exp(self._update_cluster_log_odds(decided, is_wrong)) * self.is_labeled
        # Flips are independent, so errors that no cluster explains only shift and scale their log-odds.
        flip_odds = np.exp(
            _recalibrate(self.flip_log_odds, hyperparameters.FLIP_PRIOR_STDS, decided, is_wrong, cluster_odds[decided])
        )
        alternative_class = self._update_alternative_classes(
            decided[is_wrong], verified, cluster_odds / (cluster_odds + flip_odds)
        )

        # A decision on one member of a duplicate group overrides the scores of the other members.
        certainty = hyperparameters.GROUP_CONFIDENCE
        is_overridden = group_decision != -1
        ood_probability[is_overridden] *= 1 - certainty
        ood_probability[group_decision == OOD_LABEL] += certainty
        is_group_relabeled = (group_decision >= 0) & (group_decision != self.given)
        alternative_class[is_group_relabeled] = group_decision[is_group_relabeled]
        has_group_class = group_decision >= 0
        flip_odds[has_group_class] = 0
        cluster_odds[has_group_class] = 0
        cluster_odds[is_group_relabeled] = certainty / (1 - certainty)

        off_topic_probability, non_photo_probability = split_ood_probability(
            ood_probability, self.error_causes.non_photo_fraction, accepted_issue_types
        )
        ood_probability = off_topic_probability + non_photo_probability
        normalizer = (1 + flip_odds + cluster_odds) / (1 - ood_probability).clip(EPSILON)
        flip_probability, cluster_probability = flip_odds / normalizer, cluster_odds / normalizer
        posterior = self._build_posterior(1 / normalizer, flip_probability, cluster_probability, alternative_class)

        # An OOD sample keeps its given label, as any other would be equally wrong.
        is_ood = ood_probability > np.maximum(posterior.values.max(1), hyperparameters.EXCLUSION_THRESHOLD)
        suggested = np.where(is_ood, self.given, posterior.top_class)
        confidence = np.where(is_ood, ood_probability, posterior.get_class_values(suggested)).clip(0, 1)
        error_probability = ood_probability + (flip_odds + cluster_odds) / normalizer
        error_probability = np.where(self.is_labeled, error_probability, 1).clip(0, 1)
        partition = self.fixed_partition
        if partition is None:
            partition = compute_partition(confidence, error_probability, self.is_labeled)
        issue_scores = np.zeros((len(verified), len(LABEL_ERROR_DETECTORS)), np.float32)
        issue_scores[:, WRONG_LABEL.index] = flip_probability * self.is_labeled
        issue_scores[:, MISLABELED_CLUSTER.index] = cluster_probability
        issue_scores[:, OFF_TOPIC.index] = off_topic_probability
        issue_scores[:, NON_PHOTO.index] = non_photo_probability
        is_relabeled = self.is_labeled & (suggested != self.given)
        undecided_cluster_probability = np.where(verified == -1, cluster_probability, 0)
        return RankedSuggestions(
            posterior,
            suggested,
            confidence,
            error_probability,
            is_ood=is_ood,
            partition=partition,
            suspect_cluster=_find_suspect_clusters(cluster_id, cluster_probability + ood_probability),
            priority=_compute_priority(error_probability, self.is_labeled, cluster_id, undecided_cluster_probability),
            flip_posterior=self.flip_posterior,
            issue_scores=issue_scores,
            suspected_issue=select_suspected_issue(
                issue_scores, is_ood, is_relabeled, hyperparameters.MAX_CLEAN_ERROR_PROBABILITY
            ),
        )

    def _resolve_group_decisions(self, verified: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (n,) whether each decision counts as an observation, and the decision that each sample inherits.

        Equal decisions within a duplicate group and a given label count once. If they are all equal, the undecided
        labeled members inherit that decision. Every other sample has -1.
        """
        is_counted = np.ones(len(verified), bool)
        inherited = np.full(len(verified), -1)
        if self.shared_group is None:
            return is_counted, inherited
        decided = np.flatnonzero((verified != -1) & (self.shared_group >= 0))
        pairs = np.stack([self.shared_group[decided], verified[decided]])
        (groups, decisions), first_positions = np.unique(pairs, axis=1, return_index=True)
        is_counted[np.delete(decided, first_positions)] = False
        decision_by_group = np.full(self.shared_group.max() + 2, -1)  # the last entry is for the group -1
        is_unanimous = np.bincount(groups)[groups] == 1
        decision_by_group[groups[is_unanimous]] = decisions[is_unanimous]
        return is_counted, np.where(verified == -1, decision_by_group[self.shared_group], inherited)

    def _update_ood_log_odds(self, kept: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """Return (n,) log-odds. A decision generalizes to samples of a similar style, in any class."""
        prior = self.error_causes.ood_log_odds.astype(np.float64)
        decided = np.concatenate([kept, excluded])
        if not len(decided):
            return prior
        calibration = _build_calibration_design(prior, hyperparameters.OOD_PRIOR_STDS)
        design = np.hstack([calibration[decided], hyperparameters.OOD_STYLE_PRIOR_STD * self.style[decided]])
        is_excluded = np.arange(len(decided)) >= len(kept)
        weights, leave_one_out = fit_bayesian_logistic(design, prior[decided], is_excluded)
        style_weights = (hyperparameters.OOD_STYLE_PRIOR_STD * weights[2:]).astype(np.float32)
        log_odds = prior + calibration @ weights[:2] + self.style @ style_weights
        log_odds[decided] = leave_one_out
        return log_odds

    def _update_cluster_log_odds(self, decided: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
        """Return (n,) log-odds. A decision that no flip explains generalizes to the same label and a similar style."""
        flip_odds = np.exp(self.flip_log_odds)
        prior = self.error_causes.cluster_error_log_odds.astype(np.float64)
        prior = _recalibrate(prior, hyperparameters.CLUSTER_PRIOR_STDS, decided, is_wrong, flip_odds[decided])
        prior = prior.clip(max=hyperparameters.MAX_CLUSTER_ERROR_LOG_ODDS)
        log_odds = prior.copy()
        style_std = hyperparameters.CLUSTER_STYLE_PRIOR_STD
        for label, positions in group_indices_by_value(self.given[decided]):
            decided_members = decided[positions]
            design = np.hstack([np.ones((len(positions), 1)), style_std * self.style[decided_members]])
            weights, leave_one_out = fit_bayesian_logistic(
                design, prior[decided_members], is_wrong[positions], flip_odds[decided_members]
            )
            members = np.flatnonzero(self.given == label)
            log_odds[members] += weights[0] + self.style[members] @ (style_std * weights[1:]).astype(np.float32)
            log_odds[decided_members] = leave_one_out
        return log_odds

    def _update_alternative_classes(
        self, relabeled: np.ndarray, verified: np.ndarray, cluster_responsibility: np.ndarray
    ) -> np.ndarray:
        """Return the (n,) alternative classes, replaced in each cluster by the class that reviewers chose there.

        `cluster_responsibility` is (n,) P(the cluster caused the error | the label is wrong).
        """
        alternative_class = self.error_causes.alternative_class.copy()
        cluster_id = self.error_causes.cluster_id
        for cluster, positions in group_indices_by_value(cluster_id[relabeled]):
            members = relabeled[positions]
            votes = np.bincount(verified[members], cluster_responsibility[members])
            has_disagreement = (verified[members] != alternative_class[members]).any()
            if has_disagreement and votes.any():
                alternative_class[(cluster_id == cluster) & (verified == -1)] = votes.argmax()
        return alternative_class

    def _build_posterior(
        self,
        correct_probability: np.ndarray,
        flip_probability: np.ndarray,
        cluster_probability: np.ndarray,
        alternative_class: np.ndarray,
    ) -> SparseClassScores:
        """Append the alternative class to the candidates. A repeated class has its value in its first column."""
        classes = np.hstack([self.flip_posterior.classes, alternative_class[:, None]])
        values = np.pad(self.flip_destination * flip_probability[:, None], ((0, 0), (0, 1)))
        values[:, 0] += correct_probability
        alternative_column = (classes == alternative_class[:, None]).argmax(1)
        values[np.arange(len(classes)), alternative_column] += cluster_probability
        return SparseClassScores(classes, values.astype(np.float32))


def _build_calibration_design(log_odds: np.ndarray, prior_stds: tuple[float, float]) -> np.ndarray:
    """Return the (n, 2) regressors that shift and scale `log_odds`, each times its prior standard deviation."""
    clipped = log_odds.clip(*hyperparameters.CALIBRATION_LOG_ODDS_RANGE)
    return np.stack([np.ones(len(log_odds)), clipped], axis=1) * prior_stds


def _recalibrate(
    prior: np.ndarray,
    prior_stds: tuple[float, float],
    decided: np.ndarray,
    is_wrong: np.ndarray,
    competing_odds: np.ndarray,
) -> np.ndarray:
    """Shift and scale the (n,) log-odds `prior` to fit the outcomes `is_wrong` of the samples `decided`."""
    if not len(decided):
        return prior
    design = _build_calibration_design(prior, prior_stds)
    weights, _ = fit_bayesian_logistic(design[decided], prior[decided], is_wrong, competing_odds)
    weights[1] = max(weights[1], (hyperparameters.MIN_CALIBRATION_SLOPE - 1) / prior_stds[1])
    return prior + design @ weights


def compute_partition(confidence: np.ndarray, error_probability: np.ndarray, is_labeled: np.ndarray) -> np.ndarray:
    """Return (n,) CLEAN for a low error probability, NOISY for a confident change, and HARD otherwise."""
    is_clean = error_probability < hyperparameters.MAX_CLEAN_ERROR_PROBABILITY
    is_noisy = (confidence >= hyperparameters.MIN_NOISY_CONFIDENCE) & (error_probability > 0.5) & is_labeled
    return np.select([is_clean, is_noisy], [CLEAN, NOISY], HARD).astype(np.int8)


def _find_suspect_clusters(cluster_id: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return (n,) the cluster id of the samples with a high `probability`, where a cluster has enough; else -1."""
    is_suspect = (cluster_id >= 0) & (probability >= hyperparameters.MAX_CLEAN_ERROR_PROBABILITY)
    suspect_counts = np.bincount(cluster_id[is_suspect], minlength=cluster_id.max() + 2)
    is_reported = is_suspect & (suspect_counts[cluster_id] >= hyperparameters.MIN_SUSPECT_CLUSTER_SIZE)
    return np.where(is_reported, cluster_id, -1)


def _compute_priority(
    error_probability: np.ndarray, is_labeled: np.ndarray, cluster_id: np.ndarray, cluster_probability: np.ndarray
) -> np.ndarray:
    """Return the error probability plus, for one sample of each uncertain cluster, the errors that it would resolve."""
    priority = np.where(is_labeled, error_probability, UNLABELED_PRIORITY)
    is_uncertain = (cluster_id >= 0) & (cluster_probability >= hyperparameters.MAX_CLEAN_ERROR_PROBABILITY)
    information_gain = np.where(is_uncertain, np.minimum(cluster_probability, 1 - error_probability), 0)
    for _, members in group_indices_by_value(np.where(information_gain > 0, cluster_id, -1)):
        # The upper quartile is likely to be wrong if the cluster is, and more typical of it than the maximum.
        representative = members[np.argsort(-cluster_probability[members], kind="stable")[len(members) // 4]]
        resolved_errors = information_gain[members].sum() - information_gain[representative]
        priority[representative] += resolved_errors
    return priority


def apply_decisions(suggestions: RankedSuggestions, given: np.ndarray, verified: np.ndarray) -> RankedSuggestions:
    """Return a copy of `suggestions` in which each decision in `verified` replaces its sample's suggestion."""
    is_decided = verified != -1
    is_excluded = verified == OOD_LABEL
    is_wrong = verified != given
    return replace(
        suggestions,
        suggested=np.select([is_excluded, is_decided], [given, verified], suggestions.suggested),
        confidence=np.where(is_decided, 1.0, suggestions.confidence),
        error_probability=np.where(is_decided, is_wrong, suggestions.error_probability),
        is_ood=np.where(is_decided, is_excluded, suggestions.is_ood),
        partition=np.where(is_decided, np.where(is_wrong, NOISY, CLEAN), suggestions.partition).astype(np.int8),
    )


def get_fixed_partition(precorrection: PreCorrection, settings: Settings) -> np.ndarray | None:
    """Return the partition of the published rule, which depends on neither DLD nor decisions; None for other rules."""
    return precorrection.partition if settings.precorrection == "published" else None
