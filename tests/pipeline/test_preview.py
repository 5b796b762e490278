"""The partition that the pre-correction screen shows during a run."""

import numpy as np
import pytest

from dld_core.base.progress import EMBEDDING, FULL_RESOLUTION_PASS, TRAINING, Progress
from dld_core.method import embedding_cascade
from dld_core.method.arrays import CLEAN, HARD, NOISY
from dld_core.pipeline import orchestrator
from dld_core.pipeline.stages import preview
from dld_core.project.artifacts.run_arrays import RunArrays
from tests.support.helpers import CLASS_COLORS, make_blobs, make_noisy_dataset, open_review_state, save_image


class PreviewRecorder(Progress):
    """Records the details that are on display at each progress report."""

    wants_preview = True

    def __init__(self):
        self.details = {"counts": [0, 0, 0], "latest": []}
        self.reports = []

    def __call__(self, stage, done, total, **details):
        self.reports.append((stage, done, self.details))

    def report_details(self, **details):
        self.details = self.details | details

    def get_details(self, stage):
        return [details for reported_stage, _, details in self.reports if reported_stage == stage]


@pytest.fixture
def settings(tiny_settings, monkeypatch):
    monkeypatch.setattr(preview, "UPDATE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(embedding_cascade, "MIN_FULL_RESOLUTION_COUNT", 30)
    return tiny_settings.with_changes(full_size="doubtful", size=64)


def test_the_preview_covers_every_embedded_image_through_a_run_and_a_rerun(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(preview, "MAX_REVISED_SAMPLES", 50)
    make_noisy_dataset(tmp_path)
    recorder = PreviewRecorder()
    run = orchestrator.run_pipeline(open_review_state(tmp_path / "images").project, settings, recorder)
    first_pass = [(done, sum(details["counts"])) for stage, done, details in recorder.reports if stage == EMBEDDING]
    assert len(first_pass) > 10
    assert all(done == shown_count for done, shown_count in first_pass)
    second_pass = recorder.get_details(FULL_RESOLUTION_PASS)
    assert {sum(details["counts"]) for details in second_pass} == {120}
    assert len({str(details["latest"]) for details in second_pass}) > 3
    final_counts = np.bincount(RunArrays(run).precorrection.partition, minlength=3).tolist()
    assert recorder.get_details(TRAINING)[0]["counts"] == final_counts

    save_image(tmp_path / "images/cat/new.png", 999, CLASS_COLORS["cat"])
    state, recorder = open_review_state(tmp_path / "images"), PreviewRecorder()
    orchestrator.run_pipeline(state.project, settings, recorder, train=False)
    assert recorder.reports[0][2]["counts"] == final_counts
    last_details = recorder.get_details(EMBEDDING)[-1]
    assert sum(last_details["counts"]) == 121
    assert state.project.get_max_sample_id() in [sample_ids[0] for sample_ids in last_details["latest"] if sample_ids]


def test_centroids_separate_flipped_labels_from_correct_ones():
    features, labels, true_labels = make_blobs([100] * 4, noise=0.2)
    labels[0] = -1
    centroids = preview.ClassCentroids(4)
    for rows in np.array_split(np.arange(400), 7):
        centroids.add(features[rows], labels[rows])
    partition = centroids.estimate_partition(features, labels)
    assert partition[0] == HARD
    assert np.mean(partition == np.where(labels == true_labels, CLEAN, NOISY)) > 0.95
