"""The one function that decodes images."""

import io
import os
import struct
import warnings
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from blur.support.errors import InputError
from blur.support.files import digest_of
from blur.times import time_in

Pixels = NDArray[np.uint8]

MAX_PIXELS = 160_000_000
MAX_FILE_BYTES = 1 << 30
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF")
# OpenCV does not turn an AVIF upright.
_LEFT_TO_PILLOW = ("AVIF", "GIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*")
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1")
# For each EXIF orientation: whether rows become columns, and then OpenCV's code for the flip.
_TURNS = {2: (0, 1), 3: (0, -1), 4: (0, 0), 5: (1, None), 6: (1, 1), 7: (1, -1), 8: (1, 0)}
_TOO_DEEP = "it has {}-bit values, whose range is not known. Save it with 8 or 16 bits"
_BAD_EXIF = (SyntaxError, ValueError, OSError, struct.error)
_JPEG_END = b"\xff\xd9"

# We report bad files by name, and set our own limit on pixels.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(InputError):
    """A file that gives no trustworthy pixels. The message is the cause alone."""


class Decoded(NamedTuple):
    pixels: Pixels
    """8-bit BGR, upright, at the stored size."""
    orientation: int
    """The EXIF orientation that was applied; 1 is none."""
    exif: bytes

    @property
    def taken(self) -> datetime | None:
        with suppress(*_BAD_EXIF):
            (tags := Image.Exif()).load(self.exif)
            return time_in(str(tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)))
        return None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise UnreadableImage("the file is over the limit of 1 GiB")
        if not os.path.isfile(path):
            raise UnreadableImage("not a regular file")
        return Path(path).read_bytes()
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def read_unchanged(path: str | Path, digest: str) -> bytes:
    """The very bytes that were measured."""
    data = read_bytes(path)
    if digest_of(data) != digest:
        raise UnreadableImage("it has changed since it was scored")
    return data


def decode(data: bytes) -> Decoded:
    """Decode a file's bytes for scoring, training and prediction alike."""
    with _header_of(data) as header:
        if header.format in _LEFT_TO_PILLOW:
            if getattr(header, "is_animated", False):
                raise UnreadableImage("it is an animation. Save it as a video, or as frames")
            return from_pillow(header)
    pixels, exif = _imdecode(data)
    if pixels is None or _was_filled_with_grey(data, pixels):
        raise UnreadableImage("the image is cut off or damaged")
    if header.format in ("PNG", "TIFF") and pixels.max() < 64:
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        _refuse_if_narrow(cv2.imdecode(np.frombuffer(data, np.uint8), flags))
    if header.format == "TIFF":  # which its decoder turns, whatever it is told
        return Decoded(pixels, _orientation_in(data), data)
    return _upright(pixels, exif)


def from_pillow(image: Image.Image) -> Decoded:
    """As `decode` would read the file that it came from."""
    if image.mode in ("I", "F"):
        raise UnreadableImage(_TOO_DEEP.format(32))
    try:
        is_16_bit = image.mode.startswith("I;16")
        values = np.asarray(image if is_16_bit else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        raise UnreadableImage("the image is cut off or damaged") from error
    _refuse_if_narrow(values)
    rgb = np.dstack([(values >> 8).astype(np.uint8)] * 3) if is_16_bit else values
    pixels = cast(Pixels, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    return _upright(pixels, image.info.get("exif", b""))


def resize(pixels: Pixels, scale: float) -> Pixels:
    """Scale by area when shrinking, so that fine detail does not alias."""
    height, width = pixels.shape[:2]
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cast(Pixels, cv2.resize(pixels, size, interpolation=method))


def mean_grey(pixels: Pixels) -> float:
    """From 0 to 255, as OpenCV weighs the colours."""
    blue, green, red, _ = cv2.mean(pixels)
    return round(0.114 * blue + 0.587 * green + 0.299 * red, 4)


def _header_of(data: bytes) -> Image.Image:
    too_large = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
    if data.startswith(_TIFF_STARTS):
        bits = _tag_in(data, ExifTags.Base.BitsPerSample)
        if (bits := bits[0] if isinstance(bits, tuple) else bits) in (32, 64):
            raise UnreadableImage(_TOO_DEEP.format(bits))
    try:
        header = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise UnreadableImage(too_large) from error
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        if data[4:12].startswith(_HEIC_BRANDS):
            raise UnreadableImage("HEIC is not read. Convert it to JPEG") from error
        cause = "not a JPEG, PNG, BMP, TIFF, WebP, AVIF or GIF image, or damaged"
        raise UnreadableImage(cause) from error
    if header.width * header.height > MAX_PIXELS:
        raise UnreadableImage(too_large)
    return header


def _imdecode(data: bytes) -> tuple[Pixels | None, bytes]:
    """The pixels as they are stored, and the EXIF block, wherever in the file it lies."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels, kinds, blocks = cv2.imdecodeWithMetadata(np.frombuffer(data, np.uint8), flags=flags)
    except cv2.error:
        return None, b""
    exif = dict(zip(kinds, blocks, strict=False)).get(cv2.IMAGE_METADATA_EXIF)
    return cast(Pixels | None, pixels), b"" if exif is None else exif.tobytes()


def _tag_in(exif: bytes, tag: int) -> Any:
    with suppress(*_BAD_EXIF):
        (tags := Image.Exif()).load(exif)
        return tags.get(tag)
    return None


def _orientation_in(exif: bytes) -> int:
    """XMP's is not read: browsers, and so labelling tools, pay it no heed."""
    orientation = _tag_in(exif, ExifTags.Base.Orientation) if exif else 1
    return int(orientation) if orientation in _TURNS else 1


def _upright(pixels: Pixels, exif: bytes) -> Decoded:
    transposes, flip = _TURNS.get(orientation := _orientation_in(exif), (0, None))
    turned = cv2.transpose(pixels) if transposes else pixels
    flipped = turned if flip is None else cv2.flip(turned, flip)
    return Decoded(cast(Pixels, flipped), orientation, exif)


def _refuse_if_narrow(values: NDArray[Any] | None) -> None:
    """Nothing in the file says whether it holds 10, 12 or 14 bits, or a dark scene."""
    if values is not None and values.dtype.itemsize == 2 and 0 < (most := values.max()) < 1 << 14:
        raise UnreadableImage(
            f"it is a 16-bit image whose values end at {most:,}, and would be nearly black. "
            "Stretch the camera's range to 65,535, or save it with 8 bits"
        )


def _was_filled_with_grey(data: bytes, pixels: Pixels) -> bool:
    """Whether this is a JPEG that was cut off and then closed, which libjpeg pads with grey."""
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if not data.endswith(_JPEG_END) or not (corners == 128).all(axis=1).any():
        return False
    # The grey may be real. If it is, the decoder wants no more data, and more changes nothing.
    longer, _ = _imdecode(data[:-2] + bytes(range(1, 255)) + _JPEG_END)
    return longer is None or not np.array_equal(longer, pixels)
