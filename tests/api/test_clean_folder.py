from pathlib import Path

import pandas as pd
import pytest

from dld_core import CuratorError, clean_folder
from dld_core.cli import main
from tests.support.helpers import make_noisy_dataset


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": "missing.pt"}, "no weights file"),
        ({"neighbours": "30"}, "neighbours must be an integer, got '30'"),
        ({"epochs": 2.5}, "epochs must be an integer, got 2.5"),
        ({"accept": "0.9"}, "accept must be"),
        ({"split": 0.2}, "split must be"),
        ({"noise": 0.2}, "noise must be"),
        ({"noise": ("symmetric", "0.2")}, "noise rate must be"),
        ({"preset": None}, "no preset"),
    ],
)
def test_an_invalid_argument_raises_curator_error(tmp_path, arguments, message):
    make_noisy_dataset(tmp_path, per_class=5)
    with pytest.raises(CuratorError, match=message):
        clean_folder(tmp_path / "images", project=tmp_path / "project", **arguments)


def test_a_relative_weights_path_still_predicts_from_another_directory(tmp_path, tiny_settings, monkeypatch):
    make_noisy_dataset(tmp_path, per_class=6)
    weights_path = Path(tiny_settings.weights)
    monkeypatch.chdir(weights_path.parent)
    settings = tiny_settings.to_dict() | {"weights": Path(weights_path.name)}
    clean_folder(tmp_path / "images", project=tmp_path / "project", **settings)

    monkeypatch.chdir(tmp_path)
    assert main(["predict", "images", "--project=project", "--out=predictions.csv"]) == 0
    assert pd.read_csv("predictions.csv")["label"].notna().sum() == 18
