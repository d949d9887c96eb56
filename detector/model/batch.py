"""Images and boxes of any size and number, padded to a few fixed shapes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Pixels = NDArray[np.uint8]
Canvas = tuple[int, int]
"""Height and width."""

# Matching costs the square of the slots, so those of crowded frames grow in smaller steps.
_LEAST_SLOTS, _CROWDED_SLOTS = 16, 256


class Sample(NamedTuple):
    pixels: Pixels
    """BGR, already at the model's size."""
    corners: NDArray[np.float32] = np.zeros((0, 4), np.float32)
    labels: NDArray[np.int64] = np.zeros(0, np.int64)
    """From 1; 0 is the background."""
    canvas: Canvas = (0, 0)
    """The least to pad it to, so that frames of about one shape give batches of just one."""


class Batch(NamedTuple):
    pixels: Tensor
    """Images, height, width and BGR. What lies outside an image is arbitrary."""
    limits: Tensor
    """Each image's width and height, twice, as its boxes' corners are ordered."""
    corners: Tensor
    labels: Tensor
    """0 marks an empty slot."""

    @property
    def canvas(self) -> Canvas:
        return self.pixels.shape[1], self.pixels.shape[2]

    def only(self, image: int) -> "Batch":
        return Batch(*(tensor[image, None] for tensor in self))

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def canvas_for(*shapes: Sequence[int]) -> Canvas:
    height, width = (32 * math.ceil(max(shape[axis] for shape in shapes) / 32) for axis in (0, 1))
    return height, width


def collate(samples: Sequence[Sample], *, pinned: bool = False) -> Batch:
    canvas = canvas_for(*(shape for s in samples for shape in (s.pixels.shape, s.canvas)))
    slots, most_boxes = _LEAST_SLOTS, max(len(sample.labels) for sample in samples)
    while slots < most_boxes:
        slots = slots * 4 if slots < _CROWDED_SLOTS else slots * 5 // 4
    count = len(samples)
    batch = Batch(
        torch.empty((count, *canvas, 3), dtype=torch.uint8, pin_memory=pinned),
        torch.empty((count, 4), pin_memory=pinned),
        torch.zeros((count, slots, 4), pin_memory=pinned),
        torch.zeros((count, slots), dtype=torch.int64, pin_memory=pinned),
    )
    pixels, limits, corners, labels = (tensor.numpy() for tensor in batch)
    for n, sample in enumerate(samples):
        (height, width, _), boxes = sample.pixels.shape, len(sample.labels)
        pixels[n, :height, :width], limits[n] = sample.pixels, (width, height) * 2
        corners[n, :boxes], labels[n, :boxes] = sample.corners, sample.labels
    return batch
