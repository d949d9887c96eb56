"""The forms in which a frame may be given."""

import os
from contextlib import suppress
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image as PillowImage

from blur.images import Pixels, UnreadableImage, decode, from_pillow, read_bytes

Image = str | os.PathLike[str] | bytes | PillowImage | NDArray[Any]
Channels = Literal["rgb", "bgr"]
_TO_BGR = {
    ("rgb", 3): cv2.COLOR_RGB2BGR,
    ("rgb", 4): cv2.COLOR_RGBA2BGR,
    ("bgr", 4): cv2.COLOR_BGRA2BGR,
    ("rgb", 1): cv2.COLOR_GRAY2BGR,
    ("bgr", 1): cv2.COLOR_GRAY2BGR,
}


def detached(image: Image) -> Image:
    """We read ahead, and meanwhile a camera's loop may fill its buffer anew or close its file."""
    if isinstance(image, PillowImage | np.ndarray):
        with suppress(OSError, ValueError):  # a damaged one fails again, and is reported then
            return image.copy()
    return image


def pixels_of(image: Image, channels: Channels) -> Pixels:
    """`channels` is the order of an array's."""
    if isinstance(image, str | os.PathLike):
        return decode(read_bytes(image)).pixels
    if isinstance(image, bytes | bytearray | memoryview):
        return decode(bytes(image)).pixels
    if isinstance(image, PillowImage):
        return from_pillow(image).pixels
    if not isinstance(image, np.ndarray):
        wanted = "a path, a file's bytes, a PIL image or a NumPy array"
        raise UnreadableImage(f"it is a {type(image).__name__}, and not {wanted}")
    depth = image.shape[2] if image.ndim == 3 else 1 if image.ndim == 2 else 0
    if image.dtype != np.uint8 or depth not in (1, 3, 4) or not image.size:
        raise UnreadableImage(
            f"it is {image.dtype} of shape {image.shape}, and not uint8 of (height, width, 3)"
        )
    if (conversion := _TO_BGR.get((channels, depth))) is None:
        return np.ascontiguousarray(image)
    return np.asarray(cv2.cvtColor(image, conversion), np.uint8)
