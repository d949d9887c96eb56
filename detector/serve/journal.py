"""What `predict` has found so far, in a hidden SQLite file. Its tables are made from this."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from blur.support.errors import InputError, WorkError
from blur.support.files import fingerprint
from detector.detection import Detection

FORMAT = 1
_FILE = f".blursweep-journal-v{FORMAT}.sqlite"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (key TEXT PRIMARY KEY, cause TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS frames (
    key TEXT, number INTEGER, seconds REAL, time TEXT, score REAL, scale REAL, detections TEXT
);
CREATE UNIQUE INDEX IF NOT EXISTS places ON frames (key, number);
CREATE TABLE IF NOT EXISTS pictures (name BLOB PRIMARY KEY, content TEXT) WITHOUT ROWID;
"""
_SECONDS_BETWEEN_COMMITS = 0.5
STILL = -1


class FrameRecord(NamedTuple):
    """One frame, and all that the model found in it."""

    number: int
    """In its video, or `STILL`."""
    seconds: float | None
    time: datetime | None
    score: float
    scale: float
    """By which it was resized for its score."""
    detections: list[Detection] | None
    """None if it was skipped."""


class Journal:
    """Work is filed under a file's path, size and time of change, and the settings that sway it."""

    def __init__(self, db: sqlite3.Connection, folder: Path, settings: object) -> None:
        self._db, self._folder, self._settings = db, os.path.realpath(folder), fingerprint(settings)
        self._committed_at = time.monotonic()

    def key_of(self, name: str) -> str:
        try:
            stat = os.stat(path := os.path.join(self._folder, name))
        except OSError:
            return fingerprint([self._folder, name])
        return fingerprint([self._settings, path, stat.st_size, stat.st_mtime_ns])

    def cause(self, key: str) -> str | None:
        """Why a file could not be read whole. Empty if it could, and None until it is done."""
        rows = self._db.execute("SELECT cause FROM files WHERE key = ?", (key,)).fetchall()
        return rows[0][0] if rows else None

    def last_number(self, key: str) -> int:
        query = "SELECT coalesce(max(number), -1) FROM frames WHERE key = ?"
        return int(self._db.execute(query, (key,)).fetchone()[0])

    def records(self, key: str) -> Iterator[FrameRecord]:
        query = "SELECT * FROM frames WHERE key = ? ORDER BY number"
        for _, number, seconds, when, score, scale, found in self._db.execute(query, (key,)):
            detections = None if found is None else [Detection(*row) for row in json.loads(found)]
            taken = datetime.fromisoformat(when) if when else None
            yield FrameRecord(number, seconds, taken, score, scale, detections)

    def add(self, key: str, record: FrameRecord) -> None:
        number, seconds, when, score, scale, detections = record
        found = None if detections is None else json.dumps(detections)
        row = key, number, seconds, when and when.isoformat(), score, scale, found
        self._change("REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def finish(self, key: str, cause: str = "") -> None:
        self._change("REPLACE INTO files VALUES (?, ?)", (key, cause))

    def drawn(self, picture: str) -> str | None:
        """A fingerprint of what that picture shows, if it was drawn."""
        query = "SELECT max(content) FROM pictures WHERE name = ?"
        return self._db.execute(query, (os.fsencode(picture),)).fetchone()[0]

    def note_drawn(self, picture: str, content: str) -> None:
        self._change("REPLACE INTO pictures VALUES (?, ?)", (os.fsencode(picture), content))

    def _change(self, statement: str, row: tuple[object, ...]) -> None:
        self._db.execute(statement, row)
        if time.monotonic() - self._committed_at > _SECONDS_BETWEEN_COMMITS:
            self.commit()

    def commit(self) -> None:
        self._db.commit()
        self._committed_at = time.monotonic()


@contextmanager
def open_journal(out: Path, folder: Path, settings: object) -> Iterator[Journal]:
    """Only one command at a time can hold it."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(out / _FILE, timeout=0)) as db:
            db.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_SCHEMA} COMMIT;")
            try:
                yield Journal(db, folder, settings)
            finally:
                db.commit()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another predict is writing in {out}. Give another --out.") from error
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise InputError(f"{out / _FILE} is damaged. Delete it, to detect anew.") from error
        raise WorkError(f"{out}: {error}. Once it has room, run the same command again.") from error
