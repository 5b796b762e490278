"""The export formats, behind one function: `write_export`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dld_core.base.errors import CuratorError
from dld_core.exports import annotation_tools, image_directories, report, tables
from dld_core.exports.cleaned_table import CleanedDataset
from dld_core.exports.output_paths import stage_output, validate_output_path


@dataclass(frozen=True)
class ExportFormat:
    title: str
    file_name: str  # the default name
    write: Callable[[CleanedDataset, Path], None]
    suffixes: tuple[str, ...] = ()  # the file name suffixes that describe its content
    contains_images: bool = False  # it is then a directory, unless the path has one of `suffixes`
    get_instructions: Callable[[CleanedDataset], list[str]] = lambda dataset: []

    def is_directory(self, path: Path) -> bool:
        return self.contains_images and path.suffix.lower() not in self.suffixes


def _make_table_format(title: str, suffix: str, *other_suffixes: str) -> ExportFormat:
    return ExportFormat(title, f"cleaned{suffix}", tables.make_table_writer(suffix), (suffix, *other_suffixes))


# The keys are values of `--format`.
FORMATS = {
    "csv": _make_table_format("Cleaned CSV", ".csv"),
    "changes": ExportFormat("CSV of the changes only", "changes.csv", tables.write_changes, tuple(tables.SAVERS)),
    "parquet": _make_table_format("Parquet", ".parquet"),
    "tsv": _make_table_format("Tab-separated text", ".tsv"),
    "jsonl": _make_table_format("JSON Lines", ".jsonl", ".ndjson", ".json"),
    "xlsx": _make_table_format("Excel", ".xlsx"),
    "folders": ExportFormat(
        "Class folders, with copies of the images",
        "cleaned",
        image_directories.write_class_directories,
        contains_images=True,
        get_instructions=image_directories.get_class_directory_instructions,
    ),
    "links": ExportFormat(
        "Class folders, with links to the images",
        "cleaned-links",
        image_directories.write_linked_class_directories,
        contains_images=True,
        get_instructions=image_directories.get_class_directory_instructions,
    ),
    "huggingface": ExportFormat(
        "Hugging Face imagefolder", "imagefolder", image_directories.write_hugging_face, contains_images=True
    ),
    "label-studio": ExportFormat(
        "Label Studio tasks",
        "label-studio.json",
        annotation_tools.write_label_studio,
        (".json",),
        get_instructions=annotation_tools.get_label_studio_instructions,
    ),
    "fiftyone": ExportFormat(
        "FiftyOne classification", "fiftyone", annotation_tools.write_fiftyone, contains_images=True
    ),
    "cvat": ExportFormat("CVAT ImageNet", "cvat.zip", annotation_tools.write_cvat, (".zip",), contains_images=True),
    "log": ExportFormat("Decision log", "decisions.csv", tables.write_decision_log, tuple(tables.SAVERS)),
    "report": ExportFormat("HTML report", "report.html", report.write_report, (".html", ".htm")),
}
_CLEANED_TABLE_FORMATS = ("csv", "parquet", "tsv", "jsonl", "xlsx")
_FORMAT_BY_SUFFIX = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".html": "report",
    ".htm": "report",
    ".json": "label-studio",
}


def resolve_format_name(path: Path, format_name: str | None = None) -> str:
    """Return the key of the format to write to `path`, so that no file holds another format than its name says.

    The suffix decides if `format_name` is None, and among the formats of the cleaned table. Any other contradiction
    raises CuratorError.
    """
    suffix = path.suffix.lower()
    implied_name = _FORMAT_BY_SUFFIX.get(suffix)
    if not format_name:
        return implied_name or "csv"
    if format_name not in FORMATS:
        raise CuratorError(f"There is no format “{format_name}”. Choose from {', '.join(FORMATS)}.")
    export_format = FORMATS[format_name]
    if implied_name is None or suffix in export_format.suffixes or export_format.is_directory(path):
        return format_name
    if format_name in _CLEANED_TABLE_FORMATS and implied_name in _CLEANED_TABLE_FORMATS:
        return implied_name
    raise CuratorError(
        f"The name {path.name} does not suit the format “{export_format.title}”. "
        f"Give a name such as {export_format.file_name}."
    )


def write_export(dataset: CleanedDataset, path: Path, format_name: str | None = None, overwrite: bool = False) -> Path:
    """Write `dataset` atomically, store its split in the project, and return the absolute path.

    Raises AmbiguousInputError if `path` is a file that this project did not write, unless `overwrite` is set.
    """
    export_format = FORMATS[resolve_format_name(path, format_name)]
    project = dataset.snapshot.project

    def validate_path() -> Path:
        is_directory = export_format.is_directory(path)
        return validate_output_path(project, path, is_directory, overwrite, allowed_suffixes=export_format.suffixes)

    output_path = validate_path()
    with stage_output(project, output_path) as staging_path:
        export_format.write(dataset, staging_path)
        validate_path()  # the file may have been edited during a long export
        dataset.store_split()
    return output_path


def get_loading_instructions(dataset: CleanedDataset, format_name: str) -> list[str]:
    """Return what the user must know to use this export."""
    return [*FORMATS[format_name].get_instructions(dataset), *dataset.describe_split_leaks()]
