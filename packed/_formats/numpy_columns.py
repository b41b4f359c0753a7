"""`a["path"]`, to read and to store, and a whole container as a NumPy array."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from packed._columns.checked.array import checked, plain
from packed._columns.checked.optional import OptionalArray, over_zeros
from packed._columns.dtypes import Bytes, copy_bytes, dtype_of, put, region, typed
from packed._columns.encoding import (
    as_lists,
    encode,
    is_sequence_type,
    objects_of,
    opened,
)
from packed._columns.importing import build, element_of, fill
from packed._columns.labels import check_positions
from packed._columns.pep3118 import VALUE
from packed._columns.reading import read, read_all, unchanged
from packed._columns.spellings import COLUMN_NAMES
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
    Typed,
    Where,
    new_container,
    object_array,
)
from packed._core import AssignmentError, Container, Field, TypeInfo
from packed._formats.column_plans import plan_column
from packed._formats.compared_columns import ComparedColumn, compares_sooner
from packed._formats.next_use import Use, use_by_caller
from packed._formats.sources import column_of
from packed._schema.factory import number
from packed._schema.logical.text import Text
from packed._schema.memo import per_type
from packed._schema.paths import fields_by_name, optional_member, require_bytes
from packed._schema.referents import referent
from packed._schema.registry import bare_array

_FEW = 128  # so many values go sooner one by one than through NumPy's several calls
_FEW_BYTES = 1 << 16  # so many are copied twice sooner than each column is viewed
_SIMPLE = frozenset({str, int, bool})  # no table marks a gap with one of these
_CALLS_FROM_A_SUBSCRIPT = 3  # `unpinning`, `Conversions._column` and `read_column`


class Target(NamedTuple):
    """Where a path leads. Each fixed array on the way, or at its end, adds an axis."""

    label: str
    field: Field
    offset: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    final: bool = False
    in_one_column: bool = False

    def member(self, field: Field) -> Target:
        return self._replace(
            label=f"{self.label}.{field.name}",
            field=field,
            offset=self.offset + field.offset,
            final=self.final or field.final,
            in_one_column=self.in_one_column or self.field.info.is_union,
        )

    def through_arrays(self) -> Target:
        info = self.field.info
        if not info.is_fixed_array or info.element is None:
            return self
        return self._replace(
            field=make_field(info.element),
            shape=(*self.shape, info.length),
            strides=(*self.strides, info.element.size),
            in_one_column=True,
        ).through_arrays()

    def offsets(self) -> list[int]:
        steps = (range(0, n * step, step) for n, step in zip(self.shape, self.strides, strict=True))
        return [self.offset + sum(distances) for distances in product(*steps)]


@per_type
def _whole(info: TypeInfo) -> Target:
    return Target(info.name, make_field(info)).through_arrays()


@per_type
def _targets(element: TypeInfo) -> dict[str, Target]:
    return {}


def _resolve(element: TypeInfo, path: str) -> Target:
    known = _targets(element)
    return known.get(path) or known.setdefault(path, _follow(element, path))


def _follow(element: TypeInfo, path: str) -> Target:
    target = _whole(element)
    if path == VALUE and not target.field.info.is_record:
        return _with_values(target)
    for name in path.split("."):
        info = target.field.info
        fields = fields_by_name(info)
        if name not in fields:
            known = f"has {', '.join(fields)}" if fields else f"is {info.name}"
            raise KeyError(f"{element.name} has no column {path!r}: {target.label} {known}")
        target = target.member(fields[name]).through_arrays()
    return _with_values(target)


def _with_values(target: Target) -> Target:
    info = target.field.info
    if info.is_lock:
        raise TypeError(f"{target.label} is a lock, which has no value to put in a column")
    if info.is_list:
        raise TypeError(f"{target.label} is a list, which NumPy cannot hold: use to_arrow()")
    if info.is_record and info.holds_pointers:
        raise TypeError(
            f"{target.label} holds references, lists or growable text: name one of its fields"
        )
    return target


def _view(container: Any, target: Target, part: tuple[int, int], writable: bool) -> Bytes:
    start, size = part
    data = region(container, target.offset + start, size, writable)
    if not target.shape:
        return data
    # The region is that of the first element; the others lie in the same column.
    shape, strides = (len(data), *target.shape, size), (data.strides[0], *target.strides, 1)
    return as_strided(data, shape, strides, writeable=writable)


def _parts(container: Any, target: Target) -> tuple[tuple[int, int], ...]:
    """The byte ranges of the target that are contiguous in this container."""
    info = target.field.info
    if container._family.splits and info.is_splittable and not target.in_one_column:
        return info.columns
    return ((0, target.field.size),)


def _is_viewable(container: Any, target: Target) -> bool:
    return _parts(container, target) == ((0, target.field.size),)


def _stored_form(container: Any, target: Target) -> NDArray[Any]:
    info = target.field.info
    if _is_viewable(container, target):
        protected = container._readonly or target.final or info.holds_finals or info.holds_locks
        return typed(_view(container, target, (0, info.size), not protected), dtype_of(info))
    if info is container._info and 0 < info.size * len(container) <= _FEW_BYTES:
        return np.frombuffer(bytearray(container._row_bytes()), _row_dtype(info).newbyteorder("|"))
    rows = np.zeros((len(container), info.size), np.uint8)
    with unchanged(container):
        for start, size in info.columns:
            column = _view(container, target, (start, size), False)
            copy_bytes(rows[:, start : start + size], column)
    return typed(rows, dtype_of(info))


@per_type
def _row_dtype(info: TypeInfo) -> np.dtype[Any]:
    """Anyone can rename a dtype's fields, so hand out only copies, as `newbyteorder("|")` makes."""
    return dtype_of(info)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Marks a copy read-only, since a write to it would vanish."""
    array.flags.writeable = False
    return array


def read_column(container: Any, path: str) -> NDArray[Any] | ComparedColumn:
    """For what the core has no plan for yet, or declines."""
    target = _resolve(container._info, path)
    if type(path) is str and not target.shape and path not in container._info.memo:
        plan_column(container, path, target.label, target.offset, target.field, target.final)

    def copied(source: Any, offset: int, field: Field) -> NDArray[Any]:
        plan = container._info.memo.get(path) if source is container else None
        if plan and field.info.is_reference and (objects := plan.copy(source, path)) is not None:
            return objects  # type: ignore[no-any-return]
        return _column_at(source, target._replace(offset=offset, field=field))

    may_skip_copy = not target.shape and compares_sooner(target.field.info)
    use = use_by_caller(_CALLS_FROM_A_SUBSCRIPT) if may_skip_copy else Use.ANY
    if use is Use.ANY or (use is Use.COMPARED_LATER and len(container) <= _FEW):
        return copied(container, target.offset, target.field)
    column = ComparedColumn(container, target.offset, target.field, copied)
    if use is Use.COMPARED_LATER:
        column.detach(Where(target.label))
    return column


def _column_at(container: Any, target: Target) -> NDArray[Any]:
    column = _any_column(container, target)
    if isinstance(column, OptionalArray):
        return column
    return checked(column, target.label, target.field.info)


def _any_column(container: Any, target: Target) -> NDArray[Any]:
    field, info = target.field, target.field.info
    is_text = info.logical and info.logical.classes == (str,)
    if is_text and len(container) <= _FEW and not target.shape:
        with suppress(*REFUSALS):  # the way below names the row
            return _read_only(np.array(container._values(target.offset, field), "T"))
    if info.is_reference and not target.shape:
        return _read_only(object_array(container._values(target.offset, field)))
    if info.is_reference:
        places = [object_array(container._values(offset, field)) for offset in target.offsets()]
        return _read_only(np.stack(places, axis=1).reshape(len(container), *target.shape))
    is_decoded = info.logical and not (info.is_number or info.logical.view_dtype)
    if not (field.bit_width or is_decoded or info.is_variant):
        array = _stored_form(container, target)
        return array if _is_viewable(container, target) else _read_only(array)
    member = optional_member(info)
    if info.is_variant and (member is None or not member.info.is_value):
        raise TypeError(f"{target.label} is {info.name}, which NumPy cannot hold: use to_arrow()")

    shape, where = (len(container), *target.shape), Where(target.label)
    with unchanged(container):
        column = _every_place(container, target)
        if member is None:
            return _read_only(_decoded(column, info, where).reshape(shape))
        valid, values = _with_zeros(column, member.info, where)
    data = checked(_read_only(values.reshape(shape)), target.label, member.info)
    return over_zeros(data, _read_only(~valid.reshape(shape)))


def _with_zeros(column: Column, info: TypeInfo, where: Where) -> tuple[NDArray[Any], NDArray[Any]]:
    """Which rows of an optional field have a value, and the values, with zero for None."""
    found = opened(column, None, where)
    if not isinstance(found, Nullable):
        return np.ones(column.count, bool), _decoded(found, info, where)
    if isinstance(found, Masked) and (info.is_number or (info.logical and info.logical.view_dtype)):
        return found.valid, _decoded(found.dense, info, where)
    decoded = _decoded(found.present, info, where.selected(found.valid))
    values = np.zeros(column.count, decoded.dtype)
    values[found.valid] = decoded
    return found.valid, values


def _every_place(container: Any, target: Target) -> Column:
    field = target.field
    if not field.info.holds_pointers:
        return Raw(field, _view(container, target, (0, field.size), False).reshape(-1, field.size))
    offsets = target.offsets()
    if len(offsets) == 1:
        return read(container, offsets[0], field)
    values = new_container(bare_array(field.info), len(container) * len(offsets))
    for place, offset in enumerate(offsets):
        fill(
            values[place :: len(offsets)],
            0,
            field,
            read(container, offset, field),
            Where(target.label),
        )
    return read_all(values)


def _decoded(column: Column, info: TypeInfo, where: Where) -> NDArray[Any]:
    if isinstance(column, Raw) and info.kind == "bytes" and not info.logical:
        return typed(column.data, dtype_of(info))
    found = opened(column, None, where)
    if not isinstance(found, Typed):
        assert isinstance(found, Numbers)
        return found.values
    try:
        array = found.logical.to_numpy(found.stored)
    except REFUSALS as error:
        raise where.refusal(error) from None
    if array is not None:
        return array
    values = objects_of(column, where)
    return np.array(values, "T") if found.logical.classes == (str,) else object_array(values)


def ranks_of(container: Any, offset: int, field: Field) -> Any:
    """An `Array[i64]` that sorts as a field of a logical type does, if the type can give one."""
    where = Where(f"{container._info.name}.{field.name}".rstrip("."))
    found = read(container, offset, field).opened()
    assert isinstance(found, Typed)
    try:
        ranks = found.logical.ranks(found.stored)
    except REFUSALS as error:
        raise where.refusal(error) from None
    return None if ranks is None else build(bare_array(number("i64")), Numbers(ranks), where)


def as_array(container: Any, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    require_bytes(container._info)
    target = _whole(container._info)
    array = _stored_form(container, target)
    if _is_viewable(container, target):
        return np.array(array, dtype, copy=copy)
    if copy is False:
        raise ValueError("a pile stores columns, so its rows cannot be viewed: take a column")
    array = np.asarray(array, dtype)
    return array if copy else _read_only(array)


def _is_stored_as_it_is(values: Any, info: TypeInfo) -> bool:
    """For an array: whether it has the field's own dtype, all of whose values the field takes."""
    if info.logical and not info.is_number:
        is_own = info.logical.view_dtype and getattr(values, "_info", None) is info
        is_time = is_own and values.dtype.kind in "mM" and values.dtype == dtype_of(info)
        return bool(is_time) and not np.isnat(plain(values)).any()
    return info.is_number and values.dtype == dtype_of(info)


