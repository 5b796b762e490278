"""Mapping over worker processes."""

import math
import operator
import os
from itertools import count, islice

import pytest

from dld_core.base import worker_pool
from dld_core.base.worker import WorkerCrashedError
from dld_core.base.worker_pool import map_in_workers
from dld_core.project.scanning import file_inspection
from tests.support.helpers import make_noisy_dataset, open_review_state


def test_results_are_ordered_and_an_unbounded_input_is_read_lazily():
    assert list(islice(map_in_workers(operator.neg, count()), 200)) == [-value for value in range(200)]


def test_pool_works_after_an_exception_and_after_a_crash():
    with pytest.raises(ValueError, match="nonnegative"):
        list(map_in_workers(math.sqrt, [4, -1]))
    with pytest.raises(WorkerCrashedError):
        list(map_in_workers(os._exit, [1]))
    assert list(map_in_workers(math.sqrt, [4, 9])) == [2, 3]


def test_idle_workers_are_stopped(monkeypatch):
    monkeypatch.setattr(worker_pool, "IDLE_TIMEOUT_SECONDS", 0)
    (pid,) = map_in_workers(operator.call, [os.getpid])
    worker_pool._pool._idle_timer.join()
    assert list(map_in_workers(operator.call, [os.getpid])) != [pid]


def test_import_gives_the_same_samples_with_and_without_workers(tmp_path, monkeypatch):
    samples = []
    for min_file_count in (1, 1000):
        monkeypatch.setattr(file_inspection, "MIN_FILES_FOR_WORKERS", min_file_count)
        directory = tmp_path / str(min_file_count)
        make_noisy_dataset(directory)
        (directory / "images/cat/empty.png").touch()
        state = open_review_state(directory / "images")
        samples.append(state.project.query("SELECT path, content, problem FROM samples ORDER BY path"))
    assert samples[0] == samples[1]
    assert [problem for _, _, problem in samples[0] if problem] == ["the file is empty"]
