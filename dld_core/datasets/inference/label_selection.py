"""Select the label source of a data set: the one that the user requests, or else the best ranked one."""

from dataclasses import replace

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import CuratorError
from dld_core.datasets.inference.column_labels import resolve_label_columns
from dld_core.datasets.inference.inventory import DatasetInventory
from dld_core.datasets.inference.label_sources import LabelSource, Weight
from dld_core.datasets.inference.source_selection import (
    Candidate,
    build_ambiguity_error,
    complete_source,
    rank_sources,
    select_best_candidate,
)
from dld_core.datasets.records import ConfigChoice, format_list
from dld_core.datasets.tabular.tables import Table, UnrelatedFileError

_CLASSIFICATION_ONLY = "DLD Curator checks one label for each whole image."


class LabelSelector:
    """Ranks the label sources of a data set, and selects one.

    Attributes:
        sources: Every possible source.
        original_sources: Those that are not an export of this program. An export is ranked only if none of these is
            plausible.
        candidates: The ranked sources, best first.
    """

    def __init__(self, inventory: DatasetInventory) -> None:
        self.inventory = inventory
        self.config = inventory.config
        self.sources = inventory.find_label_sources()
        self.original_sources = [
            source for source in self.sources if not any(table.is_own_export for table in source.used_columns)
        ]
        self.candidates = self._rank(self.original_sources)
        if not self._has_plausible_candidate:
            self.candidates = self._rank(self.sources)

    def select_candidate(self, previous_choice: ConfigChoice) -> Candidate | None:
        """Return the requested source, else that of `previous_choice`, else the best. None means no labels."""
        if self.config.labels or self.config.labels_from or self.config.label_column:
            requested = self._find_requested_sources()
            return self._select_among([item for item in requested if item in self.original_sources] or requested)
        if previous := [source for source in self.sources if source.choice == previous_choice and source.label_keys]:
            return self._select_among(previous)

        self._check_is_classification()
        if self._has_plausible_candidate:
            return select_best_candidate(self.candidates)
        if selectable := [candidate for candidate in self.candidates if candidate.is_selectable]:
            descriptions = "; or ".join(candidate.source.description for candidate in selectable[:3])
            message = f"Nothing here is plainly a label. Which holds the labels: {descriptions}?"
            raise build_ambiguity_error(selectable, message)
        return next((candidate for candidate in self.candidates if candidate.weight), None)

    @property
    def _has_plausible_candidate(self) -> bool:
        return bool(self.candidates) and self.candidates[0].is_plausible

    def _rank(self, sources: list[LabelSource]) -> list[Candidate]:
        return rank_sources(sources, self.inventory.images_needing_labels)

    def _select_among(self, sources: list[LabelSource]) -> Candidate:
        """Select among the sources that fit a request. Others complete them, unless a label file was named."""
        if len(sources) == 1:  # the request makes it plausible
            sources = [replace(sources[0], weight=max(sources[0].weight, Weight.MIN_PLAUSIBLE))]
        if not self.config.labels:
            sources = [complete_source(source, self.original_sources) for source in sources]
        candidates = self._rank(sources)
        return select_best_candidate(candidates) if candidates else Candidate(sources[0], sources[:1])

    def _find_requested_sources(self) -> list[LabelSource]:
        """Return the sources that fit `labels`, `labels_from` and `label_column`, or raise CuratorError."""
        inventory, labels_from = self.inventory, self.config.labels_from
        if inventory.requested_tables:
            named_tables = [table for table in inventory.requested_tables if table.name == labels_from]
            return self._find_column_sources(named_tables or inventory.requested_tables)
        if not labels_from:
            if not inventory.tables:
                default_error = CuratorError("A label column needs a table that names the images.")
                raise next(iter(inventory.read_errors.values()), default_error)
            return self._find_column_sources(inventory.tables)

        if labels_from in inventory.read_errors:
            raise inventory.read_errors[labels_from]
        if labels_from == "folders:1":
            labels_from = "folders"
        non_table_sources = [source for source in self.sources if source.kind != "table"]
        if named_sources := [source for source in non_table_sources if source.choice["labels_from"] == labels_from]:
            return named_sources
        if named_tables := [table for table in inventory.tables if labels_from in (table.name, table.file_name)]:
            return self._find_column_sources(named_tables)
        valid_names = dict.fromkeys(item.choice["labels_from"] for item in self.sources if len(item.class_keys) > 1)
        raise CuratorError(
            f"The labels cannot come from “{labels_from}”. Here they can from: {format_list(valid_names, 20)}."
        )

    def _find_column_sources(self, tables: list[Table]) -> list[LabelSource]:
        """Return the sources in `tables` that fit `label_column`, if that is given, or raise CuratorError."""
        label_column = self.config.label_column
        table_set = set(tables)

        def is_requested(source: LabelSource, table: Table) -> bool:
            if table not in table_set:
                return False
            columns = ",".join(resolve_label_columns(label_column, table))
            return not label_column or columns == source.choice.get("label_column")

        sources = [item for item in self.sources if any(is_requested(item, table) for table in item.used_columns)]
        available_columns = format_list(tables[0].columns, 20)
        if not label_column and not any(source.is_plausible for source in sources):
            for group in self.inventory.table_groups:
                if group.has_regions and not table_set.isdisjoint(group.tables):
                    raise _build_detection_error(group.display_name, self._rank(sources))
            if sources and not any(source.weight for source in sources):
                message = f"No column of {tables[0].name} looks like labels. It has {available_columns}."
                raise build_ambiguity_error(self._rank(sources), message)
        if not sources:
            missing_column = f"column “{label_column}”" if label_column else "column of labels"
            raise CuratorError(f"{tables[0].name} has no {missing_column}. It has {available_columns}.")
        return sources

    def _check_is_classification(self) -> None:
        """Unless a strong source exists, raise for a detection set, a segmentation set or an unreadable table."""
        if self.candidates and self.candidates[0].weight >= Weight.CODE_SUBDIRECTORIES:
            return
        inventory = self.inventory
        selectable = [candidate for candidate in self.candidates if candidate.is_selectable]
        if region_file := inventory.find_region_file():
            raise _build_detection_error(region_file, selectable)
        if inventory.masks:
            message = f"This is a segmentation set, with masks such as {min(inventory.masks)}. {_CLASSIFICATION_ONLY}"
            raise build_ambiguity_error(selectable, message)

        for error in inventory.read_errors.values():
            if not isinstance(error, UnrelatedFileError):
                raise error
        if self._has_plausible_candidate or inventory.tables:
            return
        for path, error in inventory.read_errors.items():
            if not path.lower().endswith((".txt", ".xml")):  # those are often prose or configuration
                raise error


def _build_detection_error(file_name: str, candidates: list[Candidate]) -> AmbiguousInputError:
    message = f"This is a detection set: {file_name} marks boxes or regions. {_CLASSIFICATION_ONLY}"
    return build_ambiguity_error(candidates, message)
