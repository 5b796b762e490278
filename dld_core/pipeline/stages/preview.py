"""The partition into clean, noisy and hard that the pre-correction screen shows while a run is in progress.

A sample is shown in the set that the latest pre-correction gave it. Until it has one, its set is estimated from its
similarity to the class centroids, which takes almost no time from embedding. No result depends on this estimate.
"""

import time
from collections import defaultdict
from functools import cached_property

import numpy as np

from dld_core.base.progress import Progress
from dld_core.method.arrays import CLEAN, HARD, NOISY, PARTITION_NAMES, iter_row_chunks
from dld_core.project.artifacts.row_matching import match_rows
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.project.database.runs import Run
from dld_core.project.decisions.snapshot import Snapshot

EXAMPLE_COUNT = 24  # of each set
UPDATE_INTERVAL_SECONDS = 0.25
MAX_REVISED_SAMPLES = 2000  # up to this many, every update also revises the earlier estimates
# By how much the cosine similarity to another class's centroid must exceed that to the sample's own.
MIN_HARD_MARGIN = 0.1
MIN_NOISY_MARGIN = 0.3


class PartitionPreview:
    """Reports the size of each set as the detail "counts", and its newest sample ids as "latest".

    It does nothing unless `progress.wants_preview`.
    """

    def __init__(self, snapshot: Snapshot, progress: Progress) -> None:
        self.is_enabled = progress.wants_preview
        self._snapshot = snapshot
        self._labels = snapshot.labels.current
        self._progress = progress
        sample_count = len(snapshot.id)
        self._partition = np.full(sample_count, -1)
        self._is_precorrected = np.zeros(sample_count, bool)
        self._recency = -np.random.default_rng(0).random(sample_count)  # random at first, to mix the classes
        self._batch_count = 0
        self._centroids = ClassCentroids(snapshot.labels.n_classes)
        self._batches: list[tuple[np.ndarray, np.ndarray]] = []  # the rows and features that the next update estimates
        self._next_update_time = 0.0

    @cached_property
    def _rows_by_content(self) -> dict[str, list[int]]:
        rows_by_content = defaultdict(list)
        for row, content_hash in enumerate(self._snapshot.content):
            rows_by_content[content_hash].append(row)
        return rows_by_content

    def show_run(self, run: Run) -> None:
        """Show the run's pre-correction for the samples that have not changed since."""
        if self.is_enabled:
            arrays = RunArrays(run)
            self.show_partition(arrays.feature_set.sample_id, arrays.run_labels.version, arrays.precorrection.partition)

    def show_partition(self, sample_ids: np.ndarray, versions: np.ndarray, partition: np.ndarray) -> None:
        """Show the result of a pre-correction of these samples."""
        if not self.is_enabled:
            return
        indices = match_rows(self._snapshot.id, self._snapshot.version, sample_ids, versions)
        self._partition = np.where(indices >= 0, partition[indices], -1)
        self._is_precorrected = indices >= 0
        self.report()

    def add_embeddings(self, content_hashes: list[str], features: np.ndarray) -> None:
        """Estimate the sets of images from the first pass, given their (len(content_hashes), d) features."""
        if not self.is_enabled:
            return
        rows, feature_indices = self._find_rows(content_hashes)
        self._batches.append((rows, features[feature_indices]))
        self._centroids.add(self._batches[-1][1], self._labels[rows])
        self.mark_recent(content_hashes)

    def mark_recent(self, content_hashes: list[str]) -> None:
        """Make these images the newest examples of their sets."""
        if not self.is_enabled:
            return
        self._batch_count += 1
        self._recency[self._find_rows(content_hashes)[0]] = self._batch_count
        if time.monotonic() >= self._next_update_time:
            self.report()

    def report(self) -> None:
        """Report the current state, regardless of the update interval."""
        if not self.is_enabled:
            return
        self._update_estimates()
        members = [np.flatnonzero(self._partition == index) for index in range(len(PARTITION_NAMES))]
        newest = [rows[np.argsort(-self._recency[rows], stable=True)[:EXAMPLE_COUNT]] for rows in members]
        self._progress.report_details(
            counts=[len(rows) for rows in members], latest=[self._snapshot.id[rows].tolist() for rows in newest]
        )
        self._next_update_time = time.monotonic() + UPDATE_INTERVAL_SECONDS

    def _find_rows(self, content_hashes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of all samples with these contents, and each one's index into `content_hashes`."""
        row_lists = [self._rows_by_content[content_hash] for content_hash in content_hashes]
        return np.concatenate(row_lists), np.repeat(np.arange(len(row_lists)), [len(rows) for rows in row_lists])

    def _update_estimates(self) -> None:
        if not self._batches:
            return
        rows, features = (np.concatenate(parts) for parts in zip(*self._batches, strict=True))
        is_estimated = ~self._is_precorrected[rows]
        rows, features = rows[is_estimated], features[is_estimated]
        self._partition[rows] = self._centroids.estimate_partition(features, self._labels[rows])
        self._batches = [(rows, features)] if self._centroids.sample_count <= MAX_REVISED_SAMPLES else []


class ClassCentroids:
    """The running mean of each class's normalized features."""

    def __init__(self, class_count: int) -> None:
        self.sample_count = 0
        self._class_sizes = np.zeros(class_count, np.float32)
        self._class_sums = np.zeros((class_count, 0), np.float32)

    def add(self, features: np.ndarray, labels: np.ndarray) -> None:
        """Add (m, d) features with their (m,) class indices, where -1 is unlabeled."""
        if not self.sample_count:
            self._class_sums = np.zeros((len(self._class_sizes), features.shape[1]), np.float32)
        self.sample_count += len(features)
        for chunk in iter_row_chunks(*features.shape):
            is_labeled = labels[chunk] >= 0
            np.add.at(self._class_sums, labels[chunk][is_labeled], _normalize_rows(features[chunk][is_labeled]))
            np.add.at(self._class_sizes, labels[chunk][is_labeled], 1)

    def estimate_partition(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return CLEAN, HARD or NOISY for samples that have been added. An unlabeled one is HARD."""
        overall_mean = self._class_sums.sum(0) / self._class_sizes.sum().clip(1)
        centered_sums = self._class_sums - self._class_sizes[:, None] * overall_mean
        directions = _normalize_rows(centered_sums)
        margins = np.zeros(len(features))
        for chunk in iter_row_chunks(len(features), max(directions.shape)):
            centered = _normalize_rows(features[chunk]) - overall_mean
            sample_directions = _normalize_rows(centered)
            own_directions = _normalize_rows(centered_sums[labels[chunk]] - centered)  # without the sample itself
            similarity = sample_directions @ directions.T
            similarity[np.arange(len(centered)), labels[chunk]] = -1
            margins[chunk] = similarity.max(1) - (sample_directions * own_directions).sum(1)
        return np.select(
            [labels < 0, margins > MIN_NOISY_MARGIN, margins > MIN_HARD_MARGIN], [HARD, NOISY, HARD], CLEAN
        )


def _normalize_rows(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32)
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-6)
