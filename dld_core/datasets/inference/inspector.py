"""Infer the layout of a data set, and read it into a manifest."""

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.datasets.containers.directories import DirectoryListing
from dld_core.datasets.inference.import_notes import build_import_notes
from dld_core.datasets.inference.inventory import DatasetInventory
from dld_core.datasets.inference.label_selection import LabelSelector
from dld_core.datasets.inference.label_sources import LabelSource, Weight, are_mostly_unique
from dld_core.datasets.inference.source_selection import Candidate
from dld_core.datasets.inference.splits import SplitSource, infer_splits
from dld_core.datasets.records import (
    CLEANED_COLUMNS,
    MULTI_LABEL_KEY,
    VOTES_KEY,
    ConfigChoice,
    Dataset,
    DatasetConfig,
    InferredLayout,
    LayoutOption,
    Manifest,
    ManifestEntry,
)
from dld_core.datasets.tabular.tables import Table

# The columns that this program computes for its cleaned table. They are not read back as metadata.
_GENERATED_COLUMNS = {
    *CLEANED_COLUMNS,
    *("annotator", "time", "note", "fits_no_class", "copy_group", "issue_type", "exclusion_reason"),
    *("unusual", "blur", "darkness", "blankness", "image_width", "image_height"),
}
_FORMAT_NAME_BY_SOURCE_KIND = {  # projects store these names
    "table": "a label file",
    "directories": "class folders",
    "filenames": "its files",
    "sidecars": "its files",
}
_MAX_GROUPS_WITH_COLUMN_OPTIONS = 5


class LayoutInspector:
    """Reads a data set that has no fixed format.

    The steps are: collect the possible sources (`DatasetInventory`), select the labels (`LabelSelector`), select the
    splits (`infer_splits`), and build the entries, the alternative options and the notes.
    """

    def __init__(self, listing: DirectoryListing, config: DatasetConfig) -> None:
        self.inventory = DatasetInventory(listing, config)
        self.selector = LabelSelector(self.inventory)

    def read_dataset(self, previous_choice: ConfigChoice) -> Dataset:
        """Return the data set. The label source of `previous_choice` is kept while it still exists."""
        inventory = self.inventory
        selected = self.selector.select_candidate(previous_choice)
        label_source = selected.source if selected else LabelSource("directories", {}, "", 0.0, {})
        _check_is_single_label(label_source)
        split_sources = self._infer_splits(label_source)
        split_source = split_sources[0]

        used_columns: dict[Table, list[str]] = {}
        for source in [*(selected.equivalent_sources if selected else []), label_source]:
            used_columns |= source.used_columns
        for table, columns in split_source.used_columns.items():
            used_columns[table] = used_columns.get(table, []) + columns
        for table in list(used_columns):
            for base_table, key_column in _list_base_tables(table):
                used_columns.setdefault(base_table, [key_column])

        manifest = Manifest(
            format_name=_FORMAT_NAME_BY_SOURCE_KIND[label_source.kind],
            entries=self._build_entries(label_source, split_source, used_columns),
            classes=label_source.declared_classes,
            notes=build_import_notes(inventory, label_source, split_source, used_columns, self.selector.candidates),
            input_files=[table.file for table in inventory.tables if table in used_columns or not table.is_own_export],
        )
        layout = InferredLayout(
            description=_describe_layout(label_source, split_source),
            label_options=self._list_label_options(label_source, selected),
            split_options=[source.to_option() for source in split_sources],
            path_column_options=_list_path_column_options(label_source),
        )
        return Dataset(inventory.listing.root, manifest, layout)

    def _infer_splits(self, label_source: LabelSource) -> list[SplitSource]:
        inventory = self.inventory
        label_tables = list(label_source.used_columns)
        other_tables = [table for table in inventory.tables if not table.is_own_export and table not in label_tables]
        tables = label_tables + other_tables
        return infer_splits(inventory.config, tables, inventory.directory_splits, inventory.filename_splits)

    def _list_label_options(self, label_source: LabelSource, selected: Candidate | None) -> list[LayoutOption]:
        """List the source in use, the other sources that form classes, and then every remaining column."""
        selector = self.selector
        alternatives = [candidate.source for candidate in selector.candidates if candidate is not selected]
        alternatives = [source for source in alternatives if source.kind != "filenames" or source.is_plausible]
        alternatives += [
            source
            for source in selector.sources
            if source not in selector.original_sources and source.weight >= Weight.LABEL_COLUMN
        ]
        options = [
            LayoutOption(source.choice, source.description or "nowhere", source.format_summary())
            for source in (label_source, *filter(_forms_classes, alternatives))
        ]
        for group in self.inventory.table_groups[:_MAX_GROUPS_WITH_COLUMN_OPTIONS]:
            if group.first_table.is_own_export:
                continue
            for column in group.column_sample:
                choice = {"labels_from": group.first_table.name, "label_column": column}
                options.append(LayoutOption(choice, f"the column “{column}” of {group.display_name}"))

        first_option_by_choice: dict[str, LayoutOption] = {}
        for option in options:
            first_option_by_choice.setdefault(str(option.choice), option)
        return list(first_option_by_choice.values())

    def _build_entries(
        self, label_source: LabelSource, split_source: SplitSource, used_columns: dict[Table, list[str]]
    ) -> list[ManifestEntry]:
        entries = {
            image: ManifestEntry(image, label_source.labels.get(image, ""), split_source.splits.get(image, ""))
            for image in self.inventory.listing.images
        }
        for table, columns in used_columns.items():
            _add_table_metadata(entries, table, columns)
        for image, metadata in label_source.metadata.items():
            entries[image].metadata = (entries[image].metadata or {}) | metadata
        return list(entries.values())


