"""Options for starting background processes."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

lazy import psutil

_BACKGROUND_NICENESS = 10

# Keyword arguments of `subprocess.Popen` for a process that outlives its parent's console. Windows ignores
# `start_new_session`, and terminates every process of a console that closes.
DETACHED_POPEN_OPTIONS: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    DETACHED_POPEN_OPTIONS = {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}


def get_background_environment() -> dict[str, str]:
    """Return the environment for a process that computes while a browser is in use.

    OpenMP threads that spin while they wait are many times slower when they compete for cores.
    """
    return {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}


def lower_process_priority(pid: int) -> None:
    """Schedule the process behind interactive work."""
    with suppress(psutil.Error):  # it has exited, or its priority is lower already
        psutil.Process(pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _BACKGROUND_NICENESS))
