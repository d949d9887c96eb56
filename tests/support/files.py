import csv
from pathlib import Path

from blur.support.files import digest_of
from tests.support.images import write


def contents(folder):
    """The digest of each file under a folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): digest_of(path.read_bytes()) for path in files}


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def rewrite(root, pattern, change):
    paths = list(root.rglob(pattern))
    assert paths
    for path in paths:
        write(path, change(path.read_text()))


def rename(root, pattern, change):
    for path in list(root.rglob(pattern)):
        path.rename(path.with_name(change(path.name)))
