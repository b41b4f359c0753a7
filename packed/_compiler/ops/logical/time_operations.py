"""Comparison, arithmetic and attributes of times, as arithmetic on their counts."""

from __future__ import annotations

import datetime as dt
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.ops.logical import ticks
from packed._compiler.ops.logical.stored_numbers import EQUALITIES
from packed._compiler.ops.logical.ticks import DAY, SECOND, Aware, Plain, Time, count_of, exactly
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, with_in_place
from packed._schema.logical.times import TICKS

_EPOCH_ORDINAL = dt.date(1970, 1, 1).toordinal()
_MARCH_OF_YEAR_0 = 719468  # days before 1970
_LENGTHS = {  # in the order of timedelta's parameters
    **{"days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000},
    **{"minutes": 60 * SECOND, "hours": 3600 * SECOND, "weeks": 7 * DAY},
}
_POINTS = (dt.datetime, dt.date, dt.time)
_DURATION = Plain(dt.timedelta, ticks.TICKS_IN_A_WORD)
_DIVISIONS = divmod, *with_in_place("floordiv", "truediv", "mod")


def _is_duration(given: ty.Type) -> bool:
    return isinstance(given, Time) and given.exact.__name__.startswith("timedelta")


def _is_a(*classes: type) -> Callable[[ty.Type], bool]:
    """The pattern for the times of some classes."""
    return lambda given: isinstance(given, Time) and given.exact in classes


def _in_one_unit(c: Context, *pair: Value) -> tuple[list[Value], str]:
    """The counts of two of NumPy's times, in the finer of their units."""
    units = [each.type_as(ticks.NumpyTime).unit for each in pair]
    unit = min(units, key=TICKS.__getitem__)
    factors = {time: TICKS[own] // TICKS[unit] for time, own in zip(pair, units, strict=True)}
    need(max(factors.values()) <= ty.I64.high)
    return [exactly(c, "mul", count_of(each), factors[each]) for each in pair], unit


def _counts(c: Context, *pair: Value) -> tuple[list[Value], Time]:
    """The counts by which two times of one sort compare, and the type of their difference."""
    first, second = (each.type for each in pair)
    need(type(first) is type(second) and first.cls is second.cls)
    if isinstance(first, ticks.NumpyTime):
        import numpy as np

        counts, unit = _in_one_unit(c, *pair)
        return counts, ticks.NumpyTime(np.timedelta64, _DURATION.count, unit)
    if isinstance(first, Aware) and first.family == second.family and first.zone.offset is None:
        return [count_of(ticks.by_clock(c, each)) for each in pair], _DURATION
    return [ticks.instant_of(c, each) for each in pair], _DURATION


def _is_unambiguous(c: Context, time: Value) -> ir.Atom:
    """Python counts no time that a clock shows twice, or skips, as equal to one in another zone."""
    zone, clock = time.type_as(Aware).zone, ticks.by_clock(c, time).atom
    return c.apply(operator.eq, *(zone.at(c, clock, ir.word(fold))[0] for fold in (0, 1))).atom


@rule.for_each(COMPARISONS, Time, Time)
def compare(function: object, c: Context, left: Value, right: Value) -> Value:
    counts, _ = _counts(c, left, right)
    if isinstance(left.type, ticks.NumpyTime):
        import numpy as np

        return c.apply(np.bool_, c.apply(function, *counts))
    are_in_two_zones = isinstance(left.type, Aware) and left.type.family != right.type.family
    if not (are_in_two_zones and function in EQUALITIES):
        return c.apply(function, *counts)
    is_equal = c.either(
        c.apply(operator.eq, *counts).atom,
        lambda: boolean(c.all_of(_is_unambiguous(c, left), _is_unambiguous(c, right))),
        lambda: boolean(False),
    )
    return is_equal if function is operator.eq else boolean(c.negated(is_equal.atom))


def _out_of_range() -> NoReturn:
    raise OverflowError("date value out of range")


@rule.for_each(with_in_place("add"), Time, _is_duration, either_order=True)
@rule.for_each(with_in_place("sub"), Time, _is_duration)
def shift(function: object, c: Context, *pair: Value) -> Value:
    """A time plus or minus a duration."""
    time, duration = pair if _is_duration(pair[1].type) else pair[::-1]
    name, cls = OPERATORS[function], time.type_as(Time).exact
    if isinstance(time.type, ticks.NumpyTime) and isinstance(duration.type, ticks.NumpyTime):
        counts, unit = _in_one_unit(c, time, duration)
        return replace(time.type, unit=unit).of(exactly(c, name, *counts))
    need(cls in (dt.datetime, dt.date, dt.timedelta) and duration.type.cls is dt.timedelta)
    time, step = ticks.by_clock(c, time), count_of(duration)
    if cls is dt.date:
        step = c.apply(operator.floordiv, step, DAY)
    count = c.limited(exactly(c, name, count_of(time), step), ticks.RANGES[cls], _out_of_range)
    if isinstance(time.type, Aware):
        return Value(replace(time.type, count=count.bounds), count.atom, ir.word(0))
    return ticks.plain(cls, count)


@rule.for_each(with_in_place("sub"), Time, Time)
def subtract(function: object, c: Context, left: Value, right: Value) -> Value:
    need(left.type.cls is not dt.time)
    counts, duration = _counts(c, left, right)
    difference = exactly(c, "sub", *counts)
    return duration.of(exactly(c, "mul", difference, DAY if left.type.cls is dt.date else 1))


@rule.for_each(with_in_place("mul"), _is_duration, ty.Whole, either_order=True)
def multiply(function: object, c: Context, *pair: Value) -> Value:
    duration, number = pair if _is_duration(pair[0].type) else pair[::-1]
    if duration.type.cls is dt.timedelta and number.atom.kind == "i128":  # zero takes any factor
        number = c.either(c.nonzero(duration.atom), partial(c.as_int, number), lambda: integer(0))
    product = exactly(c, "mul", count_of(duration), ticks.in_a_word(c, number))
    return duration.type_as(Time).of(product)


@rule.for_each(_DIVISIONS, _is_duration, _is_duration)
def divide(function: object, c: Context, left: Value, right: Value) -> Value:
    counts, duration = _counts(c, left, right)
    is_numpy, is_true = isinstance(left.type, ticks.NumpyTime), function in with_in_place("truediv")
    has_remainder = function in (divmod, *with_in_place("mod"))

    def natively() -> Value:
        pair = (c.apply(float, each) if is_numpy and is_true else each for each in counts)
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
    return c.either(c.apply(operator.truth, counts[1]).atom, natively, by_zero, likely=True)


@rule.for_each(with_in_place("floordiv"), _is_a(dt.timedelta), ty.Whole)
def divide_by_int(function: object, c: Context, duration: Value, number: Value) -> Value:
    divisor = c.as_int(number)

    def natively() -> Value:
        return _DURATION.of(c.compute(function, count_of(duration), c.clipped(divisor, ty.I64)))

    return c.usually(c.fits(divisor, ty.I64), natively, _DURATION, function, duration, divisor)


@rule.for_each((operator.neg, operator.pos, abs), _is_duration)
def signed(function: object, c: Context, duration: Value) -> Value:
    return duration.type_as(Time).of(c.apply(function, count_of(duration)))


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
    """The days since 1970, and the microseconds since midnight or in a duration."""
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
_DIGITS = {
    "hour": (3600 * SECOND, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
    "days": (DAY, 0),
    "seconds": (SECOND, 86400),
    "microseconds": (1, SECOND),
}


@rule(getattr, Plain | Aware, str)
def attribute(c: Context, time: Value, name: str) -> Value:
    need(hasattr(time.type.cls, name))
    if name in _DIGITS:
        unit, modulus = _DIGITS[name]
        whole = c.apply(operator.floordiv, _day_and_clock(c, time)[1], unit)
        return c.apply(operator.mod, whole, modulus) if modulus else whole
    if name in ("year", "month", "day"):
        return _calendar(c, _day_and_clock(c, time)[0])[name]
    need(name in ("fold", "tzinfo"))
    if not isinstance(time.type, Aware):
        return constant(0 if name == "fold" else None)
    if name == "fold":
        return Value(ticks.FOLD, ticks.by_clock(c, time).atoms[1])
    return constant(time.type.zone.tzinfo)


@rule.for_each((dt.date.weekday, dt.date.isoweekday), _is_a(dt.date, dt.datetime))
def weekday(method: object, c: Context, time: Value) -> Value:
    since_monday = _scaled(c, _day_and_clock(c, time)[0], 1, _EPOCH_ORDINAL + 6, 7)[1]
    return since_monday if method is dt.date.weekday else exactly(c, "add", since_monday, 1)


@rule(dt.date.toordinal, _is_a(dt.date, dt.datetime))
def ordinal(c: Context, time: Value) -> Value:
    return exactly(c, "add", _day_and_clock(c, time)[0], _EPOCH_ORDINAL)


@rule.for_each([dt.datetime.date], _is_a(dt.datetime))
@rule.for_each([dt.datetime.time], Plain)
def part(method: object, c: Context, time: Value) -> Value:
    need(time.type.cls is dt.datetime)
    days, clock = _day_and_clock(c, time)
    return ticks.plain(dt.date, days) if method is dt.datetime.date else ticks.plain(dt.time, clock)


@rule(dt.timedelta.total_seconds, _is_a(dt.timedelta))
@rule(dt.datetime.timestamp, Aware)
def in_seconds(c: Context, time: Value) -> Value:
    return c.apply(operator.truediv, ticks.instant_of(c, time), SECOND)


@rule.for_each(_POINTS, ..., keywords=True)
def make_now(cls: type, c: Context, /, *arguments: Value, **keywords: Value) -> Value | None:
    """The time for arguments that are all constants, unless they make none."""
    given, named = [each.known for each in arguments], {k: v.known for k, v in keywords.items()}
    need(all(isinstance(each, int | dt.tzinfo | None) for each in (*given, *named.values())))
    try:
        made = constant(cls(*given, **named))
    except (TypeError, ValueError, OverflowError):
        return None
    return made if isinstance(made.type, Time) else None


@rule.for_each(_POINTS, ..., keywords=True)
def make(cls: type, c: Context, /, *arguments: Value, **keywords: Value) -> Value:
    need("tzinfo" not in keywords and all(isinstance(each.type, ty.Whole) for each in arguments))
    return c.guess(c.invoke(cls, *arguments, keywords=keywords), Plain(cls, ticks.RANGES[cls]))


@rule(dt.timedelta, ..., keywords=True)
def make_duration(c: Context, *arguments: Value, **keywords: Value) -> Value | None:
    given = dict(zip(_LENGTHS, arguments, strict=False)) | keywords
    need(len(given) == len(arguments) + len(keywords) and given.keys() <= _LENGTHS.keys())
    if not all(isinstance(each.type, ty.Whole) for each in given.values()):
        return c.guess(c.invoke(dt.timedelta, *arguments, keywords=keywords), _DURATION)
    if all(isinstance(each.known, int) for each in given.values()):
        return make_now(dt.timedelta, c, *arguments, **keywords)
    count = integer(0)
    for name, number in given.items():
        length = exactly(c, "mul", ticks.in_a_word(c, number), _LENGTHS[name])
        count = exactly(c, "add", count, length)
    return _DURATION.of(count)


@rule.for_each([cls.replace for cls in _POINTS], Plain | Aware, keywords=True)
def replaced(method: object, c: Context, time: Value, /, **changes: Value) -> Value:
    need("tzinfo" not in changes)
    return c.guess(c.invoke(method, time, keywords=changes), time.type.reboxed())
