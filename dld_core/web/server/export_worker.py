"""Writes the app's exports. A large one runs in a subprocess, so that saving decisions does not compete for the GIL."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from dld_core.base.worker import Worker
from dld_core.exports import write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.project.database.store import Project
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.review.state import ReviewState

MIN_SAMPLES_FOR_SUBPROCESS = 5000  # a smaller export takes about as long as starting a process

type DatasetBuilder = Callable[[ReviewSnapshot], CleanedDataset]


def write_current_export(
    state: ReviewState, build_dataset: DatasetBuilder, output_path: Path, format_name: str, overwrite: bool
) -> Path:
    """Call `write_export` on a new snapshot. `build_dataset` must be picklable, like a partial of `CleanedDataset`."""
    if len(state.given) < MIN_SAMPLES_FOR_SUBPROCESS:
        return write_export(build_dataset(state.get_snapshot()), output_path, format_name, overwrite)
    with Worker("The export", low_priority=True) as worker:
        return worker.call(
            _open_and_export, state.project.directory, build_dataset, output_path, format_name, overwrite
        )


def _open_and_export(
    project_directory: Path, build_dataset: DatasetBuilder, output_path: Path, format_name: str, overwrite: bool
) -> Path:
    with closing(Project(project_directory)) as project:
        return write_export(build_dataset(ReviewState(project).get_snapshot()), output_path, format_name, overwrite)
