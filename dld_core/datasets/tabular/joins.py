"""Match tables that name no images through a key that they share with a table that does.

A joined table keeps its own rows and columns. Each row denotes the images of the base table's rows with its key.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from dld_core.datasets.label_normalization import get_label_key
from dld_core.datasets.name_parsing import has_keyword, is_number, parse_keywords, tokenize_name
from dld_core.datasets.path_matching import format_mismatch_notes, has_image_suffix
from dld_core.datasets.tabular.path_columns import is_index_name
from dld_core.datasets.tabular.tables import POSITION_COLUMN, Join, Table, sample_rows

_ID_KEYWORDS = parse_keywords("id ids uid uuid")
_IMAGE_ENTITIES = parse_keywords("image img photo picture file media asset")
_MIN_KEY_OVERLAP = 0.5  # the fraction of distinct keys that must occur in the other table
_MIN_TEXT_KEYS = 10  # fewer distinct texts may be classes
_MAX_JOINED_TABLES = 50


class _KeyEvidence(IntEnum):
    """Why two columns may be one key, in ascending order of reliability."""

    NONE = 0
    BOTH_NAMED_ID = 1  # each table may number its own rows
    UNIQUE_TEXT = 2  # values such as hashes do not coincide by chance
    MATCHING_NAMES = 3  # `mediaID` and `media_id`, or `image_id` and the `id` of images.csv


class _Link(NamedTuple):
    """A possible join of `table`, on its `column`."""

    evidence: _KeyEvidence
    table: Table
    column: str
    join: Join
    images_by_key: dict[str, list[str]]

    @property
    def priority(self) -> tuple[bool, _KeyEvidence, int]:
        """A key for each image outranks a key for each site, and a finer key a coarser one."""
        is_reliable = self.evidence > _KeyEvidence.BOTH_NAMED_ID
        return is_reliable and not self.join.is_many_to_one, self.evidence, len(self.images_by_key)


def join_tables(matched_tables: list[Table], unmatched_tables: list[Table]) -> list[Table]:
    """Return `matched_tables`, followed by those `unmatched_tables` that join to them, directly or in a chain.

    A table whose ids matched file stems is joined instead if those ids are really keys into another table.
    """
    id_tables = [table for table in matched_tables if table.has_header and not _has_file_names(table)]
    resolved_tables = {table: table for table in matched_tables if table not in id_tables}  # by original table
    pending_tables = [*unmatched_tables[:_MAX_JOINED_TABLES], *id_tables[:_MAX_JOINED_TABLES]]
    _resolve_links(pending_tables, resolved_tables)

    # The remaining ids denote file stems, so their tables can now be the base of further joins.
    resolved_tables = {table: table for table in id_tables} | resolved_tables
    _resolve_links([table for table in pending_tables if table not in resolved_tables], resolved_tables)
    return [resolved_tables[table] for table in (*matched_tables, *unmatched_tables) if table in resolved_tables]


def _resolve_links(pending_tables: list[Table], resolved_tables: dict[Table, Table]) -> None:
    """Join `pending_tables` to the values of `resolved_tables`, best link first, and add each result to it."""
    while True:
        base_tables = list(resolved_tables.values())
        unresolved_tables = [table for table in pending_tables if table not in resolved_tables]
        links = [link for table in unresolved_tables for link in _find_links(table, base_tables) if _may_apply(link)]
        if not links:
            return
        link = max(links, key=lambda link: link.priority)
        joined_table = _apply_link(link)
        is_redundant = bool(link.table.images_by_row) and all(
            not joined_images or set(joined_images) == set(direct_images)
            for direct_images, joined_images in zip(link.table.images_by_row, joined_table.images_by_row, strict=True)
        )
        resolved_tables[link.table] = link.table if is_redundant else joined_table


def _may_apply(link: _Link) -> bool:
    """Return whether the link's table has no matches of its own, or the link is more credible than those."""
    table = link.table
    if not table.path_column:
        return True
    if link.evidence < _KeyEvidence.MATCHING_NAMES:
        return False
    if link.column == table.path_column:
        return True
    # Class ids can equal a few file stems by chance.
    is_fine_key = len(set(table.get_cells(link.column))) >= len(set(table.get_cells(table.path_column)))
    is_same_file = link.join.base_tables[0].file == table.file
    return table.has_weak_path_match and is_fine_key and (is_same_file or not link.join.is_many_to_one)


def _has_file_names(table: Table) -> bool:
    column_index = table.columns.index(table.path_column)
    return any(has_image_suffix(cells[column_index]) for _, cells in table.rows[:10])


def _find_links(table: Table, matched_tables: list[Table]) -> Iterator[_Link]:
    """Yield a link for each pair of columns whose names or values identify them as one key."""
    base_tables_by_key: dict[tuple[str, str, _KeyEvidence], list[Table]] = defaultdict(list)
    text_key_columns = _find_unique_text_columns(table)
    for base_table in matched_tables:
        if not base_table.has_header or base_table.is_own_export or base_table.holds_predictions:
            continue
        base_text_key_columns = _find_unique_text_columns(base_table) if text_key_columns else set()
        for column in table.columns:
            for base_column in base_table.columns:
                evidence = _compare_names(table, column, base_table, base_column)
                if column in text_key_columns and base_column in base_text_key_columns:
                    evidence = max(evidence, _KeyEvidence.UNIQUE_TEXT)
                if evidence:
                    base_tables_by_key[column, base_column, evidence].append(base_table)

    for (column, base_column, evidence), base_tables in base_tables_by_key.items():
        if link := _build_link(table, column, _select_nearest(table, base_tables), base_column, evidence):
            yield link


