"""The usual ways to run cleanlab on features, which are the benchmarks' baseline."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.outlier import OutOfDistribution
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits


class CleanlabResult(NamedTuple):
    suggested: np.ndarray  # (n_samples,)
    error_score: np.ndarray  # (n_samples,) higher for labels that are more likely wrong


def find_issues(given: np.ndarray, probabilities: np.ndarray) -> CleanlabResult:
    """Run cleanlab on out-of-sample `probabilities` of shape (n_samples, n_classes)."""
    is_flagged = find_label_issues(given, probabilities, n_jobs=1)
    self_confidence = probabilities[np.arange(len(given)), given]
    return CleanlabResult(np.where(is_flagged, probabilities.argmax(1), given), -self_confidence)


def cross_validate_logistic_regression(
    features: np.ndarray, given: np.ndarray, inverse_regularization: float
) -> np.ndarray:
    """Return out-of-fold class probabilities."""
    model = LogisticRegression(C=inverse_regularization, max_iter=200)
    with threadpool_limits(1, "blas"):  # several times faster, as numpy's and scipy's thread pools would compete
        return cross_val_predict(model, features, given, cv=5, method="predict_proba")


def find_issues_with_knn(features: np.ndarray, given: np.ndarray, neighbor_count: int) -> CleanlabResult:
    """Run cleanlab on the label frequencies among each sample's nearest neighbors."""
    neighbors = NearestNeighbors(n_neighbors=neighbor_count).fit(features).kneighbors(return_distance=False)
    one_hot = np.eye(given.max() + 1)
    return find_issues(given, one_hot[given[neighbors]].mean(1))


def find_issues_with_logistic_regression(features: np.ndarray, given: np.ndarray) -> CleanlabResult:
    """Run cleanlab on a cross-validated logistic regression, with C selected by log loss."""
    candidates = (cross_validate_logistic_regression(features, given, c) for c in (1, 10, 100))
    return find_issues(given, min(candidates, key=lambda probabilities: log_loss(given, probabilities)))


RECIPES: list[Callable[[np.ndarray, np.ndarray], CleanlabResult]] = [
    partial(find_issues_with_knn, neighbor_count=10),
    partial(find_issues_with_knn, neighbor_count=50),
    find_issues_with_logistic_regression,
]


def compute_rankings(features: np.ndarray, results: list[CleanlabResult]) -> list[np.ndarray]:
    """Return each result's error score, cleanlab's outlier score, and the sum and maximum of their ranks."""
    error_scores = [result.error_score for result in results]
    outlier_score = -OutOfDistribution().fit_score(features=features, verbose=False)
    combined_ranks = [
        combine(rankdata(error_score), rankdata(outlier_score))
        for error_score in error_scores
        for combine in (np.add, np.maximum)
    ]
    return [*error_scores, outlier_score, *combined_ranks]
