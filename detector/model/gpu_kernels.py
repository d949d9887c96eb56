"""`kernels`, as a GPU does them faster. None is used before `kernel_checks` has tried it."""

from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, pixel_unshuffle

from detector.model import kernels
from detector.model.kernels import Conv
from detector.model.layout import Layout
from detector.model.pooling import Taps


def convolve(x: Tensor, conv: Conv) -> Tensor:
    """In true float32 cuDNN is several times slower than a matrix product for each tap."""
    if not _lacks_tensor_cores(x) or conv.stride > 1:
        return kernels.convolve(x, conv)
    weight, margin, (height, width) = conv.folded(), conv.padding, x.shape[2:]
    cells = pad(x.permute(0, 2, 3, 1), (0, 0, *[margin] * 4)) if margin else x.permute(0, 2, 3, 1)
    rows, across = cells.flatten(0, 2), cells.shape[2]
    y, count = rows.new_empty(len(rows), len(weight)), len(rows) - 2 * margin * (across + 1)
    torch.addmm(conv.shift, rows[:count], weight[..., 0, 0].T, out=y[:count])
    for down, right in list(product(range(2 * margin + 1), repeat=2))[1:]:
        y[:count].addmm_(rows[down * across + right :][:count], weight[..., down, right].T)
    return y.view(*cells.shape[:3], -1)[:, :height, :width].permute(0, 3, 1, 2)


def conv_relu(x: Tensor, conv: Conv, skip: Tensor | None) -> Tensor:
    """As one cuDNN call, which saves two or three passes over the output."""
    if _lacks_tensor_cores(x):
        return kernels.rectified(convolve(x, conv), skip)
    return _conv_relu(x, conv.folded(), conv.shift, skip, conv.stride)


def stem(images: Tensor, conv: Conv) -> Tensor:
    """Three channels leave tensor cores idle, so 4×4 pixels go in, and 2×2 outputs come out."""
    if _lacks_tensor_cores(images):
        return kernels.stem(images, conv)
    weight = conv.folded()
    moved = [pad(weight, (1 + x, 4 - x, 1 + y, 4 - y)) for y in (0, 2) for x in (0, 2)]
    blocks, weight = (
        pixel_unshuffle(values, 4).contiguous(memory_format=torch.channels_last)
        for values in (images, torch.cat(moved))
    )
    outputs = conv_relu(blocks, Conv(weight, conv.shift.repeat(4)), None)
    pooled = outputs.permute(0, 2, 3, 1).unflatten(3, (2, 2, -1))
    for axis in (1, 2):  # a window is a block's own two outputs, and the last of the one before
        first, last = pooled.unbind(3)
        pooled, others = first.maximum(last), last.shape[axis] - 1
        pooled.narrow(axis, 1, others).clamp_min_(last.narrow(axis, 0, others))
    return pooled.permute(0, 3, 1, 2)


def pool(table: Tensor, layout: Layout, taps: Taps) -> Tensor:
    """Without a copy of the table in float32, or a sort of all taps for the gradient."""
    from detector.model.triton_pooling import Pool

    return Pool.apply(table, layout, *taps)


def suppress(boxes: Tensor, usable: Tensor, threshold: float) -> Tensor:
    """Without waiting for the host, as torchvision's does."""
    from detector.model.triton_nms import run  # Triton is not on every platform

    return run(boxes, usable, threshold)


def _lacks_tensor_cores(x: Tensor) -> bool:
    """As when a saved model detects."""
    is_true_float32 = x.dtype == torch.float32 and not torch.backends.cudnn.allow_tf32
    return is_true_float32 and not torch.is_grad_enabled()


@torch.library.custom_op("blursweep::conv_relu", mutates_args=())
def _conv_relu(
    x: Tensor, weight: Tensor, shift: Tensor, skip: Tensor | None, stride: int
) -> Tensor:
    geometry = _geometry(weight, stride)
    if skip is None:
        y = torch.cudnn_convolution_relu(x, weight, shift, *geometry, 1)
    else:
        y = torch.cudnn_convolution_add_relu(x, weight, skip, 1, shift, *geometry, 1)
    return y.contiguous(memory_format=torch.channels_last)


@_conv_relu.register_fake
def _fake(x: Tensor, weight: Tensor, shift: Tensor, skip: Tensor | None, stride: int) -> Tensor:
    height, width = (-(-side // stride) for side in x.shape[2:])
    return x.new_empty((len(x), height, width, len(weight))).permute(0, 3, 1, 2)


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, *_, ctx.stride = inputs
    ctx.save_for_backward(x, weight, output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """`shift` is frozen wherever a gradient is wanted."""
    x, weight, y = ctx.saved_tensors
    of_x, of_weight, _, of_skip, _ = ctx.needs_input_grad
    passed = torch.ops.aten.threshold_backward(gradient, y, 0)
    geometry = _geometry(weight, ctx.stride)
    found = torch.ops.aten.convolution_backward(
        passed, x, weight, None, *geometry, False, [0, 0], 1, [of_x, of_weight, False]
    )
    return found[0], found[1], None, passed if of_skip else None, None


def _geometry(weight: Tensor, stride: int) -> tuple[list[int], list[int], list[int]]:
    return [stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1]


_conv_relu.register_autograd(_backward, setup_context=_save_context)
