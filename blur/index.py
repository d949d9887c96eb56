"""The blur index: what one decoding of each image measured, cached in SQLite.

Measurements are filed under the digest of a file's bytes, so a moved or copied dataset is not
decoded again. A second table remembers each path's digest for as long as its `stat` stands.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from blur.measures import LAPLACIAN, Measure, blur_score
from blur.support.errors import InputError
from blur.support.files import cache_folder, digest_of, fingerprint
from blur.support.parallel import map_ahead

FORMAT = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS images (
    digest TEXT, score_size INTEGER, score REAL, width INTEGER, height INTEGER, orientation INTEGER,
    PRIMARY KEY (digest, score_size)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Older versions ignore this table, so it needs no new format.
_EXTRAS_SCHEMA = """CREATE TABLE IF NOT EXISTS extras (
    digest TEXT, name TEXT, score REAL, PRIMARY KEY (digest, name)
) WITHOUT ROWID"""
# Thumbnails lie in a file of their own, since they are large and only datasets need them.
_LOOKS_FILE = "looks-v1.sqlite"
_LOOKS_SCHEMA = "CREATE TABLE IF NOT EXISTS thumbnails.looks (digest TEXT PRIMARY KEY, look BLOB)"
_COLUMNS = "digest, score, width, height, orientation"
# A file this young can change again within its clock's tick (2 s on FAT), unseen by `stat`.
_SETTLED_NS = 2 * 10**9
_SAVE_EVERY_SECONDS = 1.0


class Extra(NamedTuple):
    """A score to take beside the Laplacian's, from the same decoding."""

    measure: Measure
    regions: tuple[tuple[float, float, float, float], ...] = ()
    """If there are any, it is the Laplacian's inside them."""


class Measurement(NamedTuple):
    digest: str
    score: float
    width: int
    height: int
    orientation: int
    look: bytes = b""
    """A thumbnail, if it was asked for."""
    extra: float | None = None


class Unreadable(NamedTuple):
    cause: str


Outcome = Measurement | Unreadable


def index_path() -> Path:
    return cache_folder() / f"blur-index-v{FORMAT}.sqlite"


def measure(
    paths: Sequence[str | Path],
    *,
    score_size: int | None = None,
    looks: bool = False,
    extras: Sequence[Extra] | Measure = LAPLACIAN,
    on_progress: Callable[[int], object] = lambda done: None,
) -> list[Outcome]:
    """Measure each file, on all cores, decoding only those that the index has not seen.

    `extras` is one for each file, or a further measure for them all.
    """
    if score_size is not None and not 16 <= score_size <= 12_000:
        raise InputError(f"--score-size {score_size} is out of range. Give 16 to 12000 pixels.")
    files = [os.path.abspath(path) for path in paths]
    if isinstance(extras, str):
        extras = [] if extras == LAPLACIAN else [Extra(extras)] * len(files)
    path, wanted = index_path(), dict(zip(files, extras, strict=False))
    try:
        try:
            return _measure(_Index(path, score_size, looks, wanted), files, on_progress)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            path.unlink(missing_ok=True)
            path.with_name(_LOOKS_FILE).unlink(missing_ok=True)
            return _measure(_Index(path, score_size, looks, wanted), files, on_progress)
    except (sqlite3.DatabaseError, OSError) as error:
        raise InputError(
            f"The blur index {path} cannot be used: {error}. "
            "Set XDG_CACHE_HOME to a folder that is writable and has room."
        ) from error


def _measure(
    index: "_Index", files: list[str], on_progress: Callable[[int], object]
) -> list[Outcome]:
    with closing(index):
        outcomes: dict[str, Outcome | None] = {file: index.recall(file) for file in files}
        unknown = [file for file, outcome in outcomes.items() if outcome is None]
        known = len(files) - len(unknown)
        on_progress(known)
        for done, (file, outcome) in enumerate(index.learn(unknown), known + 1):
            outcomes[file] = outcome
            on_progress(done)
    return [found for file in files if (found := outcomes[file]) is not None]


