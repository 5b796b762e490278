"""The inputs of the wrong-label and mislabeled-cluster detectors on one case."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.data import Case
from dld_core.base.progress import SILENT
from dld_core.base.settings import Settings
from dld_core.method.arrays import Labels, SparseClassScores
from dld_core.method.curation import Curation
from dld_core.method.label_noise.class_overlap import compute_overlap_mask, find_overlapping_classes
from dld_core.method.label_noise.cluster_errors import ClusterScores, compute_cluster_log_odds, score_clusters
from dld_core.method.label_noise.flip_posterior import combine_with_prediction, compute_flip_posterior
from dld_core.method.label_noise.refinement import RefinedEvidence, correct_labels, refine_evidence
from dld_core.method.label_noise.ridge import KernelRidge
from dld_core.method.neighbors.bursts import find_observation_groups


class Example(NamedTuple):
    """The inputs of the class logits and of the cluster detector on one case."""

    case: Case
    observations: Labels
    refined: RefinedEvidence
    overlapping_pairs: np.ndarray
    clusters: ClusterScores
    has_cluster_label: np.ndarray

    def compute_logits(self) -> SparseClassScores:
        return self.refined.compute_logits().class_logits

    def compute_cluster_odds(self) -> np.ndarray:
        alternative = self.clusters.alternative_class[:, None]
        is_overlapping = compute_overlap_mask(self.overlapping_pairs, self.case.given, alternative)[:, 0]
        log_odds = compute_cluster_log_odds(self.clusters, is_overlapping, self.observations.is_voter)
        return np.exp(log_odds) * self.has_cluster_label


class PredictionExample(NamedTuple):
    """The inputs of the combination with DLD's prediction on one case."""

    case: Case
    observations: Labels
    class_logits: SparseClassScores
    candidate_probabilities: np.ndarray

    def compute_logits(self) -> SparseClassScores:
        return combine_with_prediction(self.class_logits, self.candidate_probabilities, self.observations)


def create_curation(case: Case) -> Curation:
    return Curation({"weak": case.weak}, Labels.from_given(case.given, case.true.max() + 1), Settings())


def collect_example(case: Case) -> Example:
    curation = create_curation(case)
    labels, x, graph = curation.labels, curation.scale_view("weak"), curation.get_neighbor_graph("weak")
    group = find_observation_groups(graph, labels, None)
    observations = labels.count_groups_once(group)
    refined = refine_evidence(x, graph, group, labels, 0, SILENT)
    logits = refined.compute_logits().class_logits
    pairs = find_overlapping_classes(refined.initial_prediction, logits.top_class, observations)
    predicted = compute_flip_posterior(logits, pairs, observations).top_class
    clusters = score_clusters(x, replace(labels, given=predicted), group, 0)
    return Example(case, observations, refined, pairs, clusters, predicted == case.given)


def prepare_rounds(case: Case) -> Callable[[], float]:
    """Return a function that runs the rounds with the current weights, and returns the residual error rate."""
    curation = create_curation(case)
    labels, graph = curation.labels, curation.get_neighbor_graph("weak")
    ridge = KernelRidge(curation.scale_view("weak"), labels, find_observation_groups(graph, labels, None), seed=0)
    return lambda: float((correct_labels(ridge, graph, labels, 0, SILENT).corrected_labels != case.true).mean())


def collect_prediction_example(case: Case) -> PredictionExample:
    curation = create_curation(case)
    precorrection = curation.precorrection
    observations = curation.labels.count_groups_once(precorrection.duplicate_group)
    return PredictionExample(
        case, observations, precorrection.class_logits, curation.prediction.candidate_probabilities
    )
