"""A stateful property test: a project stays consistent through any sequence of changes, decisions, runs and exports.

The machine keeps its own model of the files, the class merges, the decisions and the split, and compares the project
with it after every step.
"""

import contextlib
import shutil
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image

from dld_core.cli import main, read
from dld_core.exports import FORMATS, write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.exports.splitting import RunRequiredError
from dld_core.method.arrays import PARTITION_NAMES
from dld_core.pipeline.orchestrator import run_pipeline
from dld_core.project.database import classes, runs
from dld_core.project.decisions.decision_log import Action, DecisionInput
from dld_core.project.importing import import_dataset, make_dataset_config, rescan_if_changed
from dld_core.review.filters import SampleFilter
from dld_core.review.issues.summary import build_class_table
from dld_core.review.queue.ranking import count_suggested_changes, get_review_progress
from dld_core.review.queue.record_action import record_action
from dld_core.review.state import ReviewState
from tests.support.helpers import QUICK_SETTINGS, save_image

DIRECTORIES = ("cat", "dog", "fox")
INITIAL_CLASS_SIZE = 8
SPLIT_FRACTIONS = (0.2, 0.2)
DATASET_FORMATS = sorted(FORMATS.keys() - {"changes", "log", "report"})
HUGGING_FACE_SPLIT_NAMES = {"": "train", "val": "validation"}
EXCLUDED = "excluded"
CLASS_CENTERS = dict(zip(DIRECTORIES, np.random.default_rng(0).normal(size=(3, 32)), strict=True))

directories = st.sampled_from(DIRECTORIES)
indices = st.integers(0, 99)  # into a list whose length depends on the state; see `pick`


def pick(items, index):
    return items[index % len(items)]


@dataclass
class ModelFile:
    name: str  # unique, and constant across moves
    directory: str
    original_name: str  # of the file that it duplicates, or its own
    features: np.ndarray
    is_deleted: bool = False

    @property
    def path(self):
        return f"{self.directory}/{self.name}"


@dataclass
class ModelDecision:
    uid: str
    path: str  # it applies while the file is in this directory
    status: str
    spellings: set[str]  # the source labels, one of whose classes it chose


class ProjectMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.root = self.directory / "images"
        self.files = []
        self.class_names = {spelling: spelling for spelling in DIRECTORIES}
        self.decisions = []  # oldest first, without those that are undone
        self.split_by_name = {}  # as exported
        # The originals of duplicates that got a split while their relatives were deleted, so no run could compare them.
        self.uncompared_originals = set()

    def teardown(self):
        with contextlib.suppress(AttributeError):  # if `create_project` did not run
            self.project.close()
        shutil.rmtree(self.directory)

    @property
    def present_files(self):
        return [file for file in self.files if not file.is_deleted]

    @property
    def is_trainable(self):
        return len(set(self.state.refresh().label[self.state.label >= 0])) >= 2

    def create_image(self, directory, true_class):
        seed = len(self.files)
        features = CLASS_CENTERS[true_class] + 0.7 * np.random.default_rng(seed + 1).normal(size=32)
        file = ModelFile(f"image{seed}.png", directory, f"image{seed}.png", features)
        save_image(self.root / file.path, seed)
        self.files.append(file)

    def write_embeddings(self):
        paths, features = zip(*((file.path, file.features) for file in self.present_files), strict=True)
        np.savez(self.directory / "features.npz", paths=paths, features=features)

    def relocate(self, file, directory, is_deleted=False):
        """Move the file into `directory`, or out of the data set. An empty class directory is removed."""
        source = self.directory / file.name if file.is_deleted else self.root / file.path
        file.directory, file.is_deleted = directory, is_deleted
        target = self.directory / file.name if is_deleted else self.root / file.path
        target.parent.mkdir(exist_ok=True)
        source.rename(target)
        if not any(source.parent.iterdir()):
            source.parent.rmdir()

    def rescan(self):
        self.write_embeddings()
        rescan_if_changed(self.project)

    @initialize(is_trained=st.sampled_from([True, True, False]))
    def create_project(self, is_trained):
        for class_index, directory in enumerate(DIRECTORIES):
            for position in range(INITIAL_CLASS_SIZE):
                self.create_image(directory, directory if position else DIRECTORIES[class_index - 1])
        self.write_embeddings()
        config = make_dataset_config(self.root, embeddings=self.directory / "features.npz")
        self.project = import_dataset(config, self.directory / "project")
        self.state = ReviewState(self.project)
        if is_trained:
            self.run(seed=0)
            self.export_with_split()

    @rule(directory=directories, true_class=directories)
    def add_image(self, directory, true_class):
        self.create_image(directory, true_class)
        self.rescan()

    @rule(index=indices, directory=directories, is_resized=st.booleans())
    def add_duplicate(self, index, directory, is_resized):
        original = pick(self.present_files, index)
        if any(file.is_deleted and file.original_name == original.original_name for file in self.files):
            return  # the project could rightly take the new file for the deleted one, renamed
        copy = ModelFile(f"image{len(self.files)}.png", directory, original.original_name, original.features)
        (self.root / directory).mkdir(exist_ok=True)
        if is_resized:
            side = 32 + len(self.files)
            Image.open(self.root / original.path).resize((side, side)).save(self.root / copy.path)
        else:
            (self.root / original.path).copy(self.root / copy.path)
        self.files.append(copy)
        self.rescan()

    @rule(index=indices, directory=directories)
    def move_file(self, index, directory):
        self.relocate(pick(self.present_files, index), directory)
        self.rescan()

    @precondition(lambda self: len(self.present_files) > INITIAL_CLASS_SIZE)
    @rule(index=indices)
    def delete_file(self, index):
        file = pick(self.present_files, index)
        self.relocate(file, file.directory, is_deleted=True)
        self.rescan()

    @precondition(lambda self: len({file.directory for file in self.present_files}) == len(DIRECTORIES))
    @rule(class_order=st.permutations(DIRECTORIES))
    def delete_class_except_one_file(self, class_order):
        directory, other_directory, _ = class_order
        moved_file, *other_files = [file for file in self.present_files if file.directory == directory]
        self.relocate(moved_file, other_directory)
        for file in other_files:
            self.relocate(file, directory, is_deleted=True)
        self.rescan()

    @precondition(lambda self: len(self.present_files) < len(self.files))
    @rule()
    def restore_deleted_files(self):
        for file in self.files:
            self.relocate(file, file.directory)
        self.rescan()

    @rule(index=indices, other_index=indices)
    def merge_classes(self, index, other_index):
        names = self.state.refresh().classes.names
        old_name, new_name = pick(names, index), pick(names, other_index)
        classes.rename_class(self.project, old_name, new_name)
        for spelling, name in self.class_names.items():
            self.class_names[spelling] = new_name if name == old_name else name

    @precondition(lambda self: any(spelling != name for spelling, name in self.class_names.items()))
    @rule(index=indices)
    def undo_merge(self, index):
        spelling = pick([spelling for spelling, name in self.class_names.items() if spelling != name], index)
        classes.restore_spelling(self.project, spelling)
        self.class_names[spelling] = spelling

    @rule(
        choices=st.lists(
            st.tuples(indices, st.sampled_from(["relabelled", "rejected", "excluded", "unsure"]), indices),
            min_size=1,
            max_size=4,
        )
    )
    def decide(self, choices):
        for file_index, status, class_index in choices:
            state, file = self.state.refresh(), pick(self.present_files, file_index)
            given_name = self.class_names[file.directory]
            label = {"relabelled": pick(state.classes.names, class_index), "rejected": given_name}.get(status, "")
            spellings = {spelling for spelling, name in self.class_names.items() if name == label}
            if label == given_name:
                spellings = {file.directory}
            elif label in spellings:
                spellings = {label}
            row = state.samples.path.tolist().index(file.path)
            choice = DecisionInput(int(state.samples.id[row]), int(state.samples.version[row]), status, label)
            action = Action(uuid.uuid4().hex, "Reviewer 1", time.time(), decisions=[choice])
            record_action(state, action)
            self.decisions.append(ModelDecision(action.uid, file.path, status, spellings))

    @precondition(lambda self: self.decisions)
    @rule()
    def undo_decision(self):
        target = self.decisions.pop().uid
        record_action(self.state, Action(uuid.uuid4().hex, "Reviewer 1", time.time(), "undo", target=target))

    @precondition(lambda self: self.is_trainable)
    @rule(seed=st.integers(0, 1))
    def run(self, seed):
        run = run_pipeline(self.project, QUICK_SETTINGS.with_changes(seed=seed, folds=2))
        snapshot = self.state.get_snapshot()
        assert snapshot.suggestions.run.id == run.id
        assert not snapshot.staleness

    @precondition(lambda self: len(runs.list_finished_runs(self.project)) > 1)
    @rule(index=indices)
    def switch_run(self, index):
        run = pick(runs.list_finished_runs(self.project), index)
        runs.activate_run(self.project, run)
        assert self.state.suggestions.run.id == runs.get_current_run(self.project).id == run.id

    @rule()
    def export_with_split(self):
        if dataset := self.build_split_dataset():
            path = write_export(dataset, self.directory / "split.csv")
            unsplit_originals = {
                file.original_name for file in self.present_files if file.name not in self.split_by_name
            }
            deleted_originals = {file.original_name for file in self.files if file.is_deleted}
            self.uncompared_originals |= unsplit_originals & deleted_originals
            self.split_by_name |= {Path(row.path).name: row.split for row in pd.read_csv(path).itertuples()}

    def build_split_dataset(self):
        """Return the data set with its split, or None if a run has to search new files for duplicates first."""
        snapshot = self.state.get_snapshot()
        try:
            return CleanedDataset(snapshot, split=SPLIT_FRACTIONS)
        except RunRequiredError:
            assert snapshot.suggestions.run is None or snapshot.staleness
            return None

    def build_table(self):
        return CleanedDataset(self.state.get_snapshot()).build_table().set_index("path")

    @invariant()
    def decisions_keep_their_meaning(self):
        table = self.build_table()
        assert sorted(table.index) == sorted(file.path for file in self.present_files)
        latest_decisions = {decision.path: decision for decision in self.decisions}
        for file in self.present_files:
            decision = latest_decisions.get(file.path)
            expected_status = decision.status if decision else "unreviewed"
            spellings = decision.spellings if decision and decision.spellings else {file.directory}
            expected_labels = {""} if expected_status == "excluded" else {self.class_names[each] for each in spellings}
            assert table["status"][file.path] == expected_status
            assert table["label"][file.path] in expected_labels

    @invariant()
    def samples_keep_their_split_and_duplicates_share_it(self):
        if not (dataset := self.build_split_dataset()):
            return
        split_by_path = dict(zip(dataset.snapshot.samples.path, dataset.split, strict=True))
        splits_by_original = defaultdict(set)
        for file in self.present_files:
            assert split_by_path[file.path] == self.split_by_name.get(file.name, split_by_path[file.path])
            splits_by_original[file.original_name].add(split_by_path[file.path])
        for original_name in splits_by_original.keys() - self.uncompared_originals:
            assert len(splits_by_original[original_name]) == 1

    @invariant()
    def screens_count_what_the_export_has(self):
        snapshot, table = self.state.get_snapshot(), self.build_table()
        statuses = Counter(table["status"])
        given_names = table["original_label"].map(self.class_names)
        is_unreviewed, is_kept = table["status"] == "unreviewed", table["status"] != "excluded"
        suggests_other_class = (table["suggested_label"] != "") & (table["suggested_label"] != given_names)
        pending_count = (is_unreviewed & (suggests_other_class | table["fits_no_class"])).sum()

        def count_in_gallery(**conditions):
            return SampleFilter(**conditions).compute_mask(snapshot).sum()

        progress = get_review_progress(snapshot)
        assert (progress["pending_count"], progress["decided_count"]) == (pending_count, (~is_unreviewed).sum())
        grid_groups = count_suggested_changes(snapshot, snapshot.is_pending)
        assert sum(group["count"] for group in grid_groups) == pending_count

        export_counts = CleanedDataset(snapshot).counts
        assert export_counts.total == len(table)
        assert export_counts.pending == pending_count
        assert export_counts.changed_labels == (is_kept & (table["label"] != table["original_label"])).sum()
        assert export_counts.confirmed == statuses["rejected"]
        assert (export_counts.excluded, export_counts.unsure) == (statuses["excluded"], statuses["unsure"])

        assert count_in_gallery(flagged=True, status="unreviewed") == pending_count
        for status, count in statuses.items():
            assert count_in_gallery(status=status) == count
        listed_names = table["label"].where(is_kept, given_names)
        class_table = build_class_table(snapshot).set_index("Class")
        for name in snapshot.classes.names:
            assert count_in_gallery(current_label=name) == (listed_names == name).sum()
            assert class_table["Images"][name] == (given_names == name).sum()
        for name in PARTITION_NAMES if snapshot.suggestions.run else ():
            assert (
                count_in_gallery(partition=name) == class_table[name.capitalize()].sum() == (table["set"] == name).sum()
            )


