"""The cache of the hardware probe."""

from concurrent.futures import wait
from threading import Event

from dld_core.base.worker import WorkerCrashedError
from dld_core.web.server import torch_worker

CPU_ONLY = torch_worker.HardwareInfo({"cpu": "CPU"}, "")


def test_failed_hardware_probe_is_reported_once_and_then_retried(monkeypatch):
    calls = []
    may_return = Event()

    def crash_on_first_call(function):
        may_return.wait()
        calls.append(function)
        if len(calls) == 1:
            raise WorkerCrashedError("The worker ended unexpectedly.")
        return CPU_ONLY

    monkeypatch.setattr(torch_worker._worker, "call", crash_on_first_call)
    monkeypatch.setattr(torch_worker, "_hardware_probe", None)
    first_probe = torch_worker.probe_hardware()
    may_return.set()
    wait([first_probe])

    assert isinstance(torch_worker.probe_hardware().exception(), WorkerCrashedError)
    assert torch_worker.probe_hardware().result() == CPU_ONLY
    assert torch_worker.probe_hardware().result() == CPU_ONLY
    assert len(calls) == 2
