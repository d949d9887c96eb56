"""Comparing frames by their thumbnails: enough to tell copies, and neighbours in a video."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from blur.images import Pixels

SIDE, DETAILED_SIDE = 24, 96
# How far a camera may have turned between neighbours, in pixels of a thumbnail.
_SHIFT = 4
# A copy's pixel may be off by some levels, a multiple of the mean residual, and a share of an edge.
_LEAST_NOISE, _MEAN_RESIDUALS, _EDGE_SHIFT = 1.5, 6, 0.2
_MOST_NOISE = 15
# Where clipping sets in, of 255.
_BRIGHT = 215
_LEAST_CORRELATION, _MOST_EDGES = 0.85, 0.6
_AROUND = np.ones((3, 3), np.uint8)
Values = NDArray[np.float32]


def thumbnail_of(pixels: Pixels, side: int = SIDE) -> bytes:
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA).tobytes()


def signature_of(thumbnail: bytes) -> bytes:
    """Eight by eight grey levels: too coarse to show anything, and enough to know a copy by."""
    grey = cv2.cvtColor(_pixels(thumbnail), cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, (8, 8), interpolation=cv2.INTER_AREA).round().astype(np.uint8).tobytes()


def mirrored(thumbnail: bytes) -> bytes:
    return _pixels(thumbnail)[:, ::-1].astype(np.uint8).tobytes()


def is_blank(thumbnail: bytes) -> bool:
    """Such a frame matches any other blank one."""
    return bool(cv2.meanStdDev(_pixels(thumbnail))[1].max() < 1)


def descriptor(thumbnail: bytes) -> Values:
    """Three by three colours, which copies nearly share however bright they are."""
    pixels = _pixels(thumbnail)
    highlights = np.maximum(pixels - pixels.mean(), 0)  # which brightening may clip
    vector = cv2.resize(pixels - 0.7 * highlights, (3, 3), interpolation=cv2.INTER_AREA)
    vector -= vector.mean()
    return vector / max(float(np.linalg.norm(vector)), 1)


def is_same_view(one: bytes, other: bytes) -> bool:
    """Whether most of their edges lie in the very same places, as from a camera that is fixed."""
    first, second = (cv2.cvtColor(_pixels(each), cv2.COLOR_BGR2GRAY) + 1 for each in (one, other))
    second *= np.median(first / second)
    edges = np.maximum(*map(_edges, (first, second)))
    agree = abs(first - second) < _LEAST_NOISE + _EDGE_SHIFT / 2 * edges
    return bool(edges[agree].sum() > _MOST_EDGES * edges.sum())


def is_copy(one: bytes, other: bytes) -> bool:
    """Whether one change of brightness and contrast turns the darker into the brighter, everywhere.

    A plain backdrop cannot outvote what stands on it, since the worst pixel decides.
    """
    correlation = cv2.matchTemplate(_pixels(one), _pixels(other), cv2.TM_CCOEFF_NORMED)[0, 0]
    if correlation < _LEAST_CORRELATION:
        return False
    darker, brighter = sorted(map(_smoothed, (one, other)), key=np.mean)
    lift, residual = float(np.quantile(brighter - darker, 0.75)), brighter - darker
    may_be_clipped = cv2.dilate(brighter, _AROUND) > _BRIGHT
    if lift > 2:  # otherwise the fit would only explain away a thing's other colour
        weights = np.where(may_be_clipped, 0.15, 1).ravel()
        gain, offset = np.polyfit(darker.ravel(), brighter.ravel(), 1, w=weights)
        residual = brighter - np.minimum(gain * darker + offset, 255)
    # Resizing shifts edges a little, and brightening flattens highlights.
    noise = _LEAST_NOISE + min(_MEAN_RESIDUALS * abs(residual).mean(), _MOST_NOISE)
    allowed = noise + _EDGE_SHIFT * np.minimum(_edges(darker), _edges(brighter))
    allowed += max(lift, 0) * np.where(may_be_clipped, 1.5, 0.5)
    return bool((abs(residual) < allowed).all())


def similarity(one: bytes, other: bytes) -> float:
    """Up to 1, from their colours and their shapes. Unrelated photos rarely reach 0.7."""
    first, second = _pixels(one), _pixels(other)
    middle = _shapes(second)[_SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    shapes = cv2.matchTemplate(_shapes(first), middle, cv2.TM_CCOEFF_NORMED).max()
    return float(shapes + 2 * _colours(first) @ _colours(second)) / 3


def _pixels(thumbnail: bytes) -> Values:
    side = math.isqrt(len(thumbnail) // 3)
    return np.frombuffer(thumbnail, np.uint8).reshape(side, side, 3).astype(np.float32)


def _smoothed(thumbnail: bytes) -> Values:
    """Its colours more than its brightness, since JPEG keeps them more coarsely."""
    pixels = _pixels(thumbnail)
    grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    colours = cv2.GaussianBlur(pixels - grey, (0, 0), len(pixels) / SIDE)
    return np.minimum(cv2.GaussianBlur(grey, (3, 3), 0.7) + colours, 255)


def _edges(pixels: NDArray[Any]) -> NDArray[Any]:
    return cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _AROUND)


def _shapes(pixels: Values) -> Values:
    return pixels - cv2.GaussianBlur(pixels, (0, 0), 3)


def _colours(pixels: Values) -> Values:
    exposed = cv2.convertScaleAbs(pixels, alpha=110 / max(float(pixels.mean()), 1))
    counts = cv2.calcHist([exposed], [0, 1, 2], None, [8] * 3, [0, 256] * 3)
    return np.sqrt(counts.ravel() / SIDE**2)
