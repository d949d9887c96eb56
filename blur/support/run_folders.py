"""The little that every command knows of a sweep's folder."""

import os
from pathlib import Path

RUN_MARKER, TRIALS, MODEL = "run.json", "trials", "model"
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"


def is_run_folder(folder: str | Path) -> bool:
    return os.path.isfile(f"{folder}/{RUN_MARKER}") and os.path.isdir(f"{folder}/{TRIALS}")


def model_in(folder: Path) -> Path:
    """A run's folder will do for its model's."""
    return folder / MODEL if (folder / MODEL).is_dir() else folder
