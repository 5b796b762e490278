"""Gallery queries through the endpoint, without a browser."""

import base64
import json
import time

import numpy as np
import pytest
lazy import open_clip
lazy import torch

from dld_core.base.errors import CuratorError
from dld_core.images.quality import measure_quality
from dld_core.pipeline.jobs.text_search_worker import build_prompt
from dld_core.project.database.quality import measure_quality_concurrently
from dld_core.review.filters import SampleFilter
from dld_core.review.gallery.query import GalleryQuery
from dld_core.web.endpoints import gallery
from dld_core.web.server.workspace import Workspace
from tests.support.helpers import record_decision
lazy from dld_core.features.transforms import load_weak_view


def run_query(workspace, query):
    """Return the matching paths in order, and the progress of whatever the query still waits for."""
    response = gallery.query_gallery(workspace, query)
    state = workspace.review_state
    sample_ids = np.frombuffer(base64.b64decode(response["ids"]), "<u4")
    return state.samples.path[state.index_by_sample_id[sample_ids]].tolist(), response["background_progress"]


def test_gallery_filters_and_sorts(review_state, true_labels):
    with measure_quality_concurrently(review_state.project):
        record_decision(review_state, "fox/081.png", "relabelled", "cat", reviewer_name="Reviewer 1")
        record_decision(review_state, "cat/001.png", "excluded", reviewer_name="Reviewer 2")
    workspace = Workspace(review_state.project)

    def sort_paths(**options):
        return run_query(workspace, GalleryQuery(**options))[0]

    def filter_paths(**conditions):
        return sort_paths(filter=SampleFilter(**conditions))

    mislabeled_paths = {path for path, label in true_labels.items() if not path.startswith(label)}
    assert set(filter_paths(score="error_probability", threshold=0.5, status="unreviewed")) == mislabeled_paths
    cat_paths = filter_paths(current_label="cat")
    assert len(cat_paths) == 41
    assert {"fox/081.png", "cat/001.png"} < set(cat_paths)
    assert filter_paths(reviewer="Reviewer 1") == ["fox/081.png"]
    assert len(filter_paths(score="size", threshold=31)) == 0
    assert len(filter_paths(score="size", threshold=32)) == 120

    assert sort_paths(order="reviewer")[:2] == ["fox/081.png", "cat/001.png"]
    assert sort_paths(order="reviewer", reverse=True)[:2] == ["cat/001.png", "fox/081.png"]
    darkness = [measure_quality(review_state.root / path).darkness for path in sort_paths(order="darkness")]
    assert darkness == sorted(darkness, reverse=True)
    assert darkness[0] > darkness[-1]
    with pytest.raises(CuratorError, match="cannot be sorted"):
        sort_paths(order="color")

    similar_paths = sort_paths(similar_ids=[int(review_state.samples.id[0])])
    assert similar_paths[0] == review_state.samples.path[0]
    assert {true_labels[path] for path in similar_paths[:40]} == {true_labels[similar_paths[0]]}


def test_query_that_names_a_kind_of_image_is_its_own_prompt():
    for query in ("a drawing", "Photos of people"):
        assert build_prompt(query) == query


def save_tiny_clip(directory):
    """Save a randomly initialized CLIP model for 32-pixel images, and return it."""
    tower = {"layers": 1, "width": 32}
    config = {
        "embed_dim": 16,
        "vision_cfg": tower | {"image_size": 32, "patch_size": 16, "head_width": 16},
        "text_cfg": tower | {"heads": 2},
    }
    torch.manual_seed(0)
    model = open_clip.CLIP(**config).eval().requires_grad_(False)
    directory.mkdir()
    (directory / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}), encoding="utf-8")
    torch.save(model.state_dict(), directory / "open_clip_pytorch_model.bin")
    return model


def test_text_search_ranks_as_the_model_does_and_embeds_once(review_state, tmp_path, monkeypatch):
    model = save_tiny_clip(tmp_path / "clip")
    monkeypatch.setenv("DLD_SEARCH_MODEL", f"local-dir:{tmp_path / 'clip'}")
    workspace = Workspace(review_state.project)
    query = GalleryQuery(SampleFilter(path_substring="cat/"), search_text="people")
    try:
        paths, progress = run_query(workspace, query)
        assert progress
        while progress:
            time.sleep(0.1)
            paths, progress = run_query(workspace, query)
    finally:
        workspace.text_search.close()

    pixels = torch.tensor(np.stack([load_weak_view(review_state.root / path, 32) for path in paths])) / 255
    pixels = (pixels - torch.tensor(open_clip.OPENAI_DATASET_MEAN)) / torch.tensor(open_clip.OPENAI_DATASET_STD)
    text_vector = model.encode_text(open_clip.tokenize(["a photo of people"]), normalize=True)[0]
    similarity = (model.encode_image(pixels.permute(0, 3, 1, 2), normalize=True) @ text_vector).numpy()
    assert len(similarity) == 40
    assert np.corrcoef(similarity, np.sort(similarity)[::-1])[0, 1] > 0.95
    shards = list(review_state.project.directory.glob("features/words-*/shard-*.npz"))
    assert sum(len(np.load(shard)["content"]) for shard in shards) == 120
