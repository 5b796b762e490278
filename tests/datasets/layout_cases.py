"""Data set layouts by name. Each is a list of steps for `tests.support.layouts.build_dataset`."""

import re

import pandas as pd

from tests.support.layouts import (
    CLASS_DIRECTORIES,
    CLASS_NAMES,
    FIRST_INDICES,
    FLAT_IMAGES,
    INDICES,
    LABEL_BY_PATH,
    LAST_INDICES,
    add_images,
    add_json,
    add_sidecars,
    add_table,
    add_test_images,
    add_text,
    render_all,
)

PATHS_BY_LABEL = {name: [path for path, label in LABEL_BY_PATH.items() if label == name] for name in CLASS_NAMES}
COCO_DOCUMENT = {
    "images": [{"id": index, "file_name": f"p{index}.jpg"} for index in INDICES],
    "annotations": [{"image_id": index, "category_id": index % 3} for index in INDICES],
    "categories": [{"id": class_id, "name": name} for class_id, name in enumerate(CLASS_NAMES)],
}


def write_split_workbook(builder):
    with pd.ExcelWriter(builder.root / "labels.xlsx") as workbook:
        for title, indices in (("Training", FIRST_INDICES), ("Test", LAST_INDICES)):
            table = pd.DataFrame({"File": render_all("p{index}.jpg", indices), "Class": render_all("{label}", indices)})
            table.to_excel(workbook, sheet_name=title)


