"""Indexing, slicing, measuring and looping over NumPy's arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values import lattice
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import NONE, UNEXPECTED, Known, Type, Union, Value
from packed._compiler.infer.values.scalars import I64, LENGTH, WIDE, Int, Tuple, integer
from packed._compiler.ir.nodes import Atom, Block
from packed._compiler.ops.arrays.numpy_arrays import (
    MOST_DIMENSIONS,
    Array,
    base_of,
    by_numpy,
    size_of,
    stand_in,
    view_of,
)
from packed._compiler.ops.arrays.numpy_scalars import converted, from_item
from packed._compiler.ops.arrays.strided import Layout, layout_of
from packed._compiler.ops.numbers.floats import Real
from packed._compiler.ops.numbers.integers import IntSubclass, as_int, bounds, clipped, within
from packed._compiler.ops.storage.places import Place, locate
from packed._compiler.ops.storage.sequences import slice_bounds
from packed._compiler.ops.tuples import Slice, from_start
from packed._compiler.runtime import failures
from packed._compiler.stdlib import vectors

_ELLIPSIS = Known(...)
_MOST_CASES = 16
_INDEXES = vectors.indexes_of_line, vectors.indexes_of_plane, vectors.indexes_of_cube


def form_of(array: Value) -> Array:
    assert isinstance(array.type, Array)
    return array.type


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
    """Builds once for each member of each union within a key."""
    if not isinstance(key.type, Tuple | Slice):
        return c.split(key, build)
    whole, parts = type(key.type), key.parts

    def rest(done: list[Value]) -> Value:
        if len(done) == len(parts):
            return build(whole.of(done))
        return _by_cases(c, parts[len(done)], lambda part: rest([*done, part]))

    return rest([])


def _count_cases(key: Value) -> int:
    return math.prod(len(t.parts) for t in lattice.within(key.type) if isinstance(t, Union))


def _is_unexpected(key: Value) -> bool:
    return UNEXPECTED in lattice.within(key.type)


def _read(c: Context, array: Value, address: Atom) -> Value:
    found = from_item(c, form_of(array).item.load(c, address), form_of(array).item)
    c.do("keep", *(atom for atom in array.atoms if atom.kind == "ref"))
    return found


@rule(operator.getitem, Array, Type)
def subscript(c: Context, array: Value, key: Value) -> Value | None:
    if 1 < _count_cases(key) <= _MOST_CASES:
        return _by_cases(c, key, lambda case: c.apply(operator.getitem, array, case))
    indexes = _indexes(c, key)
    if _names_an_item(array, indexes):
        return _read(c, array, _address(c, layout_of(c, array), indexes))
    if _is_basic(array, indexes):
        return _part(c, array, key)
    if _is_unexpected(key):
        return Value(UNEXPECTED, c.invoke(operator.getitem, stand_in(c, array), key))
    return None


def lives_in_registers(c: Context, array: Value) -> bool:
    """Whether a view that is made here needs no object. Another subclass may watch for views."""
    is_plain = form_of(array).exact in (np.ndarray, CheckedArray, np.memmap)
    return is_plain and c.assumptions.holds("stays", c.site)


def typed(c: Context, made: Atom, form: Array) -> Value:
    """An array that NumPy has made. A subclass of someone else's may have made anything."""
    if form.exact in (np.ndarray, CheckedArray):
        return c.expect(made, form.reboxed(), failures.changed_type)
    return c.guess(made, form.reboxed())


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
    if not (is_private or lives_in_registers(c, array)):
        return typed(c, by_numpy(c, operator.getitem, array, key), form)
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


def _convert(c: Context, array: Value, number: Value) -> Value:
    """The number as the array would hold it."""
    form, base = form_of(array), base_of(array)
    return converted(c, number, form.item, base if form.exact is CheckedArray else None)


@rule(operator.setitem, Array, Type, Type)
def assign(c: Context, array: Value, key: Value, value: Value) -> Value | None:
    if 1 < _count_cases(key) <= _MOST_CASES:
        return _by_cases(c, key, lambda case: c.apply(operator.setitem, array, case, value))
    if isinstance(value.type, Union):
        return c.split(value, lambda member: c.apply(operator.setitem, array, key, member))
    indexes = _indexes(c, key)
    if _names_an_item(array, indexes):
        # NumPy reports a bad index before a bad value. But converting may move the memory.
        require_writable(c, array, layout := layout_of(c, array))
        _address(c, layout, indexes)
        number, layout = _convert(c, array, value), layout_of(c, array)
        require_writable(c, array, layout)
        form_of(array).item.store(c, _address(c, layout, indexes), number)
        return Value(NONE)
    if _is_unexpected(key):
        c.invoke(operator.setitem, stand_in(c, array), key, value)
        return Value(NONE)
    if isinstance(value.type, Real) and (part := private_view(c, array, key)):
        require_writable(c, part, layout_of(c, part))
        return c.apply(vectors.fill, part, _convert(c, array, value))
    return None


