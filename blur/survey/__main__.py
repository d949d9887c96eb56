"""`python -m blur.survey PATH`"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from blur.pages import claim_sheet, save_sheet
from blur.support.command import Command
from blur.support.console import counted, echo
from blur.support.errors import listed
from blur.survey.scanning import survey_frames


@dataclass(frozen=True, kw_only=True)
class Options:
    """Say what share of some frames is blurry or dark, and whether a sweep is worth running."""

    path: Positional[Path]
    """An image, a video, or a folder tree of them. It needs no labels."""
    sheet: Annotated[Path | None, arg(metavar="FILE.html")] = None
    """Write a page with the worst frames, and each video's and folder's shares."""
    json: bool = False
    """Print JSON in place of the sentence."""
    every: float = 1.0
    """Look at one frame of a video in so many seconds. 0 looks at all."""


def _survey(options: Options) -> None:
    if options.sheet:
        claim_sheet(options.sheet)
    survey = survey_frames(options.path, every=options.every)
    if causes := [f"{name}: {cause}" for name, cause in survey.unreadable.items()]:
        echo(f"{counted(len(causes), 'file')} could not be read, or only in part.{listed(causes)}")
    figures = {"frames": survey.frames, "blurry": survey.blurry, "dark": survey.dark}
    print(json.dumps(figures) if options.json else survey.sentence())
    if options.sheet:
        from blur.survey.sheet import render_sheet  # with OpenCV, which a cached run does without

        save_sheet(options.sheet, render_sheet(survey))
        echo(f"Wrote the sheet to {options.sheet}.")


main = Command(Options, _survey, "python -m blur.survey")
if __name__ == "__main__":
    raise SystemExit(main())
