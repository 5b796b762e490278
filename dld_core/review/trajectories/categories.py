"""The categories by which the map colors its points."""

from dataclasses import dataclass

from dld_core.method.arrays import PARTITION_NAMES
from dld_core.project.database.classes import Classes
from dld_core.project.decisions.current_labels import STATUSES
from dld_core.review.trajectories.colors import GRAY, PALETTE, PARTITION_COLORS


@dataclass(frozen=True)
class Category:
    """A legend entry. The browser refers to it by `id`, which does not change when other classes do."""

    id: int
    name: str
    color: str
    marker_index: int = 0  # distinguishes categories that share a color


NO_CLASS = Category(0, "no class", GRAY)  # where unlabeled samples start, and suggested exclusions end


def get_class_category(classes: Classes, class_index: int) -> Category:
    """Return the category of a class, or NO_CLASS for -1. Its style depends on the class id alone."""
    if class_index < 0:
        return NO_CLASS
    class_id = int(classes.id_by_index[class_index])
    marker_index, color_index = divmod(class_id - 1, len(PALETTE))
    return Category(class_id, classes.names[class_index], PALETTE[color_index], marker_index)


def _number_categories(colors_by_name: dict[str, str]) -> list[Category]:
    return [Category(index, name, color) for index, (name, color) in enumerate(colors_by_name.items())]


CONFIDENCE_BIN_EDGES = [0.5, 0.7, 0.9, 0.99]
UNTOUCHED, NOISE_CORRECTED, NOISE_MISSED, WRONGLY_CHANGED = range(4)
_STATUS_NAMES = ["kept" if status == "rejected" else status for status in STATUSES]  # as on the buttons

# For each value of `MapView.color_by` that does not color by class.
FIXED_CATEGORIES = {
    "partition": _number_categories(dict(zip(PARTITION_NAMES, PARTITION_COLORS, strict=True))),
    "status": _number_categories(dict(zip(_STATUS_NAMES, [GRAY, *PALETTE], strict=False))),
    "confidence": _number_categories(
        {
            "under 50%": "#7b2c8f",
            "50 to 70%": "#3b6fb0",
            "70 to 90%": "#21a08c",
            "90 to 99%": "#8ccb4a",
            "99% and over": GRAY,
        }
    ),
    "injected_noise": [
        Category(UNTOUCHED, "untouched", GRAY),
        Category(NOISE_CORRECTED, "planted, put right", "#009e73"),
        Category(NOISE_MISSED, "planted, missed", "#d55e00"),
        Category(WRONGLY_CHANGED, "changed without need", "#7f5bd6"),
    ],
}
