"""Out-of-sample class scores: each sample's own label, and the labels of its near duplicates, are left out."""

import numpy as np
import torch
from torch import Tensor

from dld_core.method import hyperparameters
from dld_core.method.arrays import Labels, SparseClassScores, iter_row_chunks
from dld_core.method.neighbors.knn import compute_pairwise_similarity

TRIANGLE_BLOCK_SIZE = 240  # columns of a triangular matrix that are multiplied at once
CACHE_BLOCK_SIZE = 1000  # rows of U that fit in the processor's cache
KERNEL_JITTER = 1e-3  # keeps the landmarks' kernel matrix positive definite


class KernelRidge:
    """Kernel ridge regression on Nyström features, with leave-one-out scores in closed form.

    With U the whitened features, the fit is U Uᵀ Y and the leverage is h = |U|², so a row that is left out
    scores (U Uᵀ Y - h Y) / (1 - h). A duplicate group is one row, with the mean of its members' targets.
    The constructor computes U, which does not depend on the targets; `fit` can then be called repeatedly.
    The kernels, U and the weights are on `device`. The targets and all results are on the CPU.
    """

    def __init__(
        self,
        x: Tensor,
        labels: Labels,
        duplicate_group: np.ndarray,
        seed: int,
        penalty: float = 1.0,
        landmark_count: int = hyperparameters.LANDMARK_COUNT,
        max_samples: int = hyperparameters.MAX_RIDGE_SAMPLES,
        device: str = "cpu",
    ) -> None:
        rng = np.random.default_rng(seed)
        self.x = x
        self.device = device
        self.penalty = penalty
        self.duplicate_group = duplicate_group
        self.n_classes = labels.n_classes
        representatives = np.flatnonzero(labels.is_voter & (duplicate_group == np.arange(len(x))))
        fitted_samples = np.sort(_subsample_across_classes(representatives, labels.current, max_samples, rng))
        self.landmarks = x[_subsample_across_classes(fitted_samples, labels.current, landmark_count, rng)].to(device)
        fitted_index = np.full(len(x), -1)
        fitted_index[fitted_samples] = np.arange(len(fitted_samples))
        self.fitted_index = fitted_index[duplicate_group]  # (n,) each sample's row of U, or -1
        self.fitted_voters = np.flatnonzero(labels.is_voter & (self.fitted_index >= 0))

        nystroem_basis = _compute_whitener(self._compute_kernel(self.landmarks), KERNEL_JITTER)
        self.u = torch.empty(len(fitted_samples), len(nystroem_basis), device=device)
        chunks = list(iter_row_chunks(*self.u.shape))
        for rows in chunks:
            self.u[rows] = _multiply_by_triangular(self._compute_kernel(x[fitted_samples[rows]]), nystroem_basis)
        whitener = _compute_whitener(_compute_lower_gram(self.u), penalty)
        for rows in chunks:
            self.u[rows] = _multiply_by_triangular(self.u[rows], whitener)
        self.kernel_to_u = nystroem_basis @ whitener
        self.leverage = self.u.norm(dim=1).square().cpu()

    def _compute_kernel(self, x: Tensor) -> Tensor:
        """Return the RBF kernel exp(similarity - 1) between the rows of `x` and the landmarks."""
        return compute_pairwise_similarity(x.to(self.device), self.landmarks).sub_(1).exp_()

    def fit(self, targets: SparseClassScores) -> None:
        """Fit to the class distributions `targets`, which have a row for every sample."""
        u_rows = self.fitted_index[self.fitted_voters]
        group_sizes = np.bincount(u_rows)[u_rows, None].astype(np.float32)
        values = targets.values[self.fitted_voters] / group_sizes
        coordinates = np.stack([np.repeat(u_rows, values.shape[1]), targets.classes[self.fitted_voters].ravel()])
        self.y = torch.sparse_coo_tensor(
            torch.from_numpy(coordinates), values.ravel(), (len(self.u), self.n_classes), check_invariants=False
        ).coalesce()
        self.weights = _multiply_sparse(self.y.T, self.u).T
        self.kernel_weights = self.kernel_to_u @ self.weights
        self.gain = self._compute_class_gain()

    def _compute_class_gain(self) -> Tensor:
        """Return (c,) factors that offset shrinkage, from each class's mean leave-one-out score on its own samples."""
        rows, classes = self.y.indices()
        y, leverage = self.y.values(), self.leverage[rows]
        self_influence = classes.bincount(leverage * y * y, minlength=self.n_classes)
        effective_size = classes.bincount(y * (1 - leverage), minlength=self.n_classes)
        # One pseudo-sample with a score of 0.3 stabilizes the mean of a small class.
        response = ((self.weights.square().sum(0).cpu() - self_influence + 0.3) / (effective_size + 1)).clamp(min=0.05)
        return response**-hyperparameters.RIDGE_GAIN_EXPONENT

    def __call__(self, rows: slice) -> Tensor:
        """Return the (rows, c) out-of-sample scores: near 1 for the sample's class, and near 0 for the others."""
        fitted_index = torch.from_numpy(self.fitted_index[rows])
        is_fitted = fitted_index >= 0
        u_rows = fitted_index[is_fitted]
        leverage = self.leverage[u_rows, None]
        blocks = u_rows.to(self.device).split(CACHE_BLOCK_SIZE)
        in_sample = torch.cat([self.u[block] @ self.weights for block in blocks]).cpu()
        scores = torch.empty(len(is_fitted), self.n_classes)
        scores[is_fitted] = (in_sample - leverage * self.y.index_select(0, u_rows).to_dense()) / (1 - leverage)
        scores[~is_fitted] = (self._compute_kernel(self.x[rows][~is_fitted]) @ self.kernel_weights).cpu()
        return scores * self.gain

    def predict_leave_group_out(self, u_rows: np.ndarray) -> Tensor:
        """Return the scores of the rows `u_rows` of U from a fit without any of them: Y - (I - U Uᵀ)⁻¹ (Y - fit)."""
        u = self.u[u_rows]
        y = self.y.index_select(0, torch.from_numpy(u_rows)).to_dense()
        hat_matrix, in_sample = (u @ u.T).cpu(), (u @ self.weights).cpu()
        left_out_residual = torch.linalg.solve(torch.eye(len(u)) - hat_matrix, y - in_sample)
        return (y - left_out_residual) * self.gain


