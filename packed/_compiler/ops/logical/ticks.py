"""The types of times, each held as a count of ticks, with their zones and their codec."""

from __future__ import annotations

import datetime as dt
import operator
import sys
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NoReturn, Self

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, integer, ty
from packed._compiler.ops.logical.stored_numbers import OverInteger, Unboxed, counted
from packed._compiler.ops.storage.codecs import codec_of
from packed._compiler.ops.storage.places import Location, Slot
from packed._schema.logical import times as definitions
from packed._schema.logical.times import EPOCH, MICROSECOND, TICKS

SECOND = 10**6
DAY = 86400 * SECOND
FOLD = ty.Int(0, 1)
TICKS_IN_A_WORD = ty.Int(-ty.I64.high, ty.I64.high)  # the least word is NaT
_ENDS = dt.datetime.min, dt.datetime.max
RANGES = {
    dt.datetime: ty.Int(*((end - EPOCH) // MICROSECOND for end in _ENDS)),
    dt.date: ty.Int(*((end - EPOCH).days for end in _ENDS)),
    dt.time: ty.Int(0, DAY - 1),
    dt.timedelta: TICKS_IN_A_WORD,
}
_FROM_UTC, _NO_ZONE = ir.word(2), ir.address_of(None)
_core.runtime["prepare_times"]()


@cache
def _memory_of(zone: dt.tzinfo) -> bytearray:
    return bytearray(ir.from_runtime("ZONE_MEMORY"))


def _no_memory() -> NoReturn:
    raise MemoryError


@dataclass(frozen=True)
class Zone:
    """A `ZoneInfo`, or a `timezone`, of which those with one offset and name count as one."""

    key: object
    tzinfo: dt.tzinfo = field(compare=False)
    offset: int | None = field(compare=False)  # if it is fixed

    def at(self, c: Context, count: ir.Atom, fold: ir.Atom = _FROM_UTC) -> tuple[Value, Value]:
        """How far the clock is ahead of UTC, and the fold.

        The microseconds since 1970 are counted by the clock if a fold is given, and else in UTC.
        """
        if self.offset is not None:
            return integer(self.offset), integer(0)
        zone = ir.address_of(_memory_of(self.tzinfo)), ir.address_of(self.tzinfo)
        answer = c.routine("zone_answer", *zone, fold, count)
        c.check(c.compare("sge", answer, 0), _no_memory)
        offset = c.binary("sub", c.binary("mul", c.binary("lshr", answer, 1), SECOND), DAY)
        return Value(ty.Int(-DAY, DAY), offset), Value(FOLD, c.binary("and", answer, 1))


def zone_of(tzinfo: object) -> Zone | None:
    """None for a zone whose offsets may come from Python code, or that is made anew each time."""
    if type(tzinfo) is dt.timezone:
        return Zone(repr(tzinfo), tzinfo, tzinfo.utcoffset(None) // MICROSECOND)
    cls = getattr(sys.modules.get("_zoneinfo"), "ZoneInfo", None)
    key = getattr(tzinfo, "key", None) if type(tzinfo) is cls else None
    try:
        is_shared = cls is not None and key is not None and cls(key) is tzinfo
    except (LookupError, ValueError, OSError):
        return None
    return Zone(tzinfo, tzinfo, None) if is_shared and isinstance(tzinfo, dt.tzinfo) else None


class Time(Unboxed):
    """Any class of time. `count` is the interval that its ticks lie in."""

    exact: type
    count: ty.Int

    @property
    def family(self) -> Hashable:
        return self.widened()

    def merged(self, other: Self) -> ty.Type:
        return self if self == other else self.widened()

    def widened(self) -> ty.Type:
        return replace(self, count=RANGES.get(self.exact, TICKS_IN_A_WORD))

    def of(self, count: Value) -> Value:
        """Another time of this sort."""
        return Value(replace(self, count=count.bounds), count.atom)


def count_of(time: Value) -> Value:
    count = time.type_as(Time).count
    return integer(count.low) if count.low == count.high else Value(count, time.atom)


class Plain(Time):
    """A `date`, a `timedelta`, or a `time` or `datetime` that has no zone and no fold."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self.exact is dt.datetime:
            return c.routine("new_datetime", value, _NO_ZONE, 0)
        return c.routine(f"new_{self.exact.__name__}", value)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        if self.exact is dt.datetime:
            fold = c.routine("fold_in_zone", reference, _NO_ZONE, 0)
            c.leave_unless(c.compare("eq", fold, 0), otherwise)
        name = "plain_time" if self.exact is dt.time else self.exact.__name__
        return Value(self.widened(), counted(c, otherwise, f"count_of_{name}", reference))


def plain(cls: type, count: Value) -> Value:
    return Value(Plain(cls, count.bounds), count.atom)


class Aware(Time):
    """A `datetime` with a zone. Its atoms are a count and the fold.

    The count is by the zone's clock or, if `is_instant`, in UTC. The fold is then not known yet.
    """

    zone: Zone
    is_instant: bool = False
    family = ty.family_by("zone")

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("i64",) if self.is_instant else ("i64", "i64")

    def merged(self, other: Self) -> ty.Type:
        return self.widened() if self.is_instant == other.is_instant else self.reboxed()

    def reboxed(self) -> ty.Type:
        return Aware(dt.datetime, RANGES[dt.datetime], self.zone)

    def convert(self, c: Context, value: Value) -> Value:
        return Value(self, *(value.atoms if self.is_instant else by_clock(c, value).atoms))

    def box(self, c: Context, value: Value) -> ir.Atom:
        count, fold = by_clock(c, value).atoms
        return c.routine("new_datetime", count, ir.address_of(self.zone.tzinfo), fold)

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, dt.datetime), otherwise)
        zone = ir.address_of(self.zone.tzinfo), ir.word(self.zone.offset is not None)
        fold = c.routine("fold_in_zone", reference, *zone)
        c.leave_unless(c.compare("sge", fold, 0), otherwise)
        return Value(self.reboxed(), counted(c, otherwise, "count_of_datetime", reference), fold)


def by_clock(c: Context, time: Value) -> Value:
    """The same time, with the count that its attributes come from."""
    if not (isinstance(time.type, Aware) and time.type.is_instant):
        return time
    offset, fold = time.type.zone.at(c, time.atom)
    return Value(time.type.reboxed(), c.binary("add", time.atom, offset.atom, "nsw"), fold.atom)


def instant_of(c: Context, time: Value) -> Value:
    """The count, which is in UTC for an aware time."""
    if not isinstance(time.type, Aware) or time.type.is_instant:
        return count_of(time)
    return c.apply(operator.sub, count_of(time), time.type.zone.at(c, *time.atoms)[0])


def in_utc(c: Context, time: Value) -> Value:
    """The same instant, for a time that has been read from a field and so is in range there."""
    utc = Zone(repr(dt.UTC), dt.UTC, 0)
    return Value(Aware(dt.datetime, RANGES[dt.datetime], utc, True), instant_of(c, time).atom)


class NumpyTime(Time):
    """A `datetime64` or `timedelta64` that is not NaT."""

    unit: str

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.routine("new_numpy_time", value, ir.address_of(self.exact(0, self.unit)))

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        model = ir.address_of(self.exact(0, self.unit))
        return Value(self.widened(), counted(c, otherwise, "count_of_numpy_time", reference, model))


def _numpy_literal(value: object) -> Value | None:
    import numpy as np

    if not isinstance(value, np.datetime64 | np.timedelta64):
        return None
    (unit, multiple), count = np.datetime_data(value.dtype), int(value.astype("i8"))
    if unit not in TICKS or multiple != 1 or count == ty.I64.low:
        return None
    return Value(NumpyTime(type(value), ty.Int(count, count), unit), ir.word(count))


@ty.folder
def time_literal(value: object) -> Value | None:
    cls = type(value)
    if cls.__module__ == "numpy" and cls.__name__ in ("datetime64", "timedelta64"):
        return _numpy_literal(value)
    if cls not in RANGES or not isinstance(value, dt.timedelta | dt.date | dt.time):
        return None
    if isinstance(value, dt.timedelta):
        fits = abs(value.days) < ty.I64.high // DAY
        return plain(cls, integer(value // MICROSECOND)) if fits else None
    moment = dt.datetime.combine(EPOCH, value) if isinstance(value, dt.time) else value
    if not isinstance(moment, dt.datetime):
        return plain(cls, integer((moment - EPOCH.date()).days))
    count = integer((moment.replace(tzinfo=None) - EPOCH) // MICROSECOND)
    if cls is dt.datetime and (zone := zone_of(moment.tzinfo)):
        return Value(Aware(cls, count.bounds, zone), count.atom, ir.word(moment.fold))
    return plain(cls, count) if moment.tzinfo is None and not moment.fold else None


@ty.folder
def zone_literal(value: object) -> Value | None:
    return Value(ty.Known(value)) if issubclass(type(value), dt.tzinfo) and zone_of(value) else None


@ty.classifier
def time_type(value: object, depth: int) -> ty.Type | None:
    literal = time_literal(value)
    return literal.type.reboxed() if literal else None


def _too_long() -> NoReturn:
    raise OverflowError("a time in compiled code has grown past 64 bits of its unit")


def in_a_word(c: Context, number: Value) -> Value:
    """An int that a count is to be made from. One that needs more than a word raises."""
    return c.limited(c.as_int(number), ty.I64, _too_long)


def exactly(c: Context, name: str, left: Value, right: Value | int) -> Value:
    """The sum, difference or product of two counts. It raises past a word, in every mode."""
    right = integer(right) if isinstance(right, int) else right
    result = left.bounds.span(getattr(operator, name), right.bounds)
    if result.lies_within(TICKS_IN_A_WORD):
        return c.unbounded(name, left, right)
    count = c.binary(name, left.atom, right.atom)
    overflows = c.emit(f"{name}_overflows", "i1", left.atom, right.atom)
    c.check(c.all_of(c.negated(overflows), c.compare("ne", count, ty.I64.low)), _too_long)
    return c.clipped(Value(result, count), TICKS_IN_A_WORD)


@codec_of(definitions.Time)
class TimeField(OverInteger[definitions.Time]):
    """It stores ticks of its unit, each of which is `scale` of the count in a register."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot)
        logical, cls, zone = self.logical, self.logical.classes[0], zone_of(self.logical.zone)
        self.scale = 1 if logical.is_numpy or cls is dt.date else logical.tick_microseconds
        counts = RANGES.get(cls, TICKS_IN_A_WORD)
        self.type: Time = Plain(cls, counts)
        if logical.is_numpy:
            self.type = NumpyTime(cls, counts, logical.unit)
        elif zone is not None:  # whose clock must be in range too
            first, last = (zone.tzinfo.utcoffset(end) // MICROSECOND for end in _ENDS)  # type: ignore[operator]
            counts = ty.Int(counts.low - min(first, 0), counts.high - max(last, 0))
            self.type = Aware(cls, counts, zone, is_instant=True)

    def _in_steps_of(self, size: int) -> ty.Int:
        """The numbers whose product with this is a count that is in range."""
        return ty.Int(-(-self.type.count.low // size), self.type.count.high // size)

    def is_native(self) -> bool:
        return self.logical.zone is None or not isinstance(self.type, Plain)

    def load(self, c: Context, at: Location, place: Value | None = None) -> Value:
        ticks = self.load_within(c, at, self._in_steps_of(self.scale))
        return Value(self.type, exactly(c, "mul", ticks, self.scale).atom)

    def _ticks_in(self, given: ty.Type) -> int:
        """How many of the field's counts make one of this type's, or 0 if no whole number does."""
        own = self.logical.unit
        finer, rest = divmod(TICKS[given.unit if isinstance(given, NumpyTime) else own], TICKS[own])
        return 0 if rest else int(finer)

    def accepts(self, given: ty.Type) -> bool:
        is_alike = type(given) is type(self.type) and given.cls is self.type.cls
        return is_alike and 0 < self._ticks_in(given) < 2**63

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        count, finer = instant_of(c, value), self._ticks_in(value.type)
        fits = c.fits(count, self._in_steps_of(finer))
        if self.scale > 1:
            fits = c.all_of(fits, c.compare("eq", c.binary("srem", count.atom, self.scale), 0))
        return Value(self.type, c.binary("mul", count.atom, finer)), fits

    def number_for(self, c: Context, converted: Value) -> ir.Atom:
        return c.binary("sdiv", instant_of(c, converted).atom, self.scale)
