"""The networks of figure C.1, and the parameterizations of their outputs. `schedule.py` defines the symbols.

The attribute names of the modules are the keys of stored weights.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
lazy import torchvision

from dld_core.base.settings import Settings
from dld_core.method.diffusion.schedule import Schedule, create_directional_schedule, create_standard_schedule

TIME_FREQUENCY_COUNT = 16
MAX_LOGIT_GAIN = 30.0  # bounds the weight of y_t in the logits, which diverges at t = 0
SOFTPLUS_THRESHOLD = 20.0  # above this, softplus equals its input
MAX_CIFAR_STEM_SIDE = 64  # pixels


class DenoiserOutput(NamedTuple):
    """The estimates for one y_t, each (n, n_classes)."""

    y_d: Tensor
    eps: Tensor
    logits: Tensor | None = None  # of y_0; only the softmax head has them


def softplus(x: Tensor) -> Tensor:
    """Compute softplus. On a CPU, this formula is many times quicker than torch's kernel."""
    if not x.is_cpu:
        return nn.functional.softplus(x)
    return (x.clamp(max=SOFTPLUS_THRESHOLD).exp() + 1).log() + (x - SOFTPLUS_THRESHOLD).relu()


class LabelNetwork(nn.Module):
    """An MLP on y_t, conditioned on the image and the timestep.

    `encode` computes all that depends on the image alone, so that inference runs it once instead of at each step.
    """

    def __init__(self, n_features: int, n_classes: int, n_outputs: int, width: int, encoder: str) -> None:
        super().__init__()
        self.encoder: nn.Module
        if encoder == "linear":
            self.encoder = nn.Linear(n_features, width)
        else:
            self.encoder = torchvision.models.get_model(encoder, num_classes=width, zero_init_residual=True)
        self.encoder_norm = nn.BatchNorm1d(width)
        # The first layer takes the features concatenated with y_t. It is computed as the sum of two projections.
        self.from_features = nn.Linear(n_features, width)
        self.from_label = nn.Linear(n_classes, width, bias=False)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(3))
        self.from_time = nn.Linear(2 * TIME_FREQUENCY_COUNT, 3 * width)
        self.output = nn.Linear(width, n_outputs)
        nn.init.ones_(self.encoder_norm.bias)
        nn.init.zeros_(self.from_label.weight)
        nn.init.zeros_(self.from_time.weight)
        nn.init.ones_(self.from_time.bias)

    def encode(self, features: Tensor, images: Tensor | None) -> Tensor:
        """Return the (n, 2 * width) conditioning. The encoder takes `images` if it is a ResNet, else `features`."""
        encoded = self.encoder_norm(self.encoder(features if images is None else images))
        return torch.cat([encoded, self.from_features(features)], dim=1)

    def forward(self, conditioning: Tensor, y_t: Tensor, time_embedding: Tensor) -> Tensor:
        encoded, projected_features = conditioning.chunk(2, dim=1)
        first_scale, *hidden_scales = self.from_time(time_embedding).chunk(3, dim=1)
        hidden = first_scale * (projected_features + self.from_label(y_t))
        hidden = softplus(self.norms[0](hidden)) * encoded
        for layer, norm, scale in zip(self.hidden, self.norms[1:], hidden_scales, strict=True):
            hidden = softplus(norm(scale * layer(hidden)))
        return self.output(hidden)