def _compute_whitener(gram: Tensor, penalty: float) -> Tensor:
    """Return the upper triangular W with Wᵀ (gram + penalty I) W = I. It is computed in float64, on the CPU."""
    identity = torch.eye(len(gram), dtype=torch.float64)
    upper = torch.linalg.cholesky(gram.cpu().double() + penalty * identity).T
    return torch.linalg.solve_triangular(upper, identity, upper=True).float().to(gram.device)


def _multiply_sparse(sparse: Tensor, dense: Tensor) -> Tensor:
    """Return `sparse @ dense` on the device of `dense`. `sparse` is a COO matrix on the CPU."""
    if dense.is_cpu:
        return torch.sparse.mm(sparse, dense)
    # Unlike CUDA's sparse product, embedding_bag sums in a fixed order, so that a run is repeatable.
    sparse = sparse.coalesce()
    rows, columns = sparse.indices()
    offsets = torch.searchsorted(rows, torch.arange(len(sparse)))
    columns, offsets, values = (tensor.to(dense.device) for tensor in (columns, offsets, sparse.values()))
    return torch.nn.functional.embedding_bag(columns, dense, offsets, mode="sum", per_sample_weights=values)


def _multiply_by_triangular(matrix: Tensor, upper: Tensor) -> Tensor:
    """Return `matrix @ upper`, skipping the zero blocks of the upper triangular `upper`."""
    blocks = iter_row_chunks(len(upper), 1, TRIANGLE_BLOCK_SIZE)
    return torch.cat([matrix[:, : block.stop] @ upper[: block.stop, block] for block in blocks], dim=1)


def _compute_lower_gram(matrix: Tensor) -> Tensor:
    """Return the lower triangle of `matrix.T @ matrix`, which is all that a Cholesky factorization reads."""
    gram = matrix.new_zeros(matrix.shape[1], matrix.shape[1])
    for block in iter_row_chunks(len(gram), 1, TRIANGLE_BLOCK_SIZE):
        gram[block, : block.stop] = matrix[:, block].T @ matrix[:, : block.stop]
    return gram


def _subsample_across_classes(
    indices: np.ndarray, classes: np.ndarray, max_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw at most `max_count` of `indices` with weights of 1 / sqrt(class size), so that small classes remain."""
    if len(indices) <= max_count:
        return indices
    class_size = np.bincount(classes[indices])[classes[indices]]
    sort_keys = rng.exponential(size=len(indices)) * np.sqrt(class_size)
    return indices[np.argsort(sort_keys)[:max_count]]
