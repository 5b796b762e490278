"""Find and read all tables of a data set: label files, collections of JSON files, and tables that join to those."""

import os
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

from dld_core.base.errors import CuratorError
from dld_core.datasets.containers.directories import DirectoryListing, get_suffix
from dld_core.datasets.formats.dataset_cards import read_card_class_names
from dld_core.datasets.inference.column_weights import weigh_columns
from dld_core.datasets.inference.label_sources import Weight
from dld_core.datasets.inference.sidecars import Sidecars
from dld_core.datasets.inference.table_groups import TableGroup
from dld_core.datasets.path_matching import PathMatcher
from dld_core.datasets.records import DatasetConfig
from dld_core.datasets.tabular.file_parsers import RawTable
from dld_core.datasets.tabular.joins import join_tables
from dld_core.datasets.tabular.json_documents import starts_like_json
from dld_core.datasets.tabular.label_files import ARRAY_SUFFIXES, LABEL_FILE_SUFFIXES, read_raw_tables
from dld_core.datasets.tabular.record_files import STEM_MATCH_COLUMN, RecordFiles, read_record_files
from dld_core.datasets.tabular.table_reader import build_unmatched_tables, match_raw_tables
from dld_core.datasets.tabular.tables import Table, UnrelatedFileError

# Files that may hold labels, in formats that are not read, or read only in some forms.
_UNSUPPORTED_TABLE_SUFFIXES = (
    *(".xls", ".ods", ".numbers", ".csv.gz", ".csv.zip", ".yaml", ".yml", ".sqlite"),
    *(".pkl", ".h5", ".feather", ".arrow", *ARRAY_SUFFIXES),
)
_MAX_PROBED_FILES_PER_SUFFIX = 20  # more files of an array format or an unknown one are per-image data
_SIDECAR_SAMPLE_SIZE = 100  # JSON sidecars that are searched for a label before all are read


