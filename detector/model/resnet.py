"""A ResNet's forward pass with each frozen BatchNorm folded into its convolution."""

import torch
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d

from detector.model.kernels import Conv, Kernels


class FoldedResNet:
    """Runs `body` on its own parameters, so its state dict stays torchvision's.

    Frozen weights are read once, here: load them first.
    """

    def __init__(self, body: nn.ModuleDict, dtype: torch.dtype) -> None:
        self._stem = _folded(body["conv1"], body["bn1"], dtype)
        self._stages = [
            [_Block(block, dtype) for block in body[f"layer{stage}"].children()]
            for stage in range(1, 5)
        ]

    def __call__(self, images: Tensor, kernels: Kernels, count: int = 4) -> list[Tensor]:
        """The output of each of the first `count` stages."""
        return _run(self._stages[:count], kernels.stem(images, self._stem), kernels)

    def after(self, first: list[Tensor], kernels: Kernels) -> list[Tensor]:
        """The output of all four, given that of the `first`."""
        return [*first, *_run(self._stages[len(first) :], first[-1], kernels)]


class _Block:
    def __init__(self, block: nn.Module, dtype: torch.dtype) -> None:
        parts = dict(block.named_children())
        self._convs = [
            _folded(parts[f"conv{n}"], parts[f"bn{n}"], dtype)
            for n in (1, 2, 3)
            if f"conv{n}" in parts
        ]
        self._shortcut = None
        if "downsample" in parts:
            conv, norm = parts["downsample"].children()
            self._shortcut, last = _folded(conv, norm, dtype), self._convs[-1]
            # Their outputs are added, so one shift serves both and saves a pass.
            self._convs[-1] = last._replace(shift=last.shift + self._shortcut.shift)

    def __call__(self, x: Tensor, kernels: Kernels) -> Tensor:
        skip = self._shortcut.unshifted(x) if self._shortcut else x
        for conv in self._convs:
            x = kernels.conv_relu(x, conv, skip if conv is self._convs[-1] else None)
        return x


def _run(stages: list[list[_Block]], x: Tensor, kernels: Kernels) -> list[Tensor]:
    outputs = []
    for stage in stages:
        for block in stage:
            x = block(x, kernels)
        outputs.append(x)
    return outputs


def _folded(conv: nn.Module, norm: FrozenBatchNorm2d, dtype: torch.dtype) -> Conv:
    assert isinstance(conv, nn.Conv2d)
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift = (norm.bias - norm.running_mean * scale).to(dtype)
    whole = Conv(conv.weight, shift, conv.stride[0], scale.view(-1, 1, 1, 1))
    return whole if conv.weight.requires_grad else Conv(whole.folded(), shift, whole.stride)
