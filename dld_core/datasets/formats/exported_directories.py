"""Read the class directories that DLD Curator exports, whose layout and exact names a JSON file records."""

import msgspec

from dld_core.base.errors import CuratorError
from dld_core.datasets.containers.directories import DirectoryListing
from dld_core.datasets.records import Manifest, ManifestEntry

DIRECTORY_NAMES_FILE = "dld-directories.json"


class DirectoryNames(msgspec.Struct):
    """The split or class that each directory name stands for. `splits` is empty if there is no split level."""

    splits: dict[str, str]
    classes: dict[str, str]


def read_exported_directories(listing: DirectoryListing) -> Manifest | None:
    """Read `[split/]class/image`. Return None if the names file is absent, or the tree no longer has that shape.

    An image's directory decides its label, so files can be moved, and directories added or renamed.
    """
    if DIRECTORY_NAMES_FILE not in listing.other_files:
        return None
    names_file = listing.root / DIRECTORY_NAMES_FILE
    try:
        names = msgspec.json.decode(names_file.read_bytes(), type=DirectoryNames)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CuratorError(f"{names_file} is damaged ({error}). Delete it, or export again.") from error

    depth = 2 if names.splits else 1
    if any(path.count("/") != depth for path in listing.images):
        return None
    entries = []
    for path in listing.images:
        *split_directories, class_directory, _ = path.split("/")
        split = names.splits.get(split_directories[0], split_directories[0]) if split_directories else ""
        entries.append(ManifestEntry(path, names.classes.get(class_directory, class_directory), split))
    return Manifest("DLD Curator's export of class folders", entries, input_files=[names_file])
