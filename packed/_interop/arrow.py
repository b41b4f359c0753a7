"""Arrow arrays to and from a `Column`."""

from __future__ import annotations

import datetime
from decimal import Decimal
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packed._core import Field
from packed._interop.encoding import objects_of
from packed._interop.pep3118 import VALUE
from packed._interop.reading import read_all, unchanged
from packed._interop.sources import is_arrow
from packed._interop.tree import (
    REFUSALS,
    Column,
    Lists,
    Nullable,
    Numbers,
    Objects,
    Raw,
    Struct,
    Typed,
    Where,
    converted,
    is_splittable,
    logical_in,
)

try:
    import pyarrow as pa
except ImportError as error:
    raise ImportError("Arrow needs pyarrow: pip install 'packed-objects[arrow]'") from error

__all__ = ["arrow_column", "pa", "to_table"]

_SIMPLE = {bool, int, float, str, bytes, datetime.date, datetime.timedelta}
_DELICATE = {datetime.datetime, datetime.time, Decimal}  # Arrow settles on one zone or scale


def arrow_column(source: Any) -> Column:
    if isinstance(source, pa.Table | pa.RecordBatch):
        columns = map(arrow_column, source.columns)
        return Struct(source.num_rows, list(zip(source.schema.names, columns, strict=True)))
    if isinstance(source, pa.Array):
        return ArrowColumn(pa.chunked_array([source]))
    if isinstance(source, pa.ChunkedArray):
        return ArrowColumn(source)
    if not is_arrow(source):
        raise TypeError(f"{type(source).__name__} does not offer the Arrow PyCapsule interface")
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowColumn(pa.chunked_array(source))
    return arrow_column(pa.array(source))


class ArrowColumn(Column):
    def __init__(self, chunked: Any) -> None:
        self.chunked, self.count = chunked, len(chunked)

    def opened(self, target: Field | None = None) -> Column:
        logical = logical_in(target) if self.count else None
        is_coded = pa.types.is_dictionary(self.chunked.type) and not self.chunked.null_count
        if logical and is_coded and (found := converted(logical, logical.from_arrow(self.chunked))):
            return found
        array = _decoded(self.chunked)
        kind, types = array.type, pa.types
        if types.is_null(kind):
            return Nullable(np.zeros(self.count, bool), Objects([]))
        if array.null_count and not types.is_union(kind):
            valid = array.is_valid()
            return Nullable(_to_numpy(valid), ArrowColumn(_selectable(array).filter(valid)))
        if logical and (found := converted(logical, logical.from_arrow(array))):
            return found
        if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
            return Numbers(_to_numpy(array))
        if types.is_struct(kind):
            members = zip((field.name for field in kind), array.flatten(), strict=True)
            return Struct(self.count, [(name, ArrowColumn(values)) for name, values in members])
        if _is_list(kind):
            parts = [chunk.flatten() for chunk in array.chunks]
            items = ArrowColumn(pa.chunked_array(parts, kind.value_type))
            if types.is_fixed_size_list(kind):
                return Lists.uniform(self.count, kind.list_size, items)
            lengths = [chunk.value_lengths().to_numpy() for chunk in array.chunks]
            return Lists(np.concatenate([np.zeros(0, np.int64), *lengths]), items)
        opaque = target and (target.info.kind == "bytes" or target.info.is_union)
        if target and opaque and self.count and kind == pa.binary(target.size):
            return Raw(target, _fixed_bytes(array))
        if types.is_decimal(kind) and kind.scale == 0:  # how DuckDB gives a sum of integers
            return Objects(list(map(int, array.to_pylist())))
        return Objects(self.objects())

    def objects(self) -> list[Any]:
        kind = self.chunked.type
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            return _to_numpy(self.chunked).tolist()  # type: ignore[no-any-return]
        return self.chunked.to_pylist()  # type: ignore[no-any-return]


def _to_numpy(chunked: Any) -> NDArray[Any]:
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked
    return whole.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _fixed_bytes(chunked: Any) -> NDArray[np.uint8]:
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    size = whole.type.byte_width
    data = np.frombuffer(whole.buffers()[1], np.uint8, len(whole) * size, whole.offset * size)
    return data.reshape(-1, size)


def _is_list(kind: Any) -> bool:
    types = pa.types
    tests = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(test(kind) for test in (*tests, types.is_list_view, types.is_large_list_view))


