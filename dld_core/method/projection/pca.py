"""Principal component analysis. It needs only numpy, so the server can run it for a preview of the map."""

import numpy as np

from dld_core.method.arrays import iter_row_chunks

MAX_FIT_SAMPLES = 2_000


def compute_principal_components(features: np.ndarray, component_count: int = 2) -> np.ndarray:
    """Return (n, component_count) coordinates for (n, d) `features`. Components that do not exist are 0."""
    fit_indices = np.random.default_rng(0).permutation(len(features))[:MAX_FIT_SAMPLES]
    fit_features = features[np.sort(fit_indices)].astype(np.float32)
    mean = fit_features.mean(0)
    axes = np.linalg.svd(fit_features - mean, full_matrices=False).Vh[:component_count]
    components = np.zeros((len(features), component_count), np.float32)
    for rows in iter_row_chunks(*features.shape):
        components[rows, : len(axes)] = (features[rows].astype(np.float32) - mean) @ axes.T
    return components


def scale_to_unit_square(positions: np.ndarray) -> np.ndarray:
    """Scale each axis of (n, 2) `positions` to the range from 0 to 1. A constant axis becomes 0.5."""
    center = (positions.min(0) + positions.max(0)) / 2
    return ((positions - center) / np.ptp(positions, axis=0).clip(1e-9) + 0.5).clip(0, 1)
