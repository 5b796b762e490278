"""The position and category of each sample in each frame of the trajectory map, and selections on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from dld_core.method.projection.class_layout import ClassLayout
from dld_core.method.projection.pca import compute_principal_components, scale_to_unit_square
from dld_core.project.decisions.current_labels import UNREVIEWED
from dld_core.review.filters import SampleFilter
from dld_core.review.run_alignment import RunAlignment
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.review.trajectories import categories
from dld_core.review.trajectories.categories import get_class_category
from dld_core.review.trajectories.class_scores import convert_to_current_classes
from dld_core.review.trajectories.frames import FRAME_SEQUENCES, get_final_classes

MAX_DRAWN_POINTS = 20_000  # beyond this, the unflagged samples are subsampled
MIN_UNFLAGGED_POINTS = 8_000
PREVIEW_PROJECTION = "pca"  # computed on demand, whereas a job stores the others

_layout_cache: WeakKeyDictionary[RunAlignment, dict[object, Any]] = WeakKeyDictionary()


@dataclass
class MapView:
    projection: Literal["umap", "tsne", "pca"] = "umap"
    space: Literal["features", "labels"] = "features"
    scores: Literal["predicted", "from_label", "raw"] = "predicted"  # a key of FRAME_SEQUENCES
    color_by: Literal["prediction", "given", "partition", "confidence", "status", "injected_noise"] = "prediction"
    filter: SampleFilter = field(default_factory=SampleFilter)


class TrajectoryMap:
    """One view of a snapshot's run. Rows are run indices; classes are current indices, with -1 for "no class".

    Attributes:
        matching_rows: The rows that pass the view's filter.
        given: (n_rows,) the class in which each sample starts.
        final: (n_rows,) the class in which each sample ends.
        classes: The category of each class. The last one is "no class", so -1 indexes it.
        categories: The categories of the view's `color_by`, in legend order.
    """

    def __init__(self, snapshot: ReviewSnapshot, view: MapView) -> None:
        self.snapshot, self.view = snapshot, view
        self.suggestions = snapshot.suggestions
        self.sequence = FRAME_SEQUENCES[view.scores](self.suggestions)
        sample_index = self.suggestions.sample_index
        self.matching_rows = np.flatnonzero((sample_index >= 0) & view.filter.compute_mask(snapshot)[sample_index])
        self.given = self.suggestions.alignment.given
        self.final = get_final_classes(self.suggestions)
        self.is_changed = self.given != self.final
        class_indices = [*range(len(snapshot.classes.names)), -1]
        self.classes = [get_class_category(snapshot.classes, index) for index in class_indices]
        self._class_ids = np.array([category.id for category in self.classes])
        self.categories = categories.FIXED_CATEGORIES.get(view.color_by, self.classes)

    def _get_cached[T](self, name: str, compute: Callable[[], T]) -> T:
        """Cache a value until the samples, the classes or the run change."""
        cache, key = _layout_cache.setdefault(self.suggestions.alignment, {}), (name, self.view.projection)
        if key not in cache:
            cache[key] = compute()
        return cache[key]

    @cached_property
    def feature_positions(self) -> np.ndarray:
        """(n_rows, 2) the projection of the features, in the unit square."""
        arrays = self.suggestions.arrays
        if self.view.projection != PREVIEW_PROJECTION:
            return arrays.load_projection(self.view.projection)
        return self._get_cached(
            "positions", lambda: scale_to_unit_square(compute_principal_components(arrays.feature_set.weak))
        )

    @cached_property
    def class_layout(self) -> ClassLayout:
        def compute_layout() -> ClassLayout:
            posterior = convert_to_current_classes(self.suggestions, self.suggestions.arrays.suggestions.posterior)
            disc_index = posterior.top_class % len(self.classes)
            return ClassLayout(self.feature_positions, disc_index, len(self.classes) - 1)

        return self._get_cached("class_layout", compute_layout)

    def get_sample_ids(self, rows: np.ndarray) -> np.ndarray:
        return self.snapshot.samples.id[self.suggestions.sample_index[rows]]

    def select_drawn_rows(self) -> np.ndarray:
        """Return all changed rows and a sample of the others. The changed ones are last, so they are drawn on top."""
        random_keys = np.random.default_rng(0).random(len(self.given))  # by row, so a filter keeps the same sample
        rows = self.matching_rows[np.argsort(random_keys[self.matching_rows])]
        changed_rows, unchanged_rows = rows[self.is_changed[rows]], rows[~self.is_changed[rows]]
        unchanged_count = max(MAX_DRAWN_POINTS - len(changed_rows), MIN_UNFLAGGED_POINTS)
        return np.concatenate([unchanged_rows[:unchanged_count], changed_rows])

    def get_positions(self, frame_index: int, rows: np.ndarray) -> np.ndarray:
        """Return (len(rows), 2) map coordinates."""
        if self.view.space == "features":
            return self.feature_positions[rows]
        return self.class_layout.get_positions(self.sequence.get_weights(frame_index, rows), rows)

    def get_uncertain_mask(self, frame_index: int, rows: np.ndarray) -> np.ndarray:
        if self.view.color_by != "prediction":
            return np.zeros(len(rows), bool)
        return self.sequence.get_uncertain_mask(frame_index, rows)

    def get_category_ids(self, frame_index: int, rows: np.ndarray) -> np.ndarray:
        """Return the `Category.id` by which each of `rows` is colored."""
        sample_indices = self.suggestions.sample_index[rows]
        match self.view.color_by:
            case "prediction":
                return self._class_ids[self.sequence.get_weights(frame_index, rows).classes[:, 0]]
            case "given":
                return self._class_ids[self.given[rows]]
            case "partition":
                return self.suggestions.partition[sample_indices]
            case "status":
                return self.snapshot.status[sample_indices]
            case "confidence":
                confidence = np.nan_to_num(self.suggestions.confidence[sample_indices])
                return np.digitize(confidence, categories.CONFIDENCE_BIN_EDGES)
            case "injected_noise":
                return self._compare_with_original_labels(rows)

    def _compare_with_original_labels(self, rows: np.ndarray) -> np.ndarray:
        """Return the ids of the "injected_noise" categories. An exclusion leaves the given label as it is."""
        original = self.suggestions.class_index[self.suggestions.arrays.run_labels.original[rows]]
        given, final = self.given[rows], self.final[rows]
        ends_wrong = (np.where(final >= 0, final, given) != original) & (original >= 0)
        is_injected = given != original
        return np.select(
            [is_injected & ends_wrong, is_injected, ends_wrong],
            [categories.NOISE_MISSED, categories.NOISE_CORRECTED, categories.WRONGLY_CHANGED],
            categories.UNTOUCHED,
        )

    def locate_classes(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """Return the position at which to name each class of `rows`, largest class first."""
        final = self.final[rows]
        if self.view.space == "labels":
            class_sizes = pd.Series(np.append(final, self.given[rows])).value_counts()
            return {index: self.class_layout.centers[index] for index in class_sizes.index}
        # The sample nearest to the class's median is used, since the median itself may lie between two clusters.
        positions = pd.DataFrame(self.feature_positions[rows])
        squared_distance = ((positions - positions.groupby(final).transform("median")) ** 2).sum(axis=1)
        nearest = squared_distance.groupby(final).idxmin()
        class_sizes = pd.Series(final).value_counts()
        return {index: self.feature_positions[rows[nearest[index]]] for index in class_sizes.index if index >= 0}

    def count_flows(self) -> pd.DataFrame:
        """Return `count` and `unreviewed_count` for each pair of a given and a different final class, largest first."""
        rows = self.matching_rows[self.is_changed[self.matching_rows]]
        is_unreviewed = pd.Series(self.snapshot.status[self.suggestions.sample_index[rows]] == UNREVIEWED)
        flows = is_unreviewed.groupby([self.given[rows], self.final[rows]]).agg(count="size", unreviewed_count="sum")
        return flows.sort_values("count", ascending=False, kind="stable")

    def select_flow(self, given_class_id: int, final_class_id: int) -> np.ndarray:
        is_in_flow = (self._class_ids[self.given] == given_class_id) & (self._class_ids[self.final] == final_class_id)
        return self.matching_rows[is_in_flow[self.matching_rows]]

    def select_category(self, frame_index: int, category_id: int) -> np.ndarray:
        return self.matching_rows[self.get_category_ids(frame_index, self.matching_rows) == category_id]

    def select_polygon(
        self, frame_index: int, polygon: list[tuple[float, float]], hidden_category_ids: list[int]
    ) -> np.ndarray:
        """Return the matching rows inside `polygon`, drawn or not, except those of hidden categories."""
        rows = self.matching_rows[_is_inside_polygon(self.get_positions(frame_index, self.matching_rows), polygon)]
        return rows[~np.isin(self.get_category_ids(frame_index, rows), hidden_category_ids)]


def _is_inside_polygon(positions: np.ndarray, polygon: list[tuple[float, float]]) -> np.ndarray:
    """Apply the even-odd rule: a ray from an interior point crosses the outline an odd number of times."""
    x, y = positions.T
    is_inside = np.zeros(len(positions), bool)
    for (x1, y1), (x2, y2) in zip(polygon, polygon[1:] + polygon[:1], strict=True):
        if y1 != y2:
            crossing_x = x1 + (y - y1) * (x2 - x1) / (y2 - y1)
            is_inside ^= ((y1 > y) != (y2 > y)) & (x < crossing_x)
    return is_inside
