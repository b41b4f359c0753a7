"""Arrow arrays to and from a `Column`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from packed._core import Field
from packed._interop.arrow_references import NOTE, reference_array, restored
from packed._interop.arrow_types import in_one_piece, is_list, pa, recast, retyped
from packed._interop.declared import FineTime, declaration
from packed._interop.encoding import objects_of
from packed._interop.labels import is_pandas
from packed._interop.pep3118 import VALUE
from packed._interop.range_index import doubted, with_index
from packed._interop.reading import read_all, unchanged
from packed._interop.sources import NumpyColumn
from packed._interop.tree import (
    REFUSALS,
    Column,
    Lists,
    Nullable,
    Numbers,
    Objects,
    Raw,
    References,
    Struct,
    Typed,
    Where,
    converted,
    is_splittable,
    logical_in,
)
from packed._types.paths import optional_member

_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "?bBhHiIqQefd"}


def arrow_column(source: Any) -> Column:
    is_frame = is_pandas(source, "DataFrame")
    if is_frame or isinstance(source, pa.RecordBatchReader):
        source = pa.table(source)  # which keeps what the schema says of an index
    if isinstance(source, pa.Table | pa.RecordBatch):
        source = with_index(source, is_fresh=is_frame)
        return _struct(source.num_rows, source.schema, source.columns)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return ArrowColumn(source)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowColumn(pa.chunked_array(source))
    if not hasattr(source, "__arrow_c_array__"):
        raise TypeError(f"{type(source).__name__} does not offer the Arrow PyCapsule interface")
    return arrow_column(pa.array(source))


def _struct(count: int, fields: Any, arrays: Any) -> Struct:
    members = []
    for field, array in zip(fields, arrays, strict=True):
        notes = field.metadata
        column = ArrowColumn(array, notes.get(NOTE) if notes else None)
        members.append((field.name, doubted(field, column) if notes else column))
    return Struct(count, members)


class ArrowColumn(Column):
    def __init__(self, array: Any, note: bytes | None = None) -> None:
        self.chunked = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
        self.note, self.count = note, len(array)

    def opened(self, target: Field | None = None) -> Column:
        logical = logical_in(target) if self.count else None
        if not logical and self.chunked.type.id in _NUMBERS and not self.chunked.null_count:
            return Numbers(_to_numpy(self.chunked))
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
        if logical and target:
            reader = logical.when_optional() if optional_member(target.info) else logical
            if found := converted(logical, reader.from_arrow(array)):
                return found
        if kind.id in _NUMBERS:
            return Numbers(_to_numpy(array))
        if types.is_struct(kind):
            return _struct(self.count, kind, array.flatten())
        if is_list(kind):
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
        if kind == pa.time64("ns"):
            ticks = self.chunked.cast(pa.int64()).to_pylist()
            return [None if tick is None else FineTime.at(tick) for tick in ticks]
        # Within other types, pyarrow would drop such a time's nanoseconds.
        exact = recast(self.chunked, lambda k: pa.time64("us") if k == pa.time64("ns") else k)
        return exact.to_pylist()  # type: ignore[no-any-return]

    def python_times(self) -> list[Any] | None:
        kind = self.chunked.type
        is_naive = pa.types.is_duration(kind) or (pa.types.is_timestamp(kind) and not kind.tz)
        return NumpyColumn(_to_numpy(self.chunked)).python_times() if is_naive else None

    def as_saved(self) -> tuple[list[Any], bool]:
        return restored(self.objects(), self.note) if self.note else super().as_saved()


def _to_numpy(chunked: Any) -> NDArray[Any]:
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked
    return whole.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _fixed_bytes(chunked: Any) -> NDArray[np.uint8]:
    whole = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    size = whole.type.byte_width
    data = np.frombuffer(whole.buffers()[1], np.uint8, len(whole) * size, whole.offset * size)
    return data.reshape(-1, size)


def _decoded(array: Any) -> Any:
    """Without dictionary or run-end encoding, or an extension type."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        chunks, plain = [chunk.storage for chunk in array.chunks], kind.storage_type
    elif pa.types.is_dictionary(kind):
        chunks = [_selectable(chunk.dictionary).take(chunk.indices) for chunk in array.chunks]
        plain = retyped(kind.value_type, _without_views)
    elif pa.types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        chunks, plain = list(map(run_end_decode, array.chunks)), kind.value_type
    else:
        return array
    return _decoded(pa.chunked_array(chunks, plain))


def _selectable(array: Any) -> Any:
    """pyarrow cannot select rows from the string views that Polars gives."""
    return recast(array, _without_views)


def _without_views(kind: Any) -> Any:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def to_table(container: Any, copy: bool, saving: bool = False) -> Any:
    info = container._info
    with unchanged(container):
        array = _to_array(read_all(container), Where(info.name), copy, saving)
    if is_splittable(info):
        return pa.Table.from_batches([pa.RecordBatch.from_struct_array(array)])
    return pa.table({VALUE: array})


def _to_array(
    column: Column, where: Where, copy: bool, saving: bool, is_optional: bool = False
) -> Any:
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
        return _typed_array(column, where, copy, is_optional)
    if isinstance(column, Numbers):
        native = column.values.dtype.newbyteorder("=")
        values = np.array(column.values, native, order="C", copy=copy or None)
        return pa.array(np.require(values, requirements="A"))
    if isinstance(column, Nullable):
        indices = pa.array(column.valid.cumsum() - 1, mask=~column.valid)
        present = _to_array(column.present, where.selected(column.valid), False, saving, True)
        return present.take(indices)
    if isinstance(column, Lists):
        return _list_array(column, _to_array(column.items, where, copy, saving))
    if isinstance(column, Struct):
        made = [
            _member(name, each, where.field(name), copy, saving) for name, each in column.members
        ]
        kind = pa.struct([field for field, _ in made])
        return pa.Array.from_buffers(kind, column.count, [None], children=[a for _, a in made])
    return reference_array(column.objects(), None, where.label, saving)[0]


def _member(name: str, column: Column, where: Where, copy: bool, saving: bool) -> tuple[Any, Any]:
    """A struct's field, and its array."""
    if isinstance(column, References):
        declared = declaration(column.owner, column.name)
        array, metadata = reference_array(column.values, declared, where.label, saving)
    else:
        array, metadata = _to_array(column, where, copy, saving), None
    return pa.field(name, array.type, metadata=metadata), array


def _typed_array(column: Typed, where: Where, copy: bool, is_optional: bool) -> Any:
    stored = column.stored
    if isinstance(stored, np.ndarray):
        stored = np.require(np.array(stored, order="C", copy=copy or None), requirements="A")
    try:
        array = (column.logical.when_optional() if is_optional else column.logical).to_arrow(stored)
    except REFUSALS as error:
        raise where.refusal(error) from None
    if array is not None:
        return array
    values = objects_of(column, where)
    if column.logical.classes == (str,):
        return in_one_piece(values, pa.string())
    return reference_array(values, None, where.label, False)[0]


def _list_array(lists: Lists, items: Any) -> Any:
    if lists.fixed is not None:
        kind = pa.list_(items.type, lists.fixed)
        return pa.Array.from_buffers(kind, lists.count, [None], children=[items])
    offsets = np.concatenate([[0], lists.lengths.cumsum()])
    if len(items) < 2**31:
        return pa.ListArray.from_arrays(offsets.astype(np.int32), items)
    return pa.LargeListArray.from_arrays(offsets, items)
