"""HTML pages that are one file, work offline and run no script."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blur.support.console import printable
from blur.support.errors import InputError
from blur.support.files import write_bytes
from blur.support.ledger import begins_with

if TYPE_CHECKING:
    from blur.images import Pixels

_SHEET_SIGNATURE = b"<!-- a blursweep contact sheet -->\n"


def render(package: str, template: str, **values: Any) -> str:
    """A template of `package`, which may extend `base.html.jinja`. Users' text stays text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __name__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(f"{template}.html.jinja").render(values)
    return "\n".join(map(printable, page.split("\n")))


def picture_uri(pixels: "Pixels", longest_side: int | None = None) -> str:
    """As a JPEG with none of the original's metadata."""
    import cv2

    from blur.images import resize

    if longest_side and max(pixels.shape[:2]) > longest_side:
        pixels = resize(pixels, longest_side / max(pixels.shape[:2]))
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()


def claim_sheet(path: Path) -> None:
    if path.exists() and not begins_with(path, _SHEET_SIGNATURE):
        raise InputError(f"{path} is not a contact sheet, and is never replaced. Give a new name.")


def save_sheet(path: Path, html: str) -> None:
    claim_sheet(path)
    write_bytes(path, _SHEET_SIGNATURE + html.encode())
