"""The measures that need nothing but a frame's pixels. Higher is sharper."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from blur.images import Pixels

Measure = Literal["laplacian", "motion"]
LAPLACIAN: Measure = "laplacian"
MOTION: Measure = "motion"


def blur_score(pixels: "Pixels", measure: Measure = LAPLACIAN, *, size: int | None = None) -> float:
    """Of a BGR image. `size` is `--score-size`, which `motion` has no need of."""
    # Imported here, since loading OpenCV takes longer than a whole cached run.
    from blur.laplacian import laplacian_score
    from blur.motion import motion_score

    return motion_score(pixels) if measure == MOTION else laplacian_score(pixels, size=size)
