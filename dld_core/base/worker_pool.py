"""Spread Python work over all cores. Threads cannot: Pillow holds the GIL while it parses and copies an image."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

from dld_core.base.worker import Worker

MAX_WORKER_COUNT = 32
MIN_FILES_FOR_WORKERS = 300  # fewer are read in less time than the processes take to start
IDLE_TIMEOUT_SECONDS = 10.0  # long enough to reuse the processes from one stage of a run to the next
PIPE_BYTES = 2**18  # Linux limits the total of one user's pipes to 64 MiB


class _WorkerPool:
    """Starts a worker for each concurrent call, and stops the workers when no map has run for a while."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all workers, which in a forked child belong to the parent."""
        self._idle_workers: list[Worker] = []
        self._lock = threading.Lock()
        self._idle_timer: threading.Timer | None = None

    def call[Item, Result](self, function: Callable[[Item], Result], item: Item) -> Result:
        with self._lock:
            worker = self._idle_workers.pop() if self._idle_workers else None
        worker = worker or Worker("A process that reads images", pipe_bytes=PIPE_BYTES)
        try:
            return worker.call(function, item)
        finally:
            with self._lock:
                self._idle_workers.append(worker)

    def set_idle_timer(self, *, is_running: bool) -> None:
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            if is_running:
                self._idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, self._close_idle_workers)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def _close_idle_workers(self) -> None:
        with self._lock:
            workers, self._idle_workers = self._idle_workers, []
        for worker in workers:
            worker.close()


_pool = _WorkerPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def get_local_process_count() -> int:
    """Return the number of torchrun processes that share this host's cores and memory; 1 without torchrun."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def map_in_workers[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], cores_per_worker: int = 1
) -> Generator[Result]:
    """Yield `function(item)` in order, computed in worker processes, a bounded number of items ahead.

    `function`, the items and the results are pickled. Paths must be absolute: a process keeps its working directory.
    """
    core_count = (os.process_cpu_count() or 1) // get_local_process_count()
    worker_count = max(1, min(core_count // cores_per_worker, MAX_WORKER_COUNT))
    _pool.set_idle_timer(is_running=False)
    try:
        with ThreadPoolExecutor(worker_count) as threads:
            yield from threads.map(lambda item: _pool.call(function, item), items, buffersize=3 * worker_count)
    finally:
        _pool.set_idle_timer(is_running=True)
