"""The reverse process (85, algorithm D.1). `schedule.py` defines the symbols. A "start" is one draw of y_T."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dld_core.base.progress import SAMPLING, SILENT, Progress
from dld_core.base.settings import Settings
from dld_core.base.threads import map_on_cores
from dld_core.method.arrays import Prediction, SparseClassScores
from dld_core.method.diffusion.networks import Denoiser, DenoiserOutput
from dld_core.method.diffusion.schedule import Schedule, compute_posterior_variance, compute_reverse_step
from dld_core.method.diffusion.training import EncoderImages, create_generator

BLOCK_SIZE = 512  # samples that share one seed, so that any sample's trajectory can be recomputed from its block
IMAGE_BATCH_SIZE = 64  # for a ResNet encoder
STORED_CLASS_COUNT = 3  # the largest entries kept of each vector
MAX_STORED_FRAMES = 21  # reverse steps stored for the map
DISPLAY_START_COUNT = 8  # enough to distinguish 50:50 from 75:25
AMBIGUITY_THRESHOLD = 0.95  # if the top probability stays above this, additional starts would all agree
MAX_AMBIGUOUS_SAMPLES = 10_000  # per run, that get additional starts; this bounds their cost
_NOISE_STREAM_ID = 0xD1D  # separates these seeds from those of training


@dataclass
class ReverseStep:
    """One step's result: y = the previous y + directional + random."""

    y: Tensor
    directional: Tensor
    random: Tensor
    y_0: Tensor  # the network's estimate before this step


class Block(NamedTuple):
    """Samples that are processed together, by the model that held them out."""

    fold: int
    rows: np.ndarray


def sample_reverse_process(
    denoise: Callable[[Tensor, int], DenoiserOutput],
    schedule: Schedule,
    y: Tensor,
    step_count: int,
    eta: float = 0.0,
    draw_noise: Callable[[], Tensor] | None = None,
) -> Iterator[ReverseStep]:
    """Yield every step from y = y_T down to y_0. `draw_noise` returns standard normal values, used if `eta` > 0."""
    timesteps = np.linspace(schedule.timesteps, 0, step_count + 1).round().astype(int).tolist()
    for t, previous_t in pairwise(timesteps):
        y_d, eps, _ = denoise(y, t)
        y_0 = y - float(schedule.abar[t]) * y_d - float(schedule.bbar[t]) * eps
        variance = eta * compute_posterior_variance(schedule, t, previous_t)
        directional, random = compute_reverse_step(schedule, y_d, eps, t, previous_t, variance)
        if variance:
            random = random + variance**0.5 * (draw_noise() if draw_noise else torch.randn_like(y))
        y = y + directional + random
        yield ReverseStep(y, directional, random, y_0)


def split_into_blocks(fold: np.ndarray) -> list[Block]:
    """Group the samples by `fold`, in blocks of at most BLOCK_SIZE."""
    blocks = []
    for fold_index in np.unique(fold).tolist():
        rows = np.flatnonzero(fold == fold_index)
        blocks += [Block(fold_index, rows[start : start + BLOCK_SIZE]) for start in range(0, len(rows), BLOCK_SIZE)]
    return blocks


@torch.inference_mode()
def encode_blocks(
    models: list[Denoiser], fold: np.ndarray, features: Tensor, images: EncoderImages | None = None
) -> Iterator[Tensor]:
    """Yield the conditioning of each block of `split_into_blocks(fold)`."""
    device = models[0].abar.device
    blocks = split_into_blocks(fold)
    batch_size = IMAGE_BATCH_SIZE if images else BLOCK_SIZE
    batches_by_block = [torch.from_numpy(block.rows).split(batch_size) for block in blocks]
    all_batches = [rows for batches in batches_by_block for rows in batches]
    image_batches = images.iterate_batches(all_batches, None) if images else None
    for block, batches in zip(blocks, batches_by_block, strict=True):
        parts = []
        for rows in batches:
            image_batch = next(image_batches).to(device) if image_batches else None
            parts.append(models[block.fold].encode(features[rows].to(device), image_batch))
        yield torch.cat(parts)


