"""Training batches, as a pure function of the frames, the seed and the step."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

import numpy as np
import torch

from blur.support.parallel import map_ahead
from blur.support.values import grouped
from detector.data.dataset import Frame
from detector.model.batch import Canvas, Pixels, Sample, canvas_for
from detector.train.training import Training

_SHAKEN_SHARE = 0.5
# Width over height. A bucket holds one of the usual shapes, such as 4:3, 3:2 or 16:9.
_ASPECTS = (0.6, 0.7, 0.85, 1.15, 1.42, 1.65)
_BATCHES_SORTED_TOGETHER = 16
# On an H100, compiling for a canvas takes 40 s, and then saves 0.6 ms on each megapixel.
_PIXELS_THAT_REPAY_COMPILING = 1e11


def training_batches(
    training: Training, load: Callable[[Frame], Pixels], *, first_step: int = 0, threads: int = 1
) -> Iterator[list[Sample]]:
    frames, batch_size = training.frames, training.recipe.batch_size
    labels = {name: label for label, name in enumerate(training.classes, 1)}
    canvases = _canvases(training)

    def sample(draw: tuple[int, tuple[int, bool]]) -> Sample:
        number, (index, flipped) = draw
        pixels = load(frames[index])
        if training.shake:
            pixels = _shaken_at_random(pixels, training, number)
        made = make_sample(frames[index], pixels, labels, flipped=flipped)
        return made._replace(canvas=canvases[index])

    first = first_step * batch_size
    draws = enumerate(_bucketed_draws(canvases, training.seed, batch_size, first), first)
    left = (training.steps - first_step) * batch_size
    samples = map_ahead(sample, islice(draws, left), threads=threads)
    while batch := list(islice(samples, batch_size)):
        yield batch


def canvases_to_compile(training: Training) -> set[Canvas]:
    """Those that will be met so often that it pays to compile the step for them."""
    epochs = training.steps * training.recipe.batch_size / len(training.frames)
    return {
        (height, width)
        for (height, width), frames in Counter(_canvases(training)).items()
        if epochs * frames * height * width >= _PIXELS_THAT_REPAY_COMPILING
    }


def make_sample(frame: Frame, pixels: Pixels, labels: dict[str, int], *, flipped: bool) -> Sample:
    height, width = pixels.shape[:2]
    boxes = frame.objects
    corners = np.array([(b.x, b.y, b.x + b.width, b.y + b.height) for b in boxes]).reshape(-1, 4)
    corners = corners * ([width / frame.width, height / frame.height] * 2)
    if flipped:
        pixels = torch.from_numpy(pixels).flip(1).numpy()
        corners[:, [0, 2]] = width - corners[:, [2, 0]]
    # A sliver must not round to no width, whose logarithm is a regression target.
    corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2] + 0.01)
    return Sample(
        pixels, corners.astype(np.float32), np.array([labels[b.name] for b in boxes], np.int64)
    )


def _shaken_at_random(pixels: Pixels, training: Training, number: int) -> Pixels:
    from blur.shake import shaken  # with OpenCV, which training otherwise does without

    # The last word keeps these draws apart from those of the epochs.
    random = np.random.default_rng([training.seed, number, 1])
    if random.random() >= _SHAKEN_SHARE:
        return pixels
    return shaken(pixels, random.uniform(0, training.shake) * min(pixels.shape[:2]), random)


def _canvases(training: Training) -> list[Canvas]:
    """For each frame, the one that holds every frame of about its shape."""
    sizes = [training.recipe.size_for(frame.width, frame.height) for frame in training.frames]
    buckets = [bisect(_ASPECTS, width / height) for height, width in sizes]
    members = grouped(zip(buckets, sizes, strict=True), lambda member: member[0])
    shared = {bucket: canvas_for(*(size for _, size in same)) for bucket, same in members.items()}
    return [shared[bucket] for bucket in buckets]


def _bucketed_draws(
    canvases: Sequence[Canvas], seed: int, batch_size: int, start: int
) -> Iterator[tuple[int, bool]]:
    """The draws of a few batches at a time, regrouped so that little of a canvas is padding."""
    window = batch_size * _BATCHES_SORTED_TOGETHER
    skip = start % window
    draws = _draws(len(canvases), seed, start - skip)
    while drawn := list(islice(draws, window)):
        aspects = [canvases[index][1] / canvases[index][0] for index, _ in drawn]
        batches = np.argsort(aspects, kind="stable").reshape(-1, batch_size).tolist()
        yield from [drawn[place] for batch in sorted(batches, key=min) for place in batch][skip:]
        skip = 0


def _draws(frames: int, seed: int, start: int) -> Iterator[tuple[int, bool]]:
    """Each epoch's shuffled frames and their flips, one epoch running into the next."""
    first_epoch, skip = divmod(start, frames)
    for epoch in count(first_epoch):
        random = np.random.default_rng([seed, epoch])
        order, flips = random.permutation(frames), random.random(frames) < 0.5
        yield from zip(order[skip:].tolist(), flips[skip:].tolist(), strict=True)
        skip = 0
