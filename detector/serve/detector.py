"""A trained detector, loaded from its folder and run on new frames."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from blur.images import Pixels, UnreadableImage, resize
from blur.measures import frame_score
from blur.support.errors import InputError
from blur.support.parallel import map_ahead, usable_cores
from blur.support.run_folders import WEIGHTS_FILE, model_in
from blur.support.values import check_value
from detector.data.dataset import Frame
from detector.detection import CocoResult, Detection
from detector.model.build import build_model
from detector.model.devices import choose_device
from detector.model.inference import Resized, detect_each, detect_frames
from detector.model.network import Network
from detector.recipe import Architecture, Device
from detector.serve.inputs import Channels, Image, detached, pixels_of
from detector.serve.model_folder import read_config


@dataclass(frozen=True, kw_only=True)
class Prediction:
    blur_score: float
    blurry: bool
    """Whether the score is below the model's blur threshold."""
    detections: list[Detection] | None = None
    """Down to a score of 0.05, so that AP can be computed. None for a skipped frame."""
    confident: list[Detection] | None = None
    """Those that reach the model's confidence threshold."""
    score_scale: float = 1.0
    """By which it was resized for its score, to be as large as the frames of the sweep."""

    @property
    def present(self) -> bool | None:
        """Whether the frame holds any of the classes."""
        return None if self.confident is None else bool(self.confident)

    @property
    def counts(self) -> Counter[str]:
        return Counter(detection.name for detection in self.confident or ())


class WrongWeights(Exception):
    """A file that is damaged, or another model's."""


def load_network(
    weights: bytes,
    shape: Architecture,
    classes: int,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
) -> Network:
    """By default in float32, so that a model scores the same wherever it is copied."""
    model = build_model(shape, classes)
    try:
        model.load_state_dict(load(weights))
    except (SafetensorError, RuntimeError) as error:
        raise WrongWeights from error
    model.requires_grad_(False).to(device, memory_format=torch.channels_last)
    return Network(model, shape, dtype)


def readable(outcome: Prediction | UnreadableImage, image: Image) -> Prediction:
    if isinstance(outcome, UnreadableImage):
        raise InputError(f"{image if isinstance(image, str | Path) else 'The image'}: {outcome}.")
    return outcome


class Detector:
    """The model in a run's `model` folder, on a GPU if there is one."""

    def __init__(
        self,
        folder: str | Path,
        *,
        device: Device = "auto",
        blur_threshold: float | None = None,
        confidence: float | None = None,
    ) -> None:
        check_value("device", device, Device)
        folder = model_in(Path(folder))
        config = read_config(folder)
        if confidence is not None:
            check_value("confidence", confidence, float)
            if not 0 <= confidence <= 1:
                raise InputError(f"--confidence {confidence} is out of range. Give 0 to 1.")
            config = replace(config, confidence=confidence)
        if blur_threshold is not None:
            check_value("blur_threshold", blur_threshold, float)
            if not blur_threshold >= 0:
                raise InputError(f"--blur-threshold {blur_threshold} is no score. Give 0 or more.")
            config = replace(config, blur_threshold=blur_threshold)
        self.config = config
        chosen = choose_device(device)
        path = folder / WEIGHTS_FILE
        try:
            self._network = load_network(
                path.read_bytes(), config.architecture, len(config.classes), chosen
            )
        except (FileNotFoundError, WrongWeights) as error:
            raise InputError(
                f"{path} is missing, damaged or another model's. Copy it again."
            ) from error

    def predict(self, image: Image, *, channels: Channels = "rgb") -> Prediction:
        """Detect in a path, a file's bytes, a PIL image or an array. OpenCV's arrays are `bgr`."""
        (outcome,) = self.predict_each([image], channels=channels)
        return readable(outcome, image)

    def predict_each(
        self,
        images: Iterable[Image],
        *,
        channels: Channels = "rgb",
        skip_blurry: bool = False,
        batch_size: int = 8,
    ) -> Iterator[Prediction | UnreadableImage]:
        """Yield an outcome for each image, in order and in constant memory."""
        check_value("channels", channels, Channels)
        if batch_size < 1:
            raise InputError(f"--batch-size {batch_size} is too small. Give 1 or more.")
        opened = map_ahead(
            lambda image: self._open(image, channels, skip_blurry), map(detached, images)
        )
        classes, most_boxes = self.config.classes, self.config.most_boxes
        for outcome, found in detect_each(self._network, classes, opened, batch_size, most_boxes):
            if isinstance(outcome, Prediction) and found is not None:
                confident = [d for d in found if d.score >= self.config.confidence]
                outcome = replace(outcome, detections=found, confident=confident)
            yield outcome

    def coco_results(
        self, frames: Sequence[Frame], ids: Mapping[str, int], load: Callable[[Frame], Pixels]
    ) -> Iterator[CocoResult]:
        """As a trial would find them. `load` gives a frame at its own size."""
        shape, classes = self.config.architecture, self.config.classes
        batch = 8 if self._network.device.type == "cuda" else 4

        def resized(frame: Frame) -> Pixels:
            return resize(load(frame), shape.scale_for(frame.width, frame.height))

        return detect_frames(self._network, classes, frames, ids, resized, batch, usable_cores())

    def _open(
        self, image: Image, channels: Channels, skip_blurry: bool
    ) -> tuple[Prediction | UnreadableImage, Resized | None]:
        try:
            pixels = pixels_of(image, channels)
        except UnreadableImage as error:
            return error, None
        config, longer_side = self.config, max(pixels.shape[:2])
        size = config.size_for_scoring(longer_side)
        score = frame_score(pixels, config.measure, size=size)
        scored = Prediction(
            blur_score=score,
            blurry=score < config.blur_threshold,
            score_scale=size / longer_side if size and not config.score_size else 1.0,
        )
        if scored.blurry and skip_blurry:
            return scored, None
        height, width = pixels.shape[:2]
        scale = self.config.architecture.scale_for(width, height)
        return scored, Resized(resize(pixels, scale), width, height)
