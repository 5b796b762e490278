"""The endpoints of the trajectory map. assets/map/map.d.ts declares their responses."""

import base64
from collections.abc import Callable
from dataclasses import asdict
from typing import Literal

import numpy as np

from dld_core.base.errors import CuratorError
from dld_core.pipeline.jobs import runner
from dld_core.review.snapshot import ReviewSnapshot
from dld_core.review.trajectories.sample_trajectory import SampleTrajectory, build_label_trajectory
from dld_core.review.trajectories.trajectory_map import PREVIEW_PROJECTION, MapView, TrajectoryMap
from dld_core.web.endpoints.review import Json
from dld_core.web.server import torch_worker
from dld_core.web.server.workspace import Workspace

MAX_NAMED_CLASSES = 300
MAX_LISTED_FLOWS = 100


def _get_run_snapshot(workspace: Workspace, run_id: int) -> ReviewSnapshot:
    snapshot = workspace.get_snapshot(run_id)
    run = snapshot.suggestions.run
    if not (run and run.complete):
        raise CuratorError("This run has not been trained. Reload the page.")
    return snapshot


def _has_projection(snapshot: ReviewSnapshot, projection: str) -> bool:
    return projection == PREVIEW_PROJECTION or snapshot.suggestions.arrays.get_projection_path(projection).exists()


def _open_map(workspace: Workspace, run_id: int, view: MapView, frame_index: int = 0) -> TrajectoryMap:
    """Return the map, after checking that its projection and `frame_index` exist."""
    snapshot = _get_run_snapshot(workspace, run_id)
    if not _has_projection(snapshot, view.projection):
        raise CuratorError("This map has not been drawn yet. Reload the page.")
    trajectory_map = TrajectoryMap(snapshot, view)
    frame_count = len(trajectory_map.sequence.frames)
    if not 0 <= frame_index < frame_count:
        raise CuratorError(f"frame_index must be from 0 to {frame_count - 1}, got {frame_index}.")
    return trajectory_map


