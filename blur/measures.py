"""The measures that need nothing but a frame's pixels. A sweep drops the low scores."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from blur.images import Pixels

Measure = Literal["laplacian", "motion", "brightness"]
LAPLACIAN: Measure = "laplacian"
MOTION: Measure = "motion"
BRIGHTNESS: Measure = "brightness"


def frame_score(pixels: "Pixels", measure: Measure, *, size: int | None = None) -> float:
    """Of a BGR image. `size` is `--score-size`, which only the Laplacian has need of."""
    # Imported here, since loading OpenCV takes longer than a whole cached run.
    from blur.images import mean_grey
    from blur.laplacian import laplacian_score
    from blur.motion import motion_score

    if measure == LAPLACIAN:
        return laplacian_score(pixels, size=size)
    return {MOTION: motion_score, BRIGHTNESS: mean_grey}[measure](pixels)
