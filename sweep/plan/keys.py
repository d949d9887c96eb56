"""Naming work by its content, so that it is found again by every later version."""

import os
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from blur.support.files import fingerprint
from detector.data.readers import dataset_folder
from detector.recipe import TRAINING_VERSION
from detector.train.training import Training
from detector.train.weights import NAMED
from sweep.options import Sweep
from sweep.plan.recipes import Recipes

# The fields of the first release. Any other is in a name only where it differs from its default.
_ALWAYS_NAMED = """
    backbone image_size pyramid_channels finest_level anchor_scale head_width rois proposals weights
    trainable_layers epochs steps batch_size optimizer lr backbone_lr_share weight_decay schedule
    max_grad_norm warmup_steps precision images merge drop group_by split_seed score_size
    skip_bad_images
""".split()  # noqa: SIM905


def training_key(training: Training) -> str:
    weights = training.weights and training.weights.digest
    recipe = _named(training.recipe) | {"epochs": None, "steps": training.steps, "weights": weights}
    frames = [(frame.digest, frame.objects) for frame in training.frames]
    recipe |= {
        name: value for name in ("shake", "number_type") if (value := getattr(training, name))
    }
    return fingerprint([TRAINING_VERSION, recipe, training.seed, training.classes, frames])


def recipe_identity(recipes: Recipes) -> dict[str, Any]:
    """The base recipe, with a weights file known by its content and not by its path."""
    start = recipes.base.weights
    used = {variant.recipe.weights: variant.weights for variant in recipes.variants}
    file = None if start in NAMED else used.get(start)
    return _named(recipes.base) | {"weights": f"the file {file.digest[:12]}" if file else start}


def folder_for(sweep: Sweep, data: Path, recipes: Recipes) -> Path:
    """The default is named by what makes it another experiment, and not just more of one."""
    reading = replace(sweep.dataset, images=None, skip_bad_images=False)
    settings = [_named(recipes.base), sweep.budget, _named(reading)]
    name = re.sub(r"[^\w.-]+", "-", dataset_folder(data).name)[:60].strip(".-") or "data"
    suffix = fingerprint([os.path.realpath(data), settings])[:6]
    return Path(sweep.out or f"runs/{name}-{recipes.preset}-{suffix}").expanduser().absolute()


def _named(options: Any) -> dict[str, Any]:
    return {
        field.name: getattr(options, field.name)
        for field in fields(options)
        if field.name in _ALWAYS_NAMED or getattr(options, field.name) != field.default
    }
