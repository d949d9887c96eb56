"""The feature pyramid, and where its cells and anchors lie on a canvas."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, pad
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.image_list import ImageList

from detector.model.batch import Canvas
from detector.model.kernels import weights_in

ANCHORS_PER_CELL = 3


class Layout(NamedTuple):
    """An image's cells are numbered level by level and row by row. A last, extra one is blank."""

    anchors: Tensor
    levels: Tensor
    """For each: its first cell, height, width and stride."""
    neighbours: Tensor
    """For each cell, the 3×3 around it."""

    @property
    def cells(self) -> int:
        return len(self.neighbours) + 1


def lay_out(model: FasterRCNN, canvas: Canvas, strides: list[int], device: torch.device) -> Layout:
    strides = [*strides, 2 * strides[-1]]
    shapes = [[math.ceil(side / stride) for side in canvas] for stride in strides]
    *firsts, blank = accumulate(map(math.prod, shapes), initial=0)
    neighbours = []
    for first, shape in zip(firsts, shapes, strict=True):
        cells = pad(first + torch.arange(math.prod(shape)).view(shape), [1] * 4, value=blank)
        neighbours.append(cells.unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 9))
    images = ImageList(torch.empty(1, 0, *canvas), [canvas])
    (anchors,) = model.rpn.anchor_generator(images, [torch.empty(shape) for shape in shapes])
    levels = torch.tensor([firsts, *zip(*shapes, strict=True), strides], dtype=torch.int32).T
    return Layout(anchors.to(device), levels.to(device), torch.cat(neighbours).to(device))


def pyramid(model: FasterRCNN, stages: list[Tensor]) -> list[Tensor]:
    """Finest first."""
    fpn, dtype = model.backbone.fpn, stages[0].dtype
    merged = [
        conv2d(stage, *weights_in(block[0], dtype))
        for stage, block in zip(stages[-len(fpn.inner_blocks) :], fpn.inner_blocks, strict=True)
    ]
    for coarser, finer in pairwise(reversed(merged)):
        finer.add_(interpolate(coarser, scale_factor=2))
    levels = [
        conv2d(level, *weights_in(block[0], dtype), padding=1)
        for level, block in zip(merged, fpn.layer_blocks, strict=True)
    ]
    return [*levels, levels[-1][..., ::2, ::2].contiguous(memory_format=torch.channels_last)]


def as_table(levels: list[Tensor]) -> Tensor:
    """By image, cell and channel."""
    rows = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels]
    return torch.cat([*rows, torch.zeros_like(rows[0][:, :1])], 1)
