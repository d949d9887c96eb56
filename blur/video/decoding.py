"""Decoding only what the wanted frames depend on, or where that cannot be done, everything."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeAlias, cast

import av
from av.container import InputContainer

from blur.images import UnreadableImage
from blur.video.sampling import Place, Sampler

Decoded = tuple[Place, av.VideoFrame]
Packet: TypeAlias = "av.Packet[av.VideoStream]"
IsWanted = Callable[[int], bool]
# No codec shows a frame more than 16 places from where it is stored.
_LOOK_AHEAD = 32
# Packets held back in case that no frame of theirs is wanted. It bounds the memory.
_LONGEST_BACKLOG = 600
_SLACK_FRAMES, _MOST_DAMAGED_SHARE = 2.5, 0.05


class NeedsEveryFrame(Exception):
    """The packets do not tell which frames they hold, or one of those is damaged."""


class Source:
    def __init__(
        self, container: InputContainer, stream: av.VideoStream, on_packet: Callable[[], object]
    ) -> None:
        self.container, self.stream, self._on_packet = container, stream, on_packet
        self.codec = stream.codec_context
        self.codec.thread_type = "AUTO"
        is_bare = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
        self.has_stamps = not is_bare and container.format.name != "jpeg_pipe"
        # A bare stream has only its codec's rate, and MJPEG has none. FFmpeg would guess 25.
        own_rate = None if self.codec.name == "mjpeg" else self.codec.framerate
        self.rate = float((stream.guessed_rate if self.has_stamps else own_rate) or 0) or None
        self.damaged, self._packets = 0, 0
        self._ends = {"video": 0.0, "audio": 0.0}

    def packets(self) -> Iterator[Packet]:
        try:
            for packet in self.container.demux(self.stream, *self.container.streams.audio):
                if packet.pts is not None and packet.size:
                    kind, end = packet.stream.type, packet.pts + (packet.duration or 0)
                    self._ends[kind] = max(self._ends[kind], float(end * packet.time_base))
                if packet.size and packet.stream is self.stream:
                    self._packets += 1
                    self._on_packet()
                    yield cast(Packet, packet)
        except av.InvalidDataError:
            self.damaged += 1  # what follows is lost, which its length then shows

    def seconds_of(self, pts: int | None) -> float | None:
        base = self.stream.time_base
        return float(pts * base) if self.has_stamps and pts is not None and base else None

    def refuse_if_incomplete(self) -> None:
        declared, reached = self._lengths()
        if reached < declared - _SLACK_FRAMES / (self.rate or 1):
            raise UnreadableImage(f"the video ends after {reached:,.1f} of its {declared:,.1f} s")
        if self.damaged > max(1, _MOST_DAMAGED_SHARE * self._packets):
            raise UnreadableImage(f"{self.damaged:,} of its {self._packets:,} frames are damaged")

    def _lengths(self) -> tuple[float, float]:
        """As declared, and as read. A transport stream and a bare one declare none."""
        stream, kind = self.stream, self.container.format.name.partition(",")[0]
        if kind == "avi":  # whose duration FFmpeg scales to the bytes that are there
            return self.seconds_of(stream.frames) or 0, self._ends["video"]
        if kind == "mov":
            return self.seconds_of(stream.duration) or 0, self._ends["video"]
        if kind in ("matroska", "flv") and len(self.container.streams) <= 1 + len(
            self.container.streams.audio
        ):
            return (self.container.duration or 0) / av.time_base, max(self._ends.values())
        return 0, 0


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
    if not source.has_stamps or (
        source.container.format.name == "avi" and source.codec.has_b_frames
    ):
        raise NeedsEveryFrame
    wanted: dict[int, Place] = {}

    def decode(packets: Iterable["Packet | None"]) -> Iterator[Decoded]:
        for packet in packets:
            source.codec.skip_frame = "DEFAULT" if not packet or packet.pts in wanted else "NONREF"
            try:
                frames = source.codec.decode(packet)
            except av.FFmpegError as error:
                raise NeedsEveryFrame from error
            for frame in (frame for frame in frames if frame.pts in wanted):
                if frame.pts != next(iter(wanted)):  # one was lost, or they come in another order
                    raise NeedsEveryFrame
                yield wanted.pop(frame.pts), frame

    backlog: list[Packet] = []
    for packet, coming in _looking_ahead(source, sampler, is_wanted, wanted):
        # In an open group of pictures, frames just before a keyframe are stored after it.
        if (
            packet.is_keyframe
            and backlog
            and not any(p.pts in wanted and p.pts < (packet.pts or 0) for p in coming)
        ):
            yield from decode([None])
            source.codec.flush_buffers()
            backlog = []
        backlog.append(packet)
        if packet.pts in wanted or len(backlog) > _LONGEST_BACKLOG:
            yield from decode(backlog)
            backlog = []
    yield from decode([None])
    if wanted:
        raise NeedsEveryFrame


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
