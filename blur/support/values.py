"""Checking options that come from Python, and grouping."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from blur.support.errors import InputError

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
_ACCEPTED: dict[object, tuple[Any, str]] = {
    bool: (Integral, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    tuple: (tuple | list, "a tuple of texts"),
}


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_fields(options: Any) -> None:
    """Hold a dataclass to its annotations, as the command line's parser does."""
    kinds = get_type_hints(type(options))
    for field in fields(options):
        check_value(field.name, getattr(options, field.name), kinds[field.name])


def check_value(name: str, value: object, kind: Any) -> None:
    # A union is a type, and then None or a word that may replace it.
    if get_origin(kind) in (Union, UnionType):
        kind, *others = get_args(kind)
        if any(
            value is None if other is NoneType else value in get_args(other) for other in others
        ):
            return
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise InputError(f"{flag(name)} {value} is not one of {', '.join(get_args(kind))}.")
    accepted, wanted = _ACCEPTED.get(get_origin(kind) or kind, (object, ""))
    if not isinstance(value, accepted):
        raise InputError(f"{name} cannot be {value!r}. Give {wanted}.")
