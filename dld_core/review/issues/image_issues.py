"""Describes the issues of one image that do not concern its label."""

from dld_core.datasets.records import format_count
from dld_core.method.image_issues.low_quality import find_likely_defect
from dld_core.method.issue_detectors import DUPLICATE, LOW_QUALITY
from dld_core.review.snapshot import ReviewSnapshot


def describe_image_issues(snapshot: ReviewSnapshot, sample_index: int) -> list[dict[str, str]]:
    """Return the `key` and `title` of each type that the sample has and that is not accepted, with a short `text`."""
    copy_count = int(snapshot.copy_count[sample_index])
    texts = {
        DUPLICATE: f"Has {format_count(copy_count, 'copy', 'copies')}" if copy_count else None,
        LOW_QUALITY: find_likely_defect(snapshot.defect_probabilities[sample_index]),
    }
    return [
        {"key": detector.key, "title": detector.title, "text": text}
        for detector, text in texts.items()
        if text and detector.key not in snapshot.accepted_issue_types
    ]
