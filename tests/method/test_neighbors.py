"""Exact and approximate neighbor search, and duplicate groups."""

import os

import numpy as np
import pytest
import torch

from dld_core.base.errors import CuratorError
from dld_core.method.neighbors import approximate_knn, knn
from tests.method.synthetic import make_unit_blobs


def test_approximate_search_recalls_most_exact_neighbors(monkeypatch):
    monkeypatch.setattr(approximate_knn, "BATCH_SIZE", 2500)
    x, _ = make_unit_blobs([400] * 20)
    candidate_mask = np.arange(len(x)) % 7 > 0
    exact = knn.find_neighbors(x, candidate_mask, 20, exact=True)
    approximate = knn.find_neighbors(x, candidate_mask, 20, exact=False)
    recall = (exact.index[:, :10, None] == approximate.index[:, None, :]).any(2).mean()
    assert recall > 0.97
    assert candidate_mask[approximate.index].all()
    assert (approximate.index != np.arange(len(x))[:, None]).all()
    assert np.allclose(approximate.similarity, (x[:, None] * x[approximate.index]).sum(2), atol=1e-3)


@pytest.mark.parametrize("dimension", [1, 7, 197])
def test_approximate_search_handles_odd_dimensions_and_many_duplicates(dimension):
    x = torch.randn(6000, dimension, generator=torch.Generator().manual_seed(0))
    x[:3000] = x[0]
    graph = knn.find_neighbors(x, np.ones(6000, bool), 10, exact=False)
    assert (graph.similarity[:3000] > 0.9999).all()
    assert (graph.index != np.arange(6000)[:, None]).all()


def test_rows_with_too_few_approximate_matches_are_searched_exactly(monkeypatch):
    x, _ = make_unit_blobs([20, 20])
    no_matches = [(slice(0, 40), np.ones((40, 4)), np.full((40, 4), -1))]
    monkeypatch.setattr(approximate_knn, "search_approximate_neighbors", lambda *_: no_matches)
    exact = knn.find_neighbors(x, np.ones(40, bool), 3, exact=True)
    approximate = knn.find_neighbors(x, np.ones(40, bool), 3, exact=False)
    assert np.array_equal(exact.index, approximate.index)


def test_crashed_search_worker_raises_curator_error(monkeypatch, tmp_path):
    (tmp_path / "faiss.py").write_text("import os; os._exit(9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    x, _ = make_unit_blobs([300, 300])
    with pytest.raises(CuratorError, match="neighbor search ended unexpectedly"):
        knn.find_neighbors(x, np.ones(600, bool), 3, exact=False)


def test_known_duplicates_form_a_group_at_any_distance():
    x, _ = make_unit_blobs([30, 30])
    is_voter = np.ones(60, bool)
    graph = knn.find_neighbors(x, is_voter, 40)
    known_group = np.arange(60)
    known_group[[5, 9]] = 2
    assert np.array_equal(knn.find_duplicate_groups(graph, is_voter), np.arange(60))
    assert np.array_equal(knn.find_duplicate_groups(graph, is_voter, known_group), known_group)
