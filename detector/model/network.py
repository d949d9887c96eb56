"""Running a stock Faster R-CNN's parameters on a batch: its losses, and its detections."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torchvision.models.detection import FasterRCNN

from detector.model import cpu_kernels
from detector.model.batch import Batch, Canvas
from detector.model.kernels import Kernels
from detector.model.layout import Layout, lay_out
from detector.model.proposals import Proposals, proposal_losses, propose
from detector.model.pyramid import pyramid
from detector.model.regions import Found, detect_regions, region_losses
from detector.model.resnet import FoldedResNet
from detector.recipe import USUAL_DETECTIONS, Architecture, detection_limit


class Network:
    """Only the layers run in `dtype`. Boxes stay in float32: bfloat16 cannot tell 256 from 257."""

    def __init__(self, model: FasterRCNN, shape: Architecture, dtype: torch.dtype) -> None:
        self.model, self.dtype, self.kernels = model, dtype, Kernels()
        self.has_tried_kernels = False
        self.cached_stages: Callable[[Batch], list[Tensor]] | None = None
        """Stands in for the first few `stages`."""
        self.device = next(model.parameters()).device
        if self.device.type == "cpu":
            self.kernels = Kernels(cpu_kernels.conv_relu)
        self.shape, self._resnet = shape, FoldedResNet(model.backbone.body, dtype)
        self._layouts: dict[Canvas, Layout] = {}
        self._mean = 255 * torch.tensor(model.transform.image_mean, device=self.device)
        self._std = 255 * torch.tensor(model.transform.image_std, device=self.device)

    def draw_priorities(self, batch: Batch, generator: torch.Generator | None = None) -> Tensor:
        """All of the chance in `losses`: a number for each anchor, proposal and labelled box."""
        images, slots = batch.labels.shape
        count = len(self._layout(batch).anchors) + 2 * self.shape.proposals + slots
        return torch.rand((images, count), generator=generator, device=self.device)

    def losses(self, batch: Batch, priorities: Tensor) -> Tensor:
        """torchvision's four. No shape depends on the data, and nothing is read back."""
        table, layout = self.features(batch), self._layout(batch)
        anchors = len(layout.anchors)
        proposals = self.propose(batch, table, 2 * self.shape.proposals)
        first = proposal_losses(self.model.rpn, table, layout, batch, priorities[:, :anchors])
        heads = self.model.roi_heads
        second = region_losses(
            heads, table, layout, proposals, batch, priorities[:, anchors:], self.kernels
        )
        return torch.stack([*first, *second])

    @torch.no_grad()
    def detect(self, batch: Batch, most_boxes: int = 0) -> Found:
        count, most = (
            detection_limit(n, most_boxes) for n in (self.shape.proposals, USUAL_DETECTIONS)
        )
        with _without_tf32():
            table, layout = self.features(batch), self._layout(batch)
            proposals, heads = self.propose(batch, table, count), self.model.roi_heads
            return detect_regions(heads, table, layout, proposals, batch.limits, most, self.kernels)

    def features(self, batch: Batch) -> Tensor:
        if self.cached_stages is None:
            stages = self.stages(batch)
        else:
            stages = self._resnet.after(self.cached_stages(batch), self.kernels)
        return pyramid(self.model, stages, self.kernels)

    def stages(self, batch: Batch, count: int = 4) -> list[Tensor]:
        ys, xs = (torch.arange(side, device=self.device) for side in batch.canvas)
        inside = (ys[:, None] < batch.limits[:, 1, None, None]) & (xs < batch.limits[:, :1, None])
        images = (batch.pixels.flip(3) - self._mean).div_(self._std).mul_(inside[..., None])
        return self._resnet(images.to(self.dtype).permute(0, 3, 1, 2), self.kernels, count)

    def propose(self, batch: Batch, table: Tensor, count: int) -> Proposals:
        layout = self._layout(batch)
        return propose(self.model.rpn, table, layout, batch.limits, count, self.kernels)

    def _layout(self, batch: Batch) -> Layout:
        if (canvas := batch.canvas) not in self._layouts:
            self._layouts[canvas] = lay_out(self.model, canvas, self.shape.strides, self.device)
        return self._layouts[canvas]


@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default cuDNN keeps only 10 bits of a float32, and AP would depend on the device."""
    was, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = was
