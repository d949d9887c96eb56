"""Holding each GPU-only path against the plain one on a real batch, before it is relied on."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from detector.model import gpu_kernels
from detector.model.batch import Batch
from detector.model.kernels import Kernels
from detector.model.network import Network

GPU_KERNELS = Kernels(gpu_kernels.conv_relu, gpu_kernels.suppress)
# Rounding in bfloat16 moves a deep network's gradients by a few percent. A fault does far more.
_ROUNDING = 0.25
# An overlap that lies just at the threshold may fall either way.
_DIFFERING_BOXES = 0.002
Attempt = Callable[[], Sequence[Tensor]]


def doubt(path: str, attempt: Attempt, plain: Sequence[Tensor], within: float = _ROUNDING) -> str:
    """Why a path cannot be trusted, or nothing."""
    try:
        pairs = ((a.float(), b.float()) for a, b in zip(attempt(), plain, strict=True))
        if all((a - b).norm() <= within * b.norm() + 1e-6 for a, b in pairs):
            return ""
        cause = "its results differ"
    except Exception as error:  # a compiler, a driver or cuDNN may raise anything
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    return f"Not using {path}, but the plain and slower way ({cause})."


def adopt_kernels(network: Network, batch: Batch, offered: Kernels = GPU_KERNELS) -> Iterator[str]:
    """Give `network` those that hold, and yield a sentence on each that does not."""
    plain = Kernels()
    if cause := _doubt_suppression(network, batch, offered):
        offered = offered._replace(suppress=plain.suppress)
        yield cause
    attempt = partial(_features_and_gradients, network, batch)
    if not any(parameter.requires_grad for parameter in network.model.parameters()):
        offered = offered._replace(conv_relu=plain.conv_relu)
    elif cause := doubt("fused convolutions", partial(attempt, offered), attempt(plain)):
        offered = offered._replace(conv_relu=plain.conv_relu)
        yield cause
    network.kernels, network.has_tried_kernels = offered, True


@torch.no_grad()
def _doubt_suppression(network: Network, batch: Batch, offered: Kernels) -> str:
    calls: list[tuple[Tensor, Tensor, float]] = []

    def noting(boxes: Tensor, usable: Tensor, threshold: float) -> Tensor:
        calls.append((boxes, usable, threshold))
        return Kernels().suppress(*calls[-1])

    network.kernels = Kernels(suppress=noting)
    network.propose(batch, network.features(batch), network.model.rpn.pre_nms_top_n())
    plain, within = [Kernels().suppress(*calls[0])], _DIFFERING_BOXES**0.5
    return doubt("NMS in Triton", lambda: [offered.suppress(*calls[0])], plain, within)


def _features_and_gradients(network: Network, batch: Batch, kernels: Kernels) -> list[Tensor]:
    network.kernels = kernels
    levels = network.features(batch)
    trained = [p for p in network.model.backbone.parameters() if p.requires_grad]
    gradients = torch.autograd.grad(levels, trained, [level.detach() / 256 for level in levels])
    return [tensor.detach() for tensor in (*levels, *gradients)]
