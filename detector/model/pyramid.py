"""The feature pyramid."""

import torch
from torch import Tensor
from torch.nn.functional import linear
from torchvision.models.detection import FasterRCNN

from detector.model.kernels import Conv, Kernels, weights_in


def pyramid(model: FasterRCNN, stages: list[Tensor], kernels: Kernels) -> Tensor:
    """The table of its cells, finest level first."""
    fpn, dtype = model.backbone.fpn, stages[0].dtype
    merged: Tensor | None = None
    levels: list[Tensor] = []
    for number in range(-1, -1 - len(fpn.inner_blocks), -1):
        inner, outer = fpn.inner_blocks[number][0], fpn.layer_blocks[number][0]
        weight, shift = weights_in(inner, dtype)
        lateral = linear(stages[number].permute(0, 2, 3, 1), weight.flatten(1))
        merged = lateral + shift if merged is None else _with_coarser(lateral, merged + shift)
        level = kernels.convolve(merged.permute(0, 3, 1, 2), Conv(*weights_in(outer, dtype)))
        levels.insert(0, level.permute(0, 2, 3, 1))
    return torch.cat([level.flatten(0, 2) for level in (*levels, levels[-1][:, ::2, ::2])])


def _with_coarser(finer: Tensor, coarser: Tensor) -> Tensor:
    """Their sum, without making an enlarged copy."""
    blocks = finer.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return (blocks + coarser[:, :, None, :, None]).view_as(finer)
