"""Multi-scale RoIAlign as one weighted gather, whose backward pass is far quicker on a CPU."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def pyramid_roi_align(
    features: list[Tensor],
    boxes: list[Tensor],
    levels: Tensor,
    *,
    strides: list[int],
    size: int,
    samples: int,
) -> Tensor:
    """Pool each image's `boxes` from their `levels`, to (boxes, channels, size, size)."""
    channels = features[0].shape[1]
    table = torch.cat([level.permute(0, 2, 3, 1).reshape(-1, channels) for level in features])
    shapes = torch.tensor([level.shape[2:] for level in features])
    cells = shapes.prod(dim=1)
    first_rows = len(boxes) * (cells.cumsum(0) - cells)
    images = torch.repeat_interleave(torch.tensor([len(of_image) for of_image in boxes]))

    heights, widths = shapes[levels].unbind(1)
    x1, y1, x2, y2 = (torch.cat(boxes) / torch.tensor(strides)[levels, None]).unbind(1)
    ys, y_weights = _taps(y1, y2, heights, size, samples)
    xs, x_weights = _taps(x1, x2, widths, size, samples)
    ys = ys * widths[:, None, None] + (first_rows[levels] + images * cells[levels])[:, None, None]

    taps = (2 * samples) ** 2
    rows = (ys[:, :, None, :, None] + xs[:, None, :, None, :]).reshape(-1, taps)
    weights = (y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]).reshape(-1, taps)
    pooled = embedding_bag(rows, table.float(), per_sample_weights=weights, mode="sum")
    return pooled.view(-1, size, size, channels).permute(0, 3, 1, 2)


def _taps(
    start: Tensor, end: Tensor, cells: Tensor, size: int, samples: int
) -> tuple[Tensor, Tensor]:
    """Along one axis: the cells that each bin of each box reads, and their weights."""
    fractions = (torch.arange(size * samples) + 0.5) / (size * samples)
    points = start[:, None] + (end - start).clamp(min=1)[:, None] * fractions
    last = cells[:, None] - 1
    share = ((points >= -1) & (points <= last + 1)) / samples
    points = points.clamp(min=0).minimum(last)
    low = points.long()
    beyond = points - low
    indices = torch.stack([low, (low + 1).minimum(last)], dim=2)
    weights = torch.stack([(1 - beyond) * share, beyond * share], dim=2)
    return indices.view(-1, size, 2 * samples), weights.view(-1, size, 2 * samples)
