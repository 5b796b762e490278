"""Duplicate groups and outlier scores of all samples, from the neighbor graph."""

import numpy as np

from dld_core.method.arrays import NeighborGraph, compute_robust_std
from dld_core.method.neighbors.knn import compute_neighbor_similarity, find_duplicate_groups


def compute_neighbor_statistics(graph: NeighborGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's duplicate group, and the robust z-score of its distance to its neighbors outside it."""
    duplicate_group = find_duplicate_groups(graph, np.ones(len(graph.index), bool))
    distance = 1 - compute_neighbor_similarity(graph, duplicate_group)
    outlier_score = (distance - np.median(distance)) / max(compute_robust_std(distance), 1e-6)
    return duplicate_group, outlier_score.astype(np.float32)
