"""Training steps. Each depends on the seed and its number alone, so resuming is exact."""

import io
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.serialization.config import patch  # type: ignore[attr-defined]

from detector.model.batch import Canvas, Sample
from detector.model.build import build_model, start_from
from detector.model.network import Network
from detector.recipe import Recipe
from detector.train.feeding import feed
from detector.train.number_types import NumberType, choose_number_type
from detector.train.optimizer import Optimizer
from detector.train.steps import GpuStep, make_repeatable, plain_step

# torchvision's recipe divides the rate by ten after epochs 16 and 22 of 26.
_DROPS = (16 / 26, 22 / 26)


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    warmth = min(1.0, (step + 1) / (recipe.warmup_steps + 1))
    if recipe.schedule == "cosine":
        return recipe.lr * warmth * (1 + math.cos(math.pi * step / steps)) / 2
    return recipe.lr * warmth * 0.1 ** sum(step >= drop * steps for drop in _DROPS)


class Trainer:
    """A model in training, with all that a checkpoint must hold."""

    def __init__(
        self,
        recipe: Recipe,
        *,
        classes: int,
        seed: int,
        weights: Mapping[str, Tensor] | None,
        device: torch.device,
        number_type: NumberType | None = None,
        compiled: Collection[Canvas] = (),
    ) -> None:
        """On a GPU, the step is compiled for the `compiled` canvases."""
        torch.manual_seed(seed)
        self.model = build_model(recipe, classes)
        start_from(self.model, weights, recipe.trainable_layers)
        self.model.to(device, memory_format=torch.channels_last)
        number_type = number_type or choose_number_type(recipe.precision, device.type == "cuda")
        self.network = Network(self.model, recipe, getattr(torch, number_type))
        self.step = 0
        self.fallbacks: list[str] = []
        """A sentence on each GPU-only path that is not used, once the first step is made."""
        self._recipe, self._seed = recipe, seed
        self._trained = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self._optimizer = Optimizer(recipe, self._trained, self.network.dtype)
        self._step = plain_step(self.network)
        if device.type == "cuda":
            make_repeatable()
            self._step = GpuStep(self.network, compiled, self.fallbacks)

    def train(
        self, batches: Iterable[Sequence[Sample]], *, steps: int, micro_batch: int
    ) -> Iterator[Tensor]:
        """Make one update for each batch, from `self.step` on, and yield its loss unread."""
        generator, sums = torch.Generator(self.network.device), list[Tensor]()
        for batch, share, is_last in feed(batches, micro_batch, self.network.device):
            if not sums:
                seeds = np.random.SeedSequence([self._seed, self.step])
                generator.manual_seed(int(seeds.generate_state(1)[0]))
            priorities = self.network.draw_priorities(batch, generator)
            outputs = self._step([*batch, priorities, *self._optimizer.factors(share)])
            if sums:
                torch._foreach_add_(sums, list(outputs))
            else:  # a graph's outputs last only until its next call
                sums = list(outputs) if is_last else [output.clone() for output in outputs]
            if is_last:
                (loss, *gradients), sums = sums, []
                self._optimizer.step(gradients, learning_rate(self._recipe, self.step, steps))
                self.step += 1
                yield loss.clone()

    def snapshot(self) -> Callable[[], bytes]:
        """A quick copy of the state. What is returned packs it, on any thread and at any time."""
        state = {
            "step": self.step,
            "parameters": {name: parameter.detach() for name, parameter in self._trained.items()},
            **self._optimizer.state_dict(),
        }
        state = tree_map_only(Tensor, lambda t: t.to("cpu", copy=True, non_blocking=True), state)
        if self.network.device.type == "cuda":
            torch.cuda.synchronize()
        return partial(_packed, state)

    def restore(self, snapshot: bytes) -> None:
        state = torch.load(io.BytesIO(snapshot), map_location="cpu", weights_only=True)
        self.step = state["step"]
        self.model.load_state_dict(state["parameters"], strict=False)
        self._optimizer.load_state_dict(state)


def _packed(state: object) -> bytes:
    buffer = io.BytesIO()
    # torch's own checksum takes most of the time, and a checkpoint's file has one already.
    with patch("save.compute_crc32", False):
        torch.save(state, buffer)
    return buffer.getvalue()
