"""The paper's blur score: the variance of the Laplacian. Higher is sharper."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from blur.images import Pixels, resize

# Strips this small stay in the CPU's cache from one pass to the next.
_STRIP_PIXELS = 1 << 17
Region = tuple[float, float, float, float]
"""x, y, width and height."""


def laplacian_score(pixels: Pixels, *, size: int | None = None) -> float:
    """Score a BGR image, first scaled so that its longer side is `size`, if that is given.

    Equals `cv2.Laplacian(grey, cv2.CV_64F).var()`: the sums are whole numbers, so only the last
    division rounds.
    """
    if size is not None:
        pixels = resize(pixels, size / max(pixels.shape[:2]))
    height, width = pixels.shape[:2]
    rows = max(16, _STRIP_PIXELS // width)
    total = squares = 0
    for top in range(0, height, rows):
        above = min(top, 1)
        grey = cv2.cvtColor(pixels[top - above : top + rows + 1], cv2.COLOR_BGR2GRAY)
        laplacian = cv2.Laplacian(grey, cv2.CV_16S)[above : above + rows]
        total += round(cv2.sumElems(laplacian)[0])
        squares += round(cv2.norm(laplacian, cv2.NORM_L2SQR))
    count = height * width
    return (count * squares - total * total) / (count * count)


def score_inside(pixels: Pixels, regions: Sequence[Region], *, size: int | None = None) -> float:
    """The same variance, over only those pixels that some region touches."""
    scale = size / max(pixels.shape[:2]) if size else 1
    grey = cv2.cvtColor(resize(pixels, scale) if size else pixels, cv2.COLOR_BGR2GRAY)
    inside = np.zeros_like(grey)
    for x, y, width, height in np.multiply(regions, scale):
        inside[int(y) : math.ceil(y + height), int(x) : math.ceil(x + width)] = 1
    return cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S), mask=inside)[1].item() ** 2
