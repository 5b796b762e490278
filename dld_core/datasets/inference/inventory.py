"""Collect everything in a data set that may carry labels or splits."""

from dataclasses import replace

from dld_core.datasets.containers.directories import DirectoryListing
from dld_core.datasets.inference.column_labels import find_table_sources
from dld_core.datasets.inference.directory_labels import find_directory_sources
from dld_core.datasets.inference.directory_roles import DirectoryRoles
from dld_core.datasets.inference.filename_labels import find_filename_sources, find_filename_splits
from dld_core.datasets.inference.label_sources import LabelSource
from dld_core.datasets.inference.masks import find_masks
from dld_core.datasets.inference.sidecars import find_sidecars
from dld_core.datasets.inference.table_discovery import TableDiscovery
from dld_core.datasets.inference.table_groups import group_tables
from dld_core.datasets.name_parsing import get_split_kind
from dld_core.datasets.path_matching import PathMatcher
from dld_core.datasets.records import DatasetConfig
from dld_core.datasets.tabular.record_files import find_record_files


class DatasetInventory:
    """The images, masks, directory roles, sidecars and tables of a data set.

    Attributes:
        listing: The files, without the masks.
        requested_tables: The tables of the file that `config.labels` names.
        tables: Those, followed by all other tables that refer to images.
        read_errors: By relative path, why a file could not be read as a table.
        record_paths: The JSON files that were read as records of one table.
        images_needing_labels: All images except test images and those that a directory declares unlabeled.
    """

    def __init__(self, listing: DirectoryListing, config: DatasetConfig) -> None:
        self.config = config
        self.masks = find_masks(listing)
        images = [image for image in listing.images if image not in self.masks]
        self.listing = replace(listing, images=images)
        self.matcher = PathMatcher(images)
        self.directory_roles = DirectoryRoles(self.listing)
        record_collections = find_record_files(self.listing, self.matcher)
        non_sidecar_paths = {
            path for files in record_collections if not files.is_matched_by_stem for path in files.paths
        }
        possible_sidecars = [path for path in listing.other_files if path not in non_sidecar_paths]
        self.sidecars = find_sidecars(replace(self.listing, other_files=possible_sidecars), self.matcher)

        discovery = TableDiscovery(self.listing, self.matcher, config, self.sidecars, record_collections)
        self.read_errors, self.record_paths = discovery.read_errors, discovery.record_paths
        self.requested_tables = discovery.requested_tables
        self.tables = discovery.requested_tables + discovery.discovered_tables
        self.table_groups = group_tables(discovery.requested_tables) + group_tables(discovery.discovered_tables)

        roles = {image: self.directory_roles.get_role(image) for image in images}
        self.directory_splits = {image: role.split for image, role in roles.items() if role.split}
        self.filename_splits = find_filename_splits(images)
        self.test_images = self._find_test_images()
        unlabeled_images = {image for image, role in roles.items() if role.is_unlabeled}
        self.images_needing_labels = set(images) - self.test_images - unlabeled_images or set(images)

    def find_label_sources(self) -> list[LabelSource]:
        """Return every possible source of labels, unranked."""
        sources = []
        for group in self.table_groups:
            sources += find_table_sources(group, self.config, self.test_images)
        sources += find_directory_sources(self.directory_roles)
        sources += self.sidecars.label_sources
        sources += find_filename_sources(self.listing.images, self.images_needing_labels, bool(self.filename_splits))
        return sources

    def find_region_file(self) -> str:
        """Return the path of a file that annotates boxes or other regions, or ""."""
        region_tables = (group.first_table.name for group in self.table_groups if group.has_regions)
        return self.sidecars.region_file or next(region_tables, "")

    def _find_test_images(self) -> set[str]:
        """Return the images that a table's name, a directory or a file name assigns to testing or prediction."""
        splits = self.filename_splits | self.directory_splits
        test_images = {image for image, split in splits.items() if get_split_kind(split) in ("test", "predict")}
        return test_images.union(*(table.matched_images for table in self.tables if table.split_kind == "test"))
