"""Every setting of a run, declared once. The command line, the app and the docs are generated from this list."""

import os
from dataclasses import Field, asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from dld_core.base.errors import CuratorError
from dld_core.base.files import expand_user_path

# The groups of settings.
FEATURES = "Features"
HARDWARE = "Hardware"
PRECORRECTION = "Pre-correction"
MODEL = "Model"
SAMPLING = "Sampling"

DEVICES = ("auto", "cpu", "cuda", "mps")

# For the type of each setting: the types that convert to it without loss, and their name in an error message.
_ACCEPTED_TYPES: dict[type, tuple[Any, str]] = {
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str | os.PathLike, "a string"),
}


def _setting(default: Any, group: str, help_text: str, *, choices: tuple = (), within: tuple = ()) -> Any:
    """Declare a setting that is one of `choices`, or lies in the closed interval `within`."""
    return field(default=default, metadata={"group": group, "help": help_text, "choices": choices, "within": within})


def _validate_setting(setting: Field[Any], value: Any) -> Any:
    """Return `value` as the setting's own type, which is JSON-serializable, or raise `CuratorError`."""
    value_type: type = type(setting.default)
    accepted_types, type_name = _ACCEPTED_TYPES[value_type]
    if isinstance(value, bool) or not isinstance(value, accepted_types):
        raise CuratorError(f"{setting.name} must be {type_name}, got {value!r}.")
    value = value_type(value)
    choices, bounds = setting.metadata["choices"], setting.metadata["within"]
    if choices and value not in choices:
        raise CuratorError(f"{setting.name} must be one of {', '.join(map(str, choices))}, got {value!r}.")
    if bounds and not bounds[0] <= value <= bounds[1]:
        raise CuratorError(f"{setting.name} must be from {bounds[0]} to {bounds[1]}, got {value}.")
    return value


