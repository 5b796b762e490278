"""Create a project's SQLite database, and open connections to it."""

import json
import os
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path, PurePath
from urllib.parse import quote

from dld_core.base.errors import CuratorError, ReadOnlyProjectError
from dld_core.base.files import write_atomically
from dld_core.project.old_formats import FORMAT_VERSION, migrate_database, read_format_version

DATABASE_FILENAME = "project.sqlite"
_APPLICATION_ID = 0x444C4443  # "DLDC"
_BUSY_TIMEOUT_SECONDS = 60
_UNWRITABLE_ERROR_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_LOCKLESS_VFS = "win32-none" if os.name == "nt" else "unix-none"


def create_database(file: Path) -> None:
    """Create an empty database of the current format, in a directory that has no visible files."""
    if any(not path.name.startswith(".") for path in file.parent.iterdir()):
        raise CuratorError(f"{file.parent} holds other files. Choose a new or empty folder for the project.")
    with write_atomically(file) as partial_path, closing(sqlite3.connect(partial_path)) as connection:
        connection.executescript(Path(__file__).with_name("schema.sql").read_text(encoding="utf-8"))
        connection.executescript(f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};")
        with connection:
            connection.execute("INSERT INTO meta VALUES ('id', ?)", [json.dumps(uuid.uuid4().hex)])


def connect_writable(file: Path) -> sqlite3.Connection:
    """Open the database and migrate it. Raise `ReadOnlyProjectError` if its disk is read-only or full."""
    # Check the header without locks or journal files first, so that a refused project is not modified.
    with closing(_connect(file, "immutable=1")) as header_connection:
        header_connection.execute("PRAGMA writable_schema = ON")  # accepts a file whose last pages are in the WAL
        _check_format(header_connection, file)

    unwritable_error = ReadOnlyProjectError(
        f"Nothing can be saved in {file.parent}: its disk is read-only or full. Saved work is safe, and can be "
        "exported to another disk."
    )
    if not os.access(file, os.W_OK):
        raise unwritable_error
    connection = _connect(file, "mode=rw")
    try:
        _check_format(connection, file)  # the WAL may hold a newer header
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
        )
        migrate_database(connection, file.parent)
    except BaseException as error:
        connection.close()
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _UNWRITABLE_ERROR_CODES:  # the low byte is the primary code
            raise unwritable_error from error
        raise
    return connection


def connect_read_only(file: Path) -> sqlite3.Connection:
    """Open the database in whichever format it has, without needing to write to its disk."""
    if not file.with_name(f"{file.name}-wal").exists():
        return _connect(file, "immutable=1")
    connection = _connect(file, "mode=ro")
    try:
        read_format_version(connection)
    except sqlite3.OperationalError:
        # The WAL's shared-memory index cannot be created, so no writer is running. Keep the index in memory.
        connection.close()
        connection = _connect(file, f"mode=ro&vfs={_LOCKLESS_VFS}")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def load_into_memory(file: Path) -> sqlite3.Connection:
    """Return a connection to a migrated, read-only copy of the database."""
    memory_connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    memory_connection.execute("PRAGMA trusted_schema = OFF")
    with closing(connect_read_only(file)) as file_connection:
        _check_format(file_connection, file)
        file_connection.backup(memory_connection)
    migrate_database(memory_connection, file.parent)
    memory_connection.execute("PRAGMA query_only = ON")
    return memory_connection


def make_sqlite_uri(file: PurePath) -> str:
    """Return the URI of a file. SQLite allows no host, so the server of a Windows network path goes into the path."""
    path = file.as_posix()
    prefix = "file://" if path.startswith("/") else "file:///"
    return prefix + quote(os.fsencode(path), safe="/:")


def _connect(file: Path, uri_parameters: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{make_sqlite_uri(file)}?{uri_parameters}",
        uri=True,
        timeout=_BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _check_format(connection: sqlite3.Connection, file: Path) -> None:
    try:
        (application_id,) = connection.execute("PRAGMA application_id").fetchone()
        version = read_format_version(connection)
    except sqlite3.OperationalError:  # a problem of the disk, not of the file's contents
        raise
    except sqlite3.DatabaseError:
        application_id, version = 0, 0
    if application_id != _APPLICATION_ID or version < 1:
        raise CuratorError(f"{file} is damaged, or is not a DLD Curator project.")
    if version > FORMAT_VERSION:
        raise CuratorError(f"This project was saved by a newer DLD Curator (format {version}). Upgrade to open it.")
