"""The inline types for text, times and enums that give back each value as it went in."""

from __future__ import annotations

import datetime as dt
import enum
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from packed._markers import Inline, Unit, i64, text, u8
from packed._tools.recording.observations import Values

INSIDE = 15  # bytes of text that need no block of their own
TIMES = (dt.datetime, dt.date, dt.time, dt.timedelta)
_NONE: type = type(None)
_LONGEST_DURATION = dt.timedelta(microseconds=2**63 - 1)


class Leaf(NamedTuple):
    source: str
    annotation: Any


def encoded_size(value: str | bytes) -> int:
    return len(value.encode(errors="surrogatepass") if isinstance(value, str) else value)


def note(values: Values, value: Any) -> None:
    """Records what would keep a value from an inline form, and a time's zone."""
    kind = type(value)
    if kind is str and not value.isascii():
        values.has_misfit |= any("\ud800" <= character <= "\udfff" for character in value)
    elif kind is dt.timedelta:
        values.has_misfit |= abs(value) > _LONGEST_DURATION
    elif kind is dt.datetime or kind is dt.time:
        zone = "UTC" if value.tzinfo is dt.UTC else getattr(value.tzinfo, "key", None)
        is_nameable = value.tzinfo is None or (zone is not None and kind is dt.datetime)
        values.has_misfit |= bool(value.fold) or not is_nameable
        values.zones.add(zone)


def _choice(kind: type[enum.Enum], name: str) -> Leaf | None:
    numbers = [each.value for each in kind] if issubclass(kind, int) else range(len(kind))
    if issubclass(kind, enum.Flag) or not all(-(2**63) <= number < 2**63 for number in numbers):
        return None
    if all(0 <= number < 256 for number in numbers):
        return Leaf(f"Annotated[{name}, packed.u8]", Annotated[kind, u8])
    return Leaf(f"Annotated[{name}, packed.i64]", Annotated[kind, i64])


def _of_one_class(kind: type, values: Values, name: str | None) -> Leaf | None:
    if kind is str:
        return Leaf("packed.text", text)
    if kind is bytes:
        return Leaf(f"Annotated[bytes, Inline({INSIDE})]", Annotated[bytes, Inline(INSIDE)])
    if name is None:
        return None
    if kind in TIMES and len(values.zones) <= 1:
        unit: Any = "D" if kind is dt.date else "us"
        zone = next(iter(values.zones), None)
        arguments = f'"{unit}"' + (f", tz={zone!r}" if zone else "")
        return Leaf(f"Annotated[{name}, Unit({arguments})]", Annotated[kind, Unit(unit, tz=zone)])
    return _choice(kind, name) if issubclass(kind, enum.Enum) else None


def inline_form(values: Values, name_of: Callable[[type], str | None]) -> Leaf | None:
    """The inline type that holds all the values seen, or None.

    `name_of` says how the program's own module spells a class.
    """
    kinds = values.types - {_NONE}
    if len(kinds) != 1 or values.has_misfit:
        return None
    (kind,) = kinds
    leaf = _of_one_class(kind, values, name_of(kind))
    if leaf is None or _NONE not in values.types:
        return leaf
    return Leaf(f"{leaf.source} | None", leaf.annotation | None)
