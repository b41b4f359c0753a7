"""Indexing, slicing, measuring and looping over NumPy's arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule, rule_for_each
from packed._compiler.infer.values import lattice
from packed._compiler.infer.values.lattice import NONE, UNEXPECTED, Known, Type, Union, Value
from packed._compiler.infer.values.scalars import I64, LENGTH, WIDE, Int, Tuple, integer
from packed._compiler.ir.nodes import Atom
from packed._compiler.ops.arrays.numpy_arrays import (
    MOST_DIMENSIONS,
    Array,
    base_of,
    by_numpy,
    form_of,
    made_by_numpy,
    size_of,
    stand_in,
    view_of,
)
from packed._compiler.ops.arrays.numpy_scalars import converted, from_item
from packed._compiler.ops.arrays.strided import Layout, item_in, layout_of
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.numbers.floats import Real
from packed._compiler.ops.numbers.integers import IntSubclass, as_int, bounds, clipped, within
from packed._compiler.ops.storage.elements import slice_bounds
from packed._compiler.ops.storage.places import Place, locate
from packed._compiler.ops.tuples import Slice, from_start
from packed._compiler.stdlib import array_loops

_ELLIPSIS = Known(...)
_MOST_CASES = 16
_INDEXES = array_loops.indexes_of_line, array_loops.indexes_of_plane, array_loops.indexes_of_cube


def _out_of_bounds(index: int, axis: int, size: int) -> NoReturn:
    raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _read_only(message: str) -> NoReturn:
    raise ValueError(message)


def require_writable(
    c: Context, array: Value, layout: Layout, message: str = "assignment destination is read-only"
) -> None:
    def in_numpys_words() -> None:
        c.emit("catch", "ref")
        raise c.fail(_read_only, address_of(message))

    c.check(layout.is_writable, _read_only, address_of(message))
    if isinstance(base_of(array).type, Place):
        with c.on_failure(in_numpys_words):
            locate(c, base_of(array), writing=True).address()


def _position(c: Context, index: Value, axis: int, extent: Atom) -> Atom:
    described = c.passed(index), word(axis), extent
    c.check(within(c, index, I64), _out_of_bounds, *described)
    position = from_start(c, clipped(c, index, I64), extent)
    if c.options.boundscheck:
        c.check(c.compare("ult", position, extent), _out_of_bounds, *described)
    return position


def _address(c: Context, layout: Layout, indexes: list[Value]) -> Atom:
    pairs = enumerate(zip(indexes, layout.shape, strict=True))
    return layout.address(c, *(_position(c, index, axis, n) for axis, (index, n) in pairs))


def _indexes(c: Context, key: Value) -> list[Value]:
    """A bool stays one, since to NumPy it is a mask."""
    given = key.parts if isinstance(key.type, Tuple) else [key]
    return [as_int(c, each) if isinstance(each.type, IntSubclass) else each for each in given]


def _names_an_item(array: Value, indexes: list[Value]) -> bool:
    return len(indexes) == form_of(array).ndim and all(isinstance(i.type, Int) for i in indexes)


def _is_basic(array: Value, indexes: list[Value]) -> bool:
    """Whether these indexes give a view, of at least one dimension."""

    def is_end(end: Value) -> bool:
        return end.type == NONE or (isinstance(end.type, Int) and bounds(end).lies_within(WIDE))

    numbers = sum(isinstance(each.type, Int) for each in indexes)
    cuts = sum(isinstance(each.type, Slice) and all(map(is_end, each.parts)) for each in indexes)
    added, gaps = (sum(each.type == wanted for each in indexes) for wanted in (NONE, _ELLIPSIS))
    ndim = form_of(array).ndim
    is_valid = numbers + cuts + added + gaps == len(indexes) and numbers + cuts <= ndim
    return is_valid and gaps <= 1 and 0 < ndim - numbers + added <= MOST_DIMENSIONS


def _by_cases(c: Context, key: Value, build: Callable[[Value], Value]) -> Value:
    """Builds once for each member of the first union within a key."""
    if not isinstance(key.type, Tuple | Slice):
        return c.split(key, build)
    whole, parts = type(key.type), key.parts
    at = next(at for at, part in enumerate(parts) if _count_cases(part) > 1)
    return _by_cases(c, parts[at], lambda it: build(whole.of([*parts[:at], it, *parts[at + 1 :]])))


def _count_cases(key: Value) -> int:
    counts = [*map(_count_cases, key.parts)] if isinstance(key.type, Tuple | Slice | Union) else []
    return sum(counts) if isinstance(key.type, Union) else math.prod(counts)


@rule_for_each([operator.getitem, operator.setitem], Array, Tuple | Slice | Union, ...)
def by_cases(function: object, c: Context, array: Value, key: Value, *rest: Value) -> Value | None:
    if not 1 < _count_cases(key) <= _MOST_CASES:
        return None
    return _by_cases(c, key, lambda case: c.apply(function, array, case, *rest))


def _read(c: Context, array: Value, address: Atom) -> Value:
    found = from_item(c, item_in(array).load(c, address), item_in(array))
    c.do("keep", *(atom for atom in array.atoms if atom.kind == "ref"))
    return found


@rule(operator.getitem, Array, Type)
def subscript(c: Context, array: Value, key: Value) -> Value | None:
    indexes = _indexes(c, key)
    if _names_an_item(array, indexes):
        return _read(c, array, _address(c, layout_of(c, array), indexes))
    if _is_basic(array, indexes):
        return _part(c, array, key)
    if UNEXPECTED in lattice.within(key.type):
        return Value(UNEXPECTED, c.invoke(operator.getitem, stand_in(c, array), key))
    return None


def _lives_in_registers(c: Context, array: Value) -> bool:
    """Whether a view that is made here needs no object. Another subclass may watch for views."""
    is_plain = form_of(array).is_standard or array.type.cls is np.memmap
    return is_plain and c.assumptions.holds("stays", c.site)


def _spelt_out(ndim: int, indexes: list[Value]) -> list[Value]:
    """With a slice for each axis that the indexes pass over."""
    taken = sum(isinstance(each.type, Int | Slice) for each in indexes)
    gap = next((at for at, each in enumerate(indexes) if each.type == _ELLIPSIS), len(indexes))
    return [*indexes[:gap], *[Slice.of([Value(NONE)] * 3)] * (ndim - taken), *indexes[gap + 1 :]]


def _part(c: Context, array: Value, key: Value, is_private: bool = False) -> Value:
    form = form_of(array)
    indexes = _spelt_out(form.ndim, _indexes(c, key))
    last = indexes[-1]
    is_dense = isinstance(last.type, Slice) and known(last.parts[2]) in (None, 1) and form.is_dense
    ndim = sum(not isinstance(each.type, Int) for each in indexes)
    form = replace(form, ndim=ndim, is_dense=is_dense)
    if not (is_private or _lives_in_registers(c, array)):
        return made_by_numpy(c, form, operator.getitem, array, key)
    layout, axis = layout_of(c, array), 0
    offset: Atom = word(0)
    axes: list[tuple[Atom, Atom]] = []
    for index in indexes:
        if index.type == NONE:
            axes.append((word(1), word(0)))
            continue
        extent, stride = layout.shape[axis], layout.strides[axis]
        first: Atom = word(0)
        if isinstance(index.type, Int):
            first = _position(c, index, axis, extent)
        elif all(end.type == NONE for end in index.parts):
            axes.append((extent, stride))
        else:
            found = slice_bounds(c, index, extent)
            assert found is not None
            start, step, count = found
            is_empty = c.compare("eq", count, 0)
            first = c.select(is_empty, first, start.atom)
            axes.append((count, c.select(is_empty, stride, c.binary("mul", stride, step.atom))))
        offset, axis = c.binary("add", offset, c.binary("mul", first, stride)), axis + 1
    return view_of(c, array, form, offset, axes, layout.is_writable)


def private_view(c: Context, array: Value, key: Value, ndim: int | None = None) -> Value | None:
    """One that the program never sees. None if the key gives no view, or none of that `ndim`."""
    indexes = _indexes(c, key)
    if not _is_basic(array, indexes):
        return None
    count = sum(not isinstance(i.type, Int) for i in _spelt_out(form_of(array).ndim, indexes))
    return _part(c, array, key, is_private=True) if ndim in (None, count) else None


@rule(operator.setitem, Array, Type, Type)
def assign(c: Context, array: Value, key: Value, value: Value) -> Value | None:
    if isinstance(value.type, Union):
        return c.split(value, lambda member: c.apply(operator.setitem, array, key, member))
    form, indexes = form_of(array), _indexes(c, key)
    column = base_of(array) if form.exact is CheckedArray else None
    if _names_an_item(array, indexes):
        # NumPy reports a bad index before a bad value. But converting may move the memory.
        require_writable(c, array, layout := layout_of(c, array))
        _address(c, layout, indexes)
        number, layout = converted(c, value, form.item, column), layout_of(c, array)
        require_writable(c, array, layout)
        form.item.store(c, _address(c, layout, indexes), number)
        return Value(NONE)
    if UNEXPECTED in lattice.within(key.type):
        c.invoke(operator.setitem, stand_in(c, array), key, value)
        return Value(NONE)
    if isinstance(value.type, Real) and (part := private_view(c, array, key)):
        require_writable(c, part, layout_of(c, part))
        return c.apply(array_loops.fill, part, converted(c, value, form.item, column))
    return None


@rule(np.ndarray.fill, Array, Real)
def fill(c: Context, array: Value, number: Value) -> Value:
    return c.apply(operator.setitem, array, Value(_ELLIPSIS), number)


rule(len, Array)(lambda c, array: Value(LENGTH, layout_of(c, array).shape[0]))


@rule(getattr, Array, Known)
def attribute(c: Context, array: Value, given: Value) -> Value | None:
    form, name = form_of(array), known(given)
    if name not in ("shape", "strides", "size", "nbytes", "ndim", "itemsize", "dtype", "T"):
        return None
    layout = layout_of(c, array)
    match name:
        case "shape":
            return Tuple.of(Value(LENGTH, extent) for extent in layout.shape)
        case "strides":  # not those of the layout, which replaces one that is never taken
            return c.expect(by_numpy(c, getattr, array, given), Tuple((I64,) * form.ndim))
        case "size" | "nbytes":
            unit = [word(form.item.size)] if name == "nbytes" else []
            return Value(Int(0, I64.high), size_of(c, [*layout.shape, *unit]))
        case "ndim" | "itemsize":
            return integer(form.ndim if name == "ndim" else form.item.size)
        case "dtype" if form.letters[2] in "=|":
            return constant(form.dtype)
        case "T" if form.is_standard:
            form = replace(form, is_dense=form.is_dense and form.ndim == 1)
            if not _lives_in_registers(c, array):
                return made_by_numpy(c, form, getattr, array, given)
            axes = list(zip(layout.shape, layout.strides, strict=True))[::-1]
            return view_of(c, array, form, word(0), axes, layout.is_writable)
    return None


@rule(intrinsics.unpack, Array, Int)
def unpack(c: Context, array: Value, count: Value) -> Value | None:
    number = known(count)
    if not isinstance(number, int) or number > MOST_DIMENSIONS:
        return None
    extent = c.apply(len, array).atom
    c.check(c.compare("eq", extent, number), _not_that_many, extent, word(number))
    return Tuple.of(c.apply(operator.getitem, array, integer(index)) for index in range(number))


def _not_that_many(length: int, count: int) -> None:
    intrinsics.unpack(range(length), count)


def _rows(c: Context, array: Value) -> Indexed:
    layout = layout_of(c, array)
    if form_of(array).ndim == 1:
        return layout.shape[0], lambda index: _read(c, array, layout.address(c, index))
    return layout.shape[0], lambda index: _part(c, array, Value(LENGTH, index))


rule(intrinsics.iterate, Array)(lambda c, array: ByIndex.over(_rows, array))
rule(reversed, Array)(partial(ByIndex.backwards_over, _rows))


def shape_in(given: Sequence[Value]) -> Sequence[Value]:
    """The extents, which may be given as one tuple."""
    return given[0].parts if len(given) == 1 and isinstance(given[0].type, Tuple) else given


@rule(np.ndindex, Int | Tuple, ...)
def indexes_within(c: Context, *given: Value) -> Value | None:
    shape = shape_in(given)
    if not 0 < len(shape) <= len(_INDEXES) or not all(isinstance(n.type, Int) for n in shape):
        return None
    if not c.assumptions.holds("fuses", c.site):
        return None
    for extent in shape:
        c.check(within(c, extent, LENGTH), np.empty, c.passed(extent))
    return c.apply(_INDEXES[len(shape) - 1], *shape)
