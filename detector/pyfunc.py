"""The loader that MLflow calls for a logged model. It needs nothing of MLflow's."""

import base64
import os
import traceback
from typing import TYPE_CHECKING, Any

import numpy as np

from blur.support.errors import InputError
from detector.serve.detector import Detector, readable
from detector.serve.inputs import Image

if TYPE_CHECKING:
    import pandas as pd

_SERVERS = ("mlflow.pyfunc.scoring_server", "mlserver")


class TableDetector:
    def __init__(self, folder: str) -> None:
        self._detector = Detector(folder)

    def predict(self, images: Any, params: object = None) -> "pd.DataFrame":
        """One row for each image, given alone, in a list or as one column."""
        import pandas as pd

        rows, listed = [], _listed(images)
        if _is_served():
            listed = list(map(_from_a_stranger, listed))
        for prediction in map(readable, self._detector.predict_each(listed), listed):
            rows.append(
                {
                    "blur_score": prediction.blur_score,
                    "blurry": prediction.blurry,
                    "present": prediction.present,
                    "detections": [found._asdict() for found in prediction.detections or ()],
                }
            )
        return pd.DataFrame(rows)


def _listed(images: Any) -> list[Image]:
    if isinstance(images, list | tuple):
        return [image for item in images for image in _listed(item)]
    if isinstance(images, dict):
        return _listed(list(images.values()))
    if isinstance(images, np.ndarray) and images.dtype.kind in "uif":
        return list(images) if images.ndim == 4 else [images]
    return _listed(np.ravel(images).tolist()) if hasattr(images, "shape") else [images]


def _is_served() -> bool:
    """MLflow tells a model nothing of its caller, so we look for a server among the callers."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    on_databricks = os.environ.get("IS_IN_DB_MODEL_SERVING_ENV", "").lower() in ("true", "1")
    return on_databricks or any(module.startswith(_SERVERS) for module in modules)


def _from_a_stranger(image: Image) -> Image:
    """Text is never a path, but a file's bytes in base64."""
    if not isinstance(image, str | os.PathLike):
        return image
    try:
        return base64.b64decode("".join(str(image).split()), validate=True)
    except ValueError:
        raise InputError("A served model opens no path. Send the image in base64.") from None


def _load_pyfunc(data_path: str) -> TableDetector:
    return TableDetector(data_path)
