"""Checks a `Column` against a type without pointers, and gives the bytes to store.

The core's own store decides what fits, so columns take exactly what attributes take.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from packed._columns.column_names import listed
from packed._columns.dtypes import (
    Bytes,
    bytes_of,
    copy_bytes,
    dtype_of,
    number_dtype,
    pack_bits,
    put,
    spread_rows,
    used_bits,
)
from packed._columns.reading import read_all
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
    Struct,
    Typed,
    Where,
    converted,
    data_fields,
    kinds_of,
    logical_in,
)
from packed._core import Field, TypeInfo, join_optionals
from packed._schema.defaults import default_values
from packed._schema.factory import raw_bytes
from packed._schema.logical.base import Logical
from packed._schema.paths import optional_member
from packed._schema.registry import bare_array

_R = TypeVar("_R")
_LEAST_FOR_ARROW = 4096  # fewer cells would not repay importing it


def checked(attempt: Callable[[slice], _R], count: int, where: Where) -> _R:
    """Runs `attempt` on all rows. If it refuses, halves them to find the first one at fault."""
    try:
        return attempt(slice(0, count))
    except REFUSALS as error:
        cause: Exception = error
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(slice(low, middle))
            low = middle
        except REFUSALS:
            high = middle
    try:
        attempt(slice(low, high))
    except REFUSALS as error:
        cause = error
    try:
        raise where.refusal(cause, low) from None
    finally:
        del cause  # its traceback holds this frame, and the cycle would hold exports


def opened(column: Column, field: Field | None, where: Where) -> Column:
    """An open form or a `Raw` that fits `field`; `Nullable` only if it has a null."""
    try:
        column = column.opened(field)
    except REFUSALS as error:
        raise where.refusal(error) from None
    if isinstance(column, Nullable) and column.valid.all():
        return opened(column.present, field, where)
    return column


def required(column: Column, field: Field | None, where: Where) -> Column:
    column = opened(column, field, where)
    if isinstance(column, Nullable):
        error = ValueError(f"{where.label} is not optional and cannot hold a null")
        raise where.refusal(error, int(column.valid.argmin()))
    return column


def objects_of(column: Column, where: Where) -> list[Any]:
    try:
        return column.objects()
    except REFUSALS as error:
        raise where.refusal(error) from None


def encode_into(target: Bytes, column: Column, field: Field, where: Where) -> None:
    """Stores the values in a target whose bits for the field are still zero."""
    if column.wrote(target, field):
        return
    if column.count and optional_member(field.info):
        column = opened(column, field, where)
        if not isinstance(column, Raw):
            _encode_variant(target, column, field, where)
            return
    put(target, field, encode(column, field, where))


def encode(column: Column, field: Field, where: Where) -> Bytes:
    """The bytes that the field stores for the column's values, a row for each.

    The result may be the column's own memory. Padding and the bits of others are zero.
    """
    info = field.info
    if column.count == 0 and not info.is_record:
        return np.zeros((0, field.size), np.uint8)
    zero_is_none = info.logical is not None and info.logical.zero_is_none
    column = (opened if info.is_variant or zero_is_none else required)(column, field, where)
    if zero_is_none and isinstance(column, Nullable):
        present = encode(column.present, field, where.selected(column.valid))
        return spread_rows(present, column.valid)
    if isinstance(column, Raw):
        has_spare_bits = info.used_bits(field.bit_offset, field.bit_width).strip(b"\xff")
        return column.data & used_bits(field) if has_spare_bits else column.data
    if info.is_variant:
        rows = np.zeros((column.count, info.size), np.uint8)
        _encode_variant(rows, column, field, where)
        return rows
    if info.is_union:
        return _encode_union(column, field, where)
    if info.is_record:
        rows = np.zeros((column.count, info.size), np.uint8)
        for member, values, place in matched(column, info, where):
            encode_into(_bytes_at(rows, member), values, member, place)
        return rows
    if info.element is not None:
        lists = as_lists(column, info.length, where)
        items = encode(lists.items, make_field(info.element), where.items(lists.lengths))
        return items.reshape(column.count, info.size)
    if isinstance(column, Numbers) and info.is_number:
        return _encode_numbers(column.values, field, where)
    column = _through_arrow(column, field)
    if isinstance(column, Typed) and column.logical is info.logical:
        if info.stores_number:
            is_bitfield, dtype = field.bit_width > 0, number_dtype(info)
            return (
                pack_bits(column.stored, field)
                if is_bitfield
                else bytes_of(column.stored.astype(dtype, copy=False))
            )
        data = np.zeros((column.count, info.size), np.uint8)
        scratch = bare_array(info)._over((data,), column.count, False)
        if scratch._fill_strings(0, make_field(info), *column.stored) == column.count:
            return data
    objects = cells_for(column, field, where)
    return checked(lambda rows: staged(objects[rows], field, where), column.count, where)


def cells_for(column: Column, field: Field, where: Where) -> list[Any]:
    """The value for each row, where the field's type lets a table write it in another way."""
    values, logical = objects_of(column, where), logical_in(field)
    if logical is None or not _may_be_respelt(values, logical):
        return values
    return checked(lambda rows: list(map(logical.imported, values[rows])), len(values), where)


