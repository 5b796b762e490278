"""The stored arrays of a run."""

from functools import cached_property
from pathlib import Path

import numpy as np

from dld_core.method.arrays import Labels, PreCorrection, Prediction, RankedSuggestions
from dld_core.project.artifacts.row_matching import match_rows
from dld_core.project.artifacts.schemas import FeatureSet, NeighborStatistics, RunLabels
from dld_core.project.artifacts.serialization import load_array, load_dataclass
from dld_core.project.database.runs import Run
from dld_core.project.old_formats import load_unranked_suggestions

PROJECTION_NAMES = {"umap": "UMAP", "tsne": "t-SNE"}


class RunArrays:
    """Loads each array on first use. Row indices and class indices are the run's own, not the current ones."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def feature_set(self) -> FeatureSet:
        return load_dataclass(self.run.features_directory / "features", FeatureSet)

    @cached_property
    def neighbor_statistics(self) -> NeighborStatistics:
        return load_dataclass(self.run.features_directory / "survey", NeighborStatistics)

    @cached_property
    def run_labels(self) -> RunLabels:
        return load_dataclass(self.run.precorrection_directory / "roll", RunLabels)

    @cached_property
    def precorrection(self) -> PreCorrection:
        """Its `error_causes` are None if the run is too old to learn from decisions."""
        return load_dataclass(self.run.precorrection_directory / "sets", PreCorrection)

    @cached_property
    def prediction(self) -> Prediction:
        return load_dataclass(self.run.directory / "prediction", Prediction)

    @cached_property
    def suggestions(self) -> RankedSuggestions:
        directory = self.run.directory / "suggestions"
        if self.precorrection.error_causes is None:
            return load_unranked_suggestions(directory, self.precorrection, self.run_labels.given)
        return load_dataclass(directory, RankedSuggestions)

    @property
    def ood_score(self) -> np.ndarray:
        """(n,) higher for a more unusual sample. A run without error causes has only the kNN outlier score."""
        error_causes = self.precorrection.error_causes
        return error_causes.ood_score if error_causes else self.neighbor_statistics.outlier_score

    @property
    def overlapping_class_pairs(self) -> np.ndarray:
        """(p, 2) as in `ErrorCauses`."""
        error_causes = self.precorrection.error_causes
        return error_causes.overlapping_class_pairs if error_causes else np.zeros((0, 2), int)

    @property
    def labels(self) -> Labels:
        stored = self.run_labels
        return Labels(stored.given, stored.verified, stored.training, len(stored.class_id))

    def find_rows_in(self, sample_ids: np.ndarray, versions: np.ndarray) -> np.ndarray:
        """Return, for each row of the run, its index among these samples; -1 if it has changed or is absent."""
        return match_rows(self.feature_set.sample_id, self.run_labels.version, sample_ids, versions)

    def get_projection_path(self, kind: str) -> Path:
        """Return the file of a 2D projection. `kind` is a key of `PROJECTION_NAMES`."""
        return self.run.features_directory / f"{kind}.npy"

    def load_projection(self, kind: str) -> np.ndarray:
        """Return the (n, 2) coordinates of a projection."""
        return load_array(self.get_projection_path(kind))
