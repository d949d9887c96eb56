"""`kernels`, as a GPU does them faster. None is used before `trusting` has tried it."""

from typing import Any

import torch
from torch import Tensor

from detector.model.kernels import Conv


def conv_relu(x: Tensor, conv: Conv, skip: Tensor | None) -> Tensor:
    """As one cuDNN call, which saves two or three passes over the output."""
    return _ConvRelu.apply(x, conv.folded(), conv.shift, skip, conv.stride)


def suppress(boxes: Tensor, usable: Tensor, threshold: float) -> Tensor:
    """Without waiting for the host, as torchvision's does."""
    from detector.model.triton_nms import run  # Triton is not on every platform

    return run(boxes, usable, threshold)


class _ConvRelu(torch.autograd.Function):
    """`shift` is frozen wherever a gradient is wanted."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, shift: Tensor, skip: Tensor | None, stride: int
    ) -> Tensor:
        geometry = ctx.geometry = [stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1]
        if skip is None:
            y = torch.cudnn_convolution_relu(x, weight, shift, *geometry, 1)
        else:
            y = torch.cudnn_convolution_add_relu(x, weight, skip, 1, shift, *geometry, 1)
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        of_x, of_weight, _, of_skip, _ = ctx.needs_input_grad
        passed = torch.ops.aten.threshold_backward(gradients[0], y, 0)
        found = torch.ops.aten.convolution_backward(
            passed, x, weight, None, *ctx.geometry, False, [0, 0], 1, [of_x, of_weight, False]
        )
        return found[0], found[1], None, passed if of_skip else None, None
