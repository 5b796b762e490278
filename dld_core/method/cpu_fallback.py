"""Repeat a computation on the CPU if it does not fit on the GPU."""

from collections.abc import Callable

from dld_core.base.errors import is_out_of_memory


def run_with_cpu_fallback[T](compute: Callable[[str], T], device: str) -> T:
    """Return `compute(device)`, or `compute("cpu")` if `device` runs out of memory."""
    try:
        return compute(device)
    except RuntimeError as error:
        if device == "cpu" or not is_out_of_memory(error):
            raise
    return compute("cpu")  # outside the handler, whose traceback keeps the GPU tensors alive
