"""`dld app`: start the web app."""

from argparse import ArgumentParser, Namespace

from dld_core.base.ambiguous_input import AmbiguousInputError
from dld_core.cli import options
from dld_core.cli.terminal import print_message
lazy from dld_core.cli.common import import_project
lazy from dld_core.project.database.store import Project
lazy from dld_core.project.importing import get_inferred_layout
lazy from dld_core.web.server.launcher import run_server
lazy from dld_core.web.server.workspace import PendingQuestion, registry

SUMMARY = "Open the app."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_argument(parser)
    options.add_source_arguments(parser, optional=True)
    options.add_server_arguments(parser)


def run_command(arguments: Namespace) -> None:
    project = None
    if arguments.source:
        project = _import_or_defer_question(arguments)
    elif arguments.project:
        project = Project(arguments.project)
    run_server(project, arguments.port, share=arguments.share, open_browser=not arguments.no_browser)


def _import_or_defer_question(arguments: Namespace) -> Project | None:
    """Import SOURCE. If it is ambiguous, register the question for the Dataset page and return None."""
    try:
        project = import_project(arguments, keep="all")
    except AmbiguousInputError as error:
        if arguments.share or not error.answers:  # --share needs a project at start-up
            raise
        print_message(f"{error} Answer in the app.")
        config = options.parse_dataset_config(arguments)
        registry.pending_question = PendingQuestion(error, config, arguments.project, "all", arguments.other_images)
        return None
    print_message(get_inferred_layout(project).description)
    return project
