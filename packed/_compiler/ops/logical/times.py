"""Comparison, arithmetic and attributes of times, as arithmetic on their counts."""

from __future__ import annotations

import datetime as dt
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

from packed._compiler.infer.builder import word
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import NONE, Known, Value
from packed._compiler.infer.values.scalars import I64, Int, Tuple, boolean, integer
from packed._compiler.ir.nodes import Atom
from packed._compiler.ops.logical.counts import (
    RANGES,
    TICKS_IN_A_WORD,
    Aware,
    NumpyTime,
    Plain,
    Time,
    by_clock,
    count_of,
    exactly,
    instant_of,
    plain,
)
from packed._compiler.ops.logical.zones import DAY, SECOND
from packed._compiler.ops.numbers.integers import (
    COMPARISONS,
    Whole,
    as_index,
    bounds,
    clipped,
    with_in_place,
    within,
)
from packed._compiler.runtime import failures
from packed._schema.logical.times import TICKS

_EPOCH_ORDINAL = dt.date(1970, 1, 1).toordinal()
_MARCH_OF_YEAR_0 = 719468  # days before 1970
_LENGTHS = {  # in the order of timedelta's parameters
    **{"days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000},
    **{"minutes": 60 * SECOND, "hours": 3600 * SECOND, "weeks": 7 * DAY},
}


def _is_duration(value: Value) -> bool:
    return isinstance(value.type, Time) and value.type.exact.__name__.startswith("timedelta")


def _in_one_unit(c: Context, left: Value, right: Value) -> tuple[Value, Value, str] | None:
    """The counts of two of NumPy's times, in the finer of their units."""
    assert isinstance(left.type, NumpyTime) and isinstance(right.type, NumpyTime)
    unit = min(left.type.unit, right.type.unit, key=TICKS.__getitem__)
    scales = [TICKS[each] // TICKS[unit] for each in (left.type.unit, right.type.unit)]
    if max(scales) > TICKS_IN_A_WORD.high:
        return None
    first, second = (
        exactly(c, "mul", count_of(each), integer(scale))
        for each, scale in zip((left, right), scales, strict=True)
    )
    return first, second, unit


def _counts(c: Context, left: Value, right: Value) -> tuple[Value, Value, Time] | None:
    """The counts by which two times of one sort compare, and the type of their difference."""
    first, second = left.type, right.type
    if type(first) is not type(second) or first.cls is not second.cls:
        return None
    if isinstance(first, NumpyTime):
        import numpy as np

        found = _in_one_unit(c, left, right)
        return found and (*found[:2], NumpyTime(np.timedelta64, TICKS_IN_A_WORD, found[2]))
    duration = Plain(dt.timedelta, TICKS_IN_A_WORD)
    if isinstance(first, Aware) and (
        first.family != second.family or first.zone.offset is not None
    ):
        return instant_of(c, left), instant_of(c, right), duration
    return count_of(by_clock(c, left)), count_of(by_clock(c, right)), duration


def _is_unambiguous(c: Context, time: Value) -> Atom:
    """Python counts no time that a clock shows twice, or skips, as equal to one in another zone."""
    assert isinstance(time.type, Aware)
    clock = by_clock(c, time).atom
    offsets = (time.type.zone.at_clock(c, clock, word(fold)) for fold in (0, 1))
    return c.apply(operator.eq, *offsets).atom


def _compare(function: object, c: Context, left: Value, right: Value) -> Value | None:
    found = _counts(c, left, right)
    if found is None:
        return None
    are_aware = isinstance(left.type, Aware) and isinstance(right.type, Aware)
    if (
        not are_aware
        or function not in (operator.eq, operator.ne)
        or left.type.family == right.type.family
    ):
        return c.apply(function, *found[:2])
    is_equal = c.either(
        c.apply(operator.eq, *found[:2]).atom,
        lambda: boolean(c.all_of(_is_unambiguous(c, left), _is_unambiguous(c, right))),
        lambda: boolean(False),
    )
    return is_equal if function is operator.eq else boolean(c.negated(is_equal.atom))


def _beside_none(answer: bool, c: Context, left: Value, right: Value) -> Value | None:
    return boolean(answer) if NONE in (left.type, right.type) else None


def _is_same(function: object, c: Context, left: Value, right: Value) -> Value | None:
    """A time in a register has no identity, so `is` asks for an equal one of the same sort."""
    return c.apply(function, left, right) if left.type.family == right.type.family else None


for _function in COMPARISONS:
    rule(_function, Time, Time)(partial(_compare, _function))
for _function, _identity in ((operator.eq, operator.is_), (operator.ne, operator.is_not)):
    rule(_function, Time, Known)(partial(_beside_none, _function is operator.ne))
    rule(_function, Known, Time)(partial(_beside_none, _function is operator.ne))
    rule(_identity, Time, Time, first=True)(partial(_is_same, _function))


def _out_of_range() -> NoReturn:
    raise OverflowError("date value out of range")


def _shifted(name: str, c: Context, time: Value, duration: Value) -> Value | None:
    """A time plus or minus a duration."""
    if isinstance(time.type, NumpyTime) and isinstance(duration.type, NumpyTime):
        found = _in_one_unit(c, time, duration)
        return found and replace(time.type, unit=found[2]).of(exactly(c, name, *found[:2]))
    cls, time, step = time.type.cls, by_clock(c, time), count_of(duration)
    if cls not in (dt.datetime, dt.date, dt.timedelta) or duration.type.cls is not dt.timedelta:
        return None
    if cls is dt.date:
        step = c.apply(operator.floordiv, step, integer(DAY))
    count = exactly(c, name, count_of(time), step)
    c.check(within(c, count, RANGES[cls]), _out_of_range)
    count = clipped(c, count, RANGES[cls])
    if isinstance(time.type, Aware):
        return Value(replace(time.type, count=bounds(count)), count.atom, word(0))
    return plain(cls, count)


def add(c: Context, left: Value, right: Value) -> Value | None:
    if not _is_duration(right):
        left, right = right, left
    return _shifted("add", c, left, right) if _is_duration(right) else None


def subtract(c: Context, left: Value, right: Value) -> Value | None:
    if _is_duration(right):
        return _shifted("sub", c, left, right)
    found = None if left.type.cls is dt.time else _counts(c, left, right)
    if found is None:
        return None
    difference = exactly(c, "sub", *found[:2])
    return found[2].of(
        exactly(c, "mul", difference, integer(DAY if left.type.cls is dt.date else 1))
    )


def multiply(c: Context, left: Value, right: Value) -> Value | None:
    duration, number = (left, right) if isinstance(left.type, Time) else (right, left)
    assert isinstance(duration.type, Time)
    times = as_index(c, number) if _is_duration(duration) else None
    return times and duration.type.of(exactly(c, "mul", count_of(duration), times))


def _divided(
    function: Callable[..., object], c: Context, left: Value, right: Value
) -> Value | None:
    """A duration by a duration."""
    found = _counts(c, left, right) if _is_duration(left) else None
    if found is None:
        return None
    first, second, duration = found
    if isinstance(left.type, NumpyTime) and function is operator.truediv:
        first, second = c.apply(float, first), c.apply(float, second)
    result = c.apply(function, first, second)
    if function is divmod:
        return Tuple.of([result.parts[0], duration.of(result.parts[1])])
    return duration.of(result) if function is operator.mod else result


def divide_by_int(c: Context, duration: Value, number: Value) -> Value | None:
    divisor = as_index(c, number) if duration.type.cls is dt.timedelta else None
    return divisor and plain(dt.timedelta, c.apply(operator.floordiv, count_of(duration), divisor))


for _name, _form, _patterns in (
    ("add", add, (Time, Time)),
    ("sub", subtract, (Time, Time)),
    ("mul", multiply, (Time, Whole)),
    ("mul", multiply, (Whole, Time)),
    ("floordiv", divide_by_int, (Time, Whole)),
    ("floordiv", partial(_divided, operator.floordiv), (Time, Time)),
    ("truediv", partial(_divided, operator.truediv), (Time, Time)),
    ("mod", partial(_divided, operator.mod), (Time, Time)),
):
    for _operator in with_in_place(_name):
        rule(_operator, *_patterns)(_form)
rule(divmod, Time, Time)(partial(_divided, divmod))


def _signed(function: object, c: Context, duration: Value) -> Value | None:
    assert isinstance(duration.type, Time)
    return (
        duration.type.of(c.apply(function, count_of(duration))) if _is_duration(duration) else None
    )


for _unary in (operator.neg, operator.pos, abs):
    rule(_unary, Time)(partial(_signed, _unary))


@rule(operator.truth, Plain | Aware)
def truth(c: Context, time: Value) -> Value:
    return c.apply(operator.truth, count_of(time)) if _is_duration(time) else boolean(True)


@rule(hash, Time)
def hash_time(c: Context, time: Value) -> Value:
    """Python hashes a time by its pickled state, so that takes the object."""
    return c.expect(c.invoke(hash, time), I64, failures.changed_type)


def _scaled(c: Context, number: Value, times: int, plus: int, by: int) -> list[Value]:
    """`divmod(number * times + plus, by)`."""
    total = exactly(c, "add", exactly(c, "mul", number, integer(times)), integer(plus))
    return c.apply(divmod, total, integer(by)).parts


def _day_and_clock(c: Context, time: Value) -> list[Value]:
    """The days since 1970, and the microseconds since midnight."""
    count = count_of(by_clock(c, time))
    if time.type.cls is not dt.datetime:
        return [count, integer(0)] if time.type.cls is dt.date else [integer(0), count]
    first = RANGES[dt.date].low  # counting from there makes the division an unsigned one
    days, clock = _scaled(c, count, 1, -first * DAY, DAY)
    return [exactly(c, "add", days, integer(first)), clock]


def _calendar(c: Context, days: Value) -> dict[str, Value]:
    """As `date_of` in csrc/python/values/times.c, where a year starts in March."""
    century, rest = _scaled(c, days, 4, 4 * _MARCH_OF_YEAR_0 + 3, 146097)
    year, rest = _scaled(c, _scaled(c, rest, 1, 0, 4)[0], 4, 3, 1461)
    month, rest = _scaled(c, _scaled(c, rest, 1, 0, 4)[0], 5, 2, 153)
    is_next_year, month = _scaled(c, month, 1, 2, 12)
    year = exactly(c, "add", exactly(c, "mul", century, integer(100)), year)
    return {
        "year": exactly(c, "add", year, is_next_year),
        "month": exactly(c, "add", month, integer(1)),
        "day": _scaled(c, rest, 1, 5, 5)[0],
    }


# What the count is divided by, and then what that is taken modulo.
_ON_THE_CLOCK = {
    "hour": (3600 * SECOND, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
}
_OF_A_DURATION = {"days": (DAY, 0), "seconds": (SECOND, 86400), "microseconds": (1, SECOND)}


def _digit(c: Context, count: Value, unit: int, modulus: int) -> Value:
    whole = c.apply(operator.floordiv, count, integer(unit))
    return c.apply(operator.mod, whole, integer(modulus)) if modulus else whole


@rule(getattr, Plain | Aware, Known)
def attribute(c: Context, time: Value, given: Value) -> Value | None:
    cls, name = time.type.cls, str(known(given))
    if not hasattr(cls, name):
        return None
    if name in _OF_A_DURATION:
        return _digit(c, count_of(time), *_OF_A_DURATION[name])
    if name in _ON_THE_CLOCK:
        return _digit(c, _day_and_clock(c, time)[1], *_ON_THE_CLOCK[name])
    if name in ("year", "month", "day"):
        return _calendar(c, _day_and_clock(c, time)[0])[name]
    if name == "fold":
        return (
            Value(Int(0, 1), by_clock(c, time).atoms[1])
            if isinstance(time.type, Aware)
            else integer(0)
        )
    if name == "tzinfo":
        return constant(time.type.zone.tzinfo) if isinstance(time.type, Aware) else Value(NONE)
    return None


def _of_the_day(build: Callable[[Context, Value], Value], c: Context, time: Value) -> Value | None:
    return build(c, _day_and_clock(c, time)[0]) if time.type.cls in (dt.date, dt.datetime) else None


def _weekday(c: Context, days: Value) -> Value:
    return _scaled(c, days, 1, _EPOCH_ORDINAL + 6, 7)[1]


for _method, _build in {
    dt.date.weekday: _weekday,
    dt.date.isoweekday: lambda c, days: exactly(c, "add", _weekday(c, days), integer(1)),
    dt.date.toordinal: lambda c, days: exactly(c, "add", days, integer(_EPOCH_ORDINAL)),
}.items():
    rule(_method, Plain | Aware)(partial(_of_the_day, _build))


@rule(dt.datetime.date, Plain | Aware)
def date_of(c: Context, time: Value) -> Value | None:
    return plain(dt.date, _day_and_clock(c, time)[0]) if time.type.cls is dt.datetime else None


@rule(dt.datetime.time, Plain)
def time_of(c: Context, time: Value) -> Value | None:
    return plain(dt.time, _day_and_clock(c, time)[1]) if time.type.cls is dt.datetime else None


@rule(dt.timedelta.total_seconds, Plain)
def total_seconds(c: Context, duration: Value) -> Value | None:
    return (
        c.apply(operator.truediv, count_of(duration), integer(SECOND))
        if _is_duration(duration)
        else None
    )


@rule(dt.datetime.timestamp, Aware)
def timestamp(c: Context, time: Value) -> Value:
    return c.apply(operator.truediv, instant_of(c, time), integer(SECOND))


@rule(dt.timedelta, ..., keywords=True)
def make_duration(c: Context, *arguments: Value, **keywords: Value) -> Value | None:
    given = dict(zip(_LENGTHS, arguments, strict=False)) | keywords
    if len(given) < len(arguments) + len(keywords) or given.keys() - _LENGTHS.keys():
        return None
    numbers = [
        as_index(c, each) if isinstance(each.type, Whole) else None for each in given.values()
    ]
    if None in numbers:
        return c.guess(
            c.invoke(dt.timedelta, *arguments, keywords=keywords),
            Plain(dt.timedelta, TICKS_IN_A_WORD),
        )
    if all(isinstance(known(each), int) for each in given.values()):
        return _made_now(dt.timedelta, arguments, keywords)
    count = integer(0)
    for name, number in zip(given, filter(None, numbers), strict=True):
        count = exactly(c, "add", count, exactly(c, "mul", number, integer(_LENGTHS[name])))
    return plain(dt.timedelta, count)


def _made_now(cls: type, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value | None:
    """The time for arguments that are all constants, unless they make none."""
    given, named = [known(each) for each in arguments], {k: known(v) for k, v in keywords.items()}
    if not all(isinstance(each, int | dt.tzinfo | None) for each in (*given, *named.values())):
        return None
    try:
        made = constant(cls(*given, **named))
    except (TypeError, ValueError, OverflowError):
        return None
    return made if isinstance(made.type, Time) else None


def _make(cls: type, c: Context, *arguments: Value, **keywords: Value) -> Value | None:
    if made := _made_now(cls, arguments, keywords):
        return made
    if "tzinfo" in keywords or not all(isinstance(each.type, Whole) for each in arguments):
        return None
    return c.guess(c.invoke(cls, *arguments, keywords=keywords), Plain(cls, RANGES[cls]))


def _replaced(method: object, c: Context, time: Value, /, **changes: Value) -> Value | None:
    if "tzinfo" in changes:
        return None
    return c.guess(c.invoke(method, time, keywords=changes), time.type.reboxed())


for _cls in (dt.datetime, dt.date, dt.time):
    rule(_cls, ..., keywords=True)(partial(_make, _cls))
    rule(_cls.replace, Plain | Aware, keywords=True)(partial(_replaced, _cls.replace))
