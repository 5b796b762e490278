"""Progress reporting for long computations."""

from typing import Any

# Stage ids.
STARTING = "starting"
READING = "reading"
DOWNLOADING = "downloading"
LOADING = "loading"
EMBEDDING = "embedding"
PROVISIONAL = "provisional_run"
FULL_RESOLUTION_PASS = "full_resolution_pass"
NEIGHBOR_SEARCH = "neighbor_search"
PRECORRECTION = "precorrection"
TRAINING = "training"
SAMPLING = "sampling"
MAPPING = "projection"
CHECKING = "dataset_checks"

_STAGE_TEXTS = {
    STARTING: "Starting",
    READING: "Reading files",
    DOWNLOADING: "Downloading the model",
    LOADING: "Loading the extractor",
    EMBEDDING: "Embedding images",
    PROVISIONAL: "Preparing first suggestions",
    FULL_RESOLUTION_PASS: "Looking closer at doubtful images",
    NEIGHBOR_SEARCH: "Finding neighbours",
    PRECORRECTION: "Sorting into sets",
    TRAINING: "Training DLD",
    SAMPLING: "Running the reverse process",
    MAPPING: "Drawing the map",
    CHECKING: "Checking the data set",
}


def get_stage_text(stage: str) -> str:
    """Return the user-facing text for a stage id."""
    return _STAGE_TEXTS[stage]


class Progress:
    """A progress callback that ignores every report. A subclass may raise `JobCancelledError` to stop the work."""

    wants_preview = False  # whether to compute a provisional partition and provisional suggestions for display

    def __call__(self, stage: str, done: int, total: int, **details: Any) -> None:
        """Report that `done` of the `total` units of `stage` are complete. `total` is 0 if it is unknown."""

    def report_details(self, **details: Any) -> None:
        """Report JSON values for display, without changing the stage."""

    def report_note(self, text: str) -> None:
        """Report a message for the user, such as why the GPU is not used."""


class SingleStageProgress(Progress):
    """Forwards every report to `progress` as a report of `stage`, with an unknown total."""

    def __init__(self, progress: Progress, stage: str) -> None:
        self._progress = progress
        self._stage = stage

    def __call__(self, stage: str, done: int, total: int, **details: Any) -> None:
        self._progress(self._stage, 0, 0)


SILENT = Progress()
