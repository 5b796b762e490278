import json
from pathlib import Path

import numpy as np
import pytest

from dld_core.base.errors import CuratorError
from dld_core.base.settings import Settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("neighbours", "30"),
        ("neighbours", 0),
        ("epochs", 2.5),
        ("epochs", None),
        ("networks", True),
        ("learning_rate", "0.1"),
        ("learning_rate", float("nan")),
        ("extractor", 3),
        ("metric", "manhattan"),
    ],
)
def test_an_invalid_value_is_refused_by_name(name, value):
    with pytest.raises(CuratorError, match=f"{name} must be .*, got"):
        Settings.from_preset(**{name: value})


def test_numpy_scalars_and_paths_become_json_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = Settings(epochs=np.int64(3), eta=np.float32(0.5), weights=Path("model.pt"))
    stored = json.loads(json.dumps(settings.to_dict()))
    assert (stored["epochs"], stored["eta"], stored["weights"]) == (3, 0.5, str(tmp_path / "model.pt"))
