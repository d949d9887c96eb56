"""The update of a model's weights: loss scaling, clipping and the optimisers' steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from detector.recipe import Recipe
from detector.train.muon import Muon

_RESNET = "backbone.body."
_HIDDEN_LAYERS = ("backbone.fpn.", "rpn.head.conv.", "roi_heads.box_head.")


class Optimizer:
    """Steps plain views of channels-last `parameters`, or fused kernels would copy gradients."""

    def __init__(
        self, recipe: Recipe, parameters: Mapping[str, Tensor], dtype: torch.dtype
    ) -> None:
        views = {name: _as_stored(value.detach()) for name, value in parameters.items()}
        self._views, self._max_grad_norm = list(views.values()), recipe.max_grad_norm
        self._scaler = torch.GradScaler(self._views[0].device.type, enabled=dtype == torch.float16)
        self._optimizers = _build(recipe, views, dtype)

    def factors(self, share: float) -> tuple[Tensor, Tensor]:
        """On a micro-batch's loss: its `share`, and in float16 what keeps gradients in range."""
        one = torch.ones((), device=self._views[0].device)
        return share * one, self._scaler.scale(one)

    def step(self, gradients: Sequence[Tensor], lr: float) -> None:
        """In float16, gradients that overflowed are passed over."""
        for view, gradient in zip(self._views, gradients, strict=True):
            view.grad = _as_stored(gradient).contiguous()
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
            for group in optimizer.param_groups:
                group["lr"] = group["share"] * lr
        if self._max_grad_norm:
            clip_grad_norm_(self._views, self._max_grad_norm)
        fused, *others = self._optimizers
        self._scaler.step(fused)  # which would make any other kind wait for the device
        for optimizer in others:
            optimizer.step()
        self._scaler.update()
        for view in self._views:
            view.grad = None

    def state_dict(self) -> dict[str, Any]:
        states = [optimizer.state_dict() for optimizer in self._optimizers]
        return {"optimizers": states, "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


def _as_stored(tensor: Tensor) -> Tensor:
    """A convolution's weights as a matrix, with a row for each output."""
    return tensor.permute(0, 2, 3, 1).flatten(1) if tensor.ndim == 4 else tensor


def _build(
    recipe: Recipe, views: Mapping[str, Tensor], dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    pretrained, hidden, rest = list[Tensor](), list[Tensor](), list[Tensor]()
    for name, view in views.items():
        is_hidden = (
            recipe.optimizer == "muon" and view.ndim == 2 and name.startswith(_HIDDEN_LAYERS)
        )
        (pretrained if name.startswith(_RESNET) else hidden if is_hidden else rest).append(view)
    groups = [
        {"params": pretrained, "share": recipe.backbone_lr_share},
        {"params": rest, "share": 1},
    ]
    decay = recipe.weight_decay
    if recipe.optimizer == "sgd":
        sgd = torch.optim.SGD(groups, recipe.lr, momentum=0.9, weight_decay=decay, fused=True)
        for view in views.values():  # a skipped first step would leave these unset
            sgd.state[view]["momentum_buffer"] = torch.zeros_like(view)
        return [sgd]
    adamw = torch.optim.AdamW(groups, recipe.lr, (0.9, 0.95), weight_decay=decay, fused=True)
    return [adamw, Muon(hidden, decay, dtype)] if hidden else [adamw]
