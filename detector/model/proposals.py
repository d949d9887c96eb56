"""The region proposal network's losses, with a backward pass through the sampled anchors alone."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, linear, smooth_l1_loss
from torchvision.models.detection.rpn import RegionProposalNetwork

from detector.model.kernels import convolve_at, patch_table


def rpn_losses(
    rpn: RegionProposalNetwork,
    features: list[Tensor],
    anchors: list[Tensor],
    targets: list[dict[str, Tensor]],
) -> tuple[Tensor, Tensor]:
    """As `rpn.compute_loss`, which reads only 256 of each image's many anchors."""
    labels, boxes = rpn.assign_targets_to_anchors(anchors, targets)
    positive, negative = map(torch.stack, rpn.fg_bg_sampler(labels))
    sampled = images, places = (positive | negative).nonzero(as_tuple=True)
    is_object = positive[sampled].bool()

    shapes_per_cell = rpn.head.cls_logits.out_channels
    logits, deltas = _head_at(rpn, features, images, places // shapes_per_cell)
    own = torch.arange(len(places), device=places.device), places % shapes_per_cell
    logits, deltas = logits[own], deltas.unflatten(1, (-1, 4))[own]

    wanted = rpn.box_coder.encode_single(
        torch.stack(boxes)[sampled][is_object], torch.stack(anchors)[sampled][is_object]
    )
    return (
        binary_cross_entropy_with_logits(logits, is_object.to(logits.dtype)),
        smooth_l1_loss(deltas[is_object], wanted, beta=1 / 9, reduction="sum") / len(logits),
    )


def _head_at(
    rpn: RegionProposalNetwork, features: list[Tensor], images: Tensor, cells: Tensor
) -> tuple[Tensor, Tensor]:
    """The head's outputs at `cells`, which are numbered row by row and level by level."""
    tables: list[Tensor] = []
    rows = []
    for level in features:
        table, level_rows = patch_table(level, size=3, stride=1, padding=1)
        rows.append(level_rows.flatten(1, 2) + sum(map(len, tables)))
        tables.append(table)
    conv = rpn.head.conv[0][0]
    hidden = convolve_at(torch.cat(tables), torch.cat(rows, dim=1)[images, cells], conv.weight)
    hidden = (hidden.float() + conv.bias).relu()
    logits, deltas = (
        linear(hidden, layer.weight.flatten(1), layer.bias)
        for layer in (rpn.head.cls_logits, rpn.head.bbox_pred)
    )
    return logits, deltas
