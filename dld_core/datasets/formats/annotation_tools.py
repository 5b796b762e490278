"""Read the exports of Label Studio, FiftyOne and CVAT, and the COCO format."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from dld_core.base import limits
from dld_core.base.errors import CuratorError
from dld_core.datasets.name_parsing import normalize_split_name
from dld_core.datasets.records import MULTI_LABEL_KEY, Manifest, ManifestEntry, format_multi_label_note
from dld_core.datasets.tabular.file_parsers import RawTable, build_raw_table, format_cell, read_text

LABEL_STUDIO_MODEL_VERSION = "dld-curator"  # identifies the predictions that this program exports
_LABEL_STUDIO_REGION_KEYS = {"x", "points", "rle"}
_COCO_REGION_KEYS = ("bbox", "segmentation", "keypoints", "segments_info")


def parse_tool_json(document: Any) -> RawTable | None:
    """Return the table of a Label Studio, FiftyOne or COCO document, or None for any other JSON value."""
    if isinstance(document, list) and document:
        if all(map(_is_label_studio_annotation, document)):
            return _parse_label_studio(_group_annotations_by_task(document))
        return _parse_label_studio(document) if _are_label_studio_tasks(document) else None
    if not isinstance(document, dict):
        return None
    if [key for key, value in document.items() if isinstance(value, dict)] == ["labels"]:
        return _parse_fiftyone(document)
    return _parse_coco(document) if _is_coco(document) else None


def _is_coco(document: dict[str, Any]) -> bool:
    """Return whether `document` has COCO's arrays and keys. Variants with other keys are joined as any tables are."""
    required_keys = {"images": {"id", "file_name"}, "annotations": {"image_id"}, "categories": {"id"}}
    return all(
        isinstance(document.get(name), list)
        and all(isinstance(item, dict) and keys <= item.keys() for item in document[name])
        for name, keys in required_keys.items()
    )


def _are_label_studio_tasks(items: list[Any]) -> bool:
    if not all(isinstance(item, dict) and isinstance(item.get("data"), dict) for item in items):
        return False
    keys = {key for item in items for key in item}
    has_other_annotations = any(
        "result" not in annotation for item in items[:1] for annotation in item.get("annotations") or []
    )
    return not has_other_annotations and (bool(keys & {"annotations", "predictions"}) or keys <= {"id", "data", "meta"})


def _is_label_studio_annotation(item: Any) -> bool:
    """Return whether `item` is an annotation with its task inside, as Label Studio writes to a target storage."""
    if not isinstance(item, dict) or "result" not in item or not isinstance(item.get("task"), dict):
        return False
    return isinstance(item["task"].get("data"), dict)


