"""Under torchrun, the leader (rank 0) runs the pipeline, and sends the followers their share of the heavy work.

The followers share the leader's files, and never open the database.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any

lazy import torch
lazy from torch import distributed

_TIMEOUT = timedelta(days=2)  # the followers wait while the leader works alone


def get_rank() -> int:
    """Return this process's rank; 0 without torchrun."""
    return int(os.environ["RANK"]) if get_world_size() > 1 else 0


def get_world_size() -> int:
    """Return the number of processes; 1 without torchrun."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


@contextmanager
def run_on_followers[T](function: Callable[..., T], *args: Any) -> Iterator[list[T]]:
    """Have each follower call `function(*args)` while the leader runs the block.

    The yielded list holds the followers' results once the block has ended.
    """
    results: list[T] = []
    has_followers = get_world_size() > 1
    if has_followers:
        _broadcast_call((function, args))
    yield results
    if has_followers:
        results += _gather_results(None)[1:]


def serve_leader() -> None:
    """Execute the leader's calls until it releases the followers."""
    while call := _broadcast_call(None):
        function, args = call
        _gather_results(function(*args))
    distributed.destroy_process_group()


def release_followers() -> None:
    """Make `serve_leader` return in every follower."""
    if get_world_size() > 1:
        _broadcast_call(None)
        distributed.destroy_process_group()


def _broadcast_call(call: tuple[Callable, tuple] | None) -> tuple[Callable, tuple] | None:
    """Return the leader's `call` in every process."""
    if not distributed.is_initialized():
        _initialize_process_group()
    message = [call]
    distributed.broadcast_object_list(message)
    return message[0]


def _gather_results(result: Any) -> list[Any]:
    results = [None] * get_world_size()
    distributed.all_gather_object(results, result)
    return results


def _initialize_process_group() -> None:
    # Optimizers import torch._dynamo, which keeps the process group as a default argument if one exists by then. The
    # group could then never be destroyed, and its threads would sometimes abort the process at exit.
    import_module("torch._dynamo")
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_TIMEOUT)
