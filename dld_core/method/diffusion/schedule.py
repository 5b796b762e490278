"""The forward process, and one step of its reversal. Numbers in parentheses are equations of the paper's supplement.

y_0   the target label                 y_n   the noisy label, on which the process ends
y_d   y_n - y_0, the direction         eps   standard normal noise
abar  the sum of alpha up to t         bbar  the square root of the sum of beta² up to t
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Schedule:
    """The coefficients of y_d and of eps. Both have T + 1 entries, and start at 0."""

    abar: Tensor
    bbar: Tensor

    @property
    def timesteps(self) -> int:
        return len(self.abar) - 1


def create_directional_schedule(timesteps: int, alpha_power: float = 1, beta_power: float = 1) -> Schedule:
    """(86): alpha falls and beta² rises as a power of t / T, and each sums to 1."""
    time_fraction = torch.arange(1, timesteps + 1, dtype=torch.float64) / timesteps
    alpha = time_fraction.flip(0) ** alpha_power
    beta_squared = time_fraction**beta_power
    abar = _cumsum_from_zero(alpha / alpha.sum())
    bbar = _cumsum_from_zero(beta_squared / beta_squared.sum()).sqrt()
    return Schedule(abar, bbar)


def create_standard_schedule(timesteps: int) -> Schedule:
    """Standard diffusion, y_t = s y_0 + (1 - s) y_n + √(1 - s²) eps, is (45) with abar = 1 - s."""
    beta = torch.linspace(0.1, 20, timesteps, dtype=torch.float64).div(timesteps).clamp(max=0.999)
    signal_scale = (_cumsum_from_zero(torch.log1p(-beta)) / 2).exp()
    return Schedule(1 - signal_scale, (1 - signal_scale**2).sqrt())


def _cumsum_from_zero(values: Tensor) -> Tensor:
    return torch.cat([values.new_zeros(1), values.cumsum(0)])


def diffuse(schedule: Schedule, y_0: Tensor, y_d: Tensor, eps: Tensor, t: Tensor) -> Tensor:
    """(45): return y_t, with one t for each row."""
    return y_0 + schedule.abar[t, None] * y_d + schedule.bbar[t, None] * eps


def compute_posterior_variance(schedule: Schedule, t: int, previous_t: int) -> float:
    """(75), for a jump from t back to `previous_t`."""
    variance = float(schedule.bbar[t]) ** 2
    previous_variance = float(schedule.bbar[previous_t]) ** 2
    return (variance - previous_variance) * previous_variance / variance


def compute_reverse_step(
    schedule: Schedule, y_d: Tensor, eps: Tensor, t: int, previous_t: int, variance: float
) -> tuple[Tensor, Tensor]:
    """(85): return the directional and the random term of the mean's update. At variance (75), they sum to (54)."""
    remaining_noise_scale = max(float(schedule.bbar[previous_t]) ** 2 - variance, 0) ** 0.5
    directional = -float(schedule.abar[t] - schedule.abar[previous_t]) * y_d
    random = -(float(schedule.bbar[t]) - remaining_noise_scale) * eps
    return directional, random
