"""`python -m sweep.report RUN`"""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import echo
from blur.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Options:
    """Write report.html again from a run folder."""

    run: Positional[Path]
    """The run folder."""
    no_pictures: bool = False
    """Keep the frames out from now on, and take them out of the report's copies."""
    pictures: bool = False
    """Show the frames again, after --no-pictures."""
    images: Path | None = None
    """Where the dataset's folder is now, if it has moved."""


def _write(options: Options) -> None:
    from sweep.folder import REPORT
    from sweep.outputs.finished import open_finished
    from sweep.report.copies import remove_pictures_everywhere
    from sweep.report.page import render_report

    run = open_finished(options.run, options.images)
    pictures = (run.result.pictures or options.pictures) and not options.no_pictures
    page = render_report(run, pictures=pictures)
    if page.unreadable:
        raise InputError(
            f"{page.unreadable[0]}. The report is left as it was. If the dataset has moved, give "
            "its folder with --images DIR, or do without frames with --no-pictures."
        )
    run.folder.save_report(page.html, pictures=pictures)
    if options.no_pictures:
        remove_pictures_everywhere(run.folder)
    echo(f"Wrote {run.folder.outputs}/{REPORT}.")


main = Command(Options, _write, "python -m sweep.report")
if __name__ == "__main__":
    raise SystemExit(main())
