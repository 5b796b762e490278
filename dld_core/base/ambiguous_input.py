"""The error for input that has several interpretations, between which only the user can choose."""

import shlex
from collections.abc import Mapping, Sequence

from dld_core.base.errors import CuratorError

Answer = Mapping[str, str | bool]  # keyword arguments of `clean_folder`, which are also command-line options
MAX_SHOWN_ANSWERS = 6


class AmbiguousInputError(CuratorError):
    """A question and its possible answers.

    The message is the question alone, for a screen that shows the answers as controls. `captions` has a user-facing
    text for each of `answers`.
    """

    def __init__(self, text: str, answers: Sequence[Answer] = (), captions: Sequence[str] = ()) -> None:
        super().__init__(text)
        self.answers = list(answers)
        self.captions = list(captions)

    def format_for_cli(self) -> str:
        """Return the question, followed by its answers as command-line options."""
        return self._append_answers([format_cli_options(answer) for answer in self.answers])

    def format_for_api(self) -> str:
        """Return the question, followed by its answers as Python keyword arguments."""
        return self._append_answers([format_keyword_arguments(answer) for answer in self.answers])

    def _append_answers(self, answers: list[str]) -> str:
        if not answers:
            return str(self)
        return f"{self} To go on, add: {'  or  '.join(answers[:MAX_SHOWN_ANSWERS])}"


def format_cli_options(answer: Answer) -> str:
    """Format an answer for a shell, such as `--label-column 'class name'`."""
    arguments = []
    for name, value in answer.items():
        arguments.append(f"--{name.replace('_', '-')}")
        if value is not True:
            arguments.append(shlex.quote(str(value)))
    return " ".join(arguments)


def format_keyword_arguments(answer: Answer) -> str:
    """Format an answer for a Python call, such as `label_column='class name'`."""
    return ", ".join(f"{name}={value!r}" for name, value in answer.items())
