"""torchvision's box arithmetic, matching and sampling, for a whole batch and in fixed shapes.

Where torchvision leaves boxes out, these keep them in place and give a mask.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from detector.model.batch import Batch

# Overlaps are held for this many boxes of each image at once, however many it has.
_BOXES_AT_ONCE = 16
_LARGEST_GROWTH = math.log(1000 / 16)
CoderWeights = tuple[float, float]
"""The factors on a box's shift and on its growth."""


class Match(NamedTuple):
    """For each candidate box of each image."""

    overlap: Tensor
    slot: Tensor
    """Of the labelled box that it overlaps most."""
    is_closest: Tensor
    """Whether some labelled box has no better candidate."""


class Sampled(NamedTuple):
    places: Tensor
    is_positive: Tensor
    is_used: Tensor

    def losses(self, errors: Tensor, deltas: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Of the classes and of the boxes, each as a mean over all that were drawn."""
        misses = (deltas - wanted.nan_to_num(0, 0, 0)) * self.is_positive[..., None]
        of_boxes = smooth_l1_loss(misses, torch.zeros_like(misses), beta=1 / 9, reduction="sum")
        count = self.is_used.sum().clamp(min=1)
        return (errors * self.is_used).sum() / count, of_boxes / count


def take(values: Tensor, places: Tensor) -> Tensor:
    """`values[image, place]` for each image's `places`."""
    return values.gather(1, places[..., None].expand(-1, -1, values.shape[2]))


def select(values: Tensor, kinds: Tensor) -> Tensor:
    """`values[image, place, kind]` for each place's own kind of anchor or class."""
    return values.gather(2, kinds[..., None, None].expand(-1, -1, 1, values.shape[3]))[:, :, 0]


def encode(wanted: Tensor, boxes: Tensor, weights: CoderWeights) -> Tensor:
    (wanted_centre, wanted_size), (centre, size) = _centred(wanted), _centred(boxes)
    shift, growth = (wanted_centre - centre) / size, (wanted_size / size).log()
    return torch.cat([weights[0] * shift, weights[1] * growth], -1)


def decode(deltas: Tensor, boxes: Tensor, weights: CoderWeights, limits: Tensor) -> Tensor:
    """Clipped to each image. A diverged model's boxes become empty, and index nothing wild."""
    centre, size = _centred(boxes)
    centre = centre + deltas[..., :2] / weights[0] * size
    size = (deltas[..., 2:] / weights[1]).clamp(max=_LARGEST_GROWTH).exp() * size
    corners = torch.cat([centre - size / 2, centre + size / 2], -1).nan_to_num(0)
    return corners.clamp(min=0).minimum(limits[:, None])


def has_size(boxes: Tensor, least: float) -> Tensor:
    return _centred(boxes)[1].amin(-1) >= least


def match(batch: Batch, candidates: Tensor) -> Match:
    """`candidates` has a row for each image, or one for all."""
    best = _match_few(batch.corners[:, :_BOXES_AT_ONCE], candidates)
    for first in range(_BOXES_AT_ONCE, batch.labels.shape[1], _BOXES_AT_ONCE):
        found = _match_few(batch.corners[:, first : first + _BOXES_AT_ONCE], candidates)
        best = _better(best, found._replace(slot=found.slot + first))
    return best


def sample(
    positive: Tensor, negative: Tensor, priorities: Tensor, count: int, share: float
) -> Sampled:
    """`count` places in each row by their `priorities`, of which up to `share` are positive."""
    count, most = (min(n, priorities.shape[1]) for n in (count, int(count * share)))
    cutoff = priorities.where(positive, 0).topk(most, sorted=False).values.amin(1, keepdim=True)
    priority = (priorities + 1).where(
        positive & (priorities >= cutoff), priorities.where(negative, -1)
    )
    priority, places = priority.topk(count, sorted=False)
    return Sampled(places, priority >= 1, priority >= 0)


def _centred(boxes: Tensor) -> tuple[Tensor, Tensor]:
    size = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + size / 2, size


def _match_few(labelled: Tensor, candidates: Tensor) -> Match:
    overlaps = _overlaps(labelled, candidates)
    closest = overlaps.amax(2, keepdim=True).clamp(min=1e-12)
    overlap, slot = overlaps.max(1)
    return Match(overlap, slot, (overlaps >= closest).any(1))


def _overlaps(labelled: Tensor, candidates: Tensor) -> Tensor:
    """IoU by image, labelled box and candidate. An empty slot has no area, and so overlaps none."""
    left, top, right, bottom = labelled[:, :, None].unbind(-1)
    x1, y1, x2, y2 = candidates.movedim(-1, 0).contiguous()[:, :, None]
    shared = right.minimum(x2).sub_(left.maximum(x1)).clamp_(min=0)
    shared *= bottom.minimum(y2).sub_(top.maximum(y1)).clamp_(min=0)
    union = ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1)).sub_(shared)
    return shared.div_(union.clamp_(min=1e-12))


def _better(one: Match, other: Match) -> Match:
    slot = other.slot.where(other.overlap > one.overlap, one.slot)
    return Match(one.overlap.maximum(other.overlap), slot, one.is_closest | other.is_closest)
