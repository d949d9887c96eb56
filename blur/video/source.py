"""A video file's packets, and whether they are all there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

import av
from av.container import InputContainer

from blur.images import MAX_PIXELS, UnreadableImage

Packet: TypeAlias = "av.Packet[av.VideoStream]"
UNKNOWN = "the video is damaged, or its codec is not known. Save it as H.264"
# Others, such as playlists, could make FFmpeg open further files or addresses.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,dhav,h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe"
)
_SLACK_FRAMES, _MOST_DAMAGED_SHARE = 2.5, 0.05


@contextmanager
def open_source(path: Path, on_progress: Callable[[float], object]) -> Iterator["Source"]:
    if not path.is_file():
        raise UnreadableImage("not a regular file")
    try:
        with ExitStack() as opened:
            yield Source(path, opened, on_progress)
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise UnreadableImage(UNKNOWN) from error
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


class Source:
    def __init__(
        self, path: Path, opened: ExitStack, on_progress: Callable[[float], object]
    ) -> None:
        self._path, self._opened = path, opened
        file, size = opened.enter_context(path.open("rb")), path.stat().st_size
        self._on_packet = lambda: on_progress(file.tell() / size)
        self.container = container = self._open(file)
        self.stream = stream = _video_of(container)
        self.codec = stream.codec_context
        self.first_packet: Packet | None = None
        is_bare = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
        self.has_stamps = not is_bare and container.format.name != "jpeg_pipe"
        # A bare stream has only its codec's rate, and MJPEG has none. FFmpeg would guess 25.
        own_rate = None if self.codec.name == "mjpeg" else self.codec.framerate
        self.rate = float((stream.guessed_rate if self.has_stamps else own_rate) or 0) or None
        self.damaged, self._packets = 0, 0
        self._ends = {"video": 0.0, "audio": 0.0}

    def reopen(self) -> av.VideoStream:
        """With another decoder. PyAV sets one up wholly, rotation and all, only from a file."""
        return _video_of(self._open(self._opened.enter_context(self._path.open("rb"))))

    def _open(self, file: BinaryIO) -> InputContainer:
        options = {"format_whitelist": _FORMATS}
        container = av.open(file, "r", options=options, metadata_errors="replace")
        return self._opened.enter_context(container)

    def packets(self) -> Iterator[Packet]:
        try:
            for packet in self.container.demux(self.stream, *self.container.streams.audio):
                if packet.pts is not None and packet.size:
                    kind, end = packet.stream.type, packet.pts + (packet.duration or 0)
                    self._ends[kind] = max(self._ends[kind], float(end * packet.time_base))
                if packet.size and packet.stream is self.stream:
                    if not self._packets:
                        self.first_packet = cast(Packet, packet)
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


def _video_of(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or not stream.codec_context:
        raise UnreadableImage(UNKNOWN)
    if stream.width * stream.height > MAX_PIXELS:
        raise UnreadableImage(f"its frames are over {MAX_PIXELS // 10**6} megapixels")
    return stream
