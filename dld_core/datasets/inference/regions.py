"""Detect columns that describe boxes or other regions, whose labels are not those of whole images."""

import re

from dld_core.datasets.name_parsing import normalize_name
from dld_core.datasets.tabular.file_parsers import KeyPath
from dld_core.datasets.tabular.tables import Table

_REGION_NAMES = r"bbox.*|boundingbox.*|box(es)?|xmin|xcenter|x1|encodedpixels|rle.*|segmentation|polygon"
_REGION_COLUMN_PATTERN = re.compile(_REGION_NAMES)
# Within a nested annotation, these keys also denote geometry.
_NESTED_REGION_KEY_PATTERN = re.compile(
    rf"{_REGION_NAMES}|box2d|coordinates|geometry|(key)?points|\w*vertices|topx?|shapeattributes"
    r"|(rectangle|polygon|brush)labels"
)
_SERIALIZED_REGION_PATTERN = re.compile(
    r"""["'](bbox|bounding_box|box2d|coordinates|shape_attributes|(rectangle|polygon)labels)["']"""
)
_BOX_LIST_PATTERN = re.compile(r"(?:[^\W\d]\S*(?: +-?[\d.]+){4}(?: +|$))+")  # `cat 0 0 9 9 dog 2 2 5 5`
_SAMPLE_SIZE = 20  # cells of a column that are inspected


def find_region_owners(table: Table) -> set[KeyPath]:
    """Return the key paths of the objects in `table` that have a region. The empty path denotes the row itself."""
    if table.raw.has_regions:
        return {()}
    if table.is_cleaned_table:  # its labels are those of whole images, whatever columns the source had
        return set()
    owners = set()
    for column in table.columns:
        key_path = table.get_key_path(column)
        if column == table.path_column or key_path[0] == table.fixed_label_column:
            continue
        for depth, key in enumerate(key_path):
            pattern = _NESTED_REGION_KEY_PATTERN if depth else _REGION_COLUMN_PATTERN
            if pattern.fullmatch(normalize_name(key)):
                owners.add(key_path[:depth])
    if table.join and is_region_attribute(table.join.base_tables[0], table.join.base_column):
        owners.add(())
    return owners


def is_region_attribute(table: Table, column: str) -> bool:
    """Return whether `column` belongs to an object that has a region."""
    return is_owned_by_any(table.get_key_path(column), find_region_owners(table))


def is_owned_by_any(key_path: KeyPath, owners: set[KeyPath]) -> bool:
    return any(key_path[: len(owner)] == owner for owner in owners)


def contains_serialized_regions(cells: list[str]) -> bool:
    """Return whether the leading `cells` hold JSON that describes boxes or polygons."""
    return any(_SERIALIZED_REGION_PATTERN.search(cell) for cell in cells[:_SAMPLE_SIZE])


def are_box_lists(cells: list[str]) -> bool:
    """Return whether the leading non-empty `cells` each list boxes as a label and four coordinates."""
    filled_cells = [cell for cell in cells[:_SAMPLE_SIZE] if cell]
    return bool(filled_cells) and all(map(_BOX_LIST_PATTERN.fullmatch, filled_cells))


def parse_box_list_labels(cell: str) -> list[str]:
    """Return the distinct labels of a cell for which `are_box_lists` holds."""
    return list(dict.fromkeys(cell.split()[::5]))
