"""A cache of features keyed by file content, in shards that are written atomically."""

import secrets
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from dld_core.base.files import write_atomically

VIEW_NAMES = ("weak", "strong")
_CONTENT_HASH_KEY = "content"


class FeatureCache:
    """The features of one embedding pass, in one directory. Several processes may add shards concurrently."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_content_hashes(self) -> set[str]:
        """Return the hashes that have features. A corrupt shard is deleted, so its images are embedded again."""
        content_hashes: set[str] = set()
        for shard_path in self._list_shards():
            try:
                with np.load(shard_path) as shard:
                    content_hashes.update(shard[_CONTENT_HASH_KEY].astype(str).tolist())
            except ValueError, KeyError, EOFError, zipfile.BadZipFile:
                shard_path.unlink()
        return content_hashes

    def add_shard(self, content_hashes: list[str], views: list[np.ndarray]) -> None:
        """Store the weak view, and the strong view if given. Each is (len(content_hashes), n_features)."""
        arrays: dict[str, Any] = {_CONTENT_HASH_KEY: np.array(content_hashes, "S")}
        arrays.update(zip(VIEW_NAMES, views, strict=False))
        with write_atomically(self.directory / f"shard-{secrets.token_hex(8)}.npz") as temporary_path:
            np.savez(temporary_path, **arrays)

    def read_views(self, content_hashes: list[str]) -> list[np.ndarray]:
        """Return the weak view, and the strong view if stored, with a float16 row for each hash. All must be cached."""
        unique_hashes, unique_index = np.unique(np.array(content_hashes, "S"), return_inverse=True)
        views: dict[str, np.ndarray] = {}
        for shard_path in self._list_shards():
            with np.load(shard_path) as shard:
                shard_hashes = shard[_CONTENT_HASH_KEY]
                rows = np.searchsorted(unique_hashes, shard_hashes).clip(max=len(unique_hashes) - 1)
                is_requested = unique_hashes[rows] == shard_hashes
                if not is_requested.any():
                    continue
                for name in (name for name in VIEW_NAMES if name in shard):
                    features = shard[name]
                    if name not in views:
                        views[name] = np.empty((len(unique_hashes), features.shape[1]), np.float16)
                    views[name][rows[is_requested]] = features[is_requested]
        # Popping frees each view before the next is copied.
        return [views.pop(name)[unique_index] for name in list(views)]

    def _list_shards(self) -> list[Path]:
        return sorted(self.directory.glob("shard-*.npz"))
