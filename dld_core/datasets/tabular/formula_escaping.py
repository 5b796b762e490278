"""Escape text that a spreadsheet would evaluate as a formula."""

import re

_FORMULA_PATTERN = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")  # includes text that is already escaped
_NUMBER_PATTERN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


def _needs_escaping(text: str) -> bool:
    return bool(_FORMULA_PATTERN.match(text)) and not _NUMBER_PATTERN.fullmatch(text)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if it starts like a formula and is not a number."""
    return f"'{text}" if _needs_escaping(text) else text


def escape_formula_path(path: str) -> str:
    """Prefix a relative `path` with `./` if it starts like a formula, so that it stays a valid path."""
    return f"./{path}" if _needs_escaping(path) else path


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text.startswith("'") and _needs_escaping(text[1:]) else text
