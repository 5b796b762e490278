"""Layout inference gives the expected labels and splits, offers them as an answer, or names why it cannot."""

import pytest
from PIL import Image

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.datasets.records import MULTI_LABEL_KEY, VOTES_KEY, DatasetConfig, InferredLayout
from tests.datasets import export_cases, layout_cases
from tests.support.helpers import save_image
from tests.support.layouts import (
    CLASS_DIRECTORIES,
    CLASS_NAMES,
    FLAT_IMAGES,
    INDICES,
    LABEL_BY_PATH,
    add_images,
    add_json,
    add_table,
    add_text,
    build_dataset,
    render_all,
)

UNAMBIGUOUS_LAYOUTS = layout_cases.UNAMBIGUOUS_LAYOUTS | export_cases.UNAMBIGUOUS_EXPORTS
AMBIGUOUS_LAYOUTS = layout_cases.AMBIGUOUS_LAYOUTS | export_cases.AMBIGUOUS_EXPORTS
REJECTED_LAYOUTS = layout_cases.REJECTED_LAYOUTS | export_cases.REJECTED_EXPORTS


@pytest.mark.parametrize("name", UNAMBIGUOUS_LAYOUTS)
def test_unambiguous_layout_gives_expected_labels_and_splits(tmp_path, name):
    assert not build_dataset(tmp_path, UNAMBIGUOUS_LAYOUTS[name]).find_mismatches()


@pytest.mark.parametrize("name", AMBIGUOUS_LAYOUTS)
def test_ambiguous_layout_offers_exactly_one_correct_answer(tmp_path, name):
    builder = build_dataset(tmp_path, AMBIGUOUS_LAYOUTS[name])
    with pytest.raises(AmbiguousInputError) as raised:
        builder.read_dataset()
    answers = raised.value.answers
    assert len(raised.value.captions) == len(answers)
    correct_answers = [answer for answer in answers if not builder.find_mismatches(**answer)]
    assert len(correct_answers) == 1


@pytest.mark.parametrize("name", REJECTED_LAYOUTS)
def test_rejected_layout_names_the_cause(tmp_path, name):
    message_pattern, steps = REJECTED_LAYOUTS[name]
    with pytest.raises(CuratorError, match=message_pattern):
        build_dataset(tmp_path, steps).read_dataset()


@pytest.mark.parametrize(
    "name", ["a competition", "a diagnosis among metadata", "directories, and a table for validation"]
)
def test_every_offered_option_can_be_selected(tmp_path, name):
    builder = build_dataset(tmp_path, UNAMBIGUOUS_LAYOUTS[name])
    layout = builder.read_dataset().layout
    options = [option for option in layout.label_options if option.summary] + layout.split_options
    for choice in filter(None, (option.choice for option in options)):
        read_options = DatasetConfig("").with_choice(choice).get_read_options()
        selected_layout = builder.read_dataset(**read_options).layout
        assert choice in (selected_layout.label_options[0].choice, selected_layout.split_options[0].choice)


def test_stored_records_keep_their_keys():
    stored_layout = {
        "sentence": "Labels come from the folders' names.",
        "labels": [[{"labels_from": "folders"}, "the folders' names", "2 images in 2 classes: a, b"]],
        "splits": [[{"splits_from": "none"}, "nowhere", ""]],
        "paths": [[{"path_column": "file"}, "the column “file”", ""]],
    }
    assert InferredLayout.from_json(stored_layout).to_json() == stored_layout

    keys = "path labels path_column label_column embeddings labels_from splits_from split_column unlabelled"
    stored_config = {key: f"value of {key}" for key in [*keys.split(), "several_labels"]}
    assert DatasetConfig.from_json(stored_config) == DatasetConfig(**stored_config)
    assert DatasetConfig.from_json(stored_config).to_json() == stored_config


def test_notes_name_an_unused_table(tmp_path):
    builder = build_dataset(tmp_path, UNAMBIGUOUS_LAYOUTS["class directories with credits"])
    assert "though it names 24 images: credits.csv" in " ".join(builder.read_dataset().manifest.notes)


def test_requested_column_takes_no_labels_from_a_sample_submission(tmp_path):
    builder = build_dataset(tmp_path, UNAMBIGUOUS_LAYOUTS["a competition"])
    assert not builder.find_mismatches(label_column="label")
    assert not builder.find_mismatches(labels=str(builder.root / "train.csv"))


def test_votes_and_multiple_labels_are_kept_as_metadata(tmp_path):
    rows = ["p0.jpg,r1,bee", "p0.jpg,r2,ant", "p1.jpg,r1,ant", "p2.jpg,r1,fly;ant"]
    rows += render_all("p{index}.jpg,r3,{label}")
    rows.remove("p2.jpg,r3,fly")
    builder = build_dataset(tmp_path, [FLAT_IMAGES, add_text("votes.csv", "image,annotator,label", *rows)])

    manifest = builder.read_dataset().manifest
    actual = {entry.path: (entry.label, entry.metadata) for entry in manifest.entries}
    assert actual["p0.jpg"] == ("ant", {VOTES_KEY: "ant: 2 (r2, r3); bee: 1 (r1)"})
    assert actual["p1.jpg"] == ("", {VOTES_KEY: "ant: 1 (r1); bee: 1 (r3)"})
    assert actual["p2.jpg"] == ("", {MULTI_LABEL_KEY: "ant | fly"})
    for fragment in ("differ for 2", "tied for 1 image", "labels on 1 image"):
        assert fragment in " ".join(manifest.notes)

    joined_entries = builder.read_dataset(several_labels="join").manifest.entries
    assert "ant + fly" in [entry.label for entry in joined_entries]


