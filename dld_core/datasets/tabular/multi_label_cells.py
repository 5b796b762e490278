"""Split cells that list several values."""

import json
import re
from collections.abc import Set
from contextlib import suppress

_LIST_LITERAL_PATTERN = re.compile(r"""\[.*\]|\{"choices".*\}""", re.DOTALL)
# Each separator, with whether any or all of the parts must also occur as whole cells.
_SEPARATOR_RULES = ((r"[;|]", any), (r"[,+]", all), (r"\s+", all))


def split_multi_label_cells(cells: set[str], known_labels: Set[str] = frozenset()) -> dict[str, list[str]]:
    """Return the labels in each cell. A cell among `known_labels` is never split.

    A separator counts only between labels that also occur alone, so `hot dog` stays whole.
    """
    whole_cells = {cell.strip() for cell in cells}

    def split_cell(cell: str) -> list[str]:
        text = cell.strip()
        if _LIST_LITERAL_PATTERN.fullmatch(text):
            with suppress(ValueError, KeyError, RecursionError):
                json_text = text if '"' in text else text.replace("'", '"')  # pandas writes Python's repr
                value = json.loads(json_text, parse_int=str, parse_float=str)
                return [str(label) for label in (value["choices"] if isinstance(value, dict) else value)]
        for separator, quantifier in _SEPARATOR_RULES:
            parts = [part.strip() for part in re.split(separator, text)]
            if len(set(parts)) > 1 and all(parts) and quantifier(part in whole_cells for part in parts):
                return parts
        return [cell] if text else []

    return {cell: [cell] if cell.strip() and cell in known_labels else split_cell(cell) for cell in cells}
