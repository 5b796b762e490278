"""Exceptions that the user can act on, and their messages."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

# torch raises a plain RuntimeError on most devices, with a message that depends on the device.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")


class CuratorError(ValueError):
    """An error that the user can correct. The message says how."""


class ReadOnlyProjectError(CuratorError):
    """A write to a project whose disk is read-only or full."""


class QualityCheckError(Exception):
    """The data set was exported, and does not meet the quality that the caller requires."""


class JobCancelledError(Exception):
    """The user stopped a job. The results of its completed stages are kept."""


# Errors that are reported as a message, without a traceback.
EXPECTED_ERRORS = (CuratorError, OSError, sqlite3.Error, MemoryError)


def describe_error(error: BaseException) -> str:
    """Return the user-facing message for any of the `EXPECTED_ERRORS`."""
    if getattr(error, "errno", None) == errno.ENOSPC or getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
        return "The disk is full. Free some space and try again; saved work is safe."
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}"
    if isinstance(error, sqlite3.Error):
        return f"The project's database cannot be used just now ({error}). Check that its disk is there and not full."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs and try again."
    return str(error)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation in torch, on any device."""
    return isinstance(error, RuntimeError) and any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Convert torch's allocation failures into `EXPECTED_ERRORS`."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        if "CPUAllocator" in str(error):
            raise MemoryError from error
        raise CuratorError(
            "The GPU ran out of memory. Close other programs that use it, choose a smaller preset, or choose cpu as "
            "the device. What was finished is kept."
        ) from error
