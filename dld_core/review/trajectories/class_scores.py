"""A run's sparse class scores, converted to the current classes. Classes that were merged since the run add up."""

import numpy as np

from dld_core.method.arrays import Prediction, SparseClassScores
from dld_core.review.suggestions import RunSuggestions

CONFIDENT_PROBABILITY = 0.9
MIN_ALTERNATIVE_PROBABILITY = 0.1


def sum_repeated_classes(scores: SparseClassScores) -> SparseClassScores:
    """Move each class's total into its first column. Its other columns get the value 0."""
    totals, rows = np.zeros(scores.values.shape, np.float32), np.arange(len(scores.values))
    for classes, values in zip(scores.classes.T, scores.values.T, strict=True):
        first_column = (scores.classes == classes[:, None]).argmax(1)
        totals[rows, first_column] += values
    return SparseClassScores(scores.classes, totals)


def convert_to_current_classes(suggestions: RunSuggestions, scores: SparseClassScores) -> SparseClassScores:
    """Convert (n, m) `scores` of run classes, and sort each row in descending order of value."""
    merged = sum_repeated_classes(SparseClassScores(suggestions.class_index[scores.classes], scores.values))
    order = np.argsort(-merged.values, axis=1, kind="stable")
    return SparseClassScores(np.take_along_axis(merged.classes, order, 1), np.take_along_axis(merged.values, order, 1))


def get_step_predictions(prediction: Prediction) -> SparseClassScores:
    """Return the (n_frames - 1, n, 3) predicted y_0. Format 1 stored only their mean, which stands for each step."""
    if prediction.predicted_y_0:
        return prediction.predicted_y_0
    mean = prediction.top_classes
    shape = (len(prediction.frame_steps) - 1, *mean.classes.shape)
    return SparseClassScores(np.broadcast_to(mean.classes, shape), np.broadcast_to(mean.values, shape))


def compute_mean_prediction(suggestions: RunSuggestions, run_indices: np.ndarray) -> SparseClassScores:
    """Return the predicted y_0 of these rows, averaged over the steps, with the likeliest current class first."""
    steps = get_step_predictions(suggestions.arrays.prediction)
    classes, values = np.hstack(list(steps.classes[:, run_indices])), np.hstack(list(steps.values[:, run_indices]))
    mean = SparseClassScores(classes, values.astype(np.float32) / len(steps.values))
    return convert_to_current_classes(suggestions, mean)


def is_ambiguous(prediction: SparseClassScores) -> np.ndarray:
    """(n,) whether the second class of a sorted `prediction` is more than half as likely as the first."""
    first, second = prediction.values[:, 0], prediction.values[:, 1]
    return (second >= MIN_ALTERNATIVE_PROBABILITY) & (2 * second > first)
