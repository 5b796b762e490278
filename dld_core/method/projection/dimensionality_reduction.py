"""Projects features to two dimensions with UMAP or t-SNE."""

import numpy as np
import torch
from torch import Tensor
lazy from sklearn.manifold import TSNE

from dld_core.method.arrays import NeighborGraph
from dld_core.method.neighbors.knn import find_neighbors
from dld_core.method.projection.pca import compute_principal_components, scale_to_unit_square
from dld_core.method.projection.umap_layout import NEIGHBOR_COUNT, compute_umap_layout

MAX_FIT_SAMPLES = {"umap": 150_000, "tsne": 5_000}  # the other samples are interpolated from their neighbors
MIN_FIT_SAMPLES = 2 * NEIGHBOR_COUNT  # fewer samples get a PCA projection
INTERPOLATION_NEIGHBOR_COUNT = 5
TSNE_COMPONENT_COUNT = 50


def project_to_2d(features: Tensor, graph: NeighborGraph, method: str) -> np.ndarray:
    """Return (n, 2) positions in the unit square. `graph` is among all `features`; `method` is "umap" or "tsne"."""
    is_fitted = np.random.default_rng(0).permutation(len(features)) < MAX_FIT_SAMPLES[method]
    if is_fitted.all():
        return scale_to_unit_square(_fit_layout(features, graph, method))

    positions = np.empty((len(features), 2), np.float32)
    positions[is_fitted] = _fit_layout(features[torch.from_numpy(is_fitted)], None, method)
    neighbors = find_neighbors(features, is_fitted, INTERPOLATION_NEIGHBOR_COUNT).index[~is_fitted]
    # Unlike the mean, the median does not fall between two clusters. The nearest neighbor breaks its ties.
    positions[~is_fitted] = 0.7 * np.median(positions[neighbors], axis=1) + 0.3 * positions[neighbors[:, 0]]
    return scale_to_unit_square(positions)


def _fit_layout(features: Tensor, graph: NeighborGraph | None, method: str) -> np.ndarray:
    """Return (n, 2) positions at any scale. Without a `graph`, UMAP searches the neighbors first."""
    if len(features) < MIN_FIT_SAMPLES:
        return compute_principal_components(features.numpy())
    if method == "tsne":
        return _compute_tsne_layout(features.numpy())
    graph = graph or find_neighbors(features, np.ones(len(features), bool), NEIGHBOR_COUNT)
    return compute_umap_layout(graph, compute_principal_components(features.numpy()))


def _compute_tsne_layout(features: np.ndarray) -> np.ndarray:
    jitter = np.random.default_rng(0).normal(0, 1e-6, (len(features), 1))  # t-SNE fails on identical points
    points = compute_principal_components(features, TSNE_COMPONENT_COUNT) + jitter
    return TSNE(perplexity=min(30, len(features) / 4), max_iter=600, random_state=0).fit_transform(points)
