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
from typing import TYPE_CHECKING, NamedTuple, cast

from blur.measures import BRIGHTNESS, LAPLACIAN, MOTION, Measure, frame_score
from blur.support.errors import InputError
from blur.support.files import cache_folder, digest_of, fingerprint
from blur.support.parallel import map_ahead
from blur.times import seconds_of

if TYPE_CHECKING:
    from blur.images import Decoded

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
_THUMBNAILS_FILE = "looks-v1.sqlite"
_THUMBNAILS_SCHEMA = """CREATE TABLE IF NOT EXISTS thumbnails.looks (
    digest TEXT PRIMARY KEY, look BLOB
)"""
_COLUMNS = "digest, score, width, height, orientation"
# A file this young can change again within its clock's tick (2 s on FAT), unseen by `stat`.
_SETTLED_NS = 2 * 10**9
_SAVE_EVERY_SECONDS = 1.0
IN_REGIONS, _TAKEN = "in regions", "taken"
Regions = tuple[tuple[float, float, float, float], ...]


class Measurement(NamedTuple):
    digest: str
    score: float
    """The Laplacian's."""
    width: int
    height: int
    orientation: int
    thumbnail: bytes = b""
    extras: Mapping[str, float | None] = {}

    def of(self, measure: str) -> float:
        """A measure that was asked for, or `IN_REGIONS`."""
        return self.score if measure == LAPLACIAN else cast(float, self.extras[measure])

    @property
    def taken(self) -> float | None:
        """By EXIF, in seconds. It comes with a thumbnail."""
        return self.extras[_TAKEN]


class _Request(NamedTuple):
    score_size: int | None
    thumbnail_side: int
    measures: Sequence[Measure]
    regions: Mapping[str, Regions]

    def stored_names(self, file: str) -> dict[str, str]:
        """Of each of its extras."""
        names: dict[str, str] = {name: name for name in self.measures if name != LAPLACIAN}
        if self.thumbnail_side:
            names[_TAKEN] = _TAKEN
        if regions := self.regions.get(file):
            names[IN_REGIONS] = fingerprint([regions, self.score_size])
        return names


class Unreadable(NamedTuple):
    cause: str


Outcome = Measurement | Unreadable


def index_path() -> Path:
    return cache_folder() / f"blur-index-v{FORMAT}.sqlite"


def measure(
    paths: Sequence[str | Path],
    measures: Sequence[Measure] = (),
    *,
    score_size: int | None = None,
    thumbnail_side: int = 0,
    regions: Sequence[Regions] = (),
    on_progress: Callable[[int], object] = lambda done: None,
) -> list[Outcome]:
    """Measure each file, on all cores, decoding only those that the index has not seen.

    With `regions` for each file, the Laplacian is also taken inside them.
    """
    if score_size is not None and not 16 <= score_size <= 12_000:
        raise InputError(f"--score-size {score_size} is out of range. Give 16 to 12000 pixels.")
    files, path = [os.path.abspath(path) for path in paths], index_path()
    request = _Request(
        score_size, thumbnail_side, measures, dict(zip(files, regions, strict=False))
    )
    try:
        try:
            return _measure(_Index(path, request), files, on_progress)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            path.unlink(missing_ok=True)
            path.with_name(_THUMBNAILS_FILE).unlink(missing_ok=True)
            return _measure(_Index(path, request), files, on_progress)
    except (sqlite3.DatabaseError, OSError) as error:
        raise InputError(
            f"The blur index {path} cannot be used: {error}. "
            "Set XDG_CACHE_HOME to a folder that is writable and has room."
        ) from error


def digests(files: Sequence[str]) -> list[str]:
    """Without decoding any. It is empty for a file that cannot be read."""
    from blur.images import UnreadableImage, read_bytes

    def digest(file: str) -> str:
        try:
            return digest_of(read_bytes(file))
        except UnreadableImage:
            return ""

    return list(map_ahead(digest, files))


def _measure(
    index: "_Index", files: list[str], on_progress: Callable[[int], object]
) -> list[Outcome]:
    with closing(index):
        outcomes: dict[str, Outcome | None] = {file: index.look_up(file) for file in files}
        unknown = [file for file, outcome in outcomes.items() if outcome is None]
        known = len(files) - len(unknown)
        on_progress(known)
        for done, (file, outcome) in enumerate(index.measure_new(unknown), known + 1):
            outcomes[file] = outcome
            on_progress(done)
    return [found for file in files if (found := outcomes[file]) is not None]


