"""Drawing the splits that a dataset lacks.

Each unit draws its own lots from its content, so a new image moves next to no other.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from blur.support.files import digest_of
from blur.support.values import grouped
from detector.data.dataset import Frame, Split
from detector.data.readers.names import natural_order

PAPER_SHARES: dict[Split, float] = {"train": 0.80, "val": 0.11, "test": 0.09}
_STRETCHES = 36
_ANY_BOX = None


class _Unit(NamedTuple):
    frames: list[Frame]
    classes: set[str | None]
    lots: dict[Split, str]


def draw_splits(
    frames: Sequence[Frame], wanted: Sequence[Split], seed: int
) -> dict[Split, list[Frame]]:
    """Deal whole units into `wanted`, in the paper's proportions. The rest is for training."""
    ordered = sorted(frames, key=lambda frame: natural_order(frame.name))
    whole = PAPER_SHARES["train"] + sum(PAPER_SHARES[split] for split in wanted)
    targets = {split: len(frames) * PAPER_SHARES[split] / whole for split in wanted}
    units = list(grouped(ordered, lambda frame: frame.unit_name).values())
    splits = _deal(units, targets, seed)
    is_starved = any(len(splits.get(split, ())) < target // 3 for split, target in targets.items())
    if is_starved and ordered[0].group is None:
        splits = _deal([part for unit in units for part in _cut(unit, len(frames))], targets, seed)
    return splits


def with_more_frames(
    splits: dict[Split, list[Frame]], frames: Sequence[Frame], seed: int
) -> dict[Split, list[Frame]]:
    """Each joins the split that holds its unit, and the rest are dealt."""
    home = {frame.unit_name: split for split, own in splits.items() for frame in own}
    placed = grouped(frames, lambda frame: home.get(frame.unit_name))
    held_out: list[Split] = [split for split in splits if split != "train"]
    dealt = draw_splits(placed[None], held_out, seed) if None in placed else {}
    return {s: [*own, *placed.get(s, ()), *dealt.get(s, ())] for s, own in splits.items()}


def _cut(unit: list[Frame], total: int) -> list[list[Frame]]:
    """When nearly all is one video, it is cut into stretches, at places that its frames choose."""
    length = 2 ** (total // _STRETCHES).bit_length()
    parts = [[unit[0]]]
    for frame in unit[1:]:
        if len(parts[-1]) >= 2 * length or int(digest_of(frame.digest.encode()), 16) % length == 0:
            parts.append([])
        parts[-1].append(frame)
    return parts


def _deal(
    parts: list[list[Frame]], targets: dict[Split, float], seed: int
) -> dict[Split, list[Frame]]:
    units = [_unit(frames, seed) for frames in parts]
    places = _cover_classes(units, targets)
    for split, target in targets.items():
        count = sum(len(units[n].frames) for n, place in places.items() if place == split)
        for n in sorted(range(len(units)), key=lambda n: units[n].lots[split]):
            if n not in places and count + len(units[n].frames) / 2 < target:
                places[n], count = split, count + len(units[n].frames)
    splits: dict[Split, list[Frame]] = {split: [] for split in ("train", *targets)}
    for n, unit in enumerate(units):
        splits[places.get(n, "train")] += unit.frames
    return {split: frames for split, frames in splits.items() if frames}


def _unit(frames: list[Frame], seed: int) -> _Unit:
    names: set[str | None] = {box.name for frame in frames for box in frame.objects}
    name = frames[0].digest if frames[0].group is None else frames[0].group
    lots = {split: digest_of(ascii((seed, split, name)).encode()) for split in PAPER_SHARES}
    return _Unit(frames, names | {_ANY_BOX} if names else names, lots)


def _cover_classes(units: Sequence[_Unit], targets: dict[Split, float]) -> dict[int, Split]:
    """Give each split a unit of every class that has enough. A rarer class goes to training."""
    splits: list[Split] = ["train", *targets]
    members = grouped(
        ((name, n) for n, u in enumerate(units) for name in u.classes), lambda m: m[0]
    )
    free = Counter({name: len(holders) for name, holders in members.items()})
    needs = {n: splits[:] if n is _ANY_BOX or free[n] >= len(splits) else splits[:1] for n in free}
    places: dict[int, Split] = {}

    def cost(n: int, split: Split) -> tuple[int, float, str]:
        """First the classes that it leaves short, and then how badly its size fits."""
        unit = units[n]
        short = sum(
            split not in needs[name] and free[name] <= len(needs[name]) for name in unit.classes
        )
        misfit = (
            max(0, len(unit.frames) - targets[split]) if split in targets else -len(unit.frames)
        )
        return short, misfit, unit.lots[split]

    rarest_first = sorted(members, key=lambda name: (name is not _ANY_BOX, free[name], name or ""))
    # Some box in every split comes first, then every class in training, then the rest.
    turns = (rarest_first[:1], splits), (rarest_first, splits[:1]), (rarest_first, splits[1:])
    for name, split in (pair for turn in turns for pair in product(*turn)):
        if split in needs[name] and (offered := [n for _, n in members[name] if n not in places]):
            chosen = min((cost(n, split), n) for n in offered)[1]
            places[chosen] = split
            for held in units[chosen].classes:
                free[held] -= 1
                needs[held] = [other for other in needs[held] if other != split]
    return places