class ExportingProjectMachine(ProjectMachine):
    """Also writes and reads every export after each step, which takes several times as long."""

    @invariant()
    def every_export_reads_back_whole(self):
        # The split is requested only if it is stored whole. Otherwise this check would store it, and no rule could
        # ever meet a sample without one.
        has_whole_split = all(file.name in self.split_by_name for file in self.present_files)
        dataset = CleanedDataset(self.state.get_snapshot(), split=SPLIT_FRACTIONS if has_whole_split else None)
        table = dataset.build_table()
        with tempfile.TemporaryDirectory() as directory:
            for format_name in DATASET_FORMATS:
                path = write_export(dataset, Path(directory, FORMATS[format_name].file_name), format_name)
                source = [str(path)] if FORMATS[format_name].contains_images else [str(self.root), f"--labels={path}"]
                entries = run_read_command([*source, f"--project={directory}/project"])
                actual = {
                    Path(entry.path).name: EXCLUDED if entry.is_excluded else (entry.label, entry.split)
                    for entry in entries
                }
                assert actual == get_expected_entries(table, format_name), format_name


def get_expected_entries(table, format_name):
    """Return by file name the label and split that an export of `table` must read back with, or EXCLUDED."""
    split_names = HUGGING_FACE_SPLIT_NAMES if format_name == "huggingface" else {}
    expected = {}
    for row in table.itertuples():
        name = Path(row.path).name
        if row.status != "excluded":
            expected[name] = (row.label, split_names.get(row.split, row.split))
        elif format_name == "label-studio":  # it has no task, but is still in the directory that the tasks refer to
            expected[name] = ("", "")
        elif not FORMATS[format_name].contains_images:
            expected[name] = EXCLUDED
    return expected


def run_read_command(arguments):
    """Run `dld read`, and return the manifest entries that it summarizes."""
    with mock.patch.object(read, "_print_class_sizes") as print_class_sizes:
        assert main(["read", *arguments]) == 0
    return print_class_sizes.call_args.args[0]


def run_machine(machine_class, example_count, step_count):
    # Shrinking would replay hundreds of runs. The seed comes from the profile in conftest.py.
    machine_settings = settings(
        max_examples=example_count,
        stateful_step_count=step_count,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine_class, settings=machine_settings)


def test_decisions_splits_and_counts_stay_consistent():
    run_machine(ProjectMachine, example_count=10, step_count=25)


def test_every_export_of_every_state_reads_back():
    run_machine(ExportingProjectMachine, example_count=3, step_count=15)
