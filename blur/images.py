"""The one function that decodes images."""

import io
import os
import warnings
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from blur.support.errors import InputError
from blur.support.files import digest_of

Pixels = NDArray[np.uint8]

MAX_PIXELS = 160_000_000
MAX_FILE_BYTES = 1 << 30
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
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


def read_bytes(path: str | Path) -> bytes:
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
    orientation = _check_header(data)
    pixels = _imdecode(data)
    if pixels is None or _was_filled_with_grey(data, pixels):
        raise UnreadableImage("the image is cut off or damaged")
    return Decoded(pixels, orientation)


def resize(pixels: Pixels, scale: float) -> Pixels:
    """Scale by area when shrinking, so that fine detail does not alias."""
    height, width = pixels.shape[:2]
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cast(Pixels, cv2.resize(pixels, size, interpolation=method))


def _check_header(data: bytes) -> int:
    too_large = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as header:
            pixels = header.width * header.height
            # The base class reads the header alone, where PNG's own method decodes the image.
            orientation = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
    except Image.DecompressionBombError as error:
        raise UnreadableImage(too_large) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UnreadableImage("not a JPEG, PNG, BMP, TIFF or WebP image, or damaged") from error
    if pixels > MAX_PIXELS:
        raise UnreadableImage(too_large)
    return int(orientation) if orientation in range(1, 9) else 1


def _imdecode(data: bytes) -> Pixels | None:
    try:
        return cast(Pixels | None, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))
    except cv2.error:
        return None


def _was_filled_with_grey(data: bytes, pixels: Pixels) -> bool:
    """Whether this is a JPEG that was cut off and then closed, which libjpeg pads with grey."""
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if not data.endswith(_JPEG_END) or not (corners == 128).all(axis=1).any():
        return False
    # The grey may be real. If it is, the decoder wants no more data, and more changes nothing.
    longer = _imdecode(data[:-2] + bytes(range(1, 255)) + _JPEG_END)
    return longer is None or not np.array_equal(longer, pixels)
