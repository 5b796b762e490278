"""Tests on a real CUDA device. They need no download and no conftest, so `python -m benchmarks gpu` can run them."""

import numpy as np
import pytest
import timm
import torch

from dld_core import LabelCleaner, clean_folder
from dld_core.base.settings import Settings
from dld_core.features.backbones.extractors import Extractor
from dld_core.features.batch_augmentation import BATCH_OPERATIONS
from dld_core.features.cache import FeatureCache
from dld_core.features.devices import select_device
from dld_core.features.embedding import embed_files, select_batch_size
from dld_core.features.encoder_images import create_encoder_images
from dld_core.features.transforms import MAGNITUDE, PreprocessConfig
from dld_core.method.arrays import encode_one_hot
from dld_core.method.diffusion.training import Trainer, TrainingSet
from dld_core.method.neighbors.knn import find_neighbors
from tests.support.helpers import make_blobs, make_noisy_dataset, save_image

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def weights_path(tmp_path):
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit", num_classes=0).state_dict(), tmp_path / "weights.pt")
    return str(tmp_path / "weights.pt")


def test_neighbors_match_the_cpu():
    x = torch.nn.functional.normalize(torch.from_numpy(make_blobs([500] * 8)[0]))
    on_cpu, on_gpu = (find_neighbors(x, np.ones(4000, bool), 10, device).index for device in ("cpu", "cuda"))
    assert (on_cpu == on_gpu).mean() > 0.98


def test_training_is_correct_and_repeatable():
    features, given, true = make_blobs([300] * 4, noise=0.2)
    first, second = (LabelCleaner(device="cuda").fit(features, given) for _ in range(2))
    assert (first.predict(features) == true).mean() > 0.98
    assert np.array_equal(first.confidence_, second.confidence_)


def test_suggestions_match_the_cpu():
    features, given, _ = make_blobs([300] * 4, noise=0.2, spread=2.0)
    on_cpu, on_gpu = (LabelCleaner(device=device).fit(features, given) for device in ("cpu", "cuda"))
    assert (on_cpu.suggested_labels_ == on_gpu.suggested_labels_).mean() > 0.99
    assert np.abs(on_cpu.confidence_ - on_gpu.confidence_).mean() < 0.01


def test_queued_batches_give_the_features_of_the_cpu(tmp_path, weights_path):
    file_count = 4 * select_batch_size("cuda", 224) + 5
    files = {f"{index:05d}": save_image(tmp_path / f"{index}.png", index) for index in range(file_count)}
    features = []
    for device in ("cpu", "cuda"):
        settings = Settings(extractor="test_vit", weights=weights_path, size=224, precision="float32", device=device)
        cache = FeatureCache(tmp_path / device)
        assert not embed_files(Extractor(settings), files, PreprocessConfig(), cache, lambda batch: None)
        features.append(cache.read_views(list(files))[0])
    assert np.allclose(*features, atol=0.01)


@pytest.mark.parametrize("name", BATCH_OPERATIONS)
def test_augmentation_matches_the_cpu(name):
    images = torch.randint(256, (8, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    on_cpu, on_gpu = (BATCH_OPERATIONS[name](images.to(device), MAGNITUDE).cpu() for device in ("cpu", "cuda"))
    assert (on_cpu.float() - on_gpu).abs().mean() < 1


def test_resumed_resnet_training_equals_an_uninterrupted_one(tmp_path):
    files = [save_image(tmp_path / f"{index}.png", index) for index in range(64)]
    images = create_encoder_images(files, 32, PreprocessConfig(), select_device("cuda"))
    targets = encode_one_hot(np.arange(64) % 2)
    data = TrainingSet(torch.eye(64), np.arange(64), np.arange(64) // 32, targets, targets, images)
    settings = Settings(encoder="resnet18", folds=2, epochs=3, batch_size=16, width=32)
    uninterrupted, resumed = (Trainer(data, 2, settings, "cuda") for _ in range(2))
    states = []
    uninterrupted.run(after_epoch=lambda: states.append(uninterrupted.get_state()))
    resumed.load_state(states[0])
    for expected, actual in zip(uninterrupted.models, resumed.run(), strict=True):
        torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{}, {"encoder": "resnet18", "folds": 1, "batch_size": 32, "epochs": 5}])
def test_pipeline_corrects_labels(tmp_path, monkeypatch, weights_path, settings):
    monkeypatch.setenv("DLD_HOME", str(tmp_path / "home"))
    true_labels = make_noisy_dataset(tmp_path)
    table = clean_folder(tmp_path / "images", extractor="test_vit", weights=weights_path, size=32, **settings)
    assert table.attrs["device"] == "cuda"
    assert (table["suggested_label"] == table["path"].map(true_labels)).mean() > 0.9
