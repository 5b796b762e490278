"""Class distributions from the labels of each sample's neighbors."""

import numpy as np
import torch
from torch import Tensor

from dld_core.method.arrays import NeighborGraph, SparseClassScores, iter_row_chunks


class NeighborVote:
    """A weighted vote of the neighbors. A duplicate group has one vote in total, and none for its own members.

    A neighbor's weight is proportional to exp(inverse_temperature * similarity), so 0 gives a uniform vote.
    """

    def __init__(
        self,
        graph: NeighborGraph,
        duplicate_group: np.ndarray,
        is_voter: np.ndarray,
        inverse_temperature: float,
        n_classes: int,
    ) -> None:
        self.neighbor_index = graph.index
        self.n_classes = n_classes
        voter_counts = np.bincount(duplicate_group[is_voter], minlength=len(duplicate_group))
        group_size = voter_counts[duplicate_group].astype(np.float32)
        self.weights = torch.empty(graph.index.shape)
        for rows in iter_row_chunks(*graph.index.shape):
            neighbors, similarity = graph.index[rows], graph.similarity[rows]
            may_vote = (duplicate_group[neighbors] != duplicate_group[rows, None]) & is_voter[neighbors]
            kernel = np.exp(inverse_temperature * (similarity - similarity[:, :1]))
            weights = may_vote * kernel / group_size[neighbors].clip(1)
            self.weights[rows] = torch.from_numpy(weights / np.maximum(weights.sum(1, keepdims=True), 1e-30))

    def __call__(self, targets: SparseClassScores, rows: slice) -> Tensor:
        """Return the (rows, c) weighted mean of the neighbors' `targets`."""
        neighbors = self.neighbor_index[rows].ravel()
        weights = self.weights[rows]
        classes = torch.from_numpy(targets.classes.take(neighbors, axis=0)).view(len(weights), -1).long()
        values = torch.from_numpy(targets.values.take(neighbors, axis=0)).view(*weights.shape, -1)
        votes = (values * weights[..., None]).flatten(1)
        return torch.zeros(len(weights), self.n_classes).scatter_add_(1, classes, votes)
