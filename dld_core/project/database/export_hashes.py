"""The content hashes of a project's exports. A file with such a hash holds no edits, so it is safe to overwrite."""

from dld_core.project.database.store import Project


def record_export(project: Project, digest: str) -> None:
    """Record the `hash_file` digest of a file that was exported."""
    with project.transaction() as connection:
        connection.execute("INSERT OR IGNORE INTO export_hashes VALUES (?)", [digest])


def is_recorded_export(project: Project, digest: str) -> bool:
    """Return whether this project has exported a file with this digest."""
    return bool(project.query("SELECT 1 FROM export_hashes WHERE digest = ?", [digest]))
