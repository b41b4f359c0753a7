"""A container's contents as a `Column`, which views the storage wherever it can."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from packed._columns.dtypes import region
from packed._columns.stored_layout import make_field
from packed._columns.tree import (
    Column,
    Lists,
    Masked,
    Nullable,
    Objects,
    Raw,
    References,
    Struct,
    Typed,
    Where,
    data_fields,
    new_container,
)
from packed._core import Field, StaleViewError, TypeInfo
from packed._schema.logical.base import Strings
from packed._schema.paths import unknown_kind
from packed._schema.registry import bare_array


@contextmanager
def unchanged(container: Any) -> Iterator[None]:
    """Raises StaleViewError if the container is reshaped within the block.

    Columns are copied in turn, so they do not match if another thread moves the records.
    """
    stamp = container._stamp()
    try:
        yield
    except Exception:
        if container._stamp() == stamp:  # otherwise it is most likely the mismatch
            raise
    if container._stamp() != stamp:
        raise StaleViewError(f"{type(container).__name__} changed while it was being read")


def read_all(container: Any) -> Column:
    return read(container, 0, make_field(container._info))


def read(container: Any, offset: int, field: Field) -> Column:
    info, count = field.info, len(container)
    if info.is_splittable:
        members = [(f.name, _read_member(container, offset, info, f)) for f in data_fields(info)]
        return Struct(count, members)
    if not info.holds_pointers:
        return Raw(field, region(container, offset, field.size))
    if info.logical:
        return Typed(info.logical, Strings(*container._strings(offset, field)))
    if info.is_reference:
        return Objects(container._values(offset, field))
    if info.is_variant:
        return _read_optional(container, offset, info.fields[1])
    if info.element is None:
        raise unknown_kind(info)
    if info.is_list:
        lengths, items = container._flatten(offset, bare_array(info.element))
        return Lists(np.frombuffer(lengths, np.int64), read_all(items))

    # Pointers cannot be copied as bytes, so a fixed array of them is gathered place by place.
    from packed._columns.importing import fill

    items = new_container(bare_array(info.element), count * info.length)
    element = make_field(info.element)
    for place in range(info.length):
        column = read(container, offset + place * element.size, element)
        fill(items[place :: info.length], 0, element, column, Where(info.name))
    return Lists.uniform(count, info.length, read_all(items))


def _read_member(container: Any, offset: int, owner: TypeInfo, field: Field) -> Column:
    column = read(container, offset + field.offset, field)
    return References(column.objects(), owner, field.name) if field.info.is_reference else column


def _read_optional(container: Any, offset: int, member: Field) -> Column:
    from packed._columns.importing import build

    valid = region(container, offset, 1)[:, 0] != 0
    values = read(container, offset + member.offset, member)
    if isinstance(values, Typed):
        logical, (offsets, data) = values.logical, values.stored
        # A null's text is empty, so leaving it out moves no bytes.
        return Masked(
            valid, values, lambda: Typed(logical, Strings(offsets[np.append(valid, True)], data))
        )
    if not valid.all():
        every = build(bare_array(member.info), values, Where(member.name))
        values = read_all(every._filter(type(every), valid, every._stamp()))
    return Nullable(valid, values)
