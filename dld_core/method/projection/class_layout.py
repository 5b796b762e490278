"""Label space: each class has a disc, and a sample lies at the weighted mean of its classes' discs."""

import numpy as np
import pandas as pd

from dld_core.method.arrays import SparseClassScores

MAX_RING_DISCS = 13  # on a ring no flow crosses a third disc, but more discs than this need a grid
MIN_RING_DISCS = 5  # fewer discs get the size that this many would have
RADIUS_TO_SPACING = 0.27  # a disc's radius over the distance to the next center; the rest is for the flows


class ClassLayout:
    """Discs in the unit square, for `class_count` classes and a last one for "no class".

    Attributes:
        centers: (class_count + 1, 2) the center of each disc.
        radius: The radius of every disc.
        offsets: (n, 2) each sample's position relative to a disc's center.
    """

    def __init__(self, positions: np.ndarray, predicted_class: np.ndarray, class_count: int) -> None:
        """`positions` is an (n, 2) projection of the features. Classes that are close in it get adjacent discs."""
        positions_by_class = pd.DataFrame(positions).groupby(predicted_class)
        class_medians = positions_by_class.median().reindex(range(class_count)).fillna(0.5).to_numpy()
        arrange_discs = _arrange_on_ring if class_count < MAX_RING_DISCS else _arrange_on_grid
        self.centers, spacing = arrange_discs(class_medians)
        self.radius = RADIUS_TO_SPACING * spacing

        # Ranks spread each class evenly over a square and keep similar samples close. The square is mapped to the disc.
        class_sizes = np.bincount(predicted_class)[predicted_class, None]
        quantiles = (positions_by_class.rank().to_numpy() - 0.5) / class_sizes
        x, y = (2 * quantiles - 1).T
        self.offsets = self.radius * np.stack([x * np.sqrt(1 - y**2 / 2), y * np.sqrt(1 - x**2 / 2)], axis=1)

    def get_positions(self, weights: SparseClassScores, indices: np.ndarray) -> np.ndarray:
        """Return the (len(indices), 2) positions of these samples. `weights` has a row for each, at any scale."""
        fractions = weights.values / weights.values.sum(1, keepdims=True).clip(1e-9)
        return (fractions[..., None] * self.centers[weights.classes]).sum(1) + self.offsets[indices]


def _arrange_on_ring(class_medians: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centers and their spacing. Classes keep their angular order, and "no class" is at the bottom."""
    disc_count = len(class_medians) + 1
    x, y = (class_medians - class_medians.mean(0)).T
    angular_rank = np.arctan2(y, x).argsort().argsort()
    angles = np.pi / 2 + 2 * np.pi * np.append(1 + angular_rank, 0) / disc_count
    unit_spacing = 2 * np.sin(np.pi / max(disc_count, MIN_RING_DISCS))  # on a ring of radius 1
    ring_radius = 0.5 / (1 + RADIUS_TO_SPACING * unit_spacing)
    centers = 0.5 + ring_radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return centers, ring_radius * unit_spacing


def _arrange_on_grid(class_medians: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centers and their spacing. Columns follow the rank of x and rows that of y, with "no class" last."""
    row_count = int(np.ceil(np.sqrt(len(class_medians) + 1)))
    x, y = np.vstack([class_medians, [np.inf, np.inf]]).T
    column = x.argsort().argsort() // row_count
    row = pd.Series(y).groupby(column).rank(method="first").to_numpy() - 1
    stagger = column % 2 / 2  # so that few flows are collinear
    spacing = 1 / (row_count + 0.5)
    centers = np.stack([(column + 0.5) / (column.max() + 1), (row + 0.5 + stagger) * spacing], axis=1)
    return centers, spacing
