"""Scan a directory tree, and split the relative POSIX paths that the scan returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dld_core.base import limits
from dld_core.images.decode import IMAGE_SUFFIXES

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}


@dataclass
class DirectoryListing:
    """The contents of a directory tree, as sorted POSIX paths relative to `root`."""

    root: Path
    images: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)
    directories: list[str] = field(default_factory=list)
    unreadable_directories: list[str] = field(default_factory=list)  # no permission to list them


def is_hidden(name: str) -> bool:
    """Return whether `name` is a dotfile, an Office lock file or operating system metadata."""
    return name.startswith((".", "~$")) or name in _SYSTEM_NAMES


def scan_directory(root: Path) -> DirectoryListing:
    """List `root` recursively without hidden files. Symbolic links are followed unless they form a cycle."""
    listing = DirectoryListing(root)

    def scan_subdirectory(prefix: str, ancestor_paths: frozenset[str]) -> None:
        real_path = os.path.realpath(root / prefix)
        if real_path in ancestor_paths:
            return
        try:
            entries = [entry for entry in os.scandir(root / prefix) if not is_hidden(entry.name)]
        except PermissionError:
            listing.unreadable_directories.append(prefix or ".")
            return
        for entry in entries:
            path = prefix + entry.name
            if entry.is_dir():
                listing.directories.append(path)
                scan_subdirectory(f"{path}/", ancestor_paths | {real_path})
            elif get_suffix(entry.name) in IMAGE_SUFFIXES:
                listing.images.append(path)
            else:
                listing.other_files.append(path)
        limits.check_limit(len(listing.images), limits.MAX_ROWS, "images")

    scan_subdirectory("", frozenset())
    for paths in (listing.images, listing.other_files, listing.directories):
        paths.sort()
    return listing


def get_parent_path(path: str) -> str:
    """Return "a/b" for `a/b/c.jpg`, and "" for `c.jpg`."""
    return path.rpartition("/")[0]


def get_directory_names(path: str) -> list[str]:
    """Return ["a", "b"] for `a/b/c.jpg`."""
    return path.split("/")[:-1]


def get_base_name(path: str) -> str:
    """Return "c.jpg" for `a/b/c.jpg`."""
    return path.rpartition("/")[2]


def get_stem(path: str) -> str:
    """Return "c" for `a/b/c.jpg`."""
    name = get_base_name(path)
    return name.rpartition(".")[0] or name


def get_suffix(path: str) -> str:
    """Return ".jpg" for `a/b/c.JPG`."""
    stem, dot, suffix = get_base_name(path).rpartition(".")
    return (dot + suffix).lower() if stem else ""