def _group_annotations_by_task(annotations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for annotation in annotations:
        data = annotation["task"]["data"]
        tasks.setdefault(format_cell(data), {"data": data, "annotations": []})["annotations"].append(annotation)
    return list(tasks.values())


def _parse_label_studio(tasks: list[dict[str, Any]]) -> RawTable:
    """Return a row for each annotation, with a column for each choice control. Ground truth overrides votes."""
    limits.check_limit(len(tasks), limits.MAX_ROWS, "tasks")
    data_fields = {name for task in tasks for name in task["data"]}
    label_columns: dict[str, None] = {}  # an ordered set
    known_labels: set[str] = set()
    records, has_regions = [], False
    for task in tasks:
        annotations = [item for item in task.get("annotations") or [] if not item.get("was_cancelled")]
        annotations = [item for item in annotations if item.get("ground_truth")] or annotations
        for annotation_number, annotation in enumerate(annotations or [{}], 1):
            choices_by_column: dict[str, list[str]] = defaultdict(list)
            for result in annotation.get("result") or []:
                value = result.get("value", {})
                has_regions |= not _LABEL_STUDIO_REGION_KEYS.isdisjoint(value)
                if choices := value.get("choices") or [branch[-1] for branch in value.get("taxonomy", [])]:
                    control = result.get("from_name", "choice")
                    choices_by_column[f"{control} (answer)" if control in data_fields else control] += choices
                    known_labels.update(map(format_cell, choices))
            label_columns |= dict.fromkeys(choices_by_column)
            annotator = annotation.get("completed_by") or annotation_number
            if isinstance(annotator, dict):
                annotator = annotator.get("email")
            records.append({**task["data"], "annotator": annotator, **choices_by_column})

    predictions = [item for task in tasks for item in task.get("predictions") or [] if isinstance(item, dict)]
    return build_raw_table(
        records,
        declared_label_columns=list(label_columns),
        known_labels=known_labels,
        has_regions=has_regions and not label_columns,
        is_own_export=any(item.get("model_version") == LABEL_STUDIO_MODEL_VERSION for item in predictions),
    )


def _parse_fiftyone(document: dict[str, Any]) -> RawTable:
    """Return a row for each image of a FiftyOneImageClassificationDataset."""
    classes = [format_cell(name) for name in document.get("classes") or []]

    def get_class_name(annotation: Any) -> str:
        """An annotation is a class name, a class id, or an object with either under "label"."""
        label = format_cell(annotation.get("label") if isinstance(annotation, dict) else annotation)
        class_id = label.removesuffix(".0")
        return classes[int(class_id)] if class_id.isdecimal() and int(class_id) < len(classes) else label

    records, has_regions = [], False
    for image_key, value in document["labels"].items():
        annotations = value if isinstance(value, list) else [value]
        has_regions |= any(isinstance(item, dict) and "bounding_box" in item for item in annotations)
        records.append({"file": image_key, "label": list(dict.fromkeys(map(get_class_name, annotations)))})
    return build_raw_table(
        records,
        declared_label_columns=["label"],
        declared_classes=classes,
        known_labels=set(classes),
        has_regions=has_regions,
    )


def _parse_coco(document: dict[str, Any]) -> RawTable:
    """Return a row for each image with its categories. iNaturalist and camera traps use COCO without regions."""
    category_names = {category["id"]: category.get("name", category["id"]) for category in document["categories"]}
    labels_by_image_id: dict[str, dict[str, None]] = defaultdict(dict)  # the values are ordered sets
    for annotation in document["annotations"]:
        label = category_names.get(annotation.get("category_id"), "")
        labels_by_image_id[annotation["image_id"]][label] = None
    records = [
        {"file": image["file_name"], "label": list(labels_by_image_id[image["id"]])} for image in document["images"]
    ]
    # Camera trap data sets label every image, and add boxes to a few.
    region_count = sum(any(map(annotation.get, _COCO_REGION_KEYS)) for annotation in document["annotations"])
    has_regions = region_count > len(document["annotations"]) / 2
    return build_raw_table(
        records, known_labels=set(map(format_cell, category_names.values())), has_regions=has_regions
    )


def read_cvat_xml(file: Path) -> RawTable:
    """Read the format "CVAT for images". The tags of an image are its labels, and their attributes further columns.

    If all tags have one label, the attributes hold the classes.
    """
    limits.check_limit(file.stat().st_size, limits.MAX_LABEL_FILE_BYTES, f"bytes in {file.name}")
    images = ElementTree.parse(file).findall("image")
    records, tag_labels = [], set()
    values_by_attribute: dict[str, set[str]] = defaultdict(set)
    for image in images:
        labels = [tag.get("label") for tag in image.findall("tag")]
        tag_labels.update(labels)
        attributes: dict[str, list[str]] = defaultdict(list)
        for attribute in image.findall("tag/attribute"):
            name = attribute.get("name", "")
            column = f"{name} (attribute)" if name in ("file", "label", "subset") else name
            attributes[column].append(attribute.text or "")
            values_by_attribute[column].add(attribute.text or "")
        subset = normalize_split_name(image.get("subset", ""))
        records.append({"file": image.get("name"), "label": labels, "subset": subset, **attributes})

    varying_attributes = [column for column, values in values_by_attribute.items() if len(values) > 1]
    return build_raw_table(
        records,
        declared_label_columns=varying_attributes if len(tag_labels) == 1 else [],
        has_regions=any(len(image) for image in images) and not tag_labels,
    )


def read_cvat_imagenet(directory: Path) -> Manifest:
    """Read CVAT's ImageNet text format: synsets.txt, and a file of `path class_id` lines for each subset."""
    synset_file = directory / "synsets.txt"
    classes = read_stripped_lines(synset_file)
    text_files = sorted(directory.glob("[!.]*.txt"))
    subset_files = [file for file in text_files if file.stem.lower() not in ("synsets", "readme", "license")]
    entries = []
    for file in subset_files:
        entries += read_class_id_lines(file, classes, normalize_split_name(file.stem))
    multi_labels = {entry.path: entry.metadata[MULTI_LABEL_KEY] for entry in entries if entry.metadata}
    notes = [format_multi_label_note(multi_labels)] if multi_labels else []
    return Manifest("CVAT ImageNet", entries, classes, notes, input_files=[synset_file, *subset_files])


def read_class_id_lines(file: Path, classes: list[str] | None, split: str = "") -> list[ManifestEntry]:
    """Read lines of `path class_id`. A line with no id, or with several, is unlabeled.

    The ids index `classes`. If that is None, they are the labels themselves.
    """
    lines = read_text(file).splitlines()
    limits.check_limit(len(lines), limits.MAX_ROWS, "rows")
    entries = []
    for line_number, line in enumerate(lines, 1):
        match = re.fullmatch(r"\s*(?P<path>\S.*?)(?P<class_ids>(?:\s+\d+)*)\s*", line)
        if not match:
            continue
        location = f"line {line_number} of {file.name}"
        labels = match["class_ids"].split()
        if classes is not None:
            if unknown_ids := [class_id for class_id in labels if int(class_id) >= len(classes)]:
                raise CuratorError(
                    f"Class {unknown_ids[0]} in {location} is not among the {len(classes)} that are named."
                )
            labels = [classes[int(class_id)] for class_id in labels]

        path = re.sub(r'^"(.*)"', r"\1", match["path"])  # CVAT writes `"my cat".jpg`
        entry = ManifestEntry(path, split=split, source_location=location)
        if len(labels) == 1:
            entry.label = labels[0]
        elif labels:
            entry.metadata = {MULTI_LABEL_KEY: " | ".join(labels)}
        entries.append(entry)
    return entries


def read_stripped_lines(file: Path) -> list[str]:
    """Return the lines of `file` without surrounding whitespace. Inner blank lines stay, so indexes hold."""
    return [line.strip() for line in read_text(file).strip().splitlines()]
