"""Extend the suggestions of `FeedbackModel` to unlabeled samples and to classes that only reviewers use."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from dld_core.base.errors import CuratorError
from dld_core.method import hyperparameters
from dld_core.method.arrays import (
    HARD,
    MIN_CLASS_SIZE,
    OOD_LABEL,
    Labels,
    PreCorrection,
    RankedSuggestions,
    SparseClassScores,
    check_class_count,
    group_indices_by_value,
    subsample_evenly,
)
from dld_core.method.issue_detectors import MISLABELED_CLUSTER, NO_ISSUE, OFF_TOPIC
from dld_core.method.label_noise.feedback_model import UNLABELED_PRIORITY, FeedbackModel, compute_partition
from dld_core.method.labeling.acquisition import MIN_GROUP_SIMILARITY, select_queries
from dld_core.method.labeling.class_names import ClassNamePrior, ZeroShotAnswers
from dld_core.method.labeling.classifier import Examples
from dld_core.method.labeling.embedding import LabelingEmbedding, compute_max_similarity
from dld_core.method.labeling.probabilities import estimate_class_probabilities

MAX_EXAMPLE_COUNT = 3000  # of the verified labels; as many given labels are added
MIN_EXAMPLES_PER_CLASS = 10
# The total weight of a class's given labels. It is low, since a new class usually hides among them.
GIVEN_CLASS_WEIGHT = 3.0
# With this many given labels in the median class, DLD and the classifier count equally for an unlabeled sample.
EQUAL_WEIGHT_CLASS_SIZE = 50
MIN_SUGGESTION_PROBABILITY = 0.02
MAX_EXCLUSION_PROBABILITY = 0.8  # from similarity to excluded samples alone
EXCLUSION_MARGIN_WIDTH = 0.04  # in units of the cosine
QUERY_PRIORITY_RANGE = 0.1  # the selected queries rank this far above `UNLABELED_PRIORITY`, and the others below it


class LabelingModel:
    """Ranks suggestions as `feedback_model` does, or without one if there are too few labels to train DLD.

    `get_embedding` is called only if there is an unlabeled sample or a new class. An unlabeled sample inherits the
    decision on another with the same value of the (n,) `duplicate_group`.
    """

    def __init__(
        self,
        feedback_model: FeedbackModel | None,
        get_embedding: Callable[[], LabelingEmbedding],
        duplicate_group: np.ndarray | None = None,
        zero_shot_answers: ZeroShotAnswers | None = None,
    ) -> None:
        self.feedback_model = feedback_model
        self._get_embedding = get_embedding
        self._duplicate_group = duplicate_group
        self._zero_shot_answers = zero_shot_answers

    @cached_property
    def embedding(self) -> LabelingEmbedding:
        return self._get_embedding()

    @cached_property
    def _name_prior(self) -> ClassNamePrior | None:
        return ClassNamePrior(self.embedding, self._zero_shot_answers) if self._zero_shot_answers else None

    def rank_suggestions(
        self, labels: Labels, accepted_issue_types: Collection[str] = (), is_present: np.ndarray | None = None
    ) -> RankedSuggestions:
        """See `FeedbackModel.rank_suggestions`. Samples outside the (n,) mask `is_present` need no label."""
        is_unlabeled = (labels.given < 0) & (True if is_present is None else is_present)
        given_sizes = np.bincount(labels.given[labels.is_training & (labels.given >= 0)], minlength=labels.n_classes)
        new_classes = _find_new_classes(labels, given_sizes)
        if self.feedback_model:
            # It would take such a decision for an error of the whole cluster, and suggest another known class.
            is_withheld = np.isin(labels.verified, new_classes) & (labels.given >= 0)
            known_labels = replace(labels, verified=np.where(is_withheld, -1, labels.verified))
            ranked = self.feedback_model.rank_suggestions(known_labels, accepted_issue_types)
        else:
            ranked = _keep_given_labels(labels.given)
        needs_all_rows = bool(self.feedback_model) and len(new_classes) > 0
        rows = np.flatnonzero(is_unlabeled | needs_all_rows)
        if not len(rows):
            return ranked

        examples = _select_examples(labels)
        class_count = max(labels.n_classes, 1)
        posterior = estimate_class_probabilities(self.embedding, examples, rows, class_count, self._name_prior)
        if needs_all_rows:
            ranked = _add_new_classes(ranked, posterior, new_classes, labels)
        if not is_unlabeled.any():
            return ranked
        class_size = float(np.median(given_sizes)) if self.feedback_model else 0.0
        dld_weight = class_size / (class_size + EQUAL_WEIGHT_CLASS_SIZE)
        rows, posterior = rows[is_unlabeled[rows]], posterior.select_rows(is_unlabeled[rows])
        # The first labels go to typical samples, so DLD would take the atypical ones and unnamed classes for OOD.
        is_mostly_labeled = 2 * labels.is_voter.sum() >= labels.is_training.sum()
        is_ood_score_reliable = bool(self.feedback_model) and (dld_weight >= 0.5 or is_mostly_labeled)
        if not is_ood_score_reliable:
            _clear_exclusions(ranked, rows)
        ranked = _suggest_for_unlabeled(ranked, rows, posterior, dld_weight)
        if not is_ood_score_reliable:
            self._extend_exclusions(ranked, rows[labels.verified[rows] == -1], labels, examples)
        self._inherit_decisions(ranked, rows, labels.verified)
        self._prioritize_queries(ranked, rows, labels, examples)
        if is_ood_score_reliable:  # as for a labeled sample, an exclusion ranks by its probability
            ood_rows = rows[ranked.is_ood[rows]]
            ranked.priority[ood_rows] = ranked.confidence[ood_rows]
        return ranked

    def _extend_exclusions(
        self, ranked: RankedSuggestions, rows: np.ndarray, labels: Labels, examples: Examples
    ) -> None:
        """Suggest excluding those of `rows` that are closer to an excluded sample than to any example."""
        vectors = self.embedding.smoothed
        if not len(excluded := _select_excluded_rows(labels)):
            return
        similarity = compute_max_similarity(vectors[rows], vectors[excluded])
        competitor = compute_max_similarity(vectors[rows], vectors[examples.rows]).clip(MIN_GROUP_SIMILARITY)
        probability = MAX_EXCLUSION_PROBABILITY * expit((similarity - competitor) / EXCLUSION_MARGIN_WIDTH)
        is_ood = probability > hyperparameters.EXCLUSION_THRESHOLD
        ranked.posterior.values[rows] *= 1 - probability[:, None]
        ranked.confidence[rows] = np.where(is_ood, probability, (1 - probability) * ranked.confidence[rows])
        ranked.is_ood[rows] = is_ood
        ranked.suggested[rows[is_ood]] = -1
        if ranked.suspected_issue is not None:
            ranked.suspected_issue[rows[is_ood]] = OFF_TOPIC.index

    def _inherit_decisions(self, ranked: RankedSuggestions, rows: np.ndarray, verified: np.ndarray) -> None:
        """Suggest, for each undecided sample among `rows`, the decision on one of its duplicates."""
        if (groups := self._duplicate_group) is None:
            return
        decision_by_group = np.full(groups.max() + 1, -1)
        decision_by_group[groups[verified != -1]] = verified[verified != -1]
        rows = rows[(verified[rows] == -1) & (decision_by_group[groups[rows]] != -1)]
        decisions = decision_by_group[groups[rows]]
        ranked.is_ood[rows] = decisions == OOD_LABEL
        ranked.suggested[rows] = decisions.clip(min=-1)
        ranked.confidence[rows] = hyperparameters.GROUP_CONFIDENCE

    def _prioritize_queries(
        self, ranked: RankedSuggestions, rows: np.ndarray, labels: Labels, examples: Examples
    ) -> None:
        """Set the priority of the unlabeled samples `rows`, whose posteriors are sorted in descending order."""
        probabilities = ranked.posterior.values[rows]
        uncertainty = 1 - probabilities[:, 0] + probabilities[:, 1:].max(1, initial=0)  # 1 minus the margin
        ranked.priority[rows] = UNLABELED_PRIORITY * uncertainty
        is_open = (labels.verified[rows] == -1) & labels.is_training[rows] & ~ranked.is_ood[rows]
        if not is_open.any():
            return
        vectors, answered = self.embedding.smoothed, np.concatenate([examples.rows, _select_excluded_rows(labels)])
        queries = rows[is_open][select_queries(vectors[rows[is_open]], uncertainty[is_open], vectors[answered])]
        ranked.priority[queries] = UNLABELED_PRIORITY + np.linspace(QUERY_PRIORITY_RANGE, 0, len(queries), False)


def is_labeling_only(labels: Labels) -> bool:
    """Return whether there are samples to label, and too few labels to train DLD."""
    unlabeled_count, class_sizes = ((labels.given < 0) & (labels.verified == -1)).sum(), labels.class_sizes
    min_class_size = MIN_CLASS_SIZE if unlabeled_count > class_sizes.sum() else 1
    return bool(unlabeled_count and (class_sizes >= min_class_size).sum() < 2)


def check_labels_suffice(labels: Labels) -> None:
    """Raise `CuratorError` if there is neither a sample to label nor a second class to compare with."""
    if not is_labeling_only(labels):
        check_class_count(labels)
    elif len(labels.given) < 2:
        raise CuratorError("Suggesting labels needs at least two images, got 1.")


def create_neutral_precorrection(labels: Labels, duplicate_group: np.ndarray) -> PreCorrection:
    """Return the pre-correction of a data set for which `is_labeling_only` holds: every sample is hard."""
    zeros = np.zeros(len(labels.given), np.float32)
    no_scores = SparseClassScores(np.full((len(zeros), 2), -1), np.zeros((len(zeros), 2), np.float32))
    return PreCorrection(
        np.full(len(zeros), HARD, np.int8),
        y_0=no_scores,
        y_n=no_scores,
        class_logits=no_scores,
        error_probability=(labels.given < 0).astype(np.float32),
        divergence=zeros,
        divergence_threshold=np.array(0.0),
        is_ood=zeros.astype(bool),
        duplicate_group=duplicate_group,
    )


def _select_excluded_rows(labels: Labels) -> np.ndarray:
    """Return a bounded sample of the rows that reviewers excluded."""
    return subsample_evenly(np.flatnonzero(labels.verified == OOD_LABEL), MAX_EXAMPLE_COUNT)


def _clear_exclusions(ranked: RankedSuggestions, rows: np.ndarray) -> None:
    """Withdraw the suggested exclusions and the suspected issues of the unlabeled samples `rows`."""
    ranked.is_ood[rows] = False
    if ranked.issue_scores is not None and ranked.suspected_issue is not None:
        ranked.issue_scores[rows] = 0
        ranked.suspected_issue[rows] = NO_ISSUE


def _find_new_classes(labels: Labels, given_sizes: np.ndarray) -> np.ndarray:
    """Return the classes that reviewers have assigned, and that the source lacks although it has other classes."""
    is_assigned = (labels.verified >= 0) & (labels.verified != labels.given) & labels.is_training
    is_source_class = given_sizes >= MIN_CLASS_SIZE
    return np.intersect1d(labels.verified[is_assigned], np.flatnonzero(~is_source_class & is_source_class.any()))


def _select_examples(labels: Labels) -> Examples:
    """Return a sample of each class's verified labels, and one of its other labels at a lower weight."""
    max_count = max(MAX_EXAMPLE_COUNT // max(labels.n_classes, 1), MIN_EXAMPLES_PER_CLASS)
    current = np.where(labels.is_voter, labels.current, -1)
    weights = np.zeros(len(current))
    for _, members in group_indices_by_value(current):
        is_verified = labels.verified[members] >= 0
        weights[subsample_evenly(members[is_verified], max_count)] = 1
        given_members = subsample_evenly(members[~is_verified], max_count)
        weights[given_members] = min(GIVEN_CLASS_WEIGHT / max(len(given_members), 1), 1)
    rows = np.flatnonzero(weights)
    return Examples(rows, current[rows], weights[rows])


def _keep_given_labels(given: np.ndarray) -> RankedSuggestions:
    """Return suggestions that change nothing. They are the basis where there is no `FeedbackModel`."""
    is_labeled = given >= 0
    posterior = SparseClassScores(given[:, None].copy(), is_labeled[:, None].astype(np.float32))
    return RankedSuggestions(
        posterior,
        given.copy(),
        confidence=is_labeled.astype(float),
        error_probability=(~is_labeled).astype(float),
        is_ood=np.zeros(len(given), bool),
        partition=np.full(len(given), HARD, np.int8),
        suspect_cluster=np.full(len(given), -1),
        priority=np.zeros(len(given)),
        flip_posterior=posterior,
    )


def _mix_scores(first: SparseClassScores, second: SparseClassScores) -> SparseClassScores:
    """Add two sets of scores, each without a repeated class of nonzero value. The columns of `first` stay first."""
    first_values, second_values = first.values.copy(), second.values.copy()
    for column in range(first.classes.shape[1]):
        is_same_class = second.classes == first.classes[:, column, None]
        first_values[:, column] += (second_values * is_same_class).sum(1)
        second_values[is_same_class] = 0
    return SparseClassScores(np.hstack([first.classes, second.classes]), np.hstack([first_values, second_values]))


def _add_new_classes(
    ranked: RankedSuggestions, estimated: SparseClassScores, new_classes: np.ndarray, labels: Labels
) -> RankedSuggestions:
    """Give each sample's likeliest new class its `estimated` probability, and scale the other outcomes down.

    That probability is discounted by the class's out-of-fold recall, so a class that the features cannot recognize
    is not suggested.
    """
    is_learned = (labels.verified >= 0) & labels.is_training
    verified = labels.verified[is_learned]
    hit_counts = np.bincount(verified, estimated.top_class[is_learned] == verified, labels.n_classes)
    recall = (hit_counts + 0.5) / (np.bincount(verified, minlength=labels.n_classes) + 1)
    values = estimated.values * np.isin(estimated.classes, new_classes) * recall[estimated.classes]
    new_class = SparseClassScores(estimated.classes, values).top_class
    probability = np.where(new_class == labels.given, 0, values.max(1))
    remainder = 1 - probability

    posterior = _mix_scores(
        SparseClassScores(ranked.posterior.classes, (ranked.posterior.values * remainder[:, None]).astype(np.float32)),
        SparseClassScores(new_class[:, None], probability[:, None].astype(np.float32)),
    )
    confidence = np.where(ranked.is_ood, remainder * ranked.confidence, posterior.get_class_values(ranked.suggested))
    is_changed = posterior.get_class_values(new_class) > confidence
    confidence = np.maximum(posterior.get_class_values(new_class), confidence).clip(0, 1)
    is_labeled = labels.given >= 0
    error_probability = probability + remainder * ranked.error_probability
    assert ranked.issue_scores is not None and ranked.suspected_issue is not None
    issue_scores = (ranked.issue_scores * remainder[:, None]).astype(np.float32)
    issue_scores[:, MISLABELED_CLUSTER.index] += probability * is_labeled
    changed_issue = np.where(is_labeled, MISLABELED_CLUSTER.index, NO_ISSUE)
    return replace(
        ranked,
        posterior=posterior,
        suggested=np.where(is_changed, new_class, ranked.suggested),
        confidence=confidence,
        error_probability=error_probability,
        is_ood=ranked.is_ood & ~is_changed,
        partition=np.where(is_changed, compute_partition(confidence, error_probability, is_labeled), ranked.partition),
        priority=np.maximum(ranked.priority, error_probability * is_labeled),
        issue_scores=issue_scores,
        suspected_issue=np.where(is_changed, changed_issue, ranked.suspected_issue).astype(np.int8),
    )


def _suggest_for_unlabeled(
    ranked: RankedSuggestions, rows: np.ndarray, estimated: SparseClassScores, ranked_weight: float
) -> RankedSuggestions:
    """Return a copy in which the samples `rows` have a weighted mean of both posteriors.

    An exclusion stays unless a class is likelier, which may be one that DLD does not know.
    """
    previous = ranked.posterior.select_rows(rows)
    mixed = _mix_scores(
        SparseClassScores(previous.classes, (ranked_weight * previous.values).astype(np.float32)),
        SparseClassScores(estimated.classes, ((1 - ranked_weight) * estimated.values).astype(np.float32)),
    )
    column_count = max(previous.classes.shape[1], estimated.classes.shape[1])
    padding = ((0, 0), (0, column_count - previous.classes.shape[1]))
    classes = np.pad(ranked.posterior.classes, padding, constant_values=-1)
    values = np.pad(ranked.posterior.values, padding)
    columns = np.argsort(-mixed.values, axis=1, stable=True)[:, :column_count]
    values[rows] = np.take_along_axis(mixed.values, columns, 1)
    classes[rows] = np.where(values[rows] > 0, np.take_along_axis(mixed.classes, columns, 1), -1)

    suggested, confidence, is_ood = ranked.suggested.copy(), ranked.confidence.copy(), ranked.is_ood.copy()
    is_ood[rows] &= confidence[rows] > values[rows, 0]
    rows = rows[~is_ood[rows]]
    suggested[rows] = np.where(values[rows, 0] >= MIN_SUGGESTION_PROBABILITY, classes[rows, 0], -1)
    confidence[rows] = values[rows, 0].clip(0, 1)
    if ranked.suspected_issue is not None:
        ranked.suspected_issue[rows[ranked.is_ood[rows]]] = NO_ISSUE
    posterior = SparseClassScores(classes, values)
    return replace(ranked, posterior=posterior, suggested=suggested, confidence=confidence, is_ood=is_ood)
