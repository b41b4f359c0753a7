"""A container as a pandas DataFrame. This needs no pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from packed._columns.declared_types import declaration, is_optional, nanoseconds_in
from packed._columns.dtypes import typed
from packed._columns.encoding import objects_of
from packed._columns.importing import build
from packed._columns.pep3118 import VALUE
from packed._columns.reading import read_all, unchanged
from packed._columns.stored_layout import make_field
from packed._columns.tree import (
    REFUSALS,
    Column,
    Lists,
    Masked,
    Nullable,
    Numbers,
    Objects,
    Raw,
    References,
    Struct,
    Typed,
    Where,
    data_fields,
    object_array,
)
from packed._core import Field, TypeInfo
from packed._schema.logical.text import Text, gathered
from packed._schema.paths import optional_member
from packed._schema.registry import bare_array

try:
    import pandas as pd
except ImportError as error:
    raise ImportError("to_pandas needs pandas: pip install 'packed-objects[pandas]'") from error


def to_frame(container: Any) -> Any:
    info = container._info
    with unchanged(container):
        columns = dict(_columns(read_all(container), make_field(info), "", Where(info.name)))
        return pd.DataFrame(columns, index=pd.RangeIndex(len(container)), copy=False)


def _columns(column: Column, field: Field, path: str, where: Where) -> Iterator[tuple[str, Any]]:
    info = field.info
    if info.is_splittable or (info.is_union and _reads_any_bytes(info)):
        struct = column.opened()
        assert isinstance(struct, Struct)
        for member, (name, values) in zip(data_fields(info), struct.members, strict=True):
            yield from _columns(values, member, f"{path}.{name}".lstrip("."), where.field(name))
        return
    try:
        yield path or VALUE, _series(column, info, where)
    except REFUSALS as error:
        raise where.refusal(error) from None


def _reads_any_bytes(info: TypeInfo) -> bool:
    """Whether every bit pattern is a value of its own, so a union can show all its members."""
    if info.element is not None:
        return _reads_any_bytes(info.element)
    if info.is_record:
        return all(field.bit_width == 1 or _reads_any_bytes(field.info) for field in info.fields)
    return info.kind in ("int", "uint", "float", "bytes") and (info.is_number or not info.logical)


def _series(column: Column, info: TypeInfo, where: Where) -> Any:
    if info.is_number:
        return _numbers(column)
    if isinstance(column, References) and (found := _declared_series(column)) is not None:
        return found
    member = optional_member(info)
    if member is not None and member.info.is_number:
        optional = column.opened()
        assert isinstance(optional, Masked)
        values = _numbers(optional.dense, copy=False)
        # Masked, so that None stays apart from NaN and integers stay exact.
        masked = {"f": pd.arrays.FloatingArray, "b": pd.arrays.BooleanArray}
        return masked.get(values.dtype.kind, pd.arrays.IntegerArray)(values, ~optional.valid)
    if (member.info if member else info).logical and (found := _typed(column.opened())) is not None:
        return found
    if info.is_union and isinstance(column, Raw):
        cells = typed(column.data, np.dtype(f"V{info.size}")).tolist()
    else:
        cells = _cells(column, info, where)
    # Left to itself, pandas would turn None among strings into NaN.
    all_text = set(map(type, cells)) == {str}
    return pd.Series(object_array(cells), dtype=None if all_text else object, copy=False)


def _declared_series(column: References) -> Any:
    """A Series of the declared type, or None unless pandas has an exact dtype for it."""
    declared = declaration(column.owner, column.name)
    if declared is str and (series := _string_series(column)) is not None:
        return series
    present = [value for value in column.values if value is not None]
    kinds, cells = set(map(type, present)), object_array(column.values)
    if declared is str and kinds <= {str}:
        has_none = is_optional(column.owner, column.name) or len(present) < column.count
        return pd.Series(cells, dtype=object if has_none else pd.Series([""]).dtype, copy=False)
    dtype: Any
    unit = "ns" if kinds - {datetime, timedelta} and any(map(nanoseconds_in, present)) else "us"
    if declared is timedelta and kinds <= {timedelta, pd.Timedelta}:
        dtype = f"m8[{unit}]"
    elif declared is datetime and kinds <= {datetime, pd.Timestamp}:
        zone = present[0].tzinfo if present else None
        if any(time.tzinfo != zone or not _survives_utc(time) for time in present):
            return None
        dtype = f"M8[{unit}]" if zone is None else pd.DatetimeTZDtype(unit, zone)
    else:
        return None
    try:
        return pd.Series(cells, dtype=dtype)
    except REFUSALS:  # out of range
        return None


def _string_series(column: References) -> Any:
    """The usual case, quickly: no None, and a pandas that keeps its strings in Arrow."""
    found = None if is_optional(column.owner, column.name) else gathered(column.values)
    return Text("utf-8").to_pandas(found[0], False) if found and found[1].all() else None


def _survives_utc(time: datetime) -> bool:
    """Whether a time reads the same after a round trip through UTC.

    pandas stores the instant, so it would move a time that the clocks skipped.
    """
    if time.tzinfo is None:
        return not time.fold
    try:
        return time.astimezone(UTC).astimezone(time.tzinfo) == time
    except OverflowError:
        return False


def _typed(column: Column) -> Any:
    values = column.dense.opened() if isinstance(column, Masked) else column
    assert isinstance(values, Typed)
    if not isinstance(column, Masked):
        return values.logical.to_pandas(values.stored, False)
    try:
        array = values.logical.to_pandas(values.stored, True)
    except REFUSALS:  # the value at fault may be one that a None hides
        return None
    if array is not None:
        array[~column.valid] = None
    return array


def _numbers(column: Column, copy: bool = True) -> Any:
    numbers = column.opened()
    assert isinstance(numbers, Numbers)
    return numbers.values.astype(numbers.values.dtype.newbyteorder("="), copy=copy)


def _cells(column: Column, info: TypeInfo, where: Where) -> list[Any]:
    if info.element is not None and info.holds_pointers:
        assert isinstance(column, Lists)
        if not info.keys:
            return column.split(_cells(column.items, info.element, where))
        assert isinstance(column.items, Struct)
        parts = zip(column.items.members, info.element.fields, strict=True)
        keys, *values = (_cells(part, field.info, where) for (_, part), field in parts)
        entries = list(zip(keys, *values, strict=True)) if values else keys
        return list(map(dict if values else set, column.split(entries)))
    if info.is_variant and info.holds_pointers:
        assert isinstance(column, Nullable)
        present = Objects(_cells(column.present, info.fields[1].info, where))
        return Nullable(column.valid, present).objects()
    if info.is_splittable:
        return list(map(build(bare_array(info), column, where).load, range(column.count)))
    return objects_of(column, where)
