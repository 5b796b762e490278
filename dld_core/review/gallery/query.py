"""The order of the gallery's samples, and the payloads of its tiles."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dld_core.base.errors import CuratorError
from dld_core.review.filters import SampleFilter
from dld_core.review.issues.scores import SCORES
from dld_core.review.queue.ranking import rank_samples
from dld_core.review.sample_payloads import Payload, build_tile
from dld_core.review.snapshot import ReviewSnapshot


@dataclass
class GalleryQuery:
    """The field names are the browser's JSON keys. A similarity or text search overrides `order`."""

    filter: SampleFilter = field(default_factory=SampleFilter)
    order: str = "name"  # a key of SCORES (worst first) or of _RANK_FUNCTIONS
    reverse: bool = False
    similar_ids: list[int] = field(default_factory=list)  # the sample ids of a similarity search
    search_text: str = ""  # the query of a text search


def _rank_by_reviewer(snapshot: ReviewSnapshot) -> np.ndarray:
    """Rank the decided samples alphabetically by their latest reviewer."""
    latest_names = {index: names[-1].casefold() for index, names in snapshot.reviewer_names.items()}
    ranks = np.full(len(snapshot.given), -1)
    ranks[list(latest_names)] = np.unique(list(latest_names.values()), return_inverse=True)[1]
    return ranks


# Each returns (n_samples,) integers to sort by, with -1 for the samples to list last.
_RANK_FUNCTIONS: dict[str, Callable[[ReviewSnapshot], np.ndarray]] = {
    "name": lambda snapshot: np.arange(len(snapshot.given)),
    "random": lambda snapshot: np.argsort(rank_samples(snapshot, "random")),
    "queue": lambda snapshot: np.argsort(rank_samples(snapshot, "likely")),
    "class": lambda snapshot: snapshot.display_class,
    "partition": lambda snapshot: snapshot.suggestions.partition,
    "split": lambda snapshot: snapshot.split,
    "status": lambda snapshot: snapshot.status,
    "reviewer": _rank_by_reviewer,
    "duplicates": lambda snapshot: snapshot.suggestions.duplicate_group,
}


def compute_sort_key(snapshot: ReviewSnapshot, order: str) -> np.ndarray:
    """Return the (n_samples,) key for `sort_samples` that gives a `GalleryQuery.order`."""
    if score := SCORES.get(order):
        return -score.direction * score.compute(snapshot)
    if order not in _RANK_FUNCTIONS:
        raise CuratorError(f"Images cannot be sorted by “{order}”.")
    ranks = _RANK_FUNCTIONS[order](snapshot)
    return np.where(ranks >= 0, ranks, np.nan)


def sort_samples(sample_mask: np.ndarray, sort_key: np.ndarray, reverse: bool = False) -> np.ndarray:
    """Return the selected sample indices by ascending `sort_key`. NaN comes last, even with `reverse`."""
    sample_indices = np.flatnonzero(sample_mask)
    keys = sort_key[sample_indices]
    return sample_indices[np.argsort(-keys if reverse else keys, kind="stable")]


def build_gallery_tiles(snapshot: ReviewSnapshot, sample_ids: list[int], score_name: str) -> list[Payload]:
    """Return the tiles of those samples that still exist, with their duplicate group and the named score."""
    score = SCORES.get(score_name)
    score_values = score.compute(snapshot) if score else np.full(len(snapshot.given), np.nan)
    groups = snapshot.suggestions.duplicate_group
    group_sizes = np.bincount(groups[groups >= 0])
    tiles = []
    for sample_index in map(snapshot.get_sample_index, sample_ids):
        if sample_index < 0:
            continue
        tile = build_tile(snapshot, sample_index)
        if score and np.isfinite(score_values[sample_index]):
            tile["score_text"] = score.value_format.format(score_values[sample_index])
        if (group := int(groups[sample_index])) >= 0:
            tile["duplicate_group"] = {"id": group, "count": int(group_sizes[group])}
        tiles.append(tile)
    return tiles
