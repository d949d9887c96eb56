"""The second stage: pooling regions from the pyramid, and judging them."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from torchvision.models.detection.roi_heads import RoIHeads

from detector.model import boxes
from detector.model.batch import Batch
from detector.model.kernels import Kernels, weights_in
from detector.model.layout import Layout
from detector.model.pooling import taps_of
from detector.model.proposals import Proposals

_CODER_WEIGHTS = 10.0, 5.0
_LEAST_SIZE = 1e-2
Found = tuple[Tensor, Tensor, Tensor]
"""Corners, scores and labels, best first. A score of 0 marks an empty slot."""


def region_losses(
    heads: RoIHeads,
    table: Tensor,
    layout: Layout,
    proposals: Proposals,
    batch: Batch,
    priorities: Tensor,
    kernels: Kernels,
) -> tuple[Tensor, Tensor]:
    corners = torch.cat([proposals.corners, batch.corners], 1)
    usable = torch.cat([proposals.usable, batch.labels > 0], 1)
    matched, sampler = boxes.match(batch, corners), heads.fg_bg_sampler
    is_near = matched.overlap >= heads.proposal_matcher.high_threshold
    count, share = sampler.batch_size_per_image, sampler.positive_fraction
    sampled = boxes.sample(usable & is_near, usable & ~is_near, priorities, count, share)

    regions, slots = boxes.take(corners, sampled.places), matched.slot.gather(1, sampled.places)
    labels = batch.labels.gather(1, slots).where(sampled.is_positive, 0)
    logits, deltas = _box_head(heads, table, layout, regions, kernels)
    errors = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(labels)
    wanted = boxes.encode(boxes.take(batch.corners, slots), regions, _CODER_WEIGHTS)
    return sampled.losses(errors, boxes.select(deltas, labels), wanted)


def detect_regions(
    heads: RoIHeads,
    table: Tensor,
    layout: Layout,
    proposals: Proposals,
    limits: Tensor,
    most: int,
    kernels: Kernels,
) -> Found:
    logits, deltas = _box_head(heads, table, layout, proposals.corners, kernels)
    classes = logits.shape[2]
    scores = logits.softmax(2).where(proposals.usable[..., None], 0)
    scores[..., 0] = 0
    # The one wait for the device: few pairs of a region and a class are worth comparing.
    count = max(1, int((scores > heads.score_thresh).sum((1, 2)).max()))
    scores, pairs = scores.flatten(1).topk(count)
    labels, regions = pairs % classes, boxes.take(proposals.corners, pairs // classes)
    corners = boxes.decode(boxes.take(deltas.flatten(1, 2), pairs), regions, _CODER_WEIGHTS, limits)

    usable = (scores > heads.score_thresh) & boxes.has_size(corners, _LEAST_SIZE)
    apart = corners + labels[..., None] * (limits.amax() + 1)  # so that classes never overlap
    scores = scores.where(kernels.suppress(apart, usable, heads.nms_thresh), 0)
    scores, best = scores.topk(min(count, most))
    return boxes.take(corners, best), scores, labels.gather(1, best)


def _box_head(
    heads: RoIHeads, table: Tensor, layout: Layout, regions: Tensor, kernels: Kernels
) -> tuple[Tensor, Tensor]:
    """Each class's logit, and its change to the box."""
    taps = taps_of(regions, layout, heads.box_roi_pool.canonical_scale)
    weight, bias = weights_in(heads.box_head.fc6, table.dtype)
    by_bin = weight.unflatten(1, (table.shape[1], -1)).mT.flatten(1)  # torchvision's go by channel
    hidden = linear(kernels.pool(table, layout, taps), by_bin, bias).relu_()
    hidden = linear(hidden, *weights_in(heads.box_head.fc7, table.dtype)).relu_()
    logits, deltas = heads.box_predictor(hidden.flatten(0, 1).float())
    return logits.unflatten(0, regions.shape[:2]), deltas.view(*regions.shape[:2], -1, 4)
