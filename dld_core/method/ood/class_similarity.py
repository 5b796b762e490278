"""Class similarity: a sample's cosine to the exemplars of a class, on uncentered features.

The ridge regression only ranks the classes; this measures whether any class is near at all. It skips the most similar
exemplars, so that a small group of OOD samples with one label does not count as similar to that class.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dld_core.method import hyperparameters
from dld_core.method.arrays import MIN_CLASS_SIZE, ClassExemplars, group_indices_by_value, iter_row_chunks

MIN_MEDIAN_SIMILARITY = 1e-2  # keeps a quotient finite for a class whose samples are unrelated to each other

type CosineAverage = Callable[[Tensor], Tensor]  # reduces each row of cosines to one value on the CPU


def normalize_rows(features: np.ndarray, device: str = "cpu") -> Tensor:
    """Return the rows of `features` as float32 unit vectors on `device`."""
    if device != "cpu" and features.dtype == np.float16:  # convert after the copy, which halves its size
        return normalize(torch.tensor(features).to(device).float())
    return normalize(torch.from_numpy(features.astype(np.float32)).to(device))


def select_exemplars(
    features: np.ndarray,
    classes: np.ndarray,
    n_classes: int,
    seed: int,
    device: str = "cpu",
    average: CosineAverage | None = None,
) -> ClassExemplars:
    """Draw a random sample of each class. `classes` is -1 for the samples that must not be exemplars."""
    average = average or _average_rank_range
    rng = np.random.default_rng(seed)
    indices_by_class = [np.empty(0, int)]
    exemplar_counts = np.zeros(n_classes + 1, int)
    median_similarity = np.zeros(n_classes, np.float32)
    for class_index, members in group_indices_by_value(classes):
        if len(members) < MIN_CLASS_SIZE:
            continue
        indices = np.sort(rng.permutation(members)[: hyperparameters.MAX_EXEMPLARS])
        indices_by_class.append(indices)
        exemplar_counts[class_index + 1] = len(indices)
        x = normalize_rows(features[indices], device)
        median_similarity[class_index] = average((x @ x.T).fill_diagonal_(-1)).median()
    return ClassExemplars(np.concatenate(indices_by_class), exemplar_counts.cumsum(), median_similarity)


def iter_exemplar_cosines(
    exemplars: ClassExemplars,
    features: np.ndarray,
    candidates: np.ndarray,
    duplicate_group: np.ndarray,
    device: str = "cpu",
) -> Iterator[tuple[int, np.ndarray, Tensor]]:
    """Compare each row of `features` with the exemplars of its (n, m) `candidates`.

    Yields a class, indices into the flattened `candidates`, and their cosines to that class's exemplars. The cosine to
    the exemplar of a sample's own `duplicate_group` is -1.
    """
    for class_index, flat_indices in group_indices_by_value(candidates.ravel()):
        members = exemplars.get_class_indices(class_index)
        if not len(members):
            continue
        member_features = normalize_rows(features[members], device)
        for chunk in iter_row_chunks(len(flat_indices), len(members) + features.shape[1]):
            rows = flat_indices[chunk] // candidates.shape[1]
            cosines = normalize_rows(features[rows], device) @ member_features.T
            column = np.searchsorted(members, duplicate_group[rows]).clip(max=len(members) - 1)
            matching_rows = np.flatnonzero(members[column] == duplicate_group[rows])
            cosines[matching_rows, column[matching_rows]] = -1
            yield class_index, flat_indices[chunk], cosines


def compute_class_similarity(
    exemplars: ClassExemplars,
    features: np.ndarray,
    candidates: np.ndarray,
    duplicate_group: np.ndarray,
    device: str = "cpu",
    average: CosineAverage | None = None,
) -> np.ndarray:
    """Return each sample's similarity to its (n, m) `candidates`; NaN for a class without exemplars."""
    average = average or _average_rank_range
    similarity = np.full(candidates.size, np.nan, np.float32)
    for _, flat_indices, cosines in iter_exemplar_cosines(exemplars, features, candidates, duplicate_group, device):
        similarity[flat_indices] = average(cosines).numpy()
    return similarity.reshape(candidates.shape)


def compute_class_centers(features: np.ndarray, exemplars: ClassExemplars) -> np.ndarray:
    """Return the (c, d) mean of each class's normalized exemplars; zero for a class without any."""
    centers = np.zeros((len(exemplars.median_similarity), features.shape[1]), np.float32)
    for class_index in np.flatnonzero(np.diff(exemplars.class_offsets)).tolist():
        centers[class_index] = normalize_rows(features[exemplars.get_class_indices(class_index)]).mean(0).numpy()
    return centers


def compute_similarity_ratio(exemplars: ClassExemplars, similarity: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the (n, m) `similarity` over the class's median similarity, clipped to [0, 1]."""
    ratio = similarity / exemplars.median_similarity[candidates].clip(MIN_MEDIAN_SIMILARITY)
    highest_ratio = np.nan_to_num(ratio).max(1, keepdims=True)
    ratio = np.where(np.isnan(ratio), highest_ratio, ratio)  # a class without exemplars is not penalized
    return ratio.clip(0, 1)


def _average_rank_range(cosines: Tensor) -> Tensor:
    """Return each row's mean over the ranks in `SIMILARITY_RANK_RANGE`, counted from the largest value."""
    start, stop = (round(fraction * cosines.shape[1]) for fraction in hyperparameters.SIMILARITY_RANK_RANGE)
    stop = max(stop, start + 1)
    if not cosines.is_cpu:
        return cosines.topk(stop).values[:, start:].mean(1).cpu()
    descending = np.sort(cosines.numpy(), axis=1)[:, ::-1]  # numpy's sort is quicker than torch's on a CPU
    return torch.from_numpy(descending[:, start:stop].mean(1))