def _encode_array(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def get_map_status(workspace: Workspace, run_ids: list[int], projection: Literal["umap", "tsne"]) -> Json:
    """Return whether all these runs have `projection`, and whether a job is running that may store it."""
    job = runner.get_job_status(workspace.project)  # read first: a job that ends now has already stored its result
    is_ready = all(_has_projection(_get_run_snapshot(workspace, run_id), projection) for run_id in run_ids)
    return {"is_ready": is_ready, "is_job_running": bool(job and job.running)}


def get_map_points(workspace: Workspace, run_id: int, view: MapView) -> Json:
    """Return every frame of the drawn points. An array that is equal in all frames is sent once."""
    trajectory_map = _open_map(workspace, run_id, view)
    rows, frames = trajectory_map.select_drawn_rows(), trajectory_map.sequence.frames
    is_label_space = view.space == "labels"
    position_frames = range(len(frames) if is_label_space else 1)
    color_frames = range(len(frames) if view.color_by == "prediction" else 1)
    named_classes = list(trajectory_map.locate_classes(rows).items())[:MAX_NAMED_CLASSES]
    flows = trajectory_map.count_flows()

    def describe_class(class_index: int, position: np.ndarray) -> Json:
        x, y = position.tolist()
        return asdict(trajectory_map.classes[class_index]) | {"x": x, "y": y}

    def describe_flow_end(class_index: int) -> Json:
        position = trajectory_map.class_layout.centers[class_index] if is_label_space else np.zeros(2)
        return describe_class(class_index, position)

    return {
        "sample_ids": _encode_array(trajectory_map.get_sample_ids(rows), "<u4"),
        "positions": [_encode_array(trajectory_map.get_positions(index, rows), "<f4") for index in position_frames],
        "category_ids": [_encode_array(trajectory_map.get_category_ids(index, rows), "<u4") for index in color_frames],
        "is_uncertain": [_encode_array(trajectory_map.get_uncertain_mask(index, rows), "u1") for index in color_frames],
        "flagged_count": int(trajectory_map.is_changed[rows].sum()),
        "matching_count": len(trajectory_map.matching_rows),
        "frames": [asdict(frame) for frame in frames],
        "has_step_predictions": trajectory_map.sequence.has_step_predictions,
        "categories": _count_categories(trajectory_map, color_frames),
        "classes": [describe_class(class_index, position) for class_index, position in named_classes],
        "class_radius": float(trajectory_map.class_layout.radius) if is_label_space else 0,
        "flows": [
            {"given": describe_flow_end(given), "suggested": describe_flow_end(final), **counts}
            for (given, final), counts in flows.head(MAX_LISTED_FLOWS).to_dict("index").items()
        ],
        "flow_count": len(flows),
    }


def _count_categories(trajectory_map: TrajectoryMap, frame_indices: range) -> list[Json]:
    """Return each category that occurs in any of these frames, with its number of matching samples in each."""
    id_count = 1 + max(category.id for category in trajectory_map.categories)
    ids_by_frame = (trajectory_map.get_category_ids(index, trajectory_map.matching_rows) for index in frame_indices)
    counts = np.stack([np.bincount(category_ids, minlength=id_count) for category_ids in ids_by_frame])
    return [
        asdict(category) | {"sort_index": sort_index, "counts": counts[:, category.id].tolist()}
        for sort_index, category in enumerate(trajectory_map.categories)
        if counts[:, category.id].any()
    ]


def select_polygon(
    workspace: Workspace,
    run_id: int,
    view: MapView,
    frame_index: int,
    polygon: list[tuple[float, float]],
    hidden_category_ids: list[int],
) -> Json:
    trajectory_map = _open_map(workspace, run_id, view, frame_index)
    rows = trajectory_map.select_polygon(frame_index, polygon, hidden_category_ids)
    return {"sample_ids": trajectory_map.get_sample_ids(rows).tolist()}


def select_flow(workspace: Workspace, run_id: int, view: MapView, given_class_id: int, suggested_class_id: int) -> Json:
    trajectory_map = _open_map(workspace, run_id, view)
    rows = trajectory_map.select_flow(given_class_id, suggested_class_id)
    return {"sample_ids": trajectory_map.get_sample_ids(rows).tolist()}


def select_category(workspace: Workspace, run_id: int, view: MapView, frame_index: int, category_id: int) -> Json:
    trajectory_map = _open_map(workspace, run_id, view, frame_index)
    rows = trajectory_map.select_category(frame_index, category_id)
    return {"sample_ids": trajectory_map.get_sample_ids(rows).tolist()}


def get_sample_paths(workspace: Workspace, sample_ids: list[int]) -> Json:
    """Return paths by sample id. A saved map shows them, since it cannot request the images."""
    snapshot = workspace.get_snapshot()
    indices = {sample_id: snapshot.get_sample_index(sample_id) for sample_id in sample_ids}
    return {"paths": {sample_id: snapshot.samples.path[index] for sample_id, index in indices.items() if index >= 0}}


def get_sample_trajectory(workspace: Workspace, run_id: int, sample_id: int) -> Json:
    """Recompute one sample's reverse process. The first call takes seconds, as the worker loads torch."""
    snapshot = _get_run_snapshot(workspace, run_id)
    suggestions, sample_index = snapshot.suggestions, snapshot.get_sample_index(sample_id)
    if sample_index < 0 or suggestions.run_index[sample_index] < 0:
        raise CuratorError("This image was not part of the run.")
    run_index = int(suggestions.run_index[sample_index])
    computed = torch_worker.compute_trajectory(workspace.project.directory, run_id, run_index)
    trajectory = SampleTrajectory.from_run_classes(computed, snapshot)
    return {
        "steps": suggestions.arrays.prediction.frame_steps.tolist(),
        "classes": trajectory.build_curves(),
        "description": trajectory.describe(),
        "from_label": build_label_trajectory(snapshot, run_index),
    }


ENDPOINTS: dict[str, Callable[..., Json]] = {
    "get_map_status": get_map_status,
    "get_map_points": get_map_points,
    "select_polygon": select_polygon,
    "select_flow": select_flow,
    "select_category": select_category,
    "get_sample_paths": get_sample_paths,
    "get_sample_trajectory": get_sample_trajectory,
}
