"""Label files in each supported format and dialect give the same labels, and corrupt ones name the cause."""

import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dld_core.base.errors import CuratorError
from dld_core.datasets.formats.embeddings import read_embeddings
from dld_core.datasets.path_matching import PathMatcher
from dld_core.datasets.tabular.file_parsers import read_text
from dld_core.datasets.tabular.formula_escaping import escape_formula, unescape_formula
from dld_core.datasets.tabular.label_files import read_raw_tables
from dld_core.datasets.tabular.table_reader import match_raw_tables
from dld_core.review.issues.summary import build_import_notes
from tests.support.helpers import get_labels_by_path, make_images, open_review_state

EXPECTED_LABELS = {"x/a.jpg": "007", "x/b.jpg": "NA", "y/c.jpg": "None", "y/d.jpg": ""}
CLEAN_CSV = "path,label\nx/a.jpg,007\nx/b.jpg,NA\ny/c.jpg,None\ny/d.jpg,\n"


@pytest.fixture
def root(tmp_path):
    return make_images(tmp_path / "images", EXPECTED_LABELS)


def import_with_label_file(root, content, file_name="labels.csv", **options):
    """Write `content`, as text or bytes, next to `root`, and return the review state of the imported data set."""
    file = root.with_name(file_name)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_review_state(root, file, **options)


CSV_DIALECTS = {
    "clean": CLEAN_CSV,
    "semicolons, CRLF and a BOM": CLEAN_CSV.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs in UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "spaces after commas": CLEAN_CSV.replace(",", ", "),
    "a sep directive": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "a title and empty rows": "Labels, spring batch\n,\n\n" + CLEAN_CSV.replace("\n", "\n,\n"),
    "padded headings": CLEAN_CSV.replace("path,label", " File Name ,CLASS"),
    "German headings": CLEAN_CSV.replace("path,label", "Bild,Tier"),
    "no header": CLEAN_CSV.removeprefix("path,label\n"),
    "backslashes": CLEAN_CSV.replace("/", "\\"),
    "bare stems": CLEAN_CSV.replace("x/", "").replace("y/", "").replace(".jpg", ""),
    "absolute paths in another case": CLEAN_CSV.replace("x/", "C:\\data\\X\\").replace(".jpg", ".JPG"),
    "a repeated row": CLEAN_CSV + "x/a.jpg,007\n",
}


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_csv_dialect_gives_the_labels_of_the_clean_file(root, dialect):
    assert get_labels_by_path(import_with_label_file(root, CSV_DIALECTS[dialect])) == EXPECTED_LABELS


def test_excel_json_lines_and_parquet_give_the_same_labels(root):
    labels = [label or None for label in EXPECTED_LABELS.values()]
    table = pd.DataFrame({"file_name": list(EXPECTED_LABELS), "label": labels})
    table.to_parquet(root.with_name("a.parquet"))
    table.to_json(root.with_name("a.jsonl"), orient="records", lines=True)

    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on another sheet"])
    worksheet = workbook.create_sheet()
    for cells in [["A title"], [], ["file", "label"], ["x/a.jpg", 7], *list(EXPECTED_LABELS.items())[1:]]:
        worksheet.append(cells)
    worksheet["B4"].number_format = "000"
    workbook.save(root.with_name("a.xlsx"))

    for file_name in ("a.parquet", "a.jsonl", "a.xlsx"):
        assert get_labels_by_path(open_review_state(root, root.with_name(file_name))) == EXPECTED_LABELS


def test_notes_name_ambiguous_conflicting_and_unmatched_rows(root):
    make_images(root, ["y/a.jpg", "../outside.jpg"])
    content = "path,label\na.jpg,p\nx/b.jpg,p\nx/b.jpg,q\ny/c.jpg,q\nz/d.jpg,q\n../outside.jpg,q\n"
    state = import_with_label_file(root, content)
    assert {path: label for path, label in get_labels_by_path(state).items() if label} == {"y/c.jpg": "q"}
    notes = " ".join(build_import_notes(state))
    for fragment in ("row 2 (a.jpg could be", "x/b.jpg (row 3, row 4)", "row 6", "row 7"):
        assert fragment in notes


def test_ambiguous_label_column_must_be_selected(root):
    content = "file,first,second\nx/a.jpg,p,q\n"
    with pytest.raises(CuratorError, match=r"Which column.*first, second"):
        import_with_label_file(root, content)
    assert get_labels_by_path(import_with_label_file(root, content, label_column="Second"))["x/a.jpg"] == "q"


