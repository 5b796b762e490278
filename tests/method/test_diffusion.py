"""The diffusion process against the supplement's equations."""

import numpy as np
import pytest
import torch

from dld_core.base.settings import Settings
from dld_core.method.diffusion.networks import DenoiserOutput, build_models
from dld_core.method.diffusion.sampling import sample_from_labels, sample_reverse_process, select_stored_steps
from dld_core.method.diffusion.schedule import (
    compute_posterior_variance,
    compute_reverse_step,
    create_directional_schedule,
    create_standard_schedule,
    diffuse,
)

Y_0, Y_N = torch.tensor([[0.0, 1, 0]]).double(), torch.tensor([[0.7, 0, 0.3]]).double()
Y_D = Y_N - Y_0


def draw_noise(n, seed=0):
    return torch.randn(n, 3, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("power", [0, 1, 2.5])
def test_schedules_follow_equation_86(power):
    schedule = create_directional_schedule(1000, power, power)
    x = torch.linspace(0, 1, 1001).double()
    assert torch.allclose(schedule.abar, 1 - (1 - x) ** (power + 1), atol=2e-3)
    assert torch.allclose(schedule.bbar**2, x ** (power + 1), atol=2e-3)
    assert [float(end) for end in (schedule.abar[-1], schedule.bbar[-1])] == pytest.approx([1, 1])


def test_single_steps_have_the_moments_of_the_jump():
    schedule, n = create_directional_schedule(20), 100_000
    y = Y_0.repeat(n, 1)
    for t in range(1, 13):
        y = y + schedule.abar.diff()[t - 1] * Y_D + (schedule.bbar**2).diff()[t - 1].sqrt() * draw_noise(n, t)  # (42)
    jump = diffuse(schedule, Y_0, Y_D, draw_noise(n), torch.full((n,), 12))  # (45)
    for samples in (y, jump):
        assert torch.allclose(samples.mean(0), (Y_0 + schedule.abar[12] * Y_D)[0], atol=0.01)
        assert torch.allclose(samples.std(0), schedule.bbar[12].expand(3), atol=0.01)


@pytest.mark.parametrize("t", [2, 37, 1000])
def test_the_posteriors_two_forms_agree_with_each_other_and_with_the_sampler(t):
    schedule, eps = create_directional_schedule(1000), draw_noise(4)
    y_t = diffuse(schedule, Y_0, Y_D, eps, torch.full((4,), t))
    alpha, bbar_squared, previous_bbar_squared = (
        schedule.abar[t] - schedule.abar[t - 1],
        schedule.bbar[t] ** 2,
        schedule.bbar[t - 1] ** 2,
    )
    beta_squared = bbar_squared - previous_bbar_squared
    by_53 = (
        previous_bbar_squared * y_t
        + (beta_squared * schedule.abar[t - 1] - previous_bbar_squared * alpha) * Y_D
        + beta_squared * Y_0
    ) / bbar_squared
    by_54 = y_t - alpha * Y_D - beta_squared / bbar_squared.sqrt() * eps
    variance = compute_posterior_variance(schedule, t, t - 1)
    assert torch.allclose(by_53, by_54)
    assert variance == pytest.approx(float(1 / (1 / beta_squared + 1 / previous_bbar_squared)))  # 1 / A of (51)
    assert torch.allclose(y_t + sum(compute_reverse_step(schedule, Y_D, eps, t, t - 1, variance)), by_54)


def create_oracle(schedule):
    return lambda y, t: DenoiserOutput(Y_D, (y - Y_0 - schedule.abar[t] * Y_D) / schedule.bbar[t])


@pytest.mark.parametrize(
    "schedule",
    [create_directional_schedule(1000), create_directional_schedule(1000, 3, 0), create_standard_schedule(1000)],
)
@pytest.mark.parametrize("steps", [1, 2, 5, 33, 1000])
@pytest.mark.parametrize("eta", [0, 1])
def test_an_oracle_network_recovers_y_0(schedule, steps, eta):
    start = draw_noise(5)
    trajectory = list(sample_reverse_process(create_oracle(schedule), schedule, start, steps, eta))
    assert len(trajectory) == steps
    assert torch.allclose(trajectory[-1].y, Y_0.expand(5, 3), atol=1e-9)
    assert torch.allclose(start + sum(step.directional + step.random for step in trajectory), trajectory[-1].y)


def test_stochastic_sampling_keeps_the_forward_marginals():
    schedule = create_directional_schedule(1000)
    seeds = iter(range(1, 5))
    halfway = list(
        sample_reverse_process(
            create_oracle(schedule), schedule, Y_N + draw_noise(100_000), 4, 1, lambda: draw_noise(100_000, next(seeds))
        )
    )[1]
    assert torch.allclose(halfway.y.mean(0), (Y_0 + schedule.abar[500] * Y_D)[0], atol=0.01)
    assert torch.allclose(halfway.y.std(0), schedule.bbar[500].expand(3), atol=0.01)


def test_the_softmax_heads_outputs_satisfy_equation_45():
    model, y_t, t = (
        build_models(8, 3, Settings(width=16))[0].eval(),
        draw_noise(4).float(),
        torch.tensor([1, 10, 500, 1000]),
    )
    y_d, eps, logits = model(model.encode(torch.ones(4, 8)), y_t, t)
    assert torch.allclose(diffuse(model.schedule, logits.softmax(1), y_d, eps, t), y_t, atol=1e-5)


@pytest.mark.parametrize(("preset", "width", "millions"), [("paper", 512, 45), ("paper-large", 1024, 57)])
def test_the_paper_presets_build_two_resnets(preset, width, millions):
    (model,) = build_models(768, 10, Settings.from_preset(preset), 32)
    assert model.eval().encode(torch.ones(2, 768), torch.ones(2, 3, 32, 32)).shape == (2, 4 * width)
    assert sum(weights.numel() for weights in model.parameters()) / 1e6 == pytest.approx(millions, abs=2)


@pytest.mark.parametrize("given", [0, 1, -1])
def test_sampling_from_a_label_starts_there_and_ends_at_the_prediction(given):
    settings = Settings(width=16, steps=40)
    model = build_models(8, 3, settings)[0].eval()
    torch.nn.init.zeros_(model.networks[0].output.weight)
    model.networks[0].output.bias.data = torch.tensor([0, 20.0, 0, 0, 0, 0])  # always predicts class 1
    frames = sample_from_labels(model, model.encode(torch.ones(1, 8)), np.array([given]), settings)[:, 0]
    assert len(frames) == len(select_stored_steps(settings))
    assert frames[0].tolist() == [float(class_index == given) for class_index in range(3)]
    assert frames[-1].tolist() == pytest.approx([0, 1, 0], abs=1e-3)
