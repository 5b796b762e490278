"""Feed a trainable encoder. Each training image is decoded once, and kept in memory as bytes."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from dld_core.base.worker_pool import get_local_process_count, map_in_workers
from dld_core.features.backbones.acceleration import to_device_layout
from dld_core.features.transforms import PreprocessConfig, augment_training_image, load_weak_views
from dld_core.method.diffusion.training import EncoderImages
lazy from dld_core.features.batch_augmentation import augment_training_batch

MAX_MEMORY_FRACTION = 0.5  # of the available RAM; the images that do not fit are decoded again in each epoch
FILES_PER_TASK = 16
AUGMENTATION_GROUP_BYTES = 2**25  # small batches are augmented together, to share the cost of the kernel launches


class PixelCache:
    """The weak views of `files`, of which as many as fit within `max_bytes` stay in memory."""

    def __init__(
        self, files: list[Path], side: int, config: PreprocessConfig, max_bytes: int, *, use_workers: bool
    ) -> None:
        self._files = files
        self._decode = partial(load_weak_views, side=side, config=config)
        self._map = map_in_workers if use_workers else map
        self._image_shape = (side, side, 3)
        self._capacity = min(len(files), max_bytes // (side * side * 3))
        self._pixels: np.ndarray | None = None  # allocated when the first image is stored
        self._is_cached = np.zeros(len(files), bool)

    def iterate_batches(self, batches: list[np.ndarray], *, store: bool) -> Iterator[np.ndarray]:
        """Yield (n, side, side, 3) uint8 pixels for each array of file indices. With `store`, cache what is decoded."""
        missing_masks = [~self._is_cached[rows] for rows in batches]
        tasks = (
            [self._files[row] for row in task_rows]
            for rows, is_missing in zip(batches, missing_masks, strict=True)
            for task_rows in batched(rows[is_missing], FILES_PER_TASK, strict=False)
        )
        decoded = self._map(self._decode, tasks)
        for rows, is_missing in zip(batches, missing_masks, strict=True):
            pixels = np.empty((len(rows), *self._image_shape), np.uint8)
            if self._pixels is not None:
                pixels[~is_missing] = self._pixels[rows[~is_missing]]
            for positions in batched(np.flatnonzero(is_missing), FILES_PER_TASK, strict=False):
                pixels[list(positions)] = next(decoded)
            if store:
                self._store(rows[is_missing], pixels[is_missing])
            yield pixels

    def _store(self, rows: np.ndarray, pixels: np.ndarray) -> None:
        if self._pixels is None:
            self._pixels = np.empty((self._capacity, *self._image_shape), np.uint8)
        fits = rows < self._capacity
        self._pixels[rows[fits]] = pixels[fits]
        self._is_cached[rows[fits]] = True


def create_encoder_images(files: list[Path], side: int, config: PreprocessConfig, device: str) -> EncoderImages:
    """Return the source of normalized (n, 3, side, side) batches of `files` on `device`."""
    max_bytes = int(MAX_MEMORY_FRACTION * psutil.virtual_memory().available) // get_local_process_count()
    cache = PixelCache(files, side, config, max_bytes, use_workers=device != "cpu")

    def iterate_batches(row_batches: list[Tensor], seed: int | None) -> Iterator[Tensor]:
        batches = cache.iterate_batches([rows.numpy() for rows in row_batches], store=seed is not None)
        if seed is None:
            image_batches: Iterator[Tensor] = (_to_tensor(pixels, device) for pixels in batches)
        elif device == "cuda":
            batch_bytes = len(row_batches[0]) * side * side * 3
            image_batches = _augment_on_cuda(batches, seed, max(1, AUGMENTATION_GROUP_BYTES // batch_bytes))
        else:
            image_batches = _augment_with_pillow(batches, seed, device)
        for images in image_batches:
            yield to_device_layout(images / 64 - 1.8)  # about zero mean and unit variance

    return EncoderImages(iterate_batches, side)


def _augment_with_pillow(batches: Iterator[np.ndarray], seed: int, device: str) -> Iterator[Tensor]:
    for batch_index, pixels in enumerate(batches):
        rng = random.Random(f"{seed}/{batch_index}")
        yield _to_tensor(np.stack([augment_training_image(image, rng) for image in pixels]), device)


def _augment_on_cuda(batches: Iterator[np.ndarray], seed: int, batches_per_group: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(seed)
    for group in batched(batches, batches_per_group, strict=False):
        images = augment_training_batch(_to_tensor(np.concatenate(group), "cuda"), generator)
        yield from images.split([len(pixels) for pixels in group])


def _to_tensor(pixels: np.ndarray, device: str) -> Tensor:
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)
