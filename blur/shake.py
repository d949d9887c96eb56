"""Simulated camera shake."""

import math
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from blur.images import Pixels


def shaken(pixels: Pixels, length: float, random: Generator) -> Pixels:
    """Smeared along a random curved trail of `length` pixels."""
    return cast(Pixels, cv2.filter2D(pixels, -1, trail_kernel(length, random)))


def trail_kernel(length: float, random: Generator) -> NDArray[np.float32]:
    """Its centre of mass is its middle, or objects would shift out of their boxes."""
    points = max(8, math.ceil(4 * length))
    time = np.linspace(-0.5, 0.5, points)
    heading = np.polyval([*random.normal(0, [2, 1.2]), random.uniform(0, 2 * math.pi)], time)
    path = np.cumsum([np.cos(heading), np.sin(heading)], axis=1) * length / points
    path -= path.mean(axis=1, keepdims=True)
    # Each point is shared between its nearest pixels, which keeps the centre exactly.
    across, down = (
        np.maximum(0, 1 - abs(np.arange(-reach, reach + 1)[:, None] - along))
        for along, reach in zip(path, np.ceil(abs(path).max(axis=1)), strict=True)
    )
    return (down @ across.T / points).astype(np.float32)
