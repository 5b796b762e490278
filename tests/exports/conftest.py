import pandas as pd
import pytest

from tests.support.helpers import make_images, open_review_state, record_decision

# Paths and labels that are formulas, markup, numbers, or unsafe as file names.
AWKWARD_LABELS = {
    "=x.png": "=SUM(A1)",
    "a/1.png": "-5",
    "b/1.png": "-5",
    "b/2.gif": "../<b>猫</b>",
    "c/my 3.png": "007",
    "c/4.png": "",
    "c/5.png": "007",
}


@pytest.fixture
def awkward_state(tmp_path):
    """A project without a run: AWKWARD_LABELS from in.csv, one unreadable file, and one excluded sample."""
    root = make_images(tmp_path / "images", AWKWARD_LABELS)
    (root / "broken.png").touch()
    columns = {"path": list(AWKWARD_LABELS), "label": list(AWKWARD_LABELS.values()), "note": "@home", "camera": "01"}
    pd.DataFrame(columns).to_csv(tmp_path / "in.csv", index=False)
    state = open_review_state(root, tmp_path / "in.csv")
    record_decision(state, "c/5.png", "excluded", note="+blurred")
    return state
