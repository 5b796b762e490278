"""The training loop, for DLD and its baselines."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import cross_entropy

from dld_core.base.progress import SILENT, TRAINING, Progress
from dld_core.base.settings import Settings
from dld_core.base.threads import create_torch_thread_pool
from dld_core.method.arrays import SparseClassScores
from dld_core.method.diffusion.cuda_graphs import capture_training_graphs
from dld_core.method.diffusion.loss import DiffusionLoss
from dld_core.method.diffusion.networks import Denoiser, build_models

FEATURE_NOISE = 0.5  # relative to the features' standard deviation; it prevents memorization of single images
CLASSIFIER_STEPS = 250
CLASSIFIER_BATCH_SIZE = 256
CLASSIFIER_LEARNING_RATE = 0.002

type StepCallback = Callable[[int, int, int], None]  # takes the fold, the step index and the epoch's step count


@dataclass
class EncoderImages:
    """The input of a trainable encoder."""

    # Takes the rows of each batch, and a seed for augmentation or None. Yields (n, 3, side, side) tensors.
    iterate_batches: Callable[[list[Tensor], int | None], Iterator[Tensor]]
    side: int


@dataclass
class TrainingSet:
    """The inputs and targets of all n samples, of which `rows` train."""

    features: Tensor  # (n, n_features)
    rows: np.ndarray
    fold: np.ndarray  # (n,) the index of the model that holds each sample out, and later predicts it
    y_0: SparseClassScores
    y_n: SparseClassScores
    images: EncoderImages | None = None

    def get_fold_rows(self, fold_count: int) -> list[np.ndarray]:
        """Return each model's training rows. If a model would have none, as with one fold, it trains on all."""
        rows_by_fold = [self.rows[self.fold[self.rows] != fold] for fold in range(fold_count)]
        return [rows if len(rows) else self.rows for rows in rows_by_fold]


def assign_folds(duplicate_group: np.ndarray, is_training: np.ndarray, settings: Settings) -> np.ndarray:
    """Return each sample's fold. Duplicates share one, and samples that do not train affect no other sample's."""
    fold = np.zeros(len(duplicate_group), np.int8)
    fold[is_training] = np.random.default_rng(settings.seed).permutation(int(is_training.sum())) % settings.folds
    return fold[duplicate_group]


def create_generator(*seed_parts: int) -> torch.Generator:
    """Return a CPU generator that is independent of those of all other `seed_parts`."""
    seed = int(np.random.SeedSequence(seed_parts).generate_state(1)[0])
    return torch.Generator().manual_seed(seed)


def select_condition_features(weak: np.ndarray, strong: np.ndarray | None, settings: Settings) -> np.ndarray:
    """Return the features that condition the model: the weak view, or the mean of both views."""
    if strong is None or settings.condition == "weak":
        return weak
    return (weak.astype(np.float32) + strong) / 2


