"""What a reference field is declared to hold, and the cells of a table as values of that type.

A declaration is a class, ("list", declaration), ("tuples", declaration), an Arrow type that
`record_class` put in the annotation, or None where tables have no form for it.
"""

from __future__ import annotations

import datetime as dt
import enum
import operator
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from numbers import Real
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

from packed._columns.tree import Where, kinds_of
from packed._core import TypeInfo
from packed._schema.logical.choices import Choice
from packed._schema.logical.times import TICKS
from packed._schema.referents import referent


def _with_nanoseconds(compare: Callable[[int, int], bool]) -> Callable[[dt.time, object], Any]:
    def method(self: dt.time, other: object) -> Any:
        if not isinstance(other, dt.time) or other.tzinfo or self.tzinfo:
            return getattr(dt.time, f"__{compare.__name__}__")(self, other)
        return compare(since_midnight(self), since_midnight(other))

    return method


class FineTime(dt.time):
    """A time of day that keeps Arrow's nanoseconds.

    Pickles name this class.
    """

    nanosecond = 0

    __eq__, __ne__ = map(_with_nanoseconds, (operator.eq, operator.ne))
    __lt__, __le__ = map(_with_nanoseconds, (operator.lt, operator.le))
    __gt__, __ge__ = map(_with_nanoseconds, (operator.gt, operator.ge))
    __hash__ = dt.time.__hash__

    @classmethod
    def at(cls, nanoseconds: int) -> dt.time:
        time = (dt.datetime.min + dt.timedelta(microseconds=nanoseconds // 1000)).time()
        if not nanoseconds % 1000:
            return time
        fine = cls(time.hour, time.minute, time.second, time.microsecond)
        fine.nanosecond = nanoseconds % 1000
        return fine

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return FineTime.at, (since_midnight(self),)

    def __repr__(self) -> str:
        return f"<time {self.isoformat('microseconds')}{self.nanosecond:03}>"


def since_midnight(time: dt.time) -> int:
    """The nanoseconds from midnight to a time of day."""
    seconds = (time.hour * 60 + time.minute) * 60 + time.second
    return (seconds * 10**6 + time.microsecond) * 1000 + getattr(time, "nanosecond", 0)


def declaration(owner: TypeInfo, name: str) -> Any:
    member = owner.members.by_name.get(name)
    extras = getattr(member and member.annotation, "__metadata__", ())
    stated = next(filter(is_arrow_type, extras), None)
    return _simplified(referent(owner, name)) if stated is None else stated


def imported_as(owner: TypeInfo, name: str) -> Any:
    """The type that a reference field's cells are converted to.

    An Arrow type in the annotation is for export, so a class beside it comes first.
    """
    return _simplified(referent(owner, name)) or declaration(owner, name)


def is_arrow_type(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pyarrow"), "DataType", ()))


def is_optional(owner: TypeInfo, name: str) -> bool:
    found = referent(owner, name)
    return isinstance(found, tuple) and found[0] == "union" and None in found


def _simplified(found: Any) -> Any:
    if isinstance(found, enum.EnumType):
        return found if found.__members__ else None
    if not isinstance(found, tuple):
        return found if found in _CONVERSIONS else None
    parts = {_simplified(part) for part in found[1:] if part is not None}
    if len(parts) != 1 or None in parts or found[0] == "tuple":
        return None
    return parts.pop() if found[0] == "union" else (found[0], parts.pop())


def title_of(declared: Any) -> str:
    if isinstance(declared, tuple):
        return ("list[{}]" if declared[0] == "list" else "tuple[{}, ...]").format(
            title_of(declared[1])
        )
    return getattr(declared, "__name__", None) or str(declared)


def innermost(declared: Any) -> Any:
    """The declaration of the items, through any depth of lists."""
    return innermost(declared[1]) if isinstance(declared, tuple) else declared


def may_be_rounded(floats: Any) -> Any:
    """Whether a float, or each in an array, lies where neighbouring integers become one float."""
    return abs(floats) >= 2.0 ** (np.finfo(np.result_type(floats)).nmant + 1)


def is_numbered(cls: Any) -> bool:
    """Whether tables hold an enum's integers, as opposed to its names."""
    return issubclass(cls, int | enum.Flag)


def choice_of(cls: Any) -> Choice:
    return Choice(tuple({id(member): member for member in cls.__members__.values()}.values()))


def with_none(values: list[Any], nan_is_null: bool) -> list[Any]:
    """With None for the other ways in which tables spell a missing value."""
    pandas = sys.modules.get("pandas")
    markers = (type(pandas.NA), type(pandas.NaT)) if pandas else ()
    unequal = (np.datetime64, np.timedelta64, *((float, np.floating) if nan_is_null else ()))
    if not any(issubclass(kind, markers + unequal) for kind in kinds_of(values)):
        return values
    return [
        None
        if isinstance(value, markers) or (isinstance(value, unequal) and value != value)
        else value
        for value in values
    ]


def as_declared(values: list[Any], declared: Any, where: Where, takes_none: bool) -> list[Any]:
    """The values as the declared type. Raises for the first that would lose something."""
    kinds = kinds_of(values) - {NoneType}
    if FineTime in kinds and declared is not FineTime:
        row = list(map(type, values)).index(FineTime)
        raise where.refusal(ValueError(f"it cannot hold the nanoseconds of {values[row]!r}"), row)
    if declared is None or is_arrow_type(declared):
        are_numbers = all(issubclass(kind, Real) for kind in kinds if kind.__name__ != "NAType")
        return with_none(values, not (are_numbers and declared is None))
    if kinds <= {declared}:
        return values
    values, convert, done = with_none(values, declared is not float), _conversion(declared), []
    for value in values:
        try:
            done.append(None if value is None else convert(value))
        except (TypeError, ValueError, ArithmeticError) as error:
            if takes_none and is_blank(value):
                done.append(None)
                continue
            kind = TypeError if isinstance(error, TypeError) else ValueError
            cause = (
                f"{where.label} is declared as {title_of(declared)}, which cannot stand for "
                f"{value!r:.60}: convert the column first, or declare the field as object"
            )
            raise where.refusal(kind(cause), len(done)) from None
    return done


def is_blank(value: object) -> bool:
    """Whether it is what a CSV reader gives for a gap in a column of text."""
    return isinstance(value, str) and not value.strip()


def _conversion(declared: Any) -> Callable[[Any], Any]:
    """The function that converts a cell to the declared type, or raises if that loses data."""
    if isinstance(declared, tuple):
        kind = list if declared[0] == "list" else tuple
        return partial(_sequence, kind, _conversion(declared[1]))
    if isinstance(declared, enum.EnumType):
        return partial(_member, declared, choice_of(declared))
    return _CONVERSIONS[declared]


def _instance(cls: type, value: Any) -> Any:
    if not isinstance(value, cls):
        raise TypeError
    return value


def _sequence(kind: type, convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = (
            list(value) if value.dtype.kind in "mM" or value.dtype.char in "ef" else value.tolist()
        )
    if not isinstance(value, list | tuple):
        raise TypeError
    items = [None if item is None else convert(item) for item in value]
    is_unchanged = all(new is old for new, old in zip(items, value, strict=True))
    return value if is_unchanged and isinstance(value, kind) else kind(items)


def _plain(value: Any) -> Any:
    """Python's own value for a scalar of NumPy or pandas."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        has_length = value.dtype.kind == "M" or np.datetime_data(value.dtype)[0] in TICKS
        if coarse.astype(value.dtype) != value or not has_length or type(coarse.item()) is int:
            raise ValueError
        return coarse.item()
    if isinstance(value, dt.datetime | dt.timedelta) and hasattr(type(value), "asm8"):
        if nanoseconds_in(value):
            raise ValueError
        scalar: Any = value
        return scalar.to_pydatetime() if isinstance(value, dt.date) else scalar.to_pytimedelta()
    return value.item() if isinstance(value, np.generic) else value


def nanoseconds_in(value: object) -> int:
    """The nanoseconds beyond a time's microseconds, which only subclasses have."""
    return getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)


def _parsed(cls: Any, value: Any) -> Any:
    value = _plain(value)
    if not isinstance(value, str):
        return value
    if re.search(r"[.,]\d{6}\d*[1-9]", value):  # digits that Python drops
        raise ValueError
    return cls.fromisoformat(value.strip())


def _datetime(value: Any) -> Any:
    if hasattr(value, "to_pydatetime"):  # only pandas' subclass can keep nanoseconds
        return value if value.nanosecond else value.to_pydatetime()
    value = _parsed(dt.datetime, value)
    if type(value) is dt.date:
        return dt.datetime.combine(value, dt.time())
    return _instance(dt.datetime, value)


def _date(value: Any) -> Any:
    value = _parsed(dt.datetime, value)
    if not isinstance(value, dt.datetime):
        return _instance(dt.date, value)
    if value.tzinfo is not None or value.time() != dt.time():
        raise ValueError
    return value.date()


def _time(value: Any) -> Any:
    return _instance(dt.time, _parsed(dt.time, value))


def _timedelta(value: Any) -> Any:
    return _instance(dt.timedelta, value if nanoseconds_in(value) else _plain(value))


def _integer(value: Any) -> Any:
    if isinstance(value, float | np.floating) and may_be_rounded(value):
        raise ValueError
    value = _plain(value)
    is_whole = (
        isinstance(value, float | Decimal) and -(2**64) < value < 2**64 and int(value) == value
    )
    return int(value) if is_whole else _instance(int, value)


def _float(value: Any) -> Any:
    value = _plain(value)
    return float(value) if type(value) is int and float(value) == value else _instance(float, value)


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else _instance(str, _plain(value))


def _decimal(value: Any) -> Any:
    if isinstance(value, float | np.floating) and may_be_rounded(value) and np.isfinite(value):
        raise ValueError
    # A float's shortest digits, at its own width, are those that the table was written with.
    value = str(value) if isinstance(value, np.floating) else _plain(value)
    return Decimal(str(value)) if type(value) in (str, int, float) else _instance(Decimal, value)


def _uuid(value: Any) -> Any:
    if isinstance(value, bytes):
        return UUID(bytes=value)
    return UUID(value.strip()) if isinstance(value, str) else _instance(UUID, value)


def _member(cls: Any, choice: Choice, value: Any) -> Any:
    if isinstance(value, cls):
        return value
    value = _plain(value)
    if isinstance(value, str):
        return _instance(cls, choice.imported(value))
    member = cls(int(value) if isinstance(value, float) and value.is_integer() else value)
    if member.value != value or isinstance(value, bool) != isinstance(member.value, bool):
        raise ValueError
    return member


_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {
    bool: lambda value: _instance(bool, _plain(value)),
    int: _integer,
    float: _float,
    str: _text,
    bytes: partial(_instance, bytes),
    dt.datetime: _datetime,
    dt.date: _date,
    dt.time: _time,
    FineTime: _time,
    dt.timedelta: _timedelta,
    Decimal: _decimal,
    UUID: _uuid,
}
