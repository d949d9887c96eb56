"""The loader that MLflow calls for a logged model."""

import base64
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from blur.support.errors import InputError
from detector.serve.detector import Detector, readable
from detector.serve.inputs import Image

if TYPE_CHECKING:
    import pandas as pd


class TableDetector:
    def __init__(self, folder: str) -> None:
        self._detector = Detector(folder)
        self._lock = Lock()  # a server's requests overlap, and a network keeps state as it runs

    def predict(self, images: Any, params: object = None) -> "pd.DataFrame":
        """One row for each image, given alone, in a list or as one column."""
        import pandas as pd
        from mlflow.exceptions import MlflowException

        rows = []
        try:
            listed = list(map(_decoded, _listed(images)))
            with self._lock:
                predictions = list(map(readable, self._detector.predict_each(listed), listed))
        except InputError as error:  # a server hides the message of any other kind
            raise MlflowException.invalid_parameter_value(str(error)) from error
        for prediction in predictions:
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


def _decoded(image: Image) -> Image:
    """Text is a file's bytes in base64. It is never a path, since it may come from a request."""
    if not isinstance(image, str):
        return image
    try:
        return base64.b64decode("".join(image.split()), validate=True)
    except ValueError:
        raise InputError(
            "Text is never opened as a path. Give the image in base64, or a pathlib.Path."
        ) from None


def _load_pyfunc(data_path: str) -> TableDetector:
    return TableDetector(data_path)