class Trainer:
    """Trains one model for each fold. Each epoch has its own seed, so a resumed run equals an uninterrupted one."""

    def __init__(self, data: TrainingSet, n_classes: int, settings: Settings, device: str = "cpu") -> None:
        self.data = data
        self.n_classes = n_classes
        self.settings = settings
        self.device = device
        self.fold_rows = [torch.from_numpy(rows) for rows in data.get_fold_rows(settings.folds)]
        self.epochs = settings.get_epoch_count(len(self.fold_rows[0]), n_classes)
        self.history: list[list[float]] = []  # the three terms of DiffusionLoss for each finished epoch
        self.rank, self.replica_count = 0, 1
        if data.images and distributed.is_available() and distributed.is_initialized():
            self.rank, self.replica_count = distributed.get_rank(), distributed.get_world_size()

        self.models = build_models(data.features.shape[1], n_classes, settings, data.images.side if data.images else 0)
        self._loss_modules: list[Any] = [
            self._prepare_model(model, rows) for model, rows in zip(self.models, self.fold_rows, strict=True)
        ]
        self.optimizers = [torch.optim.Adam(model.parameters(), fused=True) for model in self.models]
        uses_graphs = device == "cuda" and settings.model == "dld" and self.replica_count == 1
        self._folds_to_capture = set(range(settings.folds) if uses_graphs else ())
        self._graph_memory_pool = torch.cuda.graph_pool_handle() if uses_graphs else None

    def get_state(self) -> dict[str, Any]:
        """Return a copy of the models, the optimizers and the history, as a checkpoint stores them."""
        state_dicts = [component.state_dict() for component in self._list_components()]
        return copy.deepcopy({"parts": state_dicts, "history": self.history})

    def load_state(self, state: dict[str, Any]) -> None:
        """Continue from the result of `get_state`, which may come from another device."""
        for component, state_dict in zip(self._list_components(), state["parts"], strict=True):
            component.load_state_dict(state_dict)
        for optimizer in self.optimizers:
            for parameter, moments in optimizer.state.items():
                # Fused Adam requires a parameter and its moments to have one memory layout, and a CUDA run stores
                # channels-last moments.
                for name in ("exp_avg", "exp_avg_sq"):
                    moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self.history = state["history"]

    def run(self, progress: Progress = SILENT, after_epoch: Callable[[], None] = lambda: None) -> list[Denoiser]:
        """Train the remaining epochs, and return the models in evaluation mode."""
        while (epoch := len(self.history)) < self.epochs:
            fold_losses = self._train_all_folds(epoch, progress)
            self.history.append(torch.stack(fold_losses).mean(0).tolist())
            after_epoch()
        progress(TRAINING, 1, 1, losses=self.history, epochs=self.epochs)
        return [model.eval() for model in self.models]

    def _list_components(self) -> list[Any]:
        return [*self.models, *self.optimizers]

    def _prepare_model(self, model: Denoiser, rows: Tensor) -> nn.Module:
        """Move `model` to the device, fit CARD's classifier if it has one, and return its loss module."""
        model.to(self.device)
        if model.classifier:
            self._fit_classifier(model.classifier, rows)
        if self.data.images and self.device == "cuda":
            model.to(memory_format=torch.channels_last)
        loss_module = DiffusionLoss(model)
        return nn.parallel.DistributedDataParallel(loss_module) if self.replica_count > 1 else loss_module

    def _train_all_folds(self, epoch: int, progress: Progress) -> list[Tensor]:
        """Train each model for one epoch, and return its mean losses. On a CPU, the small models train in parallel."""
        fold_count = len(self.models)
        is_parallel = self.device == "cpu" and not self.data.images

        def report_step(fold: int, step: int, step_count: int) -> None:
            if is_parallel and fold > 0:  # only the calling thread reports
                return
            steps_per_epoch = fold_count * step_count
            done_in_epoch = step * fold_count if is_parallel else fold * step_count + step
            done = epoch * steps_per_epoch + done_in_epoch
            progress(TRAINING, done, self.epochs * steps_per_epoch, losses=self.history, epochs=self.epochs)

        if not is_parallel:
            return [self._train_epoch(epoch, fold, report_step) for fold in range(fold_count)]
        with create_torch_thread_pool(fold_count) as pool:
            futures = [pool.submit(self._train_epoch, epoch, fold, report_step) for fold in range(1, fold_count)]
            first_losses = self._train_epoch(epoch, 0, report_step)
            return [first_losses, *(future.result() for future in futures)]

    def _train_epoch(self, epoch: int, fold: int, on_step: StepCallback) -> Tensor:
        """Train one model for one epoch, and return its (3,) mean losses."""
        batches = self._shuffle_into_batches(epoch, fold)
        step_count = len(batches)
        generator = create_generator(self.settings.seed, epoch, fold, 1 + self.rank)
        images = self.data.images
        image_batches = images.iterate_batches(batches, generator.initial_seed()) if images else repeat(None)
        optimizer = self.optimizers[fold]
        loss_sums = torch.zeros(3, device=self.device)
        for step, (rows, image_batch) in enumerate(zip(batches, image_batches, strict=False)):
            on_step(fold, step, step_count)
            completed_fraction = (epoch * step_count + step + 0.5) / (self.epochs * step_count)
            optimizer.param_groups[0]["lr"] = self._compute_learning_rate(completed_fraction)
            losses = self._compute_losses(fold, self._sample_inputs(rows, image_batch, generator))
            optimizer.zero_grad()
            losses.sum().backward()
            optimizer.step()
            loss_sums += losses.detach()
        return loss_sums / step_count

    def _shuffle_into_batches(self, epoch: int, fold: int) -> list[Tensor]:
        """Return this replica's rows for each step. The last batch is padded from the first, so all have one shape."""
        rows = self.fold_rows[fold]
        rows = rows[torch.randperm(len(rows), generator=create_generator(self.settings.seed, epoch, fold))]
        replica_batch_size = max(2, min(self.settings.batch_size, len(rows)) // self.replica_count)
        batch_size = replica_batch_size * self.replica_count
        step_count = math.ceil(len(rows) / batch_size)
        padded_rows = rows[torch.arange(step_count * batch_size) % len(rows)]
        return list(padded_rows.view(step_count, self.replica_count, replica_batch_size)[:, self.rank])

    def _compute_losses(self, fold: int, inputs: tuple[Tensor, ...]) -> Tensor:
        with self._create_autocast_context():
            if fold in self._folds_to_capture:
                self._folds_to_capture.remove(fold)
                loss_module = self._loss_modules[fold]
                self._loss_modules[fold] = capture_training_graphs(loss_module, inputs, self._graph_memory_pool)
            return self._loss_modules[fold](*inputs)

    def _create_autocast_context(self) -> AbstractContextManager[Any]:
        """A ResNet trains in bfloat16 on a GPU that has it. Graph capture requires the cast cache to be off."""
        if self.data.images and self.device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.autocast("cuda", torch.bfloat16, cache_enabled=False)
        return nullcontext()

    def _compute_learning_rate(self, completed_fraction: float) -> float:
        """A linear warm-up, then cosine decay."""
        warmup = self.settings.warmup
        if completed_fraction < warmup:
            factor = completed_fraction / warmup
        else:
            factor = (1 + math.cos(math.pi * (completed_fraction - warmup) / (1 - warmup))) / 2
        return self.settings.learning_rate * factor

    def _sample_inputs(self, rows: Tensor, images: Tensor | None, generator: torch.Generator) -> tuple[Tensor, ...]:
        """Return the arguments of DiffusionLoss on the device. All devices draw the same noise, on the CPU."""
        features = self.data.features[rows]
        if self.models[0].head == "softmax":
            features += FEATURE_NOISE / features.shape[1] ** 0.5 * torch.randn(features.shape, generator=generator)
        y_0 = self._to_dense(self.data.y_0, rows)
        y_n = self._to_dense(self.data.y_n, rows)
        if self.settings.precorrection == "lra":
            y_0 = torch.zeros_like(y_0).scatter_(1, torch.multinomial(y_0, 1, generator=generator), 1)
        eps = torch.randn(y_0.shape, generator=generator)
        t = torch.randint(1, self.settings.timesteps + 1, (len(rows),), generator=generator)
        inputs = tuple(self._to_device(tensor) for tensor in (features, y_0, y_n, eps, t))
        return inputs if images is None else (*inputs, images.to(self.device))

    def _to_device(self, tensor: Tensor) -> Tensor:
        if self.device == "cuda":  # from pinned memory, the copy does not wait for the previous step
            return tensor.pin_memory().to("cuda", non_blocking=True)
        return tensor.to(self.device)

    def _to_dense(self, scores: SparseClassScores, rows: Tensor) -> Tensor:
        classes = torch.from_numpy(scores.classes[rows.numpy()]).long()
        values = torch.from_numpy(scores.values[rows.numpy()])
        return torch.zeros(len(rows), self.n_classes).scatter_add_(1, classes, values)

    def _fit_classifier(self, classifier: nn.Linear, rows: Tensor) -> None:
        """Fit CARD's prior, a linear classifier, on the same targets, and freeze it."""
        features = self.data.features
        optimizer = torch.optim.Adam(classifier.requires_grad_(True).parameters(), CLASSIFIER_LEARNING_RATE)
        generator = create_generator(self.settings.seed)
        for indices in torch.randint(len(rows), (CLASSIFIER_STEPS, CLASSIFIER_BATCH_SIZE), generator=generator):
            batch_rows = rows[indices]
            logits = classifier(features[batch_rows].to(self.device) * features.shape[1] ** 0.5)
            optimizer.zero_grad()
            cross_entropy(logits, self._to_dense(self.data.y_0, batch_rows).to(self.device)).backward()
            optimizer.step()
        classifier.requires_grad_(False)
