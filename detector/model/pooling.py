"""Multi-scale RoIAlign as one weighted gather, in fixed shapes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from detector.model.layout import Layout
from detector.recipe import POOLED_SIZE, SAMPLES_PER_BIN

TAPS = 2 * SAMPLES_PER_BIN


class Taps(NamedTuple):
    """By image, region, bin and tap. A cell's place in the table is `y + x`."""

    ys: Tensor
    y_weights: Tensor
    xs: Tensor
    x_weights: Tensor


def taps_of(regions: Tensor, layout: Layout, canonical_size: int) -> Taps:
    size = (regions[..., 2:] - regions[..., :2]).prod(-1).sqrt()
    # A region of the canonical size is pooled at stride 16. The last level only proposes.
    coarsest = len(layout.levels) - 2
    level = (coarsest - 1 + (size / canonical_size).log2() + 1e-6).floor().clamp(0, coarsest)
    start, height, width, stride = layout.grids(level.long())
    x1, y1, x2, y2 = (regions / stride[..., None]).unbind(-1)
    ys, y_weights = _along(y1, y2, height)
    ys = ys * width[..., None, None] + start[..., None, None]
    return Taps(ys, y_weights, *_along(x1, x2, width))


def pool(table: Tensor, layout: Layout, taps: Taps) -> Tensor:
    """By image and region, each bin's channels."""
    ys, y_weights = (values[:, :, :, None, :, None] for values in taps[:2])
    xs, x_weights = (values[:, :, None, :, None, :] for values in taps[2:])
    cells, weights = (ys + xs).view(-1, TAPS**2), (y_weights * x_weights).view(-1, TAPS**2)
    pooled = embedding_bag(cells, table.float(), per_sample_weights=weights, mode="sum")
    return pooled.to(table.dtype).view(*ys.shape[:2], -1)


def _along(start: Tensor, end: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis: the cells that each bin of each region reads, and their weights."""
    samples = POOLED_SIZE * SAMPLES_PER_BIN
    fractions = (torch.arange(samples, device=start.device) + 0.5) / samples
    points = start[..., None] + (end - start).clamp(min=1)[..., None] * fractions
    last = cells[..., None] - 1
    share = ((points >= -1) & (points <= last + 1)) / SAMPLES_PER_BIN
    points = points.clamp(min=0).minimum(last)
    low = points.int()
    beyond, shape = points - low, (*start.shape, POOLED_SIZE, TAPS)
    indices = torch.stack([low, (low + 1).minimum(last)], -1)
    weights = torch.stack([(1 - beyond) * share, beyond * share], -1)
    return indices.view(shape), weights.view(shape)
