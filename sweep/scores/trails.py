"""How strong a dataset's motion blur is."""

import numpy as np

from blur.images import decode, read_unchanged, resize
from blur.motion import SHORTER_SIDE, motion_score
from blur.shake import shaken
from blur.support.parallel import map_ahead
from detector.data.dataset import Dataset, Frame
from sweep.scores import Scores

# Shares of the shorter side. They are coarse, so that a few new frames rename no training.
_TRAILS = (0.005, 0.007, 0.01, 0.014, 0.02, 0.028, 0.04, 0.056, 0.08)
_SHARP_FRAMES, _BLURRIEST_SHARE = 24, 0.05


def longest_trail(dataset: Dataset, motion: Scores) -> float:
    """The trail that makes its sharp frames score as its blurriest twentieth does."""
    train = dataset.splits["train"]
    blurry, sharp = np.quantile(motion.of(train), [_BLURRIEST_SHARE, 0.75])
    sharpest = sorted((f for f in train if motion.keeps(f, sharp)), key=lambda f: f.digest)

    def scores_when_shaken(frame: Frame) -> list[float]:
        pixels = decode(read_unchanged(dataset.root / frame.name, frame.digest)).pixels
        pixels = resize(pixels, min(1, SHORTER_SIDE / min(pixels.shape[:2])))
        side, seed = min(pixels.shape[:2]), list(frame.digest.encode())
        return [
            motion_score(shaken(pixels, t * side, np.random.default_rng(seed))) for t in _TRAILS
        ]

    typical = np.median(list(map_ahead(scores_when_shaken, sharpest[:_SHARP_FRAMES])), axis=0)
    return _TRAILS[abs(typical - blurry).argmin()]
