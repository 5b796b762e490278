"""A project on a read-only or full disk opens with all its decisions, and is not modified."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import tests
from dld_core.base.errors import ReadOnlyProjectError
from dld_core.project.database.store import Project
from dld_core.review.state import ReviewState
from tests.support.helpers import get_labels_by_path, record_decision, snapshot_directory

resource = pytest.importorskip("resource", reason="these tests need POSIX")


@contextmanager
def simulate_full_disk(max_file_bytes=0):
    """A file size limit makes writes fail in the same way."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@contextmanager
def simulate_read_only_disk():
    """File permissions cannot do this, since they do not apply to root."""
    with pytest.MonkeyPatch.context() as monkeypatch, simulate_full_disk():
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        yield


@pytest.mark.parametrize("simulate_disk", [simulate_full_disk, simulate_read_only_disk])
@pytest.mark.parametrize("has_wal", [False, True])
def test_decisions_load_and_writes_resume_once_the_disk_is_writable(review_state, tmp_path, simulate_disk, has_wal):
    record_decision(review_state, "dog/000.png", "relabelled", "fox")
    if not has_wal:
        review_state.project.close()
    ignore_index = shutil.ignore_patterns("*-shm")
    directory = shutil.copytree(review_state.project.directory, tmp_path / "copy", ignore=ignore_index)
    assert (directory / "project.sqlite-wal").exists() == has_wal

    with simulate_disk():
        state = ReviewState(Project(directory))
        assert state.project.is_read_only
        assert get_labels_by_path(state)["dog/000.png"] == "fox"
        with pytest.raises(ReadOnlyProjectError, match="read-only or full"):
            record_decision(state, "cat/001.png", "relabelled", "dog")
    record_decision(state, "cat/001.png", "relabelled", "dog")
    labels = get_labels_by_path(ReviewState(Project(directory)))
    assert (labels["dog/000.png"], labels["cat/001.png"]) == ("fox", "dog")


def test_an_old_format_is_upgraded_in_memory(tmp_path):
    shutil.unpack_archive(Path(tests.__file__).parent / "fixtures/format-1.zip", tmp_path)
    files_before = snapshot_directory(tmp_path)
    with simulate_read_only_disk():
        read_only_labels = get_labels_by_path(ReviewState(Project(tmp_path / "project")))
    assert snapshot_directory(tmp_path) == files_before
    assert read_only_labels == get_labels_by_path(ReviewState(Project(tmp_path / "project")))
