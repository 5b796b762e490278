"""Graph capture, on a simulated GPU."""

import torch

from dld_core.method.diffusion.cuda_graphs import capture_training_graphs
from tests.support.fake_gpu import simulate_gpu


def test_capture_leaves_batch_norm_statistics_unchanged():
    with simulate_gpu("cuda") as gpu:
        norm = torch.nn.BatchNorm1d(2).to("cuda")
        capture_training_graphs(norm, (torch.ones(4, 2).to("cuda"),), memory_pool=None)
    assert "batch_norm" in gpu.executed_operations
    assert norm.running_mean.tolist() == [0, 0]
    assert norm.num_batches_tracked == 0