class _Index:
    def __init__(
        self, path: Path, score_size: int | None, looks: bool, extras: Mapping[str, Extra]
    ) -> None:
        self._score_size, self._looks, self._extras = score_size, looks, extras
        self._lock = Lock()
        self._db = sqlite3.connect(path, timeout=120, check_same_thread=False)
        if self._db.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
            self._db.executescript(_SCHEMA)
        if extras:
            self._db.execute(_EXTRAS_SCHEMA)
        if looks:
            self._db.execute("ATTACH ? AS thumbnails", (os.fsencode(path.with_name(_LOOKS_FILE)),))
            self._db.execute(_LOOKS_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def recall(self, file: str) -> Measurement | None:
        return self._find(
            file,
            "digest = (SELECT digest FROM files WHERE path = ? AND stamp = ?)",
            os.fsencode(file),
            _stamp(file),
        )

    def learn(self, files: list[str]) -> Iterator[tuple[str, Outcome]]:
        """Read `files`, saving as it goes, so that a kill loses about a second."""
        unsaved: list[tuple[str, str | None, Measurement]] = []
        saved_at = time.monotonic()
        for file, stamp, outcome in map_ahead(self._read, files):
            if isinstance(outcome, Measurement):
                unsaved.append((file, stamp, outcome))
            if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                self._save(unsaved)
                unsaved, saved_at = [], time.monotonic()
            yield file, outcome
        self._save(unsaved)

    def _read(self, file: str) -> tuple[str, str | None, Outcome]:
        # Imported here, since loading OpenCV takes longer than a whole cached run.
        from blur.images import UnreadableImage, decode, read_bytes
        from blur.laplacian import score_inside
        from blur.looks import look_of

        stamp = _stamp(file)  # before the bytes, so that a change in between shows next time
        try:
            data = read_bytes(file)
            digest = digest_of(data)
            if known := self._find(file, "digest = ?", digest):
                return file, stamp, known
            pixels, orientation = decode(data)
        except UnreadableImage as error:
            return file, stamp, Unreadable(str(error))
        height, width = pixels.shape[:2]
        score = blur_score(pixels, size=self._score_size)
        look = look_of(pixels) if self._looks else b""
        found = Measurement(digest, score, width, height, orientation, look)
        if (extra := self._extras.get(file)) and extra.regions:
            found = found._replace(extra=score_inside(pixels, extra.regions, size=self._score_size))
        elif extra:
            found = found._replace(extra=blur_score(pixels, extra.measure))
        return file, stamp, found

    def _extra_name(self, file: str) -> str:
        measure, regions = self._extras[file]
        return fingerprint([regions, self._score_size]) if regions else measure

    def _find(self, file: str, condition: str, *values: object) -> Measurement | None:
        source = ", look FROM images JOIN looks USING (digest)" if self._looks else " FROM images"
        query = f"SELECT {_COLUMNS}{source} WHERE score_size = ? AND {condition}"
        with self._lock:
            rows = self._db.execute(query, (self._score_size or 0, *values)).fetchall()
            if not rows or not self._extras:
                return Measurement(*rows[0]) if rows else None
            query = "SELECT score FROM extras WHERE digest = ? AND name = ?"
            extras = self._db.execute(query, (rows[0][0], self._extra_name(file))).fetchall()
        return Measurement(*rows[0])._replace(extra=extras[0][0]) if extras else None

    def _save(self, rows: list[tuple[str, str | None, Measurement]]) -> None:
        if looks := [(found.digest, found.look) for _, _, found in rows if found.look]:
            with self._lock, self._db:  # apart, or processes would each hold one file's lock
                self._db.executemany("INSERT OR IGNORE INTO looks VALUES (?, ?)", looks)
        with self._lock, self._db:
            self._db.executemany(
                f"REPLACE INTO images (score_size, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)",
                [(self._score_size or 0, *found[:5]) for _, _, found in rows],
            )
            if self._extras:
                self._db.executemany(
                    "REPLACE INTO extras VALUES (?, ?, ?)",
                    [(found.digest, self._extra_name(f), found.extra) for f, _, found in rows],
                )
            self._db.executemany(
                "REPLACE INTO files VALUES (?, ?, ?)",
                [(os.fsencode(file), stamp, found.digest) for file, stamp, found in rows if stamp],
            )


def _stamp(file: str) -> str | None:
    """What must stay the same for a file to count as unchanged, or None if that cannot be told."""
    try:
        stat = os.stat(file)
    except OSError:
        return None
    if time.time_ns() - stat.st_ctime_ns < _SETTLED_NS:
        return None
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
