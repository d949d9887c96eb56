"""When a frame was taken, by the camera's own clock."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

_DATE = r"((?:19|20)\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
_TIME = r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?:\d{3})?"
_STAMP = re.compile(rf"(?<!\d){_DATE}(?:[-_ T/.]{{0,3}}| at ){_TIME}(?!\d)(?:\s?([AaPp])[Mm])?")
# No camera takes more frames than this in a second.
_MOST_IN_A_SECOND = 30


def time_in(text: str) -> datetime | None:
    """From EXIF's spelling, or a name such as `20261230_080000.jpg`. The last one counts."""
    for *parts, half in reversed(_STAMP.findall(text)):
        year, month, day, hour, minute, second = map(int, parts)
        if half:
            hour = hour % 12 + (12 if half in "Pp" else 0)
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second)
    return None


def times_in_names(names: Iterable[str]) -> dict[str, datetime]:
    """Of one folder's frames, where that is beyond doubt.

    A time that very many share is when their video began. And where some names have a date and
    six digits that are no time, those digits count frames.
    """
    times = {name: time_in(name) for name in names if _STAMP.search(name)}
    counts = Counter(times.values())
    if 10 * counts[None] > len(times):
        return {}
    return {name: t for name, t in times.items() if t and counts[t] <= _MOST_IN_A_SECOND}


def seconds_of(time: datetime | None) -> float | None:
    """As a number, with no time zone assumed."""
    return (time - datetime(1970, 1, 1)).total_seconds() if time else None
