"""One sample's whole reverse process, as curves for the charts and as a description."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dld_core.method.arrays import SparseClassScores
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.review.trajectories.categories import Category, get_class_category
from dld_core.review.trajectories.class_scores import convert_to_current_classes
from dld_core.review.trajectories.colors import make_colors_distinct

MAX_NAMED_END_CLASSES = 3


@dataclass
class SampleTrajectory:
    """The last axis of each array corresponds to `classes`."""

    classes: list[Category]
    y_t: np.ndarray  # (n_frames, n_classes) of the first start
    directional: np.ndarray  # (n_frames - 1, n_classes) this and `random` add up to each change of `y_t`
    random: np.ndarray
    y_0_by_start: np.ndarray  # (n_starts, n_frames - 1, n_classes)

    @classmethod
    def from_run_classes(cls, computed: dict[str, Any], snapshot: ReviewSnapshot) -> Self:
        """Convert a result of `pipeline.trajectory` to the current classes. Those merged since the run add up."""
        class_indices = snapshot.suggestions.class_index[computed["classes"]]
        unique_indices = list(dict.fromkeys(class_indices.tolist()))
        merge_matrix = (class_indices[:, None] == unique_indices).astype(float)
        arrays = (np.array(computed[key]) @ merge_matrix for key in ("y", "directional", "random", "beliefs"))
        return cls([get_class_category(snapshot.classes, index) for index in unique_indices], *arrays)

    def build_curves(self) -> list[dict[str, Any]]:
        """Return a `ClassCurves` of assets/map/map.d.ts for each class."""
        arrays = {
            "mean_y_0": self.y_0_by_start.mean(0),
            "y_0_by_start": self.y_0_by_start,
            "y_t": self.y_t,
            "directional": self.directional,
            "random": self.random,
        }
        colors = make_colors_distinct([category.color for category in self.classes])
        return [
            {"name": category.name, "color": color}
            | {key: values[..., column].round(3).tolist() for key, values in arrays.items()}
            for column, (category, color) in enumerate(zip(self.classes, colors, strict=True))
        ]

    def describe(self) -> str:
        """Say what the two components did, and whether the end point depends on the initial noise."""
        names = [category.name for category in self.classes]
        start_count = len(self.y_0_by_start)
        end_counts = Counter(names[column] for column in self.y_0_by_start[:, -1].argmax(1)).most_common()
        (top_name, top_count), *other_ends = end_counts
        directional_name = names[self.directional.sum(0).argmax()]
        if not other_ends:
            return (
                f"The directional part pulled it to {directional_name}, while the random part only cleared away the "
                f"starting noise, which favoured {names[self.y_t[0].argmax()]}: all {start_count} starts end at "
                f"{top_name}."
            )
        phrases = [f"{top_count} of {start_count} starts {'ends' if top_count == 1 else 'end'} at {top_name}"]
        phrases += [f"{count} at {name}" for name, count in end_counts[1:MAX_NAMED_END_CLASSES]]
        if remaining_count := sum(count for _, count in end_counts[MAX_NAMED_END_CLASSES:]):
            phrases.append(f"{remaining_count} elsewhere")
        return (
            f"In the first start the directional part pulled it to {directional_name}, but the noise that the random "
            f"part clears away can tip it: {', '.join(phrases)}."
        )


def build_label_trajectory(snapshot: ReviewSnapshot, run_index: int) -> dict[str, Any] | None:
    """Return the `LabelTrajectory` of assets/map/map.d.ts for one sample, or None if its run has not stored it."""
    suggestions = snapshot.suggestions
    prediction = suggestions.arrays.prediction
    if not (stored := prediction.label_trajectory):
        return None
    y_t = SparseClassScores(stored.classes[:, run_index], stored.values[:, run_index].astype(np.float32))
    y_t = convert_to_current_classes(suggestions, y_t)  # its rows are frames
    given, leading_classes = int(suggestions.alignment.given[run_index]), y_t.classes[:, 0]
    class_indices = list(dict.fromkeys([*leading_classes[:0:-1].tolist(), *([given] if given >= 0 else [])]))
    categories = [get_class_category(snapshot.classes, index) for index in class_indices]
    colors = make_colors_distinct([category.color for category in categories])

    end_name = categories[0].name
    if given < 0:
        description = f"It has no label to start from, and ends at {end_name}."
    elif leading_classes[-1] == given:
        description = f"Started at its label, it ends there: {end_name}."
    else:
        departure_step = prediction.frame_steps[1:][leading_classes[1:] != given][0]
        given_name = snapshot.classes.names[given]
        description = f"Started at its label, {given_name}, it leaves at step {departure_step} and ends at {end_name}."
    curves = [y_t.get_class_values(np.full(len(leading_classes), index)).astype(float) for index in class_indices]
    return {
        "classes": [
            {"name": category.name, "color": color, "values": values.round(3).tolist()}
            for category, color, values in zip(categories, colors, curves, strict=True)
        ],
        "description": description,
    }
