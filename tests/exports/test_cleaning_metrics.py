"""The effect of cleaning, and how runs are numbered and compared."""

import numpy as np
import pytest

from dld_core.base.errors import JobCancelledError
from dld_core.base.progress import TRAINING, Progress
from dld_core.exports import cleaning_metrics, report, write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.method.evaluation.linear_probe import compare_accuracies, predict_with_linear_probe
from dld_core.pipeline import orchestrator
from dld_core.project.database import runs
from dld_core.review.issues.summary import build_run_table, compute_noise_benchmark_gain, describe_noise_benchmark
from tests.support.helpers import QUICK_SETTINGS, make_blobs, record_decision


def record_true_labels(state, true_labels, paths, input_method="single"):
    for path in paths:
        status = "rejected" if path.startswith(true_labels[path]) else "relabelled"
        record_decision(state, path, status, true_labels[path], input_method=input_method)


@pytest.mark.parametrize(("accept", "expected_error_count"), [(None, 16), (0.5, 0)])
def test_estimate_describes_the_exported_labels(review_state, true_labels, accept, expected_error_count):
    record_true_labels(review_state, true_labels, list(true_labels)[::3], "spot check")
    dataset = CleanedDataset(review_state.get_snapshot(), accept)
    error_count = (dataset.label_name != [true_labels[path] for path in review_state.samples.path]).sum()
    assert error_count == expected_error_count
    estimate = cleaning_metrics.estimate_export_errors(dataset)
    assert estimate.low <= error_count <= estimate.high
    assert abs(estimate.wrong - error_count) <= 3


def test_errors_by_class_leave_out_excluded_duplicates(review_state, true_labels):
    record_true_labels(review_state, true_labels, ["dog/000.png", "dog/005.png", "fox/040.png"])
    record_decision(review_state, "dog/041.png", "excluded")
    record_decision(review_state, "dog/042.png", "excluded", reason="duplicate")
    table = cleaning_metrics.count_errors_by_class(CleanedDataset(review_state.get_snapshot())).set_index("Class")
    assert table.index.tolist() == ["dog", "fox", "cat"]
    assert table.loc["dog"].to_dict() == {
        **{"Images": 40, "Wrong %": 7.5, "Relabelled": 2, "Mostly to": "cat (2)"},
        **{"Excluded": 2, "Gained": 1, "Waiting": 6},
    }


def test_interval_covers_the_true_difference():
    # Each sample is predicted correctly by both classifiers, only after cleaning, only before, or by neither.
    outcomes = np.random.default_rng(0).choice(4, (400, 100), p=[0.85, 0.06, 0.02, 0.07])
    comparisons = [compare_accuracies(np.isin(trial, (0, 2)), np.isin(trial, (0, 1))) for trial in outcomes]
    assert np.mean([comparison.low <= 0.04 <= comparison.high for comparison in comparisons]) > 0.92
    identical = compare_accuracies(outcomes[0] == 0, outcomes[0] == 0)
    assert identical.low < 0 < identical.high
    assert not identical.is_significant


def test_correcting_a_mostly_mislabeled_class_is_a_significant_gain():
    features, _, true_labels = make_blobs([100] * 3)
    test_rows = np.arange(0, 300, 4)
    cleaned = np.where(np.arange(300) % 4, true_labels, -1)
    original = np.where((cleaned == 0) & (np.arange(300) % 3 > 0), 1, cleaned)
    is_correct = [
        predict_with_linear_probe(features, labels, test_rows) == true_labels[test_rows]
        for labels in (original, cleaned)
    ]
    comparison = compare_accuracies(*is_correct)
    assert comparison.before < 0.8
    assert comparison.after > 0.98
    assert comparison.is_significant
    assert "train a better classifier" in cleaning_metrics.AccuracyGain(comparison, "held-out", 75).describe_result()


def test_neither_classifier_trains_on_a_test_sample_or_its_duplicate(review_state, true_labels):
    assert cleaning_metrics.compute_accuracy_gains(CleanedDataset(review_state.get_snapshot())) == []
    record_true_labels(review_state, true_labels, list(true_labels)[::6], "spot check")
    snapshot = review_state.get_snapshot()
    dataset = CleanedDataset(snapshot, accept=0.5, split=(0, 0.25))
    audited_index = np.flatnonzero(snapshot.is_audited)[0]
    duplicate_index = np.flatnonzero(~snapshot.is_audited & ~dataset.held_out)[0]
    is_duplicate = np.isin(np.arange(120), [audited_index, duplicate_index])
    snapshot.suggestions.alignment.duplicate_group = np.where(is_duplicate, 1, -1)

    test_sets = cleaning_metrics.select_test_sets(dataset)
    original, cleaned = cleaning_metrics.select_training_labels(dataset)
    is_withheld = test_sets["spot-checked"] | test_sets["held-out"] | is_duplicate
    assert (original[is_withheld] == -1).all()
    assert (cleaned[is_withheld] == -1).all()
    assert (original != cleaned).any()

    audit_gain, held_out_gain = cleaning_metrics.compute_accuracy_gains(dataset)
    assert audit_gain.describe_result().startswith("No clear difference")
    assert "unreviewed" not in audit_gain.describe_test_set()
    assert held_out_gain.comparison.tested == dataset.held_out.sum()
    assert "are unreviewed" in held_out_gain.describe_test_set()


def test_report_states_its_truncation_and_the_gain(review_state, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "GALLERY_IMAGE_COUNT", 5)
    dataset = CleanedDataset(review_state.get_snapshot(), split=(0, 0.25))
    page = write_export(dataset, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The 5 most doubted of 24" in page
    assert page.count("<figure>") == 5
    assert "What was wrong in each class" in page
    assert "No clear difference: +0.0 points" in page


class CancelDuringTraining(Progress):
    def __call__(self, stage, done, total, **details):
        if stage == TRAINING:
            raise JobCancelledError


def test_only_finished_runs_are_numbered_and_a_noise_benchmark_keeps_a_stopped_run(review_state):
    project = review_state.project
    orchestrator.run_pipeline(project, QUICK_SETTINGS.with_changes(seed=1), train=False)
    assert runs.get_unfinished_run(project) is None
    with pytest.raises(JobCancelledError):
        orchestrator.run_pipeline(project, QUICK_SETTINGS.with_changes(epochs=0), CancelDuringTraining())
    benchmark = orchestrator.run_pipeline(project, QUICK_SETTINGS, noise=orchestrator.NoiseConfig("symmetric", 0.2))
    assert benchmark.title.startswith("Run 2")
    assert runs.get_run_by_number(project, 2).id == benchmark.id == 4

    resumed = orchestrator.resume_run(project, run_id=runs.get_unfinished_run(project).id)
    assert runs.get_active_run(project).title == "Run 3: DLD"
    assert runs.get_unfinished_run(project) is None
    assert build_run_table(runs.list_runs(project), resumed.id)["Epochs"].tolist() == ["40", "6", "6"]

    benchmark.results["trial"] = {"planted": 24, "corrected": 10, "spoiled": 12, "wrong after": 0.22}
    assert compute_noise_benchmark_gain(benchmark) < 0
    assert "no better than before" in describe_noise_benchmark(benchmark)
