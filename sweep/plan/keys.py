"""Naming work by its content, so that it is found again by every later version."""

import os
import re
from collections.abc import Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from blur.support.files import fingerprint
from detector.data.readers import dataset_folder
from sweep.options import Sweep
from sweep.plan.trainer import TrainingPlanner

_ALWAYS_NAMED = (
    "images",
    "merge",
    "drop",
    "group_by",
    "split_seed",
    "score_size",
    "skip_bad_images",
)


def folder_for(sweep: Sweep, data: Path, trainer: TrainingPlanner) -> Path:
    """The default is named by what makes it another experiment, and not just more of one."""
    word, recipe = trainer.folder_name
    reading = named_fields(
        replace(sweep.dataset, images=None, skip_bad_images=False), _ALWAYS_NAMED
    )
    name = re.sub(r"[^\w.-]+", "-", dataset_folder(data).name)[:60].strip(".-") or "data"
    suffix = fingerprint([os.path.realpath(data), [recipe, sweep.budget, reading]])[:6]
    return Path(sweep.out or f"runs/{name}-{word}-{suffix}").expanduser().absolute()


def named_fields(options: Any, always: Collection[str]) -> dict[str, Any]:
    """The first release's fields are `always` in a name, and others only where they are used."""
    return {
        field.name: getattr(options, field.name)
        for field in fields(options)
        if field.name in always or getattr(options, field.name) != field.default
    }
