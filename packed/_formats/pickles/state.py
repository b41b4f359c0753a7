"""The pickled contents of a container with references or lists, and pickles of older layouts.

    ("bytes", layout, bit_offset, bit_width, count, buffer)
    ("objects", list)
    ("record", count, {name: node})
    ("lists", buffer of little-endian int64 lengths, node)

Format 2 adds these:

    ("strings", tag, details, buffer of little-endian int64 offsets, buffer)
    ("optional", buffer of one byte for each row, node of the rows that are not None)

This form must be read for ever. Nothing in it is trusted.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from packed._columns.dtypes import Bytes, copy_bytes
from packed._columns.importing import fill
from packed._columns.reading import read_all, unchanged
from packed._columns.stored_layout import (
    as_payload,
    blob_logical,
    damaged,
    describe,
    make_field,
    parse,
)
from packed._columns.tree import (
    Column,
    Lists,
    Nullable,
    Objects,
    Raw,
    Struct,
    Typed,
    Where,
    data_fields,
)
from packed._core import Container, Field, TypeInfo
from packed._schema.logical.base import Strings
from packed._schema.memo import per_type


def state_of(container: Any, out_of_band: bool) -> tuple[Any, ...]:
    with unchanged(container):
        return _node(read_all(container), out_of_band)


def _node(column: Column, out_of_band: bool) -> tuple[Any, ...]:
    if isinstance(column, Raw):
        # A view would follow a later reorder, which the objects and lists beside it would not.
        field = column.field
        data = as_payload(column.data.copy() if out_of_band else column.data, out_of_band)
        return "bytes", describe(field.info), field.bit_offset, field.bit_width, column.count, data
    if isinstance(column, Struct):
        members = {name: _node(values, out_of_band) for name, values in column.members}
        return "record", column.count, members
    if isinstance(column, Lists):
        lengths = as_payload(column.lengths.astype("<i8").view(np.uint8), out_of_band)
        return "lists", lengths, _node(column.items, out_of_band)
    if isinstance(column, Typed):
        offsets, data = column.stored
        buffers = (as_payload(b, out_of_band) for b in (offsets.astype("<i8").view(np.uint8), data))
        return "strings", column.logical.tag, column.logical.details(), *buffers
    if isinstance(column, Nullable):
        valid = as_payload(column.valid.view(np.uint8), out_of_band)
        return "optional", valid, _node(column.present, out_of_band)
    return "objects", column.objects()


def _matrix(buffer: Any, count: int, size: int) -> Bytes:
    data = np.frombuffer(buffer, np.uint8)
    if count < 0 or len(data) != count * size:
        raise damaged(f"a buffer of {len(data)} bytes does not hold {count} values of {size}")
    return data.reshape(count, size)


def _column(node: Any) -> Column:
    match node:
        case ("bytes", str(layout), int(bit_offset), int(bit_width), int(count), buffer):
            field = parse(layout, bit_offset, bit_width)
            return Raw(field, _matrix(buffer, count, field.size))
        case ("objects", list(values)):
            return Objects(values)
        case ("record", int(count), dict(nodes)) if count >= 0:
            members = [(str(name), _column(member)) for name, member in nodes.items()]
            if any(column.count != count for _, column in members):
                raise damaged("its fields have different lengths")
            return Struct(count, members)
        case ("lists", buffer, elements):
            items = _column(elements)
            lengths = _matrix(buffer, memoryview(buffer).nbytes // 8, 8).view("<i8").reshape(-1)
            # With no length and no running total below zero, the total cannot have wrapped.
            if (lengths < 0).any() or (lengths.cumsum() < 0).any() or lengths.sum() != items.count:
                raise damaged("the lengths of its lists do not add up")
            return Lists(lengths.astype(np.int64), items)
        case ("strings", str(tag), list(details), starts, buffer):
            offsets = _matrix(starts, memoryview(starts).nbytes // 8, 8).view("<i8").reshape(-1)
            data = np.frombuffer(buffer, np.uint8)
            ends = np.concatenate([[0], offsets, [len(data)]])
            if not len(offsets) or (ends[1:] < ends[:-1]).any():
                raise damaged("the offsets of its text lead outside its bytes")
            return Typed(blob_logical(tag, details), Strings(offsets.astype(np.int64), data))
        case ("optional", buffer, values):
            valid, present = np.frombuffer(buffer, np.uint8) != 0, _column(values)
            if valid.sum() != present.count:
                raise damaged("its optional values do not add up")
            return Nullable(valid, present)
    raise damaged("its contents have an unknown form")


def restore_state(container: Any, node: object) -> None:
    _restore(container, _column(node))


def restore_rows(
    container: Any, layout: str, count: int, columns: tuple[tuple[int, int], ...], buffers: Any
) -> None:
    """Reads rows of another layout by field name."""
    field = parse(layout)
    if not all(0 <= start <= start + size <= field.size for start, size in columns):
        raise damaged("its columns lie outside its rows")
    if columns == ((0, field.size),):
        rows = _matrix(buffers[0], count, field.size)
    else:
        rows = np.zeros((count, field.size), np.uint8)
        for (start, size), buffer in zip(columns, buffers, strict=True):
            copy_bytes(rows[:, start : start + size], _matrix(buffer, count, size))
    _restore(container, Raw(field, rows))


def _restore(container: Any, column: Column) -> None:
    if len(container):
        raise damaged("it fills one container twice")
    Container.resize(container, column.count)
    info, where = container._info, Where(container._info.name)
    fields = _fields_in_order(info)
    if fields and type(column) is Struct and [name for name, _ in column.members] == list(fields):
        # Its class has not changed, as is usual, so no names need matching.
        for field, (name, values) in zip(fields.values(), column.members, strict=True):
            fill(container, field.offset, field, values, where.field(name))
    else:
        fill(container, 0, make_field(info), column, where)


@per_type
def _fields_in_order(info: TypeInfo) -> dict[str, Field]:
    return {field.name: field for field in data_fields(info) if info.is_splittable}
