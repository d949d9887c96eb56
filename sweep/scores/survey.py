"""How much blur the training frames have, and whether the model's input still shows it."""

from functools import partial
from statistics import fmean

from msgspec import Struct

from blur.images import Pixels, decode, read_unchanged, resize
from blur.motion import SHORTER_SIDE, motion_score
from blur.support.parallel import map_ahead
from blur.survey.shares import BLURRY_BELOW, WORTH_A_SWEEP, Tally, is_blurry
from detector.data.dataset import Dataset, Frame
from sweep.scores import Scores

_SAMPLE, _SIZE_STEP = 32, 32
# Shares of the blurry frames that stay blurry at a size which hides, or which shows, the blur.
_HIDES, _SHOWS = 0.5, 0.9


class Surveyed(Struct, frozen=True):
    frames: int
    blurry: float
    dark: float
    sentence: str
    image_size: int | None = None
    """One that shows the blur, if the model's does not."""


def survey_training(
    dataset: Dataset, motion: Scores, brightness: Scores, image_size: int | None
) -> Surveyed:
    tally, blurry = Tally(), []
    for frame in dataset.splits["train"]:
        tally.add(*(scores := (motion.by_name[frame.name], brightness.by_name[frame.name])))
        if is_blurry(*scores):
            blurry.append(frame)
    sentence, size = tally.sentence("training frame"), None
    if image_size and tally.blurry >= WORTH_A_SWEEP:
        size = _size_that_shows(blurry, dataset, image_size)
    if size:
        sentence += (
            f" At the model's {image_size} px most of that blur cannot be seen, which may "
            f"hide its effect; --image-size {size} shows it."
        )
    return Surveyed(tally.frames, tally.blurry, tally.dark, sentence, size)


def _size_that_shows(blurry: list[Frame], dataset: Dataset, image_size: int) -> int | None:
    """The smallest, if the model's own hides the blur."""
    if image_size >= SHORTER_SIDE:  # which is all that the motion score sees
        return None
    sample = sorted(blurry, key=lambda frame: frame.digest)[:_SAMPLE]
    frames = list(map_ahead(partial(_pixels, dataset), sample))

    def still_blurry(size: int) -> float:
        scaled = (resize(pixels, min(1, size / min(pixels.shape[:2]))) for pixels in frames)
        return fmean(motion_score(pixels) < BLURRY_BELOW for pixels in scaled)

    if still_blurry(image_size) >= _HIDES:
        return None
    larger = range((image_size // _SIZE_STEP + 1) * _SIZE_STEP, SHORTER_SIDE, _SIZE_STEP)
    return next((size for size in larger if still_blurry(size) >= _SHOWS), SHORTER_SIDE)


def _pixels(dataset: Dataset, frame: Frame) -> Pixels:
    pixels = decode(read_unchanged(dataset.root / frame.name, frame.digest)).pixels
    return resize(pixels, min(1, SHORTER_SIDE / min(frame.width, frame.height)))
