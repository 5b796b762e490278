"""An export never destroys the user's files, and never leaves a partial one."""

import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.exports import FORMATS, write_export
from dld_core.exports.cleaned_table import CleanedDataset


@pytest.fixture
def dataset(awkward_state):
    return CleanedDataset(awkward_state.get_snapshot())


@pytest.mark.parametrize(
    ("path", "format_name"),
    [
        ("in.csv", "csv"),
        ("link.csv", "csv"),
        ("images/a/1.png", "csv"),
        ("images-project/job.csv", "csv"),
        ("images/new", "folders"),
        (".", "folders"),
    ],
)
def test_inputs_and_project_files_are_refused(dataset, tmp_path, path, format_name):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(CuratorError):
        write_export(dataset, tmp_path / path, format_name, overwrite=True)


def test_failed_export_keeps_the_old_file(dataset, tmp_path, monkeypatch):
    def write_half(dataset, path):
        path.write_text("half")
        raise OSError("disk failure")

    (old_file := tmp_path / "old.csv").write_text("old")
    monkeypatch.setitem(FORMATS, "csv", replace(FORMATS["csv"], write=write_half))
    with pytest.raises(OSError, match="disk failure"):
        write_export(dataset, old_file, overwrite=True)
    assert old_file.read_text() == "old"
    assert not list(tmp_path.rglob(".partial*"))


def test_killed_export_leaves_nothing(dataset, tmp_path):
    script = (
        "import os, shutil, sys; from dld_core.cli import main; shutil.copyfile = lambda *_: os._exit(9); "
        "main(['export', '--format=folders', '--project', sys.argv[1], '--out', sys.argv[2]])"
    )
    command = [sys.executable, "-c", script, dataset.snapshot.project.directory, tmp_path / "out/tree"]
    assert subprocess.run(command, check=False).returncode == 9
    assert not list((tmp_path / "out").iterdir())
    write_export(dataset, tmp_path / "out/a.csv")
    assert not list(tmp_path.rglob(".partial*"))


def test_unedited_export_is_replaced_without_a_question(dataset, tmp_path):
    (file := tmp_path / "mine.csv").write_text("my notes")
    with pytest.raises(AmbiguousInputError, match="not an export"):
        write_export(dataset, file)
    assert file.read_text() == "my notes"
    content = write_export(dataset, file, overwrite=True).read_bytes()
    assert write_export(dataset, file).read_bytes() == content
    assert write_export(dataset, file.rename(tmp_path / "renamed.csv")).read_bytes() == content


@pytest.mark.parametrize(
    "edit_content",
    [
        lambda content: content.replace(b"a/1.png,-5", b"a/1.png,edited"),
        lambda content: content.replace(b"\r\n", b",my column\r\n"),
        lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
    ],
)
def test_edited_export_is_kept_under_any_name(dataset, tmp_path, edit_content):
    content = edit_content(write_export(dataset, tmp_path / "out.csv").read_bytes())
    for file in (tmp_path / "out.csv", tmp_path / "copy.csv"):
        file.write_bytes(content)
        with pytest.raises(AmbiguousInputError):
            write_export(dataset, file)
        assert file.read_bytes() == content


def test_export_of_another_project_is_kept(dataset, review_state, tmp_path):
    with pytest.raises(AmbiguousInputError):
        write_export(CleanedDataset(review_state.get_snapshot()), write_export(dataset, tmp_path / "out.csv"))


def test_file_edited_during_the_export_is_kept(dataset, tmp_path, monkeypatch):
    file = write_export(dataset, tmp_path / "out.csv")

    def write_while_user_edits(dataset, path):
        path.write_text("export")
        file.write_text("edited")

    monkeypatch.setitem(FORMATS, "csv", replace(FORMATS["csv"], write=write_while_user_edits))
    with pytest.raises(AmbiguousInputError):
        write_export(dataset, file)
    assert file.read_text() == "edited"


def test_export_succeeds_when_the_project_cannot_be_written(review_state, tmp_path, monkeypatch):
    def fail_transaction():
        raise sqlite3.OperationalError("database or disk is full")

    snapshot = review_state.get_snapshot()
    (snapshot.project.directory / "exports").touch()  # so that no staging directory can be created in it
    monkeypatch.setattr(snapshot.project, "transaction", fail_transaction)
    assert write_export(CleanedDataset(snapshot), tmp_path / "out/a.csv").read_text().count("\n") == 121

    with pytest.raises(CuratorError, match="split could not be stored"):
        write_export(CleanedDataset(snapshot, split=(0.1, 0.1)), tmp_path / "out/b.csv")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["a.csv"]