UNAMBIGUOUS_LAYOUTS = {
    # Directories
    "doubled splits": [
        add_images("seg_train/seg_train/{label}/{index}.jpg"),
        add_images("seg_test/seg_test/{label}/{index}.jpg", "test"),
    ],
    "splits with numbers": [
        add_images("1. Training Set/{label}/{index}.jpg"),
        add_images("2. Validation-Data/{label}/{index}.jpg", "val"),
    ],
    "concatenated split names": [
        add_images("trainset/{label}/{index}.jpg"),
        add_images("TestImages/{label}/{index}.jpg", "test"),
    ],
    "splits in Spanish": [
        add_images("entrenamiento/{label}/{index}.jpg"),
        add_images("prueba/{label}/{index}.jpg", "test"),
    ],
    "splits within classes": [add_images("{label}/train/{index}.jpg"), add_images("{label}/test/{index}.jpg", "test")],
    "split and class in one name": [
        add_images("train_{label}/{index}.jpg"),
        add_images("test_{label}/{index}.jpg", "test"),
    ],
    "a test directory beside classes": [CLASS_DIRECTORIES, add_test_images("test/{index}.jpg")],
    "a dummy class around test images": [
        add_images("train/{label}/{index}.jpg"),
        add_test_images("test/unknown/{index}.jpg"),
    ],
    "a split with one class": [
        add_images("train/{label}/images/{index}.jpg"),
        add_images("val/ant/images/{index}.jpg", "val", "ant"),
    ],
    "more images beside splits": [
        add_images("train/{label}/{index}.jpg"),
        add_images("extra/{label}/{index}.jpg"),
        add_test_images("test/{index}.jpg"),
    ],
    "classes named like splits": [
        add_images("train_station/{index}.jpg", label="train_station"),
        add_images("test_tube/{index}.jpg", label="test_tube"),
        add_images("valid/{index}.jpg", label="valid"),
        CLASS_DIRECTORIES,
    ],
    "a class called train in each split": [
        add_images("train/train/{index}.jpg", label="train"),
        add_images("train/bus/{index}.jpg", label="bus"),
        add_images("test/train/{index}.jpg", "test", "train"),
        add_images("test/bus/{index}.jpg", "test", "bus"),
    ],
    "batches of class directories": [add_images("batch {half}/{label}/{index}.jpg")],
    "dates above classes": [add_images("2024-05-1{parity}/{label}/{index}.jpg")],
    "patients within classes": [add_images("{label}/patient_{parity}/{index}.jpg")],
    "a wrapper with a cover image": [
        add_images("photos/{label}/{index}.jpg"),
        add_images("photos/Unlabelled/{index}.jpg", label=""),
        add_images("cover.png", label=""),
    ],
    "a wrapper beside figures": [add_images("Insects v2/{label}/{index}.jpg"), add_images("docs/figure.png", label="")],
    "photos as a class": [
        add_images("photos/{index}.jpg", label="photos"),
        add_images("drawings/{index}.jpg", label="drawings"),
    ],
    "one image in each directory": [
        add_images("case{index}/image.png"),
        add_table("l.csv", "image,label", "/mnt/x/case{index}/image.png,{label}"),
    ],
    "numbered classes with a list of names": [
        add_images("{class_id}/{index}.jpg", label="{class_id}"),
        add_table("classes.csv", "id,label", "{class_id},{label}", range(3)),
    ],
    "a list of classes that looks like ids": [
        add_images("{label}/{index}.jpg"),
        add_table("classes.txt", "", "{class_id} {label}", range(3)),
    ],
    "class directories with credits": [
        CLASS_DIRECTORIES,
        add_table("credits.csv", "file,photographer,license", "p{index}.jpg,x{parity},by"),
    ],
    "class directories with captions": [
        CLASS_DIRECTORIES,
        add_table("metadata.csv", "file_name,text", "{label}/p{index}.jpg,photo {index}"),
    ],
    "an imagefolder whose metadata corrects it": [
        add_images("{wrong_label}/p{index}.jpg"),
        add_table("metadata.csv", "file_name,label", "{wrong_label}/p{index}.jpg,{label}"),
    ],
    "a class of masks beside test images": [
        add_images("mask/{index}.jpg", label="mask"),
        add_images("bare/{index}.jpg", label="bare"),
        add_test_images("test_images/{index}.jpg"),
    ],
    "class directories with their numbers": [
        CLASS_DIRECTORIES,
        add_table("index.csv", "path,label", "{label}/p{index}.jpg,{class_id}"),
    ],
    "class directories with predictions": [
        CLASS_DIRECTORIES,
        add_table("predictions.csv", "path,label", "p{index}.jpg,{wrong_label}"),
    ],
    "class directories against old names": [add_images("{label}/{wrong_label}.{index}.jpg")],
    "class directories with boxes": [CLASS_DIRECTORIES, add_sidecars("{label}/p{index}.txt", "0 0.5 0.5 0.2 0.2")],
    "class directories with masks": [
        add_images("{label}/images/p{index}.jpg"),
        add_sidecars("{label}/masks/p{index}.png", ""),
    ],
    "face masks are classes": [
        add_images("mask/{index}.jpg", label="mask"),
        add_images("bare/{index}.jpg", label="bare"),
    ],
    # File names
    "labels in names": [add_images("train/{label}.{index}.jpg"), add_test_images("test1/{index}.jpg")],
    "names of several words": [add_images("images/Great_{label}_{index}.jpg", label="Great_{label}")],
    "names numbered by Windows": [add_images("{label} ({index}).jpg")],
    "names with the label last": [add_images("IMG_{index:04d}_{label}.jpg")],
    "names without a separator": [add_images("{label}{index}.jpg")],
    "digits in names": [
        add_images("training/{class_id}_{index}.png", label="{class_id}"),
        add_images("testing/{class_id}_{index}.png", "test", "{class_id}"),
    ],
    "a digit last in names": [add_images("{index:05d}_{class_id}.png", label="{class_id}")],
    "splits in names": [add_images("train_{label}_{index}.jpg"), add_images("test_{label}_{index}.jpg", "test")],
    "test labels in names": [add_images("train/{label}/{index}.jpg"), add_images("test/{label}_{index}.jpg", "test")],
    "cameras are no classes": [add_images("IMG_{index}.jpg", label=""), add_images("DSC{index:05d}.jpg", label="")],
    # One table
    "a pandas index": [
        add_images("{shuffled}.jpg"),
        add_table("l.csv", ",img,label", "{index},{shuffled}.jpg,{label}"),
    ],
    "an index beside ids": [
        add_images("{shuffled}.jpg"),
        add_table("l.csv", "Unnamed: 0,id,label", "{index},{shuffled},{label}"),
    ],
    "an id beside image ids": [
        add_images("{shuffled}.jpg"),
        add_table("l.csv", "id,image_id,label", "{index},{shuffled},{label}"),
    ],
    "an id beside file names": [
        add_images("{shuffled}.jpg"),
        add_table("l.csv", "id,Bild,label", "{index},{shuffled}.jpg,{label}"),
    ],
    "an id beside URLs": [
        add_images("{index}.jpg"),
        add_table("l.csv", "id,url,label", "{index},https://x.org/z{index}.jpg,{label}"),
    ],
    "ids without their zeros": [add_images("{index:05d}.png"), add_table("l.csv", "id,label", "{index},{label}")],
    "paths of another machine": [
        add_images("images/p{index}.png"),
        add_table("l.csv", "path,label", "/content/raw/p{index}.jpg,{label}"),
    ],
    "a diagnosis among metadata": [
        add_images("part_{half}/s{index}.jpg"),
        add_table(
            "metadata.csv",
            "lesion_id,image_id,dx,dx_type,age,sex",
            "L{index},s{index},{label},t{parity},{shuffled}.5,m{parity}",
        ),
    ],
    "a table against location directories": [
        add_images("town{parity}/p{index}.jpg"),
        add_table("a.csv", "file,species", "p{index}.jpg,{label}"),
    ],
    "a label beside its number": [
        FLAT_IMAGES,
        add_table("a.csv", "file,class_id,class_name", "p{index}.jpg,{class_id},{label}"),
    ],
    "a label beside a prediction": [
        FLAT_IMAGES,
        add_table("a.csv", "file,predicted_class,true_class", "p{index}.jpg,{wrong_label},{label}"),
    ],
    "a directory in a column": [
        add_images("day0/{index}.jpg"),
        add_images("day1/{index}.jpg", label="{wrong_label}"),
        add_table("a.csv", "dir,file,label", "day0,{index}.jpg,{label}\nday1,{index}.jpg,{wrong_label}"),
    ],
    "a row for each patient": [
        add_images("P{class_id}{half}/{index}.png"),
        add_table("patients.csv", "patient,diagnosis", "P{class_id}{half},{label}", [0, 1, 2, 12, 13, 14]),
    ],
    "the label first": [FLAT_IMAGES, add_table("list.txt", "", "{label} p{index}.jpg")],
    "labels with spaces": [
        add_images("my p{index}.jpg", label="fruit {label}"),
        add_table("list.txt", "", "my p{index}.jpg fruit {label}"),
    ],
    "labels with commas": [
        add_images("p{index}.jpg", label="{label}, wild"),
        add_table("list.txt", "", "p{index}.jpg {label}, wild"),
    ],
    "one-hot with a flag": [FLAT_IMAGES, add_table("a.csv", "image,ant,bee,fly,blurry", "p{index},{one_hot},{parity}")],
    "one-hot with decimal points": [FLAT_IMAGES, add_table("a.csv", "image,ant,bee,fly", "p{index},{one_hot}.0")],
    "annotators in rows": [
        FLAT_IMAGES,
        add_table(
            "votes.csv",
            "image,worker,label",
            "p{index}.jpg,a,{wrong_label}\np{index}.jpg,b,{label}\np{index}.jpg,c,{label}",
        ),
    ],
    "annotators in columns": [
        FLAT_IMAGES,
        add_table("votes.csv", "image,rater_1,rater_2,rater_3", "p{index}.jpg,{wrong_label},{label},{label}"),
    ],
    "annotators by name": [
        FLAT_IMAGES,
        add_text(
            "v.csv",
            "image,kim,lee,max",
            *render_all("p{index}.jpg,{label},{label},{label}")[:12],
            *render_all("p{index}.jpg,{wrong_label},{label},{label}")[12:],
        ),
    ],
    "Label Studio's CSV": [
        FLAT_IMAGES,
        add_table(
            "e.csv",
            "annotation_id,annotator,choice,id,image",
            "{index},1,{label},{index},/data/upload/3/0a1b2c3d-p{index}.jpg",
        ),
    ],
    "JSON by image": [FLAT_IMAGES, add_json("labels.json", LABEL_BY_PATH)],
    "JSON by class": [FLAT_IMAGES, add_json("labels.json", PATHS_BY_LABEL)],
    "JSON of objects": [
        FLAT_IMAGES,
        add_json("a.json", {path: {"label": label, "width": 9} for path, label in LABEL_BY_PATH.items()}),
    ],
    "JSON of pairs": [FLAT_IMAGES, add_json("dataset.json", {"labels": list(LABEL_BY_PATH.items())})],
    "JSON from pandas": [
        FLAT_IMAGES,
        add_text("a.json", pd.DataFrame(LABEL_BY_PATH.items(), columns=["file", "label"]).to_json()),
    ],
    "JSON under a key": [
        FLAT_IMAGES,
        add_json(
            "a.json", {"v": 1, "items": [{"image": path, "class": label} for path, label in LABEL_BY_PATH.items()]}
        ),
    ],
    "COCO without boxes": [FLAT_IMAGES, add_json("annotations.json", COCO_DOCUMENT)],
    "CVAT's XML": [
        FLAT_IMAGES,
        add_text(
            "annotations.xml",
            "<annotations>",
            *render_all('<image name="p{index}.jpg"><tag label="{label}"/></image>'),
            "</annotations>",
        ),
    ],
    "a label beside each image": [FLAT_IMAGES, add_sidecars("p{index}.cls", "{label}")],
    "a JSON file for each image": [FLAT_IMAGES, add_sidecars("meta/p{index}.json", '{{"label": "{label}"}}')],
    "a list for each class": [
        FLAT_IMAGES,
        *(add_text(f"{label}.txt", *paths) for label, paths in PATHS_BY_LABEL.items()),
    ],
    "one-hot with a total and a typo": [
        FLAT_IMAGES,
        add_text("a.csv", "image,ant,bee,fly", "p0,1,n/a,0", *render_all("p{index},{one_hot}")[1:], "Total,8,8,8"),
    ],
    "one-hot from numpy": [
        FLAT_IMAGES,
        add_text(
            "a.csv",
            "image,ant,bee,fly",
            *(re.sub(r",(\d)", r",\1.00e+00", row) for row in render_all("p{index},{one_hot}")),
        ),
    ],
    "numbered columns of votes": [
        FLAT_IMAGES,
        add_table("a.csv", "img,ann1,ann2,ann3", "p{index}.jpg,{label},{wrong_label},{label}"),
    ],
    "pandas' own headings": [
        add_images("{shuffled}.jpg"),
        add_table("a.csv", ",0,1", "{index},{shuffled}.jpg,{label}"),
    ],
    "sizes that look like ids": [
        add_images("{index}.jpg"),
        add_table("a.csv", "id,type,width", "{index},{label},{shuffled}"),
    ],
    "counts of votes": [
        FLAT_IMAGES,
        add_text(
            "a.csv", "image,ant,bee,fly", *(f"p{index}," + ["3,1,1", "2,3,0", "0,1,4"][index % 3] for index in INDICES)
        ),
    ],
    "prose that mentions a picture": [
        add_images("{label}_{index}.jpg", indices=range(9)),
        add_text("README.txt", "See", "ant_0.jpg first", "and", "so on"),
    ],
    "a table of labels beside sources": [
        add_images("bing/p{index}.jpg"),
        add_table("labels.csv", "file,kind,date", "p{index}.jpg,{label},d{index}"),
    ],
    "a count for each class directory": [
        CLASS_DIRECTORIES,
        add_text("counts.csv", "folder,images", "ant,8", "bee,8", "fly,9"),
    ],
    # Tables and splits
    "a flag named as its split": [
        add_images("p{index}.jpg", indices=range(12)),
        add_images("p{index}.jpg", "test", indices=range(12, 24)),
        add_table("l.csv", "name,label,test", "p{index}.jpg,{label},{half}"),
    ],
    "a sheet for each split": [
        add_images("p{index}.jpg", indices=FIRST_INDICES),
        add_images("p{index}.jpg", "test", indices=LAST_INDICES),
        write_split_workbook,
    ],
    "splits, URLs and labels without a header": [
        add_images("a{index}.jpg"),
        add_images("b{index}.jpg", "test"),
        add_table("all.csv", "", "TRAIN,gs://bucket/a{index}.jpg,{label}\nTEST,gs://bucket/b{index}.jpg,{label}"),
    ],
    "a competition": [
        add_images("train_images/1{index}.jpg", label="{class_id}"),
        add_test_images("test_images/5{index}.jpg"),
        add_table("train.csv", "image_id,label", "1{index}.jpg,{class_id}"),
        add_table("sample_submission.csv", "image_id,label", "5{index}.jpg,{parity}"),
        add_json("label_map.json", dict(enumerate(CLASS_NAMES))),
    ],
    "a competition in one directory": [
        add_images("images/a{index}.jpg"),
        add_test_images("images/b{index}.jpg"),
        add_table("train.csv", "id,species", "a{index},{label}"),
        add_table("sample_submission.csv", "id,ant,bee,fly", "b{index},0.3,0.3,0.3"),
    ],
    "ids in both splits": [
        add_images("train/{index}.jpg"),
        add_test_images("test/{index}.jpg"),
        add_table("labels.csv", "id,label", "{index},{label}"),
    ],
    "ids in both splits, one missing": [
        add_images("train/{index}.jpg", indices=range(1, 24)),
        add_test_images("test/{index}.jpg"),
        add_table("trainLabels.csv", "id,label", "{index},{label}"),
    ],
    "test labels that are placeholders": [
        add_images("train/a{index}.jpg"),
        add_test_images("test/b{index}.jpg"),
        add_table("train.csv", "id,label", "a{index},{label}"),
        add_table("test.csv", "id,label", "b{index},ant"),
    ],
    "metadata of test images": [
        add_images("train/a{index}.jpg", label="{class_id}"),
        add_test_images("test/b{index}.jpg"),
        add_table("train.csv", "id,view,target", "a{index},{parity},{class_id}"),
        add_table("test.csv", "id,view", "b{index},{parity}"),
    ],
    "a table in each split": [
        add_images("train/{index}.jpg"),
        add_images("valid/{index}.jpg", "val", "{wrong_label}"),
        add_table("train/_classes.csv", "filename, ant, bee, fly", "{index}.jpg,{one_hot}"),
        add_table("valid/_classes.csv", "filename, bee, fly, ant", "{index}.jpg,{one_hot}"),
    ],
    "a flag for validation": [
        add_images("p{index}.jpg", indices=range(12)),
        add_images("p{index}.jpg", "val", indices=range(12, 24)),
        add_table("l.csv", "name,label,is_valid", "p{index}.jpg,{label},{half}"),
    ],
    "a column of splits by another name": [
        add_images("{label}/a{index}.jpg"),
        add_images("{label}/b{index}.jpg", "test"),
        add_table("l.csv", "file,Usage", "a{index}.jpg,Training\nb{index}.jpg,PublicTest"),
    ],
    "a column of splits that disambiguates ids": [
        add_images("train/{index}.jpg"),
        add_images("test/{index}.jpg", "test", "{wrong_label}"),
        add_table("l.csv", "id,label,set", "{index},{label},train\n{index},{wrong_label},test"),
    ],
    "lists of splits": [
        add_images("images/{label}/{index}.jpg", indices=FIRST_INDICES),
        add_images("images/{label}/{index}.jpg", "test", indices=LAST_INDICES),
        add_table("meta/train.txt", "", "{label}/{index}", FIRST_INDICES),
        add_table("meta/test.txt", "", "{label}/{index}", LAST_INDICES),
        add_text("meta/classes.txt", *CLASS_NAMES),
    ],
    "lists of several folds": [
        add_images("{label}/p{index}.jpg", indices=FIRST_INDICES),
        add_images("{label}/p{index}.jpg", "val", indices=LAST_INDICES),
        *(
            add_table(f"lists/{name}.txt", "", "{label}/p{index}.jpg", indices)
            for name, indices in [
                ("train1", FIRST_INDICES),
                ("val1", LAST_INDICES),
                ("train2", LAST_INDICES),
                ("val2", FIRST_INDICES),
                ("trainval", INDICES),
            ]
        ),
    ],
    "lists with labels": [
        add_images("img/p{index}.jpg", label="{class_id}", indices=FIRST_INDICES),
        add_images("img/p{index}.jpg", "val", "{class_id}", LAST_INDICES),
        add_table("train_list.txt", "", "img/p{index}.jpg {class_id}", FIRST_INDICES),
        add_table("val_list.txt", "", "img/p{index}.jpg {class_id}", LAST_INDICES),
    ],
    "one table and lists": [
        add_images("p{index}.jpg", indices=FIRST_INDICES),
        add_images("p{index}.jpg", "test", indices=LAST_INDICES),
        add_table("labels.csv", "file,label", "p{index}.jpg,{label}"),
        add_json("splits.json", {"train": render_all("p{index}.jpg")[:15], "test": render_all("p{index}.jpg")[15:]}),
    ],
    "directories, and a table for validation": [
        add_images("train/n0{class_id}/images/n0{class_id}_{index}.JPEG", label="n0{class_id}"),
        add_images("val/images/val_{index}.JPEG", "val", "n0{class_id}"),
        add_test_images("test/images/test_{index}.JPEG"),
        add_table("val/val_annotations.txt", "", "val_{index}.JPEG\tn0{class_id}\t0\t{parity}\t9\t{shuffled}"),
        *(
            add_table(
                f"train/n0{class_id}/n0{class_id}_boxes.txt",
                "",
                "n0{class_id}_{index}.JPEG\t0\t{parity}\t9\t{shuffled}",
                range(class_id, 24, 3),
            )
            for class_id in range(3)
        ),
        add_table("words.txt", "", "n0{class_id}\t{label}", range(3)),
    ],
    "directories with zeros, and a table without": [
        add_images("Train/0000{class_id}/{index}.png", label="0000{class_id}"),
        add_images("Test/t{index}.png", "test", "0000{class_id}"),
        add_table("Test.csv", "Width,ClassId,Path", "{shuffled},{class_id},Test/t{index}.png"),
    ],
    "an archive that was extracted twice": [CLASS_DIRECTORIES, add_images("insects/{label}/p{index}.jpg")],
    "a row for the path of each study": [
        add_images("train/arm{parity}/patient{index}/study1/image1.png"),
        add_table("train_studies.csv", "", "set-v1.1/train/arm{parity}/patient{index}/study1/,{label}"),
    ],
    "ids that join several lists": [
        add_images("images/{label}/p{index}.jpg", "test", indices=range(12)),
        add_images("images/{label}/p{index}.jpg", indices=range(12, 24)),
        add_table("images.txt", "", "{index} {label}/p{index}.jpg"),
        add_table("image_class_labels.txt", "", "{index} {class_id}"),
        add_table("train_test_split.txt", "", "{index} {half}"),
    ],
}

