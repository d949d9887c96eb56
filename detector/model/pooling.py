"""Multi-scale RoIAlign as one weighted gather, in fixed shapes."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from detector.model.pyramid import Layout
from detector.recipe import POOLED_SIZE, SAMPLES_PER_BIN

_TAPS = 2 * SAMPLES_PER_BIN


def roi_align(table: Tensor, layout: Layout, regions: Tensor, canonical_size: int) -> Tensor:
    """By image and region, the channels of all bins, in the order of torchvision's box head."""
    images, count, _ = regions.shape
    corners = regions.flatten(0, 1)
    size = (corners[:, 2:] - corners[:, :2]).prod(1).sqrt()
    # A region of the canonical size is pooled at stride 16. The last level only proposes.
    coarsest = len(layout.levels) - 2
    level = (coarsest - 1 + (size / canonical_size).log2() + 1e-6).floor().clamp(0, coarsest)
    first, height, width, stride = layout.levels[level.long()].unbind(1)
    image = torch.arange(len(corners), device=table.device, dtype=torch.int32) // count

    x1, y1, x2, y2 = (corners / stride[:, None]).unbind(1)
    (ys, y_weights), (xs, x_weights) = _taps(y1, y2, height), _taps(x1, x2, width)
    ys = ys * width[:, None, None] + (first + image * layout.cells)[:, None, None]
    cells = (ys[:, :, None, :, None] + xs[:, None, :, None, :]).view(-1, _TAPS**2)
    weights = (y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]).view(-1, _TAPS**2)
    pooled = embedding_bag(
        cells, table.flatten(0, 1).float(), per_sample_weights=weights, mode="sum"
    ).to(table.dtype)
    return pooled.view(images, count, POOLED_SIZE**2, -1).transpose(2, 3).flatten(2)


def _taps(start: Tensor, end: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis: the cells that each bin of each box reads, and their weights."""
    samples = POOLED_SIZE * SAMPLES_PER_BIN
    fractions = (torch.arange(samples, device=start.device) + 0.5) / samples
    points = start[:, None] + (end - start).clamp(min=1)[:, None] * fractions
    last = cells[:, None] - 1
    share = ((points >= -1) & (points <= last + 1)) / SAMPLES_PER_BIN
    points = points.clamp(min=0).minimum(last)
    low = points.int()
    beyond = points - low
    indices = torch.stack([low, (low + 1).minimum(last)], dim=2)
    weights = torch.stack([(1 - beyond) * share, beyond * share], dim=2)
    return indices.view(-1, POOLED_SIZE, _TAPS), weights.view(-1, POOLED_SIZE, _TAPS)
