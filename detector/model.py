"""A stock torchvision Faster R-CNN, built from an `Architecture`."""

from collections.abc import Mapping

import torch
import torchvision
from torch import Tensor
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from detector.recipe import Architecture

POOLED_SIZE = 7
SAMPLES_PER_BIN = 2
_STAGES_FROM_THE_TOP = ("layer4", "layer3", "layer2", "layer1", "conv1")


def build_resnet(name: str) -> torchvision.models.ResNet:
    return torchvision.models.get_model(name, norm_layer=FrozenBatchNorm2d)


def build_model(shape: Architecture, classes: int) -> FasterRCNN:
    """A model with random weights, for `classes` classes and the background."""
    resnet = build_resnet(shape.backbone)
    stages = range(shape.finest_level - 1, 5)
    levels = [str(level) for level in range(len(stages))]
    backbone = BackboneWithFPN(
        resnet,
        return_layers={f"layer{stage}": level for stage, level in zip(stages, levels, strict=True)},
        in_channels_list=[resnet.inplanes // 2 ** (4 - stage) for stage in stages],
        out_channels=shape.pyramid_channels,
    )
    anchor_sizes = [(shape.anchor_scale * stride,) for stride in (*shape.strides, 64)]
    return FasterRCNN(
        backbone,
        min_size=shape.image_size,
        max_size=shape.longest_side,
        rpn_anchor_generator=AnchorGenerator(anchor_sizes, [(0.5, 1.0, 2.0)] * len(anchor_sizes)),
        rpn_pre_nms_top_n_train=2 * shape.proposals,
        rpn_post_nms_top_n_train=2 * shape.proposals,
        rpn_pre_nms_top_n_test=shape.proposals,
        rpn_post_nms_top_n_test=shape.proposals,
        box_roi_pool=MultiScaleRoIAlign(
            levels, POOLED_SIZE, SAMPLES_PER_BIN, canonical_scale=28 * shape.anchor_scale
        ),
        box_head=TwoMLPHead(shape.pyramid_channels * POOLED_SIZE**2, shape.head_width),
        box_predictor=FastRCNNPredictor(shape.head_width, classes + 1),
        box_batch_size_per_image=shape.rois,
    )


def start_backbone(model: FasterRCNN, weights: Mapping[str, Tensor] | None, trainable: int) -> None:
    """Load a ResNet's `weights`, if any, and freeze all but its last `trainable` stages."""
    body = model.backbone.body
    if weights is not None:
        body.load_state_dict({name: weights[name] for name in body.state_dict()})
    else:
        # With frozen statistics nothing else stops activations from growing block by block.
        for name, norm in body.named_modules():
            if name.startswith("layer") and name.endswith(".bn1"):
                torch.nn.init.constant_(norm.weight, 0.2)
    for name, parameter in body.named_parameters():
        parameter.requires_grad_(name.startswith(_STAGES_FROM_THE_TOP[:trainable]))