def store_column(container: Any, path: str, values: object) -> None:
    target = _resolve(container._info, path)
    field, info = target.field, target.field.info
    if container._readonly:
        raise AssignmentError(f"cannot store into {target.label}: the storage is read-only")
    if target.final or info.holds_finals:
        verb = "is Final" if target.final else "holds a Final field"
        raise AssignmentError(f"{target.label} {verb} and cannot be stored into")
    if info.holds_locks:
        raise AssignmentError(f"{target.label} holds a lock: store its other fields one by one")

    given = plain(values)
    if type(given) is np.ndarray and given.shape == (len(container),):
        if not field.bit_width and not target.shape and _is_stored_as_it_is(values, info):
            _stored_form(container, target)[...] = given  # free at the end of `a["x"] += n`
            return
        is_text = isinstance(info.logical, Text)  # which takes a long array of strings whole
        kinds = "TUObiu" if len(given) <= _FEW else "O" if is_text else "TO"
        if given.dtype.kind in kinds and container._store_plain(path, given.tolist()):
            return
    full_shape = (len(container), *target.shape)
    check_positions(values, len(container), f"the column for {target.label}")
    column, shape, where = _flattened(values, full_shape, target)
    staged = build(bare_array(info), column, where) if info.holds_pointers else None
    data = encode(column, field, where).reshape(*shape, field.size) if staged is None else None
    # Converting may have run code that resized the container.
    if len(container) != full_shape[0]:
        raise ValueError(f"the container changed length while {target.label} was being stored")
    if data is None:
        _store_pointers(container, target, staged, shape)
        return
    parts = _parts(container, target)
    if len(parts) > 1:
        data = data.copy()  # it may be a view of the columns about to be written
    for start, size in parts:
        put(_view(container, target, (start, size), True), field, data[..., start : start + size])


