"""Small synthetic videos, in which each frame is as bright as its number."""

from fractions import Fraction

import av
import numpy as np

_CODECS = {".avi": "mjpeg", ".mjpeg": "mjpeg", ".mpg": "mpeg2video"}


def numbered_frames(count):
    return (np.full((48, 64, 3), 4 * number % 256, np.uint8) for number in range(count))


def write_video(path, frames, rate=10, *, stamps=None, tags=(), **codec_options):
    """`frames` is a count, or BGR arrays. `stamps` gives each one's time, in frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = list(numbered_frames(frames) if isinstance(frames, int) else frames)
    rate, codec = Fraction(rate).limit_denominator(1001), _CODECS.get(path.suffix, "libx264")
    with av.open(path, "w") as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate, options=codec_options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "bgr24")
            frame.pts, frame.time_base = stamp, 1 / rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
