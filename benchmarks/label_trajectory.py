"""Measures whether the reverse process from the given label separates wrong labels from right ones."""

import numpy as np

from benchmarks.data import read_cases
from benchmarks.fitted_cases import compute_ranking_loss
from benchmarks.report import BenchmarkContext, compute_percentage, print_table_header, print_table_row
from dld_core import LabelCleaner
from dld_core.method.arrays import SparseClassScores

CASE_NAMES = ("cifar100 human23", "trashnet sym20", "trashnet batchkind")


def evaluate_label_trajectories(context: BenchmarkContext) -> None:
    """Compare the reverse process from the given label with that from noise, as a score for wrong labels."""
    cases_by_name = read_cases(context.data_directory)
    columns = ("Wrong: departs %", "Right: departs %", "AP: from the label", "From noise", "Error probability")
    print_table_header("The reverse process from the given label", "Case", *columns)
    for name in CASE_NAMES:
        case = cases_by_name[name]
        cleaner = LabelCleaner().fit(case.weak, case.given, case.strong)
        prediction = cleaner.prediction_
        trajectory = prediction.label_trajectory
        assert trajectory
        frames = [SparseClassScores(*frame) for frame in zip(trajectory.classes, trajectory.values, strict=True)]
        has_left = frames[-1].top_class != case.given
        mean_label_value = np.mean([frame.get_class_values(case.given) for frame in frames], axis=0, dtype=float)
        error_scores = (-mean_label_value, -prediction.candidate_probabilities[:, 0], cleaner.error_probability_)
        print_table_row(
            name,
            compute_percentage(has_left[case.is_wrong]),
            compute_percentage(has_left[~case.is_wrong]),
            *(1 - compute_ranking_loss(case, error_score) for error_score in error_scores),
        )
