"""Group the tables that have one schema and cover different images, such as train.csv and val.csv."""

from collections import defaultdict
from functools import cached_property

from dld_core.datasets.inference.column_groups import ColumnSample
from dld_core.datasets.inference.regions import (
    are_box_lists,
    contains_serialized_regions,
    find_region_owners,
    is_owned_by_any,
)
from dld_core.datasets.inference.split_columns import find_split_columns
from dld_core.datasets.name_parsing import has_keyword
from dld_core.datasets.records import format_list
from dld_core.datasets.tabular.column_keywords import ANNOTATOR_KEYWORDS, CLASS_KEYWORDS
from dld_core.datasets.tabular.file_parsers import KeyPath
from dld_core.datasets.tabular.tables import Table, sample_rows


class TableGroup:
    """Tables with the same columns that match disjoint sets of images."""

    def __init__(self, first_table: Table) -> None:
        self.first_table = first_table
        self.tables = [first_table]
        self.matched_images = set(first_table.matched_images)

    def try_add_table(self, table: Table) -> bool:
        """Add `table` if it belongs to this group, and return whether it does."""
        first = self.first_table
        is_same_kind = (
            table.columns == first.columns
            and table.holds_predictions == first.holds_predictions
            and table.is_own_export == first.is_own_export
        )
        if not is_same_kind or not self.matched_images.isdisjoint(table.matched_images):
            return False
        self.tables.append(table)
        self.matched_images |= table.matched_images
        return True

    @cached_property
    def column_sample(self) -> ColumnSample:
        """Stripped cells from matched rows, for each column other than the paths, row indexes and splits."""
        matched_rows = []
        for table in self.tables:
            for row, images in zip(table.rows, table.images_by_row, strict=True):
                if images:  # a joined row counts once for each image, as it would in a single table
                    matched_rows += [row] * len(images) if table.join else [row]
        sampled_rows = sample_rows(matched_rows)
        first = self.first_table
        excluded_columns = {first.path_column, *first.index_columns, *find_split_columns(first)}
        return {
            column: [cells[column_index].strip() for cells in sampled_rows]
            for column_index, column in enumerate(first.columns)
            if column not in excluded_columns
        }

    @cached_property
    def annotator_column(self) -> str:
        """The column that identifies the annotator in a table with a row for each vote, or ""."""
        has_repeated_images = sum(len(table.rows) for table in self.tables) > len(self.matched_images)
        keywords = ANNOTATOR_KEYWORDS | {"user", "username"} if has_repeated_images else ANNOTATOR_KEYWORDS
        for column in self.column_sample:
            heading = self.first_table.get_meaningful_keys(column)[-1]
            is_vote_column = has_keyword(heading, CLASS_KEYWORDS) or any(map(str.isdigit, heading))
            if has_keyword(heading, keywords) and not is_vote_column:
                return column
        return ""

    @cached_property
    def _region_owners(self) -> set[KeyPath]:
        return set().union(*map(find_region_owners, self.tables))

    def labels_regions(self, column: str) -> bool:
        """Return whether the values of `column` belong to boxes or other regions, not to whole images."""
        is_owned = is_owned_by_any(self.first_table.get_key_path(column), self._region_owners)
        return is_owned or self.holds_box_lists(column)

    def holds_box_lists(self, column: str) -> bool:
        """Return whether the cells of `column` list boxes with their labels, as `cat 0 0 9 9` does."""
        return column != self.first_table.fixed_label_column and are_box_lists(self.column_sample.get(column, []))

    @property
    def has_regions(self) -> bool:
        """Whether it describes regions at all, in columns or serialized in cells."""
        if self._region_owners or any(map(self.holds_box_lists, self.column_sample)):
            return True
        return any(map(contains_serialized_regions, self.column_sample.values()))

    @property
    def display_name(self) -> str:
        names = format_list((table.name for table in self.tables), 3)
        if join := self.first_table.join:
            base_names = format_list((table.name for table in join.base_tables), 3)
            return f"{names}, joined to {base_names} by “{self.first_table.path_column}”"
        return names


def group_tables(tables: list[Table]) -> list[TableGroup]:
    """Partition `tables` into groups. A training table comes first in its group."""
    groups_by_schema: dict[tuple[str, ...], list[TableGroup]] = defaultdict(list)
    for table in sorted(tables, key=lambda table: table.split_kind != "train"):
        groups = groups_by_schema[tuple(table.columns)]
        if not any(group.try_add_table(table) for group in groups):
            groups.append(TableGroup(table))
    return [group for groups in groups_by_schema.values() for group in groups]
