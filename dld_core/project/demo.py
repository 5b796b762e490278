"""A demo data set: scikit-learn's handwritten digits, with injected label noise."""

from pathlib import Path

import numpy as np
from PIL import Image
lazy from sklearn.datasets import load_digits

from dld_core.base.files import write_atomically
from dld_core.project.user_data import get_user_directory

IMAGE_COUNT = 600
NOISE_RATE = 0.15
CLASS_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_IMAGE_SIZE = (160, 160)
_MAX_DIGIT_INTENSITY = 16


def ensure_demo_dataset() -> Path:
    """Return the directory of the demo data set, writing it on first use."""
    directory = get_user_directory() / "demo" / "digits"
    if directory.exists():
        return directory
    digits = load_digits()
    rng = np.random.default_rng(0)
    with write_atomically(directory) as partial_directory:
        for index in range(IMAGE_COUNT):
            label = digits.target[index]
            if rng.random() < NOISE_RATE:
                label = (label + rng.integers(1, len(CLASS_NAMES))) % len(CLASS_NAMES)
            file = partial_directory / CLASS_NAMES[label] / f"{index:03d}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            pixels = 255 - np.pad(digits.images[index], 1) * (255 / _MAX_DIGIT_INTENSITY)
            Image.fromarray(pixels.astype(np.uint8)).resize(_IMAGE_SIZE, Image.Resampling.BICUBIC).save(file)
    return directory
