"""Times in compiled code.

As in Python, a datetime with a zone is a reading of that zone's clock: two in one zone compare and
subtract by the clock, and a duration moves the clock. Only a store, or a time in another zone,
needs the instant.
"""

import datetime as dt
import functools
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import NativeValue, unbox

from packed._jit.codegen.emit import FALSE, NULL, TRUE, WORD, Code, Options, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import Conversion, lower_cast, lower_constant
from packed._jit.ops.calendar import (
    DAY,
    FROM_CLOCK,
    FROM_UTC,
    LEAST,
    MOST,
    RANGES,
    SECOND,
    ask_zone,
    floored,
    name_of_zone,
    year_month_day,
)
from packed._jit.ops.numbers import arithmetic
from packed._jit.types.base import NUMBER, Visible
from packed._jit.types.invocables import Emitter
from packed._jit.types.leaves import Slot, load_number, store_number
from packed._jit.types.positions import address
from packed._jit.types.wholes import is_whole, whole
from packed._types.logical.times import EPOCH, MICROSECOND, TICKS, zone_named

_DURATIONS = {"datetime": "timedelta", "date": "timedelta", "datetime64": "timedelta64"}
_ORDERS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# Each attribute's unit in microseconds, and how many of those make the next.
_CLOCK = {"hour": (3600 * SECOND, 24), "minute": (60 * SECOND, 60), "second": (SECOND, 60)}
_CLOCK["microsecond"] = 1, SECOND
_SPAN = {"days": (DAY, 0), "seconds": (SECOND, 86400), "microseconds": (1, SECOND)}


class Time(Visible, types.Hashable):
    """`kind` names its class. Python's classes count microseconds, except that dates count days."""

    kind: str
    unit: str
    zone: str | None

    def describe(self) -> str:
        return self.kind + (
            f"[{self.unit}]" if self.is_numpy else f" in {self.zone}" * bool(self.zone)
        )

    def members(self) -> dict[str, Any]:
        return {"ticks": NUMBER, "fold": NUMBER}

    @property
    def is_numpy(self) -> bool:
        return self.kind.endswith("64")

    @property
    def python_class(self) -> Any:
        return getattr(np if self.is_numpy else dt, self.kind)

    def unify(self, context: Any, other: Any) -> Any:
        return other if self.can_convert_to(context, other) else super().unify(context, other)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if _numpy_type(other) == self else None

    def special(self, code: Code, name: str, this: Value, *args: Value) -> Value | None:
        if not args:
            return _unary(code, name, this)
        other = _as_time(code, args[0])
        if isinstance(other.type, Time) and other.type.is_numpy != self.is_numpy:
            raise Refusal(f"compiled code cannot combine a {self} with a {other.type}: convert one")
        if name in _ORDERS:
            return _compared(code, name, this, other)
        is_reflected = name in ("radd", "rsub", "rmul", "rtruediv", "rfloordiv", "rmod")
        pair = (other, this) if is_reflected else (this, other)
        return _arithmetic(code, name[is_reflected:], *pair)

    @property
    def methods(self) -> dict[str, Emitter]:
        methods: dict[str, dict[str, Emitter]] = {
            "timedelta": {"total_seconds": _total_seconds},
            "datetime": {"date": _date_of, "weekday": _weekday},
            "date": {"weekday": _weekday},
        }
        return methods.get(self.kind, {})

    def attribute(self, code: Code, name: str, this: Value) -> Value | None:
        if self.kind in ("datetime", "date") and name in ("year", "month", "day"):
            return Value(NUMBER, year_month_day(code, _ticks(code, _date_of(code, this)))[name])
        table = {"datetime": _CLOCK, "time": _CLOCK, "timedelta": _SPAN}.get(self.kind, {})
        if name not in table:
            return None
        unit, count = table[name]
        number = floored(code, _ticks(code, this), WORD(unit))[0]
        return Value(NUMBER, floored(code, number, WORD(count))[1] if count else number)

    def boxed(self, code: Code, api: Any, this: Value) -> Any:
        maker = api.unserialize(api.serialize_object(functools.partial(_joined, *self.key)))
        parts = [api.long_from_longlong(code.get(this, name)) for name in self.members()]
        made = api.call_function_objargs(maker, parts)
        for each in (maker, *parts):
            api.decref(each)
        return made


