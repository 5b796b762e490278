"""Class names and source columns that resemble other structures read back exactly from every table export."""

import pandas as pd
import pytest

from dld_core.exports import FORMATS, write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.project.database.classes import rename_class
from dld_core.project.importing import make_dataset_config, preview_dataset
from tests.support.helpers import make_images, open_review_state

CLASS_LISTS = {
    "separators": ["ant", "bee", "ant;bee", "ant bee", "ant,bee", "ant + bee"],
    "JSON arrays": ['["a", "b"]', "[]"],
    "JSON objects": ['{"bbox": 1}', '{"bbox": 2}'],
    "split names": ["train", "test"],
    "box lists": ["a 1 2 3 4", "b 1 2 3 4"],
}


@pytest.mark.parametrize("class_list", CLASS_LISTS)
def test_exports_read_back_with_exact_labels_and_splits(tmp_path, class_list):
    class_names = CLASS_LISTS[class_list]
    samples = [(class_id, split) for class_id in range(len(class_names)) for split in ("train", "test")] * 2
    table = pd.DataFrame(samples, columns=["label", "split"])
    table = table.assign(path=[f"p{index}.png" for index in table.index], xmin=table.index, species=table.index % 3)
    table.to_csv(tmp_path / "source.csv", index=False)
    root = make_images(tmp_path / "images", table["path"])
    state = open_review_state(root, tmp_path / "source.csv", label_column="label")
    for class_id, name in enumerate(class_names):
        rename_class(state.project, str(class_id), name)

    expected = sorted((class_names[class_id], split) for class_id, split in samples)
    for format_name in ("csv", "jsonl", "huggingface", "label-studio", "fiftyone", "cvat", "folders"):
        export_format = FORMATS[format_name]
        (tmp_path / format_name).mkdir()
        path = write_export(
            CleanedDataset(state.get_snapshot()), tmp_path / format_name / export_format.file_name, format_name
        )
        config = make_dataset_config(path) if export_format.contains_images else make_dataset_config(root, path)
        entries = preview_dataset(config, tmp_path / "preview").manifest.entries
        assert sorted((entry.label, entry.split) for entry in entries) == expected, format_name
