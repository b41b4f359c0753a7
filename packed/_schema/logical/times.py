"""Instants, dates, durations and times of day, each stored as a count of ticks."""

from __future__ import annotations

import copy
import datetime as dt
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from packed._core import LayoutError, TypeInfo
from packed._markers import Unit
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Comparison, Logical, RowError, logical_type

if TYPE_CHECKING:
    from numpy.typing import NDArray

EPOCH = dt.datetime(1970, 1, 1)
MICROSECOND = dt.timedelta(microseconds=1)
_NOT_A_TIME = -(2**63)
# In attoseconds, NumPy's finest unit.
TICKS = {unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))}
TICKS |= {unit: n * 10**18 for unit, n in (("m", 60), ("h", 3600), ("D", 86400), ("W", 604800))}
_UNITS = {
    **dict.fromkeys(("datetime", "timedelta", "time"), ("s", "ms", "us")),
    **dict.fromkeys(("datetime64", "timedelta64"), ("s", "ms", "us", "ns")),
    "date": ("D",),
}
_INSTANTS = ("datetime", "datetime64", "date")


def zone_name(name: str) -> str:
    """Spells an offset such as "+0530" or "+05" as every reader knows it: "+05:30"."""
    offset = re.fullmatch(r"([+-]\d\d):?(\d\d)?", name)
    return f"{offset[1]}:{offset[2] or '00'}" if offset else name


def zone_named(name: str) -> dt.tzinfo:
    """The zone that Arrow names: "UTC", an offset such as "+05:30", or one from the IANA."""
    if name == "UTC":
        return dt.UTC
    if re.fullmatch(r"[+-]\d\d:\d\d", name):
        return dt.time.fromisoformat("00:00" + name).tzinfo or dt.UTC
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def in_utc(dtype: Any) -> Any:
    """A `datetime64` dtype with a mark, which views and copies keep, that its times are in UTC."""
    import numpy as np

    return np.dtype(dtype.str, metadata={"timezone": "UTC"})


def is_in_utc(dtype: Any) -> bool:
    return (dtype.metadata or {}).get("timezone") == "UTC"


