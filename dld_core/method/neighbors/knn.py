"""Feature scaling, nearest-neighbor search, and groups of near duplicates."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import normalize

from dld_core.base.storage_keys import stored_as
from dld_core.method.arrays import NeighborGraph, iter_row_chunks, subsample_evenly
from dld_core.method.cpu_fallback import run_with_cpu_fallback
from dld_core.method.neighbors import approximate_knn

MAX_EXACT_SEARCH_SIZE = 20_000  # candidates on a CPU, and ten times as many on CUDA; a larger search is approximate
MAX_SCALER_SAMPLES = 100_000
DENSITY_NEIGHBOR_COUNT = 5  # over which `compute_neighbor_similarity` averages
DUPLICATE_DISTANCE_RATIO = 0.07  # of the median distance to the k-th neighbor, below which samples are near duplicates
MIN_DUPLICATE_DISTANCE = 1e-5  # allows for rounding errors
MIN_RELIABLE_NEIGHBOR_COUNT = 30  # with a smaller k, that median is unreliable, and this bound applies too:
MAX_DUPLICATE_DISTANCE = 0.02


@dataclass
class FeatureScaler:
    """Centers features and scales them to unit length: each row for cosine, on average for Euclidean distance."""

    center: np.ndarray = field(metadata=stored_as("centre"))  # (d,)
    scale: np.ndarray = field(metadata=stored_as("scale"))  # () 0 for cosine

    @classmethod
    def fit(cls, features: np.ndarray, sample_mask: np.ndarray, metric: str) -> Self:
        """Fit to the rows of `features` in `sample_mask`. `metric` is "cosine" or "euclidean"."""
        indices = subsample_evenly(np.flatnonzero(sample_mask), MAX_SCALER_SAMPLES)
        x = torch.from_numpy(features[indices].astype(np.float32))
        if metric == "cosine":
            return cls(normalize(x).mean(0).numpy(), np.array(0.0))
        rms_length = float(x.var(0, correction=0).sum()) ** 0.5
        return cls(x.mean(0).numpy(), np.array(max(rms_length, 1e-12)))

    def __call__(self, features: np.ndarray) -> Tensor:
        """Return the scaled (n, d) features."""
        scaled = torch.empty(features.shape)
        center = torch.tensor(self.center)
        for rows in iter_row_chunks(*features.shape):
            x = torch.from_numpy(features[rows].astype(np.float32))
            scaled[rows] = (x - center) / float(self.scale) if self.scale else normalize(normalize(x) - center)
        return scaled


def scale_features(features: np.ndarray, sample_mask: np.ndarray, metric: str) -> Tensor:
    """Return all `features`, scaled by a `FeatureScaler` that is fitted to the rows in `sample_mask`."""
    return FeatureScaler.fit(features, sample_mask, metric)(features)


def build_neighbor_graph(
    features: np.ndarray, candidate_mask: np.ndarray, metric: str, k: int, device: str = "cpu"
) -> NeighborGraph:
    """Scale `features` for `metric`, and find each row's k nearest rows in `candidate_mask`."""
    return find_neighbors(scale_features(features, candidate_mask, metric), candidate_mask, k, device)


def compute_pairwise_similarity(a: Tensor, b: Tensor) -> Tensor:
    """Return 1 - distance² / 2 for every pair of a row of `a` and a row of `b`."""
    return torch.addmm(1 - b.square().sum(1) / 2, a, b.T).sub_(a.square().sum(1, keepdim=True) / 2)


def find_neighbors(
    x: Tensor, candidate_mask: np.ndarray, k: int, device: str = "cpu", exact: bool | None = None
) -> NeighborGraph:
    """Find, for every row of `x`, its k nearest rows in `candidate_mask`.

    `exact=None` chooses by the number of candidates. If `device` runs out of memory, the CPU repeats the search.
    """
    return run_with_cpu_fallback(partial(_search_on_device, x, candidate_mask, k, exact=exact), device)