def _list_base_tables(table: Table) -> list[tuple[Table, str]]:
    """Return each table through which `table` is joined to the images, with its key column."""
    base_tables = []
    if table.join:
        for base_table in table.join.base_tables:
            base_tables += [(base_table, table.join.base_column), *_list_base_tables(base_table)]
    return base_tables


def _forms_classes(source: LabelSource) -> bool:
    return len(source.class_keys) > 1 and not are_mostly_unique(list(source.label_keys.values()))


def _check_is_single_label(source: LabelSource) -> None:
    """Raise AmbiguousInputError if more images have several labels than have exactly one."""
    multi_labels = {
        image: metadata[MULTI_LABEL_KEY] for image, metadata in source.metadata.items() if MULTI_LABEL_KEY in metadata
    }
    if len(multi_labels) > len(source.label_keys):
        example_image, example_labels = next(iter(multi_labels.items()))
        raise AmbiguousInputError(
            f"Most images have several labels in {source.description}: {len(multi_labels):,}, such as {example_image} "
            f"({example_labels}). An image can have only one label here.",
            [{"several_labels": "join"}],
            ["Make each combination of labels a class"],
        )


def _add_table_metadata(entries: dict[str, ManifestEntry], table: Table, used_columns: list[str]) -> None:
    """Copy the unused columns of `table` into the entries' metadata, and a cleaned table's exclusions."""
    is_cleaned_table = table.is_cleaned_table
    skipped_columns = {table.path_column, *used_columns}
    if is_cleaned_table:
        skipped_columns |= _GENERATED_COLUMNS
    keys_by_column_index = {}
    for column_index, column in enumerate(table.columns):
        if column not in skipped_columns and not table.holds_predictions:
            is_reserved = column in (VOTES_KEY, MULTI_LABEL_KEY) and not is_cleaned_table
            keys_by_column_index[column_index] = f"source_{column}" if is_reserved else column
    status_index = table.columns.index("status") if is_cleaned_table else None

    for (_, cells), images in zip(table.rows, table.images_by_row, strict=True):
        for image in images:
            entry = entries[image]
            metadata = {key: cells[index] for index, key in keys_by_column_index.items() if cells[index]}
            entry.metadata = (metadata | (entry.metadata or {})) or None  # an earlier row takes precedence
            if status_index is not None and cells[status_index] == "excluded" and not entry.label:
                entry.is_excluded = True


def _list_path_column_options(label_source: LabelSource) -> list[LayoutOption]:
    table = next(iter(label_source.used_columns), None)
    if table is None or table.join:
        return []
    columns = [table.path_column, *table.alternative_path_columns]
    return [LayoutOption({"path_column": column}, f"the column “{column}”") for column in columns]


def _describe_layout(label_source: LabelSource, split_source: SplitSource) -> str:
    labels = f"Labels come from {label_source.description}." if label_source.description else "No labels were found."
    if not split_source.splits:
        return f"{labels} There are no splits."
    return f"{labels} Splits come from {split_source.description}: {split_source.format_summary()}."
