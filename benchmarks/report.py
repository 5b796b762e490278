"""Prints measurements as Markdown tables, and checks them against their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass
class BenchmarkContext:
    """The directories of a benchmark run, and the targets that it has checked."""

    data_directory: Path
    work_directory: Path
    checks: list[tuple[str, bool]] = field(default_factory=list)  # a description, and whether the target is met

    def check_at_most(self, metric: str, value: float, target: float) -> None:
        self._record_check(f"{metric}: {value:.4g} (at most {target:g})", value <= target)

    def check_at_least(self, metric: str, value: float, target: float) -> None:
        self._record_check(f"{metric}: {value:.4g} (at least {target:g})", value >= target)

    def _record_check(self, description: str, is_met: bool) -> None:
        self.checks.append((description, bool(is_met)))
        print(f"- {description}", flush=True)

    def report_targets(self) -> int:
        """Print every check, and return the exit status: 1 if a target is missed."""
        print("\nTargets")
        for description, is_met in self.checks:
            print(f"{'met   ' if is_met else 'MISSED'} {description}")
        return 0 if all(is_met for _, is_met in self.checks) else 1


def print_table_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def print_table_row(*cells: object) -> None:
    """Floats get two decimals. None and NaN are left blank."""
    print(f"| {' | '.join(map(_format_cell, cells))} |", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.2f}"
    return "" if value is None else str(value)


def compute_geometric_mean(values: Sequence[float]) -> float:
    """Values are clipped at 0.001, so that a single 0 does not determine the mean."""
    return float(np.exp(np.log(np.maximum(values, 1e-3)).mean()))


def compute_percentage(mask: np.ndarray) -> float:
    """Return the percentage of true entries, or NaN for an empty `mask`."""
    return 100 * float(mask.mean()) if len(mask) else float("nan")
