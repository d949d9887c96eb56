"""What a model says of one frame, at its thresholds. Imports no torch."""

from collections import Counter
from dataclasses import dataclass

from detector.detection import Detection
from detector.serve.model_folder import ModelConfig


@dataclass(frozen=True, kw_only=True)
class Prediction:
    blur_score: float
    blurry: bool
    """Whether the score is below the model's blur threshold."""
    detections: list[Detection] | None = None
    """Down to a score of 0.05, so that AP can be computed. None for a skipped frame."""
    present: bool | None = None
    """Whether the frame holds any of the classes."""
    confident: list[Detection] | None = None
    """Those that are counted. A frame that is not `present` has none."""
    score_scale: float = 1.0
    """By which it was resized for its score, to be as large as the frames of the sweep."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(detection.name for detection in self.confident or ())


def predicted(
    config: ModelConfig, score: float, scale: float, detections: list[Detection] | None
) -> Prediction:
    present = confident = None
    if detections is not None:
        present = any(detection.score >= config.confidence for detection in detections)
        least = config.confidence if config.count_confidence is None else config.count_confidence
        confident = [detection for detection in detections if present and detection.score >= least]
    return Prediction(
        blur_score=score,
        blurry=score < config.blur_threshold,
        detections=detections,
        present=present,
        confident=confident,
        score_scale=scale,
    )
