"""`python -m sweep.report RUN`"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from blur.support.command import run_command, say


@dataclass(frozen=True, kw_only=True)
class Options:
    """Write report.html again from a run folder."""

    run: Positional[Path]
    """The run folder."""
    no_pictures: bool = False
    """Keep the frames out. They also stay out if the sweep ran with this flag."""
    images: Path | None = None
    """Where the dataset's folder is now, if it has moved."""


def _write(options: Options) -> int:
    from sweep.finished import open_finished
    from sweep.report.page import write_report
    from sweep.result import REPORT_FILE

    folder, result, _, dataset = open_finished(options.run, options.images)
    write_report(folder, result, dataset, pictures=result["pictures"] and not options.no_pictures)
    say(f"Wrote {folder.path / REPORT_FILE}.")
    return 0


def main(argv: Sequence[str] | None = None, prog: str = "python -m sweep.report") -> int:
    return run_command(Options, _write, argv, prog)


if __name__ == "__main__":
    sys.exit(main())
