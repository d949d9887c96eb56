"""Taking the frames out of a run's report, wherever it has copies."""

from blur.support.console import echo
from blur.support.errors import InputError
from sweep.folder import REPORT, RunFolder
from sweep.folder.claims import copies_of
from sweep.folder.store import Store
from sweep.outputs.finished import read_finished
from sweep.outputs.migrations import unlisted_copies
from sweep.report.page import render_report


def remove_pictures_everywhere(folder: RunFolder) -> None:
    """Each report is written again without them. One whose result is gone is deleted."""
    pages = _rewrite(folder.store)
    unlisted = (copy for each in folder.with_earlier() for copy in unlisted_copies(each))
    for copy in (*copies_of(folder), *unlisted):
        try:
            _rewrite(copy, pages)
        except (OSError, InputError) as error:
            echo(f"warning: the report in {copy.location} may still show frames: {error}")


def _rewrite(store: Store, known: dict[str, str] | None = None) -> dict[str, str]:
    """Returns the pages, by their results' names. A copy in MLflow has too little to be redrawn."""
    pages = dict(known or {})
    for each in RunFolder.at(store).with_earlier():
        if not each.outputs.has(REPORT):
            continue
        try:
            if (name := each.result_name()) not in pages:
                pages[name] = render_report(read_finished(each), pictures=False).html
            each.save_report(pages[name], pictures=False)
        except InputError:
            each.outputs.delete(REPORT)
    return pages
