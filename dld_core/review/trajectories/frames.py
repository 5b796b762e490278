"""The frame sequences that the map can play. Each frame gives every sample a weight for a few classes.

Classes are current class indices, and -1 stands for "no class". Rows are run indices.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dld_core.base.errors import CuratorError
from dld_core.method.arrays import SparseClassScores
from dld_core.review.suggestions import EXCLUDE, NO_SUGGESTION, RunSuggestions
from dld_core.review.trajectories.class_scores import (
    CONFIDENT_PROBABILITY,
    compute_mean_prediction,
    convert_to_current_classes,
    get_step_predictions,
    is_ambiguous,
    sum_repeated_classes,
)

INVERSE_TEMPERATURE = 5.0  # of the softmax that turns the noisy y_t into weights


@dataclass
class Frame:
    name: str
    step: int  # the number of reverse steps taken


def get_final_classes(suggestions: RunSuggestions) -> np.ndarray:
    """(n_rows,) the class in which each sample ends: the suggested one, -1 for an exclusion, else the given one."""
    outcome = suggestions.outcome[suggestions.sample_index]
    return np.select([outcome == EXCLUDE, outcome == NO_SUGGESTION], [-1, suggestions.alignment.given], outcome)


def _select_frame(scores: SparseClassScores, index: int, rows: np.ndarray) -> SparseClassScores:
    """Return (len(rows), m) scores from stored (n_frames, n_rows, m) ones."""
    return SparseClassScores(scores.classes[index, rows], scores.values[index, rows].astype(np.float32))


class FrameSequence(ABC):
    """The frames of one run. Subclasses define `frames` and `get_weights`."""

    frames: list[Frame]
    has_step_predictions = True  # false if all steps show the same stored values

    def __init__(self, suggestions: RunSuggestions) -> None:
        self.suggestions = suggestions
        self.prediction = suggestions.arrays.prediction
        self.step_frames = [Frame(f"Step {step}", step) for step in self.prediction.frame_steps[1:].tolist()]

    @abstractmethod
    def get_weights(self, frame_index: int, rows: np.ndarray) -> SparseClassScores:
        """Return non-negative class weights. The first column is the class that each sample is shown as."""

    def get_uncertain_mask(self, frame_index: int, rows: np.ndarray) -> np.ndarray:
        """Return which of `rows` are drawn hollow."""
        return np.zeros(len(rows), bool)

    def _get_label_weights(self, rows: np.ndarray) -> SparseClassScores:
        return SparseClassScores(self.suggestions.alignment.given[rows, None], np.ones((len(rows), 1), np.float32))


class PredictionFrames(FrameSequence):
    """The given label, the predicted y_0 of each step, and the suggestion."""

    def __init__(self, suggestions: RunSuggestions) -> None:
        super().__init__(suggestions)
        self.frames = [Frame("Label", 0), *self.step_frames, Frame("Suggestion", self.step_frames[-1].step)]
        self.has_step_predictions = self.prediction.predicted_y_0 is not None

    def get_weights(self, frame_index: int, rows: np.ndarray) -> SparseClassScores:
        if frame_index == 0:
            return self._get_label_weights(rows)
        if frame_index == len(self.frames) - 1:
            return self._get_suggestion_weights(rows)
        y_0 = _select_frame(get_step_predictions(self.prediction), frame_index - 1, rows)
        return convert_to_current_classes(self.suggestions, y_0)

    def _get_suggestion_weights(self, rows: np.ndarray) -> SparseClassScores:
        """Return the posterior, with its OOD probability on "no class". Without a suggested class it is one-hot."""
        suggestions = self.suggestions
        probabilities = suggestions.posterior.values[rows]
        ood_probability = (1 - probabilities.sum(1)).clip(0)
        has_class = suggestions.outcome[suggestions.sample_index[rows]] >= 0
        final_classes = get_final_classes(suggestions)[rows]
        classes = np.column_stack([final_classes, suggestions.posterior.classes[rows], np.full(len(rows), -1)])
        values = np.column_stack([~has_class, probabilities * has_class[:, None], ood_probability * has_class])
        return sum_repeated_classes(SparseClassScores(classes, values))

    def get_uncertain_mask(self, frame_index: int, rows: np.ndarray) -> np.ndarray:
        if frame_index < len(self.frames) - 1:
            return self.get_weights(frame_index, rows).values[:, 0] < CONFIDENT_PROBABILITY
        # The label can make a suggestion confident although the image itself is ambiguous.
        confidence = self.suggestions.confidence[self.suggestions.sample_index[rows]]
        return (confidence < CONFIDENT_PROBABILITY) | is_ambiguous(compute_mean_prediction(self.suggestions, rows))


class RawFrames(FrameSequence):
    """y_t of the first start, from pure noise to the end point, as in the paper's figure."""

    def __init__(self, suggestions: RunSuggestions) -> None:
        super().__init__(suggestions)
        self.frames = [Frame("Noise", 0), *self.step_frames]

    def get_weights(self, frame_index: int, rows: np.ndarray) -> SparseClassScores:
        y_t = _select_frame(self.prediction.trajectory, frame_index, rows)
        weights = np.exp(INVERSE_TEMPERATURE * (y_t.values - y_t.values[:, :1]))
        return convert_to_current_classes(self.suggestions, SparseClassScores(y_t.classes, weights))


class LabelStartFrames(FrameSequence):
    """y_t of a reverse process that starts at the given label, without noise."""

    def __init__(self, suggestions: RunSuggestions) -> None:
        super().__init__(suggestions)
        if not self.prediction.label_trajectory:
            raise CuratorError("This older run has no paths from the labels. Train again to see them.")
        self.trajectory = self.prediction.label_trajectory
        self.frames = [Frame("Label", 0), *self.step_frames]

    def get_weights(self, frame_index: int, rows: np.ndarray) -> SparseClassScores:
        if frame_index == 0:
            return self._get_label_weights(rows)
        y_t = _select_frame(self.trajectory, frame_index, rows)
        return convert_to_current_classes(self.suggestions, SparseClassScores(y_t.classes, y_t.values.clip(1e-6)))


FRAME_SEQUENCES: dict[str, type[FrameSequence]] = {
    "predicted": PredictionFrames,
    "from_label": LabelStartFrames,
    "raw": RawFrames,
}
