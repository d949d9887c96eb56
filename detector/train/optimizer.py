"""The update of a model's weights: loss scaling, clipping and the optimiser's step."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from detector.recipe import Recipe


class Optimizer:
    """Steps flat views of channels-last `parameters`, or fused AdamW would copy each gradient."""

    def __init__(
        self, recipe: Recipe, parameters: Mapping[str, Tensor], dtype: torch.dtype
    ) -> None:
        views = {name: _as_stored(value.detach()).view(-1) for name, value in parameters.items()}
        self._parameters, self._views = list(parameters.values()), list(views.values())
        self._max_grad_norm = recipe.max_grad_norm
        self._scaler = torch.GradScaler(self._views[0].device.type, enabled=dtype == torch.float16)
        self._optimizer = _build(recipe, views)

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self, lr: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * lr
        for parameter, view in zip(self._parameters, self._views, strict=True):
            assert parameter.grad is not None
            view.grad, parameter.grad = _as_stored(parameter.grad).flatten(), None
        if self._max_grad_norm:
            self._scaler.unscale_(self._optimizer)
            clip_grad_norm_(self._views, self._max_grad_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


def _as_stored(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor


def _build(recipe: Recipe, parameters: Mapping[str, Tensor]) -> torch.optim.Optimizer:
    pretrained = [p for name, p in parameters.items() if name.startswith("backbone.body.")]
    new = [p for name, p in parameters.items() if not name.startswith("backbone.body.")]
    groups = [
        {"params": pretrained, "share": recipe.backbone_lr_share},
        {"params": new, "share": 1},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.lr, momentum=0.9, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(
        groups, recipe.lr, (0.9, 0.95), weight_decay=recipe.weight_decay, fused=True
    )
