"""Whatever a user offers as values, as a `Column`."""

from __future__ import annotations

import functools
import sys
from array import array as typed_array
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packed._columns.dtypes import bytes_of, dtype_of, number_dtype
from packed._columns.labels import is_pandas, shared_index
from packed._columns.pep3118 import VALUE, pieces
from packed._columns.stored_layout import make_field
from packed._columns.tree import (
    Column,
    Lists,
    Masked,
    Nullable,
    Numbers,
    Objects,
    Raw,
    Struct,
    Typed,
    converted,
    in_native_order,
    logical_in,
)
from packed._core import Container, Field, TypeInfo, leaf_info
from packed._schema.logical.times import TICKS, Time


class NumpyColumn(Column):
    def __init__(self, array: NDArray[Any], stored: bool = False) -> None:
        """In a `stored` array, "S" means encoded text, as it does in `packed.dtype`."""
        self.array = array if np.ma.isMaskedArray(array) else np.asarray(array)
        self.stored, self.count = stored, len(array)

    def opened(self, target: Field | None = None) -> Column:
        array, info = self.array, target.info if target else None
        if array.ndim > 1:
            items = array.reshape(self.count * array.shape[1], *array.shape[2:])
            return Lists.uniform(self.count, array.shape[1], NumpyColumn(items, self.stored))
        if isinstance(array, np.ma.MaskedArray) and array.dtype.names is None:
            return _masked(~np.ma.getmaskarray(array), array.data, self.stored)
        if target is not None and not target.bit_width and self._is_byte_form_of(target.info):
            return Raw(target, bytes_of(array))
        if array.dtype.names is not None:
            return self._struct(info)
        if array.dtype.kind in "mM" and (missing := np.isnat(array)).any():
            return _masked(
                ~missing, np.where(missing, np.zeros((), array.dtype), array), self.stored
            )
        if array.dtype.kind == "S" and self.stored and info and info.kind == "text":
            pad = info.pad, info.is_terminated
            stored = leaf_info("text", info.name, array.itemsize, False, *pad, info.logical)
            stored.spell = info.spell
            return Raw(make_field(stored), bytes_of(array)).opened(target)
        logical = logical_in(target) if self.count else None
        if logical and (found := converted(logical, logical.from_numpy(array))):
            return found
        if array.dtype.kind in "biuf" and array.itemsize <= 8:
            return Numbers(array)
        # tolist() would turn the finer dates and durations into integers.
        return Objects(list(array) if array.dtype.kind in "mM" else array.tolist())

    def python_times(self) -> list[Any] | None:
        array, kind = self.array, self.array.dtype.kind
        if kind not in "mM" or array.ndim > 1 or np.datetime_data(array.dtype)[0] not in TICKS:
            return None
        coarse = array.astype(f"{kind}8[us]")
        is_exact = np.array_equal(coarse.astype(array.dtype), array, equal_nan=True)
        return coarse.tolist() if is_exact else None

    def _is_byte_form_of(self, info: TypeInfo) -> bool:
        dtype = self.array.dtype
        if np.ma.isMaskedArray(self.array):
            return False
        if info.logical and info.logical.count_unit:
            return dtype == dtype_of(info)
        if info.logical and info.stores_number and not info.is_number:
            return self.stored and dtype == number_dtype(info)
        opaque = info.is_opaque
        if dtype.names is not None:
            if opaque and dtype == np.dtype([(VALUE, f"V{info.size}")]):
                return True
            return (info.is_union or info.is_variant) and dtype == dtype_of(info)
        return opaque and dtype.kind in "SV" and dtype.itemsize == info.size

    def _struct(self, info: TypeInfo | None) -> Struct:
        array = self.array
        names = array.dtype.names or ()
        members: list[tuple[str, Column]] = [(n, NumpyColumn(array[n], True)) for n in names]
        if info is None or not info.is_record:
            return Struct(self.count, members)
        for piece in pieces(info):
            for field in piece.bitfields:
                if piece.name in names and array.dtype[piece.name].itemsize == piece.size:
                    start = field.offset - piece.offset
                    data = bytes_of(np.asarray(array[piece.name]))[:, start : start + field.size]
                    members.append((field.name, Raw(field, data)))
                elif any(f"|{field.name}(" in f"|{name}" for name in names):
                    raise ValueError(f"the array packs the bitfield {field.name} differently")
        return Struct(self.count, members)


