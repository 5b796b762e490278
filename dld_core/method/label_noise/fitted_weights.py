"""The fitted parameters of the wrong-label and mislabeled-cluster detectors. docs/method.md has the formulas."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

from dld_core.method.weights import read_weights


@dataclass(frozen=True)
class LogitWeights:
    """A multinomial regression on `ClassEvidence`. Each floor is added to its score before the logarithm."""

    ridge: float
    log_vote: float
    vote_floor: float
    log_class_size: float
    log_nearest: float
    nearest_floor: float


@dataclass(frozen=True)
class CalibrationWeights:
    """The estimate of the logits' error rate from `ErrorStatistics`, and how far it determines their scale."""

    prior_error_count: float  # added to both estimates, which can be 0
    exponent: float  # 0 keeps the scale of the weighted sum, and 1 matches the estimate


@dataclass(frozen=True)
class RoundWeights:
    """How readily a round corrects a label."""

    logit_scale: float  # calibrated logits correct too few labels for the next round to improve
    flip_penalty: float  # in log-odds, as a wrong correction would reinforce itself


@dataclass(frozen=True)
class PosteriorWeights:
    """Corrections of the noise model's posterior."""

    log_odds_shift: float  # of every flip, where classifier errors inflate the estimate of the noise rate
    ambiguity_gain: float  # errors grow faster among the most ambiguous samples than the slope b predicts
    shrinkage_exponent: float  # shrinks the odds toward uniform noise where classifier errors outnumber flips
    log_runner_up_lift: float  # restores the odds that shrinkage takes from flips to a plausible class


@dataclass(frozen=True)
class PredictionWeights:
    """The combination of the class logits with DLD's probabilities."""

    log_probability: float  # the class logits have the weight 1
    probability_floor: float  # so that DLD cannot rule out a class alone
    error_rate_ratio: float  # the sum is scaled until it expects this multiple of the class logits' errors
    posterior_exponent: float  # tempers the posterior, which ignores the uncertainty of the noise model itself


@dataclass(frozen=True)
class ClusterWeights:
    """The likelihood ratio of a cluster's margin, and a beta prior on the prevalence of mislabeled clusters."""

    intercept: float
    margin: float
    prior_prevalence: float
    prior_cluster_count: float  # the strength of that prior


@dataclass(frozen=True)
class LabelNoiseWeights:
    """All parameters in weights/label_noise.json."""

    logits: LogitWeights
    calibration: CalibrationWeights
    rounds: RoundWeights
    posterior: PosteriorWeights
    prediction: PredictionWeights
    cluster: ClusterWeights


_weights_override: ContextVar[LabelNoiseWeights | None] = ContextVar("weights_override", default=None)


@cache
def _read_shipped_weights() -> LabelNoiseWeights:
    return read_weights("label_noise", LabelNoiseWeights)


def get_label_noise_weights() -> LabelNoiseWeights:
    """Return the weights that ship with the package, unless `override_label_noise_weights` replaces them."""
    return _weights_override.get() or _read_shipped_weights()


@contextmanager
def override_label_noise_weights(weights: LabelNoiseWeights) -> Iterator[None]:
    """Use `weights` in the current context, for fitting and for cross-validation."""
    with _weights_override.set(weights):
        yield
