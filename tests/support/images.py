import io

import numpy as np
from PIL import ExifTags, Image

# What undoes each EXIF orientation.
_TO_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def noise(seed, width=64, height=48):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def stored_as(pixels, orientation):
    image = Image.fromarray(pixels)
    return image.transpose(_TO_STORED[orientation]) if orientation > 1 else image


def encode(pixels, kind="JPEG", *, mode="RGB", orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    buffer = io.BytesIO()
    stored_as(pixels, orientation).convert(mode).save(buffer, kind, exif=exif)
    return buffer.getvalue()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path
