"""Training steps. Each depends on the seed and its number alone, so resuming is exact."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from blur.support.errors import WorkError
from detector.model.build import build_model, start_backbone
from detector.model.network import Network, Sample, compute_type
from detector.recipe import Recipe
from detector.train.optimizer import Optimizer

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
    ) -> None:
        torch.manual_seed(seed)
        self.model = build_model(recipe, classes)
        start_backbone(self.model, weights, recipe.trainable_layers)
        self.model.to(device, memory_format=torch.channels_last)
        self.network = Network(self.model, recipe, compute_type(device, recipe.precision))
        self.step = 0
        self._recipe, self._seed = recipe, seed
        self._trained = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self._optimizer = Optimizer(recipe, self._trained, self.network.dtype)

    def train(
        self, batches: Iterable[Sequence[Sample]], *, steps: int, micro_batch: int
    ) -> Iterator[float]:
        """Make one update for each batch, from `self.step` on, and yield its loss."""
        for batch in batches:
            torch.manual_seed(np.random.SeedSequence([self._seed, self.step]).generate_state(1)[0])
            total = 0.0
            for start in range(0, len(batch), micro_batch):
                part = batch[start : start + micro_batch]
                losses = torch.stack(list(self.network.losses(part).values()))
                loss = losses.sum() * len(part) / len(batch)
                self._optimizer.backward(loss)
                total += loss.item()
            if not math.isfinite(total):
                raise WorkError(
                    f"The loss is not finite ({total}) at step {self.step + 1}. "
                    "Lower --lr or raise --warmup-steps."
                )
            self._optimizer.step(learning_rate(self._recipe, self.step, steps))
            self.step += 1
            yield total

    def snapshot(self) -> bytes:
        state = {
            "step": self.step,
            "parameters": {name: parameter.detach() for name, parameter in self._trained.items()},
            **self._optimizer.state_dict(),
        }
        buffer = io.BytesIO()
        torch.save(state, buffer)
        return buffer.getvalue()

    def restore(self, snapshot: bytes) -> None:
        state = torch.load(io.BytesIO(snapshot), map_location="cpu", weights_only=True)
        self.step = state["step"]
        self.model.load_state_dict(state["parameters"], strict=False)
        self._optimizer.load_state_dict(state)
