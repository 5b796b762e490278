"""Waits for a project's background job."""

import time
from collections.abc import Callable

from dld_core.pipeline.jobs import runner
from dld_core.project.database.store import Project

POLL_INTERVAL_SECONDS = 0.05


def wait_until(project: Project, condition: Callable[[], object] = lambda: False) -> bool:
    """Wait until `condition` holds or the job has ended, and return whether `condition` holds."""
    while not condition() and (job := runner.get_job_status(project)) and job.running:
        time.sleep(POLL_INTERVAL_SECONDS)
    return bool(condition())
