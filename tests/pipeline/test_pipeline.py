"""Whole runs, through the orchestrator, the command line and the Python API."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from dld_core import LabelCleaner, clean_folder
from dld_core.base.errors import CuratorError, JobCancelledError
from dld_core.base.progress import EMBEDDING, TRAINING, Progress
from dld_core.base.settings import BASELINES
from dld_core.cli import main
from dld_core.features import transforms
from dld_core.method.diffusion.networks import LabelNetwork
from dld_core.method.diffusion.training import Trainer
from dld_core.pipeline import orchestrator
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.project.database import runs
from dld_core.project.importing import import_dataset, make_dataset_config
from tests.support.helpers import (
    QUICK_SETTINGS,
    get_labels_by_path,
    make_noisy_dataset,
    open_review_state,
    record_decision,
    save_image,
    snapshot_directory,
)

RESNET_SETTINGS = QUICK_SETTINGS.with_changes(encoder="resnet18", encoder_size=8, folds=1, epochs=4, batch_size=20)


class CancelHalfway(Progress):
    def __init__(self, stage):
        self.stage = stage

    def __call__(self, stage, done, total, **details):
        if stage == self.stage and done > total / 2:
            raise JobCancelledError


def format_options(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.to_dict().items()]


def count_cached_embeddings(project_directory):
    return sum(len(np.load(shard)["content"]) for shard in project_directory.glob("features/*/*.npz"))


def test_a_stopped_run_resumes_to_the_same_result_and_embeds_nothing_twice(tmp_path, tiny_settings, monkeypatch):
    make_noisy_dataset(tmp_path)
    config = make_dataset_config(tmp_path / "images")
    reference_run = orchestrator.run_pipeline(import_dataset(config, tmp_path / "reference"), tiny_settings)
    expected = RunArrays(reference_run).suggestions.error_probability

    project = import_dataset(config, tmp_path / "interrupted")
    for stage in (EMBEDDING, TRAINING):
        with pytest.raises(JobCancelledError):
            orchestrator.run_pipeline(project, tiny_settings, CancelHalfway(stage))
    assert runs.get_active_run(project) is None
    assert list(project.directory.glob("runs/*/checkpoint.pt"))
    assert np.array_equal(RunArrays(orchestrator.resume_run(project)).suggestions.error_probability, expected)
    assert count_cached_embeddings(project.directory) == 120

    decoded_names = []
    load_weak_view = transforms.load_weak_view

    def record_and_load(file, *args):
        decoded_names.append(file.name)
        return load_weak_view(file, *args)

    monkeypatch.setattr(transforms, "load_weak_view", record_and_load)
    save_image(tmp_path / "images/cat/new.png", 999)
    (tmp_path / "images/cat/001.png").rename(tmp_path / "images/dog/moved.png")
    orchestrator.run_pipeline(import_dataset(config, project.directory), tiny_settings)
    assert decoded_names == ["new.png"]


def test_the_command_line_from_images_to_predictions(tmp_path, tiny_settings, capsys):
    true_labels = make_noisy_dataset(tmp_path)
    truncated_file = save_image(tmp_path / "images/cat/half.jpg", 0, side=256)
    truncated_file.write_bytes(truncated_file.read_bytes()[:1500])
    files_before = snapshot_directory(tmp_path / "images")
    images, project_option = str(tmp_path / "images"), f"--project={tmp_path / 'project'}"

    setting_options = format_options(tiny_settings.with_changes(epochs=40))
    assert main(["clean", images, project_option, f"--out={tmp_path / 'clean.csv'}", *setting_options]) == 0
    assert "cat/half.jpg (the image is damaged" in capsys.readouterr().out
    assert main(["export", project_option, f"--out={tmp_path / 'export.csv'}", "--accept=0.6"]) == 0
    assert main(["predict", images, project_option, f"--out={tmp_path / 'predict.csv'}"]) == 0
    for command, column in (("clean", "suggested_label"), ("export", "label"), ("predict", "label")):
        labels = pd.read_csv(tmp_path / f"{command}.csv", index_col="path")[column]
        assert len(labels) == 121
        assert pd.isna(labels["cat/half.jpg"])
        assert np.mean([labels[path] == true_label for path, true_label in true_labels.items()]) > 0.95

    assert main(["trial", images, project_option, *format_options(tiny_settings)]) == 0
    assert main(["runs", project_option]) == 0
    assert "Of 24 planted errors" in capsys.readouterr().out
    assert snapshot_directory(tmp_path / "images") == files_before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clean", "nowhere"], "no folder"),
        (["clean", "one"], "at least two classes"),
        (["clean", "one", "--accept=90"], "between 0 and 1"),
        (["clean", "one", "--steps=0"], "steps must be from 1"),
        (["export", "--project=one", "--out=a.csv"], "no project"),
    ],
)
def test_an_invalid_command_prints_a_message(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "one/cat/1.png", 0)
    assert main(arguments) == 1
    assert message in capsys.readouterr().err


def test_label_cleaner_and_the_pipeline_agree(trained_dataset, tmp_path):
    directory, _ = trained_dataset
    embeddings_path = directory / "features.npz"
    table = clean_folder(directory / "images", embeddings=embeddings_path, project=tmp_path, epochs=6, width=32)
    embeddings = np.load(embeddings_path)
    features = embeddings["features"][np.argsort(embeddings["paths"])]
    cleaner = LabelCleaner(epochs=6, width=32).fit(features, table["original_label"])
    assert np.allclose(table["error_probability"], cleaner.error_probability_, atol=1e-5)


def test_a_rerun_with_nothing_to_compute_does_not_load_torch(trained_dataset, review_state):
    directory, _ = trained_dataset
    arguments = [
        "clean",
        str(directory / "images"),
        f"--embeddings={directory / 'features.npz'}",
        f"--project={review_state.project.directory}",
        *format_options(QUICK_SETTINGS),
    ]
    script = (
        f"import sys; from dld_core.cli import main; assert main({arguments}) == 0; assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_comparison_run_does_not_become_active_and_decisions_persist_across_runs(review_state):
    project = review_state.project
    first_run_id = review_state.suggestions.run.id
    baseline = orchestrator.run_pipeline(project, QUICK_SETTINGS.with_changes(**BASELINES["lra"]))
    benchmark = orchestrator.run_pipeline(project, QUICK_SETTINGS, noise=orchestrator.NoiseConfig("symmetric", 0.2))
    orchestrator.run_pipeline(project, QUICK_SETTINGS.with_changes(seed=1), experiment=True)
    assert runs.get_active_run(project).id == first_run_id
    assert benchmark.results["trial"]["planted"] == 24
    with pytest.raises(CuratorError, match="real labels"):
        runs.activate_run(project, benchmark)

    runs.activate_run(project, baseline)
    record_decision(review_state, "dog/000.png", "rejected", "dog")
    updated_run = orchestrator.run_pipeline(project, QUICK_SETTINGS)
    assert review_state.refresh().suggestions.run.id == updated_run.id != first_run_id
    assert get_labels_by_path(review_state)["dog/000.png"] == "dog"
    assert (RunArrays(updated_run).run_labels.verified >= 0).sum() == 1


def test_two_runs_cannot_execute_concurrently(review_state):
    with review_state.project.lock_exclusively(), pytest.raises(CuratorError, match="Another run"):
        orchestrator.run_pipeline(review_state.project, QUICK_SETTINGS)


def test_training_halves_the_batch_size_when_memory_runs_out(review_state, monkeypatch):
    sample_inputs = Trainer._sample_inputs

    def sample_with_limited_memory(self, rows, *args):
        if len(rows) > 40:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return sample_inputs(self, rows, *args)

    monkeypatch.setattr(Trainer, "_sample_inputs", sample_with_limited_memory)
    run = orchestrator.run_pipeline(review_state.project, QUICK_SETTINGS.with_changes(seed=3))
    assert run.results["batch_size"] == 32


def test_a_resnet_learns_from_pixels_and_encodes_each_image_once_at_inference(tmp_path, monkeypatch):
    true_labels = make_noisy_dataset(tmp_path)
    uninformative_features = np.random.default_rng(0).normal(size=(120, 2))
    np.savez(tmp_path / "features.npz", paths=list(true_labels), features=uninformative_features)
    inference_batch_sizes = []
    encode = LabelNetwork.encode

    def record_and_encode(self, features, images):
        if not self.training:
            inference_batch_sizes.append(len(features))
        return encode(self, features, images)

    monkeypatch.setattr(LabelNetwork, "encode", record_and_encode)
    state = open_review_state(tmp_path / "images", embeddings=tmp_path / "features.npz")
    run = orchestrator.run_pipeline(state.project, RESNET_SETTINGS.with_changes(precorrection="none", epochs=8))
    predicted = np.array(state.classes.names)[RunArrays(run).prediction.top_classes.top_class]
    assert np.mean(predicted == [true_labels[path] for path in state.samples.path]) > 0.8
    assert sum(inference_batch_sizes) == 120
