"""Usage: load.py FORMAT PATH. Loads an export with its real reader, and prints [split, label, gray level] rows as JSON.

It runs in the readers' own environment, and so imports nothing from this project. Each function imports its own
reader, since that environment may have an older Python.
"""

import json
import shutil
import sys
from pathlib import Path

from PIL import Image


def get_gray_level(image):
    return image.convert("RGB").getpixel((0, 0))[0]


def load_hugging_face(directory):
    """Also writes the library's own Parquet files to `directory`-parquet, for reading back."""
    import datasets

    rows = []
    for split, dataset in datasets.load_dataset(directory).items():
        class_label = dataset.features["label"]
        assert isinstance(class_label, datasets.ClassLabel)
        rows += [[split, class_label.int2str(row["label"]), get_gray_level(row["image"])] for row in dataset]
        embedded = dataset.cast_column("image", datasets.Image(decode=False)).map(
            lambda row: {"image": {"bytes": Path(row["image"]["path"]).read_bytes(), "path": None}}
        )
        embedded.to_parquet(f"{directory}-parquet/data/{split}-00000-of-00001.parquet")
    return rows


def load_fiftyone(directory):
    import fiftyone

    dataset_type = fiftyone.types.FiftyOneImageClassificationDataset
    rows = []
    for split_directory in Path(directory).iterdir():
        for sample in fiftyone.Dataset.from_dir(str(split_directory), dataset_type, progress=False):
            label = sample.ground_truth.label if sample.ground_truth else ""
            rows.append([split_directory.name, label, get_gray_level(Image.open(sample.filepath))])
    return rows


def load_cvat(archive):
    """CVAT extracts the archive and imports it through Datumaro. Each row ends in the id that names its frame."""
    import datumaro

    directory = f"{archive}-extracted"
    shutil.unpack_archive(archive, directory)
    dataset = datumaro.Dataset.import_from(directory, "imagenet_txt")
    categories = dataset.categories()[datumaro.AnnotationType.label]
    rows = []
    for item in dataset:
        label = "".join(categories[annotation.label].name for annotation in item.annotations)
        rows.append([item.subset, label, get_gray_level(Image.open(item.media.path)), item.id])
    return rows


if __name__ == "__main__":
    format_name, path = sys.argv[1:]
    loaders = {"huggingface": load_hugging_face, "fiftyone": load_fiftyone, "cvat": load_cvat}
    print(json.dumps(loaders[format_name](path)))
