"""The baseline: torchvision's own forward pass, in a loop like its reference one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from detector.model.batch import Sample
from detector.model.build import build_model, start_from
from detector.recipe import Recipe
from detector.train.trainer import learning_rate


class StockTrainer:
    """In float32 on a CPU, and on a GPU with autocast, channels-last and cuDNN's autotuner."""

    def __init__(
        self, recipe: Recipe, weights: Mapping[str, Tensor] | None, device: torch.device
    ) -> None:
        torch.manual_seed(0)
        self.model = build_model(recipe, 2)
        start_from(self.model, weights, recipe.trainable_layers)
        layout = torch.channels_last if device.type == "cuda" else torch.contiguous_format
        torch.backends.cudnn.benchmark = True
        trained = [
            p for p in self.model.to(device, memory_format=layout).parameters() if p.requires_grad
        ]
        self._recipe, self._device = recipe, device
        self._optimizer = (
            torch.optim.SGD(trained, recipe.lr, momentum=0.9, weight_decay=recipe.weight_decay)
            if recipe.optimizer == "sgd"
            else torch.optim.AdamW(trained, recipe.lr, weight_decay=recipe.weight_decay)
        )

    def train(self, batches: Iterable[Sequence[Sample]], *, steps: int) -> Iterator[float]:
        on_gpu = self._device.type == "cuda"
        scaler = torch.GradScaler(self._device.type, enabled=on_gpu)
        for step, batch in enumerate(batches):
            self._optimizer.param_groups[0]["lr"] = learning_rate(self._recipe, step, steps)
            with torch.autocast(self._device.type, enabled=on_gpu):
                losses = self.model.train()(*as_stock_inputs(batch, self._device))
            loss = torch.stack(list(losses.values())).sum()
            self._optimizer.zero_grad()
            scaler.scale(loss).backward()
            if self._recipe.max_grad_norm:
                scaler.unscale_(self._optimizer)
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._recipe.max_grad_norm)
            scaler.step(self._optimizer)
            scaler.update()
            yield loss.item()


def as_stock_inputs(
    samples: Sequence[Sample], device: torch.device
) -> tuple[list[Tensor], list[dict[str, Tensor]]]:
    def tensor(array: object) -> Tensor:
        return torch.as_tensor(array, device=device)

    images = [
        tensor(sample.pixels).flip(2).permute(2, 0, 1).contiguous() / 255 for sample in samples
    ]
    return images, [{"boxes": tensor(s.corners), "labels": tensor(s.labels)} for s in samples]


def random_samples(sizes: Sequence[tuple[int, int]], *, boxes: Sequence[int]) -> list[Sample]:
    """Noise of each height and width, with that many boxes."""
    random = np.random.default_rng(0)
    samples = []
    for (height, width), count in zip(sizes, boxes, strict=True):
        shares = random.uniform([0, 0, 0.6, 0.6], [0.4, 0.4, 1, 1], (count, 4))
        corners = (shares * [width, height, width, height]).astype(np.float32)
        pixels = random.integers(0, 256, (height, width, 3), np.uint8)
        samples.append(Sample(pixels, corners, random.integers(1, 3, count)))
    return samples
