"""A short description of this machine for bug reports. It names no file and needs no download."""

import locale
import platform
import time
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import psutil
import torch
lazy import timm

from dld_core.base.settings import Settings
from dld_core.features.backbones.acceleration import accelerate_model
from dld_core.features.devices import explain_cpu_fallback, list_available_devices, select_device, select_precision
from dld_core.method.arrays import Labels
from dld_core.method.curation import Curation

PACKAGES = ("torch", "torchvision", "timm", "open_clip_torch", "huggingface_hub", "numpy", "pillow", "streamlit")


def build_diagnostic_report() -> str:
    """Return the versions, the device and the results of two self-tests on it, one item per line."""
    device = select_device("auto")
    precision = select_precision("auto", device)
    memory_gib = psutil.virtual_memory().total / 2**30
    items = {
        "DLD Curator": _get_package_version("dld-curator"),
        "System": f"{platform.system()} {platform.release()}, {platform.machine()}, {memory_gib:.0f} GB of memory",
        "Python": f"{platform.python_version()}, text in {locale.getencoding()}",
        "Packages": ", ".join(f"{name} {_get_package_version(name)}" for name in PACKAGES),
        "Built for": f"CUDA {torch.version.cuda or 'none'}, {torch.backends.cpu.get_cpu_capability()}",
        "Device": f"{list_available_devices()[device]} ({device})",
        "Note": explain_cpu_fallback(),
        "Number format": precision,
        "Extractor test": _run_self_test(lambda: _check_extractor(device, precision)),
        "Method test": _run_self_test(lambda: _check_method(device)),
    }
    return "\n".join(f"{name + ':':16}{value}" for name, value in items.items() if value)


def _get_package_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "missing"


def _run_self_test(check: Callable[[], bool]) -> str:
    """Run `check`, and describe its result or its exception."""
    start_time = time.perf_counter()
    try:
        has_passed = check()
    except Exception as error:  # any exception belongs in the report
        first_line = str(error).partition("\n")[0]
        return f"FAILED with {type(error).__name__}: {first_line}"
    return f"passed in {time.perf_counter() - start_time:.1f} s" if has_passed else "FAILED with a wrong result"


@torch.no_grad()
def _check_extractor(device: str, precision: str) -> bool:
    """Compare a tiny transformer with random weights on `device` with the same model in float32 on the CPU."""
    model = timm.create_model("test_vit", num_classes=0).eval()
    pixels = torch.randn(2, 3, 160, 160)
    expected = model(pixels)
    input_dtype = accelerate_model(model, precision, device)
    actual = model(pixels.to(device, input_dtype)).float().cpu()
    return bool(torch.cosine_similarity(expected, actual).min() > 0.98)


def _check_method(device: str) -> bool:
    """Correct the labels of three well-separated clusters, in which every tenth label is wrong."""
    rng = np.random.default_rng(0)
    true_labels = np.arange(150) % 3
    features = rng.normal(size=(3, 32))[true_labels] + 0.5 * rng.normal(size=(150, 32))
    given_labels = np.where(np.arange(150) % 10, true_labels, (true_labels + 1) % 3)
    curation = Curation({"weak": features}, Labels.from_given(given_labels, 3), Settings(epochs=20, width=32), device)
    return bool((curation.suggestions.suggested == true_labels).mean() > 0.97)
