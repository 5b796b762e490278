"""Parses the actions that a browser's outbox sends.

The outbox is a stored format: it can outlive an upgrade, and what an earlier release left in it must still be saved.
"""

from typing import Any

import msgspec

from dld_core.project.decisions.decision_log import Action

# The keys of the release with project format 2, and today's. That release recorded an exclusion's reason in its note.
_RENAMED_ACTION_KEYS = {
    "who": "reviewer_name",
    "at": "timestamp",
    "how": "input_method",
    "choices": "decisions",
    "sample": "target_sample",
}
_RENAMED_DECISION_KEYS = {"saw": "known_uids"}
_REASONS_BY_NOTE_PREFIX = {"a copy of ": "duplicate", "a poor picture": "low_quality"}


def parse_outbox_action(action_json: dict[str, Any]) -> Action:
    """Convert one entry of an outbox, ignoring unknown keys. Raise `msgspec.ValidationError` if it is malformed."""
    if "who" not in action_json:
        return msgspec.convert(action_json, Action)

    upgraded_json = _rename_keys(action_json, _RENAMED_ACTION_KEYS)
    decisions_json = msgspec.convert(upgraded_json.get("decisions", []), list[dict[str, Any]])
    upgraded_json["decisions"] = [_rename_keys(decision, _RENAMED_DECISION_KEYS) for decision in decisions_json]
    action = msgspec.convert(upgraded_json, Action)
    for decision in action.decisions:
        for prefix, reason in _REASONS_BY_NOTE_PREFIX.items():
            if decision.note.startswith(prefix):
                decision.reason = reason
    return action


def _rename_keys(mapping: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in mapping.items()}