@rule(np.ndarray.fill, Array, Real)
def fill(c: Context, array: Value, number: Value) -> Value:
    return c.apply(operator.setitem, array, Value(_ELLIPSIS), number)


@rule(len, Array)
def length(c: Context, array: Value) -> Value:
    return Value(LENGTH, layout_of(c, array).shape[0])


@rule(getattr, Array, Known)
def attribute(c: Context, array: Value, name_given: Value) -> Value | None:
    form, name = form_of(array), known(name_given)
    if name not in ("shape", "strides", "size", "nbytes", "ndim", "itemsize", "dtype", "T"):
        return None
    if name == "T" and form.exact not in (np.ndarray, CheckedArray):
        return None
    layout = layout_of(c, array)
    match name:
        case "shape":
            return Tuple.of(Value(LENGTH, extent) for extent in layout.shape)
        case "strides":  # not those of the layout, which replaces one that is never taken
            found = by_numpy(c, getattr, array, name_given)
            return c.expect(found, Tuple((I64,) * form.ndim), failures.changed_type)
        case "size":
            return Value(Int(0, I64.high), size_of(c, layout.shape))
        case "nbytes":
            return Value(Int(0, I64.high), size_of(c, [*layout.shape, word(form.item.size)]))
        case "T":
            form = replace(form, is_dense=form.is_dense and form.ndim == 1)
            if not lives_in_registers(c, array):
                return typed(c, by_numpy(c, getattr, array, name_given), form)
            axes = list(zip(layout.shape, layout.strides, strict=True))[::-1]
            return view_of(c, array, form, word(0), axes, layout.is_writable)
        case "dtype":
            return constant(form.dtype) if form.letters[2] in "=|" else None
    return integer(form.ndim if name == "ndim" else form.item.size)


@rule(intrinsics.unpack, Array, Int)
def unpack(c: Context, array: Value, count: Value) -> Value | None:
    number = known(count)
    if not isinstance(number, int) or number > MOST_DIMENSIONS:
        return None
    extent = length(c, array).atom
    c.check(c.compare("eq", extent, number), _not_that_many, extent, word(number))
    return Tuple.of(c.apply(operator.getitem, array, integer(index)) for index in range(number))


def _not_that_many(length: int, count: int) -> None:
    intrinsics.unpack(range(length), count)


@dataclass(frozen=True)
class ArrayIterator(Iterator):
    """Its parts are the array and the next index."""

    backwards: bool

    @property
    def family(self) -> Hashable:
        return ArrayIterator, self.backwards, self.parts[0].family

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(reversed if self.backwards else iter, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        array, index = value.parts
        layout = layout_of(c, array)
        is_within = c.compare("ult" if self.backwards else "slt", index.atom, layout.shape[0])
        c.leave_unless(is_within, exhausted)
        if form_of(array).ndim == 1:
            item = _read(c, array, layout.address(c, index.atom))
        else:
            item = _part(c, array, Value(LENGTH, index.atom))
        after = Value(I64, c.binary("add", index.atom, -1 if self.backwards else 1, "nsw"))
        return item, ArrayIterator.of([array, after], self.backwards)


@rule(intrinsics.iterate, Array)
def iterate(c: Context, array: Value) -> Value:
    return ArrayIterator.of([array, Value(I64, word(0))], False)


@rule(reversed, Array)
def iterate_backwards(c: Context, array: Value) -> Value:
    last = c.binary("sub", length(c, array).atom, 1, "nsw")
    return ArrayIterator.of([array, Value(I64, last)], True)


def _no_such_extent(extent: int) -> None:
    np.empty(extent)


@rule(np.ndindex, Int | Tuple, ...)
def indexes_within(c: Context, *given: Value) -> Value | None:
    shape = given[0].parts if len(given) == 1 and isinstance(given[0].type, Tuple) else given
    if not 0 < len(shape) <= len(_INDEXES) or not all(isinstance(n.type, Int) for n in shape):
        return None
    if not c.assumptions.holds("fuses", c.site):
        return None
    for extent in shape:
        c.check(within(c, extent, LENGTH), _no_such_extent, c.passed(extent))
    return c.apply(_INDEXES[len(shape) - 1], *shape)
