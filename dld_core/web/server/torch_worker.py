"""The server's calls that need torch. They run in a worker process, as a loaded torch slows every Streamlit rerun."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from dld_core.base.worker import Worker
lazy from dld_core.features import devices


class HardwareInfo(NamedTuple):
    device_names: dict[str, str]  # torch device type -> display name, the preferred device first
    warning: str  # why an installed GPU is unusable, or empty


_worker = Worker("The process that runs the model")
_probe_executor = ThreadPoolExecutor(1)
_probe_lock = threading.Lock()
_hardware_probe: Future[HardwareInfo] | None = None


def probe_hardware() -> Future[HardwareInfo]:
    """Detect the devices in the background, which also starts the worker.

    A result is cached. A failed future is returned once, and the next call probes again.
    """
    global _hardware_probe
    with _probe_lock:
        probe = _hardware_probe or _probe_executor.submit(_worker.call, _detect_hardware)
        has_failed = probe.done() and probe.exception() is not None
        _hardware_probe = None if has_failed else probe
        return probe


def _detect_hardware() -> HardwareInfo:
    """Runs in the worker."""
    return HardwareInfo(devices.list_available_devices(), devices.explain_cpu_fallback())


def run_diagnostics() -> str:
    """Return the report of `dld doctor`."""
    return _worker.call("dld_core.features.diagnostics:build_diagnostic_report")


def compute_trajectory(project_directory: Path, run_id: int, run_index: int) -> dict[str, Any]:
    """Recompute every reverse diffusion step of the sample at `run_index` in the run's arrays."""
    return _worker.call("dld_core.pipeline.trajectory:compute_trajectory", project_directory, run_id, run_index)
