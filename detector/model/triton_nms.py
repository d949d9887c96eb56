"""Exact NMS in two Triton kernels: all overlaps as bits, and then one walk down each row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# The count changes with each batch of detections, and compiling anew would take seconds.
_SIZES, _LEAST_WORDS = ["count", "words"], 128


def run(boxes: Tensor, usable: Tensor, threshold: float) -> Tensor:
    rows, count = usable.shape
    words = triton.cdiv(count, 32)
    overlaps = torch.empty((rows, count, words), dtype=torch.int32, device=boxes.device)
    left = usable.to(torch.int32).contiguous()
    mark_overlaps[words, words, rows](boxes.contiguous(), overlaps, count, words, threshold)
    room = max(_LEAST_WORDS, triton.next_power_of_2(words))
    walk[(rows,)](overlaps, left, count, words, WORDS=room, num_warps=1)
    return left.bool()


@triton.jit
def _corners(boxes, places, count):
    at, inside = boxes + 4 * places, places < count
    return (
        tl.load(at, inside, 0.0),
        tl.load(at + 1, inside, 0.0),
        tl.load(at + 2, inside, 0.0),
        tl.load(at + 3, inside, 0.0),
    )


@triton.jit(do_not_specialize=_SIZES)
def mark_overlaps(boxes, overlaps, count, words, threshold):
    """For 32 boxes, one word each: which of 32 others come later and overlap it too much."""
    word, before = tl.program_id(1), tl.program_id(2).to(tl.int64) * count
    if word < tl.program_id(0):
        return
    bits = tl.arange(0, 32)
    ours, theirs = 32 * tl.program_id(0) + bits, 32 * word + bits
    left, top, right, bottom = _corners(boxes + 4 * before, ours[:, None], count)
    x1, y1, x2, y2 = _corners(boxes + 4 * before, theirs[None, :], count)
    shared = tl.maximum(tl.minimum(right, x2) - tl.maximum(left, x1), 0.0)
    shared *= tl.maximum(tl.minimum(bottom, y2) - tl.maximum(top, y1), 0.0)
    union = (right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared
    is_rival = (shared > threshold * union) & (theirs[None, :] > ours[:, None])
    packed = tl.sum(is_rival.to(tl.int32) << bits[None, :], axis=1)
    tl.store(overlaps + (before + ours) * words + word, packed, ours < count)


@triton.jit(do_not_specialize=_SIZES)
def walk(overlaps, left, count, words, WORDS: tl.constexpr):
    """Each box that is still there strikes out its rivals, a word of boxes at a time."""
    before, columns = tl.program_id(0).to(tl.int64) * count, tl.arange(0, WORDS)
    struck, bits = tl.zeros([WORDS], tl.int32), tl.arange(0, 32)
    for word in range(words):
        flags, inside = left + before + 32 * word + bits, 32 * word + bits < count
        gone = tl.sum(tl.where(columns == word, struck, 0))
        gone |= tl.sum((1 - tl.load(flags, inside, 0)) << bits)
        for bit in tl.static_range(32):
            row = overlaps + (before + tl.minimum(32 * word + bit, count - 1)) * words
            stays = (~gone >> bit) & 1
            gone |= tl.load(row + word) * stays
            struck |= tl.load(row + columns, (columns > word) & (columns < words), 0) * stays
        tl.store(flags, (~gone >> bits) & 1, inside)
