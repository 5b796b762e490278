"""Layouts of annotation tools and public data sets that nest their labels or spread them over several tables.

No reader is specific to these formats. The dictionaries have the form of those in `layout_cases`.
"""

import json

import numpy as np
import pandas as pd
import scipy.io
from PIL import Image

from tests.support.helpers import save_image
from tests.support.layouts import (
    CLASS_DIRECTORIES,
    CLASS_NAMES,
    FIRST_INDICES,
    FLAT_IMAGES,
    INDICES,
    LAST_INDICES,
    add_images,
    add_json,
    add_table,
    add_text,
    render,
    render_all,
)


def render_value(template, index):
    """Apply `render` to every string in a JSON value."""
    if isinstance(template, dict):
        return {render(key, index): render_value(value, index) for key, value in template.items()}
    if isinstance(template, list):
        return [render_value(item, index) for item in template]
    return render(template, index) if isinstance(template, str) else template


def render_records(template, indices=INDICES):
    return [render_value(template, index) for index in indices]


def add_json_lines(path, *record_lists):
    return add_text(path, *(json.dumps(record) for records in record_lists for record in records))


def add_json_files(path_template, template, indices=INDICES):
    """Return a step that writes one JSON document for each index."""

    def write_files(builder):
        for index in indices:
            builder.write_lines(render(path_template, index), json.dumps(render_value(template, index)))

    return write_files


def add_mat(path, **variables):
    return lambda builder: scipy.io.savemat(builder.root / path, variables)


def add_masks(photo_template, mask_template):
    """Return a step that gives the photos real pixels, and writes a binary mask for each."""

    def write_masks(builder):
        mask = Image.new("L", (32, 32))
        mask.paste(255, (4, 4, 20, 20))
        for index in INDICES:
            save_image(builder.root / render(photo_template, index), index)
            mask.save(builder.root / render(mask_template, index))

    return write_masks


def write_relational_workbook(builder):
    with pd.ExcelWriter(builder.root / "survey.xlsx") as workbook:
        photos = render_records({"Specimen": "S-{shuffled}", "Photo": "p{index}.jpg"})
        pd.DataFrame(photos).to_excel(workbook, sheet_name="Photos", index=False)
        specimens = render_records({"Specimen": "S-{shuffled}", "Species": "{label}"})
        pd.DataFrame(specimens[::-1]).to_excel(workbook, sheet_name="Specimens", index=False)


def make_vertex_record(split):
    return {
        "imageGcsUri": "gs://bucket/p{index}.jpg",
        "classificationAnnotations": [
            {
                "displayName": "{label}",
                "annotationResourceLabels": {"aiplatform.googleapis.com/annotation_set_name": "7"},
            }
        ],
        "dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": split},
    }


def make_fiftyone_sample(split):
    return {
        "_id": {"$oid": "aa{index}"},
        "filepath": "p{index}.jpg",
        "tags": [split],
        "metadata": {"_cls": "ImageMetadata", "width": "64{parity}", "mime_type": "image/jpeg"},
        "ground_truth": {"_id": {"$oid": "bb{index}"}, "_cls": "Classification", "tags": [], "label": "{label}"},
        "predictions": {"_cls": "Classification", "label": "{wrong_label}", "confidence": "0.{index}1"},
    }


def make_labelbox_row(**answers):
    label = {
        "label_kind": "Default",
        "id": "cl{index}",
        "label_details": {"created_at": "2024-05-01T10:{index}", "created_by": "rater{parity}@example.com"},
        "performance_details": {"seconds_to_create": "{half}4", "skipped": False},
        "annotations": {
            "objects": [],
            "classifications": [
                {
                    "feature_id": "f{index}",
                    "name": name,
                    "value": name.lower(),
                    "radio_answer": {"name": answer, "value": answer},
                }
                for name, answer in answers.items()
            ],
        },
    }
    return {
        "data_row": {"id": "dr{index}", "external_id": "p{index}.jpg", "row_data": "https://example.com/x{index}"},
        "media_attributes": {"height": "48{half}", "mime_type": "image/jpeg"},
        "projects": {"clproject": {"name": "Insects", "labels": [label]}},
    }


def make_label_studio_annotation(choice, **fields):
    result = {"from_name": "choice", "to_name": "image", "type": "choices", "value": {"choices": [choice]}}
    return {"result": [result], "completed_by": {"id": 1, "email": "rater@example.com"}, **fields}


