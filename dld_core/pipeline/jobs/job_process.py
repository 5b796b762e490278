"""The process of a job. `runner.start_job` passes the project directory as its argument and the job on stdin."""

import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from dld_core.base.errors import EXPECTED_ERRORS, JobCancelledError, describe_error
from dld_core.base.processes import lower_process_priority
from dld_core.base.progress import EMBEDDING, FULL_RESOLUTION_PASS, Progress
from dld_core.pipeline import orchestrator
from dld_core.pipeline.jobs.runner import LOG_FILENAME, STOP_FILENAME, Job, JobRequest, write_job_status
from dld_core.pipeline.jobs.time_estimates import record_embedding_speed
from dld_core.project.database import runs
from dld_core.project.database.store import Project
from dld_core.project.importing import rescan_if_changed

REPORT_INTERVAL_SECONDS = 0.25
STOP_POLL_INTERVAL_SECONDS = 0.5
STOP_TIMEOUT_SECONDS = 8.0  # from a stop request to a forced exit, which loses no completed stage
MIN_SECONDS_FOR_RATE = 1.0
MIN_IMAGES_FOR_SPEED_ESTIMATE = 500  # with fewer, an atypical fraction gets the second pass


class JobReporter(Progress):
    """Writes progress to the job's status file, and raises `JobCancelledError` after a stop request."""

    wants_preview = True

    def __init__(self, project_directory: Path, job: Job) -> None:
        self._project_directory = project_directory
        self._job = job
        self.embedded_image_count = 0
        self.embedding_seconds = 0.0  # of both passes
        self._last_report_time = 0.0
        self._last_write_time = 0.0
        self._stage_start_time = 0.0
        self._stage_start_done = 0

    def __call__(self, stage: str, done: int, total: int, **details: Any) -> None:
        job, now = self._job, time.monotonic()
        is_new_stage = stage != job.stage
        if is_new_stage:
            self._stage_start_time, self._stage_start_done = now, done
            job.seconds_left = None
        else:
            self._update_timing(done, total, now)
        self._last_report_time = now
        job.stage, job.done, job.total = stage, done, total
        job.details |= details
        if is_new_stage or "provisional" in details or now - self._last_write_time > REPORT_INTERVAL_SECONDS:
            self._last_write_time = now
            self.write_status()
            if self._is_stop_requested():
                raise JobCancelledError

    def report_details(self, **details: Any) -> None:
        self._job.details |= details
        self.write_status()

    def report_note(self, text: str) -> None:
        self.report_details(note=text)

    def write_status(self) -> None:
        """Write the status file now."""
        with suppress(PermissionError):  # on Windows, if a reader outlasts the retries
            write_job_status(self._project_directory, self._job)

    def exit_if_stop_is_ignored(self) -> None:
        """Block until a stop request times out, and exit. A step that never reports cannot be cancelled otherwise."""
        while not self._is_stop_requested():
            time.sleep(STOP_POLL_INTERVAL_SECONDS)
        time.sleep(STOP_TIMEOUT_SECONDS)
        self._job.state = "stopped"
        self.write_status()
        os._exit(0)

    def _update_timing(self, done: int, total: int, now: float) -> None:
        """Account for the time since the previous report of the same stage."""
        job = self._job
        elapsed_seconds, completed = now - self._stage_start_time, done - self._stage_start_done
        if completed > 0 and elapsed_seconds > MIN_SECONDS_FOR_RATE:
            job.seconds_left = elapsed_seconds / completed * (total - done)
        if job.stage in (EMBEDDING, FULL_RESOLUTION_PASS):
            self.embedding_seconds += now - self._last_report_time
        if job.stage == EMBEDDING:
            self.embedded_image_count += done - job.done

    def _is_stop_requested(self) -> bool:
        return (self._project_directory / STOP_FILENAME).exists()


def execute_request(project: Project, request: JobRequest, reporter: JobReporter) -> None:
    """Do the work of a job. A run that completes also gets its UMAP projection."""
    if request.task == "project":
        if run := runs.get_run(project, request.run_id):
            orchestrator.ensure_projection(project, run, request.projection, reporter)
        return
    if request.task == "resume":
        run = orchestrator.resume_run(project, reporter, request.run_id)
    else:
        settings = request.settings or runs.get_default_settings(project)
        rescan_if_changed(project, reporter)
        run = orchestrator.run_pipeline(
            project,
            settings,
            reporter,
            noise=request.noise,
            experiment=request.is_experiment,
            train=request.task == "train",
        )
        if reporter.embedded_image_count >= MIN_IMAGES_FOR_SPEED_ESTIMATE:
            record_embedding_speed(settings, reporter.embedding_seconds / reporter.embedded_image_count)
    if run.complete:
        orchestrator.ensure_projection(project, run, "umap", reporter)


def main(project_directory: Path) -> None:
    """Run the job on stdin, and write its outcome to the status file."""
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    reporter = JobReporter(project_directory, job)
    lower_process_priority(os.getpid())  # reviewing comes first
    threading.Thread(target=reporter.exit_if_stop_is_ignored, daemon=True).start()
    try:
        execute_request(Project(project_directory), job.request, reporter)
        job.state = "done"
    except JobCancelledError:
        job.state = "stopped"
    except Exception as error:
        traceback.print_exc()
        job.state = "failed"
        if isinstance(error, EXPECTED_ERRORS):
            job.message = describe_error(error)
        else:
            log_path = project_directory / LOG_FILENAME
            job.message = f"Something went wrong ({type(error).__name__}: {error}). The details are in {log_path}."
    reporter.write_status()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
