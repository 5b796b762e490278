"""Write the import report's notes on what an inferred layout leaves unmatched or unused."""

import posixpath
from collections import Counter
from collections.abc import Collection

from dld_core.base.errors import CuratorError
from dld_core.datasets.inference.inventory import DatasetInventory
from dld_core.datasets.inference.label_sources import LabelSource, Weight
from dld_core.datasets.inference.source_selection import Candidate
from dld_core.datasets.inference.splits import SplitSource
from dld_core.datasets.records import format_count, format_list
from dld_core.datasets.tabular.tables import Table, UnrelatedFileError

_MAX_NOTES_PER_KIND = 10
# Files with these suffixes are commonly about something other than the images.
_COMMONLY_UNRELATED_SUFFIXES = (".txt", ".xml", ".json", ".npy")


def build_import_notes(
    inventory: DatasetInventory,
    label_source: LabelSource,
    split_source: SplitSource,
    used_tables: Collection[Table],
    candidates: list[Candidate],
) -> list[str]:
    """Return the notes for the selected sources. `candidates` holds all ranked label sources."""
    notes = [note for table in used_tables for note in table.notes][:_MAX_NOTES_PER_KIND]
    notes += label_source.notes + split_source.notes
    unlisted_images = inventory.images_needing_labels - label_source.labels.keys()
    if label_source.kind == "table" and unlisted_images:
        notes.append(f"Unlabelled, for want of a row: {_format_images(unlisted_images)}.")

    for candidate in candidates:
        source = candidate.strongest_source
        is_notable = source.kind != "table" and source.weight >= Weight.FILENAME_WORDS
        if is_notable and candidate.source.label_keys != label_source.label_keys:
            notes.append(f"Not used as labels: {source.description} ({source.format_summary()}).")
    notes += _describe_unused_tables(inventory, used_tables)
    relevant_errors = [error for path, error in inventory.read_errors.items() if _may_hide_labels(path, error)]
    notes += [f"Not used: {error}" for error in relevant_errors[:_MAX_NOTES_PER_KIND]]

    if inventory.masks:
        notes.append(f"Left out, as masks: {_format_images(inventory.masks)}.")
    if region_file := inventory.find_region_file():
        notes.append(f"Boxes and regions, as in {region_file}, are not used.")
    return notes + _describe_ignored_files(inventory, label_source)


def _format_images(images: set[str]) -> str:
    return f"{format_count(len(images), 'image')} ({format_list(sorted(images), 3)})"


def _describe_unused_tables(inventory: DatasetInventory, used_tables: Collection[Table]) -> list[str]:
    notes = []
    for group in inventory.table_groups[:_MAX_NOTES_PER_KIND]:
        if group.first_table.is_own_export and group.first_table not in used_tables:
            notes.append(f"Not read, as an earlier export: {group.display_name}.")
        elif (
            group.column_sample
            and not group.first_table.join
            and not any(table in used_tables for table in group.tables)
        ):
            image_count = format_count(len(group.matched_images), "image")
            note = f"Not used for labels, though it names {image_count}: {group.display_name}"
            if group.first_table.file.suffix != ".txt":
                note += f", with {format_list(column[:30] for column in group.column_sample)}"
            notes.append(f"{note}.")
    return notes


def _may_hide_labels(path: str, error: CuratorError) -> bool:
    return not isinstance(error, UnrelatedFileError) or not path.lower().endswith(_COMMONLY_UNRELATED_SUFFIXES)


def _describe_ignored_files(inventory: DatasetInventory, label_source: LabelSource) -> list[str]:
    read_files = {table.file_name for table in inventory.tables} | inventory.record_paths
    if label_source.kind == "sidecars":
        read_files |= inventory.sidecars.files
    ignored_files = (path for path in inventory.listing.other_files if path not in read_files)
    suffix_counts = Counter(posixpath.splitext(path)[1] or path for path in ignored_files)
    if not suffix_counts:
        return []
    return [f"Ignored, as no image: {format_count(suffix_counts.total(), 'file')} ({format_list(suffix_counts)})."]