def _find_unique_text_columns(table: Table) -> set[str]:
    """Return the columns of text whose sampled cells are all distinct or, if they are named as ids, many."""
    sampled_rows = sample_rows(table.rows)
    columns = set()
    for column_index, column in enumerate(table.columns):
        values = {cells[column_index] for cells in sampled_rows}
        min_count = (
            len(sampled_rows) / 4 if has_keyword(column, _ID_KEYWORDS) else max(len(sampled_rows), _MIN_TEXT_KEYS)
        )
        if column != table.path_column and len(values) >= min_count and not any(map(is_number, values)):
            columns.add(column)
    return columns


def _compare_names(table: Table, column: str, base_table: Table, base_column: str) -> _KeyEvidence:
    tokens = tokenize_name(table.get_key_path(column)[-1])
    base_tokens = tokenize_name(base_table.get_key_path(base_column)[-1])
    is_primary_key = _is_primary_key(column)
    is_base_primary_key = _is_primary_key(base_column)
    if is_primary_key and is_base_primary_key:
        has_foreign_key = any(_get_entity(tokenize_name(other)) for other in table.columns if other != column)
        return _KeyEvidence.NONE if has_foreign_key else _KeyEvidence.BOTH_NAMED_ID
    if is_base_primary_key:
        refers_to_images = base_table.join is None and _get_entity(tokens) in _IMAGE_ENTITIES
        is_key = refers_to_images or _refers_to_table(tokens, base_table)
    elif is_primary_key or column == POSITION_COLUMN:
        is_key = _refers_to_table(base_tokens, table)
    else:
        is_key = "".join(tokens) == "".join(base_tokens) and not is_index_name(column) and tokens != ("id",)
    return _KeyEvidence.MATCHING_NAMES if is_key else _KeyEvidence.NONE


def _is_primary_key(column: str) -> bool:
    tokens = tokenize_name(column)
    return len(tokens) == 1 and tokens[0] in _ID_KEYWORDS


def _get_entity(tokens: tuple[str, ...]) -> str:
    """Return "category" for the tokens of `category_id`, and "" for a name of another form."""
    return tokens[-2] if len(tokens) > 1 and tokens[-1] in _ID_KEYWORDS else ""


def _refers_to_table(tokens: tuple[str, ...], table: Table) -> bool:
    """Return whether a column such as `category_id` is named after a table such as `categories`."""
    word_stem = _get_entity(tokens).removesuffix("y")
    return bool(word_stem) and any(
        token.startswith(word_stem) for token in tokenize_name(table.raw.title or table.stem)
    )


def _select_nearest(table: Table, base_tables: list[Table]) -> list[Table]:
    """Keys may be local to a file, a directory or a split, so prefer the base tables that share one with `table`."""
    directory, split_kind = posixpath.dirname(table.file_name), table.split_kind
    for is_near in (
        lambda other: other.file == table.file,
        lambda other: posixpath.dirname(other.file_name) == directory,
        lambda other: bool(split_kind) and other.split_kind == split_kind,
    ):
        base_tables = list(filter(is_near, base_tables)) or base_tables
    return base_tables


def _build_link(
    table: Table, column: str, base_tables: list[Table], base_column: str, evidence: _KeyEvidence
) -> _Link | None:
    """Return the link if the key is unique on at least one side, and enough of its values occur on both."""
    keys = [get_label_key(cell) for cell in table.get_cells(column) if cell.strip()]
    distinct_keys = set(keys)
    indexes = [base_table.get_key_index(base_column) for base_table in base_tables]
    if all(index.images_by_key.keys().isdisjoint(distinct_keys) for index in indexes):
        return None
    images_by_key: dict[str, list[str]] = defaultdict(list)
    for index in indexes:
        for key, images in index.images_by_key.items():
            images_by_key[key] += images
    is_unique_in_base = all(index.is_unique for index in indexes)
    if is_unique_in_base and len(images_by_key) < sum(len(index.images_by_key) for index in indexes):
        images_by_key = defaultdict(list, {key: list(dict.fromkeys(images)) for key, images in images_by_key.items()})
        if any(len(images) > 1 for images in images_by_key.values()):
            return None  # each base table numbers its own rows

    shared_count = len(distinct_keys & images_by_key.keys())
    key_counts = len(distinct_keys), len(images_by_key)
    required_count = _MIN_KEY_OVERLAP * (max(key_counts) if evidence == _KeyEvidence.BOTH_NAMED_ID else min(key_counts))
    if shared_count < max(2, required_count) or not (is_unique_in_base or len(distinct_keys) == len(keys)):
        return None
    if column == POSITION_COLUMN and shared_count < len(images_by_key):  # the ids do not count from 0
        return None
    join = Join(base_tables, base_column, is_many_to_one=not is_unique_in_base)
    return _Link(evidence, table, column, join, dict(images_by_key))


def _apply_link(link: _Link) -> Table:
    table = link.table
    keys = table.get_cells(link.column)
    images_by_row = [link.images_by_key.get(get_label_key(key), []) for key in keys]
    unmatched_rows = [
        f"row {row_number} ({key or 'no key'})"
        for (row_number, _), key, images in zip(table.rows, keys, images_by_row, strict=True)
        if not images and not link.join.is_many_to_one  # a lookup table may have unused rows
    ]
    return replace(
        table,
        path_column=link.column,
        images_by_row=images_by_row,
        notes=[f"{table.name}: {note}" for note in format_mismatch_notes(unmatched_rows, [])],
        alternative_path_columns=[],
        has_weak_path_match=False,
        join=link.join,
    )
