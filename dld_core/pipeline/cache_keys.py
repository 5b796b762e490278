"""The directory of each stage's result. Its name is a hash of the stage's inputs, so a stored result is reused."""

from pathlib import Path
from typing import Any

from dld_core.base.errors import CuratorError
from dld_core.base.files import compute_cache_key
from dld_core.base.settings import PRECORRECTION, Settings
from dld_core.features.backbones.presets import get_feature_settings, uses_two_passes
from dld_core.project.database.batches import SOURCE_BATCH_ID
from dld_core.project.database.samples import get_intensity_range
from dld_core.project.database.store import Project
from dld_core.project.decisions.snapshot import Snapshot

METHOD_VERSION = 8  # increment when the same inputs and settings give different results
LAYER_BACKBONE_FILENAME = "layer_extractor.json"  # in a features directory: the pass that made the layer view


def get_features_directory(project: Project, snapshot: Snapshot, settings: Settings) -> Path:
    """Return the directory of the samples' features: the user's embeddings, or else those of the extractor."""
    inputs: list[Any] = [METHOD_VERSION, snapshot.id, "".join(snapshot.content)]
    if snapshot.samples.batches[SOURCE_BATCH_ID].config.embeddings:
        files = filter(None, (batch.config.embeddings for batch in snapshot.samples.batches.values()))
        inputs += [_get_file_stamp("embeddings", file) for file in files]
    else:
        inputs += [get_feature_settings(settings), get_intensity_range(project)]
        if settings.weights:
            inputs.append(_get_file_stamp("weights", settings.weights))
        if uses_two_passes(settings):  # the given labels determine which images get the second pass
            inputs += [snapshot.version, snapshot.held_out]
    return project.directory / "matrices" / compute_cache_key(*inputs)


def get_low_resolution_directory(project: Project, snapshot: Snapshot, settings: Settings) -> Path:
    """Return the directory of the features of the low-resolution pass alone."""
    directory = get_features_directory(project, snapshot, settings)
    return directory.with_name(compute_cache_key(directory.name, "low resolution"))


def get_precorrection_directory(
    project: Project, snapshot: Snapshot, features_directory: Path, settings: Settings, noise: dict[str, Any] | None
) -> Path:
    """Return the directory of the pre-correction of these labels."""
    labels = snapshot.labels
    key = compute_cache_key(
        features_directory.name,
        snapshot.version,
        snapshot.class_id,
        labels.given,
        labels.verified,
        labels.is_training,
        snapshot.held_out,
        settings.to_dict(PRECORRECTION),
        noise,
    )
    return project.directory / "sortings" / key


def compute_run_key(precorrection_directory: Path, settings: Settings) -> str:
    """Return the key of the run that trains on this pre-correction."""
    return compute_cache_key(precorrection_directory.name, settings.to_dict())


def _get_file_stamp(parameter_name: str, path: str) -> tuple[int, int]:
    """Return the file's size and modification time."""
    if not Path(path).is_file():
        raise CuratorError(f"There is no {parameter_name} file {path}.")
    stat = Path(path).stat()
    return stat.st_size, stat.st_mtime_ns
