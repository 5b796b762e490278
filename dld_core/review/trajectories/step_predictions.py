"""The strip on a review card that shows DLD's prediction at each reverse step.

The prediction is the expected y_0, which the screens call DLD's belief. Unlike y_t, it contains no noise.
"""

from typing import Any

import numpy as np

from dld_core.method.arrays import SparseClassScores
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.review.suggestions import SuggestedClass, SuggestedExclusion
from dld_core.review.trajectories.categories import get_class_category
from dld_core.review.trajectories.class_scores import (
    CONFIDENT_PROBABILITY,
    compute_mean_prediction,
    get_step_predictions,
    is_ambiguous,
)
from dld_core.review.trajectories.colors import make_colors_distinct

MAX_CLASS_COUNT = 3
MAX_STEP_COUNT = 6
MIN_VISIBLE_PROBABILITY = 0.05  # a class that is below this at every step is left out


def build_prediction_strip(snapshot: ReviewSnapshot, sample_index: int) -> dict[str, Any]:
    """Return the likeliest classes' probabilities at each step, and a description. The sample must be in the run."""
    suggestions = snapshot.suggestions
    prediction, run_index = suggestions.arrays.prediction, suggestions.run_index[sample_index]
    steps = get_step_predictions(prediction)
    by_step = SparseClassScores(suggestions.class_index[steps.classes[:, run_index]], steps.values[:, run_index])
    step_count = len(by_step.values)
    mean = compute_mean_prediction(suggestions, np.array([run_index]))

    probabilities_by_class: dict[int, np.ndarray] = {}
    for class_index in mean.classes[0, :MAX_CLASS_COUNT].tolist():
        probabilities = by_step.get_class_values(np.full(step_count, class_index)).astype(float)
        if not probabilities_by_class or probabilities.max() >= MIN_VISIBLE_PROBABILITY:
            probabilities_by_class[class_index] = probabilities
    categories = [get_class_category(snapshot.classes, class_index) for class_index in probabilities_by_class]
    colors = make_colors_distinct([category.color for category in categories])
    step_indices = np.unique(np.linspace(0, step_count - 1, MAX_STEP_COUNT).round().astype(int))
    sentences = _describe_prediction(snapshot, mean), _explain_suggestion(snapshot, sample_index, mean.classes[0, 0])
    return {
        "steps": prediction.frame_steps[1:][step_indices].tolist() if prediction.predicted_y_0 else [],
        "classes": [
            {"name": category.name, "color": color, "probabilities": probabilities[step_indices].round(3).tolist()}
            for category, color, probabilities in zip(categories, colors, probabilities_by_class.values(), strict=True)
        ],
        "description": " ".join(sentences).strip(),
    }


def _describe_prediction(snapshot: ReviewSnapshot, mean: SparseClassScores) -> str:
    """Describe the one row of `mean`."""
    first_name, second_name = (get_class_category(snapshot.classes, index).name for index in mean.classes[0, :2])
    first, second = mean.values[0, :2]
    if first >= CONFIDENT_PROBABILITY:
        return f"From the picture alone, DLD is sure of {first_name}."
    if is_ambiguous(mean)[0]:
        return (
            f"From the picture alone, DLD is torn between {first_name} ({first:.0%}) and {second_name} ({second:.0%})."
        )
    if first >= 0.5:
        return f"From the picture alone, DLD leans to {first_name} ({first:.0%})."
    return f"From the picture alone, DLD is unsure. Its best guess is {first_name} ({first:.0%})."


def _explain_suggestion(snapshot: ReviewSnapshot, sample_index: int, predicted_class: int) -> str:
    """Say why the suggestion differs from DLD's `predicted_class`, or return "" if it does not."""
    suggestions = snapshot.suggestions
    match suggestions.get_suggestion(sample_index):
        case SuggestedExclusion():
            return "But it has to choose a class, and this image is unlike them all."
        case SuggestedClass(class_index) if class_index != predicted_class:
            if not suggestions.is_flagged[sample_index]:
                return "That is too little to overturn the label."
            name = snapshot.classes.names[class_index]
            return f"Similar images and the usual mistakes in this data set point to {name}."
    return ""
