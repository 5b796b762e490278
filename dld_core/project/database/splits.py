"""The train, validation and test split that an export generated, stored so that later exports keep it."""

from collections.abc import Mapping
from typing import NamedTuple

from dld_core.project.database.store import Project


class StoredSplit(NamedTuple):
    """Both mappings include samples whose files are missing."""

    fractions: tuple[float, float]  # validation and test
    by_sample: dict[int, str]  # the split name by sample id
    by_content: dict[str, str]  # by content hash; for identical files, that of the oldest sample


def read_stored_split(project: Project) -> StoredSplit | None:
    """Return the stored split, or None if no export has generated one."""
    fractions = project.state.split_fractions
    if fractions is None:
        return None
    rows = project.query(
        "SELECT id, content, split_assignments.split FROM split_assignments JOIN samples ON id = sample "
        "ORDER BY id DESC"
    )
    return StoredSplit(
        fractions,
        by_sample={sample_id: split for sample_id, _, split in rows},
        by_content={content: split for _, content, split in rows if content},
    )


def store_split(
    project: Project, fractions: tuple[float, float], by_sample: Mapping[int, str], replace: bool = False
) -> None:
    """Store the split of the samples that have none yet. With `replace`, discard the stored split first."""
    with project.transaction() as connection:
        if replace:
            connection.execute("DELETE FROM split_assignments")
        connection.executemany("INSERT OR IGNORE INTO split_assignments VALUES (?, ?)", by_sample.items())
        project.state.split_fractions = fractions