TRAIN_AND_TEST_IMAGES = [
    add_images("p{index}.jpg", indices=FIRST_INDICES),
    add_images("p{index}.jpg", "test", indices=LAST_INDICES),
]
SAGEMAKER_RECORD = {
    "source-ref": "s3://bucket/p{index}.jpg",
    "job": "{class_id}",
    "job-metadata": {"class-name": "{label}", "confidence": "0.9{parity}", "type": "groundtruth/image-classification"},
}
VIA_RECORDS = {
    f"p{index}.jpg{1000 + index}": render_value(
        {"filename": "p{index}.jpg", "size": "{index}", "regions": [], "file_attributes": {"insect": "{label}"}}, index
    )
    for index in INDICES
}
CATEGORIES = [{"id": class_id, "name": name} for class_id, name in enumerate(CLASS_NAMES)]
MEDIA_TABLE = add_table("media.csv", "mediaID,deploymentID,filePath", "m{shuffled}x,d{half},p{index}.jpg")

UNAMBIGUOUS_EXPORTS = {
    # Nested JSON
    "Vertex AI": [
        *TRAIN_AND_TEST_IMAGES,
        add_json_lines(
            "data-00001-of-00001.jsonl",
            render_records(make_vertex_record("training"), FIRST_INDICES),
            render_records(make_vertex_record("test"), LAST_INDICES),
        ),
    ],
    "a FiftyOne data set with predictions": [
        *TRAIN_AND_TEST_IMAGES,
        add_json(
            "samples.json",
            {
                "samples": render_records(make_fiftyone_sample("train"), FIRST_INDICES)
                + render_records(make_fiftyone_sample("test"), LAST_INDICES)
            },
        ),
    ],
    "a SageMaker manifest": [FLAT_IMAGES, add_json_lines("output.manifest", render_records(SAGEMAKER_RECORD))],
    "JSON Lines in a text file": [FLAT_IMAGES, add_json_lines("labels.txt", render_records(SAGEMAKER_RECORD))],
    "JSON Lines without a suffix": [FLAT_IMAGES, add_json_lines("export", render_records(SAGEMAKER_RECORD))],
    "Labelbox": [FLAT_IMAGES, add_json_lines("export.ndjson", render_records(make_labelbox_row(Insekt="{label}")))],
    "a VIA export": [FLAT_IMAGES, add_json("via_export.json", VIA_RECORDS)],
    "a VIA project": [
        FLAT_IMAGES,
        add_json(
            "via_project.json",
            {
                "_via_settings": {"project": {"name": "insects"}},
                "_via_img_metadata": VIA_RECORDS,
                "_via_image_id_list": list(VIA_RECORDS),
            },
        ),
    ],
    "records inside an envelope": [
        FLAT_IMAGES,
        add_json(
            "response.json",
            {
                "meta": {"page": 1},
                "result": {
                    "items": render_records(
                        {"file": {"name": "p{index}.jpg"}, "category": {"id": "{class_id}", "name": "{label}"}}
                    )
                },
            },
        ),
    ],
    "records with a data object": [
        FLAT_IMAGES,
        add_json("a.json", render_records({"data": {"uri": "p{index}.jpg"}, "label": "{label}"})),
    ],
    "nested votes": [
        FLAT_IMAGES,
        add_json(
            "a.json",
            render_records(
                {
                    "image": "p{index}.jpg",
                    "judgments": [
                        {"worker_id": "w1", "label": "{wrong_label}"},
                        {"worker_id": "w2", "label": "{label}"},
                        {"worker_id": "w3", "label": "{label}"},
                    ],
                }
            ),
        ),
    ],
    "an image label beside nested boxes": [
        FLAT_IMAGES,
        add_json_lines(
            "metadata.jsonl",
            render_records(
                {
                    "file_name": "p{index}.jpg",
                    "class": "{label}",
                    "objects": [{"label": "leg{parity}", "bbox": [1, 2, 3, 4]}],
                }
            ),
        ),
    ],
    "nested Parquet": [
        FLAT_IMAGES,
        lambda builder: pd.DataFrame(
            render_records({"file": "p{index}.jpg", "annotation": {"label": "{label}", "id": "a{index}"}})
        ).to_parquet(builder.root / "a.parquet"),
    ],
    "tag ids beside tag names": [
        FLAT_IMAGES,
        add_json(
            "images.json",
            render_records({"uri": "p{index}.jpg", "tags": [{"tagId": "t{class_id}", "tagName": "{label}"}]}),
        ),
    ],
    "JSON objects in CSV cells": [
        FLAT_IMAGES,
        add_table(
            "via.csv", "filename,file_size,file_attributes", 'p{index}.jpg,{index}1,"{{""insect"":""{label}""}}"'
        ),
    ],
    # One JSON file for each annotation
    "JSON files without a suffix, named after their images": [
        FLAT_IMAGES,
        add_json_files("Descriptions/p{index}", {"name": "p{index}", "meta": {"clinical": {"diagnosis": "{label}"}}}),
    ],
    "Label Studio's target storage": [
        FLAT_IMAGES,
        add_json_files(
            "target/1{shuffled}",
            make_label_studio_annotation("{label}", task={"data": {"image": "s3://bucket/p{index}.jpg"}}),
        ),
    ],
    "task files whose numbers equal other images' stems": [
        add_images("images/{index}.jpg"),
        add_json_files(
            "tasks/{shuffled}.json",
            {"data": {"image": "{index}.jpg"}, "annotations": [make_label_studio_annotation("{label}")]},
        ),
    ],
    "Darwin": [
        FLAT_IMAGES,
        add_json_files(
            "releases/p{index}.json",
            {
                "version": "2.0",
                "item": {"name": "p{index}.jpg", "path": "/"},
                "annotations": [{"id": "u{index}", "name": "{label}", "slot_names": ["0"], "tag": {}}],
            },
        ),
    ],
    "Supervisely": [
        add_images("train/img/{index}.jpg"),
        add_images("test/img/{index}.jpg", "test", "{wrong_label}"),
        add_json_files("train/ann/{index}.jpg.json", {"tags": [{"name": "{label}", "value": None}], "objects": []}),
        add_json_files(
            "test/ann/{index}.jpg.json", {"tags": [{"name": "{wrong_label}", "value": None}], "objects": []}
        ),
    ],
    "LabelMe flags": [
        FLAT_IMAGES,
        *(
            add_json_files(
                "p{index}.json",
                {"flags": {name: name == label for name in CLASS_NAMES}, "shapes": [], "imagePath": "p{index}.jpg"},
                range(class_id, 24, 3),
            )
            for class_id, label in enumerate(CLASS_NAMES)
        ),
    ],
    "class directories with a JSON file of metadata for each image": [
        CLASS_DIRECTORIES,
        add_json_files("{label}/p{index}.json", {"title": "p{index}.jpg", "photoTakenTime": {"timestamp": "{index}"}}),
    ],
    # Tools with a reader of their own
    "a CVAT tag with an attribute": [
        FLAT_IMAGES,
        add_text(
            "annotations.xml",
            "<annotations>",
            *render_all(
                '<image name="p{index}.jpg"><tag label="insect">'
                '<attribute name="kind">{label}</attribute></tag></image>'
            ),
            "</annotations>",
        ),
    ],
    "Label Studio's ground truth": [
        FLAT_IMAGES,
        add_json(
            "export.json",
            render_records(
                {
                    "data": {"image": "p{index}.jpg"},
                    "annotations": [
                        *[make_label_studio_annotation("{wrong_label}", ground_truth=False)] * 2,
                        make_label_studio_annotation("{label}", ground_truth=True),
                    ],
                }
            ),
        ),
    ],
    "COCO with a few boxes": [
        FLAT_IMAGES,
        add_json(
            "cct.json",
            {
                "images": render_records({"id": "i{index}", "file_name": "p{index}.jpg"}),
                "annotations": render_records({"image_id": "i{index}", "category_id": "{class_id}"}, range(3, 24))
                + render_records({"image_id": "i{index}", "category_id": "{class_id}", "bbox": [1, 1, 5, 5]}, range(3)),
                "categories": CATEGORIES,
            },
        ),
    ],
    # Joins
    "Camtrap DP": [
        FLAT_IMAGES,
        MEDIA_TABLE,
        add_table("deployments.csv", "deploymentID,habitat,baitUse", "d{index},forest{index},none", range(2)),
        add_table(
            "observations.csv",
            "observationID,deploymentID,mediaID,observationType,scientificName",
            "o{index},d{half},m{shuffled}x,animal,{label}",
        ),
    ],
    "a diagnosis for each patient id": [
        FLAT_IMAGES,
        add_table("images.csv", "file,patient_id", "p{index}.jpg,P{class_id}{half}"),
        add_table(
            "clinical.csv", "Patient ID,age,diagnosis", "P{class_id}{half},{index},{label}", [0, 1, 2, 12, 13, 14]
        ),
    ],
    "a foreign key whose numbers equal other images' stems": [
        add_images("{index}.jpg"),
        add_table("images.csv", "id,file", "{shuffled},{index}.jpg"),
        add_table("labels.csv", "image_id,label", "{shuffled},{label}"),
    ],
    "a foreign key beside a primary key": [
        FLAT_IMAGES,
        add_table("photos.csv", "id,file", "{index},p{index}.jpg"),
        add_table("findings.csv", "id,photo_id,species", "{shuffled},{index},{label}"),
    ],
    "splits in a joined table": [
        *TRAIN_AND_TEST_IMAGES,
        add_table("images.csv", "file,study_id,label", "p{index}.jpg,s{index},{label}"),
        add_text(
            "studies.csv",
            "study_id,split",
            *render_all("s{index},train", FIRST_INDICES),
            *render_all("s{index},test", LAST_INDICES),
        ),
    ],
    "keys with different headings": [
        FLAT_IMAGES,
        add_table("a.csv", "file,barcode", "p{index}.jpg,K{shuffled}z"),
        add_table("b.csv", "sample,diagnosis", "K{shuffled}z,{label}"),
    ],
    "COCO with other keys": [
        FLAT_IMAGES,
        add_json(
            "metadata.json",
            {
                "images": render_records({"image_id": "x{index}", "file_name": "p{index}.jpg"}),
                "annotations": render_records({"image_id": "x{index}", "category_id": "{class_id}"}),
                "categories": render_records({"category_id": "{class_id}", "name": "{label}"}, range(3)),
            },
        ),
    ],
    "a joined table with two header rows": [
        FLAT_IMAGES,
        MEDIA_TABLE,
        add_table("b.csv", "Details,,Values\nmediaID,species,count", "m{shuffled}x,{label},1"),
    ],
    "joined worksheets": [FLAT_IMAGES, write_relational_workbook],
    "joined arrays in one document": [
        FLAT_IMAGES,
        add_json(
            "database.json",
            {
                "photos": render_records({"id": "{shuffled}", "path": "p{index}.jpg"}),
                "assignments": render_records({"id": "{index}", "photoId": "{shuffled}", "classId": "{class_id}"}),
                "classes": CATEGORIES,
            },
        ),
    ],
    "Datumaro": [
        add_images("images/default/p{index}.jpg"),
        add_json(
            "annotations/default.json",
            {
                "info": {},
                "categories": {"label": {"labels": [{"name": name, "parent": ""} for name in CLASS_NAMES]}},
                "items": render_records(
                    {
                        "id": "p{index}",
                        "annotations": [{"id": 0, "type": "label", "group": 0, "label_id": "{class_id}"}],
                        "image": {"path": "p{index}.jpg", "size": [32, 32]},
                    }
                ),
            },
        ),
    ],
    "class ids stay beside a file of class names": [
        add_images("p{index}.jpg", label="{class_id}"),
        add_table("train.csv", "file,class_id", "p{index}.jpg,{class_id}"),
        add_table("classes.csv", "class_id,label,category", "{class_id},{label},group{parity}", range(3)),
    ],
    "a list of classes is not joined by row number": [
        CLASS_DIRECTORIES,
        add_table("files.csv", "id,file", "{index},p{index}.jpg"),
        add_table("classes.csv", "id,label", "{class_id},{wrong_label}", range(3)),
    ],
    # Other encodings of labels and splits
    "Kaggle's ImageNet": [
        add_images("Data/train/n0{class_id}/n0{class_id}_{index}.JPEG", label="n0{class_id}"),
        add_images("Data/val/val_{index}.JPEG", "val", "n0{class_id}"),
        add_images("Data/test/test_{index}.JPEG", "test", ""),
        add_table(
            "LOC_val_solution.csv",
            "ImageId,PredictionString",
            "val_{index},n0{class_id} 1 2 {index} 4 n0{class_id} 5 6 7 8 ",
        ),
        add_table("LOC_sample_submission.csv", "ImageId,PredictionString", "test_{index},n0{parity} 1 1 2 2"),
    ],
    "Flowers-102": [
        add_images("jpg/image_{index:05d}.jpg", label="{class_id}", indices=range(1, 13)),
        add_images("jpg/image_{index:05d}.jpg", "val", "{class_id}", range(13, 19)),
        add_images("jpg/image_{index:05d}.jpg", "test", "{class_id}", range(19, 25)),
        add_mat("imagelabels.mat", labels=np.arange(1, 25, dtype=np.uint8) % 3),
        add_mat("setid.mat", trnid=np.arange(1, 13), valid=np.arange(13, 19), tstid=np.arange(19, 25)),
    ],
    "a MATLAB struct array": [
        FLAT_IMAGES,
        add_mat(
            "annos.mat",
            annotations=np.array(
                [(f"p{index}.jpg", CLASS_NAMES[index % 3]) for index in INDICES], [("fname", object), ("class", object)]
            ),
        ),
    ],
    "a label vector for numbered images": [
        add_images("{index}.png", label="{class_id}"),
        lambda builder: np.save(builder.root / "labels.npy", np.arange(24) % 3),
    ],
    "a split with a name of its own": [
        *TRAIN_AND_TEST_IMAGES,
        add_text(
            "a.csv",
            "file,label,split",
            *render_all("p{index}.jpg,{label},train", FIRST_INDICES),
            *render_all("p{index}.jpg,{label},ood", LAST_INDICES),
        ),
    ],
    "a class id and its name without a header": [
        FLAT_IMAGES,
        add_table("a.csv", "", "p{index}.jpg,{class_id},{label}"),
    ],
    # Masks
    "masks with the photos' stems": [CLASS_DIRECTORIES, add_masks("{label}/p{index}.jpg", "{label}/p{index}.png")],
    "masks with an arbitrary ending": [
        CLASS_DIRECTORIES,
        add_masks("{label}/p{index}.jpg", "{label}/p{index}_lesion.bmp"),
    ],
    "masks with a prefix": [
        add_images("{label}/image_{index}.png"),
        add_masks("{label}/image_{index}.png", "{label}/mask_{index}.png"),
    ],
}

