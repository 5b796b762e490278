"""`dld read`: print the inferred layout of a data set without changing a project."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from dld_core.base.ambiguous_input import format_cli_options
from dld_core.cli import options
from dld_core.cli.terminal import print_message
lazy from dld_core.datasets.records import Dataset, ManifestEntry, format_count
lazy from dld_core.project.importing import preview_dataset

SUMMARY = "Show where a data set's labels and splits would come from, without running anything."
MAX_LISTED_CLASSES = 12
MAX_LISTED_LABEL_SOURCES = 5


def add_arguments(parser: ArgumentParser) -> None:
    options.add_project_argument(parser)
    options.add_source_arguments(parser)


def run_command(arguments: Namespace) -> None:
    dataset = preview_dataset(options.parse_dataset_config(arguments), arguments.project)
    print_message(dataset.layout.description)
    _print_class_sizes(dataset.manifest.entries)
    if dataset.manifest.notes:
        print_message("\n" + "\n".join(dataset.manifest.notes))
    if alternatives := _format_alternative_options(dataset):
        print_message("\nTo read it another way:")
        for alternative in alternatives:
            print_message(f"  {alternative}")


def _print_class_sizes(entries: list[ManifestEntry]) -> None:
    class_sizes = Counter(entry.label for entry in entries)
    first_path_by_label = {entry.label: entry.path for entry in reversed(entries)}
    print_message(f"\n{format_count(len(entries), 'image')}:")
    for label, size in class_sizes.most_common(MAX_LISTED_CLASSES):
        print_message(f"  {label or '(no label)':24} {size:9,}  such as {first_path_by_label[label]}")
    if len(class_sizes) > MAX_LISTED_CLASSES:
        print_message(f"  and {len(class_sizes) - MAX_LISTED_CLASSES:,} more labels")


def _format_alternative_options(dataset: Dataset) -> list[str]:
    """Return the command-line options that select each layout other than the inferred one."""
    label_sources = [option for option in dataset.layout.label_options[1:] if option.summary]
    alternatives = []
    for option in label_sources[:MAX_LISTED_LABEL_SOURCES] + dataset.layout.split_options[1:]:
        flags = format_cli_options(option.choice)
        alternatives.append(f"{flags}  ({option.summary})" if option.summary else flags)
    for label in dataset.manifest.suspected_null_labels:
        alternatives.append(format_cli_options({"unlabelled": label}))
    return alternatives
