"""The `dld` command."""

import sys

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.base.errors import EXPECTED_ERRORS, QualityCheckError, describe_error
from dld_core.cli.parser import build_parser
from dld_core.cli.terminal import print_message

EXIT_FAILURE = 1
EXIT_QUALITY_CHECK_FAILED = 3  # argparse uses 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv`) and return the exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        arguments.run_command(arguments)
    except QualityCheckError as error:
        print_message(f"dld: {error}", sys.stderr)
        return EXIT_QUALITY_CHECK_FAILED
    except AmbiguousInputError as error:
        print_message(f"dld: {error.format_for_cli()}", sys.stderr)
        return EXIT_FAILURE
    except EXPECTED_ERRORS as error:
        print_message(f"dld: {describe_error(error)}", sys.stderr)
        return EXIT_FAILURE
    except KeyboardInterrupt:
        print("\nStopped. Run the same command to resume.", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0
