"""Upgrades of what earlier releases stored. No other module needs to know their formats.

The database is migrated in place when a project is opened. Stored arrays are never rewritten: they are upgraded in
memory when they are loaded.
"""

import json
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np

from dld_core.base.backbone_info import BackboneInfo
from dld_core.method.arrays import PreCorrection, RankedSuggestions, Suggestions
from dld_core.project.artifacts.serialization import load_dataclass
lazy from dld_core.method.curation import Curation
lazy from dld_core.method.label_noise.error_causes import estimate_error_causes
lazy from dld_core.method.label_noise.refinement import RefinedLogits

FORMAT_VERSION = 4


def migrate_database(connection: sqlite3.Connection, project_directory: Path) -> None:
    """Bring the database to `FORMAT_VERSION`, in one transaction."""
    if read_format_version(connection) == FORMAT_VERSION:
        return
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        version = read_format_version(connection)  # another process may have migrated it meanwhile
        if version < 2:
            _migrate_to_format_2(connection)
        if version < 3:
            _migrate_to_format_3(connection, project_directory)
        if version < 4:
            _migrate_to_format_4(connection)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def read_format_version(connection: sqlite3.Connection) -> int:
    """Return the format version in the database header."""
    return connection.execute("PRAGMA user_version").fetchone()[0]


def get_source_condition(connection: sqlite3.Connection) -> str:
    """Return the SQL condition that selects the source's samples, in a database that may not be migrated."""
    return "batch = 0" if read_format_version(connection) >= 4 else "true"


def _migrate_to_format_2(connection: sqlite3.Connection) -> None:
    connection.execute("ALTER TABLE actions ADD COLUMN reviewer TEXT NOT NULL DEFAULT ''")
    connection.execute("ALTER TABLE decisions ADD COLUMN settles INTEGER NOT NULL DEFAULT 0")
    connection.execute(
        "CREATE TABLE quality (content TEXT PRIMARY KEY, width INTEGER, height INTEGER, "
        "blur REAL, darkness REAL, blankness REAL) WITHOUT ROWID"
    )


def _migrate_to_format_3(connection: sqlite3.Connection, project_directory: Path) -> None:
    _add_exclusion_reasons(connection)
    connection.execute(
        "CREATE TABLE split_assignments (sample INTEGER PRIMARY KEY REFERENCES samples, split TEXT NOT NULL)"
    )
    connection.execute("CREATE TABLE export_hashes (digest TEXT PRIMARY KEY) WITHOUT ROWID")

    # "changes" is dropped because it did not distinguish changed pixels from changed labels.
    removed_rows = connection.execute(
        "DELETE FROM meta WHERE key IN ('exported', 'latest_run', 'latest_is_main', 'sorted_run', 'changes') "
        "RETURNING key, value"
    )
    removed = {key: json.loads(value) for key, value in removed_rows}
    digests = [(digest,) for digest in removed.get("exported", {}).values()]
    connection.executemany("INSERT OR IGNORE INTO export_hashes VALUES (?)", digests)
    connection.execute(
        "UPDATE runs SET results = json_set(results, '$.main', json(?)) WHERE id = ?",
        [json.dumps(bool(removed.get("latest_is_main"))), removed.get("latest_run")],
    )

    # The last pre-correction is pending if its training never started.
    untrained_runs = connection.execute(
        "SELECT id, key FROM runs WHERE id = ? AND NOT complete", [removed.get("sorted_run")]
    )
    for run_id, run_key in untrained_runs.fetchall():
        if not (project_directory / "runs" / run_key / "scaler").exists():
            connection.execute("INSERT INTO meta VALUES ('pending_run', ?)", [json.dumps(run_id)])


def _migrate_to_format_4(connection: sqlite3.Connection) -> None:
    connection.execute("ALTER TABLE samples ADD COLUMN batch INTEGER NOT NULL DEFAULT 0")
    connection.execute(
        "CREATE TABLE batches (id INTEGER PRIMARY KEY, name TEXT NOT NULL, scan TEXT NOT NULL, "
        "removed INTEGER NOT NULL)"
    )
    # The source's declared classes were not stored. The listed spellings include them.
    connection.execute(
        "INSERT INTO meta SELECT 'declared_labels', json_group_array(spelling) FROM classes "
        "WHERE listed AND spelling IS NOT NULL"
    )


def _add_exclusion_reasons(connection: sqlite3.Connection) -> None:
    """Format 2 recorded the reason for an exclusion only as the first words of its note."""
    (trigger_sql,) = connection.execute("SELECT sql FROM sqlite_schema WHERE name = 'decisions_stay'").fetchone()
    connection.execute("ALTER TABLE decisions ADD COLUMN reason TEXT NOT NULL DEFAULT ''")
    connection.execute("DROP TRIGGER decisions_stay")
    connection.executemany(
        "UPDATE decisions SET reason = ? WHERE status = 'excluded' AND note GLOB ?",
        [("duplicate", "a copy of *"), ("low_quality", "a poor picture*")],
    )
    connection.execute(trigger_sql)


def load_unranked_suggestions(
    directory: Path, precorrection: PreCorrection, given_labels: np.ndarray
) -> RankedSuggestions:
    """Load the suggestions of format 1, which modeled label flips only and ranked by error probability."""
    stored = load_dataclass(directory, Suggestions)
    return RankedSuggestions(
        posterior=stored.posterior,
        suggested=stored.suggested,
        confidence=stored.confidence,
        error_probability=stored.error_probability,
        is_ood=precorrection.is_ood,
        partition=precorrection.partition,
        suspect_cluster=np.full(len(given_labels), -1),
        priority=np.where(given_labels >= 0, stored.error_probability, 0.5),
        flip_posterior=stored.posterior,
    )


def add_error_causes(curation: Curation) -> PreCorrection:
    """Return the pre-correction with error causes. Format 1 lacks them, which matters if its training is resumed."""
    stored = curation.precorrection
    if stored.error_causes is not None:
        return stored
    _, error_causes = estimate_error_causes(
        curation.feature_views,
        curation.scale_view("weak"),
        RefinedLogits(stored.class_logits, stored.class_logits.top_class),
        stored.duplicate_group,
        curation.labels,
        seed=0,
        weights=curation.detector_weights,
        backbone=curation.backbone,
    )
    return replace(stored, error_causes=error_causes)


def load_backbone_info(record: dict) -> BackboneInfo:
    """Parse the contents of `extractor.json`. The defaults are the behavior of releases that lacked the key."""
    defaults = {
        "weights": "",
        "full_size": "all",
        "strong_size": 0,
        "framing": "centre",
        "merging": "off",
        "halved": False,
    }
    return BackboneInfo.from_json(defaults | record)


def upgrade_training_record(record: dict) -> dict:
    """Complete the contents of `training.json`. Format 1 always cropped the center, and had no intensity range."""
    return {"reading": ["centre"]} | record
