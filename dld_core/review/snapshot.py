"""One immutable view of the labels, the decision log and a run. Every screen and export derives from one."""

import copy
from functools import cached_property

import numpy as np

from dld_core.method.evaluation.random_audit import ErrorCountEstimate, estimate_error_count
from dld_core.project.decisions.current_labels import EXCLUDED, UNREVIEWED, LabelState
from dld_core.project.decisions.decision_log import CLASS_INDEPENDENT_REASONS
from dld_core.project.decisions.staleness import RunStaleness, find_run_staleness
from dld_core.project.model_predictions import ModelPredictions
from dld_core.review.sample_lookup import SampleLookup
from dld_core.review.suggestions import RunSuggestions


class ReviewSnapshot(LabelState):
    """Frozen labels joined with one run's suggestions. Arrays have shape (n_samples,) and are read-only."""

    def __init__(
        self,
        labels: LabelState,
        suggestions: RunSuggestions,
        lookup: SampleLookup,
        accepted_issue_types: tuple[str, ...],
        model_predictions: ModelPredictions | None,
        model_weights: dict[int, float],
    ) -> None:
        vars(self).update(vars(labels))
        self.suggestions = suggestions
        self.lookup = lookup
        self.accepted_issue_types = accepted_issue_types  # keys of the issue types that are not reported
        self.model_predictions = model_predictions  # of the user's own model
        self.model_weights = model_weights  # of those predictions in the suggestions, by split index

    def replace_labels(self, status: np.ndarray, label: np.ndarray) -> ReviewSnapshot:
        """Return a copy with other statuses and labels. Its decisions, and so their exclusion reasons, are the same."""
        snapshot = copy.copy(self)
        for name, attribute in vars(ReviewSnapshot).items():
            if isinstance(attribute, cached_property):
                vars(snapshot).pop(name, None)
        snapshot.status, snapshot.label, snapshot.exclusion_reason = status, label, self.exclusion_reason
        return snapshot

    @cached_property
    def staleness(self) -> RunStaleness | None:
        """What has changed since the run. It is falsy if nothing has, and None if there is no run."""
        return find_run_staleness(self, self.suggestions.run) if self.suggestions.run else None

    @cached_property
    def is_pending(self) -> np.ndarray:
        """Whether each sample has a suggested change that nobody has reviewed."""
        return self.suggestions.is_flagged & (self.status == UNREVIEWED)

    @cached_property
    def display_class(self) -> np.ndarray:
        """The class under which each sample is listed: its label, or its given label if it is excluded."""
        return np.where(self.status == EXCLUDED, self.given, self.label)

    @cached_property
    def copy_count(self) -> np.ndarray:
        """The number of other samples in each sample's duplicate group that are not excluded."""
        groups = self.suggestions.duplicate_group
        is_counted = (groups >= 0) & (self.status != EXCLUDED)
        return np.bincount(groups + 1, is_counted).astype(int)[groups + 1] - is_counted

    @cached_property
    def defect_probabilities(self) -> np.ndarray:
        """(n_samples, defects), as measured when they are first read."""
        return self.lookup.get_defect_probabilities()

    @cached_property
    def exclusion_reason(self) -> np.ndarray:
        """The reason recorded with each exclusion; "" for other samples, and for those that the source excludes."""
        reasons = np.full(len(self.status), "", object)
        for sample_index in np.flatnonzero(self.status == EXCLUDED).tolist():
            if resolved := self.resolve_decision(sample_index):
                reasons[sample_index] = resolved.effective_decisions[-1].reason or "other"
        return reasons

    @cached_property
    def is_excluded_as_wrong(self) -> np.ndarray:
        """Whether a reviewer excluded each sample for its content, rather than as a duplicate or for its quality."""
        return (self.status == EXCLUDED) & ~np.isin(self.exclusion_reason, ("", *CLASS_INDEPENDENT_REASONS))

    @cached_property
    def reviewer_names(self) -> dict[int, list[str]]:
        """For each decided sample index, the names behind its effective decisions, oldest first."""
        actions = self.decision_index.actions
        return {
            sample_index: [actions[decision.action].reviewer_name for decision in resolved.effective_decisions]
            for sample_index in np.flatnonzero(self.status != UNREVIEWED).tolist()
            if (resolved := self.resolve_decision(sample_index))
        }

    def estimate_remaining_errors(self, is_auto_accepted: np.ndarray | None = None) -> ErrorCountEstimate | None:
        """Estimate the wrong labels among the unreviewed samples. Return None while the random audit is too small.

        `is_auto_accepted` marks the samples that get their suggested class unless they are reviewed. An audited
        sample is compared with the label that it would have had without its audit.
        """
        suggestions = self.suggestions
        if is_auto_accepted is None:
            is_auto_accepted = np.zeros(len(self.given), bool)
        unreviewed_label = np.where(is_auto_accepted, suggestions.suggested_class, self.given)
        error_probability = np.where(is_auto_accepted, 1 - suggestions.confidence, suggestions.error_probability)

        is_scored = (suggestions.run_index >= 0) & (unreviewed_label >= 0)
        is_audited = is_scored & self.is_audited
        is_wrong = self.display_class != unreviewed_label
        if (is_audited & (self.status == EXCLUDED)).any():  # the reasons are slow to collect, and this is polled
            is_wrong |= self.is_excluded_as_wrong
        return estimate_error_count(
            error_probability[is_scored & (self.status == UNREVIEWED)],
            error_probability[is_audited],
            is_wrong[is_audited],
        )
