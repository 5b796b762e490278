"""Rough estimates of how long a run takes on this machine, without loading torch."""

import timeit
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from dld_core.base.files import compute_cache_key, read_json, write_json
from dld_core.base.settings import Settings
from dld_core.features.backbones.presets import (
    BACKBONE_PRESETS,
    TYPICAL_SECOND_PASS_FRACTION,
    get_feature_settings,
    uses_two_passes,
)
from dld_core.project.user_data import get_user_directory

STARTUP_SECONDS = 5.0
TWO_VIEW_COST_FACTOR = 1.15  # the cost of the weak and the strong view, relative to the weak one
DECODED_BYTES_PER_SECOND = 1.5e8
# The speed of bfloat16 or int8, relative to float32.
AVX512_SPEEDUP = 2.5
DEFAULT_SPEEDUP = 1.3
TRAINING_OVERHEAD_FACTOR = 3  # relative to matrix products at peak speed
TYPICAL_CONDITION_WIDTH = 768


def record_embedding_speed(settings: Settings, seconds_per_image: float) -> None:
    """Store a measured speed, for later estimates with the same feature settings and device."""
    speeds = read_json(_get_speeds_path(), {})
    speeds[_compute_speed_key(settings)] = seconds_per_image
    write_json(_get_speeds_path(), speeds, durable=False)


def estimate_embedding_seconds(settings: Settings, image_count: int, file_bytes: int, device: str) -> float | None:
    """Estimate from the last measured speed, or else from the model's size. Return None if neither is known."""
    if seconds_per_image := read_json(_get_speeds_path(), {}).get(_compute_speed_key(settings)):
        return STARTUP_SECONDS + image_count * seconds_per_image
    if device != "cpu" or settings.extractor not in BACKBONE_PRESETS["cpu"]:
        return None
    first_model, second_model = BACKBONE_PRESETS["cpu"][settings.extractor]
    if uses_two_passes(settings):
        gigaflops_per_image = first_model.gigaflops + TYPICAL_SECOND_PASS_FRACTION * second_model.gigaflops
    else:
        gigaflops_per_image = TWO_VIEW_COST_FACTOR * second_model.gigaflops
    simd_extensions = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    speedup = AVX512_SPEEDUP if any("AVX512" in name for name in simd_extensions) else DEFAULT_SPEEDUP
    model_seconds = image_count * gigaflops_per_image / (speedup * _measure_gigaflops_per_second())
    return STARTUP_SECONDS + model_seconds + file_bytes / DECODED_BYTES_PER_SECOND


def estimate_training_seconds(settings: Settings, image_count: int, class_count: int) -> float | None:
    """Estimate the time on the CPU. Return None for a ResNet encoder, whose speed is measured as it trains."""
    if settings.encoder != "linear":
        return None
    models_per_image = max(settings.folds - 1, 1)
    epoch_count = settings.get_epoch_count(image_count * models_per_image // settings.folds, class_count)
    weight_count = settings.networks * settings.width * (TYPICAL_CONDITION_WIDTH + 2 * settings.width + 3 * class_count)
    # A weight costs 6 operations in a training step, and 2 in a forward pass.
    flops_per_weight = 6 * epoch_count * models_per_image + 2 * settings.steps * settings.starts
    gigaflops = image_count * weight_count * flops_per_weight / 1e9
    return STARTUP_SECONDS + TRAINING_OVERHEAD_FACTOR * gigaflops / _measure_gigaflops_per_second()


def format_duration(seconds: float) -> str:
    """Return a rounded duration, such as "40 seconds", "a minute" or "1.5 hours"."""
    if seconds < 55:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    minutes = round(seconds / 60)
    if minutes == 1:
        return "a minute"
    return f"{minutes} minutes" if minutes < 90 else f"{seconds / 3600:.1f} hours"


@cache
def _measure_gigaflops_per_second() -> float:
    """Extrapolate a float32 matrix product from one core to all. Short trials are not slowed by a busy browser."""
    side = 384
    matrix = np.ones((side, side), np.float32)
    with threadpool_limits(1, "blas"):
        best_seconds = min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))
    core_count = psutil.cpu_count(logical=False) or 1
    return core_count * 2 * side**3 / best_seconds / 1e9


def _get_speeds_path() -> Path:
    return get_user_directory() / "speeds.json"


def _compute_speed_key(settings: Settings) -> str:
    return compute_cache_key(get_feature_settings(settings), settings.device)
