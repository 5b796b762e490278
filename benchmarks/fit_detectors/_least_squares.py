"""Minimizes a log loss over the fields of nested dataclasses, through the product's own scoring code."""

from collections.abc import Callable
from dataclasses import asdict

import msgspec
import numpy as np
import pandas as pd
from scipy.optimize import least_squares

MAX_ITERATIONS = 20
RELATIVE_STEP = 0.03  # of the finite differences; a smaller one drowns in float32 rounding
SIGNIFICANT_DIGITS = 3
MIN_WEIGHT = 1e-6
FRACTION_FIELDS = ("exponent", "log_runner_up_lift", "prior_prevalence")  # at most 1
SIGNED_FIELDS = ("log_class_size", "log_odds_shift")  # the others are positive


def minimize_log_loss[T](
    start: T, prefixes: tuple[str, ...], compute_losses: Callable[[T], list[np.ndarray]], case_weights: np.ndarray
) -> T:
    """Return `start` with the fields fitted whose dotted paths start with one of `prefixes`.

    `compute_losses` returns each case's per-sample losses. The square roots of the losses are the residuals of a
    Gauss-Newton method, which needs far fewer evaluations than a quasi-Newton method.
    """
    flat = pd.json_normalize(asdict(start)).iloc[0]  # type: ignore[call-overload]
    paths = [path.split(".") for path in flat.index if path.startswith(prefixes)]

    def build_weights(values: list[float]) -> T:
        tree = msgspec.to_builtins(start)
        for (*parents, name), value in zip(paths, values, strict=True):
            node = tree
            for parent in parents:
                node = node[parent]
            node[name] = value
        return msgspec.convert(tree, type(start))

    def compute_residuals(values: np.ndarray) -> np.ndarray:
        losses = compute_losses(build_weights(values.tolist()))
        return np.sqrt(
            np.concatenate([weight / len(each) * each for weight, each in zip(case_weights, losses, strict=True)])
        )

    lower_bounds = [-np.inf if path[-1] in SIGNED_FIELDS else MIN_WEIGHT for path in paths]
    upper_bounds = [1 if path[-1] in FRACTION_FIELDS else np.inf for path in paths]
    solution = least_squares(
        compute_residuals,
        [flat[".".join(path)] for path in paths],
        bounds=(lower_bounds, upper_bounds),
        diff_step=RELATIVE_STEP,
        x_scale="jac",
        ftol=1e-4,
        max_nfev=MAX_ITERATIONS,
    )
    return build_weights([float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in solution.x])
