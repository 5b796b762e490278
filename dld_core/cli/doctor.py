"""`dld doctor`: print versions, devices and the result of a self-test."""

from argparse import ArgumentParser, Namespace

from dld_core.cli.terminal import print_message
lazy from dld_core.features.diagnostics import build_diagnostic_report

SUMMARY = "Describe this machine, and test that it can run the pipeline."


def add_arguments(parser: ArgumentParser) -> None:
    """The command has no arguments."""


def run_command(arguments: Namespace) -> None:
    print_message(build_diagnostic_report())
