"""blursweep from Python. docs/python.md has examples.

Each name is imported on first use, so that scoring does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from blur import __version__

if TYPE_CHECKING:
    from blur.score import score_images
    from blur.support.errors import InputError, WorkError
    from blur.survey.scanning import survey_frames
    from detector.data.loading import DataOptions
    from detector.evaluate import evaluate_model
    from detector.serve.detector import Detector
    from sweep.export import export_dataset
    from sweep.options import Compute, RecipeFlags, Sweep
    from sweep.pipeline import Run, run_sweep

__all__ = [
    "Compute",
    "DataOptions",
    "Detector",
    "InputError",
    "RecipeFlags",
    "Run",
    "Sweep",
    "WorkError",
    "__version__",
    "evaluate_model",
    "export_dataset",
    "run_sweep",
    "score_images",
    "survey_frames",
]
_HOMES = {
    "Compute": "sweep.options",
    "DataOptions": "detector.data.loading",
    "Detector": "detector.serve.detector",
    "InputError": "blur.support.errors",
    "RecipeFlags": "sweep.options",
    "Run": "sweep.pipeline",
    "Sweep": "sweep.options",
    "WorkError": "blur.support.errors",
    "evaluate_model": "detector.evaluate",
    "export_dataset": "sweep.export",
    "run_sweep": "sweep.pipeline",
    "score_images": "blur.score",
    "survey_frames": "blur.survey.scanning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'blursweep' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
