"""Select the compute device and the extractor's precision."""

import os
import shutil
import warnings
from functools import cache

import torch

from dld_core.base.errors import CuratorError
from dld_core.features.backbones.acceleration import find_int8_input_max

GPU_DEVICES = ("cuda", "mps")
MIN_FAST_FLOAT16_CAPABILITY = (7, 0)  # CUDA compute capability; a GTX 10xx is quicker in float32


def get_local_gpu_index() -> int:
    """Return this process's CUDA device index. Under torchrun, each process of a host has its own."""
    return int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()


@cache
def find_gpu_problem(device: str) -> str:
    """Return why a small computation fails on `device`, or "". torch also lists GPUs that it has no kernels for."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they only repeat the exception
            if device == "cuda":
                torch.cuda.set_device(get_local_gpu_index())
            ones = torch.ones(1, 1, 8, 8, device=device)
            result = torch.nn.functional.conv2d(ones @ ones, ones).item()
    except Exception as error:  # each driver has its own exception types
        first_line = str(error).strip().partition("\n")[0]
        return first_line.rstrip(".") or type(error).__name__
    return "" if result == 8**3 else "it computed a wrong result"


def list_available_devices() -> dict[str, str]:
    """Return each working device with its description, fastest first."""
    descriptions = {}
    for device in GPU_DEVICES:
        if _is_listed_by_torch(device) and not find_gpu_problem(device):
            descriptions[device] = torch.cuda.get_device_name() if device == "cuda" else "Apple GPU"
    return descriptions | {"cpu": f"{torch.get_num_threads()}-core CPU"}


def explain_cpu_fallback() -> str:
    """Return why this machine's GPU is not used; "" if it is used, or if there is none."""
    reason = _explain_missing_gpu()
    return f"The CPU is used. {reason}" if reason else ""


def select_device(requested: str) -> str:
    """Resolve "auto" to the fastest working device, or check that the requested one works."""
    if requested == "cpu":  # without initializing a GPU, whose failure may be the reason for the request
        return requested
    available = list_available_devices()
    if requested != "auto" and requested not in available:
        message = f"No {requested.upper()} device is available. Choose auto or cpu. {_explain_missing_gpu()}"
        raise CuratorError(message.strip())
    device = next(iter(available)) if requested == "auto" else requested
    if device == "cuda":
        torch.backends.cudnn.deterministic = True
    return device


def select_precision(requested: str, device: str) -> str:
    """Resolve "auto" to the fastest precision of `device`, or check that the requested one runs there."""
    if requested == "int8" and not (device == "cpu" and find_int8_input_max()):
        location = "with this torch on this CPU" if device == "cpu" else "on a GPU"
        raise CuratorError(f"int8 does not run {location}. Choose auto as the precision.")
    if requested != "auto":
        return requested
    if device == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bfloat16"
        return "float16" if torch.cuda.get_device_capability() >= MIN_FAST_FLOAT16_CAPABILITY else "float32"
    if device == "mps":
        return "float16"
    if cpu_has_bfloat16():
        return "bfloat16"
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return "int8" if has_avx2 and find_int8_input_max() else "float32"


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions, and torch is allowed to use them."""
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return uses_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _is_listed_by_torch(device: str) -> bool:
    return torch.cuda.is_available() if device == "cuda" else torch.backends.mps.is_available()


def _explain_missing_gpu() -> str:
    if len(list_available_devices()) > 1:
        return ""
    remedy = "Update the driver, then run: python3 start.py reinstall"
    if _is_listed_by_torch("cuda"):
        return f"The NVIDIA card failed a test ({find_gpu_problem('cuda')}). {remedy}"
    if _is_listed_by_torch("mps"):
        return f"The Apple GPU failed a test ({find_gpu_problem('mps')})."
    if not shutil.which("nvidia-smi") or "CUDA_VISIBLE_DEVICES" in os.environ:
        return ""
    if torch.version.cuda is None:
        return f"There is an NVIDIA driver, but this torch was built without CUDA. {remedy}"
    return f"The NVIDIA driver offers no card to this torch, which needs CUDA {torch.version.cuda}. {remedy}"
