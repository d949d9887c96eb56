"""A trained detector, loaded from its folder and run on new frames."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from PIL.Image import Image as PillowImage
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
from detector.recipe import USUAL_DETECTIONS, Architecture, Device
from detector.serve.inputs import Channels, Image, detached, pixels_of
from detector.serve.model_folder import read_config
from detector.serve.prediction import Prediction, predicted

Tag = TypeVar("Tag")
_OVERLAP_OF_ONE_THING = 0.5
# A frame looks crowded if confident detections fill this share of the usual room.
_CROWDED_SHARE = 0.1


class Prepared(NamedTuple):
    """A frame's blur score, and the frame at the model's size."""

    score: float
    scale: float
    """By which it was resized for its score."""
    resized: Resized | None
    """None if it is skipped."""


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
        self.config = config = read_config(folder, blur_threshold, confidence)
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
        if isinstance(images, str | bytes | os.PathLike | PillowImage):
            raise InputError(
                "predict_each takes several images. Give a list, such as "
                "sorted(Path(folder).glob('*.jpg')), or use predict for one."
            )
        if batch_size < 1:
            raise InputError(f"--batch-size {batch_size} is too small. Give 1 or more.")

        def opened(image: Image) -> tuple[Prepared | UnreadableImage, Prepared | None]:
            try:
                prepared = self.prepare(pixels_of(image, channels), skip_blurry=skip_blurry)
            except UnreadableImage as error:
                return error, None
            return prepared, prepared

        return (
            predicted(self.config, tag.score, tag.scale, found)
            if isinstance(tag, Prepared)
            else tag
            for tag, found in self.detect_each(map_ahead(opened, map(detached, images)), batch_size)
        )

    def prepare(self, pixels: Pixels, *, skip_blurry: bool) -> Prepared:
        config, (height, width) = self.config, pixels.shape[:2]
        size = config.size_for_scoring(max(height, width))
        score = frame_score(pixels, config.measure, size=size)
        scale = size / max(height, width) if size and not config.score_size else 1.0
        if skip_blurry and score < config.blur_threshold:
            return Prepared(score, scale, None)
        small = resize(pixels, config.architecture.scale_for(width, height))
        return Prepared(score, scale, Resized(small, width, height))

    def detect_each(
        self, tagged: Iterable[tuple[Tag, Prepared | None]], batch_size: int
    ) -> Iterator[tuple[Tag, list[Detection] | None]]:
        """Only frames that look crowded get room for a crowd, which is several times slower."""
        config, network = self.config, self._network
        usual = min(config.architecture.proposals, USUAL_DETECTIONS)
        least = config.count_confidence or config.confidence
        images = ((tag, prepared.resized if prepared else None) for tag, prepared in tagged)
        with_images = (((tag, image), image) for tag, image in images)
        for (tag, image), found in detect_each(network, config.classes, with_images, batch_size):
            confident = sum(detection.score >= least for detection in found or ())
            if config.most_boxes > usual and confident >= _CROWDED_SHARE * usual:
                alone = [(None, image)]
                ((_, found),) = detect_each(network, config.classes, alone, 1, config.most_boxes)
            yield tag, found

    def coco_results(
        self, frames: Sequence[Frame], ids: Mapping[str, int], load: Callable[[Frame], Pixels]
    ) -> Iterator[CocoResult]:
        """As a trial would find them. `load` gives a frame at its own size."""
        shape, classes = self.config.architecture, self.config.classes
        batch = 8 if self._network.device.type == "cuda" else 4

        def resized(frame: Frame) -> Pixels:
            return resize(load(frame), shape.scale_for(frame.width, frame.height))

        return detect_frames(self._network, classes, frames, ids, resized, batch, usable_cores())


def without_overlaps(results: Iterable[CocoResult]) -> Iterator[CocoResult]:
    """Once classes are merged, one thing may have been found as each of them."""
    from torchvision.ops import batched_nms, box_convert

    for _, of_frame in groupby(results, lambda result: result["image_id"]):
        found = list(of_frame)
        boxes = box_convert(torch.tensor([result["bbox"] for result in found]), "xywh", "xyxy")
        scores = torch.tensor([result["score"] for result in found])
        classes = torch.tensor([result["category_id"] for result in found])
        yield from (found[n] for n in batched_nms(boxes, scores, classes, _OVERLAP_OF_ONE_THING))
