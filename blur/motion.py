"""The `motion` measure: how steep a frame's edges are, in the direction where they are softest.

Along a direction, the energy of second differences over that of first differences falls as edges
widen. Brightness, contrast and the number of edges cancel out of that ratio. Noise does not, so its
energy is taken off, and the tiles whose edges stand clear of it count most.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from blur.images import Pixels

Values = NDArray[Any]

# Larger frames are shrunk to this, so that the score does not depend on the resolution.
SHORTER_SIDE = 480
_SMOOTHING = 0.85
# Differences are taken in blocks of 3×3 pixels, and summed over tiles of 4×4 blocks.
_BLOCK, _TILE = 3, 4
_NOISE_SAMPLES = 1024
# Of a Gaussian's square, as a share of its variance.
_LOWER_THIRD = 0.1855
# Fine texture passes for noise, so this share of the energy always stays.
_LEAST_SIGNAL = 0.2
# A tile counts a quarter when its edges have this many times the noise's energy.
_CLEAR_OF_NOISE = 10
# No tile counts for more than so many times a strong one, or a time stamp would decide.
_STRONG_TILE, _MOST_WEIGHT = 0.85, 8
_TINY = 1e-4


def _stencils() -> tuple[Values, Values]:
    """A block's first and second difference along each of eight directions."""
    level, slope, bend = [0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]
    angles = np.arange(8)[:, None] * np.pi / 8
    cos, sin = np.cos(angles), np.sin(angles)
    first = cos * np.kron(level, slope) + sin * np.kron(slope, level)
    second = cos**2 * np.kron(level, bend) + sin**2 * np.kron(bend, level)
    second += 2 * cos * sin * np.kron(slope, slope)
    return first.astype(np.float32), second.astype(np.float32)


_FIRST, _SECOND = _stencils()


class _Energy(NamedTuple):
    """Along each direction."""

    tiles: Values
    noise: Values

    def above_noise(self, weights: Values) -> Values:
        whole = self.tiles @ weights / weights.sum()
        return np.maximum(whole - self.noise, _LEAST_SIGNAL * whole)


def motion_score(pixels: Pixels) -> float:
    """Of a BGR image: from 0 to about 100, and higher is sharper."""
    blocks = _blocks(pixels)
    slopes, bends = _energy(blocks, _FIRST), _energy(blocks, _SECOND)
    slope = np.maximum(slopes.tiles.mean(axis=0) - slopes.noise.mean(), _TINY)
    weights = (slope / (slope + _CLEAR_OF_NOISE * bends.noise.mean())) ** 2
    echo = weights * slope
    strong = np.sort(echo)[int(_STRONG_TILE * len(echo))]
    weights *= np.minimum(1, _MOST_WEIGHT * strong / echo)
    ratios = bends.above_noise(weights) / (slopes.above_noise(weights) + _TINY)
    return round(100 * float(np.sqrt(ratios.min())), 4)


def _blocks(pixels: Pixels) -> Values:
    """The smoothed grey frame, as rows of blocks: for each, the nine pixels of every block."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    while min(grey.shape) > SHORTER_SIDE:  # by half at most, or interpolating would skip pixels
        scale = max(0.5, SHORTER_SIDE / min(grey.shape))
        grey = cv2.resize(grey, None, fx=scale, fy=scale)
    if (lacking := _BLOCK * _TILE - min(grey.shape)) > 0:
        grey = np.pad(grey, (0, lacking), "edge")
    rows, columns = (side // (_BLOCK * _TILE) * _TILE for side in grey.shape)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), _SMOOTHING)
    blocks = smooth[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    return blocks.transpose(0, 1, 3, 2).reshape(rows, _BLOCK**2, columns)


def _energy(blocks: Values, stencils: Values) -> _Energy:
    # Products are kept small, row by row. BLAS would share large ones with threads that are busy.
    squares = stencils @ blocks
    np.square(squares, out=squares)
    rows, directions, columns = squares.shape
    strips = squares.reshape(rows // _TILE, _TILE, -1).sum(axis=1)
    tiles = strips.reshape(len(strips), -1, _TILE) @ np.full(_TILE, _TILE**-2, np.float32)
    tiles = tiles.reshape(len(strips), directions, -1).transpose(1, 0, 2)
    # Noise shows in the quieter blocks, but not in a border or a clipped sky.
    live = np.flatnonzero((tiles.sum(axis=0) > _TINY).repeat(_TILE, 0).repeat(_TILE, 1))
    noise = np.zeros(directions, np.float32)
    if live.size:
        down, across = np.divmod(live[:: len(live) // _NOISE_SAMPLES | 1], columns)
        noise = np.sort(squares[down, :, across].T)[:, len(down) // 3] / _LOWER_THIRD
    return _Energy(tiles.reshape(directions, -1), noise)
