"""What a model is and how it is trained: everything that can change its weights."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from blur.support.errors import InputError
from blur.support.values import check_fields, flag

Backbone = Literal["resnet18", "resnet34", "resnet50", "resnet101"]
Optimizer = Literal["sgd", "adamw", "muon"]
Schedule = Literal["steps", "cosine"]
Precision = Literal["mixed", "half", "full"]
Preset = Literal["paper", "standard", "quick"]
Device = Literal["auto", "cpu", "cuda"]
Resize = Literal["always", "shrink"]

# Raise this whenever a change to the code would give a recipe other weights.
TRAINING_VERSION = 3
POOLED_SIZE = 7
SAMPLES_PER_BIN = 2
USUAL_DETECTIONS, _MOST_DETECTIONS = 100, 10_000

# The learning rate, which for SGD is per image of a batch, and the weight decay.
_USUAL = {"sgd": (0.02 / 16, 1e-4), "adamw": (1e-3, 0.05), "muon": (1e-3, 0.05)}
_RANGES = {
    "image_size": (32, 4096),
    "pyramid_channels": (8, 1024),
    "finest_level": (2, 4),
    "anchor_scale": (1, 32),
    "head_width": (8, 8192),
    "rois": (4, 4096),
    "proposals": (4, 10_000),
    "trainable_layers": (0, 5),
    "epochs": (1e-3, 1e5),
    "steps": (1, 1e8),
    "batch_size": (1, 4096),
    "lr": (1e-12, 1e12),
    "backbone_lr_share": (0, 1),
    "weight_decay": (0, 1),
    "max_grad_norm": (0, 1e12),
    "warmup_steps": (0, 1e8),
}


def detection_limit(usual: int, boxes: int) -> int:
    """How many proposals or detections a frame gets, where the fullest holds so many `boxes`."""
    return usual if boxes <= usual else min(2 * boxes, _MOST_DETECTIONS)


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The shape of a Faster R-CNN. The defaults are those of torchvision's ResNet-50 FPN."""

    backbone: Backbone = "resnet50"
    image_size: int = 800
    pyramid_channels: int = 256
    finest_level: int = 2
    anchor_scale: int = 8
    head_width: int = 1024
    rois: int = 512
    proposals: int = 1000
    resize: Resize = "always"

    def __post_init__(self) -> None:
        check_fields(self)
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name, None)
            if value is not None and not low <= value <= high:
                raise InputError(f"{flag(name)} {value} is out of range. Give {low:g} to {high:g}.")

    @property
    def longest_side(self) -> int:
        return self.image_size * 5 // 3

    @property
    def strides(self) -> list[int]:
        """Of the pyramid's levels that RoIs are pooled from."""
        return [2**level for level in range(self.finest_level, 6)]

    def scale_for(self, width: int, height: int) -> float:
        """The factor by which an image is resized before the model sees it."""
        scale = min(self.image_size / min(width, height), self.longest_side / max(width, height))
        return min(scale, 1) if self.resize == "shrink" else scale

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        """Its height and width then."""
        scale = self.scale_for(width, height)
        return max(1, round(height * scale)), max(1, round(width * scale))


@dataclass(frozen=True, kw_only=True)
class Recipe(Architecture):
    """An architecture and its training. The defaults are the `paper` preset.

    A new field's default must train as before it existed: no training is then renamed.
    """

    weights: str = "imagenet"
    trainable_layers: int = 3
    epochs: float | None = 150.0
    steps: int | None = None
    batch_size: int = 64
    optimizer: Optimizer = "sgd"
    lr: float = 0.08
    backbone_lr_share: float = 1.0
    weight_decay: float = 1e-4
    max_grad_norm: float = 0.0
    warmup_steps: int = 1000
    schedule: Schedule = "steps"
    precision: Precision = "mixed"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.epochs is None) == (self.steps is None):
            raise InputError("--epochs and --steps both set the length of training. Give one.")

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{f.name: getattr(self, f.name) for f in fields(Architecture)})

    def steps_for(self, images: int, *, of: int) -> int:
        """The updates that give `images` as many epochs as the recipe gives a full set `of`."""
        if self.steps is not None:
            return math.ceil(self.steps * images / of)
        assert self.epochs is not None
        return math.ceil(self.epochs * images / self.batch_size)

    def changed(self, **changes: Any) -> "Recipe":
        """A copy with `changes`, and with what follows from them unless it is given too."""
        implied: dict[str, Any] = {}
        if "epochs" in changes or "steps" in changes:
            implied |= {"epochs": None, "steps": None}
        if changes.get("weights") == "none":
            implied |= {"trainable_layers": 5, "backbone_lr_share": 1.0}
        recipe = replace(self, **implied | changes)
        if recipe.optimizer != self.optimizer:
            lr, decay = _USUAL[recipe.optimizer]
            growth = recipe.batch_size if recipe.optimizer == "sgd" else 1
            implied |= {"lr": lr * growth, "weight_decay": decay}
        elif recipe.optimizer == "sgd":
            implied |= {"lr": self.lr * (recipe.batch_size / self.batch_size)}
        return replace(self, **implied | changes)

    def on(self, images: int) -> "Recipe":
        """As it is used on a full set of `images`: warm-up takes at most a third of the steps."""
        third = self.steps_for(images, of=images) // 3
        return replace(self, warmup_steps=min(self.warmup_steps, third))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


PRESETS: dict[Preset, Recipe] = {
    "paper": Recipe(),
    "standard": Recipe(resize="shrink", epochs=26.0, batch_size=16, lr=0.02),
    "quick": Recipe(
        backbone="resnet18",
        image_size=192,
        pyramid_channels=64,
        finest_level=3,
        anchor_scale=6,
        head_width=128,
        rois=32,
        proposals=100,
        trainable_layers=1,
        epochs=None,
        steps=340,
        batch_size=8,
        optimizer="muon",
        lr=2e-3,
        backbone_lr_share=0.1,
        max_grad_norm=1.0,
        weight_decay=1.0,
        warmup_steps=30,
        schedule="cosine",
    ),
}
