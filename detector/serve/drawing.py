"""Pictures of frames, with detections drawn on them."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from blur.images import Pixels
from detector.detection import Detection

# Mostly Okabe and Ito's colours, and all light enough to carry black text.
_COLOURS = ("#56b4e9", "#e69f00", "#2fd0a2", "#f0e442", "#cc79a7", "#ff7f3f")


def draw(pixels: Pixels, detections: Sequence[Detection], classes: Sequence[str]) -> bytes:
    """A JPEG with none of the original's metadata."""
    picture = Image.fromarray(pixels[..., ::-1])
    pen = ImageDraw.Draw(picture)
    line = max(2, round(max(picture.size) ** 0.5 / 7))
    font = ImageFont.load_default(6 * line)
    for name, score, (x, y, width, height) in reversed(detections):
        colour = _COLOURS[classes.index(name) % len(_COLOURS)]
        pen.rectangle((x, y, x + width, y + height), outline=colour, width=line)
        label, corner = f"{name:.40} {score:.2f}", (x + line, y + line)
        pen.rectangle(pen.textbbox(corner, label, font), fill=colour)
        pen.text(corner, label, "black", font)
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
