"""`dld trial`: benchmark the method on the user's images with injected label noise."""

from argparse import ArgumentParser, Namespace

from dld_core.cli import options
from dld_core.cli.terminal import print_message
lazy from dld_core.cli.common import import_project, run_analysis_with_report
lazy from dld_core.pipeline.jobs import torchrun
lazy from dld_core.pipeline.orchestrator import NoiseConfig
lazy from dld_core.review.issues.summary import describe_noise_benchmark

SUMMARY = "Inject noise into a copy of your labels, and report how much of it is found."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_argument(parser)
    options.add_source_arguments(parser)
    parser.add_argument("--noise", choices=("symmetric", "asymmetric", "instance"), default="symmetric")
    parser.add_argument("--rate", type=float, default=0.2, help="the fraction of labels to corrupt (default: 0.2)")
    options.add_settings_arguments(parser)


def run_command(arguments: Namespace) -> None:
    if torchrun.get_rank():
        torchrun.serve_leader()
        return
    settings = options.parse_settings(arguments)
    noise = NoiseConfig(arguments.noise, arguments.rate)
    _, run = run_analysis_with_report(import_project(arguments), settings, noise=noise)
    print_message(describe_noise_benchmark(run))
