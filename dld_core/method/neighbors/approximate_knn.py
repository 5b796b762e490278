"""Approximate nearest neighbors with faiss: an inverted file of 4-bit codes, whose best matches are re-ranked.

faiss runs in a worker process, because on macOS and Windows its OpenMP runtime crashes beside torch's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import faiss

from dld_core.base.worker import Worker
from dld_core.method.arrays import iter_row_chunks

MIN_CELL_SIZE = 250  # the mean number of samples in a cell of the inverted file
TRAINING_SAMPLES_PER_CELL = 40
PROBED_CELL_COUNT = 32
RERANKED_MATCH_COUNT = 100  # or 2 k, if that is more
MAX_SCALAR_CODE_DIMENSION = 192  # up to this dimension each feature has a code, and above it each pair of features
BATCH_SIZE = 20_000  # rows per message, so that neither process holds a second copy of all features

_index: Any = None  # in the worker process


def search_approximate_neighbors(
    x: np.ndarray, candidates: np.ndarray, k: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Search the rows `candidates` of `x` for the k nearest neighbors of every row.

    Yields, for each batch: its slice of `x`, the squared distances, and indices into `candidates` (-1 for no match).
    """
    cell_size = max(MIN_CELL_SIZE, int(len(candidates) ** 0.5 / 2))
    cell_count = max(1, len(candidates) // cell_size)

    def get_padded_rows(rows: np.ndarray | slice) -> np.ndarray:
        return np.pad(x[rows], ((0, 0), (0, x.shape[1] % 2)))  # pairs of features need an even dimension

    with Worker("The neighbor search") as worker:
        training_rows = np.random.default_rng(0).permutation(candidates)[: TRAINING_SAMPLES_PER_CELL * cell_count]
        worker.call(_train_index, get_padded_rows(training_rows), cell_count)
        for rows in iter_row_chunks(len(candidates), 1, BATCH_SIZE):
            worker.call(_add_to_index, get_padded_rows(candidates[rows]))
        for rows in iter_row_chunks(len(x), 1, BATCH_SIZE):
            squared_distances, matches = worker.call(_search_index, get_padded_rows(rows), k)
            yield rows, squared_distances, matches


def _train_index(x: np.ndarray, cell_count: int) -> None:
    global _index
    dimension = x.shape[1]
    code_count = dimension if dimension <= MAX_SCALAR_CODE_DIMENSION else dimension // 2
    _index = faiss.index_factory(dimension, f"IVF{cell_count},PQ{code_count}x4fs,Refine(SQfp16)")
    faiss.extract_index_ivf(_index).nprobe = PROBED_CELL_COUNT
    _index.train(x)


def _add_to_index(x: np.ndarray) -> None:
    _index.add(x)


def _search_index(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    _index.k_factor = max(2, RERANKED_MATCH_COUNT / k)
    return _index.search(x, k)
