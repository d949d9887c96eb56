"""The recipes that the grid is crossed with: a preset, its flags, and `--vary`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from functools import cache
from itertools import product
from statistics import median
from typing import Any, NamedTuple, get_args, get_type_hints

from blur.support.errors import InputError
from detector.data.dataset import Frames
from detector.recipe import PRESETS, Architecture, Preset, Recipe
from detector.train.weights import WeightsFile, find_weights
from sweep.options import RecipeFlags, Sweep
from sweep.plan.trainer import Varied

# Eleven such trainings take about a minute on two cores.
_DEMO = {"image_size": 96, "trainable_layers": 0, "pyramid_channels": 48, "steps": 160}
_LEAST_EPOCHS = 2
# Where warm-up is cut short, SGD's rate may rise by this much a step.
_STEEPEST_WARMUP = 2.5e-4
# Where most boxes are under this many pixels, `quick`'s smallest anchors would be too large.
_SMALL_SIDE, _SMALL_ANCHORS = 36, 4


class Variant(NamedTuple):
    varied: Varied
    recipe: Recipe
    weights: WeightsFile | None


class Recipes(NamedTuple):
    preset: Preset
    base: Recipe
    """As it was asked for, which is what a run folder belongs to."""
    usual: Recipe
    """The same, fitted to this dataset."""
    variants: Sequence[Variant]


def check_recipe_flags(sweep: Sweep) -> None:
    for varied in parse_vary(sweep.vary):
        _recipe(sweep, sweep.preset or "quick", varied)


def make_recipes(sweep: Sweep, train: Frames, have_gpus: Callable[[], bool]) -> Recipes:
    @cache
    def find(weights: str, shape: Architecture) -> WeightsFile | None:
        return find_weights(weights, shape, may_download=not sweep.dry_run)

    def fitted(varied: Varied) -> Recipe:
        recipe = _recipe(sweep, preset, varied)
        given = {*varied, *(name for name, value in asdict(sweep.recipe).items() if value)}
        if recipe.steps and "steps" not in given:  # if frames went unseen, a cut would cost nothing
            least = math.ceil(_LEAST_EPOCHS * len(train) / recipe.batch_size)
            recipe = recipe.changed(steps=max(recipe.steps, least))
        if recipe.optimizer == "sgd" and given.isdisjoint({"lr", "warmup_steps"}):
            warmup = recipe.on(len(train)).warmup_steps + 1
            recipe = recipe.changed(lr=min(recipe.lr, round(_STEEPEST_WARMUP * warmup, 6)))
        if preset != "quick":
            return recipe
        changes: dict[str, float] = {}
        if recipe.optimizer == PRESETS[preset].optimizer:  # a longer training decays no further
            usual, steps = (
                r.steps_for(len(train), of=len(train)) for r in (PRESETS[preset], recipe)
            )
            changes["weight_decay"] = recipe.weight_decay * min(1, usual / steps)
        if _median_side(train, recipe) < _SMALL_SIDE:
            changes["anchor_scale"] = _SMALL_ANCHORS
        return recipe.changed(**{name: changes[name] for name in changes.keys() - given})

    preset = sweep.preset or ("paper" if sweep.data_path and have_gpus() else "quick")
    recipes = ((varied, fitted(varied)) for varied in parse_vary(sweep.vary))
    variants = [Variant(varied, r, find(r.weights, r.architecture)) for varied, r in recipes]
    return Recipes(preset, _recipe(sweep, preset, {}), fitted({}), variants)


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


def _median_side(frames: Frames, recipe: Recipe) -> float:
    """Of their boxes, as the model sees them."""
    return median(
        math.sqrt(box.width * box.height) * recipe.scale_for(frame.width, frame.height)
        for frame in frames
        for box in frame.objects
    )


def _recipe(sweep: Sweep, preset: Preset, varied: Varied) -> Recipe:
    base = PRESETS[preset]
    if preset == "quick" and sweep.data_path is None:
        base = base.changed(**_DEMO)
    given = {name: value for name, value in asdict(sweep.recipe).items() if value is not None}
    return base.changed(**{n: _read_value(n, str(value)) for n, value in given.items()} | varied)


def _read_value(name: str, text: str) -> Any:
    """Of the field's own type, since 2 and 2.0 would name different trainings."""
    kind = get_args(get_type_hints(RecipeFlags)[name])[0]
    try:
        return kind(text) if kind in (int, float) else text
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{name} cannot be `{text}`. Give {wanted}.") from None
