"""From `--grid` to blur thresholds."""

from collections.abc import Sequence
from decimal import MAX_PREC, ROUND_FLOOR, Context, Decimal, DecimalException
from typing import NamedTuple

from blur.support.errors import InputError
from sweep.options import SHARES

MAX_THRESHOLDS = 100
_LARGEST = 10**9
_EXACT = Context(prec=MAX_PREC)


class Grid(NamedTuple):
    values: tuple[Decimal, ...]
    in_percent: bool

    def thresholds(self, scores: Sequence[float]) -> list[float]:
        """Ascending and distinct. Whole numbers are ints, so that they read as they were typed."""
        values = set(self.values)
        if self.in_percent:
            ordered = sorted(scores)
            values = {_dropping(share, ordered) for share in values}
        return [int(value) if value == int(value) else float(value) for value in sorted(values)]


def parse_grid(text: str) -> Grid:
    def refuse(cause: str) -> InputError:
        return InputError(f"--grid {text}: {cause}. Write 0:20:5, or 0,7.5,30, or {SHARES}.")

    in_percent = "%" in text
    values: list[Decimal] = []
    for part in text.split(","):
        words = [word.strip() for word in part.split(":")]
        try:
            numbers = [Decimal(word.removesuffix("%")) for word in words]
            if not all(n == 0 or Decimal(1) / _LARGEST <= n <= _LARGEST for n in numbers):
                raise refuse("each number must be 0 or positive, and within 1e-9 to 1e9")
        except DecimalException:
            raise refuse(f"`{part}` is neither a number nor a range") from None
        if in_percent and any(n and "%" not in w for n, w in zip(numbers, words, strict=True)):
            raise refuse("it mixes scores and percentages")
        if len(numbers) == 3:
            start, stop, step = numbers
            if step == 0 or stop < start:
                raise refuse("a range must run upwards, in steps above 0")
            count = min(int((stop - start) / step), MAX_THRESHOLDS) + 1
            numbers = [start + n * step for n in range(count)]
        elif len(numbers) != 1:
            raise refuse("a range is start:stop:step")
        values += numbers
    if len(values) > MAX_THRESHOLDS:
        raise refuse(f"that is more than {MAX_THRESHOLDS} thresholds")
    if in_percent and max(values) >= 100:
        raise refuse("dropping 100% leaves nothing to train on")
    return Grid(tuple(values), in_percent)


def _dropping(percent: Decimal, ordered: Sequence[float]) -> Decimal:
    """The shortest number that drops `percent` of the scores, or fewer where scores are equal."""
    first_kept = ordered[min(round(percent * len(ordered) / 100), len(ordered) - 1)]
    last_dropped = max((score for score in ordered if score < first_kept), default=None)
    if last_dropped is None:
        return min(Decimal(0), Decimal(first_kept).to_integral_value(ROUND_FLOOR))
    for places in range(17):
        value = Decimal(first_kept).quantize(Decimal(1).scaleb(-places), ROUND_FLOOR, _EXACT)
        if float(value) > last_dropped:
            return value
    return Decimal(first_kept)
