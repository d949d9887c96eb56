"""The saved model's config.json. Imports no torch."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from blur.measures import LAPLACIAN, Measure
from blur.support.errors import InputError
from blur.support.run_folders import CONFIG_FILE, WEIGHTS_FILE
from blur.support.stored import from_json, reading, to_json
from blur.support.values import check_value
from detector.model.arguments import torchvision_arguments
from detector.recipe import Architecture

FORMAT = 3


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    architecture: Architecture
    classes: list[str]
    """In the order of the model's labels, which start at 1."""
    category_ids: dict[str, int]
    blur_threshold: float
    score_size: int | None
    confidence: float
    """The score from which a detection makes a frame `present`."""
    synthetic: bool
    """Whether it was trained on synthetic data."""
    measure: Measure = LAPLACIAN
    """What the blur threshold is of."""
    restored: bool = False
    """Whether it was trained on restored frames, and so expects them."""
    most_boxes: int = 0
    """In any frame of its dataset. It is given room to find as many."""
    longer_sides: tuple[int, int] | None = None
    """From and to, in nine tenths of the training frames: the scale of the blur threshold."""
    count_confidence: float | None = None
    """The score from which a detection is counted. Before format 3, that is `confidence`."""
    empty_frames: int | None = None
    """Of the validation split, on which both confidences were chosen."""
    held_out: dict[str, str] = field(default_factory=dict)
    """The short digests of the frames in its sweep's `val` and `test`, parted by spaces."""

    def size_for_scoring(self, longer_side: int) -> int | None:
        """What to scale a frame to before it is held against the threshold. None leaves it."""
        is_open = self.measure == LAPLACIAN and self.blur_threshold and not self.score_size
        if not (is_open and self.longer_sides):
            return self.score_size
        size = min(max(longer_side, self.longer_sides[0]), self.longer_sides[1])
        return None if size == longer_side else size


def model_files(config: ModelConfig, weights: bytes) -> dict[str, bytes]:
    arguments = torchvision_arguments(config.architecture, len(config.classes))
    document = {"format": FORMAT, **asdict(config), "torchvision": arguments}
    return {WEIGHTS_FILE: weights, CONFIG_FILE: to_json(document, indent=2)}


def read_config(
    folder: Path, blur_threshold: float | None = None, confidence: float | None = None
) -> ModelConfig:
    """With the user's thresholds in place of its own."""
    with reading(folder / CONFIG_FILE, "Give the whole `model` folder of a finished run."):
        config = from_json((folder / CONFIG_FILE).read_bytes(), ModelConfig, newest_format=FORMAT)
    if confidence is not None:
        check_value("confidence", confidence, float)
        if not 0 <= confidence <= 1:
            raise InputError(f"--confidence {confidence} is out of range. Give 0 to 1.")
        config = replace(config, confidence=confidence, count_confidence=confidence)
    if blur_threshold is not None:
        check_value("blur_threshold", blur_threshold, float)
        if not blur_threshold >= 0:
            raise InputError(f"--blur-threshold {blur_threshold} is no score. Give 0 or more.")
        config = replace(config, blur_threshold=blur_threshold)
    return config