# Exactly one of the offered answers gives the expected labels and splits.
AMBIGUOUS_LAYOUTS = {
    "two columns": [FLAT_IMAGES, add_table("a.csv", "file,first,second", "p{index}.jpg,{label},{wrong_label}")],
    "two tables": [
        FLAT_IMAGES,
        add_table("v1.csv", "file,label", "p{index}.jpg,{wrong_label}"),
        add_table("v2.csv", "file,label", "p{index}.jpg,{label}"),
    ],
    "an old and a new label": [
        FLAT_IMAGES,
        add_table("a.csv", "file,old_label,new_label", "p{index}.jpg,{wrong_label},{label}"),
    ],
    "a table against class directories": [
        add_images("{wrong_label}/p{index}.jpg"),
        add_table("labels.csv", "file,label", "p{index}.jpg,{label}"),
    ],
    "a few corrections": [
        add_images("{label}/p{index}.jpg", indices=range(2, 24)),
        add_images("{wrong_label}/p{index}.jpg", indices=range(2)),
        add_table("fixes.csv", "file,label", "p{index}.jpg,{label}", range(2)),
    ],
    "two levels of directories": [add_images("north/{label}/{index}.jpg"), add_images("south/{label}/{index}.jpg")],
    "a large class with subdirectories": [
        add_images("normal/{label}/{index}.jpg", label="normal", indices=range(48)),
        add_images("sick/{index}.jpg", label="sick", indices=range(4)),
    ],
    "numbers above numbers": [add_images("1025{half}/{class_id}/{index}.png", label="{class_id}")],
    "breeds within class directories": [
        CLASS_DIRECTORIES,
        add_table("a.csv", "file,breed", "p{index}.jpg,{label}{parity}"),
    ],
    "splits as numbers": [
        add_images("p{index}.jpg", "test", indices=range(12)),
        add_images("p{index}.jpg", indices=range(12, 24)),
        add_table("a.csv", "file,label", "p{index}.jpg,{label}"),
        add_table("eval_partition.csv", "file,partition", "p{index}.jpg,{half}"),
    ],
    "only batches": [add_images("batch_{class_id}/{index}.jpg", label="batch_{class_id}")],
    "an id that may count rows": [
        add_images("{shuffled}.jpg"),
        add_table("a.csv", "id,sample,label", "{index},{shuffled},{label}"),
    ],
    "two columns of ids": [add_images("{index}.jpg"), add_table("a.csv", "a,b,label", "{shuffled},{index},{label}")],
    "a column against the test directory": [
        add_images("train/{label}/a{index}.jpg"),
        add_images("test/{label}/b{index}.jpg", "test"),
        add_table("a.csv", "file,split", "a{index}.jpg,val\nb{index}.jpg,train"),
    ],
    "one box on each image": [
        FLAT_IMAGES,
        add_table("a.csv", "filename,class,xmin,ymin,xmax,ymax", "p{index}.jpg,{label},1,2,{shuffled},9"),
    ],
}

