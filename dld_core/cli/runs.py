"""`dld runs`: list the finished runs, and optionally activate one."""

from argparse import ArgumentParser, Namespace

from dld_core.cli import options
from dld_core.cli.terminal import print_message
lazy from dld_core.project.database.runs import activate_run, get_run_by_number, list_runs
lazy from dld_core.project.database.store import Project
lazy from dld_core.review.issues.summary import build_run_table

SUMMARY = "Compare a project's runs."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_argument(parser, required=True)
    parser.add_argument("--activate", type=int, metavar="RUN", help="use this run for review and export")


def run_command(arguments: Namespace) -> None:
    project = Project(arguments.project)
    if arguments.activate is not None:
        activate_run(project, get_run_by_number(project, arguments.activate))
    table = build_run_table(list_runs(project), project.state.active_run_id)
    print_message("No run has finished yet." if table.empty else table.to_string(index=False, na_rep=""))
