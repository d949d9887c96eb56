"""The loader that MLflow calls for a logged model. It needs nothing of MLflow's."""

from typing import TYPE_CHECKING, Any

import numpy as np

from detector.serve.detector import Detector, readable

if TYPE_CHECKING:
    import pandas as pd


class TableDetector:
    def __init__(self, folder: str) -> None:
        self._detector = Detector(folder)

    def predict(self, images: Any, params: object = None) -> "pd.DataFrame":
        """One row for each path or file's bytes, given alone, in a list or as one column."""
        import pandas as pd

        rows, listed = [], np.asarray(images, dtype=object).ravel().tolist()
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


def _load_pyfunc(data_path: str) -> TableDetector:
    return TableDetector(data_path)
