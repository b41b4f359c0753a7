"""Comparison, arithmetic and attributes of times, as arithmetic on their counts."""

from __future__ import annotations

import datetime as dt
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, integer, rule, ty
from packed._compiler.ops.logical import ticks
from packed._compiler.ops.logical.stored_numbers import EQUALITIES
from packed._compiler.ops.logical.ticks import Aware, NumpyTime, Plain, Time, count_of, exactly
from packed._compiler.ops.logical.zones import DAY, FOLD, SECOND
from packed._compiler.ops.numbers.integers import (
    COMPARISONS,
    as_int,
    clipped,
    with_in_place,
    within,
)
from packed._schema.logical.times import TICKS

_EPOCH_ORDINAL = dt.date(1970, 1, 1).toordinal()
_MARCH_OF_YEAR_0 = 719468  # days before 1970
_LENGTHS = {  # in the order of timedelta's parameters
    **{"days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000},
    **{"minutes": 60 * SECOND, "hours": 3600 * SECOND, "weeks": 7 * DAY},
}
_POINTS = (dt.datetime, dt.date, dt.time)
_DURATION = Plain(dt.timedelta, ticks.TICKS_IN_A_WORD)
_DIVISIONS = [divmod, *(each for n in ("floordiv", "truediv", "mod") for each in with_in_place(n))]


def _is_duration(given: ty.Type) -> bool:
    return isinstance(given, Time) and given.exact.__name__.startswith("timedelta")


def _is_a(*classes: type) -> Callable[[ty.Type], bool]:
    """The pattern for the times of some classes."""
    return lambda given: isinstance(given, Time) and given.exact in classes


def _in_one_unit(c: Context, left: Value, right: Value) -> tuple[Value, Value, str] | None:
    """The counts of two of NumPy's times, in the finer of their units."""
    assert isinstance(left.type, NumpyTime) and isinstance(right.type, NumpyTime)
    unit = min(left.type.unit, right.type.unit, key=TICKS.__getitem__)
    first, second = (TICKS[each] // TICKS[unit] for each in (left.type.unit, right.type.unit))
    if max(first, second) > ty.I64.high:
        return None
    return (
        exactly(c, "mul", count_of(left), first),
        exactly(c, "mul", count_of(right), second),
        unit,
    )


def _counts(c: Context, left: Value, right: Value) -> tuple[Value, Value, Time] | None:
    """The counts by which two times of one sort compare, and the type of their difference."""
    first, second = left.type, right.type
    if type(first) is not type(second) or first.cls is not second.cls:
        return None
    if isinstance(first, NumpyTime):
        import numpy as np

        found = _in_one_unit(c, left, right)
        return found and (*found[:2], NumpyTime(np.timedelta64, _DURATION.count, found[2]))
    if isinstance(first, Aware) and first.family == second.family and first.zone.offset is None:
        return count_of(ticks.by_clock(c, left)), count_of(ticks.by_clock(c, right)), _DURATION
    return ticks.instant_of(c, left), ticks.instant_of(c, right), _DURATION


def _is_unambiguous(c: Context, time: Value) -> ir.Atom:
    """Python counts no time that a clock shows twice, or skips, as equal to one in another zone."""
    assert isinstance(time.type, Aware)
    clock = ticks.by_clock(c, time).atom
    offsets = (time.type.zone.at_clock(c, clock, ir.word(fold)) for fold in (0, 1))
    return c.apply(operator.eq, *offsets).atom


@rule.for_each(COMPARISONS, Time, Time)
def compare(function: object, c: Context, left: Value, right: Value) -> Value | None:
    if (found := _counts(c, left, right)) is None:
        return None
    are_in_two_zones = isinstance(left.type, Aware) and left.type.family != right.type.family
    if not (are_in_two_zones and function in EQUALITIES):
        return c.apply(function, *found[:2])
    is_equal = c.either(
        c.apply(operator.eq, *found[:2]).atom,
        lambda: boolean(c.all_of(_is_unambiguous(c, left), _is_unambiguous(c, right))),
        lambda: boolean(False),
    )
    return is_equal if function is operator.eq else boolean(c.negated(is_equal.atom))


def _out_of_range() -> NoReturn:
    raise OverflowError("date value out of range")


def _shifted(name: str, c: Context, time: Value, duration: Value) -> Value | None:
    """A time plus or minus a duration."""
    if isinstance(time.type, NumpyTime) and isinstance(duration.type, NumpyTime):
        found = _in_one_unit(c, time, duration)
        return found and replace(time.type, unit=found[2]).of(exactly(c, name, *found[:2]))
    cls, time, step = time.type.cls, ticks.by_clock(c, time), count_of(duration)
    if cls not in (dt.datetime, dt.date, dt.timedelta) or duration.type.cls is not dt.timedelta:
        return None
    if cls is dt.date:
        step = c.apply(operator.floordiv, step, DAY)
    count = exactly(c, name, count_of(time), step)
    c.check(within(c, count, ticks.RANGES[cls]), _out_of_range)
    count = clipped(c, count, ticks.RANGES[cls])
    if isinstance(time.type, Aware):
        return Value(replace(time.type, count=count.bounds), count.atom, ir.word(0))
    return ticks.plain(cls, count)


@rule.for_each(with_in_place("add"), Time, _is_duration)
@rule.for_each(with_in_place("add"), _is_duration, Time)
def add(function: object, c: Context, *pair: Value) -> Value | None:
    return _shifted("add", c, *(pair if _is_duration(pair[1].type) else pair[::-1]))


@rule.for_each(with_in_place("sub"), Time, Time)
def subtract(function: object, c: Context, left: Value, right: Value) -> Value | None:
    if _is_duration(right.type):
        return _shifted("sub", c, left, right)
    if left.type.cls is dt.time or (found := _counts(c, left, right)) is None:
        return None
    difference = exactly(c, "sub", *found[:2])
    return found[2].of(exactly(c, "mul", difference, DAY if left.type.cls is dt.date else 1))


@rule.for_each(with_in_place("mul"), _is_duration, ty.Whole)
@rule.for_each(with_in_place("mul"), ty.Whole, _is_duration)
def multiply(function: object, c: Context, *pair: Value) -> Value:
    duration, number = pair if _is_duration(pair[0].type) else pair[::-1]
    assert isinstance(duration.type, Time)
    times = ticks.in_a_word(c, as_int(c, number))
    return duration.type.of(exactly(c, "mul", count_of(duration), times))


@rule.for_each(_DIVISIONS, _is_duration, _is_duration)
def divide(function: object, c: Context, left: Value, right: Value) -> Value | None:
    if (found := _counts(c, left, right)) is None:
        return None
    first, second, duration = found
    is_numpy, is_true = isinstance(left.type, NumpyTime), function in with_in_place("truediv")
    has_remainder = function in (divmod, *with_in_place("mod"))

    def natively() -> Value:
        pair = (c.apply(float, each) if is_numpy and is_true else each for each in (first, second))
        result = c.compute(function, *pair)
        if function is divmod:
            return ty.Tuple.of([result.parts[0], duration.of(result.parts[1])])
        return duration.of(result) if has_remainder else result

    def by_zero() -> Value:
        """NumPy warns or raises, as `errstate` says, and gives 0, an infinity, NaN or NaT."""
        result = Value(ty.UNEXPECTED, c.invoke(function, left, right))
        if has_remainder:
            return result
        return c.invoke_as(ty.FLOAT, float, result) if is_true else c.invoke_as(ty.I64, int, result)

    if not is_numpy:
        return natively()
    return c.either(c.apply(operator.truth, second).atom, natively, by_zero, likely=True)


@rule.for_each(with_in_place("floordiv"), _is_a(dt.timedelta), ty.Whole)
def divide_by_int(function: object, c: Context, duration: Value, number: Value) -> Value:
    divisor = as_int(c, number)

    def natively() -> Value:
        return _DURATION.of(c.compute(function, count_of(duration), clipped(c, divisor, ty.I64)))

    return c.usually(within(c, divisor, ty.I64), natively, _DURATION, function, duration, divisor)


@rule.for_each((operator.neg, operator.pos, abs), _is_duration)
def signed(function: object, c: Context, duration: Value) -> Value:
    assert isinstance(duration.type, Time)
    return duration.type.of(c.apply(function, count_of(duration)))


@rule(operator.truth, Plain | Aware)
def truth(c: Context, time: Value) -> Value:
    return c.apply(operator.truth, count_of(time)) if _is_duration(time.type) else boolean(True)


# Python hashes a time by its pickled state, so that takes the object.
rule(hash, Time)(lambda c, time: c.invoke_as(ty.I64, hash, time))


def _scaled(c: Context, number: Value, times: int, plus: int, by: int) -> list[Value]:
    """`divmod(number * times + plus, by)`."""
    total = exactly(c, "add", exactly(c, "mul", number, times), plus)
    return c.apply(divmod, total, by).parts


def _day_and_clock(c: Context, time: Value) -> list[Value]:
    """The days since 1970, and the microseconds since midnight."""
    count = count_of(ticks.by_clock(c, time))
    if time.type.cls is not dt.datetime:
        return [count, integer(0)] if time.type.cls is dt.date else [integer(0), count]
    first = ticks.RANGES[dt.date].low  # counting from there makes the division an unsigned one
    days, clock = _scaled(c, count, 1, -first * DAY, DAY)
    return [exactly(c, "add", days, first), clock]


def _calendar(c: Context, days: Value) -> dict[str, Value]:
    """As `date_of` in csrc/python/values/times.c, where a year starts in March."""
    century, rest = _scaled(c, days, 4, 4 * _MARCH_OF_YEAR_0 + 3, 146097)
    year, rest = _scaled(c, _scaled(c, rest, 1, 0, 4)[0], 4, 3, 1461)
    month, rest = _scaled(c, _scaled(c, rest, 1, 0, 4)[0], 5, 2, 153)
    is_next_year, month = _scaled(c, month, 1, 2, 12)
    year = exactly(c, "add", exactly(c, "mul", century, 100), year)
    return {
        "year": exactly(c, "add", year, is_next_year),
        "month": exactly(c, "add", month, 1),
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
    whole = c.apply(operator.floordiv, count, unit)
    return c.apply(operator.mod, whole, modulus) if modulus else whole


@rule(getattr, Plain | Aware, ty.Known)
def attribute(c: Context, time: Value, given: Value) -> Value | None:
    cls, name = time.type.cls, str(given.known)
    if not hasattr(cls, name):
        return None
    if name in _OF_A_DURATION:
        return _digit(c, count_of(time), *_OF_A_DURATION[name])
    if name in _ON_THE_CLOCK:
        return _digit(c, _day_and_clock(c, time)[1], *_ON_THE_CLOCK[name])
    if name in ("year", "month", "day"):
        return _calendar(c, _day_and_clock(c, time)[0])[name]
    if name == "fold":
        is_aware = isinstance(time.type, Aware)
        return Value(FOLD, ticks.by_clock(c, time).atoms[1]) if is_aware else integer(0)
    if name == "tzinfo":
        return constant(time.type.zone.tzinfo) if isinstance(time.type, Aware) else Value(ty.NONE)
    return None


@rule.for_each((dt.date.weekday, dt.date.isoweekday), _is_a(dt.date, dt.datetime))
def weekday(method: object, c: Context, time: Value) -> Value:
    since_monday = _scaled(c, _day_and_clock(c, time)[0], 1, _EPOCH_ORDINAL + 6, 7)[1]
    return since_monday if method is dt.date.weekday else exactly(c, "add", since_monday, 1)


@rule(dt.date.toordinal, _is_a(dt.date, dt.datetime))
def ordinal(c: Context, time: Value) -> Value:
    return exactly(c, "add", _day_and_clock(c, time)[0], _EPOCH_ORDINAL)


@rule(dt.datetime.date, _is_a(dt.datetime))
def date_of(c: Context, time: Value) -> Value:
    return ticks.plain(dt.date, _day_and_clock(c, time)[0])


@rule(dt.datetime.time, Plain)
def time_of(c: Context, time: Value) -> Value | None:
    return (
        ticks.plain(dt.time, _day_and_clock(c, time)[1]) if time.type.cls is dt.datetime else None
    )


@rule(dt.timedelta.total_seconds, _is_a(dt.timedelta))
@rule(dt.datetime.timestamp, Aware)
def in_seconds(c: Context, time: Value) -> Value:
    return c.apply(operator.truediv, ticks.instant_of(c, time), SECOND)


@rule(dt.timedelta, ..., keywords=True)
def make_duration(c: Context, *arguments: Value, **keywords: Value) -> Value | None:
    given = dict(zip(_LENGTHS, arguments, strict=False)) | keywords
    if len(given) < len(arguments) + len(keywords) or given.keys() - _LENGTHS.keys():
        return None
    if not all(isinstance(each.type, ty.Whole) for each in given.values()):
        return c.guess(c.invoke(dt.timedelta, *arguments, keywords=keywords), _DURATION)
    if all(isinstance(each.known, int) for each in given.values()):
        return _made_now(dt.timedelta, arguments, keywords)
    count = integer(0)
    for name, number in given.items():
        length = exactly(c, "mul", ticks.in_a_word(c, as_int(c, number)), _LENGTHS[name])
        count = exactly(c, "add", count, length)
    return _DURATION.of(count)


def _made_now(cls: type, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value | None:
    """The time for arguments that are all constants, unless they make none."""
    given, named = [each.known for each in arguments], {k: v.known for k, v in keywords.items()}
    if not all(isinstance(each, int | dt.tzinfo | None) for each in (*given, *named.values())):
        return None
    try:
        made = constant(cls(*given, **named))
    except (TypeError, ValueError, OverflowError):
        return None
    return made if isinstance(made.type, Time) else None


@rule.for_each(_POINTS, ..., keywords=True)
def make(cls: type, c: Context, /, *arguments: Value, **keywords: Value) -> Value | None:
    if made := _made_now(cls, arguments, keywords):
        return made
    if "tzinfo" in keywords or not all(isinstance(each.type, ty.Whole) for each in arguments):
        return None
    return c.guess(c.invoke(cls, *arguments, keywords=keywords), Plain(cls, ticks.RANGES[cls]))


@rule.for_each([cls.replace for cls in _POINTS], Plain | Aware, keywords=True)
def replaced(method: object, c: Context, time: Value, /, **changes: Value) -> Value | None:
    if "tzinfo" in changes:
        return None
    return c.guess(c.invoke(method, time, keywords=changes), time.type.reboxed())
