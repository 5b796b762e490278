"""Read the class names that the README.md of a Hugging Face data set declares."""

from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import yaml

from dld_core.base.errors import CuratorError
from dld_core.datasets.tabular.file_parsers import read_text


def read_card_class_names(file: Path) -> list[str]:
    """Return the names of the ClassLabel feature `label` in the YAML front matter of `file`, or else []."""
    with suppress(CuratorError, OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError):
        text = read_text(file).replace("\r\n", "\n") if file.is_file() else ""
        if not text.startswith("---\n"):
            return []
        card = yaml.load(text.removeprefix("---\n").partition("\n---\n")[0], yaml.BaseLoader)  # all scalars stay text
        for section in (*_as_list(card.get("configs")), *_as_list(card.get("dataset_info"))):
            for feature in section.get("features", []):
                if feature["name"] == "label":
                    names = feature["dtype"]["class_label"]["names"]
                    names = names.values() if isinstance(names, dict) else names
                    return [name for name in names if isinstance(name, str)]
    return []


def _as_list(section: Any) -> list[Any]:
    if section is None:
        return []
    return section if isinstance(section, list) else [section]
