"""Drawing the splits that a dataset lacks.

Each unit draws its own random priority from its content, so a new image moves next to no other.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

from blur.support.files import digest_of
from blur.support.values import grouped
from detector.data.dataset import Frame, Split
from detector.data.readers.names import natural_order
from detector.data.stretches import cut_if_few, frames_in_gaps

PAPER_SHARES: dict[Split, float] = {"train": 0.80, "val": 0.11, "test": 0.09}
_ANY_BOX = None


class _Unit(NamedTuple):
    frames: list[Frame]
    classes: set[str | None]
    priorities: dict[Split, str]
    stratum: int | None
    """The video that it is a stretch of. Each gives every split its share."""


def draw_splits(
    frames: Sequence[Frame], wanted: Sequence[Split], seed: int, moments: Mapping[str, int] = {}
) -> dict[Split, list[Frame]]:
    """Deal whole units into `wanted`, in the paper's proportions. The rest is for training.

    A few long videos are cut by their frames' `moments`, and lose a gap between any two splits.
    """
    ordered = sorted(frames, key=lambda frame: natural_order(frame.name))
    whole, videos = cut_if_few(list(grouped(ordered, lambda f: f.unit_name).values()), moments)
    units = [_unit(unit, seed, None) for unit in whole]
    units += [_unit(stretch, seed, n) for n, video in enumerate(videos) for stretch in video]
    total = PAPER_SHARES["train"] + sum(PAPER_SHARES[split] for split in wanted)
    places = _deal(units, {split: PAPER_SHARES[split] / total for split in wanted})
    split_of = {f.name: places.get(n, "train") for n, unit in enumerate(units) for f in unit.frames}
    gaps = {name for video in videos for name in frames_in_gaps(video, split_of, moments)}
    kept = (frame for unit in units for frame in unit.frames if frame.name not in gaps)
    splits = grouped(kept, lambda frame: split_of[frame.name])
    return {split: splits[split] for split in PAPER_SHARES if split in splits}


def with_more_frames(
    splits: dict[Split, list[Frame]], frames: Sequence[Frame], seed: int
) -> dict[Split, list[Frame]]:
    """Each joins the split that holds its unit, and the rest are dealt."""
    home = {frame.unit_name: split for split, members in splits.items() for frame in members}
    placed = grouped(frames, lambda frame: home.get(frame.unit_name))
    held_out: list[Split] = [split for split in splits if split != "train"]
    dealt = draw_splits(placed[None], held_out, seed) if None in placed else {}
    return {s: [*members, *placed.get(s, ()), *dealt.get(s, ())] for s, members in splits.items()}


def _unit(frames: list[Frame], seed: int, stratum: int | None) -> _Unit:
    names: set[str | None] = {box.name for frame in frames for box in frame.objects}
    name = frames[0].digest if frames[0].group is None else frames[0].group
    priorities = {split: digest_of(ascii((seed, split, name)).encode()) for split in PAPER_SHARES}
    return _Unit(frames, names | {_ANY_BOX} if names else names, priorities, stratum)


def _deal(units: Sequence[_Unit], shares: dict[Split, float]) -> dict[int, Split]:
    """A stratum's emptier and fuller units are dealt apart, the fewer first."""
    places = _cover_classes(units, shares)
    sizes = [len(unit.frames) for unit in units]
    for stratum in grouped(range(len(units)), lambda n: units[n].stratum).values():
        kinds = sorted(_by_emptiness(units, stratum), key=lambda kind: sum(sizes[n] for n in kind))
        for split, share in shares.items():
            count, target = 0, 0.0
            for kind in kinds:
                count += sum(sizes[n] for n in kind if places.get(n) == split)
                target += sum(sizes[n] for n in kind) * share
                for n in sorted(kind, key=lambda n: units[n].priorities[split]):
                    if n not in places and count + sizes[n] / 2 < target:
                        places[n], count = split, count + sizes[n]
    return places


def _by_emptiness(units: Sequence[_Unit], stratum: list[int]) -> Iterable[list[int]]:
    """Those with a larger share of empty frames than the whole has, and the others."""
    usual = _empty_share(frame for n in stratum for frame in units[n].frames)
    return grouped(stratum, lambda n: _empty_share(units[n].frames) > usual).values()


def _empty_share(frames: Iterable[Frame]) -> float:
    return fmean(not frame.objects for frame in frames)


def _cover_classes(units: Sequence[_Unit], shares: dict[Split, float]) -> dict[int, Split]:
    """Give each split a unit of every class that has enough. A rarer class goes to training.

    For one class's sake, a held-out split takes no footage beyond its share.
    """
    sizes = Counter[int | None]()
    for unit in units:
        sizes[unit.stratum] += len(unit.frames)
    room = {
        (split, key): share * size for split, share in shares.items() for key, size in sizes.items()
    }
    targets = {split: share * sizes.total() for split, share in shares.items()}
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
        residual = (
            max(0, len(unit.frames) - targets[split]) if split in targets else -len(unit.frames)
        )
        return short, residual, unit.priorities[split]

    def fits(n: int, split: Split) -> bool:
        unit = units[n]
        is_footage = split in shares and unit.frames[0].video
        return not is_footage or len(unit.frames) / 2 < room[split, unit.stratum]

    rarest_first = sorted(members, key=lambda name: (name is not _ANY_BOX, free[name], name or ""))
    # In order of priority: a box in every split, every class in training, and then the rest.
    turns = (rarest_first[:1], splits), (rarest_first, splits[:1]), (rarest_first, splits[1:])
    for name, split in (pair for turn in turns for pair in product(*turn)):
        if split not in needs[name]:
            continue
        unplaced = (n for _, n in members[name] if n not in places)
        if offered := [n for n in unplaced if name is _ANY_BOX or fits(n, split)]:
            chosen = min((cost(n, split), n) for n in offered)[1]
            places[chosen] = split
            if split in shares:
                room[split, units[chosen].stratum] -= len(units[chosen].frames)
            for held in units[chosen].classes:
                free[held] -= 1
                needs[held] = [other for other in needs[held] if other != split]
    return places
