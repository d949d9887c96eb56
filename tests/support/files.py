from pathlib import Path

from blur.support.files import digest_of


def contents(folder):
    """The digest of each file under a folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): digest_of(path.read_bytes()) for path in files}
