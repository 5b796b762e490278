"""Estimate the number of remaining label errors from a random sample that a reviewer audited."""

from dataclasses import dataclass

import numpy as np

MIN_AUDIT_SIZE = 20
STRATUM_BOUNDARIES = (0.1, 0.5, 0.9)  # of the error probability
MONTE_CARLO_DRAWS = 4000


@dataclass
class ErrorCountEstimate:
    """An estimated number of wrong labels, with its 95% credible interval."""

    wrong: int  # the median
    low: int
    high: int
    among: int  # the number of unreviewed samples
    checks: int  # the number of audited samples

    def __str__(self) -> str:
        fraction, low, high = (count / max(self.among, 1) for count in (self.wrong, self.low, self.high))
        return (
            f"About {self.wrong:,} of the {self.among:,} unreviewed labels are wrong: {fraction:.1%}, "
            f"with a 95% interval of {low:.1%} to {high:.1%}, from {self.checks:,} spot checks."
        )


def estimate_error_count(
    unreviewed_probabilities: np.ndarray, audited_probabilities: np.ndarray, is_audited_wrong: np.ndarray
) -> ErrorCountEstimate | None:
    """Estimate the errors among the unreviewed samples; None with fewer than `MIN_AUDIT_SIZE` audited samples.

    Samples are stratified by error probability, and each stratum has its own beta-binomial model. That narrows the
    interval, and keeps its coverage after the review queue has removed the likeliest errors.
    """
    if len(audited_probabilities) < MIN_AUDIT_SIZE:
        return None
    rng = np.random.default_rng(0)
    total_draws = np.zeros(MONTE_CARLO_DRAWS)
    confirmed_draws = np.zeros(MONTE_CARLO_DRAWS)  # of the strata in which the audit found an error
    unreviewed_strata = np.digitize(unreviewed_probabilities, STRATUM_BOUNDARIES)
    audited_strata = np.digitize(audited_probabilities, STRATUM_BOUNDARIES)
    for stratum in np.unique(unreviewed_strata):
        probabilities = unreviewed_probabilities[unreviewed_strata == stratum]
        is_wrong = is_audited_wrong[audited_strata == stratum]
        # The prior is one observation at the model's error rate, plus the stratum's fraction of Jeffreys' prior.
        model_rate = float(probabilities.mean())
        pseudo_count = 0.01 + 0.5 * len(probabilities) / len(unreviewed_probabilities)
        alpha = is_wrong.sum() + model_rate + pseudo_count
        beta = (~is_wrong).sum() + 1 - model_rate + pseudo_count
        error_counts = rng.binomial(len(probabilities), rng.beta(alpha, beta, MONTE_CARLO_DRAWS))
        total_draws += error_counts
        if is_wrong.any():
            confirmed_draws += error_counts
    return ErrorCountEstimate(
        round(np.quantile(total_draws, 0.5)),
        round(np.quantile(confirmed_draws, 0.025)),  # the lower bound does not rely on the model alone
        round(np.quantile(total_draws, 0.975)),
        len(unreviewed_probabilities),
        len(audited_probabilities),
    )
