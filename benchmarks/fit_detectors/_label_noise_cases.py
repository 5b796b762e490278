"""Generates varied labeling tasks with known errors from the data sets that have a known license."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.stats import zscore

from benchmarks.data import Case, read_cases
from dld_core.method.arrays import Labels
from dld_core.method.evaluation.noise_injection import inject_noise

SOURCE_CASES = ("trashnet clean", "caltech101 clean")
SAMPLE_COUNT_RANGE = (800, 4500)
CLASS_COUNT_SKEWS = {"trashnet clean": 0.7, "caltech101 clean": 1.7}  # above 1, few classes are likelier
MIN_CLASS_SIZE = 20  # on average
MAX_FEATURE_NOISE = {"trashnet clean": 0.6, "caltech101 clean": 1.2}  # relative to the features' own spread
MERGE_PROBABILITY = 0.3  # that a task's classes each consist of several of the source's
PROJECTION_PROBABILITY = 0.35  # that the features are reduced, and so stand for another extractor's
PROJECTION_DIMENSION_RANGE = (24, 96)
AMBIGUITY_SLOPE = 1.3  # in log-odds, for each standard deviation of the margin
CONFUSION_SLOPE = 1.0  # in log-odds, for each standard deviation of a class's similarity
SUBCLUSTER_COUNT = 12
CLUSTER_FRACTION = 0.08

type NoiseGenerator = Callable[[Case, float, np.random.Generator], np.ndarray]


def _compute_class_centers(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the (c, d) unit vector of each class's mean, relative to the mean of all samples."""
    centers = np.stack([features[classes == label].mean(0) for label in range(classes.max() + 1)]) - features.mean(0)
    return centers / np.linalg.norm(centers, axis=1, keepdims=True)


def draw_task(source: Case, rng: np.random.Generator) -> Case:
    """Return a clean case with a random size, set of classes and difficulty."""
    sample_count = int(np.exp(rng.uniform(*np.log(SAMPLE_COUNT_RANGE))))
    max_class_count = min(source.true.max() + 1, sample_count // MIN_CLASS_SIZE)
    class_count = int(2 + (max_class_count - 1) * rng.random() ** CLASS_COUNT_SKEWS[source.name])
    subclass_count = class_count * (3 if rng.random() < MERGE_PROBABILITY else 1)
    centers = _compute_class_centers(source.weak, source.true)
    subclasses = np.argsort(centers @ -centers[rng.integers(len(centers))])[:subclass_count]
    class_by_subclass = np.full(len(centers), -1)
    class_by_subclass[rng.permutation(subclasses)] = np.arange(len(subclasses)) % class_count
    indices = rng.permutation(np.flatnonzero(class_by_subclass[source.true] >= 0))[:sample_count]
    true = np.unique(class_by_subclass[source.true[indices]], return_inverse=True)[1]

    # Noise with the features' own covariance makes the classes overlap, as a poorer extractor would.
    weak = source.weak[indices]
    mixing = rng.standard_normal((len(weak), len(weak)), np.float32) / np.sqrt(len(weak), dtype=np.float32)
    noise = MAX_FEATURE_NOISE[source.name] * rng.random() ** 2 * mixing @ (weak - weak.mean(0))
    weak = weak + noise
    if rng.random() < PROJECTION_PROBABILITY:
        weak = weak @ rng.standard_normal((weak.shape[1], rng.integers(*PROJECTION_DIMENSION_RANGE)), np.float32)
    return Case(f"{source.name.split()[0]}, {len(true)} in {true.max() + 1} classes", weak, None, true, true)


def _flip_like_an_annotator(case: Case, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Errors are likelier on ambiguous samples, and toward similar classes."""
    similarity = (case.weak - case.weak.mean(0)) @ _compute_class_centers(case.weak, case.true).T
    is_true = case.true[:, None] == np.arange(similarity.shape[1])
    margin = similarity[is_true] - np.where(is_true, -np.inf, similarity).max(1)
    flip_scores = rng.gumbel(size=len(margin)) - AMBIGUITY_SLOPE * zscore(margin)
    class_scores = CONFUSION_SLOPE * similarity / similarity[~is_true].std() + rng.gumbel(size=similarity.shape)
    is_flipped = flip_scores > np.quantile(flip_scores, 1 - rate)
    return np.where(is_flipped, np.where(is_true, -np.inf, class_scores).argmax(1), case.true)


def _create_product_noise_generator(kind: str) -> NoiseGenerator:
    """Return a generator of one of the kinds of noise that `dld trial` injects."""

    def generate_noise(case: Case, rate: float, rng: np.random.Generator) -> np.ndarray:
        x = torch.from_numpy(case.weak - case.weak.mean(0))
        return inject_noise(x, Labels.from_given(case.true, case.true.max() + 1), kind, rate, int(rng.integers(2**31)))

    return generate_noise


def _mislabel_clusters(case: Case, class_fraction: float, rng: np.random.Generator) -> np.ndarray:
    """In `class_fraction` of the classes, and at least one, give a group of similar samples one wrong label."""
    given, class_count = case.true.copy(), case.true.max() + 1
    for label in rng.permutation(class_count)[: max(1, round(class_fraction * class_count))]:
        members = np.flatnonzero(case.true == label)
        if len(members) < 2 * SUBCLUSTER_COUNT:
            continue
        if rng.random() < 0.5:
            distances = np.linalg.norm(case.weak[members] - case.weak[rng.choice(members)], axis=1)
            is_mislabeled = distances <= np.quantile(distances, CLUSTER_FRACTION)
        else:
            is_mislabeled = cut_tree(ward(case.weak[members]), SUBCLUSTER_COUNT)[:, 0] == rng.integers(SUBCLUSTER_COUNT)
        given[members[is_mislabeled]] = (label + rng.integers(1, class_count)) % class_count
    return given


# The name, the generator, and its rate in each case. `Case.noise_category` reads "batch" in a name.
NOISE_KINDS: list[tuple[str, NoiseGenerator, tuple[float, ...]]] = [
    ("uniform", _create_product_noise_generator("symmetric"), (0, 0, 0, 0, 0.02, 0.03, 0.05, 0.1, 0.2, 0.4)),
    ("pair", _create_product_noise_generator("asymmetric"), (0.03, 0.05, 0.1, 0.2, 0.3)),
    ("instance", _create_product_noise_generator("instance"), (0.2, 0.3)),
    ("annotator", _flip_like_an_annotator, (0.02, 0.02, 0.03, 0.03, 0.05, 0.05, 0.1, 0.1, 0.2, 0.2, 0.3, 0.4)),
    ("batch", _mislabel_clusters, (0, 0, 0.3, 1, 1, 1)),
]


def generate_fit_cases(data_directory: Path, seed: int = 0) -> list[Case]:
    """Return a case for each source, kind of noise and rate."""
    rng = np.random.default_rng(seed)
    sources, cases = read_cases(data_directory), []
    for source_name, (kind, generate_noise, rates) in product(SOURCE_CASES, NOISE_KINDS):
        for rate in rates:
            case = draw_task(sources[source_name], rng)
            case.name += f", {kind} {rate}"
            case.given = generate_noise(case, rate, rng)
            cases.append(case)
    return cases
