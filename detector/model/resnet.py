"""A ResNet's forward pass with each frozen BatchNorm folded into its convolution."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d
from torchvision.ops import FrozenBatchNorm2d

from detector.model.kernels import convolve_at, patch_table


class FoldedResNet:
    """Runs `body` on its own parameters, so its state dict stays torchvision's.

    Frozen weights are read once, here: load them first.
    """

    def __init__(self, body: nn.ModuleDict, dtype: torch.dtype) -> None:
        self._stem = _FoldedConv(body["conv1"], body["bn1"], dtype)
        self._pool = body["maxpool"]
        self._stages = [
            [_FoldedBlock(block, dtype) for block in body[f"layer{stage}"].children()]
            for stage in range(1, 5)
        ]
        self._dtype = dtype

    def __call__(self, images: Tensor) -> list[Tensor]:
        """The output of each of the four stages."""
        x = self._pool(self._stem(images.to(self._dtype))).relu_()
        outputs = []
        for stage in self._stages:
            for block in stage:
                x = block(x)
            outputs.append(x)
        return outputs


class _FoldedBlock:
    def __init__(self, block: nn.Module, dtype: torch.dtype) -> None:
        parts = dict(block.named_children())
        self._convs = [
            _FoldedConv(parts[f"conv{n}"], parts[f"bn{n}"], dtype)
            for n in (1, 2, 3)
            if f"conv{n}" in parts
        ]
        self._shortcut = None
        if "downsample" in parts:
            conv, norm = parts["downsample"].children()
            self._shortcut = _FoldedConv(conv, norm, dtype)

    def __call__(self, x: Tensor) -> Tensor:
        y = x
        for conv in self._convs[:-1]:
            y = conv(y).relu_()
        return self._convs[-1](y).add_(self._shortcut(x) if self._shortcut else x).relu_()


class _FoldedConv:
    def __init__(self, conv: nn.Module, norm: FrozenBatchNorm2d, dtype: torch.dtype) -> None:
        assert isinstance(conv, nn.Conv2d) and isinstance(conv.padding, tuple)
        self._geometry = conv.stride[0], conv.padding[0]
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        self._conv = conv
        self._scale = scale.view(-1, 1, 1, 1)
        self._shift = (norm.bias - norm.running_mean * scale).to(dtype)
        self._frozen = None if conv.weight.requires_grad else (conv.weight * self._scale).to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        weight, geometry = self._conv.weight, self._geometry
        if self._frozen is not None:
            return conv2d(x, self._frozen, self._shift, *geometry)
        # Scale whichever is smaller: with small images, deep layers have more weights than outputs.
        if weight[0].numel() <= x[:, 0].numel():
            return conv2d(x, (weight * self._scale).to(x.dtype), self._shift, *geometry)
        if x.dtype == torch.bfloat16:  # where conv2d spends most of its time repacking weights
            table, rows = patch_table(x, weight.shape[-1], *geometry)
            y = convolve_at(table, rows, weight).permute(0, 3, 1, 2)
        else:
            y = conv2d(x, weight.to(x.dtype), None, *geometry)
        return torch.addcmul(self._shift.view(-1, 1, 1), y, self._scale[:, 0].to(x.dtype))
