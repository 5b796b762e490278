"""Call functions in a subprocess.

A worker keeps a library such as torch or faiss out of the calling process, or runs Python code without sharing its
GIL. `multiprocessing` is unsuitable: on Windows and macOS it imports the user's script again in each process.
"""

import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Self

from dld_core.base.errors import EXPECTED_ERRORS, CuratorError
from dld_core.base.processes import DETACHED_POPEN_OPTIONS, get_background_environment, lower_process_priority


class WorkerCrashedError(CuratorError):
    """The worker process exited before it returned a result."""


class Worker:
    """A subprocess that runs one call at a time. It is thread-safe.

    The process starts on the first call, starts again after a crash, and exits when its parent does. Module state in
    the process persists between calls.

    `description` begins the message of a `WorkerCrashedError`, for example "The neighbor search". `pipe_bytes` is the
    pipe capacity on Linux, where a larger one speeds up large messages; -1 is the system's default.
    """

    def __init__(self, description: str, *, low_priority: bool = False, pipe_bytes: int = -1) -> None:
        self._description = description
        self._low_priority = low_priority
        self._pipe_bytes = pipe_bytes
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def call[T](self, function: Callable[..., T] | str, /, *args: Any, **kwargs: Any) -> T:
        """Return `function(*args, **kwargs)` as computed in the process, or raise the exception that it raised.

        `function` is a module-level function, or its name as "package.module:function" if the caller must not import
        its module. Arguments and results are pickled.
        """
        with self._lock:
            process = self._ensure_process()
            assert process.stdin and process.stdout
            try:
                _write_message(process.stdin, (function, args, kwargs))
                result, error = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError) as pipe_error:
                self.close()
                raise WorkerCrashedError(
                    f"{self._description} ended unexpectedly. The machine may be out of memory."
                ) from pipe_error
            except BaseException:
                self.close()  # otherwise the next call would read this call's response
                raise
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Kill the process, even during a call. A later call starts a new one."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # the context manager closes the pipes and reaps the process
                process.kill()

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is None:
            return self._process
        self.close()
        # -P keeps the working directory, which may be an untrusted data set, off the module search path.
        command = [sys.executable, "-P", "-m", __name__]
        self._process = process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=self._pipe_bytes,
            env=get_background_environment() if self._low_priority else None,
            **DETACHED_POPEN_OPTIONS,
        )
        if self._low_priority:
            lower_process_priority(process.pid)
        return process


def _write_message(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def _execute_call(function: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[Any, Exception | None]:
    """Return the result and None, or None and the exception."""
    try:
        if isinstance(function, str):
            function = pkgutil.resolve_name(function)
        return function(*args, **kwargs), None
    except Exception as error:
        if not isinstance(error, EXPECTED_ERRORS):
            error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        return None, error


def _serve_calls() -> None:
    # Responses use a private copy of stdout, so that a library that prints cannot corrupt them.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError, BrokenPipeError):  # the parent has exited
        while True:
            _write_message(responses, _execute_call(*pickle.load(sys.stdin.buffer)))
    os._exit(0)  # do not wait for background threads


if __name__ == "__main__":
    _serve_calls()
