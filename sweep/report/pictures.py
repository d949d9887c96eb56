"""The frames that a page shows. Their number and size are bounded, whatever the dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blur.images import Pixels, UnreadableImage, decode, read_unchanged
from blur.pages import picture_uri
from blur.support.parallel import map_ahead
from detector.data.dataset import Frame, Split
from detector.data.readers.names import split_in_name, split_of_folder

_CROP_WIDTH, _CROP_HEIGHT = 640, 440


class Picture(NamedTuple):
    frame: Frame
    whole: str = ""
    """A data URI, or nothing if the file has gone or changed since it was scored."""
    crop: str = ""
    """A part of it at full resolution."""

    @property
    def named_split(self) -> Split | None:
        """The split that its path speaks of. It lies in another if the splits were drawn anew."""
        *folders, file = self.frame.name.split("/")
        return next(filter(None, map(split_of_folder, folders)), None) or split_in_name(file)


class PictureMaker:
    """Makes pictures of a dataset's frames, and keeps the cause of each that it cannot."""

    def __init__(self, root: Path) -> None:
        self._root, self.unreadable = root, list[str]()

    def pictures(self, frames: Sequence[Frame], size: int, *, crops: bool) -> list[Picture]:
        def one(frame: Frame) -> Picture:
            try:
                pixels = decode(read_unchanged(self._root / frame.name, frame.digest)).pixels
            except UnreadableImage as error:
                self.unreadable.append(f"{self._root / frame.name}: {error}")
                return Picture(frame)
            crop = picture_uri(_crop(pixels, frame)) if crops else ""
            return Picture(frame, picture_uri(pixels, size), crop)

        return list(map_ahead(one, frames))


def _crop(pixels: Pixels, frame: Frame) -> Pixels:
    """Around the largest labelled thing, since that is where blur matters."""
    x, y = frame.width / 2, frame.height / 2
    if box := max(frame.objects, key=lambda box: box.width * box.height, default=None):
        x, y = box.x + box.width / 2, box.y + box.height / 2
    left = int(np.clip(x - _CROP_WIDTH / 2, 0, max(0, frame.width - _CROP_WIDTH)))
    top = int(np.clip(y - _CROP_HEIGHT / 2, 0, max(0, frame.height - _CROP_HEIGHT)))
    return pixels[top : top + _CROP_HEIGHT, left : left + _CROP_WIDTH]
