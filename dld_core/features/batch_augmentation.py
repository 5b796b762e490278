"""The augmentation of `transforms.augment_training_image`, for a batch of tensors on a GPU."""

import math
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional

from dld_core.features.transforms import (
    MAGNITUDE,
    MAX_ENHANCEMENT,
    MAX_ROTATION_DEGREES,
    MAX_SHEAR,
    MAX_TRANSLATION,
    OPERATIONS_PER_VIEW,
    get_shift_range,
)


def _shear(images: Tensor, x: float, y: float) -> Tensor:
    degrees = [math.degrees(math.atan(MAX_SHEAR * magnitude)) for magnitude in (x, y)]
    return functional.affine(images, angle=0.0, translate=[0, 0], scale=1.0, shear=degrees, center=[0, 0])


def _translate(images: Tensor, x: float, y: float) -> Tensor:
    side = images.shape[-1]
    left, top = (round(MAX_TRANSLATION * magnitude * side) for magnitude in (x, y))
    return functional.crop(images, top, left, side, side)  # pads with black


# The counterparts of `transforms.RANDAUGMENT_OPERATIONS`, for (n, 3, side, side) uint8 images.
BATCH_OPERATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "identity": lambda images, m: images,
    "rotate": lambda images, m: functional.rotate(images, MAX_ROTATION_DEGREES * m),
    "posterize": lambda images, m: functional.posterize(images, 8 - round(4 * abs(m))),
    "solarize": lambda images, m: functional.solarize(images, round(255 * (1 - abs(m)))),
    "autocontrast": lambda images, m: functional.autocontrast(images),
    "equalize": lambda images, m: functional.equalize(images),
    "shear_x": lambda images, m: _shear(images, m, 0),
    "shear_y": lambda images, m: _shear(images, 0, m),
    "translate_x": lambda images, m: _translate(images, m, 0),
    "translate_y": lambda images, m: _translate(images, 0, m),
    "brightness": lambda images, m: functional.adjust_brightness(images, 1 + MAX_ENHANCEMENT * m),
    "color": lambda images, m: functional.adjust_saturation(images, 1 + MAX_ENHANCEMENT * m),
    "contrast": lambda images, m: functional.adjust_contrast(images, 1 + MAX_ENHANCEMENT * m),
    "sharpness": lambda images, m: functional.adjust_sharpness(images, 1 + MAX_ENHANCEMENT * m),
}


def augment_training_batch(images: Tensor, generator: torch.Generator) -> Tensor:
    """Augment each of the (n, 3, side, side) uint8 `images` independently. `generator` is a CPU generator."""
    images = _shift_and_mirror(images, generator)
    is_strong = torch.rand(len(images), generator=generator) < 0.5
    variants = list(product(BATCH_OPERATIONS.values(), (-MAGNITUDE, MAGNITUDE)))
    for _ in range(OPERATIONS_PER_VIEW):
        variant_indices = torch.randint(len(variants), (len(images),), generator=generator)
        for variant_index, (operation, magnitude) in enumerate(variants):
            rows = torch.nonzero(is_strong & (variant_indices == variant_index)).flatten().to(images.device)
            if len(rows):
                images[rows] = operation(images[rows], magnitude)
    return images


def _shift_and_mirror(images: Tensor, generator: torch.Generator) -> Tensor:
    """Return a channels-last copy, with each image shifted over a black border, and half of them mirrored."""
    count, _, side, _ = images.shape
    min_shift, max_shift = get_shift_range(side)
    border = -min_shift
    padded = torch.nn.functional.pad(images.permute(0, 2, 3, 1), (0, 0, border, border, border, border))
    shifts = torch.randint(min_shift, max_shift + 1, (2, count, 1), generator=generator)
    y, x = border + shifts + torch.arange(side)
    is_mirrored = torch.rand(count, 1, generator=generator) < 0.5
    x = torch.where(is_mirrored, x.flip(1), x)
    indices = (torch.arange(count)[:, None, None], y[:, :, None], x[:, None, :])
    return padded[tuple(index.to(images.device) for index in indices)].permute(0, 3, 1, 2)