@torch.inference_mode()
def sample_trajectory(
    model: Denoiser, conditioning: Tensor, settings: Settings, block_index: int | None, start: int = 0
) -> Iterator[ReverseStep]:
    """Yield one block's trajectory, beginning with y_T. Consecutive starts are antithetic pairs.

    Without a `block_index`, and in the starts beyond `settings.starts`, all rows share their noise. A row's
    trajectory then does not depend on the other rows.
    """
    generator = create_generator(settings.seed, block_index or 0, start // 2, _NOISE_STREAM_ID)
    shares_noise = block_index is None or start >= settings.starts
    noise_shape = (1 if shares_noise else len(conditioning), model.n_classes)

    def draw_noise() -> Tensor:
        return torch.randn(noise_shape, generator=generator).to(conditioning.device)

    def denoise(y_t: Tensor, t: int) -> DenoiserOutput:
        return model(conditioning, y_t, torch.full((1,), t, device=conditioning.device))

    initial_noise = draw_noise()
    if block_index is None and model.head != "softmax":  # only the last step counts, so start from the mode
        initial_noise.zero_()
    y = model.get_noise_mean(conditioning) + (-initial_noise if start % 2 else initial_noise)
    zero = torch.zeros_like(y)
    yield ReverseStep(y, zero, zero, zero)
    schedule = Schedule(model.abar.cpu(), model.bbar.cpu())
    yield from sample_reverse_process(denoise, schedule, y, settings.steps, settings.eta, draw_noise)


@torch.inference_mode()
def sample_from_labels(model: Denoiser, conditioning: Tensor, given: np.ndarray, settings: Settings) -> Tensor:
    """Return (frames, n, n_classes) y_t of a reverse process that starts at the `given` labels, without noise.

    It shows how far the model moves each sample away from its label. An unlabeled sample (-1) starts at 0.
    """
    device = conditioning.device

    def denoise(y_t: Tensor, t: int) -> DenoiserOutput:
        return model(conditioning, y_t, torch.full((1,), t, device=device))

    y = (torch.tensor(given)[:, None] == torch.arange(model.n_classes)).float().to(device)
    steps = sample_reverse_process(denoise, Schedule(model.abar.cpu(), model.bbar.cpu()), y, settings.steps)
    stored_steps = set(select_stored_steps(settings).tolist())
    return torch.stack([y, *(step.y for step_index, step in enumerate(steps, 1) if step_index in stored_steps)])


def normalize_y_0(y_0: Tensor) -> Tensor:
    """Convert estimates of y_0 to distributions. Only those of the softmax head already are."""
    positive = y_0.clamp(min=1e-9)
    return positive / positive.sum(-1, keepdim=True)


def predict_probabilities(
    model: Denoiser,
    conditioning: Tensor,
    settings: Settings,
    block_index: int | None,
    on_step: Callable[[int, int, ReverseStep], None] | None = None,
) -> Tensor:
    """Return (n, n_classes) estimates of y_0 on the CPU, averaged over steps and starts.

    `on_step` receives the start, the step index and the step.
    """
    y_0_sum = torch.zeros(len(conditioning), model.n_classes, device=conditioning.device)
    for start in range(settings.starts):
        for step_index, step in enumerate(sample_trajectory(model, conditioning, settings, block_index, start)):
            if on_step:
                on_step(start, step_index, step)
            # Only the softmax head's early estimates are distributions.
            if model.head == "softmax" or step_index == settings.steps:
                y_0_sum += step.y_0
    return normalize_y_0(y_0_sum).cpu()


def select_stored_steps(settings: Settings) -> np.ndarray:
    """Return the indices of the reverse steps that the map can show, from 0 to the last."""
    return np.unique(np.linspace(0, settings.steps, MAX_STORED_FRAMES).round().astype(int))


class _TrajectoryRecorder:
    """Records what the map shows of one block: y_t of the first start, and the estimates of y_0 of all starts."""

    def __init__(self, model: Denoiser, conditioning: Tensor, settings: Settings, block_index: int) -> None:
        self.model = model
        self.conditioning = conditioning
        self.settings = settings
        self.block_index = block_index
        self.frame_by_step = {int(step): frame for frame, step in enumerate(select_stored_steps(settings))}
        self.y_frames: list[Tensor] = []
        shape = (len(self.frame_by_step) - 1, len(conditioning), model.n_classes)
        self.y_0_sums = torch.zeros(shape, device=conditioning.device)

    def record_step(self, start: int, step_index: int, step: ReverseStep, rows: Tensor | slice = slice(None)) -> None:
        if step_index not in self.frame_by_step:
            return
        if start == 0:
            self.y_frames.append(step.y)
        if step_index > 0:
            self.y_0_sums[self.frame_by_step[step_index] - 1, rows] += normalize_y_0(step.y_0)

    def compute_mean_y_0(self, max_ambiguous_count: int) -> Tensor:
        """Return (frames - 1, n, n_classes) estimates, after additional starts for the most ambiguous samples."""
        min_confidence, rows = (self.y_0_sums.amax(2).amin(0) / self.settings.starts).sort()
        ambiguous_rows = rows[min_confidence < AMBIGUITY_THRESHOLD][:max_ambiguous_count]
        if len(ambiguous_rows):
            conditioning = self.conditioning[ambiguous_rows]
            for start in range(self.settings.starts, DISPLAY_START_COUNT):
                steps = sample_trajectory(self.model, conditioning, self.settings, self.block_index, start)
                for step_index, step in enumerate(steps):
                    self.record_step(start, step_index, step, ambiguous_rows)
        return normalize_y_0(self.y_0_sums)


def classify_unseen(
    models: list[Denoiser], features: Tensor, settings: Settings, images: EncoderImages | None = None
) -> Iterator[Tensor]:
    """Yield the class probabilities of unseen samples, block by block, averaged over all models.

    Every sample starts from the same noise, so that its result does not depend on its index.
    """
    fold = np.zeros(len(features), np.int8)
    block_iterators = [encode_blocks([model], fold, features, images) for model in models]
    for conditionings in zip(*block_iterators, strict=True):
        probabilities = [
            predict_probabilities(model, conditioning, settings, None)
            for model, conditioning in zip(models, conditionings, strict=True)
        ]
        yield torch.stack(probabilities).mean(0)


def predict_out_of_fold(
    models: list[Denoiser],
    fold: np.ndarray,
    conditionings: Iterator[Tensor],
    candidates: np.ndarray,
    given: np.ndarray,
    settings: Settings,
    progress: Progress = SILENT,
) -> Prediction:
    """Return each sample's probabilities and trajectory, from the model that did not train on it.

    `conditionings` come from `encode_blocks`. `candidates` (n, m) are the classes whose probabilities are all kept.
    The `given` labels only start `label_trajectory`, and affect no probability.
    """
    sample_count = len(candidates)
    frame_steps = select_stored_steps(settings)
    shape = (sample_count, min(STORED_CLASS_COUNT, models[0].n_classes))
    top_classes = SparseClassScores(np.empty(shape, np.int32), np.empty(shape, np.float32))
    trajectory = _allocate_frames((len(frame_steps), *shape))
    label_trajectory = _allocate_frames((len(frame_steps), *shape))
    predicted_y_0 = _allocate_frames((len(frame_steps) - 1, *shape))
    candidate_probabilities = np.empty(candidates.shape, np.float32)
    blocks = split_into_blocks(fold)

    def predict_block(indexed_conditioning: tuple[int, Tensor]) -> int:
        block_index, conditioning = indexed_conditioning
        model, rows = models[blocks[block_index].fold], blocks[block_index].rows
        recorder = _TrajectoryRecorder(model, conditioning, settings, block_index)
        probabilities = predict_probabilities(model, conditioning, settings, block_index, recorder.record_step)
        candidate_probabilities[rows] = np.take_along_axis(probabilities.numpy(), candidates[rows], 1)
        max_ambiguous_count = math.ceil(MAX_AMBIGUOUS_SAMPLES * len(rows) / sample_count)
        _store_largest(probabilities, top_classes, rows)
        _store_largest(torch.stack(recorder.y_frames), trajectory, rows)
        _store_largest(recorder.compute_mean_y_0(max_ambiguous_count), predicted_y_0, rows)
        _store_largest(sample_from_labels(model, conditioning, given[rows], settings), label_trajectory, rows)
        return len(rows)

    items = zip(range(len(blocks)), conditionings, strict=True)
    is_parallel = models[0].abar.is_cpu and settings.encoder == "linear"
    block_sizes = map_on_cores(predict_block, items) if is_parallel else (predict_block(item) for item in items)
    with closing(block_sizes):
        for done in accumulate(block_sizes):
            progress(SAMPLING, done, sample_count)
    return Prediction(top_classes, candidate_probabilities, trajectory, frame_steps, predicted_y_0, label_trajectory)


def _allocate_frames(shape: tuple[int, ...]) -> SparseClassScores:
    return SparseClassScores(np.empty(shape, np.int16), np.empty(shape, np.float16))


def _store_largest(values: Tensor, destination: SparseClassScores, rows: np.ndarray) -> None:
    """Write the largest entries of `values` (..., len(rows), n_classes) to those `rows` of `destination`."""
    largest = values.topk(destination.classes.shape[-1])
    destination.values[..., rows, :] = largest.values.cpu().numpy()
    destination.classes[..., rows, :] = largest.indices.cpu().numpy()
