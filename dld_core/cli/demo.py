"""`dld demo`: start the web app on a generated data set."""

from argparse import ArgumentParser, Namespace

from dld_core.cli import options
from dld_core.cli.terminal import open_progress_bars
lazy from dld_core.project.demo import ensure_demo_dataset
lazy from dld_core.project.importing import import_dataset, make_dataset_config
lazy from dld_core.web.server.launcher import run_server

SUMMARY = "Open the app on handwritten digits with injected label errors."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_argument(parser)
    options.add_server_arguments(parser)


def run_command(arguments: Namespace) -> None:
    with open_progress_bars() as progress:
        config = make_dataset_config(ensure_demo_dataset())
        project = import_dataset(config, arguments.project, progress)
    run_server(project, arguments.port, share=arguments.share, open_browser=not arguments.no_browser)
