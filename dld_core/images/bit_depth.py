"""Map pixel values of more than 8 bits to a visible 8-bit range."""

from typing import NamedTuple

import numpy as np

type IntensityRange = tuple[float, float]  # the black point and the white point

_CLIPPED_PERCENT = 0.05  # of the pixels at either end, such as a sensor's hot pixels
_STANDARD_BIT_DEPTHS = (8, 10, 12, 14, 16)
_MIN_RANGE_COVERAGE = 0.2  # values that span less of their bit depth, as in thermal images, are stretched
_MAX_SAMPLED_SIDE = 512  # pixels
_NO_DATA_MAGNITUDE = 1e30  # raster formats mark missing pixels with values beyond this


class ValueRange(NamedTuple):
    """The range of one image's pixel values, without outliers."""

    low: float
    high: float
    is_integer: bool


def measure_value_range(values: np.ndarray) -> ValueRange:
    """Measure the range of an (height, width[, channels]) array on a subsample, ignoring NaN and no-data values."""
    stride = 1 + max(values.shape) // _MAX_SAMPLED_SIDE
    sample = values[::stride, ::stride].astype(np.float64)
    sample = sample[np.abs(sample) < _NO_DATA_MAGNITUDE]
    is_integer = values.dtype.kind != "f"
    if not sample.size:
        return ValueRange(0.0, 0.0, is_integer)
    low, high = np.percentile(sample, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT], method="nearest")
    return ValueRange(float(low), float(high), is_integer)


def choose_intensity_range(value_ranges: list[ValueRange]) -> IntensityRange:
    """Return the standard range that the values cover, such as 12 bits or 0 to 1, or else their own range."""
    low = min(value_range.low for value_range in value_ranges)
    high = max(value_range.high for value_range in value_ranges)
    standard_white_points = [2.0**bit_depth - 1 for bit_depth in _STANDARD_BIT_DEPTHS]
    if not all(value_range.is_integer for value_range in value_ranges):
        standard_white_points.insert(0, 1.0)
    white_point = next((candidate for candidate in standard_white_points if high <= candidate), None)
    if white_point and low >= 0 and (high - low >= _MIN_RANGE_COVERAGE * white_point or high == low):
        return 0.0, white_point
    return low, high if high > low else low + 1


def scale_to_uint8(values: np.ndarray, intensity_range: IntensityRange) -> np.ndarray:
    """Map `intensity_range` linearly to 0..255. Values outside it are clipped, and NaN becomes 0."""
    black_point, white_point = intensity_range
    clipped = np.nan_to_num(values.astype(np.float32), nan=black_point).clip(black_point, white_point)
    scaled = (clipped - black_point) * (255 / (white_point - black_point))
    return scaled.round().clip(0, 255).astype(np.uint8)
