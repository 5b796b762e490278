"""Fit a run's denoisers, with checkpoints to resume from and a smaller batch if memory runs out."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from dld_core.base.errors import CuratorError, JobCancelledError, is_out_of_memory
from dld_core.base.files import write_atomically, write_json
from dld_core.base.progress import Progress
from dld_core.features.backbones.weights import read_tensors
from dld_core.method.diffusion.networks import Denoiser
from dld_core.method.diffusion.training import Trainer, TrainingSet
from dld_core.pipeline.jobs import torchrun
from dld_core.pipeline.stages import warm_start
from dld_core.pipeline.trained_model import get_preprocess_config
from dld_core.project.database.runs import Run

CHECKPOINT_INTERVAL_SECONDS = 10.0
CHECKPOINT_FILENAME = "checkpoint.pt"
MIN_BATCH_SIZE = 2


def fit_models(
    run: Run, training_set: TrainingSet, class_count: int, device: str, progress: Progress
) -> list[Denoiser]:
    """Train a denoiser for each fold. The leading process stores their weights and `training.json`."""
    settings = run.settings
    initial_weights_path = warm_start.get_initial_weights_path(run)
    if initial_weights_path:
        fold_size = len(training_set.get_fold_rows(settings.folds)[0])
        settings = warm_start.shorten_training(settings, settings.get_epoch_count(fold_size, class_count))
    checkpoint = _Checkpoint(run.directory / CHECKPOINT_FILENAME)
    batch_size = checkpoint.state.get("batch_size", settings.batch_size)

    while True:
        trainer = Trainer(training_set, class_count, settings.with_changes(batch_size=batch_size), device)
        if checkpoint.state:
            trainer.load_state(checkpoint.state)
        elif initial_weights_path:
            nn.ModuleList(trainer.models).load_state_dict(read_tensors(initial_weights_path))
        try:
            models = trainer.run(progress, partial(checkpoint.record_epoch, trainer, batch_size))
            break
        except JobCancelledError, KeyboardInterrupt:
            checkpoint.save()
            raise
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            batch_size //= 2
            if batch_size < MIN_BATCH_SIZE or trainer.replica_count > 1:  # replicas must all use one batch size
                raise CuratorError("Training ran out of memory. Choose a smaller batch size or encoder.") from error

    if torchrun.get_rank() == 0:
        record = {
            "side": training_set.images.side if training_set.images else 0,
            "losses": trainer.history,
            "seconds": checkpoint.state["seconds"],
            "batch_size": batch_size,
            "device": device,
            "reading": get_preprocess_config(run),
        }
        write_json(run.directory / "training.json", record)
        weights = {name: tensor.contiguous() for name, tensor in nn.ModuleList(models).state_dict().items()}
        with write_atomically(run.weights_path) as partial_path:
            partial_path.write_bytes(safetensors.torch.save(weights))
    return models


def remove_training_files(run: Run) -> None:
    """Delete the files that only an unfinished training needs."""
    for filename in (CHECKPOINT_FILENAME, warm_start.INITIAL_WEIGHTS_FILENAME):
        (run.directory / filename).unlink(missing_ok=True)


class _Checkpoint:
    """The trainer's state after the last complete epoch, which is saved at intervals. It is empty before the first."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.state: dict[str, Any] = read_tensors(path) if path.exists() else {}
        self._last_save_time = time.monotonic()
        self._start_time = time.monotonic() - self.state.get("seconds", 0.0)  # includes the time before a resume

    def record_epoch(self, trainer: Trainer, batch_size: int) -> None:
        self.state = trainer.get_state() | {"seconds": time.monotonic() - self._start_time, "batch_size": batch_size}
        if time.monotonic() - self._last_save_time > CHECKPOINT_INTERVAL_SECONDS:
            self.save()

    def save(self) -> None:
        if self.state and torchrun.get_rank() == 0:
            with write_atomically(self._path) as partial_path, partial_path.open("wb") as stream:
                torch.save(self.state, stream)
        self._last_save_time = time.monotonic()