def _masked(valid: NDArray[np.bool_], array: NDArray[Any], stored: bool = False) -> Nullable:
    return Masked(valid, NumpyColumn(array, stored), lambda: NumpyColumn(array[valid], stored))


class PandasColumn(Column):
    """A Series with no missing values, in a dtype that is not one of NumPy's numbers."""

    def __init__(self, series: Any) -> None:
        self.series, self.count = series, len(series)

    def opened(self, target: Field | None = None) -> Column:
        logical = logical_in(target) if self.count else None
        if logical and (found := converted(logical, logical.from_pandas(self.series))):
            return found
        if self.series.dtype.kind in "mM":
            return Objects(list(self.series))
        values = self.series.to_numpy()
        if values.dtype.kind in "mM":  # as categories are. NumPy's would pass for times in UTC
            return PandasColumn(sys.modules["pandas"].Series(values)).opened(target)
        return NumpyColumn(values).opened(target)

    def python_times(self) -> list[Any] | None:
        if isinstance(self.series.dtype, np.dtype):
            return NumpyColumn(self.series.to_numpy()).python_times()
        times = self.series.array
        is_exact = is_pandas(times.dtype, "DatetimeTZDtype") and not times.nanosecond.any()
        return times.to_pydatetime().tolist() if is_exact else None


class PandasFloats(NumpyColumn):
    """A Series of NumPy's floats, where pandas has no way but NaN to mark a gap."""

    def opened(self, target: Field | None = None) -> Column:
        members = target.info.fields if target and target.info.has_none_member else ()
        if any(member.info.stores_float for member in members):
            return self.with_gaps()
        return super().opened(target)

    def with_gaps(self) -> Column:
        return _masked(self.array == self.array, self.array)


class FieldTimes(NumpyColumn):
    """The instants in a container's column, which knows whether its field has a zone."""

    def __init__(self, array: NDArray[Any], time: Time) -> None:
        super().__init__(array)
        self.time, self.tz = time, time.tz

    def opened(self, target: Field | None = None) -> Column:
        if (array := self.array).ndim > 1:
            items = array.reshape(self.count * array.shape[1], *array.shape[2:])
            return Lists.uniform(self.count, array.shape[1], FieldTimes(items, self.time))
        if self.tz is None and logical_in(target) is None:
            return super().opened(target)
        times = in_native_order(np.asarray(self.array))
        unit = np.datetime_data(times.dtype)[0].replace("D", "s")
        time = Time("datetime64" if unit == "ns" else "datetime", unit, self.tz)
        ticks = times.astype(time.dtype, copy=False).view(np.int64)
        valid = ~(np.ma.getmaskarray(self.array) | np.isnat(times))
        if valid.all():
            return Typed(time, ticks).opened(target)
        return Nullable(valid, Typed(time, ticks[valid]))

    def python_times(self) -> list[Any] | None:
        return None if self.tz else super().python_times()


class Deferred(Column):
    """A column that is not converted unless a field takes it."""

    def __init__(self, count: int, convert: Callable[[], Column]) -> None:
        self.count, self.column = count, functools.cache(convert)

    def opened(self, target: Field | None = None) -> Column:
        return self.column().opened(target)

    def objects(self) -> list[Any]:
        return self.column().objects()

    def python_times(self) -> list[Any] | None:
        return self.column().python_times()


def _is_from(values: object, module: str, class_name: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(module), class_name, ()))


def is_arrow(values: object) -> bool:
    return hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")


def arrow_source(source: Any) -> Column:
    if _is_from(source, "polars", "DataFrame"):
        return Struct(len(source), [(series.name, arrow_source(series)) for series in source])
    if _is_from(source, "polars", "Series"):
        return Deferred(len(source), lambda: _polars_column(source))
    from packed._formats.arrow.arrays import arrow_column

    return arrow_column(source)


def _polars_column(series: Any) -> Column:
    if any(name in str(series.dtype.base_type()) for name in ("Int128", "Object")):
        return Objects(series.to_list())  # Arrow has no such types
    from packed._formats.arrow.arrays import arrow_column

    return arrow_column(series)


