"""The region proposal network. Its backward pass runs through the sampled anchors alone."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, embedding, linear, pad
from torchvision.models.detection.rpn import RegionProposalNetwork

from detector.model import boxes
from detector.model.batch import Batch
from detector.model.kernels import Conv, Kernels, weights_in
from detector.model.layout import ANCHORS_PER_CELL, Layout

_CODER_WEIGHTS = 1.0, 1.0


class Proposals(NamedTuple):
    corners: Tensor
    usable: Tensor


@torch.no_grad()
def propose(
    rpn: RegionProposalNetwork,
    table: Tensor,
    layout: Layout,
    limits: Tensor,
    count: int,
    kernels: Kernels,
) -> Proposals:
    """The best `count` of each image, after NMS on the best `count` of each level."""
    head, dtype, levels = rpn.head, table.dtype, layout.levels_of(table.detach())
    conv, (weight, bias) = weights_in(head.conv[0][0], dtype), weights_in(head.cls_logits, dtype)
    # Tensor cores take outputs in eights.
    weight, bias = pad(weight.flatten(1), (0, 0, 0, 5)), pad(bias, (0, 5))
    sizes = [ANCHORS_PER_CELL * height * width for height, width in layout.shapes]
    found_logits, found_corners = [], []
    for level, anchors in zip(levels, layout.anchors.split(sizes), strict=True):
        hidden = kernels.conv_relu(level.permute(0, 3, 1, 2), Conv(*conv), None)
        hidden = hidden.permute(0, 2, 3, 1).flatten(1, 2)
        every = linear(hidden, weight, bias)[..., :ANCHORS_PER_CELL].float().flatten(1)
        logits, places = every.topk(min(count, len(anchors)))
        deltas = _outputs(head.bbox_pred, boxes.take(hidden, places // ANCHORS_PER_CELL), places)
        corners = boxes.decode(deltas, anchors[places], _CODER_WEIGHTS, limits)
        lacking = count - places.shape[1]
        found_logits.append(pad(logits, (0, lacking)))
        found_corners.append(pad(corners, (0, 0, 0, lacking)))
    by_level = torch.stack(found_corners, 1).flatten(0, 1)
    left = kernels.suppress(by_level, boxes.has_size(by_level, rpn.min_size), rpn.nms_thresh)
    logits = torch.cat(found_logits, 1).where(left.view(len(limits), -1), -math.inf)
    logits, places = logits.topk(count)
    return Proposals(boxes.take(by_level.view(len(limits), -1, 4), places), logits > -math.inf)


def proposal_losses(
    rpn: RegionProposalNetwork, table: Tensor, layout: Layout, batch: Batch, priorities: Tensor
) -> tuple[Tensor, Tensor]:
    matcher, sampler = rpn.proposal_matcher, rpn.fg_bg_sampler
    matched = boxes.match(batch, layout.anchors[None])
    positive = (matched.overlap >= matcher.high_threshold) | matched.is_closest
    negative = (matched.overlap < matcher.low_threshold) & ~positive
    sampled = boxes.sample(
        positive, negative, priorities, sampler.batch_size_per_image, sampler.positive_fraction
    )

    # The head's convolution, as a matrix product over the drawn anchors' own patches.
    cells, exists = layout.around(sampled.places // ANCHORS_PER_CELL)
    patches = (embedding(cells, table) * exists[..., None]).flatten(2)
    weight, bias = weights_in(rpn.head.conv[0][0], table.dtype)
    hidden = linear(patches, weight.permute(0, 2, 3, 1).flatten(1), bias).relu_()

    logits = _outputs(rpn.head.cls_logits, hidden, sampled.places)[..., 0]
    errors = binary_cross_entropy_with_logits(logits, sampled.is_positive.float(), reduction="none")
    deltas = _outputs(rpn.head.bbox_pred, hidden, sampled.places)
    wanted = boxes.take(batch.corners, matched.slot.gather(1, sampled.places))
    return sampled.losses(
        errors, deltas, boxes.encode(wanted, layout.anchors[sampled.places], _CODER_WEIGHTS)
    )


def _outputs(layer: torch.nn.Conv2d, hidden: Tensor, places: Tensor) -> Tensor:
    """Those of the anchors at `places`, from their cells' `hidden` values."""
    every = linear(hidden.float(), layer.weight.flatten(1), layer.bias)
    return boxes.select(every.unflatten(-1, (ANCHORS_PER_CELL, -1)), places % ANCHORS_PER_CELL)
