"""Endpoints of the Pre-correction page: the clean, noisy and hard partition, and the confusion matrix."""

from collections.abc import Callable

import numpy as np

from dld_core.method.arrays import PARTITION_NAMES
from dld_core.pipeline.jobs import runner
from dld_core.project.database.runs import get_current_run
from dld_core.review.issues.summary import count_by_class, count_confusions
from dld_core.web.endpoints.review import Json
from dld_core.web.server.workspace import Workspace

EXAMPLE_COUNT = 24  # sample ids for each subset of the partition
MAX_MATRIX_CLASSES = 12  # more columns do not fit the page
MAX_RANKED_PAIRS = 500  # the most confused class pairs, from which the matrix's classes are selected


def get_partition(workspace: Workspace, run: int | None) -> Json:
    """Return the size and example ids of each subset in the partition of `run` or, if it is None, of the last job."""
    counts, examples = _get_live_partition(workspace) if run is None else _summarize_partition(workspace, run)
    return {
        name: {"count": count, "examples": sample_ids}
        for name, count, sample_ids in zip(PARTITION_NAMES, counts, examples, strict=True)
    }


def _get_live_partition(workspace: Workspace) -> tuple[list[int], list[list[int]]]:
    """Return the partition that the job last reported. Until its first report, that of the current run stands in."""
    job = runner.get_job_status(workspace.project)
    if job and "counts" in job.details:
        return job.details["counts"], job.details["latest"]
    if current_run := get_current_run(workspace.project):
        return _summarize_partition(workspace, current_run.id)
    return [0] * len(PARTITION_NAMES), [[] for _ in PARTITION_NAMES]


def _summarize_partition(workspace: Workspace, run_id: int) -> tuple[list[int], list[list[int]]]:
    """Return the size of each subset, and a seeded random selection of its sample ids."""
    snapshot = workspace.get_snapshot(run_id)
    partition = snapshot.suggestions.partition
    subsets = [snapshot.samples.id[partition == subset_index] for subset_index in range(len(PARTITION_NAMES))]
    rng = np.random.default_rng(0)
    examples = [rng.choice(ids, min(len(ids), EXAMPLE_COUNT), replace=False).tolist() for ids in subsets]
    return [len(ids) for ids in subsets], examples


def get_confusion_matrix(workspace: Workspace, run: int) -> Json:
    """Return the confusion matrix (given class x predicted class) of the most confused classes, with OOD counts."""
    snapshot = workspace.get_snapshot(run)
    class_names = snapshot.classes.names
    confused_pairs = count_confusions(snapshot)
    ood_counts = count_by_class(snapshot, snapshot.given[snapshot.suggestions.is_ood])

    by_confusion_count = confused_pairs[["given", "other"]].head(MAX_RANKED_PAIRS).to_numpy().ravel().tolist()
    by_ood_count = [index for index in np.argsort(-ood_counts).tolist() if ood_counts[index]]
    ranked_classes = list(dict.fromkeys(by_confusion_count + by_ood_count))
    class_indices = sorted(ranked_classes[:MAX_MATRIX_CLASSES])
    pair_counts = confused_pairs.set_index(["given", "other"])["count"].to_dict()
    return {
        "classes": [class_names[index] for index in class_indices],
        "counts": [[pair_counts.get((given, predicted), 0) for predicted in class_indices] for given in class_indices],
        "ood_counts": ood_counts[class_indices].tolist(),
        "class_count": len(class_names),
    }


ENDPOINTS: dict[str, Callable[..., Json]] = {
    function.__name__: function for function in (get_partition, get_confusion_matrix)
}