def _pandas_column(series: Any) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM":
        return (PandasFloats if series.dtype.kind == "f" else NumpyColumn)(series.to_numpy())
    if str(getattr(series.dtype, "storage", "")).startswith("pyarrow"):
        return arrow_source(series.array.__arrow_array__())
    if is_pandas(series, "Index"):
        series = sys.modules["pandas"].Series(series)
    valid = ~np.asarray(series.isna())
    if valid.all():
        return PandasColumn(series)
    numbers = getattr(series.array, "_data", None)  # under the mask of Int64 and its like
    if series.dtype.kind in "biuf" and isinstance(numbers, np.ndarray):
        return _masked(valid, numbers)
    if valid.any() and (series.dtype.kind in "mM" or is_pandas(series.dtype, "CategoricalDtype")):
        filled = Deferred(
            len(valid), lambda: PandasColumn(series.fillna(series.iloc[valid.argmax()]))
        )
        return Masked(valid, filled, lambda: PandasColumn(series[valid]))
    return Nullable(valid, PandasColumn(series[valid]))


def column_of(values: Any) -> Column | None:
    """The column for whatever a user gave as values, or None if that is a single value."""
    if isinstance(values, str | bytes | bytearray | np.generic | int | Mapping | Set):
        return None
    if isinstance(values, Container):
        from packed._columns.reading import read_all

        return read_all(values)
    if is_pandas(values, "DataFrame"):
        return table_of(values)
    if is_pandas(values, "Series", "Index"):
        return _pandas_column(values)
    if hasattr(values, "isna") and "pandas" in sys.modules:
        return _pandas_column(sys.modules["pandas"].Series(values))
    if is_arrow(values):
        return arrow_source(values)
    if _is_from(values, "awkward", "Array"):
        try:
            values = np.asanyarray(values)
        except ValueError:  # it is jagged, or has missing values
            return arrow_source(sys.modules["awkward"].to_arrow(values, extensionarray=False))
    if hasattr(values, "__array__") or isinstance(values, typed_array | memoryview):
        array = np.asanyarray(values)
        time = getattr(np.ma.getdata(array), "_time", None) if array.dtype.kind == "M" else None
        if time and array.ndim and np.datetime_data(array.dtype)[0] in ("D", "s", "ms", "us", "ns"):
            return FieldTimes(array, time)
        return NumpyColumn(array) if array.ndim else None
    if isinstance(values, list) and values and _is_from(values[0], "polars", "Series"):
        return arrow_source(sys.modules["polars"].Series(values))  # iterating drops nanoseconds
    if isinstance(values, Iterable) and not hasattr(values, "copy_from"):
        return Objects(list(values))
    return None


def typed_series(source: Any) -> Column | None:
    """A Series of pandas or Polars, unless it holds Python objects, which are rows as in a list."""
    if not len(source):
        return None
    if is_pandas(source, "Series"):
        return None if source.dtype == object else column_of(source)
    return None if str(source.dtype) == "Object" else column_of(source)


def table_of(table: Any, is_nested: bool = False) -> Column:
    is_frame = is_pandas(table, "DataFrame")
    if not (is_frame or isinstance(table, Mapping)):
        if not is_arrow(table):
            raise TypeError(
                f"expected a dict of columns or a DataFrame, not {type(table).__name__}"
            )
        return arrow_source(table)
    members = []
    for name, values in table.items():
        column = table_of(values, True) if isinstance(values, Mapping) else column_of(values)
        if column is None:
            raise TypeError(f"column {name!r} is a single {type(values).__name__}, not a sequence")
        members.append((str(name), column))
    count = members[0][1].count if members else len(table)
    for name, column in members:
        if column.count != count:
            raise ValueError(
                f"column {name!r} has {column.count} rows, but {members[0][0]!r} has {count}"
            )
    index: Any = table.index if is_frame else None if is_nested else shared_index(table)
    for level, name in enumerate(() if index is None else index.names):
        if name is not None and all(str(name) != taken for taken, _ in members):
            members.append((str(name), _pandas_column(index.get_level_values(level))))
    return Struct(count, members)


def numpy_table(array: object) -> Column:
    if not isinstance(array, np.ndarray) or array.ndim == 0:
        raise TypeError(f"expected a NumPy array of rows, not {array!r:.60}")
    return NumpyColumn(array, stored=True)
