"""`dld clean --summary` and `--fail-above`."""

import json
import shutil

import pandas as pd
import pytest

from dld_core.cli import main
from tests.support.helpers import make_noisy_dataset


@pytest.fixture
def run_clean(tmp_path, monkeypatch):
    """Return a function that cleans 120 images with 24 wrong labels, and returns the exit status."""
    make_noisy_dataset(tmp_path)
    monkeypatch.chdir(tmp_path)
    options = ["--embeddings=features.npz", "--project=project", "--out=out.csv", "--epochs=6", "--width=32"]
    return lambda *arguments: main(["clean", "images", *options, "--summary=summary.json", *arguments])


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text(encoding="utf-8"))


def test_the_check_applies_to_the_exported_labels(run_clean, tmp_path, capsys):
    assert run_clean("--fail-above=0.1") == 3
    assert "expected error rate" in capsys.readouterr().err
    summary, table = read_summary(tmp_path), pd.read_csv("out.csv")
    assert summary["expected_errors"] == pytest.approx(table["error_probability"].sum(), abs=0.01)
    assert summary["expected_error_rate"] == pytest.approx(0.2, abs=0.03)
    assert summary["counts"]["pending"] == summary["pending_by_issue_type"]["wrong_label"] == 24

    assert run_clean("--fail-above=0.1", "--accept=0.5") == 0
    assert read_summary(tmp_path)["counts"]["auto_accepted"] == 24


def test_copies_across_splits_fail_the_check(run_clean, tmp_path, capsys):
    paths = sorted(file.relative_to(tmp_path / "images").as_posix() for file in tmp_path.glob("images/*/*"))
    shutil.copy(tmp_path / "images" / paths[0], tmp_path / "images" / paths[1])
    splits = ["test" if index % 10 == 0 else "train" for index in range(len(paths))]
    labels = [path.partition("/")[0] for path in paths]
    pd.DataFrame({"path": paths, "label": labels, "split": splits}).to_csv("labels.csv", index=False)

    assert run_clean("--labels=labels.csv", "--fail-above=1") == 3
    assert "2 images have a copy in another split" in capsys.readouterr().err
    assert read_summary(tmp_path)["copies_across_splits"] == 2


@pytest.mark.parametrize("option", ["--fail-above=2", "--fail-above=nan", "--summary=out.csv", "--summary=mine.json"])
def test_invalid_options_are_refused_before_the_run(run_clean, tmp_path, option):
    (tmp_path / "mine.json").write_text("{}")
    assert run_clean(option) == 1
    assert not (tmp_path / "project/runs").exists()
    assert (tmp_path / "mine.json").read_text() == "{}"
