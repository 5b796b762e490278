"""Other platforms, simulated: GPUs, the process and locale behavior of Windows, and torch without int8 operators."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from dld_core import LabelCleaner, clean_folder
from dld_core.base.errors import CuratorError
from dld_core.cli import main
from dld_core.features import devices
from dld_core.features.backbones import acceleration
from dld_core.features.backbones.extractors import Extractor
from dld_core.features.diagnostics import build_diagnostic_report
from dld_core.method.arrays import encode_one_hot
from dld_core.method.diffusion.training import EncoderImages, Trainer, TrainingSet
from tests.support.fake_gpu import simulate_gpu
from tests.support.helpers import QUICK_SETTINGS, make_blobs, make_noisy_dataset

RESNET_SETTINGS = {"encoder": "resnet18", "encoder_size": 8, "folds": 1, "epochs": 1, "batch_size": 64}
OUT_OF_MEMORY_MESSAGE = "CUDA out of memory. Tried to allocate 2 GiB"


def make_failure_hook(message, failing_operation):
    """Return a hook for `simulate_gpu` that raises RuntimeError(message) in the named torch operation."""

    def fail_on_operation(operation):
        if operation == failing_operation:
            raise RuntimeError(message)

    return fail_on_operation


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_simulated_gpu_rejects_mixed_devices(device):
    with simulate_gpu(device):
        gpu_tensor = torch.ones(3).to(device)
        assert gpu_tensor[:2].device.type == device
        assert gpu_tensor.cpu().is_cpu
        invalid_operations = [
            lambda: gpu_tensor + torch.ones(3),
            gpu_tensor.numpy,
            lambda: torch.ones(3)[gpu_tensor.long()],
        ]
        for invalid_operation in invalid_operations:
            with pytest.raises((RuntimeError, TypeError)):
                invalid_operation()


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_pipeline_and_prediction_run_on_a_gpu(tmp_path, tiny_settings, device):
    true_labels = make_noisy_dataset(tmp_path)
    project_directory = tmp_path / "project"
    settings = tiny_settings.with_changes(full_size="doubtful", epochs=2).to_dict()
    with simulate_gpu(device) as gpu:
        for overrides in ({}, RESNET_SETTINGS):
            table = clean_folder(tmp_path / "images", project=project_directory, **settings | overrides)
            assert table.attrs["device"] == device
            assert (table["suggested_label"] == table["path"].map(true_labels)).mean() > 0.9
        command = ["predict", str(tmp_path / "images/cat"), f"--project={project_directory}", f"--out={tmp_path}/a.csv"]
        assert main(command) == 0
    assert {"layer_norm", "topk", "batch_norm", "backward"} <= gpu.executed_operations


def test_unusable_gpu_falls_back_to_the_cpu_with_a_warning(tmp_path, tiny_settings, capsys):
    make_noisy_dataset(tmp_path, per_class=10)
    options = [
        f"--extractor={tiny_settings.extractor}",
        f"--weights={tiny_settings.weights}",
        "--size=32",
        "--epochs=1",
    ]
    failure_hook = make_failure_hook("CUDA error: no kernel image is available for execution on the device\n", "ones")
    with simulate_gpu("cuda", failure_hook):
        assert main(["clean", str(tmp_path / "images"), f"--project={tmp_path / 'project'}", *options]) == 0
        assert "The CPU is used. The NVIDIA card failed a test (CUDA error: no kernel" in capsys.readouterr().err
        with pytest.raises(CuratorError, match="no kernel image"):
            devices.select_device("cuda")


def test_cpu_only_torch_build_is_reported_when_a_gpu_is_installed(monkeypatch):
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with simulate_gpu("none"):
        assert "built without CUDA" in devices.explain_cpu_fallback()


def test_diagnostic_report_runs_self_tests_on_the_device():
    with simulate_gpu("mps", make_failure_hook("unknown kernel", "layer_norm")):
        report = build_diagnostic_report()
    assert "Apple GPU (mps)" in report
    assert "float16" in report
    assert f"torch {torch.__version__[:3]}" in report
    assert "Extractor test: FAILED with RuntimeError: unknown kernel" in report
    assert "Method test:    passed" in report


@pytest.mark.parametrize("failing_operation", ["to", "topk"], ids=["embedding", "sampling"])
def test_gpu_out_of_memory_raises_a_curator_error(tmp_path, tiny_settings, failing_operation):
    make_noisy_dataset(tmp_path, per_class=10)
    settings = tiny_settings.with_changes(epochs=1).to_dict()
    failure_hook = make_failure_hook(OUT_OF_MEMORY_MESSAGE, failing_operation)
    with simulate_gpu("cuda", failure_hook), pytest.raises(CuratorError, match="GPU ran out of memory"):
        clean_folder(tmp_path / "images", project=tmp_path / "project", **settings)


def test_neighbor_search_falls_back_to_the_cpu_when_out_of_memory():
    features, given_labels, true_labels = make_blobs([30] * 3, noise=0.1)
    with simulate_gpu("cuda", make_failure_hook(OUT_OF_MEMORY_MESSAGE, "addmm")):
        cleaner = LabelCleaner(epochs=2, width=32).fit(features, given_labels)
        assert (cleaner.suggested_labels_ == true_labels).mean() > 0.95


@pytest.mark.skipif(not acceleration.find_int8_input_max(), reason="needs int8")
@pytest.mark.parametrize("device", ["auto", "cpu", "cuda"])
def test_int8_project_predicts_on_a_machine_with_a_gpu(tmp_path, tiny_settings, device):
    make_noisy_dataset(tmp_path, per_class=10)
    project_directory, output_path = tmp_path / "project", tmp_path / "predictions.csv"
    settings = tiny_settings.with_changes(precision="int8", epochs=1).to_dict()
    clean_folder(tmp_path / "images", project=project_directory, **settings)
    command = ["predict", str(tmp_path / "images"), f"--project={project_directory}", f"--out={output_path}"]
    with simulate_gpu("cuda") as gpu:
        assert main([*command, f"--device={device}"]) == 0
    assert bool(gpu.executed_operations) == (device != "cpu")
    assert pd.read_csv(output_path)["label"].notna().all()


def test_channels_last_checkpoint_resumes_to_the_same_weights():
    """A CUDA run stores the optimizer state of its ResNet in the channels-last memory format."""
    pixels = torch.randn(8, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    images = EncoderImages(lambda batches, seed: (pixels[batch] for batch in batches), 8)
    targets = encode_one_hot(np.arange(8) % 2)
    training_set = TrainingSet(pixels.flatten(1), np.arange(8), np.zeros(8, int), targets, targets, images)
    settings = QUICK_SETTINGS.with_changes(**RESNET_SETTINGS | {"epochs": 2})

    trainer = Trainer(training_set, 2, settings)
    checkpoints = []
    expected_model = trainer.run(after_epoch=lambda: checkpoints.append(trainer.get_state()))[0]
    optimizer_state = checkpoints[0]["parts"][1]["state"]
    for moments in optimizer_state.values():
        for name, tensor in moments.items():
            if tensor.dim() == 4:
                moments[name] = tensor.contiguous(memory_format=torch.channels_last)

    resumed_trainer = Trainer(training_set, 2, settings)
    resumed_trainer.load_state(checkpoints[0])
    resumed_model = resumed_trainer.run()[0]
    assert all(map(torch.equal, expected_model.parameters(), resumed_model.parameters(), strict=True))


def test_auto_precision_works_without_the_int8_operators_of_torch(tiny_settings, monkeypatch, request):
    request.addfinalizer(acceleration.find_int8_input_max.cache_clear)
    monkeypatch.delattr(torch, "quantize_per_channel", raising=False)
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: False)
    for removed_namespace in ("quantized", "onednn"):
        monkeypatch.setattr(torch.ops, removed_namespace, None)
        acceleration.find_int8_input_max.cache_clear()
        precision = devices.select_precision("auto", "cpu")
        extractor = Extractor(tiny_settings.with_changes(device="cpu", precision=precision))
        assert extractor(0, torch.zeros(1, 3, 32, 32)).isfinite().all()
    assert precision == "float32"
    with pytest.raises(CuratorError, match="int8 does not run"):
        devices.select_precision("int8", "cpu")


# Like the examples in the docs, it has no `__main__` guard, so a spawned process would execute it again.
USER_SCRIPT = """
import json, multiprocessing, sys, warnings
from dld_core import clean_folder
from dld_core.cli import main
from dld_core.exports import FORMATS
from tests.support.fake_gpu import simulate_gpu

