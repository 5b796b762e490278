"""Keywords that indicate what a column holds. They are compared with the tokens of its name."""

from dld_core.datasets.name_parsing import parse_keywords

# The column holds the class.
CLASS_KEYWORDS = parse_keywords(
    "label labels class classes classname classid category categories choice target tag tags y gt truth "
    "classification classifications "
    "klasse kategorie classe clase categoria etiqueta 标签 类别"
)
# The column holds a domain-specific property of what the image shows, which is often the class.
SUBJECT_KEYWORDS = parse_keywords(
    "species breed diagnosis dx disease finding grade emotion defect landmark animal "
    "annotation answer vote verdict taxon variety genus pathology outcome cultivar scientific"
)
# The column identifies an annotator, or holds one annotator's labels.
ANNOTATOR_KEYWORDS = parse_keywords(
    "annotator rater worker labeler labeller reviewer judge coder grader reader expert observer voter"
)
# The column describes the file or its acquisition.
METADATA_KEYWORDS = ANNOTATOR_KEYWORDS | parse_keywords(
    "width height size bytes format channels hash md sha url link path folder "
    "date time timestamp year created updated license licence author photographer "
    "credit owner user source camera device site hospital location lat lon gps "
    "latitude longitude caption text description comment comments note notes prompt "
    "age sex patient fold kfold batch index unnamed id count quality weight"
)
# The column holds a model's output.
PREDICTION_KEYWORDS = parse_keywords(
    "pred predicted prediction predictions confidence conf score prob probability suggested"
)
