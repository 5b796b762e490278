"""The terms of the wrong-label detector, and the prevalence of mislabeled clusters."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dld_core.base.progress import SILENT
from dld_core.method import hyperparameters
from dld_core.method.arrays import Labels, SparseClassScores
from dld_core.method.label_noise.cluster_errors import NO_CLUSTER_LOG_ODDS, ClusterScores, compute_cluster_log_odds
from dld_core.method.label_noise.fitted_weights import get_label_noise_weights, override_label_noise_weights
from dld_core.method.label_noise.noise_model import fit_noise_model
from dld_core.method.label_noise.refinement import refine_evidence
from dld_core.method.neighbors.knn import find_neighbors
from tests.method.synthetic import make_unit_blobs

CLUSTER_SIZE = 10


def compute_log_odds_by_cluster(margins, is_overlapping=False):
    margin = np.repeat(margins, CLUSTER_SIZE)
    cluster_id = np.where(np.isnan(margin), -1, np.arange(len(margin)) // CLUSTER_SIZE)
    clusters = ClusterScores(margin, np.zeros(len(margin), int), cluster_id)
    all_rows = np.ones(len(margin), bool)
    return compute_cluster_log_odds(clusters, all_rows & is_overlapping, all_rows)[::CLUSTER_SIZE]


def test_cluster_log_odds_rise_with_the_prevalence_of_other_suspect_clusters():
    isolated = compute_log_odds_by_cluster([0.1] + [-0.8] * 119)
    among_suspects = compute_log_odds_by_cluster([0.1] + [0.9] * 12 + [-0.8] * 107)
    assert among_suspects[0] > isolated[0] + 1
    assert among_suspects.max() == hyperparameters.MAX_CLUSTER_ERROR_LOG_ODDS


def test_clusters_are_not_suspect_if_all_have_a_wide_margin():
    assert compute_log_odds_by_cluster(np.linspace(0.4, 0.6, 36)).max() < -3


def test_margin_is_no_evidence_between_overlapping_classes_or_without_a_cluster():
    assert np.allclose(
        compute_log_odds_by_cluster([0.9, -0.5, -0.5], True), compute_log_odds_by_cluster([0.0, -0.5, -0.5])
    )
    assert (compute_log_odds_by_cluster([np.nan] * 3) == NO_CLUSTER_LOG_ODDS).all()


def test_nearest_ratio_of_a_wrong_label_is_not_supported_by_its_copies():
    x, given = make_unit_blobs([30, 30, 30], spread=1)
    x, given = torch.cat([x, x[[0, 0, 0]]]), np.r_[1, given[1:], 1, 1, 1]
    duplicate_group, labels = np.r_[np.arange(90), 0, 0, 0], Labels.from_given(given, 3)
    refined = refine_evidence(x, find_neighbors(x, labels.is_voter, 20), duplicate_group, labels, 0, SILENT)
    given_label_ratio = refined.nearest_ratio[:, 0]
    assert given_label_ratio[duplicate_group == 0].max() < given_label_ratio[duplicate_group != 0].min() / 2


@pytest.mark.parametrize(("label_logit", "expected_lift"), [(5, 3), (-5, 0)])
def test_runner_up_lift_distinguishes_plausible_from_implausible_flips(label_logit, expected_lift):
    given = np.arange(1000) % 4
    logits = np.tile([10.0, 0, 0, 0], (1000, 1))
    logits[::5] = (label_logit, 20, 0, 0)
    class_logits = SparseClassScores((given[:, None] + np.arange(4)) % 4, logits)
    noise_fit = fit_noise_model(class_logits, Labels.from_given(given, 4))
    assert noise_fit.runner_up_lift == pytest.approx(expected_lift, abs=0.05)


def test_weights_override_ends_with_its_context():
    shipped = get_label_noise_weights()
    changed = replace(shipped, cluster=replace(shipped.cluster, margin=0.0))
    with override_label_noise_weights(changed):
        assert np.ptp(compute_log_odds_by_cluster([-0.5, 0.5])) == 0
    assert get_label_noise_weights() == shipped
