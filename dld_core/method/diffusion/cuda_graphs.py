"""Capture a module in CUDA graphs, which launch its many small kernels with one call."""

import gc
from typing import Any

import torch
from torch import Tensor, nn


def capture_training_graphs(module: nn.Module, sample_inputs: tuple[Tensor, ...], memory_pool: Any) -> Any:
    """Return `module` with its forward and backward pass graphed, for inputs shaped like `sample_inputs`.

    Modules may share a `memory_pool` if each one's step finishes before another's begins.
    """
    # The warm-up passes update BatchNorm's statistics, which would make a resumed run differ from an uninterrupted one.
    original_buffers = [buffer.clone() for buffer in module.buffers()]
    # The graphs of an earlier training are in reference cycles, and collecting one during a capture aborts the capture.
    gc.collect()
    was_gc_enabled = gc.isenabled()
    gc.disable()
    try:
        graphed_module = torch.cuda.make_graphed_callables(module, sample_inputs, pool=memory_pool)
    finally:
        if was_gc_enabled:
            gc.enable()
    for buffer, original in zip(module.buffers(), original_buffers, strict=True):
        buffer.copy_(original)
    return graphed_module
