"""UMAP (McInnes, Healy and Melville, 2018) by umap-learn, on our own neighbor graph.

numba compiles umap-learn on first use, which takes over a minute, and caches the result on disk. Running this module
fills that cache in advance:

    python -m dld_core.method.projection.umap_layout
"""

import warnings

import numpy as np
lazy from scipy.spatial import KDTree
lazy from umap import UMAP

from dld_core.method.arrays import NeighborGraph

NEIGHBOR_COUNT = 15
MIN_DISTANCE = 0.5  # above the default of 0.1, so that clusters fill the map and leave space for thumbnails


def compute_umap_layout(graph: NeighborGraph, initial_positions: np.ndarray) -> np.ndarray:
    """Return (n, 2) positions, optimized from the (n, 2) `initial_positions`."""
    # umap-learn expects each sample as its own first neighbor.
    own_indices = np.arange(len(initial_positions))
    indices = np.column_stack([own_indices, graph.index[:, :NEIGHBOR_COUNT]]).astype(np.int32)
    distances = np.sqrt(2 * (1 - graph.similarity[:, :NEIGHBOR_COUNT]).clip(0))
    distances = np.pad(distances, ((0, 0), (1, 0))).astype(np.float32)
    initial_positions = np.ascontiguousarray(initial_positions, np.float32)
    model = UMAP(
        n_neighbors=indices.shape[1],
        precomputed_knn=(indices, distances),
        init=initial_positions,
        min_dist=MIN_DISTANCE,
        compatibility_layout=False,
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"precomputed_knn\[2\]")  # only `transform` needs a search index
        return model.fit_transform(initial_positions)  # given the graph and `init`, only the row count matters


def precompile_umap() -> None:
    """Lay out random points, which compiles and caches the code that a real layout uses."""
    points = np.random.default_rng(0).random((300, 2), np.float32)
    distances, indices = KDTree(points).query(points, 1 + NEIGHBOR_COUNT)
    compute_umap_layout(NeighborGraph(indices[:, 1:], 1 - distances[:, 1:] ** 2 / 2), points)


if __name__ == "__main__":
    precompile_umap()
