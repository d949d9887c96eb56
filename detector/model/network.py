"""Running a Faster R-CNN on resized images: its losses, and its detections."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import fastrcnn_loss
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops.poolers import LevelMapper

from detector.model.proposals import rpn_losses
from detector.model.regions import pyramid_roi_align
from detector.model.resnet import FoldedResNet
from detector.recipe import POOLED_SIZE, SAMPLES_PER_BIN, Architecture, Precision

Pixels = NDArray[np.uint8]
Target = dict[str, Tensor]


class Sample(NamedTuple):
    pixels: Pixels
    """BGR, already at the model's size."""
    corners: NDArray[np.float32]
    labels: NDArray[np.int64]
    """From 1; 0 is the background."""


def compute_type(device: torch.device, precision: Precision) -> torch.dtype:
    if precision == "full":
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    # Without the instructions for it, bfloat16 is emulated and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def padded_shape(height: int, width: int) -> tuple[int, int]:
    return math.ceil(height / 32) * 32, math.ceil(width / 32) * 32


class Network:
    """`FasterRCNN.forward`, but with only the layers in `dtype` and all box arithmetic in float32.

    Under plain autocast torchvision builds its anchors in the low precision too, where bfloat16
    cannot tell 256 from 257.
    """

    def __init__(self, model: FasterRCNN, shape: Architecture, dtype: torch.dtype) -> None:
        self.model = model
        self.dtype = dtype
        self.device = next(model.parameters()).device
        self._pools_by_gathering = self.device.type == "cpu"  # unmeasured on a GPU
        self._strides = shape.strides
        self._resnet = FoldedResNet(model.backbone.body, dtype)
        pool = model.roi_heads.box_roi_pool
        self._level_of = LevelMapper(shape.finest_level, 5, pool.canonical_scale)
        self._mean = 255 * torch.tensor(model.transform.image_mean, device=self.device)
        self._std = 255 * torch.tensor(model.transform.image_std, device=self.device)

    def losses(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        rpn, heads = self.model.train().rpn, self.model.roi_heads
        images = self._stack([sample.pixels for sample in samples])
        targets = [self._target(sample) for sample in samples]
        features = self._pyramid(images)
        proposals, anchors = self._propose(images, features)
        proposal_losses = rpn_losses(rpn, features, anchors, targets)
        rois, _, labels, wanted = heads.select_training_samples(proposals, targets)
        head_losses = fastrcnn_loss(*self._classify(images, features, rois), labels, wanted)
        names = ("loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg")
        return dict(zip(names, (*proposal_losses, *head_losses), strict=True))

    @torch.no_grad()
    def detect(self, pictures: Sequence[Pixels]) -> list[tuple[Tensor, Tensor, Tensor]]:
        """The corners, scores and labels found in each picture."""
        heads = self.model.eval().roi_heads
        images = self._stack(pictures)
        features = self._pyramid(images)
        proposals, _ = self._propose(images, features)
        logits, deltas = self._classify(images, features, proposals)
        found = heads.postprocess_detections(logits, deltas, proposals, images.image_sizes)
        return list(zip(*found, strict=True))

    def _stack(self, pictures: Sequence[Pixels]) -> ImageList:
        sizes = [(picture.shape[0], picture.shape[1]) for picture in pictures]
        shape = padded_shape(*map(max, zip(*sizes, strict=True)))
        batch = torch.zeros((len(pictures), *shape, 3), device=self.device)
        for slot, picture, (height, width) in zip(batch, pictures, sizes, strict=True):
            rgb = torch.from_numpy(picture).to(self.device).flip(2)
            slot[:height, :width] = (rgb - self._mean) / self._std
        return ImageList(batch.permute(0, 3, 1, 2), sizes)

    def _target(self, sample: Sample) -> Target:
        arrays = {"boxes": sample.corners, "labels": sample.labels}
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    def _pyramid(self, images: ImageList) -> list[Tensor]:
        stages = self._resnet(images.tensors)[-len(self._strides) :]
        with self._autocast():
            pyramid = self.model.backbone.fpn({str(n): stage for n, stage in enumerate(stages)})
        return list(pyramid.values())

    @torch.no_grad()
    def _propose(
        self, images: ImageList, features: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        rpn = self.model.rpn
        with self._autocast():
            outputs = rpn.head(features)
        logit_maps, delta_maps = ([level.float() for level in maps] for maps in outputs)
        anchors = rpn.anchor_generator(images, logit_maps)
        objectness, deltas = concat_box_prediction_layers(logit_maps, delta_maps)
        boxes = rpn.box_coder.decode(deltas, anchors).view(len(anchors), -1, 4)
        per_level = [level[0].numel() for level in logit_maps]
        proposals, _ = rpn.filter_proposals(boxes, objectness, images.image_sizes, per_level)
        return proposals, anchors

    def _classify(
        self, images: ImageList, features: list[Tensor], rois: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        heads, levels = self.model.roi_heads, features[: len(self._strides)]
        if self._pools_by_gathering:
            pooled = pyramid_roi_align(
                levels,
                rois,
                self._level_of(rois),
                strides=self._strides,
                size=POOLED_SIZE,
                samples=SAMPLES_PER_BIN,
            )
        else:
            named = {str(n): level.float() for n, level in enumerate(levels)}
            pooled = heads.box_roi_pool(named, rois, [images.tensors.shape[2:]])
        with self._autocast():
            hidden = heads.box_head(pooled.to(self.dtype))
        return heads.box_predictor(hidden.float())

    def _autocast(self) -> torch.autocast:
        low = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if low else None, enabled=low)