def _may_be_respelt(values: list[Any], logical: Logical) -> bool:
    """Whether `imported` could change or refuse any of the values."""
    if type(logical).imported is Logical.imported:
        return False
    return str in logical.classes or not kinds_of(values).issubset(logical.classes)


def _through_arrow(column: Column, field: Field) -> Column:
    """Many cells of text as the field's stored values, if Arrow is there and can convert them."""
    logical = logical_in(field)
    if not (logical and field.info.stores_number and isinstance(column, Objects)):
        return column
    if column.count < _LEAST_FOR_ARROW or kinds_of(column.values) != {str}:
        return column
    with suppress(ImportError, *REFUSALS):  # taken one by one, the cells name the row at fault
        import pyarrow as pa

        texts = pa.chunked_array([column.values], pa.large_string())
        return converted(logical, logical.from_arrow(texts)) or column
    return column


def _bytes_at(rows: Bytes, field: Field) -> Bytes:
    return rows[:, field.offset : field.offset + field.size]


def staged(values: list[Any], field: Field, where: Where) -> Bytes:
    data = np.zeros((len(values), field.size), np.uint8)
    scratch = bare_array(raw_bytes(field.size))._over((data,), len(values), False)
    scratch._set_values(0, field, where.label, values)
    return data


def _encode_numbers(values: NDArray[Any], field: Field, where: Where) -> Bytes:
    target = dtype_of(field.info)
    if values.dtype == target and not field.bit_width:
        return bytes_of(values)
    widens = values.dtype.kind == target.kind and values.itemsize <= target.itemsize
    if field.bit_width or not widens:
        # What a field accepts is an interval, so the extremes stand for all.
        checked(lambda rows: staged(_extremes(values[rows]), field, where), len(values), where)
    if field.bit_width:
        return pack_bits(values, field)
    if target.kind == "f" and values.dtype.kind != "f":
        values = values.astype(np.float64)  # rounds twice on the way to f32, as a store does
    with np.errstate(all="ignore"):
        return bytes_of(values.astype(target, copy=False))