TIMEDELTA, DATE = Time("timedelta", "us", None), Time("date", "D", None)


def time_type(value: object) -> Time | None:
    """The type of one of Python's own times."""
    if type(value) not in (dt.datetime, dt.date, dt.timedelta, dt.time):
        return None
    zone = getattr(value, "tzinfo", None)
    name = None if zone is None else name_of_zone(zone)
    if zone is not None and (name is None or type(value) is dt.time):
        raise Refusal(
            f"compiled code takes a datetime with a ZoneInfo or a fixed offset, not {value!r}"
        )
    return Time(type(value).__name__, "D" if type(value) is dt.date else "us", name)


def _split(value: Any) -> tuple[int, int]:
    """The ticks and the fold."""
    if isinstance(value, dt.time):
        value = dt.datetime.combine(EPOCH, value)
    if isinstance(value, dt.datetime):
        return (value.replace(tzinfo=None) - EPOCH) // MICROSECOND, value.fold
    ticks = (value - EPOCH.date()).days if isinstance(value, dt.date) else value // MICROSECOND
    if not LEAST < ticks <= MOST:
        raise OverflowError(f"compiled code counts microseconds in 64 bits, too few for {value!r}")
    return ticks, 0


def _joined(kind: str, unit: str, zone: str | None, ticks: int, fold: int) -> Any:
    if kind.endswith("64"):
        return getattr(np, kind)(ticks, unit)
    span = dt.timedelta(ticks) if kind == "date" else ticks * MICROSECOND
    if kind == "timedelta":
        return span
    moment = (EPOCH + span).replace(tzinfo=zone_named(zone) if zone else None, fold=fold)
    return moment if kind == "datetime" else getattr(moment, kind)()


@unbox(Time)
def _unbox(kind: Time, argument: Any, c: Any) -> Any:
    code, api = Code(c.context, c.builder, Options()), c.pyapi
    splitter, result = (
        api.unserialize(api.serialize_object(_split)),
        code.variable(code.zero(kind).ll),
    )
    pair = api.call_function_objargs(splitter, [argument])
    api.decref(splitter)
    with c.builder.if_then(code.compare(pair, "!=", NULL)):
        ticks, fold = (api.long_as_longlong(api.tuple_getitem(pair, at)) for at in range(2))
        c.builder.store(code.make(kind, ticks=ticks, fold=fold).ll, result)
        api.decref(pair)
    return NativeValue(c.builder.load(result), is_error=code.compare(pair, "==", NULL))


@lower_constant(Time)
def _constant(context: Any, builder: Any, kind: Time, value: Any) -> Any:
    ticks, fold = _split(getattr(value, "_constant_", value))
    return Code(context, builder, Options()).make(kind, ticks=ticks, fold=fold).ll


