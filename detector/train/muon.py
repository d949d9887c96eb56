"""Muon: momentum whose matrix is made nearly orthogonal before each update.

After Keller Jordan et al. torch's own always works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Each Newton-Schulz step with this quintic moves all singular values towards 1.
_ROUNDS, _QUINTIC = 4, (3.4445, -4.775, 2.0315)
# An update's root mean square, as a share of the learning rate.
_UPDATE_SIZE = 0.6


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__([{"params": matrices, "share": 1}], {"lr": 0, "decay": weight_decay})
        self._dtype = dtype if dtype == torch.bfloat16 else torch.float32

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            gradient = matrix.grad.nan_to_num_(0, 0, 0)  # an overflow in float16 adds nothing
            if not (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            ahead = gradient.lerp_(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            size = group["lr"] * _UPDATE_SIZE * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["decay"])
            matrix.add_(orthogonalised(ahead.to(self._dtype)), alpha=-size)


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
