"""Checking each GPU-only path against the plain one on a real batch, before it is relied on."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from detector.model import gpu_kernels
from detector.model.devices import is_out_of_memory
from detector.model.kernels import Kernels
from detector.model.network import Network

GPU_KERNELS = Kernels(*(getattr(gpu_kernels, name) for name in Kernels._fields))
_DESCRIPTIONS = {
    "conv_relu": "fused convolutions",
    "suppress": "NMS in Triton",
    "stem": "the first convolution in blocks",
    "convolve": "matrix products for convolutions",
    "pool": "RoIAlign in Triton",
}
# An overlap may lie just at the threshold. A fault changes far more boxes.
_NMS_TOLERANCE = 0.05
Attempt = Callable[[], Sequence[Tensor]]


def epsilon(network: Network) -> float:
    """Of its layers. By default, cuDNN keeps only as many bits of a float32 as of a float16."""
    is_tf32 = network.device.type == "cuda" and torch.backends.cudnn.allow_tf32
    return max(torch.finfo(network.dtype).eps, torch.finfo(torch.float16).eps * is_tf32)


def rounding_tolerance(network: Network) -> float:
    """Rounding flips a share `epsilon` of the ReLUs, which moves a gradient by about its root."""
    return max(1e-3, 0.6 * math.sqrt(epsilon(network)))


def mismatch(attempt: Attempt, expected: Sequence[Tensor], tolerance: float) -> str:
    """Why a path cannot be used, or nothing."""
    try:
        pairs = ((a.float(), b.float()) for a, b in zip(attempt(), expected, strict=True))
        agrees = all((a - b).norm() <= tolerance * b.norm() + 1e-6 for a, b in pairs)
    except Exception as error:  # a compiler, a driver or cuDNN may raise anything
        if is_out_of_memory(error):  # or this trial alone would run on other kernels
            raise
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line:.200}"
    return "" if agrees else "its results differ"


def fallback_warning(path: str, cause: str) -> str:
    return f"Not using {path}, but the plain and slower way ({cause})."


def adopt_kernels(
    network: Network, use: Callable[[], object], offered: Kernels = GPU_KERNELS
) -> list[str]:
    """Give `network` those that agree at every call in `use`. Returns a warning for each other."""
    causes: dict[str, str] = {}

    def both_ways(name: str, *arguments: Any) -> Tensor:
        plain, fast = getattr(Kernels(), name), getattr(offered, name)
        if name not in causes:
            tolerance = _NMS_TOLERANCE if name == "suppress" else rounding_tolerance(network)
            attempt = partial(_with_gradients, fast, arguments)
            if cause := mismatch(attempt, _with_gradients(plain, arguments), tolerance):
                causes[name] = cause
        return plain(*arguments)

    network.kernels = Kernels(*(partial(both_ways, name) for name in Kernels._fields))
    use()
    network.kernels = offered._replace(**{name: getattr(Kernels(), name) for name in causes})
    network.has_tried_kernels = True
    return [fallback_warning(_DESCRIPTIONS[name], cause) for name, cause in causes.items()]


def _with_gradients(kernel: Callable[..., Tensor], arguments: Sequence[Any]) -> list[Tensor]:
    if not (output := kernel(*arguments)).requires_grad:
        return [output]
    given = (part for one in arguments for part in (one if isinstance(one, tuple) else [one]))
    inputs = [part for part in given if isinstance(part, Tensor) and part.requires_grad]
    small = output.detach() / output.numel() ** 0.5  # so that float16 holds their sums
    return [output.detach(), *torch.autograd.grad(output, inputs, small, retain_graph=True)]