@lower_cast(Time, types.NPDatetime)
@lower_cast(Time, types.NPTimedelta)
def _to_numbas(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.extract_value(value, 0)


def _numpy_type(kind: Any) -> Time | None:
    if not isinstance(kind, types.NPDatetime | types.NPTimedelta):
        return None
    return Time(
        "datetime64" if isinstance(kind, types.NPDatetime) else "timedelta64", kind.unit, None
    )


def _as_time(code: Code, value: Value) -> Value:
    """Numba has its own types for NumPy's times."""
    kind = _numpy_type(value.type)
    if kind is not None and kind.unit not in TICKS:
        raise Refusal(f"{value.type} has no fixed length: convert it to days or a smaller unit")
    return value if kind is None else code.make(kind, ticks=value.ll)


def _ticks(code: Code, value: Value, unit: str | None = None) -> Any:
    """In the value's unit or a smaller one."""
    ticks = code.get(value, "ticks")
    if value.type.is_numpy:
        code.require(code.compare(ticks, "!=", LEAST), ValueError, "compiled code cannot use NaT")
    factor = TICKS[value.type.unit] // TICKS[unit or value.type.unit]
    return ticks if factor == 1 else _exactly(code, "smul", ticks, WORD(min(factor, MOST)))


def _exactly(code: Code, name: str, first: Any, second: Any) -> Any:
    pair = getattr(code.builder, f"{name}_with_overflow")(first, second)
    fits = code.builder.not_(code.builder.extract_value(pair, 1))
    code.require(fits, OverflowError, "this time is too far from zero for 64 bits")
    return code.builder.extract_value(pair, 0)


def _require_within(code: Code, ticks: Any, least: int, most: int, message: str) -> None:
    span = WORD(most - least)
    inside = code.builder.icmp_unsigned("<=", code.builder.sub(ticks, WORD(least)), span)
    code.require(inside, OverflowError, message)


def _made(code: Code, kind: Time, ticks: Any) -> Value:
    least, most = RANGES.get(kind.kind, (LEAST + 1, MOST))
    _require_within(code, ticks, least, most, f"the result is outside the range of {kind.kind}")
    return code.make(kind, ticks=ticks)


def instant(code: Code, value: Value, fold: Any = None) -> Any:
    """In UTC, if it has a zone."""
    ticks = code.get(value, "ticks")
    if value.type.zone is None:
        return ticks
    question = code.add(FROM_CLOCK, code.get(value, "fold") if fold is None else fold)
    return code.builder.sub(ticks, ask_zone(code, value.type.zone, question, ticks)[0])


def load(code: Code, slot: Slot, pointer: Any) -> Value:
    kind, unit, zone = slot.info.logical.details()  # type: ignore[union-attr]
    ticks = load_number(code, slot, pointer).ll
    if kind.endswith("64"):
        return code.make(Time(kind, unit, None), ticks=ticks)
    result = Time(kind, "D" if kind == "date" else "us", zone)
    factor, (least, most) = TICKS[unit] // TICKS[result.unit], RANGES.get(kind, (-MOST, MOST))
    message = f"{slot.label} holds a time outside the range of {kind}"
    _require_within(code, ticks, -(-least // factor), most // factor, message)
    ticks = code.multiply(ticks, factor)
    if zone is None:
        return code.make(result, ticks=ticks)
    offset, fold = ask_zone(code, zone, FROM_UTC, ticks)
    return code.change(_made(code, result, code.add(ticks, offset)), fold=fold)


def store(code: Code, slot: Slot, position: Value, value: Value) -> None:
    kind, unit, zone = slot.info.logical.details()  # type: ignore[union-attr]
    value, refusal = _as_time(code, value), f"{slot.summary} and cannot hold"
    given = value.type
    numpy_kind = {"date": "datetime64", "time": None}.get(kind, kind.removesuffix("64") + "64")
    if not isinstance(given, Time) or given.kind not in (kind.removesuffix("64"), numpy_kind):
        raise Missing(TypeError, f"{refusal} a {types.unliteral(given)}")
    if (zone is None) != (given.zone is None) and not (given.is_numpy and kind.endswith("64")):
        raise Missing(ValueError, f"{refusal} a time with{'out' * bool(zone)} a zone")
    if given.zone is not None:
        value = code.make(Time(given.kind, given.unit, None), ticks=instant(code, value))
    if TICKS[unit] <= TICKS[given.unit]:
        ticks = _ticks(code, value, unit)
    else:
        factor = WORD(min(TICKS[unit] // TICKS[given.unit], MOST))
        ticks, rest = floored(code, _ticks(code, value), factor)
        message = f"{refusal} a time that is not a whole number of {unit}"
        code.require(code.compare(rest, "==", 0), ValueError, message)
    if kind in ("datetime", "date") and (given.is_numpy or zone):
        factor, (least, most) = TICKS[unit] // TICKS["D" if kind == "date" else "us"], RANGES[kind]
        _require_within(
            code, ticks, least // factor, most // factor, f"{refusal} a time so far off"
        )
    store_number(code, slot, address(code, position), Value(NUMBER, ticks))


def _aligned(code: Code, left: Value, right: Value) -> tuple[Any, Any, str]:
    """Two counts of one unit, on one clock."""
    if left.type.zone != right.type.zone and left.type.kind == right.type.kind:
        return instant(code, left), instant(code, right), "us"
    unit = min(left.type.unit, right.type.unit, key=TICKS.__getitem__)
    return _ticks(code, left, unit), _ticks(code, right, unit), unit


def _are_alike(left: Value, right: Value) -> bool:
    if not isinstance(left.type, Time) or not isinstance(right.type, Time):
        return False
    return (left.type.kind, left.type.zone is None) == (right.type.kind, right.type.zone is None)


def _compared(code: Code, name: str, left: Value, right: Value) -> Value | None:
    if not _are_alike(left, right):
        if left.type.is_numpy and right.type != types.none:
            raise Refusal(f"compiled code cannot compare a {left.type} with a {right.type}")
        return None
    first, second, _ = _aligned(code, left, right)
    result = code.compare(first, _ORDERS[name], second)
    if name == "eq" and left.type.zone != right.type.zone:
        # In Python, a reading that a clock shows twice or never equals nothing in another zone.
        for each in (left, right):
            is_plain = code.compare(instant(code, each, 0), "==", instant(code, each, 1))
            result = code.builder.and_(result, is_plain)
    return Value(types.boolean, result)


def _is_duration(value: Value) -> bool:
    return isinstance(value.type, Time) and value.type.kind.startswith("timedelta")


def _arithmetic(code: Code, name: str, left: Value, right: Value) -> Value | None:
    if name in ("add", "mul") and _is_duration(left) == (name == "add") != _is_duration(right):
        left, right = right, left
    if not isinstance(left.type, Time) or left.type.kind == "time":
        return None
    kind = left.type
    if name == "sub" and kind.kind in _DURATIONS and _are_alike(left, right):
        first, second, unit = _aligned(code, left, right)
        span = code.make(
            Time(_DURATIONS[kind.kind], unit, None), ticks=_exactly(code, "ssub", first, second)
        )
        result = span.type if kind.is_numpy else TIMEDELTA
        return _made(code, result, _ticks(code, span, result.unit))
    if name in ("add", "sub") and _is_duration(right):
        if kind.kind == "date":
            first, unit = _ticks(code, left), "D"
            second = floored(code, _ticks(code, right), WORD(DAY))[0]
        else:
            first, second, unit = _aligned(code, left, right)
        return _made(
            code, Time(kind.kind, unit, kind.zone), _exactly(code, f"s{name}", first, second)
        )
    return _scaled(code, name, left, right) if _is_duration(left) else None


def _scaled(code: Code, name: str, span: Value, by: Value) -> Value | None:
    """A duration times a number, or divided by a number or another duration."""
    kind = span.type
    if _is_duration(by) and name in ("truediv", "floordiv", "mod"):
        first, second, unit = _aligned(code, span, by)
    elif is_whole(by.type) and (name == "mul" or (name == "floordiv" and not kind.is_numpy)):
        first, second, unit = _ticks(code, span), _integer(code, by), kind.unit
    else:
        return None
    if name == "mul":
        return _made(code, kind, _exactly(code, "smul", first, second))
    code.require(code.compare(second, "!=", 0), ZeroDivisionError, "division by zero")
    if name == "truediv" and kind.is_numpy:
        reals = (code.cast(Value(NUMBER, each), types.float64) for each in (first, second))
        return Value(types.float64, code.builder.fdiv(*reals))
    if name == "truediv":
        return arithmetic.binary(code, name, Value(NUMBER, first), Value(NUMBER, second))
    quotient, rest = floored(code, first, second)
    if name == "floordiv" and _is_duration(by):
        return Value(NUMBER, quotient)
    return code.make(Time(kind.kind, unit, None), ticks=rest if name == "mod" else quotient)


def _integer(code: Code, value: Value) -> Any:
    number = whole(code, value)
    fits = code.compare(code.compare(number.bits, "<", 0), "==", number.negative)
    code.require(fits, OverflowError, "this time is too far from zero for 64 bits")
    return number.bits


def _unary(code: Code, name: str, value: Value) -> Value | None:
    kind = value.type
    if name == "hash":
        if kind.is_numpy:  # equal times in other units must hash alike
            ticks = code.builder.mul(_ticks(code, value), WORD(TICKS[kind.unit] // TICKS["ns"]))
            return Value(NUMBER, ticks)
        return Value(NUMBER, instant(code, value, 0))
    if name == "bool" and (kind.is_numpy or _is_duration(value)):
        return Value(types.boolean, code.compare(code.get(value, "ticks"), "!=", 0))
    if name not in ("neg", "pos", "abs") or not _is_duration(value):
        return None
    ticks = _ticks(code, value)
    flips = code.compare(ticks, "<", 0) if name == "abs" else TRUE if name == "neg" else FALSE
    return code.make(kind, ticks=code.builder.select(flips, code.builder.neg(ticks), ticks))


def _total_seconds(code: Code, span: Value, /) -> Value:
    return arithmetic.binary(code, "truediv", code.part(span, "ticks"), Value(NUMBER, WORD(SECOND)))


def _date_of(code: Code, value: Value, /) -> Value:
    per_day = WORD(1 if value.type.kind == "date" else DAY)
    return code.make(DATE, ticks=floored(code, _ticks(code, value), per_day)[0])


def _weekday(code: Code, value: Value, /) -> Value:
    days = code.add(_ticks(code, _date_of(code, value)), EPOCH.weekday())
    return Value(NUMBER, floored(code, days, WORD(7))[1])


def new_timedelta(code: Code, /, *args: Value, **named: Value) -> Value:
    units = ("days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks")
    given = [*zip(units, args, strict=False), *named.items()]
    if len({unit for unit, _ in given} & set(units)) != len(args) + len(named):
        raise Refusal(f"timedelta() takes each of {', '.join(units)} at most once")
    total = WORD(0)
    for unit, count in given:
        if not is_whole(count.type):
            raise Refusal(f"in compiled code, timedelta() takes integers, not {count.type}")
        tick = WORD(dt.timedelta(**{unit: 1}) // MICROSECOND)
        total = _exactly(code, "sadd", total, _exactly(code, "smul", _integer(code, count), tick))
    return _made(code, TIMEDELTA, total)


def _written_out(code: Code, cls: type, args: tuple[Value, ...], named: dict[str, Value]) -> Value:
    """For a datetime, date or time that is written out, as in `date(2024, 3, 8)`."""

    if not all(isinstance(v.type, types.IntegerLiteral) for v in (*args, *named.values())):
        raise Refusal(f"in compiled code, {cls.__name__}() takes only literal integers")
    keywords = {name: value.type.literal_value for name, value in named.items()}
    try:
        made = cls(*(value.type.literal_value for value in args), **keywords)
    except (TypeError, ValueError, OverflowError) as error:
        raise Missing(type(error), str(error)) from None
    ticks, fold = _split(made)
    return code.make(time_type(made), ticks=ticks, fold=fold)


def new_datetime(code: Code, /, *args: Value, **named: Value) -> Value:
    return _written_out(code, dt.datetime, args, named)


def new_date(code: Code, /, *args: Value, **named: Value) -> Value:
    return _written_out(code, dt.date, args, named)


def new_time(code: Code, /, *args: Value, **named: Value) -> Value:
    return _written_out(code, dt.time, args, named)


CONSTRUCTORS: dict[Any, Emitter] = {
    dt.timedelta: new_timedelta,
    dt.datetime: new_datetime,
    dt.date: new_date,
    dt.time: new_time,
}
