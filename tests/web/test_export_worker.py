from functools import partial

import pytest

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.web.server import export_worker
from tests.support.helpers import record_decision


def test_subprocess_writes_the_same_file_and_raises_the_same_question(review_state, tmp_path, monkeypatch):
    def write_csv(path):
        build_dataset = partial(CleanedDataset, accept=0.6, split=(0.1, 0.1))
        return export_worker.write_current_export(review_state, build_dataset, path, "csv", overwrite=False)

    record_decision(review_state, "dog/000.png", "relabelled", "fox")
    expected = write_csv(tmp_path / "in-process.csv").read_bytes()
    monkeypatch.setattr(export_worker, "MIN_SAMPLES_FOR_SUBPROCESS", 0)
    assert write_csv(tmp_path / "subprocess.csv").read_bytes() == expected

    (tmp_path / "mine.csv").write_text("my notes")
    with pytest.raises(AmbiguousInputError) as raised:
        write_csv(tmp_path / "mine.csv")
    assert raised.value.answers == [{"overwrite": True}]
