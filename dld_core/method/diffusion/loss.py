"""The training objective. `schedule.py` defines the symbols."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dld_core.method.diffusion.networks import Denoiser
from dld_core.method.diffusion.schedule import diffuse


class DiffusionLoss(nn.Module):
    """A model with its objective, as one module, so that DDP or a CUDA graph can wrap the whole forward pass."""

    def __init__(self, model: Denoiser) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor, y_0: Tensor, y_n: Tensor, eps: Tensor, t: Tensor, *images: Tensor) -> Tensor:
        """Return L_d (59), L_eps (60) and the cross-entropy as a (3,) tensor. A term that the head lacks is 0."""
        model = self.model
        conditioning = model.encode(features, *images)
        y_d = (model.get_noise_mean(conditioning) if model.head == "eps" else y_n) - y_0
        estimate = model(conditioning, diffuse(model.schedule, y_0, y_d, eps, t), t)
        direction_loss = (estimate.y_d - y_d).square().sum(1)
        noise_loss = (estimate.eps - eps).square().sum(1)
        zero = direction_loss.new_zeros(())
        if estimate.logits is None:
            return torch.stack([zero if model.head == "eps" else direction_loss.mean(), noise_loss.mean(), zero])
        # The softmax head's eps is divided by bbar, so its loss is weighted by bbar² to stay bounded near t = 0.
        weighted_noise_loss = noise_loss * model.bbar[t] ** 2
        return torch.stack([direction_loss.mean(), weighted_noise_loss.mean(), cross_entropy(estimate.logits, y_0)])