def _decoded(array: Any) -> Any:
    """Without dictionary or run-end encoding, or an extension type."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        chunks, plain = [chunk.storage for chunk in array.chunks], kind.storage_type
    elif pa.types.is_dictionary(kind):
        chunks = [_selectable(chunk.dictionary).take(chunk.indices) for chunk in array.chunks]
        plain = _without_views(kind.value_type)
    elif pa.types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        chunks, plain = list(map(run_end_decode, array.chunks)), kind.value_type
    else:
        return array
    return _decoded(pa.chunked_array(chunks, plain))


def _selectable(array: Any) -> Any:
    """pyarrow cannot select rows from the string views that Polars gives."""
    plain = _without_views(array.type)
    return array if plain == array.type else array.cast(plain)


def _without_views(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if _is_list(kind) and (item := _without_views(kind.value_type)) != kind.value_type:
        fixed = pa.types.is_fixed_size_list(kind)
        return pa.list_(item, kind.list_size) if fixed else pa.large_list(item)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def to_table(container: Any, copy: bool) -> Any:
    info = container._info
    with unchanged(container):
        array = _to_array(read_all(container), Where(info.name), copy)
    if is_splittable(info):
        return pa.Table.from_batches([pa.RecordBatch.from_struct_array(array)])
    return pa.table({VALUE: array})


def _to_array(column: Column, where: Where, copy: bool) -> Any:
    if isinstance(column, Raw):
        info = column.field.info
        if (info.kind == "bytes" and not info.logical) or info.is_union:
            data = pa.py_buffer(np.array(column.data, order="C", copy=copy or None))
            return pa.Array.from_buffers(pa.binary(info.size), column.count, [None, data])
        try:
            column = column.opened()
        except REFUSALS as error:
            raise where.refusal(error) from None
    if isinstance(column, Typed):
        return _typed_array(column, where, copy)
    if isinstance(column, Numbers):
        native = column.values.dtype.newbyteorder("=")
        values = np.array(column.values, native, order="C", copy=copy or None)
        return pa.array(np.require(values, requirements="A"))
    if isinstance(column, Nullable):
        indices = pa.array(column.valid.cumsum() - 1, mask=~column.valid)
        return _to_array(column.present, where.selected(column.valid), False).take(indices)
    if isinstance(column, Lists):
        return _list_array(column, _to_array(column.items, where, copy))
    if isinstance(column, Struct):
        arrays = [_to_array(values, where.field(name), copy) for name, values in column.members]
        names = [name for name, _ in column.members]
        kind = pa.struct([(name, array.type) for name, array in zip(names, arrays, strict=True)])
        return pa.Array.from_buffers(kind, column.count, [None], children=arrays)
    return _reference_array(column.objects(), where)


def _typed_array(column: Typed, where: Where, copy: bool) -> Any:
    stored = column.stored
    if isinstance(stored, np.ndarray):
        stored = np.require(np.array(stored, order="C", copy=copy or None), requirements="A")
    try:
        array = column.logical.to_arrow(stored)
    except REFUSALS as error:
        raise where.refusal(error) from None
    if array is not None:
        return array
    values = objects_of(column, where)
    is_text = column.logical.classes == (str,)
    return _in_one_piece(values, pa.string()) if is_text else _reference_array(values, where)


def _list_array(lists: Lists, items: Any) -> Any:
    if lists.fixed is not None:
        kind = pa.list_(items.type, lists.fixed)
        return pa.Array.from_buffers(kind, lists.count, [None], children=[items])
    offsets = np.concatenate([[0], lists.lengths.cumsum()])
    if len(items) < 2**31:
        return pa.ListArray.from_arrays(offsets.astype(np.int32), items)
    return pa.LargeListArray.from_arrays(offsets, items)


def _in_one_piece(values: list[Any], kind: Any = None) -> Any:
    array = pa.array(values, kind)
    if isinstance(array, pa.Array):
        return array
    # Past 2 GB, pyarrow cuts strings into chunks.
    large = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
    return array.cast(large.get(array.type, array.type)).combine_chunks()


def _reference_array(values: list[Any], where: Where) -> Any:
    try:
        kinds = _require_arrow_values(values)
        unsigned = kinds == {int} and max(filter(None, values), default=0) >= 2**63
        array = _in_one_piece(values, pa.uint64() if unsigned else None)
        if kinds & _DELICATE and array.to_pylist() != values:
            raise ValueError("its values would not read back the same")
    except (*REFUSALS, RecursionError) as error:
        raise TypeError(f"Arrow cannot hold {where.label}: {error}") from None
    return array


def _require_arrow_values(values: list[Any]) -> set[type]:
    """The types at every depth. Refuses what pyarrow would quietly turn into something else."""
    kinds = set(map(type, values)) - {NoneType}
    if len(kinds) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if kinds == {list}:
        return kinds | _require_arrow_values(list(chain.from_iterable(filter(None, values))))
    if kinds == {dict}:
        dicts = [value for value in values if value is not None]
        keys, *others = set(map(frozenset, dicts))
        if others or set(map(type, keys)) - {str}:
            raise TypeError("its dicts do not all have the same str keys")
        return kinds.union(*(_require_arrow_values(list(map(itemgetter(k), dicts))) for k in keys))
    if kinds - _SIMPLE - _DELICATE:
        raise TypeError(
            f"it refers to objects of type {kinds.pop().__name__}; pickle can save them"
        )
    return kinds