class TableDiscovery:
    """The tables that refer to the images of a data set.

    Attributes:
        requested_tables: The tables of the file that `config.labels` names.
        discovered_tables: The tables of all other files.
        read_errors: By relative path, why a file gave no table.
        record_paths: The JSON files that were read as records of one table.
    """

    def __init__(
        self,
        listing: DirectoryListing,
        matcher: PathMatcher,
        config: DatasetConfig,
        sidecars: Sidecars,
        record_collections: list[RecordFiles],
    ) -> None:
        self._root, self._matcher, self._config = listing.root, matcher, config
        self._matched_tables: list[Table] = []
        self._unmatched_tables: list[Table] = []
        self.read_errors: dict[str, CuratorError] = {}
        self.record_paths: set[str] = set()

        requested_file = Path(os.path.abspath(config.labels)) if config.labels else None
        requested_name = self._read_requested_file(requested_file) if requested_file else ""
        per_image_files = sidecars.files.union(*(collection.paths for collection in record_collections))
        self._read_label_files([path for path in listing.other_files if path not in per_image_files])
        has_json_sidecar_source = any(item.choice["labels_from"] == "sidecars:json" for item in sidecars.label_sources)
        for collection in record_collections:
            if not collection.is_matched_by_stem or self._are_sidecars_needed(collection, has_json_sidecar_source):
                self._read_record_collection(collection)

        self._add_card_class_names()
        tables = join_tables(self._matched_tables, self._unmatched_tables)
        self.requested_tables = [table for table in tables if table.file == requested_file]
        self.discovered_tables = [table for table in tables if table.file != requested_file]
        if requested_file and not self.requested_tables:
            raise self.read_errors[requested_name]
        for table in tables:
            self.read_errors.pop(table.file_name, None)

    def _read_requested_file(self, file: Path) -> str:
        """Read `file`, and return its table name. Only a lack of matches is deferred, as a join may supply them."""
        name = file.relative_to(self._root).as_posix() if file.is_relative_to(self._root) else file.name
        try:
            self._add_tables(file, name, read_raw_tables(file, self._matcher.images), self._config.path_column)
        except UnrelatedFileError as error:
            self.read_errors[name] = error
        return name

    def _read_label_files(self, paths: list[str]) -> None:
        config = self._config
        suffix_counts = Counter(map(get_suffix, paths))
        for path in paths:
            file, suffix = self._root / path, get_suffix(path)
            if str(file) in (config.labels, config.embeddings):
                continue
            if suffix in LABEL_FILE_SUFFIXES - ARRAY_SUFFIXES:
                self._read_label_file(path)
                continue
            # Such files are rarely label files, so only success is reported.
            with suppress(OSError):
                is_probed = suffix_counts[suffix] <= _MAX_PROBED_FILES_PER_SUFFIX
                if is_probed and (suffix in ARRAY_SUFFIXES or starts_like_json(file)):
                    self._read_label_file(path)
                    self.read_errors.pop(path, None)
            if path.lower().endswith(_UNSUPPORTED_TABLE_SUFFIXES):
                message = f"{path} cannot be read. If it holds the labels, save it as CSV."
                self.read_errors[path] = UnrelatedFileError(message)

    def _read_label_file(self, path: str) -> None:
        file = self._root / path
        if not file.is_file():
            return
        try:
            path_column = "" if self._config.labels else self._config.path_column
            self._add_tables(file, path, read_raw_tables(file, self._matcher.images), path_column)
        except CuratorError as error:
            self.read_errors[path] = error
        except PermissionError:
            self.read_errors[path] = CuratorError(f"There is no permission to read {path}.")

    def _add_card_class_names(self) -> None:
        """Give the metadata tables of a Hugging Face imagefolder the class names of its README.md, if they use them."""
        tables = [table for table in self._matched_tables if table.stem == "metadata" and "label" in table.columns]
        class_names = set(read_card_class_names(self._root / "README.md")) if tables else set()
        for table in tables:
            if not class_names.isdisjoint(table.get_cells("label")):
                table.raw.known_labels = class_names

    def _are_sidecars_needed(self, collection: RecordFiles, has_sidecar_source: bool) -> bool:
        """Return whether the user selects a column of JSON sidecars, or a sample of them has a likely label column."""
        if self._config.labels_from == collection.table_name:
            return True
        sampled_paths = random.Random(0).sample(collection.paths, min(len(collection.paths), _SIDECAR_SAMPLE_SIZE))
        try:
            raw, path_column = self._parse_record_collection(collection._replace(paths=sampled_paths))
            (table,) = match_raw_tables(self._root / "*", "*", [raw], self._matcher, path_column)
        except CuratorError:
            return False
        if self._config.label_column and table.find_column(self._config.label_column):
            return True
        weights = weigh_columns(TableGroup(table), ())
        return not has_sidecar_source and max(weights.values(), default=0.0) >= Weight.ONLY_COLUMN

    def _read_record_collection(self, collection: RecordFiles) -> None:
        name = collection.table_name
        try:
            raw, path_column = self._parse_record_collection(collection)
            self._add_tables(self._root / name, name, [raw], path_column)
            self.record_paths.update(collection.paths)
        except CuratorError as error:
            self.read_errors[name] = error

    def _parse_record_collection(self, collection: RecordFiles) -> tuple[RawTable, str]:
        """Return the raw table, and its path column if that is known."""
        try:
            raw = read_record_files(self._root, collection, self._matcher)
        except (OSError, RecursionError, AttributeError, TypeError) as error:
            raise CuratorError(f"The files {collection.table_name} cannot be read ({error}).") from error
        _, header = raw.rows[0]
        return raw, STEM_MATCH_COLUMN if STEM_MATCH_COLUMN in header else ""

    def _add_tables(self, file: Path, name: str, raw_tables: list[RawTable], path_column: str) -> None:
        """Match `raw_tables` to the images, and keep the others for joining. Errors of the matching propagate."""
        try:
            tables = match_raw_tables(file, name, raw_tables, self._matcher, path_column)
        except UnrelatedFileError:
            self._unmatched_tables += build_unmatched_tables(file, name, raw_tables)
            raise
        self._matched_tables += tables
        other_raw_tables = [raw for raw in raw_tables if raw.title and all(raw is not table.raw for table in tables)]
        self._unmatched_tables += build_unmatched_tables(file, name, other_raw_tables)
