"""pyarrow itself, and changes to Arrow types at every depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

try:
    import pyarrow as pa
except ImportError as error:
    raise ImportError("Arrow needs pyarrow: pip install 'packed-objects[arrow]'") from error

__all__ = ["in_one_piece", "is_list", "pa", "recast", "retyped"]


def is_list(kind: Any) -> bool:
    types = pa.types
    tests = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(test(kind) for test in (*tests, types.is_list_view, types.is_large_list_view))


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
    elif is_list(kind) and (item := inner(kind.value_field)).type != kind.value_type:
        fixed = pa.types.is_fixed_size_list(kind)
        kind = pa.list_(item, kind.list_size) if fixed else pa.large_list(item)
    return change(kind)


def recast(array: Any, change: Callable[[Any], Any]) -> Any:
    """Raises ValueError if a value would change with its type."""
    kind = retyped(array.type, change)
    return array if kind == array.type else array.cast(kind)


def in_one_piece(values: list[Any], kind: Any = None) -> Any:
    array = pa.array(values, kind)
    if isinstance(array, pa.Array):
        return array
    # Past 2 GB, pyarrow cuts strings into chunks.
    large = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
    return array.cast(large.get(array.type, array.type)).combine_chunks()