@logical_type
class Time(Logical):
    """`kind` is the name of the class that it reads as."""

    tag = "time"
    storage = ("int",)
    takes_least = False  # the count that NumPy reads as NaT is a time like any other to Arrow

    def __init__(self, kind: str, unit: str, tz: str | None = None) -> None:
        if unit not in _UNITS[kind]:
            finer = ": numpy.datetime64 and timedelta64 can hold nanoseconds" * (unit == "ns")
            raise LayoutError(f"the unit of {kind} is one of {_UNITS[kind]}, not {unit!r}{finer}")
        if tz is not None and not kind.startswith("datetime"):
            raise LayoutError(f"{kind} has no time zone")
        tz = tz and zone_name(tz)
        try:
            self.zone = None if tz is None else zone_named(tz)
        except (LookupError, ValueError, OSError):
            raise LayoutError(f"{tz!r} is not a time zone that this machine knows") from None
        self.kind, self.unit, self.tz = kind, unit, tz
        self.is_numpy = kind.endswith("64")
        self.tick_microseconds = TICKS[unit] // TICKS["us"]
        self.dtype = f"{'M' if kind in _INSTANTS else 'm'}8[{unit}]"
        self.view_dtype = None if kind == "date" else self.dtype
        self.compares_columns = self.view_dtype is None
        self.classes = (getattr(__import__("numpy") if self.is_numpy else dt, kind),)

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        kind = getattr(base, "__name__", "")
        module = sys.modules.get("numpy" if kind.endswith("64") else "datetime")
        if Unit not in markers or kind not in _UNITS or getattr(module, kind, None) is not base:
            return None
        unit = markers.pop(Unit)
        time = cls(kind, *unit._arguments)
        name = f"{kind}[{time.unit}{f', {time.tz}' if time.tz else ''}]"
        storage = "i32" if kind == "date" else "i64"
        return factory.over_number(time, name, Annotated[base, unit], storage, order)

    def details(self) -> list[Any]:
        return [self.kind, self.unit, self.tz]

    def load(self, stored: int) -> Any:
        if self.is_numpy:
            return self.classes[0](stored, self.unit)
        try:
            span = stored * self.tick_microseconds * MICROSECOND
            if self.kind == "timedelta":
                return span
            if self.kind == "time" and span.days:
                raise OverflowError
            if self.zone is not None:
                return self.zone.fromutc((EPOCH + span).replace(tzinfo=self.zone))
            moment = EPOCH + span
        except OverflowError:
            raise OverflowError(f"outside the range of {self.kind}") from None
        return moment if self.kind == "datetime" else getattr(moment, self.kind)()

    def store(self, value: Any) -> int:
        ticks, rest = divmod(self._attoseconds(value), TICKS[self.unit])
        if rest:
            raise ValueError(f"it is not a whole number of {self.unit}: round it first")
        if not _NOT_A_TIME < ticks < 2**63:
            raise OverflowError(f"it is too far from zero for 64 bits of {self.unit}")
        self.load(ticks)
        return int(ticks)

    def _attoseconds(self, value: Any) -> int:
        wanted = getattr(dt, self.kind.removesuffix("64"))
        numpy_class = "datetime64" if self.kind in _INSTANTS else "timedelta64"
        is_numpy = type(value).__name__ == numpy_class and self.kind != "time"
        if not is_numpy and (
            not isinstance(value, wanted) or (wanted is dt.date and isinstance(value, dt.datetime))
        ):
            raise TypeError(f"it takes a {self.kind}, not {type(value).__name__}")
        if value != value:
            raise ValueError("a missing time is None, in an optional field")
        if is_numpy:
            if self.zone is not None and not self.is_numpy:
                self._require_zone(False)
            ticks, tick = _ticks_of(value.reshape(1))
            return int(ticks[0]) * tick
        if hasattr(value, "utcoffset"):
            self._require_zone(value.utcoffset() is not None)
        if hasattr(value, "asm8"):  # pandas' classes, which can hold nanoseconds
            ticks, tick = _ticks_of(value.asm8.reshape(1))
            return int(ticks[0]) * tick
        finer = getattr(value, "nanosecond", 0) * TICKS["ns"]
        if wanted is dt.datetime:
            value -= EPOCH.replace(tzinfo=self.zone and dt.UTC)
        elif wanted is dt.date:
            value -= EPOCH.date()
        elif wanted is dt.time:
            value = dt.datetime.combine(EPOCH, value, None) - EPOCH
        return int(value // MICROSECOND * TICKS["us"] + finer)

    def _require_zone(self, is_aware: bool) -> None:
        if is_aware and self.zone is None:
            remedy = ": declare Unit(..., tz=...)" * self.kind.startswith("datetime")
            raise ValueError(f"it has a time zone and the field has none{remedy}")
        if self.zone is not None and not is_aware:
            raise ValueError(f"it has no time zone and the field is in {self.tz}")

    def imported(self, value: Any) -> Any:
        """The time that a cell stands for. It may be ISO text, or for a date a midnight."""
        if isinstance(value, str) and self.kind != "timedelta" and self.kind != "timedelta64":
            value = self._parsed(value)
        if self.kind == "date" and isinstance(value, dt.datetime):
            return value.date() if _is_day(value) else value
        if self.kind.startswith("datetime") and type(value) is dt.date:
            return dt.datetime.combine(value, dt.time())
        return value

    def _parsed(self, text: str) -> Any:
        value = (dt.time if self.kind == "time" else dt.datetime).fromisoformat(text.strip())
        finer = re.search(r"[.,]\d{6}(\d*[1-9])", text)  # digits that Python drops
        if finer is None:
            return value
        if self.unit != "ns" or len(finer[1]) > 3:
            raise ValueError(f"{text!r} is not a whole number of {self.unit}")
        return self.load(self.store(value) + int(finer[1].ljust(3, "0")))

    def shortcut(self) -> tuple[str, int, object]:
        if self.is_numpy:
            return "numpy time", 0, self.load(0)
        return self.kind, self.tick_microseconds, self.zone

    def sorts_as_stored(self) -> bool:
        return True

    def compares_as_stored(self) -> bool:
        return True

    def exact_classes(self) -> tuple[type, ...]:
        """search.c first sets aside the aware times that this does not hold for."""
        return () if self.is_numpy else self.classes

    def has_one_form(self, value: Any) -> bool:
        return type(value) in self.classes

    def compared(
        self, column: NDArray[Any], compare: Comparison, value: Any
    ) -> NDArray[Any] | None:
        is_date = self.kind == "date" and type(value) is dt.date
        return compare(column, self.store(value)) if is_date else None

    def sort_key(self, value: Any) -> Any:
        """What orders a time: for an aware one, its instant.

        By the instant. Python compares two times in one zone by the clock, which can go back.
        """
        is_aware = self.zone is not None and not self.is_numpy
        return value - EPOCH.replace(tzinfo=dt.UTC) if is_aware else value

    def _checked(self, ticks: NDArray[Any]) -> NDArray[Any]:
        """Refuses what no table can hold in a column of this type."""
        if self.kind == "time":
            _require_range(ticks, 0, TICKS["D"] // TICKS[self.unit] - 1, "not a time of day")
        elif self.kind == "date":
            _require_range(ticks, -(2**31), 2**31 - 1, "outside the range of a date")
        elif len(ticks) and not self.takes_least and ticks.min() == _NOT_A_TIME:
            raise RowError(int(ticks.argmin()), ValueError("NaT is not a time: it takes None"))
        return ticks

    def when_optional(self) -> Time:
        twin = copy.copy(self)
        twin.takes_least = True
        return twin

    def to_numpy(self, column: NDArray[Any]) -> NDArray[Any]:
        return column.astype("i8").view(self.dtype)

    def to_arrow(self, column: NDArray[Any]) -> Any:
        import pyarrow as pa

        if self.kind == "time":
            kind = (pa.time64 if self.unit == "us" else pa.time32)(self.unit)
        elif self.kind == "date":
            kind = pa.date32()
        else:
            is_instant = self.kind in _INSTANTS
            kind = pa.timestamp(self.unit, self.tz) if is_instant else pa.duration(self.unit)
        ticks = self._checked(column).astype(f"i{kind.byte_width}", copy=False)
        return pa.array(ticks).view(kind)

    def to_pandas(self, column: NDArray[Any], optional: bool) -> Any:
        import pandas as pd

        times = self.to_numpy(column)
        array = pd.array(times.astype("M8[s]") if self.kind == "date" else times, copy=False)
        return array if self.zone is None else array.tz_localize("UTC").tz_convert(self.zone)

    def _rescaled(self, ticks: NDArray[Any], tick: int, is_aware: bool | None) -> NDArray[Any]:
        """Counts of this unit for those of another.

        From counts of `tick` attoseconds. `is_aware` is None if they suit any field.
        """
        if is_aware is not None:
            self._require_zone(is_aware)
        mine = TICKS[self.unit]
        if tick % mine == 0 and tick != mine:
            most = (2**63 - 1) // (tick // mine)
            _require_range(ticks, -most, most, f"too far from zero for 64 bits of {self.unit}")
            ticks = ticks.astype("i8") * (tick // mine if most else 0)
        elif tick != mine:
            is_simple = mine % tick == 0 and mine // tick < 2**63
            scaled, by = (
                (ticks.astype("i8"), mine // tick)
                if is_simple
                else (ticks.astype(object) * tick, mine)
            )
            ticks = scaled // by
            if (inexact := ticks * by != scaled).any():
                cause = f"the time is not a whole number of {self.unit}: round it first"
                raise RowError(int(inexact.argmax()), ValueError(cause))
        return self._checked(ticks.astype("i8", copy=False))

    def from_numpy(self, array: NDArray[Any]) -> NDArray[Any] | None:
        if array.dtype.kind != self.dtype[0]:
            return None
        if self.zone is not None and not self.is_numpy and not is_in_utc(array.dtype):
            raise ValueError(
                f"its times have no zone and the field is in {self.tz}: give them one, as with "
                "pandas.Series(times).dt.tz_localize('UTC')"
            )
        return self._rescaled(*_ticks_of(array), None)

    def from_arrow(self, array: Any) -> NDArray[Any] | None:
        import pyarrow as pa

        kind, types = array.type, pa.types
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            times = self._parsed_by_arrow(array.cast(pa.large_string()))
            return None if times is None else self.from_arrow(times)
        if self.kind in _INSTANTS:
            suits = types.is_timestamp(kind) or types.is_date(kind)
        else:
            suits = (types.is_time if self.kind == "time" else types.is_duration)(kind)
        if not suits:
            return None
        unit = getattr(kind, "unit", "D" if kind == pa.date32() else "ms")
        whole = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        ticks = whole.view(pa.int32() if kind.byte_width == 4 else pa.int64()).to_numpy()
        return self._rescaled(ticks, TICKS[unit], bool(getattr(kind, "tz", None)))

    def _parsed_by_arrow(self, texts: Any) -> Any:
        """ISO text as Arrow's times, or None if any is in a form that only `_parsed` can judge."""
        import pyarrow as pa
        from pyarrow import compute

        if self.kind.startswith("timedelta"):
            return None
        texts = compute.ascii_trim_whitespace(texts)
        if self.kind == "time":
            day, nothing = (pa.scalar(text, texts.type) for text in ("1970-01-01T", ""))
            texts = compute.binary_join_element_wise(day, texts, nothing)
        ends = compute.min_max(texts).as_py()
        # Arrow takes times outside Python's years, and some of its releases let nanoseconds wrap.
        years = ("0002", "9999") if self.zone else ("0001", ":")
        for unit, first, last in (("us", *years), ("ns", "1678", "2262")):
            if first <= ends["min"] and ends["max"] < last and (unit, self.unit) != ("us", "ns"):
                with suppress(pa.ArrowInvalid):
                    times = texts.cast(pa.timestamp(unit, self.zone and "UTC"))
                    return times.cast(pa.time64(unit)) if self.kind == "time" else times
        return None

    def from_pandas(self, series: Any) -> NDArray[Any] | None:
        if series.dtype.kind != self.dtype[0]:
            return None
        is_aware = getattr(series.dtype, "tz", None) is not None
        times = (series.dt.tz_convert(None) if is_aware else series).to_numpy()
        return self._rescaled(*_ticks_of(times), is_aware)

    def from_other(self, other: Logical, column: Any) -> NDArray[Any] | None:
        if not isinstance(other, Time) or other.dtype[0] != self.dtype[0]:
            return None
        if (other.kind == "time") != (self.kind == "time"):
            return None
        return self._rescaled(other._checked(column), TICKS[other.unit], other.tz is not None)


def _is_day(value: dt.datetime) -> bool:
    return (
        value.tzinfo is None and value.time() == dt.time() and not getattr(value, "nanosecond", 0)
    )


def _ticks_of(times: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """NumPy's times as counts, and the attoseconds in each."""
    import numpy as np

    if times.dtype.kind == "M" and np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype("M8[D]")
    unit, multiple = np.datetime_data(times.dtype)
    if unit not in TICKS:
        raise ValueError(f"{times.dtype} has no fixed length")
    native = times.astype(times.dtype.newbyteorder("="), copy=False)
    return native.view("i8"), TICKS[unit] * multiple


def _require_range(ticks: NDArray[Any], least: int, most: int, cause: str) -> None:
    if len(ticks) and not least <= int(ticks.min()) <= int(ticks.max()) <= most:
        row = int(((ticks < least) | (ticks > most)).argmax())
        raise RowError(row, OverflowError(f"the time is {cause}"))
