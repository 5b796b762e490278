"""DLD Curator: find and fix the wrong labels in an image folder."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dld_core.base.errors import CuratorError

if TYPE_CHECKING:
    from dld_core.api.clean_folder import clean_folder
    from dld_core.api.cleaner import LabelCleaner

__all__ = ["CuratorError", "LabelCleaner", "clean_folder"]
_MODULES = {"LabelCleaner": "dld_core.api.cleaner", "clean_folder": "dld_core.api.clean_folder"}


def __getattr__(name: str) -> Any:
    # Imported on first use: the command line and the app start without torch.
    if name not in _MODULES:
        raise AttributeError(f"module 'dld_core' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
