"""The operations that differ by device, in their plain form."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d
from torchvision.ops import nms

from detector.model.layout import Layout
from detector.model.pooling import Taps, pool


def weights_in(layer: nn.Module, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    assert isinstance(layer.weight, Tensor) and isinstance(layer.bias, Tensor)
    return layer.weight.to(dtype), layer.bias.to(dtype)


class Conv(NamedTuple):
    """A convolution that keeps the size at stride 1, in the number type of its `shift`."""

    weight: Tensor
    shift: Tensor
    stride: int = 1
    scale: Tensor | None = None
    """Of each output. Trained weights cannot hold it, since they must stay torchvision's."""

    @property
    def padding(self) -> int:
        return self.weight.shape[-1] // 2

    def folded(self) -> Tensor:
        return (
            self.weight if self.scale is None else (self.weight * self.scale).to(self.shift.dtype)
        )

    def unshifted(self, x: Tensor) -> Tensor:
        return conv2d(x, self.folded(), None, self.stride, self.padding)


def convolve(x: Tensor, conv: Conv) -> Tensor:
    return conv2d(x, conv.folded(), conv.shift, conv.stride, conv.padding)


def conv_relu(x: Tensor, conv: Conv, skip: Tensor | None) -> Tensor:
    return rectified(convolve(x, conv), skip)


def rectified(y: Tensor, skip: Tensor | None) -> Tensor:
    return (y if skip is None else y.add_(skip)).relu_()


def stem(images: Tensor, conv: Conv) -> Tensor:
    """Rectified after pooling, when there is only a quarter to rectify."""
    return max_pool2d(convolve(images, conv), 3, 2, 1).relu_()


def suppress(boxes: Tensor, usable: Tensor, threshold: float) -> Tensor:
    """NMS on each row of boxes, which come best first. Returns which are left."""
    left = torch.zeros_like(usable)
    if not boxes.is_meta:  # where there are shapes alone
        for row, (corners, is_usable) in enumerate(zip(boxes, usable, strict=True)):
            (places,) = is_usable.nonzero(as_tuple=True)
            left[row, places[nms(corners[places], -places.float(), threshold)]] = True
    return left


class Kernels(NamedTuple):
    conv_relu: Callable[[Tensor, Conv, Tensor | None], Tensor] = conv_relu
    suppress: Callable[[Tensor, Tensor, float], Tensor] = suppress
    stem: Callable[[Tensor, Conv], Tensor] = stem
    pool: Callable[[Tensor, Layout, Taps], Tensor] = pool
    convolve: Callable[[Tensor, Conv], Tensor] = convolve
