"""Loading backbones, and the optimizations of their inference."""

import argparse

import numpy as np
import open_clip
import pytest
import timm
import torch
import torchvision

from dld_core.base.errors import CuratorError
from dld_core.base.settings import Settings
from dld_core.features.backbones.extractors import Extractor, load_backbone_by_name
from dld_core.features.backbones.token_merging import MergingBlocks

PIXELS = torch.randint(256, (6, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def create_extractor(settings, precision="float32"):
    return Extractor(settings.with_changes(device="cpu", precision=precision))


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_reduced_precision_stays_close_to_float32(tiny_settings, precision):
    exact, fast = (create_extractor(tiny_settings, value)(0, PIXELS) for value in ("float32", precision))
    assert not torch.equal(exact, fast) and torch.cosine_similarity(exact, fast).min() > 0.995


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_token_merging_is_accurate_and_independent_of_the_batch(tiny_settings, precision):
    pixels = PIXELS.repeat_interleave(4, 2).repeat_interleave(4, 3)
    unmerged, merged = (
        create_extractor(tiny_settings.with_changes(size=128, merging=value), precision) for value in ("off", "on")
    )
    features = merged(0, pixels)
    assert not torch.equal(unmerged(0, pixels), features)
    assert torch.cosine_similarity(unmerged(0, pixels), features).min() > 0.99
    assert torch.equal(merged(0, pixels[[0] * 6])[0], features[0])


@pytest.mark.parametrize("distinct_patch_count", [1, 4])
@torch.inference_mode()
def test_merging_equal_patches_changes_nothing(distinct_patch_count):
    torch.manual_seed(0)
    blocks = timm.create_model("test_vit").blocks.eval()
    for weights in blocks.parameters():
        weights *= 3  # so that attention is far from uniform
    x = torch.randn(2, 2 + distinct_patch_count, 64)[
        :, [0, 1, *(2 + (torch.arange(60) ** 2 // 900) % distinct_patch_count)]
    ]
    merged = MergingBlocks(blocks, prefix_count=2)(x)
    assert merged.shape[1] == 20 and torch.allclose(merged[:, :2], blocks(x)[:, :2], atol=1e-3)


def test_merging_needs_a_plain_transformer(tmp_path):
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "w.pt")
    with pytest.raises(CuratorError, match="plain vision transformer"):
        create_extractor(Settings(extractor="resnet18", weights=str(tmp_path / "w.pt"), merging="on"))


def test_out_of_memory_halves_the_batch_size(tiny_settings, monkeypatch):
    model = create_extractor(tiny_settings)
    expected, forward = model(0, PIXELS), model._forward

    def forward_with_limited_memory(view, pixels):
        if len(pixels) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(view, pixels)

    monkeypatch.setattr(model, "_forward", forward_with_limited_memory)
    assert np.allclose(model(0, PIXELS), expected, atol=1e-5)


def test_nested_and_prefixed_simclr_checkpoint_loads(tmp_path):
    resnet = torchvision.models.resnet18()
    resnet.conv1 = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False)
    resnet.maxpool = resnet.fc = torch.nn.Identity()
    state = {f"module.encoder.{name}": value for name, value in resnet.state_dict().items()}
    torch.save({"state_dict": state | {"module.projector.weight": torch.ones(2)}, "epoch": 9}, tmp_path / "simclr.pt")
    backbone = load_backbone_by_name("resnet18", str(tmp_path / "simclr.pt"))
    assert backbone.size == 32 and torch.allclose(
        backbone.model.eval()(PIXELS / 255), resnet.eval()(PIXELS / 255), atol=1e-4
    )
    with pytest.raises(CuratorError, match="does not fit"):
        load_backbone_by_name("resnet50", str(tmp_path / "simclr.pt"))


def test_an_open_clip_model_loads_from_a_file(tmp_path):
    clip = open_clip.create_model("ViT-S-32-alt").eval()
    torch.save({f"visual.{name}": value for name, value in clip.visual.state_dict().items()}, tmp_path / "clip.pt")
    backbone, x = load_backbone_by_name("ViT-S-32-alt", str(tmp_path / "clip.pt")), torch.ones(1, 3, 224, 224)
    assert torch.allclose(backbone.model.eval()(x), clip.encode_image(x))
    architecture, tag = Settings.from_preset("paper").extractor.split("/")
    assert tag in open_clip.list_pretrained_tags_by_model(architecture)


def test_weights_that_could_run_code_are_refused(tmp_path):
    torch.save({"arguments": argparse.Namespace()}, tmp_path / "w.pt")
    with pytest.raises(CuratorError, match="could run code"):
        load_backbone_by_name("test_vit", str(tmp_path / "w.pt"))


def test_an_unknown_name_is_refused():
    with pytest.raises(CuratorError, match="Neither timm nor open_clip"):
        load_backbone_by_name("no-such-model")


@pytest.mark.parametrize("name", ["test_vit", "deit_tiny_distilled_patch16_224"])
def test_features_equal_those_of_timm(tmp_path, name):
    torch.manual_seed(0)
    reference = timm.create_model(name, num_classes=0).eval()
    torch.save(reference.state_dict(), tmp_path / "weights.pt")
    extractor = create_extractor(Settings(extractor=name, weights=str(tmp_path / "weights.pt")))
    pixels = torch.nn.functional.interpolate(PIXELS[:2], extractor.size)
    assert torch.allclose(extractor(0, pixels), reference((pixels - extractor.mean) / extractor.std), atol=1e-5)
