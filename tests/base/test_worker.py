import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dld_core.base.errors import CuratorError
from dld_core.base.limits import check_limit
from dld_core.base.worker import Worker, WorkerCrashedError


@pytest.fixture
def worker():
    with Worker("The test worker", low_priority=True, pipe_bytes=2**20) as worker:
        yield worker


def test_calls_run_in_one_other_process(worker):
    assert worker.call(os.getpid) == worker.call("os:getpid") != os.getpid()


def test_concurrent_calls_with_large_arrays_get_their_own_results(worker):
    arrays = [np.full(1_000_000, value) for value in range(6)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda array: worker.call("operator:neg", array), arrays))
    np.testing.assert_array_equal(results, np.negative(arrays))


def test_output_of_the_function_does_not_corrupt_the_response(worker):
    assert worker.call(os.write, 1, b"noise\n") == 6


def test_an_exception_is_raised_in_the_caller_and_the_process_survives(worker):
    pid = worker.call(os.getpid)
    with pytest.raises(CuratorError, match="Too many rows"):
        worker.call(check_limit, 2, 1, "rows")
    with pytest.raises(ZeroDivisionError, match="In the worker process"):
        worker.call("operator:truediv", 1, 0)
    assert worker.call(os.getpid) == pid


def test_a_crashed_worker_restarts(worker):
    pid = worker.call(os.getpid)
    with pytest.raises(WorkerCrashedError, match="The test worker ended"):
        worker.call(os.kill, pid, signal.SIGTERM)
    assert worker.call(os.getpid) != pid
