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

from detector.model.arguments import torchvision_arguments
from detector.recipe import Architecture

STAGES_FROM_THE_TOP = ("layer4", "layer3", "layer2", "layer1", "conv1")


def build_resnet(name: str) -> torchvision.models.ResNet:
    return torchvision.models.get_model(name, norm_layer=FrozenBatchNorm2d)


def build_model(shape: Architecture, classes: int) -> FasterRCNN:
    """A model with random weights."""
    arguments = torchvision_arguments(shape, classes)
    return FasterRCNN(
        BackboneWithFPN(build_resnet(shape.backbone), **arguments["backbone"]),
        rpn_anchor_generator=AnchorGenerator(**arguments["anchors"]),
        box_roi_pool=MultiScaleRoIAlign(**arguments["roi_pool"]),
        box_head=TwoMLPHead(*arguments["box_head"]),
        box_predictor=FastRCNNPredictor(*arguments["box_predictor"]),
        **arguments["options"],
    )


def start_from(model: FasterRCNN, weights: Mapping[str, Tensor] | None, trainable: int) -> None:
    """Load what `weights` has of it, and freeze all but the ResNet's last `trainable` stages."""
    body = model.backbone.body
    if weights is not None:
        model.load_state_dict(weights, strict=False)
    else:
        # With frozen statistics nothing else stops activations from growing block by block.
        for name, norm in body.named_modules():
            if name.startswith("layer") and name.endswith(".bn1"):
                torch.nn.init.constant_(norm.weight, 0.2)
    for name, parameter in body.named_parameters():
        parameter.requires_grad_(name.startswith(STAGES_FROM_THE_TOP[:trainable]))
