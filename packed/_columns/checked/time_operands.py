"""Python's and pandas' times as operands of a column of NumPy's, and units that lose nothing."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from packed._columns.checked import arithmetic
from packed._columns.checked.integer_ranges import DType, Values, is_integer, is_within, native
from packed._columns.dtypes import number_dtype
from packed._core import TypeInfo
from packed._schema.logical.times import EPOCH, MICROSECOND, TICKS, Time, is_in_utc
from packed._schema.memo import per_type
from packed._schema.registry import bare_array

PYTHON_TIMES = (dt.date, dt.timedelta, dt.time)
_TICKS = np.dtype(np.int64)
_LONGEST = {"M": 31 * TICKS["D"], "Y": 366 * TICKS["D"], **TICKS}
_MOST = 2**63 - 1


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


def require_zone(time: Time | None, is_aware: bool) -> None:
    """Refuses, as Python does, to put a time that has a zone beside one that has none."""
    if is_aware and (time is None or time.zone is None):
        raise TypeError("it has no time zone, and cannot be mixed with a time that has one")
    if not is_aware and time is not None and time.zone is not None:
        raise TypeError(f"it is in {time.tz}, and cannot be mixed with a time that has no zone")


def require_utc(value: object, time: Time | None) -> None:
    """Refuses NumPy's times beside a zoned column, unless they came from one or are all NaT."""
    if isinstance(value, list | tuple):
        for each in value:
            require_utc(each, time)
    elif isinstance(value, np.ndarray | np.datetime64) and value.dtype.kind == "M":
        require_zone(time, is_in_utc(value.dtype) or bool(np.isnat(np.asarray(value)).all()))


def has_zones(given: DType, wanted: DType) -> bool:
    """Of equal dtypes: whether the first is marked as in UTC wherever the second is."""
    if wanted.base.names is None:
        return is_in_utc(given.base) or not is_in_utc(wanted.base)
    return all(has_zones(given.base[name], wanted.base[name]) for name in wanted.base.names)


def as_numpy(value: Any, time: Time | None) -> Any:
    """`value` with each time in it as one of NumPy's, in UTC if the column of `time` has a zone."""
    if isinstance(value, str) and time is not None and value != "NaT":
        value = time.imported(value)
    if isinstance(value, PYTHON_TIMES):
        return _one_as_numpy(value, time)
    if isinstance(value, list | tuple):
        return type(value)(as_numpy(each, time) for each in value) if value else value
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "M" and hasattr(value, "isna"):  # of pandas
        require_zone(time, getattr(value.dtype, "tz", None) is not None)
        return value.to_numpy(value.dtype.base)
    if kind in ("O", "U", "T") and type(value) is np.ndarray:
        return np.array(as_numpy(value.tolist(), time))
    return value


@per_type
def _holder(info: TypeInfo) -> tuple[Any, DType, DType] | None:
    """A container for the times of a field, and the dtypes of its counts and its column."""
    time = info.logical
    if not isinstance(time, Time):
        return None
    return bare_array(info), number_dtype(info), np.dtype(time.dtype)


def stored_time(value: Any, info: TypeInfo, dtype: DType) -> Values | None:
    """An array of the one time, if the field can hold it and `dtype` is still the field's."""
    if (found := _holder(info)) is None or dtype != found[2]:
        return None
    try:
        return np.frombuffer(found[0]((value,)), found[1]).astype(_TICKS).view(dtype)
    except (OverflowError, TypeError, ValueError):
        return None