class _Index:
    def __init__(self, path: Path, request: _Request) -> None:
        self._request, self._lock = request, Lock()
        self._db = sqlite3.connect(path, timeout=120, check_same_thread=False)
        if self._db.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
            self._db.executescript(_SCHEMA)
        self._db.execute(_EXTRAS_SCHEMA)
        if request.thumbnail_side:
            file = os.fsencode(path.with_name(_THUMBNAILS_FILE))
            self._db.execute("ATTACH ? AS thumbnails", (file,))
            self._db.execute(_THUMBNAILS_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def look_up(self, file: str) -> Measurement | None:
        return self._find(
            file,
            "digest = (SELECT digest FROM files WHERE path = ? AND stamp = ?)",
            os.fsencode(file),
            _stamp(file),
        )

    def measure_new(self, files: list[str]) -> Iterator[tuple[str, Outcome]]:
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

        stamp = _stamp(file)  # before the bytes, so that a change in between shows next time
        try:
            data = read_bytes(file)
            digest = digest_of(data)
            known = self._find(file, "digest = ?", digest)
            return file, stamp, known or _measured(file, digest, decode(data), self._request)
        except UnreadableImage as error:
            return file, stamp, Unreadable(str(error))

    def _find(self, file: str, condition: str, *values: object) -> Measurement | None:
        request, names = self._request, self._request.stored_names(file)
        query = f"SELECT {_COLUMNS} FROM images WHERE score_size = ? AND {condition}"
        with self._lock:
            rows = self._db.execute(query, (request.score_size or 0, *values)).fetchall()
            if not rows or not names:
                return Measurement(*rows[0]) if rows else None
            found, thumbnails = Measurement(*rows[0]), [(b"",)]
            query = "SELECT name, score FROM extras WHERE digest = ?"
            stored = dict(self._db.execute(query, (found.digest,)))
            if request.thumbnail_side:
                query, key = "SELECT look FROM looks WHERE digest = ?", self._thumbnail_key(found)
                thumbnails = self._db.execute(query, (key,)).fetchall()
        if not thumbnails or not stored.keys() >= {*names.values()}:
            return None
        extras = {name: stored[stored_name] for name, stored_name in names.items()}
        return found._replace(thumbnail=thumbnails[0][0], extras=extras)

    def _thumbnail_key(self, found: Measurement) -> str:
        return f"{found.digest}@{self._request.thumbnail_side}"

    def _save(self, rows: list[tuple[str, str | None, Measurement]]) -> None:
        request = self._request
        if request.thumbnail_side:
            thumbnails = [(self._thumbnail_key(found), found.thumbnail) for *_, found in rows]
            with self._lock, self._db:  # apart, or processes would each hold one file's lock
                self._db.executemany("INSERT OR IGNORE INTO looks VALUES (?, ?)", thumbnails)
        with self._lock, self._db:
            self._db.executemany(
                f"REPLACE INTO images (score_size, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)",
                [(request.score_size or 0, *found[:5]) for *_, found in rows],
            )
            self._db.executemany(
                "REPLACE INTO extras VALUES (?, ?, ?)",
                [
                    (found.digest, request.stored_names(file).get(name, name), value)
                    for file, _, found in rows
                    for name, value in found.extras.items()
                ],
            )
            self._db.executemany(
                "REPLACE INTO files VALUES (?, ?, ?)",
                [(os.fsencode(file), stamp, found.digest) for file, stamp, found in rows if stamp],
            )


def _measured(file: str, digest: str, decoded: "Decoded", request: _Request) -> Measurement:
    from blur.laplacian import score_inside
    from blur.thumbnails import thumbnail_of

    pixels, size, thumbnail = decoded.pixels, request.score_size, b""
    # Brightness costs next to nothing, and a survey then finds all that it needs.
    measures = {*request.measures, *([BRIGHTNESS] if MOTION in request.measures else [])}
    extras: dict[str, float | None] = {m: frame_score(pixels, m) for m in measures - {LAPLACIAN}}
    if request.thumbnail_side:
        thumbnail = thumbnail_of(pixels, request.thumbnail_side)
        extras[_TAKEN] = seconds_of(decoded.taken)
    if regions := request.regions.get(file):
        extras[IN_REGIONS] = score_inside(pixels, regions, size=size)
    score, (height, width) = frame_score(pixels, LAPLACIAN, size=size), pixels.shape[:2]
    return Measurement(digest, score, width, height, decoded.orientation, thumbnail, extras)


def _stamp(file: str) -> str | None:
    """What must stay the same for a file to count as unchanged, or None if that cannot be told."""
    try:
        stat = os.stat(file)
    except OSError:
        return None
    if time.time_ns() - stat.st_ctime_ns < _SETTLED_NS:
        return None
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
