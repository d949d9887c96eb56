"""What a frame looks like, in a thumbnail: enough to tell copies, and neighbours in a video."""

import cv2
import numpy as np
from numpy.typing import NDArray

from blur.images import Pixels

SIDE = 24
# How far a camera may have turned between neighbours, in pixels of a thumbnail.
_SHIFT = 4
# What re-encoding may change in a thumbnail's pixel, and where clipping sets in, of 255.
_NOISE, _BRIGHT = 5, 215
_LEAST_CORRELATION = 0.85
_AROUND = np.ones((3, 3), np.uint8)


def look_of(pixels: Pixels) -> bytes:
    return cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()


def brightness(look: bytes) -> float:
    return float(cv2.mean(cv2.cvtColor(_pixels(look), cv2.COLOR_BGR2GRAY))[0])


def outline(look: bytes) -> NDArray[np.float32]:
    """A short vector, which copies nearly share however bright they are."""
    pixels = _pixels(look)
    highlights = np.maximum(pixels - pixels.mean(), 0)  # which brightening may clip
    vector = cv2.resize(pixels - 0.7 * highlights, (3, 3), interpolation=cv2.INTER_AREA).ravel()
    vector -= vector.mean()
    return vector / max(float(np.linalg.norm(vector)), 1)


def is_copy(look: bytes, other: bytes) -> bool:
    """Whether one change of brightness and contrast turns the darker into the brighter, everywhere.

    A plain backdrop cannot outvote what stands on it, since the worst pixel decides.
    """
    darker, brighter = sorted(map(_smoothed, (look, other)), key=np.mean)
    correlation = cv2.matchTemplate(darker, brighter, cv2.TM_CCOEFF_NORMED)[0, 0]
    if correlation < _LEAST_CORRELATION or darker.std((0, 1)).max() < 1:  # blank frames match any
        return False
    lift, misfit = float(np.quantile(brighter - darker, 0.75)), brighter - darker
    may_be_clipped = cv2.dilate(brighter, _AROUND) > _BRIGHT
    if lift > 2:  # otherwise the fit would only explain away a thing's other colour
        weights = np.where(may_be_clipped, 0.15, 1).ravel()
        gain, offset = np.polyfit(darker.ravel(), brighter.ravel(), 1, w=weights)
        misfit = brighter - np.minimum(gain * darker + offset, 255)
    # Resizing shifts edges a little, and brightening flattens highlights.
    edges = np.minimum(
        *(cv2.morphologyEx(x, cv2.MORPH_GRADIENT, _AROUND) for x in (darker, brighter))
    )
    allowed = _NOISE + 0.12 * edges + max(lift, 0) * np.where(may_be_clipped, 1.5, 0.5)
    return bool((abs(misfit) < allowed).all())


def likeness(look: bytes, other: bytes) -> float:
    """Up to 1, from their colours and their shapes. Unrelated photos rarely reach 0.7."""
    one, two = _pixels(look), _pixels(other)
    middle = _shapes(two)[_SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    shapes = cv2.matchTemplate(_shapes(one), middle, cv2.TM_CCOEFF_NORMED).max()
    return float(shapes + 2 * _colours(one) @ _colours(two)) / 3


def _pixels(look: bytes) -> NDArray[np.float32]:
    return np.frombuffer(look, np.uint8).reshape(SIDE, SIDE, 3).astype(np.float32)


def _smoothed(look: bytes) -> NDArray[np.float32]:
    """Its colours more than its brightness, since JPEG keeps them more coarsely."""
    pixels = _pixels(look)
    grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    colours = cv2.GaussianBlur(pixels - grey, (0, 0), 1.0)
    return np.minimum(cv2.GaussianBlur(grey, (3, 3), 0.7) + colours, 255)


def _shapes(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    return pixels - cv2.GaussianBlur(pixels, (0, 0), 3)


def _colours(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    exposed = cv2.convertScaleAbs(pixels, alpha=110 / max(float(pixels.mean()), 1))
    counts = cv2.calcHist([exposed], [0, 1, 2], None, [8] * 3, [0, 256] * 3)
    return np.sqrt(counts.ravel() / SIDE**2)
