"""pyarrow itself, and changes to Arrow types at every depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    import pyarrow as pa
except ImportError as error:
    raise ImportError("Arrow needs pyarrow: pip install 'packed-objects[arrow]'") from error

__all__ = ["in_one_piece", "is_list", "pa", "recast", "retyped", "selectable", "with_item"]


def is_list(kind: Any) -> bool:
    types = pa.types
    tests = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(test(kind) for test in (*tests, types.is_list_view, types.is_large_list_view))


def with_item(kind: Any, item: Any) -> Any:
    """The same kind of list, of another field."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(item, kind.list_size)
    makers = (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    return next(made for make in makers if (made := make(item)).id == kind.id)


def retyped(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to each type within `kind`, from the inside out."""

    def inner(field: Any) -> Any:
        return field.with_type(retyped(field.type, change))

    if pa.types.is_struct(kind):
        kind = pa.struct(list(map(inner, kind)))
    elif pa.types.is_map(kind):
        kind = pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    elif pa.types.is_dictionary(kind):
        kind = pa.dictionary(kind.index_type, retyped(kind.value_type, change), kind.ordered)
    elif is_list(kind):
        kind = with_item(kind, inner(kind.value_field).with_name("item"))
    return change(kind)


def recast(array: Any, change: Callable[[Any], Any]) -> Any:
    """Casts an array to its `retyped` type. Raises ValueError if a value would change."""
    if retyped(array.type, change) == array.type:
        return array
    array = selectable(array)
    return array.cast(retyped(array.type, change))


def selectable(array: Any) -> Any:
    """The same values without views or run-end encoding, at any depth.

    pyarrow cannot select rows from those, and casts a list view as if its rows were in order.
    """
    kind, types = array.type, pa.types
    if not _has_views_or_runs(kind) or types.is_union(kind):
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array(list(map(selectable, array.chunks or [pa.nulls(0, kind)])))
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return array.cast(pa.large_string() if types.is_string_view(kind) else pa.large_binary())
    if types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return selectable(array.values).take(array.run_ends.to_numpy().searchsorted(rows, "right"))
    if types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(array.indices, selectable(array.dictionary))
    if types.is_struct(kind):
        parts = [selectable(array.field(position)) for position in range(kind.num_fields)]
        fields = [field.with_type(part.type) for field, part in zip(kind, parts, strict=True)]
        return pa.StructArray.from_arrays(parts, fields=fields, mask=array.is_null())
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        ends = array.value_lengths().fill_null(0).to_numpy().cumsum(dtype=np.int64)
        offsets, items = pa.array(np.insert(ends, 0, 0)), selectable(array.flatten())
        return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())
    items = selectable(array.values)
    if types.is_map(kind):
        kind = pa.map_(*items.type, kind.keys_sorted)
    else:
        kind = with_item(kind, kind.value_field.with_type(items.type))
    buffers = array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=[items])


def _has_views_or_runs(kind: Any) -> bool:
    types = pa.types
    if types.is_dictionary(kind):
        return _has_views_or_runs(kind.value_type)
    views = (
        types.is_string_view,
        types.is_binary_view,
        types.is_list_view,
        types.is_large_list_view,
    )
    parts = (kind.field(position).type for position in range(kind.num_fields))
    is_such = types.is_run_end_encoded(kind) or any(test(kind) for test in views)
    return is_such or any(map(_has_views_or_runs, parts))


def in_one_piece(values: list[Any], kind: Any = None) -> Any:
    array = pa.array(values, kind)
    if isinstance(array, pa.Array):
        return array
    # Past 2 GB, pyarrow cuts strings into chunks.
    large = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
    return array.cast(large.get(array.type, array.type)).combine_chunks()


def with_validity(array: Any, valid: NDArray[np.bool_] | None) -> Any:
    """The values of an array with no children, under other nulls or none."""
    if pa.types.is_dictionary(array.type):
        indices = with_validity(array.indices, valid)
        return pa.DictionaryArray.from_arrays(indices, array.dictionary, safe=False)
    bits = None
    if valid is not None:
        padded = np.pad(valid, (array.offset, 0)) if array.offset else valid
        bits = pa.py_buffer(np.packbits(padded, bitorder="little"))
    buffers = [bits, *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)
