"""Pictures of frames, with detections drawn on them."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from blur.images import Pixels, resize
from detector.model.detection import Detection

# Mostly Okabe and Ito's colours, and all light enough to carry black text.
_COLOURS = ("#56b4e9", "#e69f00", "#2fd0a2", "#f0e442", "#cc79a7", "#ff7f3f")


def draw(
    pixels: Pixels,
    detections: Sequence[Detection] = (),
    classes: Sequence[str] = (),
    *,
    longest_side: int | None = None,
) -> bytes:
    """A JPEG with none of the original's metadata."""
    scale = min(1.0, longest_side / max(pixels.shape[:2])) if longest_side else 1.0
    picture = Image.fromarray(resize(pixels, scale)[..., ::-1])
    pen = ImageDraw.Draw(picture)
    line = max(2, round(max(picture.size) ** 0.5 / 7))
    font = ImageFont.load_default(6 * line)
    for name, score, bbox in reversed(detections):
        x, y, width, height = (value * scale for value in bbox)
        colour = _COLOURS[classes.index(name) % len(_COLOURS)]
        pen.rectangle((x, y, x + width, y + height), outline=colour, width=line)
        label, corner = f"{name:.40} {score:.2f}", (x + line, y + line)
        pen.rectangle(pen.textbbox(corner, label, font), fill=colour)
        pen.text(corner, label, "black", font)
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