class Denoiser(nn.Module):
    """Estimates y_d and eps (59, 60). y_n is not an input, since it is unknown for a new image.

    `head` is the parameterization: "linear" predicts both directly, "softmax" derives both from class logits, and
    "eps", for the baselines with standard diffusion, predicts eps alone.
    """

    abar: Tensor
    bbar: Tensor
    time_embeddings: Tensor

    def __init__(self, n_features: int, n_classes: int, settings: Settings, use_cifar_stem: bool = False) -> None:
        super().__init__()
        self.n_classes = n_classes
        self.width = settings.width
        self.head = settings.head if settings.model == "dld" else "eps"
        if self.head == "eps":
            output_widths = [n_classes]
        elif settings.networks == 1:
            output_widths = [2 * n_classes]
        else:
            output_widths = [n_classes, n_classes]
        networks = [
            LabelNetwork(n_features, n_classes, n_outputs, self.width, settings.encoder) for n_outputs in output_widths
        ]
        if use_cifar_stem:  # the ImageNet stem would downsample small images by a factor of 4
            for network in networks:
                network.encoder.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
                network.encoder.maxpool = nn.Identity()
        self.networks = nn.ModuleList(networks)
        # CARD diffuses toward the prediction of a classifier, which is trained first and then frozen.
        self.classifier = nn.Linear(n_features, n_classes).requires_grad_(False) if settings.model == "card" else None

        if self.head == "eps":
            schedule = create_standard_schedule(settings.timesteps)
        else:
            schedule = create_directional_schedule(settings.timesteps, settings.alpha_power, settings.beta_power)
        angles = torch.linspace(0, 1, settings.timesteps + 1)[:, None] * torch.logspace(0, 1.7, TIME_FREQUENCY_COUNT)
        self.register_buffer("abar", schedule.abar.float(), persistent=False)
        self.register_buffer("bbar", schedule.bbar.float(), persistent=False)
        self.register_buffer("time_embeddings", torch.cat([angles.sin(), angles.cos()], dim=1), persistent=False)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.abar, self.bbar)

    def encode(self, features: Tensor, images: Tensor | None = None) -> Tensor:
        """Return the conditioning for `forward`. The rows of `features` have a mean norm of 1."""
        features = features * features.shape[1] ** 0.5
        parts = [network.encode(features, images) for network in self.networks]  # type: ignore[operator]
        if self.classifier:
            parts.append(self.classifier(features).softmax(1))
        return torch.cat(parts, dim=1)

    def get_noise_mean(self, conditioning: Tensor) -> Tensor:
        """Return the mean of y_T, where the reverse process starts: CARD's prediction, or else 0."""
        if self.classifier:
            return conditioning[:, -self.n_classes :]
        return conditioning.new_zeros(len(conditioning), self.n_classes)

    def forward(self, conditioning: Tensor, y_t: Tensor, t: Tensor) -> DenoiserOutput:
        """`t` holds one timestep for each row, or one for all."""
        parts = conditioning.split(2 * self.width, dim=1)  # with CARD, the last part is the classifier's
        outputs = [
            network(part, y_t, self.time_embeddings[t]).float()
            for network, part in zip(self.networks, parts, strict=False)
        ]
        abar, bbar = self.abar[t, None], self.bbar[t, None]
        if self.head == "eps":
            y_n, eps = self.get_noise_mean(conditioning), outputs[0]
            y_0 = ((y_t - abar * y_n - bbar * eps) / (1 - abar)).clamp(0, 1)
            if not self.training:  # sampling needs the eps that matches the clamped y_0
                eps = (y_t - y_0 - abar * (y_n - y_0)) / bbar
            return DenoiserOutput(y_n - y_0, eps)
        first_output, second_output = outputs if len(outputs) == 2 else outputs[0].chunk(2, dim=1)
        if self.head == "linear":
            return DenoiserOutput(first_output, second_output)
        # For a one-hot y_0, y_t adds (1 - abar) / bbar² * y_t to the logits. The network learns the rest, and y_n.
        logits = first_output + ((1 - abar) / bbar**2).clamp(max=MAX_LOGIT_GAIN) * y_t
        y_0 = logits.softmax(1)
        y_d = second_output / self.n_classes - y_0
        return DenoiserOutput(y_d, (y_t - y_0 - abar * y_d) / bbar, logits)


def build_models(n_features: int, n_classes: int, settings: Settings, image_side: int = 0) -> list[Denoiser]:
    """Return one untrained model for each fold, seeded by `settings`. The global random state is preserved."""
    use_cifar_stem = 0 < image_side <= MAX_CIFAR_STEM_SIDE
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return [Denoiser(n_features, n_classes, settings, use_cifar_stem) for _ in range(settings.folds)]
