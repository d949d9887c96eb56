"""Decoding only what the wanted frames depend on, or where that cannot be done, everything."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import cast

import av
from av.container import InputContainer

from blur.video.decoders import Decoders
from blur.video.sampling import Place, Sampler
from blur.video.source import Packet, Source

Decoded = tuple[Place, av.VideoFrame]
IsWanted = Callable[[int], bool]
# No codec shows a frame more than 16 places from where it is stored.
_LOOK_AHEAD = 32
# Packets held back in case that no frame of theirs is wanted. It bounds the memory.
_LONGEST_BACKLOG = 600


class NeedsEveryFrame(Exception):
    """The packets do not tell which frames they hold, or one of those is damaged."""


def decode_every_frame(source: Source, sampler: Sampler, is_wanted: IsWanted) -> Iterator[Decoded]:
    source.codec.thread_type = "SLICE"  # or one bad packet would take its neighbours with it
    for packet in chain(source.packets(), [None]):
        try:
            frames = source.codec.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            source.damaged += 1
            sampler.skip_damaged()
            continue
        for frame in frames:
            if (place := sampler.place(source.seconds_of(frame.pts))) and is_wanted(place.number):
                yield place, frame


def decode_sparsely(source: Source, sampler: Sampler, is_wanted: IsWanted) -> Iterator[Decoded]:
    """From the last keyframe up to each wanted frame, less the frames that no other refers to."""
    wanted: dict[int, Place] = {}
    packets = _looking_ahead(source, sampler, is_wanted, wanted)
    try:
        if not _stamps_tell_the_order(source):
            raise NeedsEveryFrame
        with Decoders(source, wanted) as decoders:
            for frame in _wanted_frames(packets, wanted, decoders):
                due = next(iter(wanted), None)
                if due is None or frame.pts != due:  # one was lost, or they come in another order
                    raise NeedsEveryFrame
                yield wanted.pop(due), frame
    except av.FFmpegError as error:
        raise NeedsEveryFrame from error
    if wanted:
        raise NeedsEveryFrame


def _stamps_tell_the_order(source: Source) -> bool:
    """An AVI numbers frames as they are stored, and so does a file that was copied from one."""
    if not source.has_stamps or not source.codec.has_b_frames:
        return source.has_stamps
    if source.container.format.name == "avi":
        return False
    stream = source.reopen()
    first = islice(cast(InputContainer, stream.container).demux(stream), _LOOK_AHEAD // 2)
    packets = [packet for packet in first if packet.size]
    if not _rise(packet.pts for packet in packets):
        return True
    return _rise(frame.pts for packet in [*packets, None] for frame in stream.decode(packet))


def _rise(stamps: Iterable[int | None]) -> bool:
    return all(a < b for a, b in pairwise(stamp for stamp in stamps if stamp is not None))


def _wanted_frames(
    packets: Iterator[tuple[Packet, deque[Packet]]], wanted: dict[int, Place], decoders: Decoders
) -> Iterator[av.VideoFrame]:
    backlog: list[Packet] = []
    for packet, coming in packets:
        # In an open group of pictures, frames just before a keyframe are stored after it.
        if (
            packet.is_keyframe
            and backlog
            and not any(p.pts in wanted and p.pts < (packet.pts or 0) for p in coming)
        ):
            decoders.end_group()
            backlog = []
        backlog.append(packet)
        if packet.pts in wanted or len(backlog) > _LONGEST_BACKLOG:
            yield from decoders.decode(backlog)
            backlog = []
    yield from decoders.remaining()


def _looking_ahead(
    source: Source, sampler: Sampler, is_wanted: IsWanted, wanted: dict[int, Place]
) -> Iterator[tuple[Packet, deque[Packet]]]:
    """Each packet with those that follow it, once `wanted` holds all of them that are."""
    queue, stamps, last = deque[Packet](), list[int](), None

    def show_next() -> None:
        nonlocal last
        pts = heapq.heappop(stamps)
        if last is not None and pts <= last:  # as where two recordings are joined
            raise NeedsEveryFrame
        last = pts
        if (place := sampler.place(source.seconds_of(pts))) and is_wanted(place.number):
            wanted[pts] = place

    for packet in source.packets():
        if packet.pts is None:
            raise NeedsEveryFrame
        queue.append(packet)
        if not packet.is_discard:  # as what was trimmed off is
            heapq.heappush(stamps, packet.pts)
        if len(stamps) > _LOOK_AHEAD // 2:
            show_next()
        if len(queue) > 2 * _LOOK_AHEAD:
            yield queue.popleft(), queue
    while stamps:
        show_next()
    while queue:
        yield queue.popleft(), queue
