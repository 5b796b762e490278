"""The class logits expect about as many errors as they make, on any scale and at any separation of the classes."""

import numpy as np
import pytest

from dld_core.base.settings import Settings
from dld_core.method.arrays import Labels
from dld_core.method.curation import Curation
from dld_core.method.label_noise.logit_calibration import SCALE_BOUNDS, compute_expected_error_rate, find_logit_scale
from tests.support.helpers import make_blobs


@pytest.mark.parametrize("initial_scale", [0.3, 1, 10])
def test_scaled_logits_expect_the_requested_error_rate(initial_scale):
    logits = initial_scale * np.random.default_rng(0).normal(size=(500, 5))
    assert compute_expected_error_rate(find_logit_scale(logits, 0.2) * logits) == pytest.approx(0.2, abs=1e-3)


def test_an_unreachable_error_rate_gives_a_bound():
    assert find_logit_scale(np.zeros((10, 2)), 0.1) == SCALE_BOUNDS[1]
    assert find_logit_scale(np.array([[0.0, 1.0]]), 0.9) == SCALE_BOUNDS[0]


@pytest.mark.parametrize(("class_count", "spread"), [(2, 3.0), (4, 2.0), (10, 2.0), (30, 1.5)])
def test_the_expected_error_rate_follows_the_real_one(class_count, spread):
    features, given, true = make_blobs([600 // class_count] * class_count, noise=0.05, spread=spread)
    logits = Curation({"weak": features}, Labels.from_given(given, class_count), Settings()).precorrection.class_logits
    assert 0.5 < compute_expected_error_rate(logits.values) / (logits.top_class != true).mean() < 2
