"""Merging and dropping classes, and giving each class one id."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from blur.support.errors import InputError
from detector.data.inspection import NO_ID, usable_id
from detector.data.readers.listing import Listing
from detector.data.readers.names import class_name

THE_REST = "*"


def rename_classes(listing: Listing, new_names: Mapping[str, str | None]) -> None:
    """Frames that lose all of their boxes stay."""
    if all(old == new for old, new in new_names.items()):
        return
    for entry in listing.entries:
        entry.boxes[:] = [
            box._replace(name=name)
            for box in entry.boxes
            if (name := new_names[box.name]) is not None
        ]


def assign_ids(classes: Iterable[str], declared: Mapping[str, object]) -> dict[str, int]:
    """Each class keeps its declared id, unless that is unusable or another class has it."""
    wanted = set(classes)
    owners: dict[int, str] = {}
    for name, value in declared.items():
        if name in wanted and usable_id(value) != NO_ID:
            owners.setdefault(usable_id(value), name)
    free = (candidate for candidate in count(1) if candidate not in owners)
    for name in sorted(wanted - set(owners.values())):
        owners[next(free)] = name
    return {owners[category_id]: category_id for category_id in sorted(owners)}


def new_class_names(
    listing: Listing, merge: Sequence[str], drop: Sequence[str], more: Sequence[str] = ()
) -> dict[str, str | None]:
    """What `--merge` and `--drop` make of each class, in their declared order. None is dropped.

    `more` are a model's classes, which the rules may name too.
    """
    used = sorted({box.name for entry in listing.entries for box in entry.boxes})
    known = dict.fromkeys([*listing.category_ids, *used, *more])
    rules: list[tuple[str | None, str]] = [(None, names) for names in drop]
    for rule in merge:
        target, equals, names = rule.partition("=")
        if not (target.strip() and equals and names):
            raise InputError(f"--merge {rule} is not of the form NEW=OLD,OLD, as in food=egg,rice.")
        rules.append((class_name(target), names))

    chosen: dict[str, str | None] = {}
    for new, names in rules:
        for old in [names] if names in known else map(class_name, names.split(",")):
            if old not in known and old != THE_REST:
                raise InputError(
                    f"There is no class `{old}`. Choose from: {', '.join(sorted(known))}."
                )
            if chosen.setdefault(old, new) != new:
                raise InputError(f"--merge and --drop give `{old}` two fates. Name it once.")
    targets = set(chosen.values())
    return {
        name: chosen.get(name, name if name in targets else chosen.get(THE_REST, name))
        for name in known
    }
