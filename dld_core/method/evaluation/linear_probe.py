"""Test whether one set of labels trains a more accurate linear classifier than another."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from dld_core.method.arrays import iter_row_chunks

MAX_TRAINING_SAMPLES = 50_000  # a linear classifier gains little from more
RIDGE_PENALTY = 1.0  # on unit vectors
Z_95 = 1.96


@dataclass(frozen=True)
class AccuracyComparison:
    """Two accuracies on the same test samples, and the 95% confidence interval of `after - before`."""

    tested: int  # the number of test samples
    before: float
    after: float
    low: float
    high: float

    @property
    def is_significant(self) -> bool:
        """Whether the confidence interval excludes 0."""
        return self.low > 0 or self.high < 0


def predict_with_linear_probe(features: np.ndarray, labels: np.ndarray, test_indices: np.ndarray) -> np.ndarray:
    """Predict the classes of `test_indices` by a ridge regression on the rows whose label is not -1."""
    # The subsample does not depend on the labels, so that two classifiers differ in their labels only.
    is_sampled = np.random.default_rng(0).permutation(len(labels)) < MAX_TRAINING_SAMPLES
    training_indices = np.flatnonzero(is_sampled & (labels >= 0))
    if not len(training_indices):
        return np.full(len(test_indices), -1)
    classes, y = np.unique(labels[training_indices], return_inverse=True)
    x = _build_design_matrix(features[training_indices])
    one_hot = csr_array((np.ones(len(x), np.float32), (y, np.arange(len(x)))))  # (c, n)
    gram = x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1])
    weights = np.linalg.solve(gram, (one_hot @ x).T).astype(np.float32)
    predictions = [
        (_build_design_matrix(features[test_indices[rows]]) @ weights).argmax(1)
        for rows in iter_row_chunks(len(test_indices), x.shape[1] + len(classes))
    ]
    return classes[np.concatenate(predictions)]


def _build_design_matrix(features: np.ndarray) -> np.ndarray:
    """Return (n, d + 1): the rows as unit vectors, and a column of ones for the intercept."""
    x = features.astype(np.float32)
    x /= np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
    return np.pad(x, ((0, 0), (0, 1)), constant_values=1)


def compare_accuracies(is_correct_before: np.ndarray, is_correct_after: np.ndarray) -> AccuracyComparison:
    """Compute Agresti and Min's interval for paired proportions (2005), which is valid when few predictions differ."""
    # Half an observation is added to each of the four cells of the contingency table.
    total = len(is_correct_before) + 2
    gained = (is_correct_after & ~is_correct_before).sum() + 0.5
    lost = (is_correct_before & ~is_correct_after).sum() + 0.5
    difference = (gained - lost) / total
    half_width = Z_95 * np.sqrt(gained + lost - (gained - lost) ** 2 / total) / total
    return AccuracyComparison(
        len(is_correct_before),
        float(is_correct_before.mean()),
        float(is_correct_after.mean()),
        float(difference - half_width),
        float(difference + half_width),
    )