@per_type
def _plain_names(element: TypeInfo) -> frozenset[str]:
    """Those of a record's fields, unless an import does more than store what it is given."""
    is_plain = element.is_splittable and not element.holds_finals
    is_plain = is_plain and not getattr(element.cls, COLUMN_NAMES, None)
    return frozenset(field.name for field in element.fields if is_plain)


@per_type
def _plain_referents(element: TypeInfo) -> list[tuple[str, frozenset[type]]]:
    """For each field that holds references, the classes that an import leaves as they are."""

    def classes(field: Field) -> frozenset[type]:
        declared = referent(element, field.name) if field.info.is_reference else None
        return _SIMPLE if declared is object else _SIMPLE & {declared}

    return [(field.name, classes(field)) for field in element.fields if field.info.holds_refs]


def from_plain_columns(cls: Any, columns: Any) -> Any:
    """A container, if each field has a list or an array that needs no conversion; else None."""
    if not (type(columns) is dict and columns and columns.keys() == _plain_names(element_of(cls))):
        return None
    if not all(
        type(c) is list or (type(c) is np.ndarray and c.ndim == 1) for c in columns.values()
    ):
        return None
    for name, classes in _plain_referents(cls._element):
        if type(columns[name]) is not list or not classes.issuperset(map(type, columns[name])):
            return None
    made = new_container(cls._copy_class(), len(next(iter(columns.values()))))
    # An array that must be converted is refused at once, so the arrays go first.
    in_turn = sorted(columns.items(), key=lambda item: type(item[1]) is list)
    return made if all(starmap(made._store_plain, in_turn)) else None


