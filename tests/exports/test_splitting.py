"""A generated split is stratified, keeps duplicates together, and is stored."""

import pandas as pd
import pytest

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.cli import main
from dld_core.exports import get_loading_instructions, write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.exports.splitting import RunRequiredError, get_stored_fractions
from dld_core.project.database.splits import store_split
from dld_core.review.issues.duplicates import find_split_leaks
from tests.support.helpers import make_blobs, open_review_state, record_decision
from tests.support.projects import EditableProject

FRACTIONS = (0.2, 0.1)


def export_splits(state, directory, fractions=FRACTIONS, new_split=False):
    """Return the exported split of each path."""
    dataset = CleanedDataset(state.get_snapshot(), split=fractions, new_split=new_split)
    return pd.read_csv(write_export(dataset, directory / "out.csv"), index_col="path")["split"].to_dict()


def test_split_is_stratified_and_keeps_duplicates_together(tmp_path):
    project = EditableProject(tmp_path)
    project.add_images([f"{name}/{index}.png" for name in "ab" for index in range(20)], make_blobs([20, 20])[0])
    for index in range(20):
        project.add_duplicate(f"a/{index}.png", f"a/copy of {index}.png")
    state = project.train()
    dataset = CleanedDataset(state.get_snapshot(), split=FRACTIONS)
    table = dataset.build_table().set_index("path")
    assert all(table["split"][f"a/{index}.png"] == table["split"][f"a/copy of {index}.png"] for index in range(20))
    assert table.groupby(["label", "split"]).size().tolist() == [4, 28, 8, 2, 14, 4]  # test, train and val

    imported = open_review_state(write_export(dataset, tmp_path / "out", "folders"))
    with pytest.raises(CuratorError, match="splits already"):
        CleanedDataset(imported.get_snapshot(), split=FRACTIONS)

    # As if the split were older than the run that found this pair of duplicates.
    sample_ids = dict(zip(state.samples.path, state.samples.id.tolist(), strict=True))
    separated = {sample_ids["a/0.png"]: "test", sample_ids["a/copy of 0.png"]: "train"}
    store_split(state.project, FRACTIONS, separated, replace=True)
    snapshot = state.get_snapshot()
    assert state.samples.path[find_split_leaks(snapshot)].tolist() == ["a/0.png", "a/copy of 0.png"]
    assert "2 images turned out" in get_loading_instructions(CleanedDataset(snapshot, split=FRACTIONS), "csv")[0]


def test_samples_keep_their_split_and_new_duplicates_join_them(tmp_path):
    features = make_blobs([40, 40])[0]
    paths = [f"{name}/{index}.png" for name in "ab" for index in range(40)]
    project = EditableProject(tmp_path)
    project.add_images(paths[::2], features[::2])
    state = project.train()
    first_splits = export_splits(state, tmp_path)
    held_out_paths = [path for path, split in first_splits.items() if split != "train"]

    for path in paths[:20:2]:
        record_decision(state, path, "relabelled", "b")
    project.add_duplicate(held_out_paths[0], "b/identical.png")
    expected = first_splits | {"b/identical.png": first_splits[held_out_paths[0]]}
    assert export_splits(project.rescan(), tmp_path) == expected

    project.add_images(paths[1::2], features[1::2])
    for path in held_out_paths:
        project.add_duplicate(path, f"{path}-resized.png", side=48)
        expected[f"{path}-resized.png"] = first_splits[path]
    with pytest.raises(RunRequiredError, match="52 images"):
        export_splits(project.rescan(), tmp_path)
    project.train()
    for path in held_out_paths[1:]:  # their copies must follow them all the same
        (project.root / path).unlink()
        del expected[path]
    assert expected.items() <= export_splits(project.rescan(), tmp_path).items()


def test_only_an_export_stores_a_split_and_only_new_split_replaces_it(review_state, tmp_path):
    outdated_preview = CleanedDataset(review_state.get_snapshot(), split=(0.3, 0.3))
    assert get_stored_fractions(review_state.project) is None
    first_splits = export_splits(review_state, tmp_path)
    with pytest.raises(CuratorError, match="changed the split meanwhile"):
        write_export(outdated_preview, tmp_path / "out.csv")
    with pytest.raises(AmbiguousInputError, match=r"0\.2,0\.1"):
        export_splits(review_state, tmp_path, (0, 0.5))

    project_options = ["--project", str(review_state.project.directory)]
    main(["export", *project_options, "--out", str(tmp_path / "new.csv"), "--split", "0,0.5", "--new-split"])
    new_splits = pd.read_csv(tmp_path / "new.csv", index_col="path")["split"].to_dict()
    assert list(new_splits.values()).count("test") == 60
    assert export_splits(review_state, tmp_path, (0, 0.5)) == new_splits != first_splits


def test_accept_leaves_generated_test_samples_alone(review_state):
    dataset = CleanedDataset(review_state.get_snapshot(), accept=0.5, split=(0, 0.5))
    table = dataset.build_table()
    assert set(table["split"][table["status"] == "auto"]) == {"train"}
    assert dataset.counts.pending > 0


@pytest.mark.parametrize("fractions", [0.2, (0.5, 0.5), (0, 0), ("0.1", "0.1"), (0.1,), (float("nan"), 0.1)])
def test_invalid_fractions_are_refused(awkward_state, fractions):
    with pytest.raises(CuratorError, match="split must be"):
        CleanedDataset(awkward_state.get_snapshot(), split=fractions)