# Each value is a pattern for the error message, and the steps.
REJECTED_LAYOUTS = {
    "labels in YAML": ("save it as CSV", [FLAT_IMAGES, add_table("labels.yaml", "", "p{index}.jpg: {label}")]),
    "COCO": (
        "detection",
        [
            add_images("train2017/p{index}.jpg"),
            add_json(
                "a.json", COCO_DOCUMENT | {"annotations": [{"image_id": 0, "category_id": 0, "bbox": [1, 1, 5, 5]}]}
            ),
        ],
    ),
    "YOLO": (
        "detection",
        [
            add_images("images/train/{label}_{index}.jpg"),
            add_sidecars("labels/train/{label}_{index}.txt", "{class_id} 0.5 0.5 0.1 0.1"),
        ],
    ),
    "Pascal VOC": (
        "detection",
        [
            add_images("JPEGImages/{index}.jpg"),
            add_sidecars("Annotations/{index}.xml", "<a><bndbox/><bndbox></bndbox></a>"),
        ],
    ),
    "LabelMe": ("detection", [FLAT_IMAGES, add_sidecars("p{index}.json", '{{"shapes": []}}')]),
    "boxes in metadata": (
        "detection",
        [
            FLAT_IMAGES,
            add_table("metadata.jsonl", "", '{{"file_name": "p{index}.jpg", "objects": {{"bbox": [[{index}]]}}}}'),
        ],
    ),
    "masks": ("masks", [add_images("train/images/{index}.jpg"), add_images("train/masks/{index}.png")]),
    "masks for each split": ("masks", [add_images("train_images/{index}.jpg"), add_images("train_masks/{index}.png")]),
    "DICOM": ("DICOM", [add_sidecars("{label}/{index}.dcm", ""), add_images("cover.png")]),
    "DICOM without extensions": ("DICOM", [add_sidecars("{label}/IM{index}", " " * 128 + "DICM")]),
    "tags": (
        "several labels",
        [FLAT_IMAGES, add_table("a.csv", "image,tags", "p{index},\"['{label}', '{wrong_label}']\"")],
    ),
    "a table about other images": (
        "names images",
        [add_images("{index}.jpg"), add_table("a.csv", ",file,label", "{index},other{index}.jpg,{label}")],
    ),
    "a broken table": (
        "quotation",
        [add_images("{label}_{index}.jpg"), add_table("a.csv", "file,label", '{label}_{index}.jpg,"x"y')],
    ),
    "an old workbook": ("save it as CSV", [FLAT_IMAGES, add_text("labels.xls", "")]),
}
