"""The append-only log of decisions."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from dld_core.base.errors import CuratorError
from dld_core.project.database.classes import find_or_add_class
from dld_core.project.database.store import Project

ACTION_KINDS = ("decide", "undo", "redo", "revert")
INPUT_METHODS = ("single", "grid", "gallery", "lasso", "spot check", "health", "settle")
LABELING_STATUSES = ("accepted", "rejected", "relabelled")
DECISION_STATUSES = (*LABELING_STATUSES, "unsure", "excluded")
DUPLICATE_NOTE_PREFIX = "a copy of "  # how the note begins on an image that was excluded as a copy
LOW_QUALITY_NOTE = "a poor picture"  # the note on one that was excluded as blurred, dark or the like


@dataclass
class DecisionInput:
    """What a person chose for one image, as it was shown to them."""

    sample: int
    version: int
    status: str
    label: str = ""
    suggestion: str = ""
    seen: bool = True
    note: str = ""
    saw: list[str] | None = None  # the uids of the decisions on it that they knew of; None if that is not known


@dataclass
class Action:
    """One key press, click or bulk step; it is undone as a whole."""

    uid: str
    who: str
    at: float
    kind: str = "decide"
    how: str = "single"
    run: int | None = None
    target: str | None = None
    target_sample: int | None = None
    choices: list[DecisionInput] = field(default_factory=list)
    reviewer: str = ""  # tells apart people who give one name


class LoggedAction(NamedTuple):
    seq: int
    uid: str
    who: str
    at: float
    kind: str
    how: str
    run: int | None
    target: str | None
    target_sample: int | None
    reviewer: str

    def is_by_reviewer(self, reviewer: str, who: str) -> bool:
        """The name has to do where either has no id."""
        return self.reviewer == reviewer if self.reviewer and reviewer else self.who == who


class Decision(NamedTuple):
    action: int
    sample: int
    version: int
    status: str
    class_id: int | None
    label: str
    suggestion: str
    seen: int
    note: str
    supersedes: int

    @property
    def judges_class(self) -> bool:
        """Whether a person saw the image and said what it shows. A copy or a poor picture may well fit its class."""
        return bool(self.seen) and not (
            self.status == "excluded" and self.note.startswith((DUPLICATE_NOTE_PREFIX, LOW_QUALITY_NOTE))
        )


def append_action(project: Project, action: Action, settling: Container[int] = ()) -> None:
    """Commit the action, whole or not at all. Sending it again changes nothing.

    On the samples in `settling`, it replaces everyone's earlier decisions.
    """
    _check(action)
    with project.transaction() as db:
        if db.execute("SELECT 1 FROM actions WHERE uid = ?", [action.uid]).fetchone():
            return
        if action.kind != "decide":
            _check_target(action, db.execute("SELECT * FROM actions WHERE uid = ?", [action.target]).fetchone())
        values = [getattr(action, name) for name in LoggedAction._fields[1:]]
        seq = db.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid
        chosen = {choice.label for choice in action.choices if choice.status in LABELING_STATUSES}
        class_ids = {label: find_or_add_class(project, label) for label in sorted(chosen)}
        for choice in action.choices:
            own = db.execute(
                "SELECT class, name FROM samples LEFT JOIN classes ON class = classes.id WHERE samples.id = ?",
                [choice.sample],
            ).fetchone()
            if not own:
                raise CuratorError(f"This project has no image {choice.sample}.")
            label = choice.label if choice.status in LABELING_STATUSES else ""
            # A kept label points at the image's own spelling, so that undoing a merge does not relabel it.
            class_id = own[0] if label == own[1] else class_ids.get(label)
            decision = Decision(
                action=seq or 0,
                sample=choice.sample,
                version=choice.version,
                status=choice.status,
                class_id=class_id,
                label=label,
                suggestion=choice.suggestion,
                seen=choice.seen,
                note=choice.note,
                supersedes=choice.sample in settling,
            )
            db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", decision)


def read_entries_since(project: Project, seq: int) -> tuple[list[LoggedAction], list[Decision]]:
    actions = [LoggedAction(*row) for row in project.query("SELECT * FROM actions WHERE seq > ? ORDER BY seq", [seq])]
    if not actions:
        return [], []
    rows = project.query("SELECT * FROM decisions WHERE action > ? AND action <= ?", [seq, actions[-1].seq])
    return actions, [Decision(*row) for row in rows]


def _check_target(action: Action, row: tuple | None) -> None:
    target = LoggedAction(*row) if row else None
    if not target or target.kind not in (("decide",) if action.kind == "revert" else ("decide", "revert")):
        raise CuratorError("There is no such decision to take back.")
    if action.kind != "revert" and not target.is_by_reviewer(action.reviewer, action.who):
        raise CuratorError("Undo takes back your own decisions. Use History to revert someone else's.")


def _check(action: Action) -> None:
    if not action.uid or not action.who.strip() or not 0 <= action.at < 1e11:
        raise CuratorError("A decision needs an id, a name and a time.")
    if (
        action.kind not in ACTION_KINDS
        or action.how not in INPUT_METHODS
        or any(c.status not in DECISION_STATUSES for c in action.choices)
    ):
        raise CuratorError("That is no kind of decision.")
    if (action.kind == "decide") != bool(action.choices) or (action.choices and action.target):
        raise CuratorError("A decision needs an image.")
    if len({choice.sample for choice in action.choices}) < len(action.choices):
        raise CuratorError("One step cannot decide an image twice.")
