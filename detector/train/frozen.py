"""The output of a ResNet's frozen stages. It is the same in every trial, so a CPU remembers it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from blur.support.disk_cache import BLOCK_BYTES, ArrayCache
from blur.support.files import digest_of, fingerprint
from detector.data.dataset import Frame
from detector.model.arguments import stage_widths
from detector.model.batch import Batch, Canvas, canvas_for
from detector.model.build import STAGES_FROM_THE_TOP
from detector.model.network import Network
from detector.recipe import Recipe
from detector.train.number_types import cpu_kind
from detector.train.training import Training


def room_for_frozen(training: Training, held_out: Sequence[Frame]) -> int:
    """In bytes, for each training frame and its mirror image, and for the `held_out` ones."""
    recipe, size = training.recipe, 4 if training.number_type in (None, "float32") else 2
    canvases = (
        canvas_for(recipe.size_for(f.width, f.height)) for f in [*training.frames * 2, *held_out]
    )
    return sum(size * sum(map(math.prod, _shapes(recipe, c))) + BLOCK_BYTES for c in canvases)


class FrozenStages:
    """Each image is run alone, so that no bit depends on what was in the `cache`."""

    def __init__(self, network: Network, recipe: Recipe, cache: ArrayCache | None) -> None:
        self._network, self._recipe, self._cache = network, recipe, cache
        trained = STAGES_FROM_THE_TOP[: recipe.trainable_layers]
        body = network.model.backbone.body.state_dict()
        frozen = [tensor for name, tensor in body.items() if not name.startswith(trained)]
        weights = [digest_of(tensor.numpy().tobytes()) for tensor in frozen]
        machine = cpu_kind(), torch.__version__, torch.get_num_threads(), str(network.dtype)
        self._fingerprint = fingerprint([weights, machine, recipe.finest_level])

    def __call__(self, batch: Batch) -> list[Tensor]:
        shapes = _shapes(self._recipe, batch.canvas)
        rows = torch.stack([self._cached(batch.only(n)) for n in range(len(batch.pixels))])
        parts = rows.split(list(map(math.prod, shapes)), dim=1)
        return [
            part.reshape(len(rows), *shape).contiguous().permute(0, 3, 1, 2)
            for part, shape in zip(parts, shapes, strict=True)
        ]

    def _cached(self, image: Batch) -> Tensor:
        if not (cache := self._cache):
            return self._compute(image)
        width, height = map(int, image.limits[0, :2])
        pixels = digest_of(image.pixels[0, :height, :width].numpy().tobytes())
        path = cache.path(
            "frozen", digest_of(f"{self._fingerprint, image.canvas, width, pixels}".encode())
        )
        if (stored := cache.read(path)) is not None:
            return torch.from_numpy(stored).view(self._network.dtype)
        row = self._compute(image)
        if not cache.is_full:
            cache.keep(path, row.view(torch.uint8).numpy())
        return row

    def _compute(self, image: Batch) -> Tensor:
        widths = [width for *_, width in _shapes(self._recipe, image.canvas)]
        stages = zip(self._network.stages(image, len(widths)), widths, strict=True)
        return torch.cat([stage[0, :width].permute(1, 2, 0).flatten() for stage, width in stages])


def _shapes(recipe: Recipe, canvas: Canvas) -> list[tuple[int, int, int]]:
    """Of each frozen stage. One that only the next frozen stage reads is given no channels."""
    count = 4 - recipe.trainable_layers
    first_read = min(recipe.finest_level - 2, count - 1)
    return [
        (canvas[0] >> stage + 2, canvas[1] >> stage + 2, width if stage >= first_read else 0)
        for stage, width in enumerate(stage_widths(recipe)[:count])
    ]
