"""The replayed decision log, and its result for each sample."""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from dld_core.project.decisions.decision_log import Decision, LoggedAction


class ResolvedDecision(NamedTuple):
    """The outcome of all decisions on one sample."""

    status: str  # a decision's status, or "conflict"
    effective_decisions: list[Decision]  # each reviewer's latest, oldest first; the last one determines the label
    unsure_decisions: list[Decision]  # the latest "unsure" of reviewers whom the effective decisions outweigh
    notes: list[str]  # of the effective decisions and of every "unsure"; one by someone else names its author


class DecisionIndex:
    """The log in memory, with undo, redo and revert applied."""

    def __init__(self) -> None:
        self.seq = 0  # of the last action that was added
        self.actions: dict[int, LoggedAction] = {}  # by seq
        self.by_uid: dict[str, LoggedAction] = {}
        self.by_action: dict[int, list[Decision]] = defaultdict(list)
        self.by_sample: dict[int, list[Decision]] = {}
        self._reverted_decisions: dict[int, list[Decision]] = {}  # by the seq of the revert
        self._withdrawn_keys: set[tuple[int, int]] = set()  # (action seq, sample id)

    def copy(self) -> DecisionIndex:
        """Return an index that is unaffected by entries added to this one."""
        duplicate = DecisionIndex()
        vars(duplicate).update({name: copy.copy(value) for name, value in vars(self).items()})
        return duplicate

    def add_entries(self, actions: list[LoggedAction], decisions: list[Decision]) -> set[int]:
        """Add the next entries of the log, and return the ids of the samples that they affect."""
        affected_sample_ids = set()
        for decision in decisions:
            self.by_action[decision.action].append(decision)
            # A new list, since copies of this index share the old one.
            self.by_sample[decision.sample] = [*self.by_sample.get(decision.sample, ()), decision]
            affected_sample_ids.add(decision.sample)
        for action in actions:
            self.seq = action.seq
            self.actions[action.seq] = action
            self.by_uid[action.uid] = action
            if action.target:
                affected_sample_ids |= self._apply_to_target(action, self.by_uid[action.target])
        return affected_sample_ids

    def _apply_to_target(self, action: LoggedAction, target: LoggedAction) -> set[int]:
        """Withdraw or restore the target's decisions, and return their sample ids."""
        decisions = self.get_target_decisions(action)
        if action.kind == "revert":  # undoing it must restore only the decisions that it withdrew
            decisions = self._reverted_decisions[action.seq] = list(filter(self.is_effective, decisions))
        keys = {(decision.action, decision.sample) for decision in decisions}
        if (action.kind, target.kind) in (("redo", "decide"), ("undo", "revert")):
            self._withdrawn_keys -= keys
        else:
            self._withdrawn_keys |= keys
        return {decision.sample for decision in decisions}

    def get_target_decisions(self, action: LoggedAction) -> list[Decision]:
        """Return the decisions that `action` made, withdraws or restores."""
        target = self.by_uid[action.target or action.uid]
        decisions = self._reverted_decisions[target.seq] if target.kind == "revert" else self.by_action[target.seq]
        if action.target_sample is None:
            return decisions
        return [decision for decision in decisions if decision.sample == action.target_sample]

    def is_effective(self, decision: Decision) -> bool:
        """Return whether the decision is neither undone nor reverted. A later one may still have replaced it."""
        return (decision.action, decision.sample) not in self._withdrawn_keys

    def resolve_sample(
        self, sample_id: int, version: int, get_class_index: Callable[[int], Hashable]
    ) -> ResolvedDecision | None:
        """Resolve the decisions on one version of a sample; None if there are none.

        A reviewer's decision replaces their earlier one. Different outcomes from different reviewers are a conflict,
        until a decision supersedes them; "unsure" leaves it open. `get_class_index` maps a class row id to its class,
        so that merged classes count as one outcome.
        """
        decisions = [
            decision
            for decision in self.by_sample.get(sample_id, ())
            if decision.version == version and self.is_effective(decision)
        ]
        if not decisions:
            return None
        latest_decisions = self._keep_latest_of_each_reviewer(decisions, get_class_index)
        effective = [decision for decision in latest_decisions if decision.status != "unsure"] or latest_decisions
        unsure = [decision for decision in latest_decisions if decision not in effective]
        status = "conflict" if _is_conflict(effective, get_class_index) else effective[-1].status
        return ResolvedDecision(status, effective, unsure, self._collect_notes(decisions, effective))

    def _keep_latest_of_each_reviewer(
        self, decisions: list[Decision], get_class_index: Callable[[int], Hashable]
    ) -> list[Decision]:
        latest_decisions: list[Decision] = []
        for decision in decisions:
            if decision.supersedes or self.actions[decision.action].input_method == "settle":
                latest_decisions = []
            # Replacing one side of a conflict by "unsure" would let the other side win, which nobody has decided.
            keeps_conflict = decision.status == "unsure" and _is_conflict(latest_decisions, get_class_index)
            latest_decisions = [
                earlier
                for earlier in latest_decisions
                if not self._have_same_reviewer(earlier, decision) or (keeps_conflict and earlier.status != "unsure")
            ]
            latest_decisions.append(decision)
        return latest_decisions

    def _have_same_reviewer(self, first: Decision, second: Decision) -> bool:
        second_action = self.actions[second.action]
        return self.actions[first.action].is_by_reviewer(second_action.reviewer, second_action.reviewer_name)

    def _collect_notes(self, decisions: list[Decision], effective: list[Decision]) -> list[str]:
        """Return the distinct notes. Exports list them beside the reviewers of the `effective` decisions."""
        notes = []
        for decision in decisions:
            if not decision.note or (decision.status != "unsure" and decision not in effective):
                continue
            if decision in effective or all(self._have_same_reviewer(decision, other) for other in effective):
                notes.append(decision.note)
            else:
                notes.append(f"{self.actions[decision.action].reviewer_name} was unsure: {decision.note}")
        return list(dict.fromkeys(notes))


def _is_conflict(decisions: list[Decision], get_class_index: Callable[[int], Hashable]) -> bool:
    """Whether the decisions other than "unsure" have different outcomes. An exclusion is one outcome."""
    outcomes = {
        get_class_index(decision.class_id) if decision.class_id else None
        for decision in decisions
        if decision.status != "unsure"
    }
    return len(outcomes) > 1
