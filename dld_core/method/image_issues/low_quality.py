"""The probability that an image is too small, blank, dark, overexposed or blurred, from its quality metrics."""

from dataclasses import dataclass
from functools import cache

import numpy as np
lazy import pandas as pd

from dld_core.method.image_issues.prevalence import adjust_to_prevalence
from dld_core.method.weights import read_weights

# The annotator's word for each defect. A defect also causes later ones, as a blank image has no sharp edge, so the
# first that is likely names the image.
DEFECT_TITLES = {
    "small": "Very small",
    "blank": "Blank",
    "dark": "Dark",
    "overexposed": "Overexposed",
    "blurred": "Blurred",
}
MIN_DEFECT_PROBABILITY = 0.5  # a defect is reported if it is likelier than not
GRAY_LEVEL = 1 / 255  # keeps the logarithm of a flat image's statistics finite


@dataclass(frozen=True)
class DefectWeights:
    """A logistic regression on the shortfall of one statistic of `compute_log_statistics`."""

    typical_log_statistic: float  # the median of the photos without a defect
    intercept: float
    shortfall: float


@dataclass(frozen=True)
class LowQualityWeights:
    """The fitted parameters of all defects."""

    prevalence: float  # of each defect among the fitted images
    defects: dict[str, DefectWeights]  # by the keys of `DEFECT_TITLES`


@cache
def load_low_quality_weights() -> LowQualityWeights:
    """Return the weights that ship with the package."""
    return read_weights("low_quality", LowQualityWeights)


def compute_log_statistics(metrics: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return, by defect, the (n,) logarithm of the quantity that it reduces. `metrics` has `ImageQuality`'s fields."""
    statistics = {
        "small": np.minimum(metrics["width"], metrics["height"]),
        "blank": 1 - metrics["blankness"],  # the range of gray levels
        "dark": 1 - metrics["darkness"],  # from black to the brightest level
        "overexposed": 1 - metrics["blankness"] + metrics["darkness"],  # from the darkest level to white
        "blurred": 1 - metrics["blur"],
    }
    return {defect: np.log(np.asarray(values, float) + GRAY_LEVEL) for defect, values in statistics.items()}


def compute_shortfall(log_statistic: np.ndarray, typical_log_statistic: float) -> np.ndarray:
    """Return how far each of the (n,) values lies below the dataset's median, or below the typical value if lower.

    So neither is a dataset of 32 px images all too small, nor is a 500 px image among much larger ones.
    """
    measured_values = log_statistic[~np.isnan(log_statistic)]
    median = np.median(measured_values) if len(measured_values) else typical_log_statistic
    return min(median, typical_log_statistic) - log_statistic


def compute_defect_probabilities(metrics: pd.DataFrame, weights: LowQualityWeights | None = None) -> np.ndarray:
    """Return the (n, defects) probabilities, in the order of `DEFECT_TITLES`; NaN for an unmeasured image."""
    weights = weights or load_low_quality_weights()
    log_statistics = compute_log_statistics(metrics)
    columns = []
    for defect in DEFECT_TITLES:
        regression = weights.defects[defect]
        shortfall = compute_shortfall(log_statistics[defect], regression.typical_log_statistic)
        columns.append(
            adjust_to_prevalence(regression.intercept + regression.shortfall * shortfall, weights.prevalence)
        )
    return np.column_stack(columns)


def find_likely_defect(defect_probabilities: np.ndarray) -> str | None:
    """Return the title of the first defect to report, given one image's (defects,) probabilities."""
    defects = zip(DEFECT_TITLES.values(), defect_probabilities.tolist(), strict=True)
    return next((title for title, probability in defects if probability > MIN_DEFECT_PROBABILITY), None)
