"""Projections of the features, and the layout of label space."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from dld_core.method.neighbors.knn import find_neighbors
from dld_core.method.projection import dimensionality_reduction
from dld_core.method.projection.class_layout import ClassLayout
from dld_core.method.projection.dimensionality_reduction import project_to_2d
from dld_core.method.projection.pca import compute_principal_components
from dld_core.method.projection.umap_layout import compute_umap_layout
from tests.method.synthetic import make_unit_blobs


def build_graph(features, neighbor_count=50):
    return find_neighbors(features, np.ones(len(features), bool), neighbor_count)


@pytest.mark.parametrize(("method", "class_size"), [("umap", 100), ("tsne", 100), ("umap", 3)])
def test_projection_separates_classes_also_beyond_the_fitted_sample(method, class_size, monkeypatch):
    monkeypatch.setitem(dimensionality_reduction.MAX_FIT_SAMPLES, method, 200)
    features, true_labels = make_unit_blobs([class_size] * 3)
    positions = project_to_2d(features, build_graph(features), method)
    centers = np.stack([positions[true_labels == label].mean(0) for label in range(3)])
    nearest_class = np.linalg.norm(positions[:, None] - centers, axis=2).argmin(1)
    assert (nearest_class == true_labels).mean() > 0.98
    assert positions.min() >= 0 and positions.max() <= 1


@pytest.mark.parametrize("method", ["umap", "tsne"])
@pytest.mark.parametrize("features", [torch.ones(40, 8), torch.arange(40.0)[:, None]], ids=["identical", "scalar"])
def test_degenerate_features_are_projected_into_the_unit_square(method, features):
    positions = project_to_2d(features, build_graph(features), method)
    assert positions.shape == (40, 2)
    assert ((positions >= 0) & (positions <= 1)).all()


def test_umap_preserves_neighbors_and_tolerates_duplicates():
    rng = np.random.default_rng(0)
    latent = rng.random((1000, 2))
    latent[:40] = latent[0]
    features = torch.from_numpy(np.cos(latent @ rng.normal(0, 4, (2, 32))).astype(np.float32))  # a curved 2D manifold
    graph = build_graph(features, 15)
    positions = compute_umap_layout(graph, rng.normal(size=(len(features), 2)))
    _, map_neighbors = KDTree(positions).query(positions, 40)
    assert (graph.index[:, :, None] == map_neighbors[:, None]).any(2).mean() > 0.85


def test_principal_components_preserve_the_distances_of_planar_data():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(200, 2)) * [3, 1]
    orthonormal_basis, _ = np.linalg.qr(rng.normal(size=(16, 2)))
    components = compute_principal_components(latent @ orthonormal_basis.T + 5)
    assert pdist(components) == pytest.approx(pdist(latent), abs=1e-3)


@pytest.mark.parametrize("class_count", [2, 12, 13, 100])
def test_class_discs_are_disjoint_and_inside_the_unit_square(class_count):
    rng = np.random.default_rng(0)
    predicted_class = rng.integers(class_count - 1, size=500)  # the last class is empty
    layout = ClassLayout(rng.random((500, 2)), predicted_class, class_count)
    assert len(layout.centers) == class_count + 1
    assert pdist(layout.centers).min() > 3 * layout.radius
    assert np.abs(layout.centers - 0.5).max() + layout.radius <= 0.5 + 1e-9
    assert np.linalg.norm(layout.offsets, axis=1).max() <= layout.radius
