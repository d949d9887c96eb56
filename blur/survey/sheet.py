"""A survey's page: the worst frames pixel for pixel, and where the blur lies."""

from typing import NamedTuple

from blur.images import Pixels, UnreadableImage, decode, read_bytes
from blur.pages import picture_uri, render
from blur.survey import shares
from blur.survey.scanning import BIN_WIDTH, Scored, Survey

_WIDTH, _HEIGHT = 1000, 560
_MOST_SOURCES, _HIGHEST_BIN = 40, 90


class _Picture(NamedTuple):
    frame: Scored
    uri: str
    width: int
    height: int


def centre_of(pixels: Pixels) -> Pixels:
    """As much of a frame as the page is wide."""
    top, left = max(0, pixels.shape[0] - _HEIGHT) // 2, max(0, pixels.shape[1] - _WIDTH) // 2
    return pixels[top : top + _HEIGHT, left : left + _WIDTH]


def render_sheet(survey: Survey) -> str:
    bins = dict.fromkeys(range(0, _HIGHEST_BIN + 1, BIN_WIDTH), 0)
    for edge, count in survey.histogram.items():
        bins[min(edge, _HIGHEST_BIN)] += count
    sources = sorted(survey.by_source.items(), key=lambda pair: (-pair[1].blurry, -pair[1].dark))
    dark = [frame for frame in survey.darkest if frame.brightness < shares.DARK_BELOW]
    return render(
        __package__,
        "survey",
        name=survey.folder.absolute().name,
        synthetic=False,
        survey=survey,
        shares=shares,
        bins=bins,
        sources=sources[:_MOST_SOURCES],
        blurriest=_pictures(survey, survey.blurriest),
        darkest=_pictures(survey, dark[:4]),
    )


def _pictures(survey: Survey, frames: list[Scored]) -> list[_Picture]:
    pictures = []
    for frame in frames:
        if (pixels := frame.pixels) is None:
            try:
                pixels = centre_of(decode(read_bytes(survey.folder / frame.name)).pixels)
            except UnreadableImage:  # it has gone since it was scored
                continue
        pictures.append(_Picture(frame, picture_uri(pixels), pixels.shape[1], pixels.shape[0]))
    return pictures
