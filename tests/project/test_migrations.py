"""The database of each earlier format is migrated to the current one."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import tests
from dld_core.project.database import runs
from dld_core.project.database.export_hashes import is_recorded_export
from dld_core.project.database.store import Project
from dld_core.project.decisions.decision_log import read_entries_since
from dld_core.project.old_formats import FORMAT_VERSION

FIXTURE_DIRECTORY = Path(tests.__file__).parent / "fixtures"


def unpack_project(name, directory):
    shutil.unpack_archive(FIXTURE_DIRECTORY / f"{name}.zip", directory)
    return directory / "project"


def read_schema(project):
    objects = project.query("SELECT type, name FROM sqlite_schema")
    return {name: (kind, project.query("SELECT * FROM pragma_table_info(?)", [name])) for kind, name in objects}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_migrated_schema_equals_a_new_one(tmp_path, version):
    migrated = Project(unpack_project(f"format-{version}", tmp_path))
    assert read_schema(migrated) == read_schema(Project.open_or_create(tmp_path / "new"))
    assert migrated.query("PRAGMA user_version") == [(FORMAT_VERSION,)]


def test_exclusion_notes_become_reasons(tmp_path):
    _, decisions = read_entries_since(Project(unpack_project("format-2-all-arrays", tmp_path)), 0)
    reasons = {decision.note: decision.reason for decision in decisions}
    assert reasons == {
        "": "",
        "too small to tell": "",
        "a copy of dog/001.png": "duplicate",
        "a poor picture": "low_quality",
    }


@pytest.mark.parametrize("has_started_training", [False, True])
def test_export_hashes_and_an_unfinished_run_are_kept(tmp_path, has_started_training):
    directory = unpack_project("format-2-all-arrays", tmp_path)
    with closing(sqlite3.connect(directory / "project.sqlite")) as connection, connection:
        connection.execute("INSERT INTO meta VALUES ('exported', ?)", [json.dumps({"exports/a.csv": "0123abcd"})])
        connection.execute("DELETE FROM meta WHERE key = 'active_run'")
        connection.execute("UPDATE runs SET complete = 0, results = json_remove(results, '$.main')")
    if not has_started_training:
        shutil.rmtree(directory / "runs")

    project = Project(directory)
    (run,) = runs.list_runs(project)
    assert is_recorded_export(project, "0123abcd")
    assert run.activates_on_completion
    expected = (None, run) if has_started_training else (run, None)
    assert (runs.get_pending_run(project), runs.get_unfinished_run(project)) == expected
