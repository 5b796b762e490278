"""Which run the screens show, and how it goes out of date."""

import time

import pytest

from dld_core.base.errors import JobCancelledError
from dld_core.base.files import write_json
from dld_core.base.progress import TRAINING, Progress
from dld_core.features import transforms
from dld_core.images.decode import UnreadableImageError
from dld_core.pipeline import orchestrator
from dld_core.pipeline.jobs import runner
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.project.database import classes, runs
from dld_core.project.decisions.staleness import RunStaleness, find_run_staleness
from tests.support.helpers import QUICK_SETTINGS, make_noisy_dataset, open_review_state, record_decision, save_image

OTHER_SETTINGS = QUICK_SETTINGS.with_changes(seed=1)


class CancelTraining(Progress):
    def __call__(self, stage, done, total, **details):
        if stage == TRAINING:
            raise JobCancelledError


def test_a_stopped_run_changes_no_default_until_it_is_resumed(review_state):
    project = review_state.project
    active_run = runs.get_active_run(project)
    with pytest.raises(JobCancelledError):
        orchestrator.run_pipeline(project, OTHER_SETTINGS, CancelTraining())
    assert runs.get_current_run(project) == active_run
    assert runs.get_default_settings(project) == QUICK_SETTINGS
    resumed_run = orchestrator.resume_run(project)
    assert runs.get_current_run(project) == resumed_run
    assert runs.get_default_settings(project) == OTHER_SETTINGS


def test_a_run_is_resumed_for_the_purpose_of_its_latest_request(review_state):
    project = review_state.project
    active_run = runs.get_active_run(project)
    for is_experiment in (False, True):
        with pytest.raises(JobCancelledError):
            orchestrator.run_pipeline(project, OTHER_SETTINGS, CancelTraining(), experiment=is_experiment)
    assert orchestrator.resume_run(project).complete
    assert runs.get_active_run(project) == active_run


def test_a_precorrection_is_pending_until_any_run_is_activated(review_state):
    project = review_state.project
    active_run = runs.get_active_run(project)
    orchestrator.run_pipeline(project, OTHER_SETTINGS, train=False, experiment=True)
    assert runs.get_pending_run(project) is None
    pending_run = orchestrator.run_pipeline(project, OTHER_SETTINGS, train=False)
    assert (runs.get_current_run(project), runs.get_active_run(project)) == (pending_run, active_run)
    runs.activate_run(project, active_run)
    assert runs.get_current_run(project) == active_run


def test_a_failed_job_changes_no_default(review_state):
    project = review_state.project
    write_json(project.directory / runner.STATUS_FILENAME, {"request": {"task": "sort"}})  # of an earlier release
    assert runner.get_job_status(project) is None
    project.state.dataset_config = project.state.dataset_config | {"embeddings": ""}
    request = runner.JobRequest("train", QUICK_SETTINGS.with_changes(weights="no-such-file.pt"), is_guided=True)
    runner.start_job(project, request)
    while (job := runner.get_job_status(project)).running:
        time.sleep(0.05)
    assert (job.state, job.request) == ("failed", request)
    assert "There is no weights file" in job.message
    assert runs.get_default_settings(project) == QUICK_SETTINGS


def test_a_run_reports_how_it_is_out_of_date(tmp_path):
    make_noisy_dataset(tmp_path)
    root = tmp_path / "images"
    state = open_review_state(root, embeddings=tmp_path / "features.npz")
    classes.rename_class(state.project, "fox", "dog")
    run = orchestrator.run_pipeline(state.project, QUICK_SETTINGS, train=False)
    record_decision(state, "cat/001.png", "excluded")
    (root / "cat/002.png").unlink()
    assert not find_run_staleness(open_review_state(root), run)

    classes.restore_spelling(state.project, "fox")
    save_image(root / "cat/new.png", 998)
    save_image(root / "cat/003.png", 999)
    (root / "cat/004.png").rename(root / "dog/004.png")
    (root / "cat/test").mkdir()
    (root / "cat/006.png").rename(root / "cat/test/006.png")
    staleness = find_run_staleness(open_review_state(root), run)
    assert staleness == RunStaleness(
        new_count=1, changed_count=2, held_out_count=1, unknown_classes=["fox"], merged_classes=[]
    )
    assert staleness.describe() == (
        "Since this run: 1 image added; 2 images changed; 1 image moved out of training; new class “fox”."
    )


def test_merging_classes_makes_a_run_stale_but_renaming_does_not(review_state):
    classes.rename_class(review_state.project, "cat", "kitten")
    assert not review_state.get_snapshot().staleness
    classes.rename_class(review_state.project, "fox", "dog")
    assert review_state.get_snapshot().staleness.describe() == "Since this run: classes merged into “dog”."


def test_an_image_that_fails_only_in_the_second_pass_is_left_out(tmp_path, tiny_settings, monkeypatch):
    make_noisy_dataset(tmp_path, per_class=10)
    load_weak_view = transforms.load_weak_view

    def fail_at_full_size(file, side, *args):
        if (file.name, side) == ("001.png", 64):
            raise UnreadableImageError("the image is damaged")
        return load_weak_view(file, side, *args)

    monkeypatch.setattr(transforms, "load_weak_view", fail_at_full_size)
    state = open_review_state(tmp_path / "images")
    settings = tiny_settings.with_changes(full_size="doubtful", size=64)
    run = orchestrator.run_pipeline(state.project, settings, train=False)
    assert state.refresh().samples.path[~state.readable].tolist() == ["cat/001.png"]
    feature_set = RunArrays(run).feature_set
    assert feature_set.sample_id.tolist() == state.samples.id[state.readable].tolist()
    assert len(feature_set.weak) == len(feature_set.strong) == 29
    assert orchestrator.run_pipeline(state.project, settings, train=False) == run
