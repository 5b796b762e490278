"""The server's in-memory state for each open project."""

import hmac
import threading
from pathlib import Path
from typing import NamedTuple

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.base.files import compute_cache_key
from dld_core.datasets.records import DatasetConfig
from dld_core.project import user_data
from dld_core.project.database.quality import QualityMeasurement
from dld_core.project.database.runs import get_run
from dld_core.project.database.store import Project
from dld_core.project.importing import OptionReuse
from dld_core.review.gallery.similarity_search import SimilarityIndex
from dld_core.review.gallery.text_search import TextSearch
from dld_core.review.queue.leases import LeaseManager
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.review.state import ReviewState

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[2]
# The directory of app.py, pages/ and assets/: dld_core/ui in a wheel, the repository root in a checkout.
UI_ROOT = _PACKAGE_DIRECTORY / "ui" if (_PACKAGE_DIRECTORY / "ui").is_dir() else _PACKAGE_DIRECTORY.parent
# The URL changes with the scripts, so that a browser never mixes upgraded modules with cached ones.
_SCRIPT_MTIMES = [path.stat().st_mtime_ns for path in sorted(UI_ROOT.glob("assets/**/*.js"))]
ASSETS_URL_PATH = f"/dld/assets/{compute_cache_key(_SCRIPT_MTIMES)}"


def compute_project_handle(project_directory: Path | str) -> str:
    """Return the opaque string that identifies a project in URLs."""
    return compute_cache_key(str(project_directory))


class Workspace:
    """An open project with the state that all browser sessions share. Thread-safe."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.handle = compute_project_handle(project.directory)
        # Derived and not random, so that open pages can still save after a server restart.
        signing_key = user_data.get_signing_key().encode()
        self.token = hmac.new(signing_key, f"{self.handle}/{project.id}".encode(), "sha256").hexdigest()
        self.lease_manager = LeaseManager()
        self.similarity_index = SimilarityIndex()
        self.text_search = TextSearch(project.directory)
        self._quality_measurement: QualityMeasurement | None = None
        self._measured_samples_stamp = ""
        self._review_state: ReviewState | None = None
        self._lock = threading.Lock()

    @property
    def review_state(self) -> ReviewState:
        """The mutable state, for recording actions. To read from it, call `get_snapshot`."""
        with self._lock:
            self._review_state = self._review_state.refresh() if self._review_state else ReviewState(self.project)
            return self._review_state

    def get_snapshot(self, run_id: int | None = None, *, allow_lag: bool = True) -> ReviewSnapshot:
        """Return the labels with the suggestions of run `run_id`, by default the active run.

        See `ReviewState.get_snapshot` for `allow_lag`.
        """
        run = None
        if run_id is not None and (run := get_run(self.project, run_id)) is None:
            raise CuratorError(f"There is no run {run_id}.")
        return self.review_state.get_snapshot(run, allow_lag=allow_lag)

    def start_quality_measurement(self) -> QualityMeasurement:
        """Return the thread that measures images without quality metrics. At most one starts for each rescan."""
        with self._lock:
            samples_stamp = self.project.state.samples_stamp
            measurement = self._quality_measurement
            if measurement is None or (samples_stamp != self._measured_samples_stamp and not measurement.is_alive()):
                measurement = self._quality_measurement = QualityMeasurement(self.project)
                self._measured_samples_stamp = samples_stamp
                if measurement.missing:
                    measurement.start()
            return measurement


class PendingQuestion(NamedTuple):
    """An unanswered ambiguity, with the arguments of the `import_dataset` call that raised it."""

    error: AmbiguousInputError
    config: DatasetConfig
    project_directory: Path | None
    keep: OptionReuse
    other_images: bool


class WorkspaceRegistry:
    """The open workspaces, by project handle. Thread-safe."""

    def __init__(self) -> None:
        self.latest: Workspace | None = None  # the default for a new browser tab
        self.shared: Workspace | None = None  # the only workspace that guests may access
        self.pending_question: PendingQuestion | None = None  # from `dld app SOURCE`, until a project is opened
        self._workspaces: dict[str, Workspace] = {}
        self._lock = threading.RLock()

    def open_workspace(self, project: Project) -> Workspace:
        """Make `project` the default for new tabs, and add it to the recent projects."""
        user_data.record_recent_project(project.directory, project.title)
        self.latest = self._register_project(project)
        self.pending_question = None
        return self.latest

    def find_workspace(self, handle: str) -> Workspace | None:
        """Look up `handle`. Recent projects are opened on demand, so that pages outlive a server restart."""
        with self._lock:
            if handle not in self._workspaces:
                for entry in user_data.list_recent_projects():
                    if compute_project_handle(entry["folder"]) == handle:
                        self._register_project(Project(Path(entry["folder"])))
            return self._workspaces.get(handle)

    def _register_project(self, project: Project) -> Workspace:
        """Return the workspace of `project`, replacing that of a deleted project in the same directory."""
        with self._lock:
            handle = compute_project_handle(project.directory)
            if handle not in self._workspaces or self._workspaces[handle].project.id != project.id:
                self._workspaces[handle] = Workspace(project)
            return self._workspaces[handle]


registry = WorkspaceRegistry()
