"""Recompute one sample's full reverse process, to the same values as in its run."""

from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dld_core.base.errors import CuratorError, translate_memory_errors
from dld_core.base.settings import Settings
from dld_core.method.diffusion import sampling
from dld_core.method.diffusion.networks import Denoiser
from dld_core.pipeline.stages.warm_start import get_folds
from dld_core.pipeline.trained_model import get_model_input, get_run_image_paths, load_trained_model
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.project.database.runs import get_run
from dld_core.project.database.store import Project
from dld_core.project.decisions.snapshot import take_snapshot


class _EncodedBlock(NamedTuple):
    """The block of samples with which a sample was predicted. Its noise depends on its position in the block."""

    model: Denoiser
    codes: Tensor
    block_index: int
    position: int  # of the sample


class _Trajectory(NamedTuple):
    """One sample's reverse process from one start. Each field is (steps, classes)."""

    y: Tensor
    directional: Tensor
    random: Tensor
    y_0: Tensor


@translate_memory_errors()
def compute_trajectory(project_directory: Path, run_id: int, row: int) -> dict[str, Any]:
    """Return the curves of the run's `row` over the stored steps, for the classes that are relevant to it."""
    with closing(Project(project_directory)) as project:
        if not (run := get_run(project, run_id)):
            raise CuratorError(f"There is no run {run_id}.")
        image_paths = [] if run.settings.encoder == "linear" else get_run_image_paths(take_snapshot(project), run)
    arrays = RunArrays(run)
    block = _encode_block(arrays, image_paths, row)
    start_count = max(run.settings.starts, sampling.DISPLAY_START_COUNT)
    trajectories = [_sample_trajectory(block, run.settings, start) for start in range(start_count)]

    frame_steps = sampling.select_stored_steps(run.settings)
    first = trajectories[0]
    y = first.y[frame_steps].numpy()
    # A frame that stands for several steps gets the sum of their displacements.
    directional = np.diff(first.directional.cumsum(0)[frame_steps], axis=0)
    random = np.diff(first.random.cumsum(0)[frame_steps], axis=0)
    y_0 = torch.stack([trajectory.y_0[frame_steps[1:]] for trajectory in trajectories])
    predicted_y_0 = sampling.normalize_y_0(y_0).numpy()  # (starts, frames - 1, classes)

    classes = _select_classes(arrays, row, y, directional, predicted_y_0)
    curves = {"y": y, "directional": directional, "random": random, "beliefs": predicted_y_0}
    return {"classes": classes} | {name: values[..., classes].tolist() for name, values in curves.items()}


def _encode_block(arrays: RunArrays, image_paths: list[Path], row: int) -> _EncodedBlock:
    trained = load_trained_model(arrays.run)
    for block_index, (model_index, rows) in enumerate(sampling.split_into_blocks(get_folds(arrays))):
        if row in rows:
            images = trained.load_images([image_paths[index] for index in rows.tolist()] if image_paths else [])
            features = trained.scaler(get_model_input(arrays, rows))
            codes = next(sampling.encode_blocks(trained.models, np.full(len(rows), model_index), features, images))
            return _EncodedBlock(trained.models[model_index], codes, block_index, int(np.searchsorted(rows, row)))
    raise CuratorError(f"Run {arrays.run.id} has no row {row}.")


def _sample_trajectory(block: _EncodedBlock, settings: Settings, start: int) -> _Trajectory:
    codes, position = block.codes, block.position
    if start >= settings.starts:  # the noise of a start for display only does not depend on the position
        codes, position = codes[position : position + 1], 0
    steps = sampling.sample_trajectory(block.model, codes, settings, block.block_index, start)
    step_values = [torch.stack([step.y, step.directional, step.random, step.y_0])[:, position].cpu() for step in steps]
    return _Trajectory(*torch.stack(step_values, dim=1))


def _select_classes(
    arrays: RunArrays, row: int, y: np.ndarray, directional: np.ndarray, predicted_y_0: np.ndarray
) -> list[int]:
    """Return the classes that lead in any curve or stored result, most relevant first."""
    stored_y_0 = arrays.prediction.predicted_y_0
    candidates = [
        *predicted_y_0.mean(0).argmax(1)[::-1],
        *(stored_y_0.classes[:, row, 0] if stored_y_0 else []),  # these are drawn on the map
        arrays.prediction.top_classes.classes[row, 0],
        *predicted_y_0[:, -1].argmax(1),
        arrays.suggestions.suggested[row],
        arrays.run_labels.given[row],
        *y.argmax(1),
        directional.sum(0).argmax(),
    ]
    return [class_index for class_index in dict.fromkeys(map(int, candidates)) if class_index >= 0]
