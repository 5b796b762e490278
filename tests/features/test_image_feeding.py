"""How pixels reach a model: decoding in workers, the pixel cache, and batched augmentation."""

import random

import numpy as np
import pytest
import torch
from PIL import Image

from dld_core.features import transforms
from dld_core.features.backbones.extractors import Extractor
from dld_core.features.batch_augmentation import BATCH_OPERATIONS, augment_training_batch
from dld_core.features.cache import FeatureCache
from dld_core.features.embedding import embed_files, select_batch_size
from dld_core.features.encoder_images import PixelCache
from dld_core.features.transforms import MAGNITUDE, RANDAUGMENT_OPERATIONS, PreprocessConfig, load_weak_views
from tests.support import fake_gpu
from tests.support.helpers import save_image


def test_gpu_path_decodes_every_kind_of_file_as_the_cpu_path_does(tmp_path, tiny_settings):
    files = {f"{index:03d}": save_image(tmp_path / f"{index}.jpg", index, side=48) for index in range(150)}
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(files["003"]).save(files["003"], exif=exif)
    Image.open(files["050"]).convert("CMYK").save(files["050"])
    Image.open(files["100"]).convert("L").save(files["100"], progressive=True)
    files["077"].write_bytes(files["077"].read_bytes()[:-100])
    files["149"].write_bytes(b"")
    readable = sorted(files.keys() - {"077", "149"})

    def embed(device):
        extractor = Extractor(tiny_settings.with_changes(device=device, precision="float32", full_size="all"))
        cache = FeatureCache(tmp_path / device)
        problems = embed_files(extractor, files, PreprocessConfig(), cache, lambda batch: None)
        assert sorted(cache.list_content_hashes()) == readable
        return problems, np.hstack(cache.read_views(readable))

    expected_problems, expected_features = embed("cpu")
    with fake_gpu.simulate_gpu("cuda"):
        assert select_batch_size("cuda", 32) == 48
        problems, features = embed("cuda")
    assert problems == expected_problems and "damaged" in problems["077"] and "empty" in problems["149"]
    assert np.allclose(features, expected_features, atol=0.005)


@pytest.mark.parametrize(
    ("gigabytes", "side", "expected"), [(4, 224, 64), (80, 224, 256), (80, 32, 1024), (2, 1024, 16)]
)
def test_batch_size_follows_the_gpu_memory(monkeypatch, gigabytes, side, expected):
    monkeypatch.setattr(fake_gpu, "TOTAL_MEMORY_BYTES", gigabytes * 2**30)
    with fake_gpu.simulate_gpu("cuda"):
        assert select_batch_size("cuda", side) == expected


@pytest.mark.parametrize("capacity", [0, 25, 40])
def test_pixel_cache_decodes_again_only_what_exceeds_its_limit(tmp_path, monkeypatch, capacity):
    files = [save_image(tmp_path / f"{index}.png", index) for index in range(40)]
    expected = load_weak_views(files, 8, PreprocessConfig())
    decoded_files, load_image = [], transforms.load_image
    monkeypatch.setattr(
        transforms, "load_image", lambda file, *args: decoded_files.append(file) or load_image(file, *args)
    )
    cache = PixelCache(files, 8, PreprocessConfig(), capacity * 8 * 8 * 3, use_workers=False)
    for epoch in range(2):
        decoded_files.clear()
        batches = np.split(np.random.default_rng(epoch).permutation(40), 2)
        for rows, pixels in zip(batches, cache.iterate_batches(batches, store=True), strict=True):
            assert np.array_equal(pixels, expected[rows])
    assert sorted(decoded_files) == sorted(files[capacity:])


@pytest.mark.parametrize("magnitude", [-MAGNITUDE, MAGNITUDE])
@pytest.mark.parametrize("name", RANDAUGMENT_OPERATIONS)
def test_batched_operation_matches_pillow(tmp_path, name, magnitude):
    files = [save_image(tmp_path / f"{index}.png", index, (60 + 50 * index, 128, 170), 96) for index in range(3)]
    pixels = load_weak_views(files, 96, PreprocessConfig())
    expected = np.stack([RANDAUGMENT_OPERATIONS[name](Image.fromarray(image), magnitude) for image in pixels])
    actual = BATCH_OPERATIONS[name](torch.from_numpy(pixels).permute(0, 3, 1, 2), magnitude).permute(0, 2, 3, 1)
    assert np.abs(actual.numpy() - expected.astype(float)).mean() < 1


def test_batched_augmentation_is_seeded_and_has_the_distribution_of_pillow(tmp_path):
    (image,) = load_weak_views([save_image(tmp_path / "a.png", 0)], 16, PreprocessConfig())
    rng = random.Random(0)
    expected = np.stack([transforms.augment_training_image(image, rng) for _ in range(4000)])
    images = torch.from_numpy(image).permute(2, 0, 1).expand(4000, -1, -1, -1)
    first, second = (augment_training_batch(images, torch.Generator().manual_seed(0)) for _ in range(2))
    assert torch.equal(first, second)
    actual = first.permute(0, 2, 3, 1).numpy()
    assert np.abs(actual.mean(0) - expected.mean(0)).mean() < 2
    assert np.abs(actual.std(0) - expected.std(0)).mean() < 2