GROCERY_IMAGES = [
    add_images("Fruit/Apple/Gala/{index}.jpg", label="Gala"),
    add_images("Fruit/Apple/Red/{index}.jpg", label="Apple/Red"),
    add_images("Fruit/Kiwi/{index}.jpg", label="Kiwi"),
    add_images("Vegetables/Leek/{index}.jpg", label="Leek"),
    add_images("Vegetables/Pepper/Green/{index}.jpg", label="Green"),
    add_images("Vegetables/Pepper/Red/{index}.jpg", label="Pepper/Red"),
]

AMBIGUOUS_EXPORTS = {
    "Labelbox with two questions": [
        FLAT_IMAGES,
        add_json_lines("export.ndjson", render_records(make_labelbox_row(Insekt="{label}", Wetter="w{half}"))),
    ],
    "a nested column against class directories": [
        CLASS_DIRECTORIES,
        add_json("exif.json", render_records({"SourceFile": "p{index}.jpg", "EXIF": {"ExposureClass": "c{half}"}})),
    ],
    "a joined column against class directories": [
        CLASS_DIRECTORIES,
        add_table("a.csv", "file,camera_id", "p{index}.jpg,c{half}"),
        add_table("cameras.csv", "camera_id,category", "c{index},k{index}", range(2)),
    ],
    "a joined attribute against file names": [
        add_images("{label}_{index}.jpg"),
        add_table("a.csv", "file,date", "{label}_{index}.jpg,d{half}"),
        add_table("weather.csv", "date,sky", "d{index},s{index}", range(2)),
    ],
    "taxonomic ranks": [
        add_images("p{index}.jpg", label="{label}{half}"),
        add_table("images.csv", "filename,class,species", "p{index}.jpg,order{half},{label}{half}"),
    ],
    "a grade and a text column without a header": [
        add_images("p{index}.jpg", label="{class_id}"),
        add_table("a.csv", "", "p{index}.jpg,{class_id},eye{parity}"),
    ],
    "classes at uneven depth": GROCERY_IMAGES,
    "classes at uneven depth under one directory": [
        GROCERY_IMAGES[0],
        add_images("Fruit/Apple/Fuji/{index}.jpg", label="Fuji"),
        GROCERY_IMAGES[2],
    ],
}

REJECTED_EXPORTS = {
    "nested boxes": (
        "detection",
        [
            FLAT_IMAGES,
            add_json(
                "createml.json",
                render_records(
                    {
                        "image": "p{index}.jpg",
                        "annotations": [{"label": "{label}", "coordinates": {"x": "{index}", "y": 2}}],
                    }
                ),
            ),
        ],
    ),
    "boxes in a joined table": (
        "detection",
        [FLAT_IMAGES, MEDIA_TABLE, add_table("boxes.csv", "mediaID,label,xmin,ymin", "m{shuffled}x,{label},1,2")],
    ),
    "LabelMe shapes": (
        "detection",
        [
            FLAT_IMAGES,
            add_json_files(
                "p{index}.json", {"shapes": [{"label": "{label}", "points": [[1, 2]]}], "imagePath": "p{index}.jpg"}
            ),
        ],
    ),
    "a label vector for images without an order": (
        "save it as CSV",
        [add_images("{shuffled}x{index}.jpg"), add_mat("labels.mat", labels=np.arange(24) % 3)],
    ),
}
