"""The cleaned table and its counts."""

import pandas as pd

from dld_core.exports import write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.project.database.classes import rename_class
from dld_core.review.queue.ranking import get_review_progress
from tests.support.helpers import record_decision


def test_suggestions_apply_only_on_request_and_never_over_a_decision(review_state, true_labels, tmp_path):
    record_decision(review_state, "dog/000.png", "rejected", "dog")
    record_decision(review_state, "dog/005.png", "unsure")
    snapshot = review_state.get_snapshot()

    table = CleanedDataset(snapshot).build_table()
    assert table["label"].equals(table["original_label"])
    table = CleanedDataset(snapshot, accept=0.6).build_table().set_index("path")
    wrong_paths = [path for path, label in true_labels.items() if table["label"][path] != label]
    assert wrong_paths == ["dog/000.png", "dog/005.png"]
    assert (table["status"] == "auto").sum() == 22

    log = pd.read_csv(write_export(CleanedDataset(snapshot), tmp_path / "log.csv", "log")).set_index("path")
    assert log["annotator"]["dog/005.png"] == "Reviewer 1"


def test_table_has_the_scores(review_state):
    table = CleanedDataset(review_state.get_snapshot()).build_table()
    assert table["unusual"].between(0, 1).all()
    assert table["blur"].notna().all()
    assert set(table["image_width"]) == {32}


def test_note_of_an_unsure_decision_outlasts_it(awkward_state):
    record_decision(awkward_state, "a/1.png", "unsure", note="a wolf?")
    record_decision(awkward_state, "a/1.png", "relabelled", "007", reviewer_name="Reviewer 2")
    table = CleanedDataset(awkward_state.get_snapshot()).build_table().set_index("path")
    assert table["note"]["a/1.png"] == "Reviewer 1 was unsure: a wolf?"


def test_counts_agree_with_the_file_after_a_merge(review_state, tmp_path):
    record_decision(review_state, "dog/000.png", "relabelled", "cat")
    record_decision(review_state, "fox/081.png", "excluded")
    rename_class(review_state.project, "fox", "dog")
    snapshot = review_state.get_snapshot()
    dataset = CleanedDataset(snapshot)

    table = dataset.build_table()
    changed_rows = table[table["label"] != table["original_label"]]
    assert (dataset.counts.changed_labels, dataset.counts.renamed, dataset.counts.excluded) == (40, 39, 1)
    assert len(changed_rows) == 41
    changes = pd.read_csv(write_export(dataset, tmp_path / "changes.csv", "changes"))
    assert changes["path"].tolist() == changed_rows["path"].tolist()
    assert dataset.count_label_changes().to_numpy().tolist() == [["fox", "dog", 39], ["dog", "cat", 1]]

    is_pending = (table["status"] == "unreviewed") & (table["suggested_label"] != table["label"])
    assert is_pending.sum() == dataset.counts.pending == get_review_progress(snapshot)["pending_count"] > 0
