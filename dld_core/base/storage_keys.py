"""Explicit storage keys for dataclass fields, so that renaming a field does not change the stored format."""

from dataclasses import Field
from typing import Any

_METADATA_KEY = "storage_key"


def stored_as(key: str) -> dict[str, str]:
    """Return the metadata of a field that is stored under `key`. The key is part of the project format."""
    return {_METADATA_KEY: key}


def get_storage_key(field: Field[Any]) -> str:
    """Return the key that `field` was declared with."""
    if _METADATA_KEY not in field.metadata:
        raise TypeError(f"Field {field.name!r} has no storage key; declare it with field(metadata=stored_as(...)).")
    return field.metadata[_METADATA_KEY]