@pytest.mark.parametrize(
    ("file_name", "content", "message_pattern"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "path,label\n", "only one row"),
        ("a.csv", "path,label\nnope.jpg,p\n", "No column"),
        ("a.csv", 'path,label\nx/a.jpg,"p\nx/b.jpg,q\n', "quotation mark"),
        ("a.csv", "path,label\nx/a.jpg,p,q\nx/b.jpg,q\n", "more cells than headings in row 2"),
        ("a.xlsx", CLEAN_CSV, "damaged"),
        ("a.jsonl", '{"path": "x/a.jpg", "label": "p"}\n{oops\n', "Line 2"),
        ("a.jsonl", '{"path": "x/a.jpg", "label": ["p", "q"]}\n', "only one label"),
    ],
)
def test_invalid_label_file_names_the_cause(root, file_name, content, message_pattern):
    with pytest.raises(CuratorError, match=message_pattern):
        import_with_label_file(root, content, file_name)


def test_label_studio_addresses_votes_and_cancelled_annotations(root):
    def make_task(image, *choices, was_cancelled=False):
        annotations = [
            {"result": [{"value": {"choices": [choice]}}], "was_cancelled": was_cancelled} for choice in choices
        ]
        return {"data": {"image": image}, "annotations": annotations}

    tasks = [
        make_task("/data/local-files/?d=images%2Fx/a.jpg", "007"),
        make_task("/data/upload/3/1a2b3c4d-b.jpg", "NA", "NA", "p"),
        make_task("s3://bucket/y/c.jpg", "None"),
        make_task("y/d.jpg", "p", was_cancelled=True),
    ]
    assert get_labels_by_path(import_with_label_file(root, json.dumps(tasks), "tasks.json")) == EXPECTED_LABELS


def test_hugging_face_metadata_is_relative_to_its_split(tmp_path):
    root = make_images(tmp_path / "set", ["train/1.jpg", "test/1.jpg"])
    for split, label in (("train", "p"), ("test", "q")):
        (root / split / "metadata.csv").write_text(f"file_name,label\n1.jpg,{label}\n")
    state = open_review_state(root)
    assert get_labels_by_path(state) == {"train/1.jpg": "p", "test/1.jpg": "q"}
    assert state.held_out.tolist() == [True, False]


def test_fiftyone_class_ids_may_be_floats(tmp_path):
    root = make_images(tmp_path / "set", ["data/a.jpg", "data/b.jpg"])
    (root / "labels.json").write_text('{"classes": ["cat", "dog"], "labels": {"a": 1.0, "b": 0}}')
    assert get_labels_by_path(open_review_state(root)) == {"data/a.jpg": "dog", "data/b.jpg": "cat"}


def test_cvat_quotes_file_names_with_spaces(tmp_path):
    root = make_images(tmp_path / "set", ["images/my cat.jpg", "images/b.jpg"])
    (root / "synsets.txt").write_text("tabby cat\ndog\n")
    (root / "train.txt").write_text('"my cat".jpg 0\nb.jpg 1\n')
    assert get_labels_by_path(open_review_state(root)) == {"images/my cat.jpg": "tabby cat", "images/b.jpg": "dog"}


def test_embeddings_are_matched_by_path_and_never_unpickled(tmp_path):
    images = ["x/a.jpg", "y/b.jpg"]
    pd.DataFrame({"path": ["b.jpg", "a"], "vector": [[2.0, 2], [1.0, 1]]}).to_parquet(tmp_path / "e.parquet")
    assert read_embeddings(tmp_path / "e.parquet", images, images).tolist() == [[1, 1], [2, 2]]
    for paths, message_pattern in (
        (np.array(images, object), "Pickled"),
        (["a.jpg", "c.jpg"], "no embedding for 1 image: y/b.jpg"),
    ):
        np.savez(tmp_path / "e.npz", paths=paths, features=np.eye(2))
        with pytest.raises(CuratorError, match=message_pattern):
            read_embeddings(tmp_path / "e.npz", images, images)


@given(st.text("'=+-@\t\r 1.eA"))
def test_formula_escaping_round_trips(text):
    assert unescape_formula(escape_formula(text)) == text
    assert not escape_formula(text).startswith(("=", "@", "\t", "\r"))


@given(
    labels=st.lists(st.text("ab猫é ,;\t\"'=-1\n", min_size=1).filter(str.strip), min_size=3, max_size=8),
    delimiter=st.sampled_from(",;\t"),
)
def test_labels_round_trip_with_any_delimiter(tmp_path_factory, labels, delimiter):
    paths = [f"{index}.jpg" for index in range(len(labels))]
    file = tmp_path_factory.getbasetemp() / "property.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        rows = zip(paths, map(escape_formula, labels), strict=True)
        csv.writer(stream, delimiter=delimiter).writerows([("path", "label"), *rows])
    table = match_raw_tables(file, file.name, read_raw_tables(file, paths), PathMatcher(paths))[0]
    assert table.get_cells("label") == labels


def test_file_in_the_locale_encoding_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "cp1252")
    (tmp_path / "labels.csv").write_text("Datei;Klasse\n1.jpg;Föhre\n", encoding="cp1252")
    assert "Föhre" in read_text(tmp_path / "labels.csv")