@per_type
def _plain_dtype(element: TypeInfo) -> np.dtype[Any] | None:
    """That of a record of nothing but whole fields of plain numbers, with no padding."""
    sizes = [f.size for f in element.fields if f.info.is_number and not f.info.logical]
    is_plain = len(sizes) == len(_plain_names(element)) > 0 and sum(sizes) == element.size
    return dtype_of(element) if is_plain and not any(f.bit_width for f in element.fields) else None


def from_plain_rows(cls: Any, array: Any) -> Any:
    """A container, if the array's rows are the records' own bytes; else None."""
    if type(array) is not np.ndarray or array.ndim != 1 or not array.flags.c_contiguous:
        return None
    dtype = _plain_dtype(info := element_of(cls))
    if dtype is None or array.dtype != dtype:
        return None
    made = new_container(cls._copy_class())
    Container.extend(made, bare_array(info)._over((array.view(np.uint8),), len(array), True))
    return made


def converted(numbers: Any, info: TypeInfo) -> Bytes | None:
    """For extend.c: a buffer's numbers as stored values, or None if any does not fit."""
    try:
        column = Numbers(np.asarray(memoryview(numbers)))
        return np.ascontiguousarray(encode(column, make_field(info), Where(info.name)))
    except REFUSALS:
        return None


def _store_pointers(container: Any, target: Target, staged: Any, shape: tuple[int, ...]) -> None:
    offsets = target.offsets()
    given = np.arange(len(staged)).reshape(shape)
    places = np.broadcast_to(given, (len(container), *target.shape)).reshape(
        len(container), len(offsets)
    )
    # Releasing an old value can run code, so none goes until every place is stored.
    columns = [
        staged._take(type(staged), np.ascontiguousarray(rows, np.int64)) for rows in places.T
    ]
    for offset, values in zip(offsets, columns, strict=True):
        container._trade(offset, values)


def _flattened(
    values: Any, full_shape: tuple[int, ...], target: Target
) -> tuple[Column, tuple[int, ...], Where]:
    """The single values in order, and their shape: that of the column or of its last axes."""
    where = Where(target.label)
    column = column_of(values)
    if column is None:
        is_wrapped = isinstance(values, np.ndarray)
        return Objects([values[()] if is_wrapped else values]), (), Where(target.label, None)
    shape = [column.count]
    while len(shape) < len(full_shape) and _has_axis(column, where):
        lists = as_lists(column, None, where)
        length = lists.fixed if lists.fixed is not None else int(lists.lengths.max(initial=0))
        shape.append(length)
        column, where = lists.items, where.items(lists.lengths)
        if column.count != math.prod(shape):
            raise ValueError(f"the rows given for {target.label} have different lengths")
    if shape == [0] and full_shape[0] == 0:
        return column, full_shape, where
    if tuple(shape) != full_shape[-len(shape) :]:
        raise ValueError(
            f"{target.label} has shape {full_shape}, but the values have {tuple(shape)}"
        )
    return (
        column,
        tuple(shape),
        where if len(shape) == len(full_shape) else Where(target.label, None),
    )


def _has_axis(column: Column, where: Where) -> bool:
    found = opened(column, None, where)
    if isinstance(found, Objects):
        return found.count > 0 and is_sequence_type(type(found.values[0]))
    return isinstance(found, Lists)
