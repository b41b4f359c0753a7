"""Makes a container from a `Column`, matching fields by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from typing import Any, TypeVar, cast

import numpy as np

from packed._columns.coercion import Foreign
from packed._columns.column_names import listed, renamed
from packed._columns.dtypes import region
from packed._columns.encoding import (
    as_lists,
    by_name,
    cells_for,
    checked,
    dense_values,
    encode_into,
    matched,
    opened,
    required,
    without_nulls,
)
from packed._columns.pep3118 import VALUE
from packed._columns.provenance import FOREIGN, Provenance
from packed._columns.reading import read_all
from packed._columns.stored_layout import make_field
from packed._columns.tree import (
    Column,
    Lists,
    Masked,
    Objects,
    Struct,
    Typed,
    Where,
    new_container,
)
from packed._core import Field, TypeInfo
from packed._schema.logical.base import Strings
from packed._schema.paths import optional_member
from packed._schema.registry import bare_array

_C = TypeVar("_C")
Rename = Mapping[str, str] | None


def element_of(cls: Any) -> TypeInfo:
    info: TypeInfo | None = getattr(cls, "_element", None)
    if info is None:
        raise TypeError(f"expected a container class such as Array[T] or Pile[T], not {cls!r}")
    return info


def elements_in(
    source: Column, info: TypeInfo, rename: Rename = None, provenance: Provenance = FOREIGN
) -> Column:
    """Unwraps the "value" column, for elements that have no columns of their own."""
    where = Where(info.name)
    if rename is not None and rename != {}:
        struct = required(source, make_field(info) if info.is_splittable else None, where)
        if not isinstance(struct, Struct):
            raise TypeError("rename= needs a source whose columns have names")
        paths = [*_paths(info), *[VALUE] * (not info.is_splittable)]
        source = Struct(struct.count, renamed(struct, rename, paths, info.name))
    table = Foreign(source, info.name, provenance)
    if info.is_splittable or (source.is_flat and info.stores_number):
        return table
    struct = opened(table, make_field(info), where)
    if not isinstance(struct, Struct):
        return struct
    has_such_member = any(field.name == VALUE for field in info.fields)
    if has_such_member and len(struct.members) > 1:
        return table
    value = by_name(struct if info.fields else struct.named([VALUE], where), where)(VALUE)
    if value is None and not (info.fields or info.element or info.is_reference):
        raise ValueError(
            f"a table of {info.name} needs a column named {VALUE!r}: "
            f"the columns are {listed(struct.members)}"
        )
    return table if value is None else value


def _paths(info: TypeInfo) -> Iterator[str]:
    """Every dotted name that a column could usefully have."""
    if inner := info.element or getattr(optional_member(info), "info", None):
        yield from _paths(inner)
    for field in info.fields:
        yield field.name
        yield from (f"{field.name}.{path}" for path in _paths(field.info))


def from_table(
    cls: type[_C], table: Column, rename: Rename = None, provenance: Provenance = FOREIGN
) -> _C:
    info = element_of(cls)
    owning_class = cast(Any, cls)._copy_class()
    elements = elements_in(table, info, rename, provenance)
    return cast(_C, build(owning_class, elements, Where(info.name)))


def build(cls: Any, column: Column, where: Where) -> Any:
    container = new_container(cls, column.count)
    fill(container, 0, make_field(container._info), column, where)
    return container


def leaves(
    offset: int, field: Field, column: Column, where: Where
) -> Iterator[tuple[int, Field, Column, Where]]:
    """Descends through plain records to the fields that lie within one column of a pile."""
    if not field.info.is_splittable:
        yield offset, field, column, where
        return
    for member, values, place in matched(column, field.info, where):
        yield from leaves(offset + member.offset, member, values, place)


def fill(container: Any, offset: int, field: Field, column: Column, where: Where) -> None:
    """Stores into a field that is still zero. A failure leaves it partly filled."""
    for leaf in leaves(offset, field, column, where):
        _fill_leaf(container, *leaf)


def _fill_leaf(container: Any, offset: int, field: Field, column: Column, where: Where) -> None:
    info = field.info
    if not info.holds_pointers:
        encode_into(region(container, offset, field.size, True), column, field, where)
    elif info.is_variant:
        _fill_optional(container, offset, info.fields[1], column, where)
    elif info.element is None:
        if info.stores_string:
            column = required(column, field, where)
            if isinstance(column, Typed) and column.logical is info.logical:
                container._fill_strings(offset, field, *column.stored)
                return
        values = cells_for(column, field, where)

        def store(rows: slice) -> None:
            part = values if rows == slice(0, len(values)) else values[rows]
            container[rows]._set_values(offset, field, where.label, part)

        checked(store, column.count, where)
    elif column.count:
        length = info.length if info.is_fixed_array else None
        lists = _as_entries(column, info, where) if info.keys else as_lists(column, length, where)
        items = build(bare_array(info.element), lists.items, where.items(lists.lengths))
        if info.is_list:
            container._unflatten(offset, np.ascontiguousarray(lists.lengths), items)
            return
        element = make_field(info.element)
        for place in range(info.length):
            gathered = read_all(items[place :: info.length])
            fill(container, offset + place * element.size, element, gathered, where)


def _as_entries(column: Column, table: TypeInfo, where: Where) -> Lists:
    """The rows of a map or set field as lists of entries.

    A row of a map may be a mapping, and one of a set may hold bare keys.
    """
    column = required(column, None, where)
    if isinstance(column, Objects):
        rows = (row.items() if isinstance(row, Mapping) else row for row in column.values)
        column = column.derived(Objects([list(r) if isinstance(r, Set) else r for r in rows]))
    lists = as_lists(column, None, where)
    items = lists.items.opened()
    is_named = isinstance(items, Struct) and any(name == "key" for name, _ in items.members)
    if is_named or hasattr(table.cls, "items"):
        return lists
    return Lists(lists.lengths, lists.items.derived(Struct(items.count, [("key", lists.items)])))


def _empty_where_null(column: Masked, member: Field) -> Column | None:
    """A string for every row, unless a null hides one that is not empty."""
    dense = dense_values(column, member)
    if not (isinstance(dense, Typed) and isinstance(dense.stored, Strings)):
        return None
    offsets = dense.stored.offsets
    return dense if (column.valid | (offsets[1:] == offsets[:-1])).all() else None


def _fill_optional(
    container: Any, offset: int, member: Field, column: Column, where: Where
) -> None:
    """Fills `X | None` where X holds pointers, leaving zero in the rows that are None."""
    if member.info.stores_string and column.count:
        column = opened(column, member, where)
    if isinstance(column, Masked) and (strings := _empty_where_null(column, member)):
        valid, present = column.valid, strings
    else:
        valid, present = without_nulls(column, member, where)
    if present.count < len(valid):
        values = build(bare_array(member.info), present, where.selected(valid))
        values.resize(present.count + 1)
        rows = np.where(valid, valid.cumsum(dtype=np.int64) - 1, present.count)
        present = read_all(values._take(type(values), rows))
    fill(container, offset + member.offset, member, present, where)
    region(container, offset, 1, True)[:, 0] = valid
