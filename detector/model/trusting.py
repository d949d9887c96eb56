"""Holding each GPU-only path against the plain one on a real batch, before it is relied on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from detector.model import gpu_kernels
from detector.model.kernels import Kernels
from detector.model.network import Network

GPU_KERNELS = Kernels(*(getattr(gpu_kernels, name) for name in Kernels._fields))
_PATHS = {
    "conv_relu": "fused convolutions",
    "suppress": "NMS in Triton",
    "stem": "the first convolution in blocks",
    "convolve": "matrix products for convolutions",
    "pool": "RoIAlign in Triton",
}
# Of one kernel: rounding in bfloat16, or an overlap just at the threshold. A fault does far more.
_ROUNDING = 0.05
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


def adopt_kernels(
    network: Network, use: Callable[[], object], offered: Kernels = GPU_KERNELS
) -> list[str]:
    """Give `network` those that hold at every call in `use`. Returns a sentence on each other."""
    doubts: dict[str, str] = {}

    def both_ways(name: str, *arguments: Any) -> Tensor:
        plain, quick = getattr(Kernels(), name), getattr(offered, name)
        if name not in doubts:
            attempt = partial(_with_gradients, quick, arguments)
            if cause := doubt(_PATHS[name], attempt, _with_gradients(plain, arguments)):
                doubts[name] = cause
        return plain(*arguments)

    network.kernels = Kernels(*(partial(both_ways, name) for name in Kernels._fields))
    use()
    network.kernels = offered._replace(**{name: getattr(Kernels(), name) for name in doubts})
    network.has_tried_kernels = True
    return list(doubts.values())


def _with_gradients(kernel: Callable[..., Tensor], arguments: Sequence[Any]) -> list[Tensor]:
    if not (output := kernel(*arguments)).requires_grad:
        return [output]
    given = (part for one in arguments for part in (one if isinstance(one, tuple) else [one]))
    inputs = [part for part in given if isinstance(part, Tensor) and part.requires_grad]
    small = output.detach() / output.numel() ** 0.5  # so that float16 holds their sums
    return [output.detach(), *torch.autograd.grad(output, inputs, small, retain_graph=True)]