multiprocessing.set_start_method("spawn")
warnings.filterwarnings("ignore", category=EncodingWarning)
warnings.filterwarnings("error", category=EncodingWarning, module="dld_core")
with simulate_gpu("cuda"):
    clean_folder("images", "labels.csv", project="project", **json.loads(sys.argv[1]))
for name in set(FORMATS) - {"folders", "links"}:  # in this locale, unlike on Windows, file names are ASCII too
    assert main(["export", "--project=project", f"--format={name}", f"--out=out-{name}", "--accept=0.5"]) == 0, name
"""
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_user_script_runs_with_spawn_and_an_ascii_locale(tmp_path, tiny_settings):
    label_by_directory = {"cat": "Kätzchen", "dog": "犬", "fox": "лиса ●"}
    image_paths = make_noisy_dataset(tmp_path, per_class=20)
    csv_rows = [f"{path},{label_by_directory[path.partition('/')[0]]}" for path in image_paths]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *csv_rows]), encoding="utf-8")
    (tmp_path / "script.py").write_text(USER_SCRIPT, encoding="utf-8")
    settings_json = json.dumps(tiny_settings.with_changes(**RESNET_SETTINGS).to_dict())
    command = [sys.executable, "-X", "warn_default_encoding", "script.py", settings_json]
    environment = os.environ | ASCII_LOCALE | {"PYTHONPATH": str(Path(__file__).parents[2])}
    process = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, encoding="ascii", errors="replace"
    )
    assert process.returncode == 0, process.stderr
    assert set(pd.read_csv(tmp_path / "out-csv")["label"]) == set(label_by_directory.values())
