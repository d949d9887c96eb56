"""Training batches, as a pure function of the frames, the seed and the step."""

from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from blur.support.parallel import map_ahead
from detector.data.dataset import Frame
from detector.model.network import Pixels, Sample
from detector.train.training import Training

_SHAKEN_SHARE = 0.5


def training_batches(
    training: Training, load: Callable[[Frame], Pixels], *, first_step: int = 0, threads: int = 1
) -> Iterator[list[Sample]]:
    frames, batch_size = training.frames, training.recipe.batch_size
    labels = {name: label for label, name in enumerate(training.classes, 1)}

    def sample(draw: tuple[int, tuple[int, bool]]) -> Sample:
        number, (index, flipped) = draw
        pixels = load(frames[index])
        if training.shake:
            pixels = _shaken_at_random(pixels, training, number)
        return make_sample(frames[index], pixels, labels, flipped=flipped)

    first = first_step * batch_size
    draws = enumerate(_draws(len(frames), training.seed, first), first)
    left = (training.steps - first_step) * batch_size
    samples = map_ahead(sample, islice(draws, left), threads=threads)
    while batch := list(islice(samples, batch_size)):
        yield batch


def make_sample(frame: Frame, pixels: Pixels, labels: dict[str, int], *, flipped: bool) -> Sample:
    height, width = pixels.shape[:2]
    boxes = frame.objects
    corners = np.array([(b.x, b.y, b.x + b.width, b.y + b.height) for b in boxes]).reshape(-1, 4)
    corners = corners * ([width / frame.width, height / frame.height] * 2)
    if flipped:
        pixels = np.ascontiguousarray(pixels[:, ::-1])
        corners[:, [0, 2]] = width - corners[:, [2, 0]]
    # A sliver must not round to no width, whose logarithm is a regression target.
    corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2] + 0.01)
    return Sample(
        pixels, corners.astype(np.float32), np.array([labels[b.name] for b in boxes], np.int64)
    )


def _shaken_at_random(pixels: Pixels, training: Training, number: int) -> Pixels:
    from blur.shake import shaken  # with OpenCV, which training otherwise does without

    # The last word keeps these lots apart from those of the epochs.
    random = np.random.default_rng([training.seed, number, 1])
    if random.random() >= _SHAKEN_SHARE:
        return pixels
    return shaken(pixels, random.uniform(0, training.shake) * min(pixels.shape[:2]), random)


def _draws(frames: int, seed: int, start: int) -> Iterator[tuple[int, bool]]:
    """Each epoch's shuffled frames and their flips, one epoch running into the next."""
    first_epoch, skip = divmod(start, frames)
    for epoch in count(first_epoch):
        random = np.random.default_rng([seed, epoch])
        order, flips = random.permutation(frames), random.random(frames) < 0.5
        yield from zip(order[skip:].tolist(), flips[skip:].tolist(), strict=True)
        skip = 0
