"""What the commands print, and when they refuse, while a project changes."""

import shutil

import pandas as pd
import pytest

from dld_core.cli import main
from dld_core.project.database.classes import rename_class
from dld_core.project.importing import import_dataset, make_dataset_config
from dld_core.review.state import ReviewState
from tests.support.helpers import make_images, record_decision


@pytest.fixture
def run_export(review_state):
    """Return a function that runs `dld export` on the trained project, and returns its exit status."""
    return lambda output_path, *options: main(
        ["export", f"--project={review_state.project.directory}", f"--out={output_path}", *options]
    )


def test_edited_export_is_overwritten_only_on_request(run_export, tmp_path, capsys):
    export_path, edited_path = tmp_path / "cleaned.csv", tmp_path / "edited.csv"
    assert run_export(export_path) == 0
    assert run_export(export_path) == 0
    pd.read_csv(export_path).head(50).to_csv(edited_path, index=False)

    assert run_export(edited_path) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert len(pd.read_csv(edited_path)) == 50
    assert run_export(edited_path, "--overwrite") == 0
    assert len(pd.read_csv(edited_path)) == 120


def test_other_split_fractions_require_a_new_split(run_export, tmp_path, capsys):
    output_path = tmp_path / "cleaned.csv"
    assert run_export(output_path, "--split=0.1,0.1") == 0
    assert run_export(output_path, "--split=0.1,0.2") == 1
    assert "--new-split" in capsys.readouterr().err
    assert run_export(output_path, "--split=0.1,0.2", "--new-split") == 0
    assert (pd.read_csv(output_path)["split"] == "test").sum() == 24


def test_summary_counts_merged_classes_and_reports_the_stale_run(run_export, review_state, tmp_path, capsys):
    rename_class(review_state.project, "fox", "dog")
    assert run_export(tmp_path / "cleaned.csv") == 0
    table = pd.read_csv(tmp_path / "cleaned.csv")
    assert (table["label"] != table["original_label"]).sum() == 40
    output = capsys.readouterr().out
    assert "Labels changed: 40." in output
    assert "classes merged into “dog”. Run dld clean" in output


def test_reviewed_images_with_another_label_file_need_a_project_option(tmp_path, capsys):
    image_directory = make_images(tmp_path / "images", [f"{index}.png" for index in range(6)])
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text("path,label\n" + "".join(f"{index}.png,kind {index % 2}\n" for index in range(6)))
    project = import_dataset(make_dataset_config(image_directory, labels_path))
    record_decision(ReviewState(project), "0.png", "excluded")

    other_labels_path = shutil.copy(labels_path, tmp_path / "labels-v2.csv")
    assert main(["clean", str(image_directory), f"--labels={other_labels_path}"]) == 1
    assert f"--project {project.directory}" in capsys.readouterr().err