@pytest.mark.parametrize("format_name", ["Label Studio", "FiftyOne", "one-hot"])
def test_second_label_is_never_dropped(tmp_path, format_name):
    labels_by_path = {path: [label] for path, label in LABEL_BY_PATH.items()} | {"p0.jpg": ["ant", "bee"]}
    tasks = [
        {"data": {"image": path}, "annotations": [{"result": [{"value": {"choices": labels}}]}]}
        for path, labels in labels_by_path.items()
    ]
    class_ids_by_stem = {
        path.removesuffix(".jpg"): [CLASS_NAMES.index(label) for label in labels]
        for path, labels in labels_by_path.items()
    }
    one_hot_rows = ["p0.jpg,1,1,0", *render_all("p{index}.jpg,{one_hot}")[1:]]
    add_label_file = {
        "Label Studio": add_json("labels.json", tasks),
        "FiftyOne": add_json("labels.json", {"classes": CLASS_NAMES, "labels": class_ids_by_stem}),
        "one-hot": add_text("labels.csv", "file,ant,bee,fly", *one_hot_rows),
    }[format_name]

    builder = build_dataset(tmp_path, [FLAT_IMAGES, add_label_file])
    assert builder.find_mismatches() == {"p0.jpg": ("", "train")}
    assert builder.read_dataset().manifest.entries[0].metadata == {MULTI_LABEL_KEY: "ant | bee"}


@pytest.mark.parametrize(("high", "low"), [("0.8", "0.1"), ("0,8", "0,1"), ("80%", "10%")])
def test_probability_columns_in_any_notation_leave_only_an_incomplete_row_unlabeled(tmp_path, high, low):
    rows = [[f"p{index}.jpg", *(high if index % 3 == class_id else low for class_id in range(3))] for index in INDICES]
    rows[0][1] = "n/a"
    builder = build_dataset(tmp_path, [FLAT_IMAGES, add_text("a.csv", "file;ant;bee;fly", *map(";".join, rows))])
    assert builder.find_mismatches() == {"p0.jpg": ("", "train")}


def test_sidecars_are_decoded_like_other_label_files(tmp_path):
    builder = build_dataset(tmp_path, [FLAT_IMAGES])
    for path, label in LABEL_BY_PATH.items():
        (builder.root / path).with_suffix(".txt").write_text(f"{label}\r\n", encoding="utf-16")
    assert not builder.find_mismatches()


def test_label_studio_with_two_choice_controls_is_ambiguous(tmp_path):
    def make_task(index):
        choices = [("species", CLASS_NAMES[index % 3]), ("quality", "sharp" if index % 5 else "blurry")]
        if index % 4 == 0:
            choices.reverse()
        result = [{"from_name": control, "value": {"choices": [choice]}} for control, choice in choices]
        return {"data": {"image": f"/data/local-files/?d=p{index}.jpg"}, "annotations": [{"result": result}]}

    builder = build_dataset(tmp_path, [FLAT_IMAGES, add_json("export.json", [make_task(index) for index in INDICES])])
    with pytest.raises(AmbiguousInputError, match="Which column"):
        builder.read_dataset()
    assert not builder.find_mismatches(label_column="species")


def test_masks_are_distinguished_from_photos_by_their_pixels(tmp_path):
    builder = build_dataset(tmp_path, [CLASS_DIRECTORIES])
    mask_files = [builder.root / path for path in render_all("{label}/p{index}_mask.png")]
    for file in mask_files:
        Image.new("L", (16, 16)).save(file)
    assert not builder.find_mismatches()
    assert "as masks: 24" in " ".join(builder.read_dataset().manifest.notes)

    for seed, file in enumerate(mask_files):
        save_image(file, seed)
    assert len(builder.read_dataset().manifest.entries) == 48


def test_empty_label_column_is_not_replaced_by_another_column(tmp_path):
    builder = build_dataset(tmp_path, [FLAT_IMAGES, add_table("a.csv", "file,label,season", "p{index}.jpg,,s{parity}")])
    assert not any(entry.label for entry in builder.read_dataset().manifest.entries)
    with pytest.raises(AmbiguousInputError, match="looks like labels"):
        builder.read_dataset(labels=str(builder.root / "a.csv"))


def test_minus_one_is_reported_as_a_possible_null_label(tmp_path):
    steps = [
        add_images("p{index}.jpg", label="{class_id}"),
        add_images("q{index}.jpg", label=""),
        add_table("a.csv", "file,label", "p{index}.jpg,{class_id}\nq{index}.jpg,-1"),
    ]
    builder = build_dataset(tmp_path, steps)
    assert builder.read_dataset().manifest.suspected_null_labels == ["-1"]
    assert not builder.find_mismatches(unlabelled="-1")