@dataclass(frozen=True)
class Settings:
    """The settings of a run. Field names are public, and are stored in projects."""

    extractor: str = _setting(
        "balanced", FEATURES, "A timm or open_clip model's name, or fast, balanced or best to choose by device."
    )
    weights: str = _setting("", FEATURES, "A local weights file for the extractor, in place of a download.")
    full_size: str = _setting(
        "auto",
        FEATURES,
        "Which images are embedded at full size: the doubtful ones, after a small first look at each, or all.",
        choices=("auto", "doubtful", "all"),
    )
    size: int = _setting(0, FEATURES, "Full size, as a side in pixels; 0 suits the extractor.", within=(0, 1024))
    strong_size: int = _setting(
        0, FEATURES, "Side of the distorted view that goes with full size for all; 0 suits the model.", within=(0, 1024)
    )
    framing: str = _setting(
        "whole",
        FEATURES,
        "Whether the whole picture is squeezed into a square, or its centre is cut out.",
        choices=("whole", "centre"),
    )
    precision: str = _setting(
        "auto",
        FEATURES,
        "The extractor's number format; auto is the fastest that the hardware does well.",
        choices=("auto", "float32", "bfloat16", "float16", "int8"),
    )
    merging: str = _setting(
        "auto",
        FEATURES,
        "Whether a transformer merges like patches at full size, which is quicker and less exact; auto is off.",
        choices=("auto", "on", "off"),
    )
    device: str = _setting("auto", HARDWARE, "Where to compute.", choices=DEVICES)

    precorrection: str = _setting(
        "posterior",
        PRECORRECTION,
        "Where the targets come from: our posterior, the paper's rule, draws from the neighbours, or the given labels.",
        choices=("posterior", "published", "lra", "none"),
    )
    neighbours: int = _setting(50, PRECORRECTION, "K, the number of neighbours that vote.", within=(1, 500))
    metric: str = _setting("cosine", PRECORRECTION, "How neighbours are found.", choices=("cosine", "euclidean"))
    targets: str = _setting(
        "vector",
        PRECORRECTION,
        "Whether hard images keep a distribution as their target.",
        choices=("vector", "onehot"),
    )
    seed: int = _setting(0, PRECORRECTION, "The same seed gives the same result on one machine.", within=(0, 2**32 - 1))

    model: str = _setting(
        "dld", MODEL, "DLD, or a baseline with standard label diffusion.", choices=("dld", "lra", "card")
    )
    networks: int = _setting(1, MODEL, "One network for both outputs (DLD-1Net), or one for each.", choices=(1, 2))
    folds: int = _setting(
        3,
        MODEL,
        "Models trained, each without one part of the images, which it then judges; 1 trains on all.",
        within=(1, 20),
    )
    head: str = _setting(
        "softmax",
        MODEL,
        "Derive DLD's two outputs from class scores, or predict them directly as published.",
        choices=("softmax", "linear"),
    )
    condition: str = _setting(
        "weak", MODEL, "The features that condition the model: one view, or the mean of both.", choices=("weak", "both")
    )
    encoder: str = _setting(
        "linear",
        MODEL,
        "The trainable encoder: a layer on the cached features, or a ResNet on the images.",
        choices=("linear", "resnet18", "resnet34", "resnet50"),
    )
    encoder_size: int = _setting(0, MODEL, "Side of a ResNet's input; 0 suits the images.", within=(0, 1024))
    width: int = _setting(256, MODEL, "Width of the hidden layers.", within=(8, 8192))
    epochs: int = _setting(0, MODEL, "Passes over the data; 0 suits the data's size.", within=(0, 100_000))
    batch_size: int = _setting(256, MODEL, "Images in a training step.", within=(2, 65_536))
    learning_rate: float = _setting(0.004, MODEL, "Adam's peak rate.", within=(1e-7, 1.0))
    warmup: float = _setting(0.1, MODEL, "The share of training spent raising the rate.", within=(0.0, 1.0))
    timesteps: int = _setting(1000, MODEL, "T, the steps of the forward process.", within=(1, 100_000))
    alpha_power: float = _setting(1.0, MODEL, "a of equation 86 for the falling alpha.", within=(0.0, 10.0))
    beta_power: float = _setting(1.0, MODEL, "a of equation 86 for the rising beta squared.", within=(0.0, 10.0))

    steps: int = _setting(5, SAMPLING, "Steps of the reverse process.", within=(1, 100_000))
    eta: float = _setting(
        0.0, SAMPLING, "The share of the posterior variance that is sampled; 0 is deterministic.", within=(0.0, 1.0)
    )
    starts: int = _setting(2, SAMPLING, "Reverse runs that are averaged for each image.", within=(1, 100))

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _validate_setting(setting, getattr(self, setting.name)))
        if self.weights:  # a stored run is used from other working directories too
            object.__setattr__(self, "weights", os.path.abspath(expand_user_path(self.weights)))
        if self.steps > self.timesteps:
            raise CuratorError(f"steps ({self.steps}) cannot be more than timesteps ({self.timesteps}).")
        if self.full_size == "doubtful" and self.needs_both_views:
            raise CuratorError("strong_size, the published pre-correction and condition both need full_size all.")

    @classmethod
    def from_preset(cls, preset: str = "balanced", **changes: Any) -> Self:
        """Return the settings of `preset`, with `changes` applied."""
        if not isinstance(preset, str) or preset not in PRESETS:
            raise CuratorError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
        if unknown := changes.keys() - {setting.name for setting in fields(cls)}:
            raise CuratorError(f"There is no setting called {', '.join(sorted(unknown))}.")
        return cls(**{**PRESETS[preset], **changes})

    def with_changes(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def to_dict(self, *groups: str) -> dict[str, Any]:
        """Return the values of the settings in `groups`, or of all settings."""
        names = {setting.name for setting in fields(self) if not groups or setting.metadata["group"] in groups}
        return {name: value for name, value in asdict(self).items() if name in names}

    def get_epoch_count(self, image_count: int, class_count: int) -> int:
        """Return `epochs`, or if that is 0, enough epochs for about 250 steps, and more above 100 classes.

        One epoch is used wherever it gives half of those steps, since it repeats no image.
        """
        if self.epochs:
            return self.epochs
        step_count = 250 * max(1.0, class_count / 100) ** 0.5
        epoch_count = step_count * self.batch_size / max(image_count, 1)
        return 1 if epoch_count < 2 else min(round(epoch_count), 40)

    @property
    def needs_both_views(self) -> bool:
        """Whether the paper's weak and strong view of every image are required."""
        return bool(self.strong_size) or self.precorrection == "published" or self.condition == "both"

    @property
    def is_baseline(self) -> bool:
        """Whether these settings run a comparison method instead of DLD."""
        return self.model != "dld" or self.precorrection in ("lra", "none")


_PAPER_PRESET = {
    "extractor": "ViT-L-14-quickgelu/openai",
    "strong_size": 224,
    "framing": "centre",
    "precorrection": "published",
    "folds": 1,
    "networks": 2,
    "head": "linear",
    "condition": "both",
    "encoder": "resnet34",
    "width": 512,
    "epochs": 200,
    "learning_rate": 0.001,
    "warmup": 0.025,
    "starts": 1,
}
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"extractor": "fast"},
    "balanced": {},
    "best": {"extractor": "best"},
    "paper": _PAPER_PRESET,
    "paper-large": {**_PAPER_PRESET, "encoder": "resnet50", "width": 1024},
}
BASELINES: dict[str, dict[str, Any]] = {
    "lra": {"model": "lra", "precorrection": "lra"},
    "card": {"model": "card", "precorrection": "none"},
}
