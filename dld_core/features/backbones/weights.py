"""Read a weights file without executing code from it."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from dld_core.base.errors import CuratorError

_STATE_DICT_KEYS = ("state_dict", "model", "model_state_dict", "net")  # under which checkpoints nest their weights


def read_tensors(file: Path) -> Any:
    """Load a safetensors file, or a torch file that holds only tensors and plain containers, onto the CPU."""
    if not file.is_file():
        raise CuratorError(f"There is no weights file at {file}.")
    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file)
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many exception types
        raise CuratorError(
            f"{file.name} is damaged, or holds more than tensors and so could run code. Save it as safetensors."
        ) from error


def load_backbone_weights(model: nn.Module, file: Path) -> None:
    """Load a checkpoint into `model`, ignoring training wrappers such as SimCLR's `encoder.` prefix and its head.

    A ResNet gets the CIFAR stem (a 3x3 convolution without pooling) if the checkpoint has one.
    """
    mismatch = CuratorError(f"{file.name} does not fit the extractor. Name the architecture that it was trained with.")
    model_state = model.state_dict()
    checkpoint = _unwrap_state_dict(read_tensors(file))
    prefix = _find_key_prefix(checkpoint, [name for name in model_state if not name.endswith("num_batches_tracked")])
    if prefix is None:
        raise mismatch
    state = {key.removeprefix(prefix): tensor for key, tensor in checkpoint.items() if key.startswith(prefix)}
    if any(key.startswith(("layer", "blocks.")) and key not in model_state for key in state):
        raise mismatch  # a deeper model of the same family
    if "conv1.weight" in state and state["conv1.weight"].shape[1:] == (3, 3, 3) and hasattr(model, "maxpool"):
        model.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    try:
        model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise mismatch from error


def _unwrap_state_dict(checkpoint: Any) -> dict[str, Tensor]:
    """Return the tensors of the state dict in `checkpoint`, which may be nested; empty if it has none."""
    if not isinstance(checkpoint, dict):
        return {}
    for key in _STATE_DICT_KEYS:
        if isinstance(checkpoint.get(key), dict):
            checkpoint = checkpoint[key]
    return {key: value for key, value in checkpoint.items() if isinstance(value, Tensor)}


def _find_key_prefix(checkpoint: dict[str, Tensor], required_names: list[str]) -> str | None:
    """Return the prefix under which `checkpoint` holds all of `required_names`, or None."""
    first_name = required_names[0]
    candidates = (key.removesuffix(first_name) for key in checkpoint if key.endswith(first_name))
    return next((prefix for prefix in candidates if all(prefix + name in checkpoint for name in required_names)), None)
