"""Export a small project in each format, load it with the real reader, and compare the rows."""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision.datasets import ImageFolder

from dld_core.exports import FORMATS, write_export
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.pipeline.orchestrator import run_pipeline
from dld_core.project.importing import import_dataset, make_dataset_config
from dld_core.review.state import ReviewState
from tests.readers.label_studio import import_tasks, run_label_studio
from tests.readers.load import get_gray_level
from tests.support.helpers import QUICK_SETTINGS, get_labels_by_path, make_blobs, open_review_state, record_decision

CLASS_NAMES = ["007", "fruit fly", "猫"]
FILE_NAME_TEMPLATES = ["my photo {}.png", "test_{}.png", "l'església, {}+1.png", "{}.v2.bmp"]
SAMPLES_PER_CLASS = 16
NO_TELEMETRY = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "FIFTYONE_DO_NOT_TRACK": "true",
}


def create_reviewed_project(work_directory):
    """Awkward names, a class that the val split lacks, and two decisions. A gray level identifies each image."""
    features, labels, _ = make_blobs([SAMPLES_PER_CLASS] * len(CLASS_NAMES))
    root = work_directory / "my images"
    paths = []
    for index, label in enumerate(labels):
        split = "val" if index % 8 == 0 and index > SAMPLES_PER_CLASS else "train"
        file_name = FILE_NAME_TEMPLATES[index % len(FILE_NAME_TEMPLATES)].format(index % SAMPLES_PER_CLASS)
        paths.append(f"{split}/{CLASS_NAMES[label]}/{file_name}")
        (root / paths[-1]).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (5 * index,) * 3).save(root / paths[-1])
    np.savez(work_directory / "features.npz", paths=paths, features=features)
    state = open_review_state(root, embeddings=work_directory / "features.npz")
    run_pipeline(state.project, QUICK_SETTINGS)
    record_decision(state.refresh(), paths[1], "relabelled", "猫")
    record_decision(state, paths[2], "excluded")
    return state


def list_rows(state):
    """Return [split, label, gray level, path] for each labeled sample."""
    return sorted(
        [split, label, get_gray_level(Image.open(state.root / path)), path]
        for split, (path, label) in zip(state.samples.split, get_labels_by_path(state).items(), strict=True)
        if label
    )


def drop_paths(rows):
    return [row[:3] for row in rows]


class ReaderChecks:
    """Each `check_` method yields a description, the rows that were loaded, and the expected rows."""

    def __init__(self, work_directory, readers_python, label_studio_program):
        self.work_directory = work_directory
        self.readers_python = readers_python
        self.label_studio_program = label_studio_program
        directories = {"HF_HOME": str(work_directory / "hub"), "FIFTYONE_DATABASE_DIR": str(work_directory / "db")}
        self.environment = os.environ | NO_TELEMETRY | directories
        self.state = create_reviewed_project(work_directory)
        self.rows = list_rows(self.state)

    def write_format(self, format_name):
        path = self.work_directory / FORMATS[format_name].file_name
        return write_export(CleanedDataset(self.state.get_snapshot()), path, format_name)

    def load_in_subprocess(self, format_name):
        script = Path(__file__).with_name("load.py")
        command = [self.readers_python, "-P", script, format_name, self.write_format(format_name)]
        output = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, check=True).stdout
        return json.loads(output.splitlines()[-1])

    def check_torchvision(self):
        for format_name in ("folders", "links"):
            directory = self.write_format(format_name)
            loaded = {split: ImageFolder(directory / split, allow_empty=True) for split in ("train", "val")}
            rows = [
                [split, loaded["train"].classes[label], get_gray_level(image)]
                for split, images in loaded.items()
                for image, label in images
            ]
            yield f"torchvision, {format_name}", rows, drop_paths(self.rows)

    def check_datasets(self):
        expected = [[split.replace("val", "validation"), *rest] for split, *rest in drop_paths(self.rows)]
        yield "datasets", self.load_in_subprocess("huggingface"), expected
        imported = open_review_state(self.work_directory / "imagefolder-parquet")
        yield "its Parquet, read back", drop_paths(list_rows(imported)), expected

    def check_datumaro(self):
        expected = [[*fields, path.rpartition(".")[0]] for *fields, path in self.rows]
        yield "Datumaro", self.load_in_subprocess("cvat"), expected

    def check_fiftyone(self):
        yield "FiftyOne", self.load_in_subprocess("fiftyone"), drop_paths(self.rows)

    def check_label_studio(self):
        root = self.state.root
        with run_label_studio(self.label_studio_program, self.work_directory, root, self.environment) as send_request:
            project_id = import_tasks(send_request, self.write_format("label-studio"), root, CLASS_NAMES)
            export_url = f"/api/projects/{project_id}/export?exportType="
            rows = [
                [
                    task["data"]["split"],
                    task["annotations"][0]["result"][0]["value"]["choices"][0],
                    get_gray_level(Image.open(io.BytesIO(send_request(task["data"]["image"])))),
                ]
                for task in json.loads(send_request(f"{export_url}JSON"))
                if bool(task["predictions"]) != task["data"]["fits_no_class"]
            ]
            yield "Label Studio", rows, drop_paths(self.rows)

            for export_type, file_name in (("JSON", "full.json"), ("JSON_MIN", "short.json"), ("CSV", "table.csv")):
                (label_file := self.work_directory / file_name).write_bytes(send_request(export_url + export_type))
                project_directory = self.work_directory / f"project-{export_type}"
                imported = ReviewState(import_dataset(make_dataset_config(root, label_file), project_directory))
                yield f"its {export_type}, read back", list_rows(imported), self.rows


def main():
    checks_by_name = {
        name.removeprefix("check_"): check for name, check in vars(ReaderChecks).items() if name.startswith("check_")
    }
    parser = argparse.ArgumentParser(prog="python -m tests.readers", description=__doc__)
    parser.add_argument("python", help="a Python executable that has datasets, fiftyone and datumaro")
    parser.add_argument("label_studio", type=os.path.abspath, help="the label-studio executable")
    parser.add_argument("--only", nargs="+", choices=checks_by_name, default=list(checks_by_name))
    arguments = parser.parse_args()

    has_failed = False
    with tempfile.TemporaryDirectory() as work_directory:
        os.environ["DLD_HOME"] = str(Path(work_directory) / "home")
        checks = ReaderChecks(Path(work_directory).resolve(), arguments.python, arguments.label_studio)
        for name in arguments.only:
            for description, rows, expected in checks_by_name[name](checks):
                differing = [row for row in rows + expected if (row in rows) != (row in expected)]
                has_failed |= bool(differing) or len(rows) != len(expected)
                details = f"; differing: {differing[:4]}" if differing else ""
                print(f"{description:28}{len(rows)} of {len(expected)} images{details}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
