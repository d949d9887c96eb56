"""Each part of a recipe as a flag, and `--vary`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from itertools import product
from typing import Annotated, Any, get_args, get_type_hints

from tyro.conf import arg

from blur.support.errors import InputError
from detector.recipe import Backbone, Optimizer, Precision, Recipe, Schedule

Varied = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class RecipeFlags:
    """Changes to the preset's recipe. Each defaults to the preset's value."""

    epochs: float | None = None
    """Passes over the full training set."""
    steps: int | None = None
    """Updates, in place of --epochs."""
    batch_size: int | None = None
    """Images in each update. With SGD, the preset's learning rate is scaled to it."""
    image_size: int | None = None
    """The shorter side of the model's input; the longer is at most 5/3 of it."""
    weights: Annotated[str | None, arg(metavar="imagenet|FILE|none")] = None
    """The ResNet's starting weights. FILE is a state dict, as .safetensors or .pth."""
    backbone: Backbone | None = None
    """The ResNet."""
    trainable_layers: int | None = None
    """How many of the ResNet's five stages are trained, from the top."""
    optimizer: Optimizer | None = None
    """SGD has momentum 0.9; AdamW has betas 0.9 and 0.95."""
    lr: float | None = None
    """The learning rate after warm-up."""
    backbone_lr_share: float | None = None
    """The ResNet's learning rate, as a share of --lr."""
    weight_decay: float | None = None
    """As the optimizer defines it."""
    max_grad_norm: float | None = None
    """Longer gradients are scaled down to this. 0 is no limit."""
    warmup_steps: int | None = None
    """Steps of linear warm-up: at most a third of the full set's steps."""
    schedule: Schedule | None = None
    """`steps` divides the rate by ten at 62% and at 85% of training."""
    precision: Precision | None = None
    """`mixed` is float16 on a GPU, and bfloat16 on a CPU that has it."""
    pyramid_channels: int | None = None
    """The width of the feature pyramid."""
    finest_level: int | None = None
    """The pyramid's finest level: 2 has stride 4, and finds the smallest objects."""
    anchor_scale: int | None = None
    """Each level's anchor size, in strides."""
    head_width: int | None = None
    """The width of the box head's two layers."""
    rois: int | None = None
    """Regions sampled from each training image."""
    proposals: int | None = None
    """Regions judged in each image; twice as many are proposed in training."""

    @property
    def changes(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return {name: _read_value(name, str(value)) for name, value in given.items()}


def parse_vary(rules: Sequence[str]) -> list[Varied]:
    """Every combination of `name=value,value` rules. With no rules, one that changes nothing."""
    axes: dict[str, list[Any]] = {}
    for rule in rules:
        flag, _, values = rule.partition("=")
        name = flag.replace("-", "_")
        names = [field.name for field in fields(Recipe)]
        if name not in names or not values or name in axes:
            raise InputError(
                f"--vary {rule}: give NAME=VALUE,VALUE, as in lr=0.001,0.002, once for each name. "
                f"The names are {', '.join(names)}."
            )
        axes[name] = list(
            dict.fromkeys(_read_value(name, text.strip()) for text in values.split(","))
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _read_value(name: str, text: str) -> Any:
    """Of the field's own type, since 2 and 2.0 would name different trainings."""
    kind = get_args(get_type_hints(RecipeFlags)[name])[0]
    try:
        return kind(text) if kind in (int, float) else text
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{name} cannot be `{text}`. Give {wanted}.") from None