def _search_on_device(x: Tensor, candidate_mask: np.ndarray, k: int, device: str, exact: bool | None) -> NeighborGraph:
    """Search approximately unless `exact`, then exactly for the rows that have fewer than k neighbors."""
    candidates = np.flatnonzero(candidate_mask)
    k = min(k, len(candidates) - 1)
    if exact is None:
        exact = len(candidates) <= MAX_EXACT_SEARCH_SIZE * (10 if device == "cuda" else 1)
    graph = NeighborGraph(np.empty((len(x), k), np.int32), np.empty((len(x), k), np.float32))
    is_incomplete = np.ones(len(x), bool)

    def store_matches(queries: np.ndarray, similarity: np.ndarray, matches: np.ndarray) -> None:
        """Keep k of each query's k + 1 `matches`, which index `candidates`, dropping the query itself."""
        is_self = candidates[matches] == queries[:, None]
        kept_columns = is_self.argsort(axis=1, stable=True)[:, :k]
        graph.index[queries] = candidates[np.take_along_axis(matches, kept_columns, 1)]
        graph.similarity[queries] = np.take_along_axis(similarity, kept_columns, 1)
        is_incomplete[queries] = (matches < 0).any(1)

    if not exact:
        batches = approximate_knn.search_approximate_neighbors(x.numpy(), candidates, k + 1)
        for rows, squared_distances, matches in batches:
            store_matches(np.arange(len(x))[rows], 1 - squared_distances / 2, matches)

    remaining = np.flatnonzero(is_incomplete)
    if len(remaining):
        candidate_features = x[candidates].to(device)
        max_elements = 50_000_000 if device == "cuda" else 4_000_000
        for rows in iter_row_chunks(len(remaining), len(candidates), max_elements):
            queries = remaining[rows]
            nearest = compute_pairwise_similarity(x[queries].to(device), candidate_features).topk(k + 1)
            store_matches(queries, nearest.values.cpu().numpy(), nearest.indices.cpu().numpy())
    return graph


def compute_neighbor_similarity(graph: NeighborGraph, duplicate_group: np.ndarray) -> np.ndarray:
    """Return each sample's mean similarity to its nearest neighbors outside its duplicate group; 1 without any."""
    mean_similarity = np.empty(len(duplicate_group), np.float32)
    for rows in iter_row_chunks(*graph.index.shape):
        is_outside = duplicate_group[graph.index[rows]] != duplicate_group[rows, None]
        is_counted = is_outside & (is_outside.cumsum(1) <= DENSITY_NEIGHBOR_COUNT)
        total_distance = ((1 - graph.similarity[rows]) * is_counted).sum(1)
        mean_similarity[rows] = 1 - total_distance / is_counted.sum(1).clip(1)
    return mean_similarity


def find_duplicate_groups(
    graph: NeighborGraph, is_voter: np.ndarray, known_group: np.ndarray | None = None
) -> np.ndarray:
    """Return, for each sample, the index of the first voter among its near duplicates; its own index without one.

    Neighbors that share a value of the (n,) `known_group` are near duplicates at any distance.
    """
    distance = 1 - graph.similarity
    typical_distance = float(np.median(distance[is_voter, -1]))
    is_duplicate = distance <= max(DUPLICATE_DISTANCE_RATIO * typical_distance, MIN_DUPLICATE_DISTANCE)
    if distance.shape[1] < MIN_RELIABLE_NEIGHBOR_COUNT:
        is_duplicate &= distance <= MAX_DUPLICATE_DISTANCE
    if known_group is not None:
        is_duplicate |= known_group[graph.index] == known_group[:, None]
    return connect_groups(graph, is_duplicate, is_voter)


def connect_groups(graph: NeighborGraph, is_linked: np.ndarray, is_voter: np.ndarray) -> np.ndarray:
    """Return the first index of each sample's connected component, over the edges in the (n, k) mask `is_linked`.

    Only voters form components. Any other sample joins that of the nearest voter to which it is linked.
    """
    sample_count = len(is_voter)
    is_linked = is_linked & is_voter[graph.index]
    rows, columns = np.nonzero(is_linked & is_voter[:, None])
    edges = coo_array((np.ones(len(rows), bool), (rows, graph.index[rows, columns])), shape=(sample_count,) * 2)
    _, component = connected_components(edges, directed=False)
    _, first_indices = np.unique(component, return_index=True)
    group = first_indices[component]
    nearest_linked = graph.index[np.arange(sample_count), is_linked.argmax(1)]
    return np.where(~is_voter & is_linked.any(1), group[nearest_linked], group)
