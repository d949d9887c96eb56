"""`kernels`, as a CPU does them faster."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, pad

from detector.model import kernels
from detector.model.kernels import Conv


def conv_relu(x: Tensor, conv: Conv, skip: Tensor | None) -> Tensor:
    """On small images a deep layer has more weights than outputs, so the outputs are scaled."""
    if conv.scale is None or conv.weight[0].numel() <= x[:, 0].numel():
        return kernels.conv_relu(x, conv, skip)
    weight = conv.weight.to(x.dtype)
    if x.dtype == torch.bfloat16:  # where conv2d would spend most of its time repacking them
        y = linear(_patches(x, conv), weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)
    else:
        y = conv2d(x, weight, None, conv.stride, conv.padding)
    y = torch.addcmul(conv.shift[:, None, None], y, conv.scale[:, 0].to(x.dtype))
    return kernels.rectified(y, skip)


def _patches(x: Tensor, conv: Conv) -> Tensor:
    (height, width), offsets = x.shape[2:], range(conv.weight.shape[-1])
    padded = pad(x.permute(0, 2, 3, 1), (0, 0, *[conv.padding] * 4))
    shifted = [
        padded[:, down : down + height : conv.stride, across : across + width : conv.stride]
        for down in offsets
        for across in offsets
    ]
    return torch.cat(shifted, 3)
