"""A convolution as a matrix product over patches, each gathered from a table of pixels."""

import torch
from torch import Tensor
from torch.nn.functional import linear, pad


def patch_table(x: Tensor, size: int, stride: int, padding: int) -> tuple[Tensor, Tensor]:
    """A row for each pixel, and for each image, y and x of the output, the rows that it reads."""
    padded = pad(x.permute(0, 2, 3, 1), (0, 0, *[padding] * 4))
    table = padded.flatten(0, 2)
    rows = torch.arange(len(table), device=x.device).view(padded.shape[:3])
    return table, rows.unfold(1, size, stride).unfold(2, size, stride).flatten(3)


def convolve_at(table: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """The outputs that read `rows`, with their channels last."""
    patches = table.index_select(0, rows.flatten()).view(*rows.shape[:-1], weight[0].numel())
    return linear(patches, weight.permute(0, 2, 3, 1).flatten(1).to(table.dtype))