def _one_as_numpy(value: Any, time: Time | None) -> Any:
    if value != value:  # pandas' NaT
        return value.asm8
    if isinstance(value, dt.time):
        if time is None or time.kind != "time" or value.tzinfo is not None:
            raise TypeError(f"it cannot be mixed with the time of day {value}")
        value = dt.datetime.combine(EPOCH, value) - EPOCH
    if isinstance(value, dt.date):
        is_aware = isinstance(value, dt.datetime) and value.utcoffset() is not None
        require_zone(time, is_aware)
    if hasattr(value, "asm8"):  # pandas' classes, which can hold nanoseconds
        return value.asm8
    if isinstance(value, dt.timedelta):
        return np.timedelta64(value // MICROSECOND, "us")
    if is_aware:
        return np.datetime64((value - EPOCH.replace(tzinfo=dt.UTC)) // MICROSECOND, "us")
    return np.datetime64(value)


def in_zone(value: Any, zone: dt.tzinfo) -> Any:
    """What NumPy's `item` gave for a time in UTC, on that zone's clock."""
    if type(value) is dt.date:
        value = dt.datetime.combine(value, dt.time())
    return zone.fromutc(value.replace(tzinfo=zone)) if isinstance(value, dt.datetime) else value


def _ticks(times: Values) -> Values:
    return times.astype(native(times.dtype), copy=False).view(_TICKS)


def _tick(dtype: DType) -> int:
    """In attoseconds; at most that long for months and years, and 0 if there is no unit."""
    unit, multiple = np.datetime_data(dtype)
    return int(_LONGEST.get(unit, 0) * multiple)


def require_room(times: Values, dtype: DType) -> None:
    """Refuses times that 64 bits of a finer unit cannot count."""
    if times.dtype == dtype or not 0 < _tick(dtype) < _tick(times.dtype):
        return
    most, ticks = _MOST * _tick(dtype) // _tick(times.dtype), _ticks(times)
    if not (is_within(ticks, -most, most) or is_within(ticks[~np.isnat(times)], -most, most)):
        raise OverflowError(f"a time is too far from zero for {dtype.name}")


def storable(given: object, dtype: DType) -> Values:
    """NumPy's times, or counts of the unit, as an array that `dtype` holds exactly."""
    values = np.asarray(given)
    if values.dtype.kind == "O":  # with None, for NaT
        values = np.array(given, dtype.kind + "8")
    if values.dtype == dtype or is_integer(values.dtype) or not values.size:
        return values
    if values.dtype.kind != dtype.kind:
        raise TypeError(f"{dtype.name} cannot hold {values.dtype}")
    require_room(values, dtype)
    stored = values.astype(dtype)
    if not np.array_equal(stored.astype(values.dtype), values, equal_nan=True):
        unit = np.datetime_data(dtype)[0]
        raise ValueError(f"a time is not a whole number of {unit}: round it first")
    return stored


def in_one_unit(operands: Sequence[Any]) -> list[Any]:
    """The operands of a ufunc, with their times in the finest of the units."""
    arrays = [np.asarray(x) if isinstance(x, np.generic | list | tuple) else x for x in operands]
    times: list[Values] = [x for x in arrays if type(x) is np.ndarray and is_time(x.dtype)]
    if len(units := {np.datetime_data(each.dtype) for each in times}) < 2 or any(
        unit in ("Y", "M", "generic") for unit, _ in units
    ):
        return arrays
    unit, multiple = np.datetime_data(np.result_type(*(f"m8[{n}{unit}]" for unit, n in units)))

    def converted(array: Values) -> Values:
        dtype = np.dtype(f"{array.dtype.kind}8[{multiple}{unit}]")
        require_room(array, dtype)
        return array.astype(dtype, copy=False)

    return [converted(x) if any(x is each for each in times) else x for x in arrays]


def in_column_unit(operand: Any, dtype: DType) -> Any:
    """A single time in the column's unit if that holds it, so that the column need not change."""
    if not (isinstance(operand, np.datetime64 | np.timedelta64) and _tick(operand.dtype)):
        return operand
    unit, multiple = np.datetime_data(dtype)
    if _tick(operand.dtype) >= _tick(dtype) or unit not in TICKS:
        return operand
    coarse = operand.astype(f"{operand.dtype.kind}8[{multiple}{unit}]")
    return coarse if coarse == operand else operand


def check_ticks(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> None:
    """Refuses sums, differences and multiples of times, in one unit, that would wrap."""
    if ufunc not in (np.add, np.subtract, np.multiply):
        return
    if method == "__call__":
        arrays = [np.asarray(each) for each in inputs]
        if not all(is_time(each.dtype) or np.can_cast(each.dtype, _TICKS) for each in arrays):
            return
        ticks = [_ticks(each) if is_time(each.dtype) else each for each in arrays]
        if not arithmetic.surely_fits(ufunc, ticks, _TICKS):  # NaT, the least integer, stays NaT
            is_real = (ticks[0] != -_MOST - 1) & (ticks[1] != -_MOST - 1)
            arithmetic.check_elementwise(ufunc, ticks, _TICKS, is_real & options.get("where", True))
    elif ufunc is np.add and method in ("reduce", "accumulate", "reduceat"):
        counts = _ticks(inputs[0])
        if not is_within(counts, -_MOST, _MOST):
            counts = np.where(np.isnat(inputs[0]), 0, counts)
        if method == "reduce" and counts.ndim == 1 and options.get("where", True) is True:
            arithmetic.require_range(arithmetic.total(counts), _TICKS, "the sum")
        else:
            axis: dict[str, Any] = {
                name: options[name] for name in ("axis", "where") if name in options
            }
            arithmetic.check_reduction(ufunc, method, (counts, *inputs[1:]), _TICKS, axis)
