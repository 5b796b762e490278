"""Infer the split of each image from a column, from the list that names it, from its directory or its file name."""

from collections import Counter
from dataclasses import dataclass, field

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.datasets.containers.directories import get_parent_path
from dld_core.datasets.inference.split_columns import find_split_columns, parse_split_cell
from dld_core.datasets.name_parsing import (
    get_non_split_tokens,
    get_split_kind,
    has_keyword,
    is_number,
    is_unlabeled_name,
    normalize_name,
    normalize_split_name,
    tokenize_name,
)
from dld_core.datasets.records import ConfigChoice, DatasetConfig, LayoutOption, format_count, format_list
from dld_core.datasets.tabular.tables import Table

_NO_SPLITS_CHOICE = {"splits_from": "none"}
_DIRECTORY_SPLITS_CHOICE = {"splits_from": "folders"}
_EXTRA_TRAINING_KEYWORDS = {"extra", "additional", "unassigned", "unsupervised", "restval", "noisy", "none"}
_MAX_NUMBERED_SPLITS = 3  # more distinct numbers are the folds of a cross-validation


@dataclass(eq=False)
class SplitSource:
    """One possible origin of splits, with the splits that it gives."""

    choice: ConfigChoice  # the read options that select it; empty for a combination of sources
    description: str  # completes the sentence "Splits come from ..."
    splits: dict[str, str]  # by image
    used_columns: dict[Table, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def holds_out_images(self) -> bool:
        return any(map(is_held_out, self.splits.values()))

    def format_summary(self) -> str:
        """Return a text such as "train 800, test 200"."""
        split_sizes = Counter(self.splits.values())
        return format_list(f"{split} {size:,}" for split, size in split_sizes.most_common())

    def to_option(self) -> LayoutOption:
        return LayoutOption(self.choice, self.description, self.format_summary())


def is_held_out(split: str) -> bool:
    """Return whether `split` names validation, test or prediction data."""
    return get_split_kind(split) not in ("", "train")


def infer_splits(
    config: DatasetConfig, tables: list[Table], directory_splits: dict[str, str], filename_splits: dict[str, str]
) -> list[SplitSource]:
    """Return the split source to use, followed by the alternatives. The label tables must be first in `tables`."""
    split_columns = dict.fromkeys(column for table in tables for column in find_split_columns(table))
    column_sources = [_build_column_source(tables, column) for column in split_columns]
    list_source = _build_list_source(tables)
    directory_source = SplitSource(_DIRECTORY_SPLITS_CHOICE, "the folders' names", directory_splits)
    filename_source = SplitSource({"splits_from": "names"}, "the file names", filename_splits)
    empty_source = SplitSource(_NO_SPLITS_CHOICE, "nowhere", {})
    available = [item for item in (*column_sources, list_source, directory_source, filename_source) if item.splits]
    available.append(empty_source)

    if config.split_column:
        selected = _build_column_source(tables, config.split_column)
        if not selected.used_columns:
            raise CuratorError(f"No table that names the images has a column “{config.split_column}”.")
        _check_not_numbered(selected)
    elif config.splits_from:
        selected = _get_requested_source(available, config.splits_from)
    else:
        # A lone train.csv is only the label file. File names count only if there is no other source.
        uses_lists = list_source.holds_out_images or directory_source.holds_out_images
        sources = [*column_sources, *([list_source] if uses_lists else []), directory_source]
        sources = [source for source in sources if source.splits] or [filename_source]
        if not any(source.holds_out_images for source in sources if source is not filename_source):
            for source in column_sources:
                _check_not_numbered(source)
        selected = _combine_sources(sources) or empty_source
    return [selected, *(source for source in available if source.splits != selected.splits)]


def _get_requested_source(sources: list[SplitSource], splits_from: str) -> SplitSource:
    sources_by_name = {source.choice["splits_from"]: source for source in sources if "splits_from" in source.choice}
    if splits_from not in sources_by_name:
        raise CuratorError(f"The splits cannot come from “{splits_from}”. Choose {format_list(sources_by_name)}.")
    return sources_by_name[splits_from]


def _build_column_source(tables: list[Table], split_column: str) -> SplitSource:
    """`split_column` is a column name, or NAME=VALUE, where VALUE marks training images and any other test images."""
    column_name, training_value = split_column, ""
    if not any(table.find_column(split_column) for table in tables):
        column_name, _, training_value = split_column.rpartition("=")

    source = SplitSource({"split_column": split_column}, "", {})
    for table in tables:
        column = table.find_column(column_name) if column_name else ""
        if not column:
            continue
        source.used_columns[table] = [] if training_value else [column]  # raw values stay as metadata for the export
        for cell, images in zip(table.get_cells(column), table.images_by_row, strict=True):
            if split := parse_split_cell(cell.strip(), column_name, training_value):
                for image in images:
                    if not is_held_out(source.splits.get(image, "")):
                        source.splits[image] = split

    table_names = format_list((table.name for table in source.used_columns), 3)
    source.description = f"the column “{column_name}” of {table_names}"
    if training_value:
        source.description += f", where {training_value} is for training"
        if source.used_columns and "train" not in source.splits.values():
            raise CuratorError(f"No image has “{training_value}” in the column “{column_name}”.")
    _hold_out_custom_splits(source)
    if unknown_splits := {split for split in source.splits.values() if not get_split_kind(split)} - {"ilsvrc12"}:
        names = format_list(sorted(unknown_splits))
        source.notes.append(f"These splits are not named as validation or test, so they are trained on: {names}.")
    return source


def _hold_out_custom_splits(source: SplitSource) -> None:
    """Beside a training split, rename splits such as `ood` or `query` to test, so that they are never trained on."""
    names = set(source.splits.values())
    if "train" not in map(get_split_kind, names):
        return
    custom_names = {
        name
        for name in names - {"ilsvrc12"}
        if not (get_split_kind(name) or is_unlabeled_name(name) or has_keyword(name, _EXTRA_TRAINING_KEYWORDS))
    }
    if custom_names:
        source.splits = {image: "test" if split in custom_names else split for image, split in source.splits.items()}
        source.used_columns = {table: [] for table in source.used_columns}  # the names stay as metadata for the export
        source.notes.append(f"These splits are held out as test images: {format_list(sorted(custom_names))}.")


def _check_not_numbered(column_source: SplitSource) -> None:
    """Raise AmbiguousInputError for numbered splits: 0 marks training in one data set, and test in the next."""
    split_sizes = Counter(column_source.splits.values())
    if not 1 < len(split_sizes) <= _MAX_NUMBERED_SPLITS or not all(map(is_number, split_sizes)):
        return
    values = sorted(split_sizes)
    answers = [{"split_column": f"{column_source.choice['split_column']}={value}"} for value in values]
    captions = [f"{value} ({format_count(split_sizes[value], 'image')})" for value in values]
    raise AmbiguousInputError(
        f"Which number in {column_source.description} marks the training images? The others count as test images.",
        [*answers, _NO_SPLITS_CHOICE],
        [*captions, "Train on all images"],
    )


def _build_list_source(tables: list[Table]) -> SplitSource:
    """Assign splits by table name. Among overlapping folds, such as train1.txt and test2.txt, the first decides."""

    def get_precedence(table: Table) -> tuple[object, ...]:
        is_union = "trainval" in normalize_name(table.stem)
        fold_numbers = [int(token) for token in tokenize_name(table.stem) if token.isdecimal()]
        return table.holds_predictions, is_union, fold_numbers, get_parent_path(table.name), table.split_kind == "train"

    def is_split_list(table: Table) -> bool:
        """eval_partition.csv, which has a split column, describes all splits and is not one itself."""
        describes_splits = get_non_split_tokens(table.stem) and find_split_columns(table)
        return bool(table.split_kind) and not describes_splits

    source = SplitSource({"splits_from": "lists"}, "", {})
    for table in sorted(filter(is_split_list, tables), key=get_precedence):
        if unassigned_images := table.matched_images - source.splits.keys():
            source.splits |= dict.fromkeys(unassigned_images, normalize_split_name(table.stem) or table.split_kind)
            source.used_columns[table] = []
    source.description = f"the lists {format_list((table.name for table in source.used_columns), 4)}"
    return source


def _combine_sources(sources: list[SplitSource]) -> SplitSource | None:
    """Merge `sources`, directories first. An image that any of them holds out stays held out."""
    splits: dict[str, str] = {}
    used_sources: list[SplitSource] = []
    for source in sorted(sources, key=lambda source: source.choice != _DIRECTORY_SPLITS_CHOICE):
        if "split_column" in source.choice:
            _check_column_agrees(source, used_sources)
        updates = {
            image: split
            for image, split in source.splits.items()
            if image not in splits or (is_held_out(split) and not is_held_out(splits[image]))
        }
        if updates:
            splits |= updates
            used_sources.append(source)
    if not used_sources:
        return None

    first_spellings: dict[str, str] = {}  # the directory Train and the list train.txt are one split
    return SplitSource(
        choice={},
        description=" and ".join(source.description for source in used_sources),
        splits={image: first_spellings.setdefault(split.lower(), split) for image, split in splits.items()},
        used_columns={
            table: columns
            for source in sources
            for table, columns in source.used_columns.items()
            if columns or source in used_sources
        },
        notes=[note for source in used_sources for note in source.notes],
    )


def _check_column_agrees(column_source: SplitSource, earlier_sources: list[SplitSource]) -> None:
    """Raise AmbiguousInputError if the column assigns an image to training that an earlier source holds out."""
    for other in earlier_sources:
        conflicting_images = [
            image
            for image, split in column_source.splits.items()
            if get_split_kind(split) == "train" and is_held_out(other.splits.get(image, ""))
        ]
        if conflicting_images:
            raise AmbiguousInputError(
                f"Where do the splits come from? For {format_count(len(conflicting_images), 'image')}, such as "
                f"{conflicting_images[0]}, {column_source.description} says train, against {other.description}.",
                [column_source.choice, other.choice],
                [f"From {source.description} ({source.format_summary()})" for source in (column_source, other)],
            )
