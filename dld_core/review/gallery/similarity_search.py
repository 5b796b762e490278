"""Image-to-image search by cosine similarity of a run's features."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dld_core.base.errors import CuratorError
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.review.snapshot import ReviewSnapshot

MAX_PRELOADED_VALUES = 100_000_000  # 400 MB of float32
BLOCK_ROW_COUNT = 4096  # a block of this size is converted and normalized within the CPU cache


class SimilarityIndex:
    """Caches the normalized features of one feature set, since normalizing takes longer than a search."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._cached: tuple[Path, Future[np.ndarray]] | None = None  # the features directory, and its unit vectors

    def preload_features(self, arrays: RunArrays) -> None:
        """Start normalizing in the background, unless features are cached already or would take too much memory."""
        if self._cached is None and arrays.feature_set.weak.size <= MAX_PRELOADED_VALUES:
            self._load_unit_vectors(arrays)

    def compute_similarity(self, snapshot: ReviewSnapshot, query_sample_ids: list[int]) -> np.ndarray:
        """Return (n_samples,) the similarity to the mean of the query samples.

        It is infinite for the query samples, so that they sort first, and NaN for samples without features.
        """
        suggestions = snapshot.suggestions
        if not suggestions.run:
            raise CuratorError("Similar images are known once pre-correction has run.")
        is_query = np.isin(snapshot.samples.id, query_sample_ids) & (suggestions.run_index >= 0)
        if not is_query.any():
            raise CuratorError("This image is newer than the last run, so its similar images are not known yet.")
        unit_vectors = self._load_unit_vectors(suggestions.arrays).result()
        similarity = unit_vectors @ unit_vectors[suggestions.run_index[is_query]].mean(axis=0)
        return np.where(is_query, np.inf, suggestions.alignment.scatter(similarity, np.nan))

    def _load_unit_vectors(self, arrays: RunArrays) -> Future[np.ndarray]:
        cached, directory = self._cached, arrays.run.features_directory
        if cached is None or cached[0] != directory:
            cached = self._cached = (directory, self._executor.submit(_normalize_features, arrays.feature_set.weak))
        return cached[1]


def _normalize_features(features: np.ndarray) -> np.ndarray:
    """Return a float32 copy of (n, d) `features` with rows of unit length."""
    unit_vectors = np.empty(features.shape, np.float32)
    for start in range(0, len(features), BLOCK_ROW_COUNT):
        block = unit_vectors[start : start + BLOCK_ROW_COUNT]
        block[:] = features[start : start + BLOCK_ROW_COUNT]
        block /= np.linalg.norm(block, axis=1, keepdims=True).clip(min=1e-12)
    return unit_vectors
