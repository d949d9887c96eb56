"""Decoding several groups of pictures at once. Within one, each frame waits for the one before."""

from collections import deque
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import av

from blur.support.parallel import usable_cores
from blur.video.source import Packet, Source

# Decoded ahead of the reader. It is 32 frames of 1080p, and 2 of 8K.
_PIXELS_AHEAD, _MOST_FRAMES_AHEAD = 1 << 26, 32
_MOST_DECODERS, _AHEAD_FOR_EACH = 4, 4


class _Decoder:
    """On a thread of its own. A packet of None drains it, ready for any keyframe."""

    def __init__(self, source: Source, wanted: Container[int | None]) -> None:
        self._codec, self._wanted = source.reopen().codec_context, wanted
        self._codec.thread_type = "AUTO"
        self._first, self._is_closed = source.first_packet, False
        self._thread = ThreadPoolExecutor(1)

    def submit(self, packets: Sequence["Packet | None"]) -> Future[list[av.VideoFrame]]:
        return self._thread.submit(self._decode, packets)

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown(cancel_futures=True)

    def _decode(self, packets: Sequence["Packet | None"]) -> list[av.VideoFrame]:
        first, self._first = self._first, None
        if first is not None and first is not packets[0]:
            # Only that one names the encoder, whose known faults the decoder must allow for.
            with suppress(av.InvalidDataError):
                self._codec.decode(first)
                self._codec.decode(None)
            self._codec.flush_buffers()
        frames: list[av.VideoFrame] = []
        for packet in (packet for packet in packets if not self._is_closed):
            is_needed = packet is None or packet.pts in self._wanted
            self._codec.skip_frame = "DEFAULT" if is_needed else "NONREF"
            frames += (frame for frame in self._codec.decode(packet) if frame.pts in self._wanted)
            if packet is None:
                self._codec.flush_buffers()
        return frames


class Decoders(ExitStack):
    """They take turns at the groups, and give the frames with `wanted` stamps in order."""

    def __init__(self, source: Source, wanted: Container[int | None]) -> None:
        super().__init__()
        self._source, self._wanted = source, wanted
        pixels = source.stream.width * source.stream.height or _PIXELS_AHEAD
        self._ahead = min(_MOST_FRAMES_AHEAD, _PIXELS_AHEAD // pixels)
        self._most = min(_MOST_DECODERS, usable_cores(), self._ahead // _AHEAD_FOR_EACH) or 1
        self._resting = deque[_Decoder]()
        self._current: _Decoder | None = None
        self._pending = deque[Future[list[av.VideoFrame]]]()

    def decode(self, packets: Sequence[Packet]) -> Iterator[av.VideoFrame]:
        """Go on with this group, and give such frames as must be taken to make room."""
        self._current = self._current or self._next_decoder()
        self._pending.append(self._current.submit(packets))
        while len(self._pending) > self._ahead:
            yield from self._pending.popleft().result()

    def end_group(self) -> None:
        if self._current:
            self._pending.append(self._current.submit([None]))
            self._resting.append(self._current)
            self._current = None

    def remaining(self) -> Iterator[av.VideoFrame]:
        self.end_group()
        while self._pending:
            yield from self._pending.popleft().result()

    def _next_decoder(self) -> _Decoder:
        if len(self._resting) == self._most:
            return self._resting.popleft()
        self.callback((decoder := _Decoder(self._source, self._wanted)).close)
        return decoder
