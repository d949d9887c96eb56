"""`pooling.pool` in Triton. Its backward pass writes each cell once, and so is repeatable."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from detector.model import pooling
from detector.recipe import POOLED_SIZE

BINS, TAPS, TILE = tl.constexpr(POOLED_SIZE), tl.constexpr(pooling.TAPS), tl.constexpr(8)
_CHANNELS_AT_ONCE = 128


class Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, layout: Any, *taps: Tensor) -> Tensor:
        ctx.save_for_backward(layout.levels, *taps)
        ctx.shape, ctx.finest = table.shape, layout.shapes[0]
        (images, count, *_), channels = taps[0].shape, table.shape[1]
        pooled = table.new_empty((images, count, POOLED_SIZE**2 * channels))
        grid = images * count * POOLED_SIZE, triton.cdiv(channels, _CHANNELS_AT_ONCE)
        gather[grid](table, pooled, *taps, channels, _CHANNELS_AT_ONCE)
        return pooled

    @staticmethod
    def backward(ctx: Any, pooled: Tensor) -> tuple[Tensor | None, ...]:
        levels, *taps = ctx.saved_tensors
        table, (images, count, *_) = pooled.new_empty(ctx.shape), pooled.shape
        reach = torch.stack([end for cells in taps[::2] for end in cells.flatten(2).aminmax(dim=2)])
        down, across = (triton.cdiv(side, TILE.value) for side in ctx.finest)
        blocks = triton.cdiv(table.shape[1], _CHANNELS_AT_ONCE)
        sizes = count, triton.next_power_of_2(count), table.shape[1], _CHANNELS_AT_ONCE
        spread[down * across * blocks, images, len(levels)](
            table, pooled.contiguous(), *taps, reach, levels, *sizes
        )
        return table, None, None, None, None, None


@triton.jit
def gather(table, pooled, ys, y_weights, xs, x_weights, C: tl.constexpr, BLOCK: tl.constexpr):
    """One row of one region's bins."""
    row, bins = tl.program_id(0).to(tl.int64), tl.arange(0, 8)[:, None]
    channels = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    wanted, across = (bins < BINS) & (channels < C), (row // BINS * BINS + bins) * TAPS
    total = tl.zeros([8, BLOCK], tl.float32)
    for j in tl.static_range(TAPS):
        x = tl.load(xs + across + j, bins < BINS, 0).to(tl.int64)
        x_weight = tl.load(x_weights + across + j, bins < BINS, 0.0)
        for i in tl.static_range(TAPS):
            cells = tl.load(table + (tl.load(ys + row * TAPS + i) + x) * C + channels, wanted, 0.0)
            total += cells * (tl.load(y_weights + row * TAPS + i) * x_weight)
    tl.store(pooled + (row * BINS + bins) * C + channels, total, wanted)


@triton.jit
def _shares(taps, weights, bins, cells):
    """Along one axis: how much each of the `bins` reads of each of the `cells`."""
    shares = tl.zeros([TILE, 64], tl.float32)
    for tap in tl.static_range(TAPS):
        is_read = cells[:, None] == tl.load(taps + bins * TAPS + tap)[None, :]
        shares += tl.where(is_read, tl.load(weights + bins * TAPS + tap)[None, :], 0.0)
    return shares


@triton.jit
def spread(
    table,
    pooled,
    ys,
    y_weights,
    xs,
    x_weights,
    reach,
    levels,
    count,
    REGIONS: tl.constexpr,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """The gradient of one tile of cells: a matrix product for each region that reads it."""
    image, images = tl.program_id(1), tl.num_programs(1)
    level = levels + 4 * (tl.num_programs(2) - 1 - tl.program_id(2))  # the busiest go first
    height, width = tl.load(level + 1), tl.load(level + 2)
    tile, block = tl.program_id(0) // tl.cdiv(C, BLOCK), tl.program_id(0) % tl.cdiv(C, BLOCK)
    top, left = tile // tl.cdiv(width, TILE) * TILE, tile % tl.cdiv(width, TILE) * TILE
    if top >= height:
        return
    start = tl.load(level) * images + image * height * width
    rows, columns = start + (top + tl.arange(0, TILE)) * width, left + tl.arange(0, TILE)

    regions, end = image * count + tl.arange(0, REGIONS), (image + 1) * count
    extents, each, reads = reach + regions, images * count, regions < end
    reads &= tl.load(extents, reads, 0) < start + tl.minimum(top + TILE, height) * width
    reads &= tl.load(extents + each, reads, 0) >= start + top * width
    reads &= tl.load(extents + 2 * each, reads, 0) < left + TILE
    reads &= tl.load(extents + 3 * each, reads, 0) >= left

    places, channels = tl.arange(0, 64), block * BLOCK + tl.arange(0, BLOCK)[None, :]
    bins, is_bin = places % (BINS * BINS), (places < BINS * BINS)[:, None] & (channels < C)
    total = tl.zeros([TILE * TILE, BLOCK], tl.float32)
    region = tl.min(tl.where(reads, regions, end))
    while region < end:
        first = region.to(tl.int64) * BINS
        given = tl.load(pooled + (first * BINS + places[:, None]) * C + channels, is_bin, 0.0)
        down = _shares(ys, y_weights, first + bins // BINS, rows)
        across = _shares(xs, x_weights, first + bins % BINS, columns)
        shares = tl.reshape(down[:, None, :] * across[None, :, :], [TILE * TILE, 64])
        total = tl.dot(shares.to(given.dtype), given, total, input_precision="ieee")
        region = tl.min(tl.where(reads & (regions > region), regions, end))

    y, x = (top + places // TILE)[:, None], (left + places % TILE)[:, None]
    cells = (start + y * width + x).to(tl.int64)
    tl.store(table + cells * C + channels, total, (y < height) & (x < width) & (channels < C))
