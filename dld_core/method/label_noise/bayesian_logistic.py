"""Bayesian logistic regression on top of prior log-odds, with approximate leave-one-out predictions."""

import numpy as np

MAX_NEWTON_STEPS = 20
MAX_STEP_LOG_ODDS = 2.0  # a longer Newton step overshoots
STEP_TOLERANCE = 0.01  # in log-odds
MIN_CURVATURE = 0.01  # an outcome with a probability near 0 or 1 has none


def fit_bayesian_logistic(
    design: np.ndarray, prior_log_odds: np.ndarray, outcome: np.ndarray, competing_odds: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the log-odds `prior_log_odds + design @ weights` to the boolean `outcome`, under a standard normal prior.

    `competing_odds` are the fixed odds of another cause of the same outcome. Returns the MAP weights, and each row's
    log-odds without its own outcome, by the Laplace approximation.
    """
    basis = None
    if len(design) < design.shape[1]:  # few rows span a subspace, in which solving is faster
        basis, triangular = np.linalg.qr(design.T)
        design = triangular.T
    weights = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        log_odds = prior_log_odds + design @ weights
        odds = np.exp(log_odds.clip(-60, 60))
        probability = odds / (1 + odds + competing_odds)
        residual = outcome * odds / (odds + competing_odds) - probability
        curvature = (probability * (1 - probability)).clip(MIN_CURVATURE)
        precision = design.T * curvature @ design + np.eye(len(weights))
        step = np.linalg.solve(precision, design.T @ residual - weights)
        step_log_odds = np.abs(design @ step).max()
        weights += step / max(1, step_log_odds / MAX_STEP_LOG_ODDS)
        if step_log_odds < STEP_TOLERANCE:
            break
    variance = (design * np.linalg.solve(precision, design.T).T).sum(1)
    leave_one_out = log_odds - variance * residual / (1 - variance * curvature)
    return weights if basis is None else basis @ weights, leave_one_out
