"""Atomic writes, file hashes and cache keys."""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dld_core.base.errors import CuratorError

PARTIAL_PREFIX = ".partial-"  # of a file or directory that is still being written
# The retries last one second in total; a reader keeps a small file open for far less.
_MAX_ATTEMPTS = 40
_RETRY_DELAY_SECONDS = 0.025


@contextmanager
def write_atomically(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path for a new file or directory, and rename it to `target` if the block succeeds.

    With `durable`, the data is flushed to disk before the rename.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{target.suffix}")
    try:
        yield partial_path
        if durable:
            _flush_to_disk(partial_path)
        _retry_on_permission_error(lambda: partial_path.replace(target))
    finally:
        remove_path(partial_path)


def _flush_to_disk(path: Path) -> None:
    """Call fsync on a file, or on each file directly in a directory."""
    files = [path] if path.is_file() else filter(Path.is_file, path.iterdir())
    for file in files:
        with file.open("rb+" if os.name == "nt" else "rb") as stream:
            os.fsync(stream.fileno())


def _retry_on_permission_error[T](operation: Callable[[], T]) -> T:
    """Windows refuses to replace a file while it is being read, and to read it while it is being replaced."""
    for _ in range(_MAX_ATTEMPTS - 1):
        try:
            return operation()
        except PermissionError:
            time.sleep(_RETRY_DELAY_SECONDS)
    return operation()


def expand_user_path(path: str | Path) -> Path:
    """Expand a leading `~` or `~user`."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise CuratorError(f"There is no home folder {Path(path).parts[0]}.") from None


def hash_file(file: str | Path) -> str:
    """Return the content hash of a file: the first 128 bits of its SHA-256, in hexadecimal."""
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(target: Path, value: Any, *, durable: bool = True) -> None:
    """Write `value` as JSON, atomically."""
    with write_atomically(target, durable=durable) as partial_path:
        partial_path.write_text(json.dumps(value), encoding="utf-8")


def read_json(path: Path, default: Any = None) -> Any:
    """Return the parsed file, or `default` if it is missing or is not JSON."""
    try:
        return json.loads(_retry_on_permission_error(path.read_bytes))
    except FileNotFoundError, ValueError:
        return default


def compute_cache_key(*parts: Any) -> str:
    """Return a 20-character hash of numpy arrays and JSON-serializable values."""
    digest = hashlib.sha256()
    for part in parts:
        content = part.tobytes() if hasattr(part, "tobytes") else json.dumps(part, sort_keys=True).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:20]
