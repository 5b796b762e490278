"""Store a dataclass of arrays as a directory of .npy files. Loading memory-maps them, and unpickles nothing.

A file is named after its field's storage key. The keys of nested dataclasses are joined with dots, as in
`doubts.model.scale.npy`.
"""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

import numpy as np

from dld_core.base.errors import CuratorError
from dld_core.base.files import write_atomically
from dld_core.base.storage_keys import get_storage_key


def save_dataclass(directory: Path, value: Any) -> None:
    """Create `directory` atomically, with a file for each array of `value`. Fields that are None are omitted."""
    with write_atomically(directory) as partial_directory:
        partial_directory.mkdir()
        for key, array in iterate_arrays(value):
            save_array(partial_directory / f"{key}.npy", array)


def load_dataclass[T](directory: Path, schema: type[T], key_prefix: str = "") -> T:
    """Load what `save_dataclass` stored.

    A field with a default may be absent, as it is from runs that predate it. If only some of its files are, that is
    an error.
    """
    values: dict[str, Any] = {}
    type_hints = get_type_hints(schema)
    for field in fields(schema):  # type: ignore[arg-type]
        key = key_prefix + get_storage_key(field)
        is_optional = field.default is not MISSING or field.default_factory is not MISSING
        if is_optional and not any(directory.glob(f"{key}.*")):
            continue
        type_hint = type_hints[field.name]
        nested_schema: Any = next(filter(is_dataclass, (type_hint, *get_args(type_hint))), None)
        if nested_schema:
            values[field.name] = load_dataclass(directory, nested_schema, f"{key}.")
        else:
            values[field.name] = load_array(directory / f"{key}.npy")
    return schema(**values)


def load_or_compute[T](directory: Path, schema: type[T], compute: Callable[[], T]) -> T:
    """Load the stored result, computing and storing it first if `directory` does not exist."""
    if not directory.exists():
        save_dataclass(directory, compute())
    return load_dataclass(directory, schema)


def iterate_arrays(value: Any, key_prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the storage key and the value of each stored array of a dataclass, recursively."""
    for field in fields(value):
        key, member = get_storage_key(field), getattr(value, field.name)
        if member is None:
            continue
        if is_dataclass(member):
            yield from iterate_arrays(member, f"{key_prefix}{key}.")
        else:
            yield key_prefix + key, member


def save_array(file: Path, array: np.ndarray) -> None:
    """Write a .npy file, raising `OSError` if the disk is full."""
    # Given a real file object, numpy writes through C's stdio and misses an error in the final flush.
    with file.open("wb") as stream:
        np.save(SimpleNamespace(write=stream.write), array, allow_pickle=False)


def load_array(file: Path) -> np.ndarray:
    """Memory-map a .npy file, copy-on-write."""
    try:
        return np.asarray(np.load(file, mmap_mode="c", allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise CuratorError(f"{file} is damaged.") from error
