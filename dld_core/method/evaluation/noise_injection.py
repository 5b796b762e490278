"""Inject synthetic label noise, and score how much of it a run corrects."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from dld_core.method.arrays import Labels, iter_row_chunks
from dld_core.method.diffusion.training import create_generator

# The classifier that generates instance-dependent noise
EPOCH_COUNT = 10
HIDDEN_WIDTH = 128
BATCH_SIZE = 128
LEARNING_RATE = 0.003


def inject_noise(
    x: Tensor, labels: Labels, kind: str, rate: float, seed: int = 0, pairs: dict[int, int] | None = None
) -> np.ndarray:
    """Return a copy of `labels.given` in which the fraction `rate` of the training labels is flipped.

    `kind` is "symmetric", "asymmetric" or "instance". Asymmetric noise flips each class to the most similar one or,
    if `pairs` is given, only its keys to their values.
    """
    rng = np.random.default_rng(seed)
    indices = np.flatnonzero(labels.is_voter & (labels.given >= 0))
    classes, y = np.unique(labels.given[indices], return_inverse=True)
    flip_order = rng.permutation(len(indices))
    if kind == "symmetric":
        offsets = rng.integers(1, len(classes), len(indices))
        flipped_label = classes[(y + offsets) % len(classes)]
    elif kind == "asymmetric" and pairs:
        flipped_label = np.array([pairs.get(label, label) for label in classes.tolist()])[y]
    elif kind == "asymmetric":
        centers = normalize(torch.zeros(len(classes), x.shape[1]).index_add_(0, torch.from_numpy(y), x[indices]))
        most_similar = (centers @ centers.T).fill_diagonal_(-2).argmax(1).numpy()
        flipped_label = classes[most_similar[y]]
    else:
        score, alternative_class = _score_alternative_classes(x[indices], torch.from_numpy(y), len(classes), seed)
        flip_order = np.argsort(-score, kind="stable")
        flipped_label = classes[alternative_class]
    flipped = flip_order[: round(rate * len(indices))]
    noisy_labels = labels.given.copy()
    noisy_labels[indices[flipped]] = flipped_label[flipped]
    return noisy_labels


def _score_alternative_classes(x: Tensor, y: Tensor, n_classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm D.2: return the highest probability, summed over epochs, of a class other than `y`, and that class."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = nn.Sequential(nn.Linear(x.shape[1], HIDDEN_WIDTH), nn.ReLU(), nn.Linear(HIDDEN_WIDTH, n_classes))
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    probability_sums = torch.zeros(len(x), n_classes)
    for epoch in range(EPOCH_COUNT):
        for batch in torch.randperm(len(x), generator=create_generator(seed, epoch)).split(BATCH_SIZE):
            optimizer.zero_grad()
            cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            for rows in iter_row_chunks(len(x), n_classes + HIDDEN_WIDTH):
                probability_sums[rows] += network(x[rows]).softmax(1)
    score, alternative_class = probability_sums.scatter_(1, y[:, None], -1).max(1)
    return score.numpy(), alternative_class.numpy()


def score_noise_benchmark(original: np.ndarray, labels: Labels, suggested: np.ndarray) -> dict[str, float]:
    """Compare `suggested` with the `original` labels on the training samples. The keys are stored with the run."""
    is_scored = labels.is_training & (original >= 0)
    is_injected = (labels.given != original)[is_scored]
    is_correct = (suggested == original)[is_scored]
    return {
        "planted": int(is_injected.sum()),
        "corrected": int((is_injected & is_correct).sum()),
        "spoiled": int((~is_injected & ~is_correct).sum()),
        "wrong after": float(1 - is_correct.mean()),
    }
