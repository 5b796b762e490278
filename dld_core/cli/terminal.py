"""Terminal output: messages and progress bars."""

import re
import sys
from contextlib import closing
from typing import Any, TextIO

lazy from tqdm import tqdm

from dld_core.base.progress import Progress, get_stage_text

_BAR_FORMAT = "{desc:28}{percentage:3.0f}% |{bar:24}| {elapsed}, {remaining} left"
_INDETERMINATE_FORMAT = "{desc} ..."
_TTY_REFRESH_SECONDS = 0.1
_LOG_REFRESH_SECONDS = 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # C0 and C1, except the line feed


class TerminalProgress(Progress):
    """Shows one progress bar for each stage, on standard error."""

    def __init__(self) -> None:
        self._stage = ""
        self._bar: tqdm | None = None

    def __call__(self, stage: str, done: int, total: int, **details: Any) -> None:
        if self._bar is None or stage != self._stage or total > self._bar.total:
            self.close()
            self._stage = stage
            self._bar = tqdm(
                desc=get_stage_text(stage),
                total=total,
                initial=done,
                bar_format=_BAR_FORMAT if total else _INDETERMINATE_FORMAT,
                mininterval=_TTY_REFRESH_SECONDS if sys.stderr.isatty() else _LOG_REFRESH_SECONDS,
                leave=bool(total),
            )
        # A stage can lower its total, and its bar must still end at 100%.
        position = self._bar.total if done == total else done
        self._bar.update(position - self._bar.n)

    def report_note(self, text: str) -> None:
        self.close()
        print_message(text, sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def open_progress_bars() -> closing[TerminalProgress]:
    """Return a context manager for a `TerminalProgress`, which closes its last bar on exit."""
    return closing(TerminalProgress())


def print_message(text: str, stream: TextIO | None = None) -> None:
    """Print to `stream` (default: standard output), with "?" for control characters and unencodable ones.

    Messages contain file and class names from the user's data, which must not act as terminal escape sequences.
    """
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    printable_text = _CONTROL_CHARACTERS.sub("?", text)
    print(printable_text.encode(encoding, "replace").decode(encoding), file=stream)
