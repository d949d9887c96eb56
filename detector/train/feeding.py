"""Getting micro-batches onto the device before it needs them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from blur.support.parallel import map_ahead
from detector.model.batch import Batch, Sample, collate


class Part(NamedTuple):
    batch: Batch
    share: float
    """Of its step's images."""
    is_last: bool


def feed(
    batches: Iterable[Sequence[Sample]], micro_batch: int, device: torch.device
) -> Iterator[Part]:
    is_gpu = device.type == "cuda"

    def cut(job: tuple[Sequence[Sample], int]) -> Part:
        whole, start = job
        samples = whole[start : start + micro_batch]
        is_last = start + micro_batch >= len(whole)
        return Part(collate(samples, pinned=is_gpu), len(samples) / len(whole), is_last)

    jobs = ((whole, start) for whole in batches for start in range(0, len(whole), micro_batch))
    return (
        _copied_on_a_side_stream(map_ahead(cut, jobs, threads=2), device)
        if is_gpu
        else map(cut, jobs)
    )


def _copied_on_a_side_stream(parts: Iterable[Part], device: torch.device) -> Iterator[Part]:
    """On a stream of their own, so that a copy overlaps the step before."""
    copying = torch.cuda.Stream()
    for part in parts:
        with torch.cuda.stream(copying):
            batch = part.batch.to(device)
        torch.cuda.current_stream().wait_stream(copying)
        for tensor in batch:
            tensor.record_stream(torch.cuda.current_stream())
        yield part._replace(batch=batch)
