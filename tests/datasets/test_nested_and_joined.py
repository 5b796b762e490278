"""Property tests: labels are found under any nesting, and through any chain of joined tables."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dld_core.base.errors import CuratorError
from dld_core.datasets.tabular.json_flattening import flatten_records
from tests.datasets.test_generated_layouts import CLASS_LISTS, classify_outcome, count_calls_to_read
from tests.support.layouts import FLAT_IMAGES, DatasetBuilder, add_table, build_dataset

KEYS = st.text("ab.猫 ", min_size=1, max_size=2)
NESTED_OBJECTS = st.recursive(
    st.dictionaries(KEYS, st.text("x0.NA", min_size=1), min_size=1, max_size=3),
    lambda children: st.dictionaries(KEYS, children, min_size=1, max_size=3),
    max_leaves=4,
)


def list_leaves(value, key_path=()):
    if not isinstance(value, dict):
        return [(key_path, value)]
    return [leaf for key, child in value.items() for leaf in list_leaves(child, (*key_path, key))]


@given(st.lists(NESTED_OBJECTS, min_size=1, max_size=4))
def test_flattening_keeps_every_value_as_text_in_its_row(objects):
    (_, header), *rows = flatten_records([{"field": value} for value in objects]).rows
    for value, (_, cells) in zip(objects, rows, strict=True):
        actual = sorted((column, cell) for column, cell in zip(header, cells, strict=True) if cell)
        assert actual == sorted((".".join(key_path), leaf) for key_path, leaf in list_leaves(value, ("field",)))


def test_object_with_identifiers_as_keys_stays_one_column():
    records = [{"file": f"{index}.jpg", "votes": {f"id{index}": "cat"}} for index in range(1000)]
    _, header = flatten_records(records).rows[0]
    assert header == ["file", "votes"]


def write_random_images(builder, rng):
    """Return (path, label) pairs in random order. Numeric stems can coincide with ids."""
    labels = rng.choice(CLASS_LISTS) * rng.randint(6, 9)
    template = rng.choice(["{}.jpg", "images/IMG_{:04d}.JPG", "data/x{}f.png"])
    pairs = [(template.format(index), label) for index, label in enumerate(rng.sample(labels, len(labels)))]
    for path, label in pairs:
        builder.write_image(path, label)
    return rng.sample(pairs, len(pairs))


def write_nested_dataset(root, seed):
    """Nest the path and the label at random among other fields, in a random container."""
    builder, rng = DatasetBuilder(root), random.Random(seed)
    pairs = write_random_images(builder, rng)
    path_keys = rng.choice([["file"], ["source", "uri"], ["asset", "media", "name"]])
    label_keys = rng.sample(["result", "payload", "v2"], rng.randint(0, 2))
    label_keys += rng.choice([["label"], ["category", "name"], ["classification", "displayName"], ["gt", "value"]])
    array_depth = rng.choice([None, *range(len(label_keys))])
    has_prediction = rng.random() < 0.5

    def nest(keys, value, array_depth=None):
        for depth, key in reversed(list(enumerate(keys))):
            value = {key: [value] if depth == array_depth else value}
        return value

    records = []
    for index, (path, label) in enumerate(pairs):
        record = {"uid": f"u{index}", "info": {"width": rng.choice([640, 800]), "created": f"2024-05-{index}"}}
        if has_prediction:
            record["prediction"] = {"label": rng.choice(pairs)[1], "score": rng.random()}
        records.append(record | nest(path_keys, f"s3://bucket/{path}") | nest(label_keys, label, array_depth))

    match rng.choice(["lines", "array", "envelope", "files"]):
        case "lines":
            builder.write_lines(rng.choice(["a.jsonl", "a.jl", "a.txt"]), *map(json.dumps, records))
        case "array":
            builder.write_lines("a.json", json.dumps(records, indent=1))
        case "envelope":
            builder.write_lines("a.json", json.dumps({"info": {"version": 2}, "body": {"rows": records}}))
        case "files":
            for index, record in enumerate(records):
                builder.write_lines(f"records/{index}.json", json.dumps(record))
    return builder


def write_relational_dataset(root, seed):
    """Spread the labels over two or three tables with random keys, as CSV files or the arrays of one document."""
    builder, rng = DatasetBuilder(root), random.Random(seed)
    pairs = write_random_images(builder, rng)
    key_template = rng.choice(["{}", "{:03d}", "k{:x}z"])
    keys = [key_template.format(number) for number in rng.sample(range(len(pairs)), len(pairs))]
    primary_key, foreign_key = rng.choice([("id", "image_id"), ("mediaID", "media_id"), ("Sample", "sample")])
    label_column = rng.choice(["label", "species", "diagnosis"])
    is_document = rng.random() < 0.5
    has_class_table = is_document and rng.random() < 0.5
    class_ids = {label: class_id for class_id, label in enumerate(dict.fromkeys(label for _, label in pairs), 1)}

    tables = {"images": [], "observations": []}
    for key, (path, label) in zip(keys, pairs, strict=True):
        tables["images"].append({primary_key: key, "file": path})
        label_field = {"class_id": class_ids[label]} if has_class_table else {label_column: label}
        tables["observations"].append({foreign_key: key, **label_field})
    rng.shuffle(tables["observations"])
    if has_class_table:
        tables["classes"] = [{"id": class_id, "name": label} for label, class_id in class_ids.items()]

    if is_document:
        builder.write_lines("database.json", json.dumps(tables))
    else:
        for name, records in tables.items():
            builder.write_lines(f"{name}.csv", ",".join(records[0]), *(",".join(row.values()) for row in records))
    return builder


@pytest.mark.parametrize("write_dataset", [write_nested_dataset, write_relational_dataset])
def test_no_generated_dataset_is_misread(tmp_path, write_dataset):
    outcomes = {seed: classify_outcome(write_dataset(tmp_path / str(seed), seed)) for seed in range(100)}
    assert not {seed: outcome for seed, outcome in outcomes.items() if outcome not in ("correct", "ambiguous")}
    assert list(outcomes.values()).count("ambiguous") <= 10


def test_requested_label_file_is_joined_and_keeps_the_base_columns(tmp_path):
    builder = build_dataset(
        tmp_path, [FLAT_IMAGES, add_table("media.csv", "media_id,site,file", "m{index},s1,p{index}.jpg")]
    )
    label_file = tmp_path / "observations.csv"
    label_file.write_text("media_id,species\nm0,ant\nm1,bee\nm99,fly\n")
    manifest = builder.read_dataset(labels=str(label_file)).manifest
    assert [(entry.label, entry.metadata) for entry in manifest.entries[:2]] == [
        ("ant", {"site": "s1"}),
        ("bee", {"site": "s1"}),
    ]
    assert "row 4 (m99)" in " ".join(manifest.notes)

    label_file.write_text("media_id,species\nx0,ant\nx1,bee\n")
    with pytest.raises(CuratorError, match=r"No column of observations\.csv"):
        builder.read_dataset(labels=str(label_file))


def test_nested_column_can_be_selected_by_its_last_key(tmp_path):
    row_template = '{{"file": "p{index}.jpg", "attributes": {{"kind": "{label}", "season": "s{parity}"}}}}'
    builder = build_dataset(tmp_path, [FLAT_IMAGES, add_table("a.jsonl", "", row_template)])
    assert not builder.find_mismatches(label_column="kind")
    assert not builder.find_mismatches(label_column="attributes.kind")


def test_flattening_and_joining_scale_linearly(tmp_path):
    def count_calls(image_count):
        images = [f"p{index}.jpg" for index in range(image_count)]
        document = {
            "images": [{"id": index, "source": {"uri": path}} for index, path in enumerate(images)],
            "results": [{"image_id": index, "tags": [{"name": f"c{index % 3}"}]} for index in range(image_count)],
        }
        return count_calls_to_read(tmp_path / str(image_count), images, {"a.json": json.dumps(document)})

    count_calls(30)  # triggers the lazy imports
    assert count_calls(2400) < 5 * count_calls(600)
