"""Thread pools for torch work. Small independent tasks are quickest when each has cores of its own."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def create_torch_thread_pool(worker_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a thread pool, and divide torch's intra-op threads among its workers meanwhile."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(1, thread_count // worker_count))
    try:
        with ThreadPoolExecutor(worker_count) as pool:
            yield pool
    finally:
        torch.set_num_threads(thread_count)


def map_on_cores[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """Yield `function(item)` in order, computing one item on each core, so that no core waits for another."""
    core_count = torch.get_num_threads()
    with create_torch_thread_pool(core_count) as pool:
        yield from pool.map(function, items, buffersize=2 * core_count)
