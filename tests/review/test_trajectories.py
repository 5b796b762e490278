"""Step predictions, single trajectories, and the frames, categories and selections of the map."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from dld_core.base.errors import CuratorError
from dld_core.method.diffusion import sampling
from dld_core.pipeline import orchestrator
from dld_core.pipeline.trajectory import compute_trajectory
from dld_core.project.artifacts.run_arrays import RunArrays
from dld_core.project.database import classes
from dld_core.project.database.store import Project
from dld_core.review.state import ReviewState
from dld_core.review.suggestions import EXCLUDE
from dld_core.review.trajectories import trajectory_map as trajectory_map_module
from dld_core.review.trajectories.categories import NO_CLASS, Category
from dld_core.review.trajectories.sample_trajectory import SampleTrajectory, build_label_trajectory
from dld_core.review.trajectories.step_predictions import build_prediction_strip
from dld_core.review.trajectories.trajectory_map import MapView, TrajectoryMap
from tests.method.synthetic import make_ood_dataset
from tests.support.helpers import QUICK_SETTINGS, make_images, open_review_state, record_decision

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


def open_map(review_state, **view):
    return TrajectoryMap(review_state.get_snapshot(), MapView(**{"space": "labels"} | view))


def get_last_frame_index(trajectory_map):
    return len(trajectory_map.sequence.frames) - 1


def measure_disc_distances(trajectory_map, frame_index):
    """Return (n_matching_rows, n_discs) distances, in disc radii."""
    positions, layout = (
        trajectory_map.get_positions(frame_index, trajectory_map.matching_rows),
        trajectory_map.class_layout,
    )
    return np.linalg.norm(positions[:, None] - layout.centers, axis=2) / layout.radius


@pytest.fixture(scope="module")
def ambiguous_state(tmp_path_factory):
    """A trained project with OOD samples, and with samples that lie between their class and the next."""
    directory = tmp_path_factory.mktemp("ambiguous")
    features, labels = make_ood_dataset()
    fractions = np.linspace(0.35, 0.65, 30)[:, None]
    features[200:230] = fractions * features[200:230] + (1 - fractions) * features[400:430]
    paths = [f"{'abc'[label]}/{index:03d}.png" for index, label in enumerate(labels)]
    np.savez(directory / "features.npz", paths=paths, features=features)
    state = open_review_state(make_images(directory / "images", paths), embeddings=directory / "features.npz")
    orchestrator.run_pipeline(state.project, QUICK_SETTINGS.with_changes(epochs=20))
    return state


@pytest.mark.parametrize("changes", [{"eta": 0.5}, {"head": "linear", "starts": 1, "steps": 30}])
def test_trajectory_is_recomputed_to_the_stored_values(review_state, monkeypatch, changes):
    monkeypatch.setattr(sampling, "AMBIGUITY_THRESHOLD", 2)  # every sample gets all its starts
    run, row = orchestrator.run_pipeline(review_state.project, QUICK_SETTINGS.with_changes(**changes)), 77
    computed, stored = compute_trajectory(review_state.project.directory, run.id, row), RunArrays(run).prediction
    y_t = np.array(computed["y"])
    assert np.array_equal(y_t.max(1).astype(np.float16), stored.trajectory.values[:, row, 0])
    assert np.allclose(np.diff(y_t, axis=0), np.add(computed["directional"], computed["random"]), atol=1e-4)
    mean_y_0 = np.mean(computed["beliefs"], axis=0)
    assert np.allclose(mean_y_0.max(1), stored.predicted_y_0.values[:, row, 0], atol=2e-3)
    displayed_classes = {*stored.predicted_y_0.classes[:, row, 0], *stored.trajectory.classes[:, row, 0]}
    assert displayed_classes <= set(computed["classes"])


def test_strip_shows_the_prediction_and_not_the_initial_noise(review_state, true_labels):
    orchestrator.run_pipeline(review_state.project, QUICK_SETTINGS.with_changes(epochs=60))
    snapshot = review_state.get_snapshot()
    stored = snapshot.suggestions.arrays.prediction
    assert (stored.trajectory.classes[0, :, 0] != stored.top_classes.classes[:, 0]).mean() > 0.3
    correct_count = 0
    for sample_index, path in enumerate(snapshot.samples.path):
        strip = build_prediction_strip(snapshot, sample_index)
        assert strip["steps"] == [1, 2, 3, 4, 5]
        assert strip["classes"][0]["name"] in strip["description"]
        correct_count += max(strip["classes"], key=lambda entry: entry["probabilities"][0])["name"] == true_labels[path]
    assert correct_count / len(true_labels) > 0.95


def test_description_distinguishes_agreeing_from_diverging_starts():
    def describe(end_classes):
        categories = [Category(index, name, "") for index, name in enumerate(["cat", "dog", "fox"])]
        y_t, directional = np.array([[0, 0, 1.0], [1, 0, 0]]), np.array([[1.0, 0, 0]])
        return SampleTrajectory(categories, y_t, directional, -y_t[:1], np.eye(3)[end_classes][:, None]).describe()

    assert "pulled it to cat" in describe([0] * 8)
    assert describe([0] * 8).endswith("favoured fox: all 8 starts end at cat.")
    assert describe([0, 1, 1, 0, 1, 1, 1, 0]).endswith("5 of 8 starts end at dog, 3 at cat.")


def test_format_1_run_shows_its_mean_prediction_and_its_whole_trajectory(tmp_path):
    shutil.unpack_archive(FIXTURE_DIRECTORY / "format-1.zip", tmp_path)
    state = ReviewState(Project(tmp_path / "project"))
    snapshot = state.get_snapshot()
    suggestions = snapshot.suggestions
    stored = suggestions.arrays.prediction
    assert stored.predicted_y_0 is None
    strip = build_prediction_strip(snapshot, suggestions.sample_index[0])
    assert strip["steps"] == []
    assert strip["classes"][0]["probabilities"][0] == pytest.approx(stored.top_classes.values[0, 0], abs=1e-3)
    computed = compute_trajectory(state.project.directory, suggestions.run.id, 0)
    assert np.max(computed["y"], axis=1) == pytest.approx(stored.trajectory.values[:, 0, 0], abs=0.01)

    orchestrator.ensure_projection(state.project, suggestions.run, "umap")
    trajectory_map = open_map(state)
    rows = trajectory_map.matching_rows
    expected_ids = snapshot.classes.id_by_index[suggestions.class_index[stored.top_classes.classes[rows, 0]]]
    assert (trajectory_map.get_category_ids(3, rows) == expected_ids).all()
    for frame_index in (3, get_last_frame_index(trajectory_map)):
        assert np.isfinite(trajectory_map.get_positions(frame_index, rows)).all()


def test_projection_stored_by_format_2_is_displayed_unchanged(tmp_path):
    shutil.unpack_archive(FIXTURE_DIRECTORY / "format-2-all-arrays.zip", tmp_path)
    trajectory_map = open_map(ReviewState(Project(tmp_path / "project")), space="features")
    stored_positions = np.load(trajectory_map.suggestions.run.features_directory / "umap.npy")
    rows = trajectory_map.matching_rows
    assert len(rows) > 0
    assert np.array_equal(trajectory_map.get_positions(0, rows), stored_positions[rows])
    with pytest.raises(CuratorError, match="older run"):
        TrajectoryMap(trajectory_map.snapshot, MapView(scores="from_label"))


def test_sample_moves_from_its_label_to_its_suggestion(review_state):
    trajectory_map = open_map(review_state)
    snapshot = trajectory_map.snapshot
    assert (measure_disc_distances(trajectory_map, 0).argmin(1) == snapshot.given).all()
    final_discs = measure_disc_distances(trajectory_map, get_last_frame_index(trajectory_map)).argmin(1)
    assert (final_discs == snapshot.suggestions.outcome).mean() > 0.95
    assert trajectory_map.count_flows()["count"].to_dict() == {(1, 0): 8, (2, 1): 8, (0, 2): 8}
    cat, dog, *_ = trajectory_map.classes
    assert [path[:3] for path in snapshot.samples.path[trajectory_map.select_flow(dog.id, cat.id)]] == ["dog"] * 8


def test_reverse_process_from_the_label_leaves_only_wrong_labels(review_state, true_labels):
    orchestrator.run_pipeline(review_state.project, QUICK_SETTINGS.with_changes(epochs=60))
    trajectory_map = open_map(review_state, projection="pca", scores="from_label")
    snapshot = trajectory_map.snapshot
    paths = list(snapshot.samples.path)
    is_wrong = np.array([not path.startswith(true_labels[path]) for path in paths])
    assert (measure_disc_distances(trajectory_map, 0).argmin(1) == snapshot.given).all()
    has_left = measure_disc_distances(trajectory_map, get_last_frame_index(trajectory_map)).argmin(1) != snapshot.given
    assert has_left[is_wrong].mean() > 0.9
    assert has_left[~is_wrong].mean() < 0.05
    description = build_label_trajectory(snapshot, paths.index("dog/000.png"))["description"]
    assert re.fullmatch(r"Started at its label, dog, it leaves at step \d and ends at cat\.", description)
    assert build_label_trajectory(snapshot, paths.index("cat/001.png"))["description"].endswith("ends there: cat.")


def test_suggested_exclusions_end_in_the_no_class_disc(ambiguous_state):
    trajectory_map = open_map(ambiguous_state, projection="pca")
    frame_index = get_last_frame_index(trajectory_map)
    is_excluded = trajectory_map.suggestions.outcome == EXCLUDE
    assert is_excluded.sum() >= 5
    assert (measure_disc_distances(trajectory_map, frame_index)[is_excluded, -1] <= 1).all()
    assert trajectory_map.select_category(frame_index, NO_CLASS.id).tolist() == np.flatnonzero(is_excluded).tolist()


def test_suggestion_frame_weights_each_class_by_its_probability(ambiguous_state):
    trajectory_map = open_map(ambiguous_state, projection="pca")
    suggestions = trajectory_map.suggestions
    rows = np.flatnonzero(suggestions.outcome >= 0)
    weights = trajectory_map.sequence.get_weights(get_last_frame_index(trajectory_map), rows)
    for class_index in range(3):
        probabilities = suggestions.posterior.get_class_values(np.full(len(suggestions.outcome), class_index))
        assert weights.get_class_values(np.full(len(rows), class_index)) == pytest.approx(probabilities[rows], abs=1e-5)
    assert weights.values.sum(1) == pytest.approx(1, abs=1e-4)
    assert weights.get_class_values(np.full(len(rows), -1)).max() > 0.05  # some have an OOD probability to misplace


def test_sample_described_as_torn_is_hollow_despite_a_confident_suggestion(ambiguous_state):
    trajectory_map = open_map(ambiguous_state, projection="pca")
    snapshot, rows = trajectory_map.snapshot, trajectory_map.matching_rows
    is_torn = np.array(["is torn" in build_prediction_strip(snapshot, row)["description"] for row in rows])
    is_confident = snapshot.suggestions.confidence >= 0.9
    assert (is_torn & is_confident).any()
    is_hollow = trajectory_map.get_uncertain_mask(get_last_frame_index(trajectory_map), rows)
    assert np.array_equal(is_hollow, is_torn | ~is_confident)


def test_class_keeps_its_id_and_color_when_other_classes_change(review_state):
    def get_fox_category():
        return next(category for category in open_map(review_state).classes if category.name == "fox")

    expected = get_fox_category()
    record_decision(review_state, "cat/001.png", "relabelled", "ant")
    assert get_fox_category() == expected
    classes.rename_class(review_state.project, "dog", "cat")
    assert get_fox_category() == expected
    snapshot = review_state.get_snapshot()
    strip = build_prediction_strip(snapshot, list(snapshot.samples.path).index("fox/101.png"))
    assert {entry["name"]: entry["color"] for entry in strip["classes"]}["fox"] == expected.color


@pytest.mark.parametrize("scores", ["predicted", "from_label", "raw"])
def test_weights_of_merged_classes_add_up(review_state, scores):
    def get_class_weights(frame_index):
        """Return the weights by class name, and the weight of the class that each sample is shown as."""
        trajectory_map = open_map(review_state, scores=scores)
        weights = trajectory_map.sequence.get_weights(frame_index, trajectory_map.matching_rows)
        names = trajectory_map.snapshot.classes.names
        by_name = {name: weights.get_class_values(np.full(120, index)) for index, name in enumerate(names)}
        return by_name, weights.values[:, 0]

    separate, _ = get_class_weights(1)
    classes.rename_class(review_state.project, "dog", "cat")
    merged, displayed_weight = get_class_weights(1)
    assert merged["cat"] == pytest.approx(separate["cat"] + separate["dog"])
    assert displayed_weight == pytest.approx(np.maximum(merged["cat"], merged["fox"]))


def test_polygon_selects_undrawn_samples_but_not_hidden_ones(review_state, monkeypatch):
    monkeypatch.setattr(trajectory_map_module, "MAX_DRAWN_POINTS", 30)
    monkeypatch.setattr(trajectory_map_module, "MIN_UNFLAGGED_POINTS", 1)
    trajectory_map = open_map(review_state)
    drawn_rows = trajectory_map.select_drawn_rows()
    assert len(drawn_rows) == 30
    assert trajectory_map.suggestions.is_flagged[drawn_rows].sum() == 24
    enclosing_triangle = [(-1, -1), (4, -1), (-1, 4)]
    assert len(trajectory_map.select_polygon(0, enclosing_triangle, [])) == 120
    assert len(trajectory_map.select_polygon(0, enclosing_triangle, [trajectory_map.classes[0].id])) == 80