def _extremes(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        values = values[finite] if finite.any() else values[:1]
    return [values.min().item(), values.max().item()]


def _from_objects(column: Column, info: TypeInfo, where: Where) -> Column:
    values = objects_of(column, where)
    return read_all(checked(lambda rows: bare_array(info)(values[rows]), column.count, where))


def by_name(struct: Struct, where: Where) -> Callable[[str], Column | None]:
    """Finds a member, gathering those whose dotted names lie beneath it."""
    groups: dict[str, list[tuple[str, Column]]] = {}
    for path, column in struct.members:
        name, _, rest = path.partition(".")
        groups.setdefault(name, []).append((rest, column))

    def find(name: str) -> Column | None:
        group = groups.get(name)
        if group is None:
            return None
        if all(rest for rest, _ in group):
            return struct.like(struct.count, group)
        if len(group) > 1:
            raise ValueError(f"{where.label}.{name} is given more than once")
        return group[0][1]

    return find


def matched(column: Column, info: TypeInfo, where: Where) -> Iterator[tuple[Field, Column, Where]]:
    """The values for each field of a record, but for those that stay zero."""
    struct = required(column, make_field(info), where).opened()
    if isinstance(struct, Objects):
        records = _from_objects(struct, info, where)
        struct = struct.derived(records).opened() if info.holds_refs else records
    if not isinstance(struct, Struct):
        raise TypeError(f"{where.label} is a record, so it needs columns named for its fields")
    find = by_name(struct.for_record(info, where), where)
    for field in data_fields(info):
        place = where.field(field.name)
        if (values := find(field.name)) is not None:
            yield field, values, place
            continue
        try:
            defaults = default_values(info, field, struct.count, place.label)
        except ValueError as error:
            if field.name in info.factories:
                raise
            raise ValueError(f"{error}: the columns are {listed(struct.members)}") from None
        if defaults is not None:
            yield field, Objects(defaults), place


def as_lists(column: Column, length: int | None, where: Where) -> Lists:
    """The rows of a fixed array of that length or, given None, of a list."""
    lists = _lists(required(column, None, where), length, where)
    if length is not None and (wrong := lists.lengths != length).any():
        row = int(wrong.argmax())
        error = ValueError(f"{where.label} holds {length} elements, not {lists.lengths[row]}")
        raise where.refusal(error, row)
    return lists


def is_sequence_type(kind: type) -> bool:
    return hasattr(kind, "__len__") and not issubclass(kind, str | bytes | Mapping | Set)


def _lists(column: Column, length: int | None, where: Where) -> Lists:
    if isinstance(column, Lists):
        return column
    if isinstance(column, Struct) and column.members:
        members = [(name, as_lists(v, length, where.field(name))) for name, v in column.members]
        lengths = members[0][1].lengths
        if not all(np.array_equal(lists.lengths, lengths) for _, lists in members):
            raise ValueError(f"the columns of {where.label} have lists of different lengths")
        items = [(name, lists.items) for name, lists in members]
        return Lists(lengths, column.like(int(lengths.sum()), items))
    rows = objects_of(column, where)
    if not all(map(is_sequence_type, set(map(type, rows)))):
        row = next(i for i, value in enumerate(rows) if not is_sequence_type(type(value)))
        error = TypeError(f"{where.label} needs a sequence, not {rows[row]!r:.60}")
        raise where.refusal(error, row)
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    elements = list(chain.from_iterable(rows))
    if len(elements) != lengths.sum():
        raise ValueError(f"a row of {where.label} has a different length from what it reports")
    return Lists(lengths, column.derived(Objects(elements)))


def _encode_union(column: Column, field: Field, where: Where) -> Bytes:
    info = field.info
    if isinstance(column, Objects):
        if set(map(type, column.values)) <= {bytes}:
            return encode(column, make_field(raw_bytes(info.size)), where)
        return encode(_from_objects(column, info, where), field, where)
    struct = column.for_record(info, where) if isinstance(column, Struct) else Struct(0, [])
    find = by_name(struct, where)
    rows = np.zeros((column.count, info.size), np.uint8)
    written = np.zeros((1, info.size), np.uint8)
    for member in data_fields(info):
        if (values := find(member.name)) is None:
            continue
        place = where.field(member.name)
        data, mask = encode(values, member, place), used_bits(member)
        target, taken = _bytes_at(rows, member), _bytes_at(written, member)
        if (clash := ((target ^ data) & taken & mask).any(axis=1)).any():
            error = ValueError(f"{place.label} disagrees with another member of the union")
            raise place.refusal(error, int(clash.argmax()))
        target |= data
        taken |= mask
    if not written.any():
        raise ValueError(f"{where.label} is a union: give its {info.size} bytes or a member")
    return rows


def _encode_variant(rows: Bytes, column: Column, field: Field, where: Where) -> None:
    """Stores an open column in rows that are zero."""
    info = field.info
    member = optional_member(info)
    if member is not None and (parts := _optional_parts(column, field, member, where)):
        valid, values = map(np.ascontiguousarray, parts)
        join_optionals(rows, member.offset, valid, values)
    elif isinstance(column, Nullable):
        _require_none(column.valid, info, where)
        present = encode(column.present, field, where.selected(column.valid))
        copy_bytes(rows, spread_rows(present, column.valid))
    elif isinstance(column, Struct):
        _encode_members(rows, column, info, where)
    else:
        copy_bytes(rows, encode(_from_objects(column, info, where), field, where))


def _optional_parts(
    column: Column, field: Field, member: Field, where: Where
) -> tuple[NDArray[np.bool_], Bytes] | None:
    """Which rows of `X | None` have a value, and an X for every row. None if it is not so plain."""
    if (dense := dense_values(column, field)) and isinstance(column, Masked):
        with suppress(*REFUSALS):  # the value at fault may be one that a null hides
            return column.valid, encode(dense, member, where)
    if isinstance(column, Nullable) or (
        isinstance(column, Struct) and not _is_bare_member(column, member)
    ):
        return None
    valid, present = without_nulls(column, member, where)
    return valid, spread_rows(encode(present, member, where.selected(valid)), valid)


def dense_values(column: Column, field: Field) -> Column | None:
    """For a `Masked` column, a value for every row, if those can be converted in bulk."""
    if isinstance(column, Masked):
        with suppress(*REFUSALS):
            if isinstance(dense := column.dense.opened(field), Numbers | Typed):
                return dense
    return None


def _is_bare_member(struct: Struct, member: Field | None) -> bool:
    """Whether the struct is the X of `X | None`, as opposed to a struct of members."""
    if member is None or not member.info.is_record:
        return False
    own_names = {field.name for field in member.info.fields}
    return member.name in own_names or all(name != member.name for name, _ in struct.members)


def _require_none(filled: NDArray[np.bool_], info: TypeInfo, where: Where) -> None:
    if not info.has_none_member and not filled.all():
        error = ValueError(f"{where.label} is {info.name} and cannot hold a null")
        raise where.refusal(error, int(filled.argmin()))


def _encode_members(rows: Bytes, struct: Struct, info: TypeInfo, where: Where) -> None:
    tags = {member.name: tag for tag, member in enumerate(info.fields) if not member.info.is_none}
    named = {name: info.fields[tag] for name, tag in tags.items()}
    filled = np.zeros(len(rows), bool)
    for name, column in struct.members:
        valid, present = without_nulls(column, named.get(name), where.field(name))
        if not present.count:
            continue
        if name not in tags:
            error = ValueError(f"{where.label} is {info.name} and has no member {name}")
            raise where.refusal(error, int(valid.argmax()))
        if (twice := filled & valid).any():
            error = ValueError(f"{where.label} is given more than one member")
            raise where.refusal(error, int(twice.argmax()))
        filled |= valid
        member = info.fields[tags[name]]
        rows[valid, 0] = tags[name]
        _bytes_at(rows, member)[valid] = encode(present, member, where.field(name).selected(valid))
    _require_none(filled, info, where)


def without_nulls(
    column: Column, target: Field | None, where: Where
) -> tuple[NDArray[np.bool_], Column]:
    try:
        found = column.opened(target if logical_in(target) else None)
    except REFUSALS as error:
        raise where.refusal(error) from None
    if isinstance(found, Nullable):
        return found.valid, found.present
    if isinstance(found, Objects):
        flags = bytes(map(operator.is_not, found.values, repeat(None)))
        present = list(compress(found.values, flags))
        return np.frombuffer(flags, bool), found.derived(Objects(present))
    return np.ones(column.count, bool), found if isinstance(found, Typed) else column
