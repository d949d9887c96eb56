"""Where the feature pyramid's cells and anchors lie on a canvas."""

import math
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.image_list import ImageList

from detector.model.batch import Canvas

ANCHORS_PER_CELL = 3


class Grid(NamedTuple):
    """One level of one image, in a table of cells that runs by level, image, row and column."""

    start: Tensor
    height: Tensor
    width: Tensor
    stride: Tensor


class Layout(NamedTuple):
    anchors: Tensor
    """Of one image, level by level and row by row."""
    levels: Tensor
    """For each: the cells of an image before it, and its height, width and stride."""
    shapes: list[tuple[int, int]]
    """The heights and widths again, for the host."""

    def grids(self, levels: Tensor) -> Grid:
        """`levels` has a row for each image."""
        before, height, width, stride = self.levels[levels].unbind(-1)
        image = torch.arange(len(levels), device=levels.device, dtype=torch.int32)[:, None]
        return Grid(before * len(levels) + image * height * width, height, width, stride)

    def around(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The table's rows for the 3×3 around each image's `cells`, and which of them exist."""
        levels = (cells[..., None] >= self.levels[1:, 0]).sum(-1)
        start, height, width, _ = (value[..., None] for value in self.grids(levels))
        place = (cells - self.levels[levels, 0])[..., None]
        nine = torch.arange(9, device=cells.device)
        y, x = place // width + nine // 3 - 1, place % width + nine % 3 - 1
        exists = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return start + (y * width + x).where(exists, place), exists

    def levels_of(self, table: Tensor) -> list[Tensor]:
        """Views by image, row, column and channel."""
        images = len(table) * ANCHORS_PER_CELL // len(self.anchors)
        parts = table.split([images * height * width for height, width in self.shapes])
        return [p.view(images, *shape, -1) for p, shape in zip(parts, self.shapes, strict=True)]


def lay_out(model: FasterRCNN, canvas: Canvas, strides: list[int], device: torch.device) -> Layout:
    strides = [*strides, 2 * strides[-1]]
    shapes = [(math.ceil(canvas[0] / stride), math.ceil(canvas[1] / stride)) for stride in strides]
    before = list(accumulate(map(math.prod, shapes[:-1]), initial=0))
    images = ImageList(torch.empty(1, 0, *canvas), [canvas])
    (anchors,) = model.rpn.anchor_generator(images, [torch.empty(shape) for shape in shapes])
    levels = torch.tensor([before, *zip(*shapes, strict=True), strides], dtype=torch.int32).T
    return Layout(anchors.to(device), levels.contiguous().to(device), shapes)
