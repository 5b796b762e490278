"""Reduce the annotations of an image, which may be several votes or several labels, to one label."""

from collections import defaultdict
from typing import NamedTuple

from dld_core.datasets.inference.label_sources import LabelSource
from dld_core.datasets.label_normalization import get_label_key
from dld_core.datasets.records import MULTI_LABEL_KEY, VOTES_KEY, format_count, format_list, format_multi_label_note


class Vote(NamedTuple):
    annotator: str  # empty if unknown
    labels: list[str]
    row_number: int


def apply_majority_vote(source: LabelSource, votes_by_image: dict[str, list[Vote]], join_multi_labels: bool) -> None:
    """Fill in the labels, metadata and notes of `source`.

    A tie leaves an image unlabeled. So does a majority for several labels, unless `join_multi_labels` makes their
    combination a class.
    """
    tie_descriptions: list[str] = []
    multi_labels: dict[str, str] = {}
    voted_image_count = disagreement_count = 0
    for image, votes in votes_by_image.items():
        if not votes:
            source.labels[image] = ""
            continue
        if len(votes) == 1 and len(votes[0].labels) == 1:
            source.labels[image] = votes[0].labels[0]
            continue

        majority, *minorities = _group_equal_votes(votes)
        if minorities or (len(votes) > 1 and votes[0].annotator):
            source.metadata[image] = {VOTES_KEY: "; ".join(map(_format_vote_group, [majority, *minorities]))}
            voted_image_count += 1
            disagreement_count += bool(minorities)
        labels = sorted(set(majority[0].labels))
        if minorities and len(minorities[0]) == len(majority):
            source.labels[image] = ""
            rows = format_list(dict.fromkeys(f"row {vote.row_number}" for vote in votes))
            tie_descriptions.append(f"{image} ({rows})")
        elif len(labels) > 1 and not join_multi_labels:
            source.labels[image] = ""
            multi_labels[image] = " | ".join(labels)
            source.metadata.setdefault(image, {})[MULTI_LABEL_KEY] = multi_labels[image]
        else:
            source.labels[image] = " + ".join(labels)

    if voted_image_count:
        source.notes.append(
            f"Several votes for {format_count(voted_image_count, 'image')}, which differ for {disagreement_count:,}. "
            "The majority is the label, and Review shows the votes."
        )
    if tie_descriptions:
        image_count = format_count(len(tie_descriptions), "image")
        source.notes.append(f"The votes are tied for {image_count}, left unlabelled: {format_list(tie_descriptions)}.")
    if multi_labels:
        source.notes.append(format_multi_label_note(multi_labels))


def _group_equal_votes(votes: list[Vote]) -> list[list[Vote]]:
    """Group `votes` by their set of labels, largest group first."""
    groups: dict[frozenset[str], list[Vote]] = defaultdict(list)
    for vote in votes:
        groups[frozenset(map(get_label_key, vote.labels))].append(vote)
    return sorted(groups.values(), key=len, reverse=True)


def _format_vote_group(votes: list[Vote]) -> str:
    """Return a text such as "ant: 2 (rater1, rater2)"."""
    text = f"{' | '.join(votes[0].labels)}: {len(votes)}"
    annotators = [vote.annotator for vote in votes if vote.annotator]
    return f"{text} ({format_list(annotators)})" if annotators else text
