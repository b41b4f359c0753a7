"""Indexing, slicing, measuring and looping over NumPy's arrays."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, integer, need, rule, ty
from packed._compiler.ops.arrays import numpy_arrays as arrays
from packed._compiler.ops.arrays.numpy_arrays import MOST_DIMENSIONS, Array, base_of, form_of
from packed._compiler.ops.arrays.numpy_scalars import ColumnInt, as_pythons, converted, from_item
from packed._compiler.ops.arrays.strided import Layout, item_in, layout_of
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.storage.places import Place, locate
from packed._compiler.ops.storage.runs import slice_bounds
from packed._compiler.ops.tuples import Slice, from_start
from packed._compiler.stdlib import array_loops

_Compound = ty.Tuple | Slice | ty.Union
_ELLIPSIS = ty.Known(...)
_MOST_CASES = 16


def _out_of_bounds(index: int, axis: int, size: int) -> NoReturn:
    raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _read_only(role: str) -> NoReturn:
    raise ValueError(f"{role} is read-only")


def open_to_write(c: Context, array: Value, role: str = "assignment destination") -> Layout:
    def in_numpys_words() -> None:
        c.emit("catch", "ref")
        raise c.fail(_read_only, role)

    layout = layout_of(c, array)
    c.check(layout.is_writable, _read_only, role)
    if isinstance(base_of(array).type, Place):
        with c.on_failure(in_numpys_words):
            locate(c, base_of(array), writing=True).address()
    return layout


def _position(c: Context, index: Value, axis: int, extent: ir.Atom) -> ir.Atom:
    described = c.passed(index), ir.word(axis), extent
    position = from_start(c, c.limited(index, ty.I64, _out_of_bounds, *described), extent)
    if c.options.boundscheck:
        c.check(c.compare("ult", position, extent), _out_of_bounds, *described)
    return position


def _address(c: Context, layout: Layout, indexes: list[Value]) -> ir.Atom:
    pairs = enumerate(zip(indexes, layout.shape, strict=True))
    return layout.address(c, *(_position(c, index, axis, n) for axis, (index, n) in pairs))


def _indexes(c: Context, key: Value) -> list[Value]:
    """A bool stays one, since to NumPy it is a mask."""
    given = key.parts if isinstance(key.type, ty.Tuple) else [key]
    return [c.as_int(each) if isinstance(each.type, ty.IntSubclass) else each for each in given]


def _names_an_item(array: Value, indexes: list[Value]) -> bool:
    return len(indexes) == form_of(array).ndim and all(isinstance(i.type, ty.Int) for i in indexes)


def _takes_an_axis(index: Value) -> bool:
    if not isinstance(index.type, Slice):
        return isinstance(index.type, ty.Int)
    ends = (end for end in index.type.parts if end != ty.NONE)
    return all(isinstance(end, ty.Int) and end.lies_within(ty.WIDE) for end in ends)


def _spelt_out(c: Context, array: Value, key: Value) -> list[Value]:
    """The indexes, with a slice for each axis that they pass over. Only basic ones give any."""
    indexes = _indexes(c, key)
    passed = form_of(array).ndim - sum(map(_takes_an_axis, indexes))
    gap = next((at for at, each in enumerate(indexes) if each.type == _ELLIPSIS), len(indexes))
    found = [*indexes[:gap], *[Slice.of([Value(ty.NONE)] * 3)] * passed, *indexes[gap + 1 :]]
    is_basic = passed >= 0 and all(each.type == ty.NONE or _takes_an_axis(each) for each in found)
    return found if is_basic else []


def ndim_of_part(c: Context, array: Value, key: Value) -> int:
    """That of the view which the key gives, or 0 if it gives none."""
    ndim = sum(not isinstance(each.type, ty.Int) for each in _spelt_out(c, array, key))
    return ndim if ndim <= MOST_DIMENSIONS else 0


def _by_cases(c: Context, key: Value, build: Callable[[Value], Value]) -> Value:
    """Builds once for each member of the first union within a key."""
    if not isinstance(key.type, ty.Tuple | Slice):
        return c.split(key, build)
    whole, parts = type(key.type), key.parts
    at = next(at for at, part in enumerate(parts) if _count_cases(part) > 1)
    return _by_cases(c, parts[at], lambda it: build(whole.of([*parts[:at], it, *parts[at + 1 :]])))


def _count_cases(key: Value) -> int:
    counts = map(_count_cases, key.parts if isinstance(key.type, _Compound) else [])
    return sum(counts) if isinstance(key.type, ty.Union) else math.prod(counts)


@rule.for_each([operator.getitem, operator.setitem], Array, _Compound, ...)
def by_cases(function: object, c: Context, array: Value, key: Value, *rest: Value) -> Value:
    need(1 < _count_cases(key) <= _MOST_CASES)
    return _by_cases(c, key, lambda case: c.apply(function, array, case, *rest))


def _read(c: Context, array: Value, address: ir.Atom, is_indexed: bool = False) -> Value:
    item, may_stray = item_in(array), is_indexed or isinstance(array.type, arrays.View)
    number = item.load(c, address, is_unchecked=may_stray and not c.options.boundscheck)
    found = from_item(c, number, item, array.type.cls is CheckedArray)
    arrays.keep(c, array)
    return found


@rule(operator.getitem, Array, ty.Type)
def subscript(c: Context, array: Value, key: Value) -> Value:
    indexes = _indexes(c, key)
    if _names_an_item(array, indexes):
        return _read(c, array, _address(c, layout_of(c, array), indexes), is_indexed=True)
    if ndim_of_part(c, array, key):
        return part_of(c, array, key)
    need(ty.UNEXPECTED in key.type.walk())
    return Value(ty.UNEXPECTED, c.invoke(operator.getitem, arrays.stand_in(c, array), key))


def _lives_in_registers(c: Context, array: Value) -> bool:
    """Whether a view that is made here needs no object. Another subclass may watch for views."""
    is_plain = form_of(array).is_standard or array.type.cls is np.memmap
    return is_plain and c.assumptions.holds("stays", c.site)


def part_of(c: Context, array: Value, key: Value, is_private: bool = False) -> Value:
    """The view that a key gives. One that `is_private` is never seen by the program."""
    form, indexes = form_of(array), _spelt_out(c, array, key)
    last = indexes[-1]
    is_dense = isinstance(last.type, Slice) and last.parts[2].known in (None, 1) and form.is_dense
    form = replace(form, ndim=ndim_of_part(c, array, key), is_dense=is_dense)
    if not (is_private or _lives_in_registers(c, array)):
        return arrays.made_by_numpy(c, form, operator.getitem, array, key)
    layout, axis = layout_of(c, array), 0
    offset: ir.Atom = ir.word(0)
    axes: list[tuple[ir.Atom, ir.Atom]] = []
    for index in indexes:
        if index.type == ty.NONE:
            axes.append((ir.word(1), ir.word(0)))
            continue
        extent, stride = layout.shape[axis], layout.strides[axis]
        first: ir.Atom = ir.word(0)
        if isinstance(index.type, ty.Int):
            first = _position(c, index, axis, extent)
        elif all(end.type == ty.NONE for end in index.parts):
            axes.append((extent, stride))
        else:
            start, step, count = slice_bounds(c, index, extent)
            is_empty = c.compare("eq", count, 0)
            first = c.select(is_empty, first, start.atom)
            axes.append((count, c.select(is_empty, stride, c.binary("mul", stride, step.atom))))
        offset, axis = c.binary("add", offset, c.binary("mul", first, stride)), axis + 1
    shape, strides = map(list, zip(*axes, strict=True))
    return arrays.view_of(c, array, form, Layout(offset, shape, strides, layout.is_writable))


@rule(operator.setitem, Array, ty.Type, ty.Type)
def assign(c: Context, array: Value, key: Value, value: Value) -> Value:
    if isinstance(value.type, ty.Union):
        return c.split(value, lambda member: c.apply(operator.setitem, array, key, member))
    need(isinstance(array.type, arrays.View) or not ty.is_unknown(value.type))  # NumPy is quicker
    form, indexes = form_of(array), _indexes(c, key)
    column = base_of(array) if form.exact is CheckedArray else None
    if _names_an_item(array, indexes):
        # NumPy reports a bad index before a bad value. But converting may move the memory.
        _address(c, open_to_write(c, array), indexes)
        number = converted(c, value, form.item, column)
        form.item.store(c, _address(c, open_to_write(c, array), indexes), number)
        return Value(ty.NONE)
    if ty.UNEXPECTED in key.type.walk():
        c.invoke(operator.setitem, arrays.stand_in(c, array), key, value)
        return Value(ty.NONE)
    need(isinstance(value.type, ty.Real) and ndim_of_part(c, array, key))
    part = part_of(c, array, key, is_private=True)
    open_to_write(c, part)
    number = converted(c, value, form.item, column)
    natively = partial(c.apply, array_loops.fill, part, number)
    by_numpy = partial(arrays.ask_numpy, c, np.ndarray.fill, part, as_pythons(c, number))
    c.when(_has_whole_items(c, part), natively, by_numpy, likely=True)
    return Value(ty.NONE)


def _has_whole_items(c: Context, array: Value) -> ir.Atom:
    """True only if no two items share some of their bytes, so that a fill may go in any order."""
    if (size := item_in(array).size) == 1:
        return ir.TRUE
    odd = c.binary("and", c.combine("or", layout_of(c, array).strides), size - 1)
    return c.any_of(c.compare("eq", odd, 0), arrays.is_spread(c, array))


@rule(np.ndarray.fill, Array, ty.Real)
def fill(c: Context, array: Value, number: Value) -> Value:
    return c.apply(operator.setitem, array, Value(_ELLIPSIS), number)


rule(len, Array)(lambda c, array: Value(ty.LENGTH, layout_of(c, array).shape[0]))


@rule(getattr, Array, str)
def attribute(c: Context, array: Value, name: str) -> Value | None:
    need(name in ("shape", "strides", "size", "nbytes", "ndim", "itemsize", "dtype", "T"))
    form, layout = form_of(array), layout_of(c, array)
    match name:
        case "shape":
            return ty.Tuple.of(Value(ty.LENGTH, extent) for extent in layout.shape)
        case "strides":  # not those of the layout, which replaces one that is never taken
            return c.expect(c.interpret(getattr, array, name), ty.Tuple((ty.I64,) * form.ndim))
        case "size" | "nbytes":
            unit = [ir.word(form.item.size)] if name == "nbytes" else []
            return Value(ty.Int(0, ty.I64.high), arrays.size_of(c, [*layout.shape, *unit]))
        case "ndim" | "itemsize":
            return integer(form.ndim if name == "ndim" else form.item.size)
        case "dtype" if form.letters[2] in "=|":
            return constant(form.dtype)
        case "T" if form.is_standard:
            form = replace(form, is_dense=form.is_dense and form.ndim == 1)
            if not _lives_in_registers(c, array):
                return arrays.made_by_numpy(c, form, getattr, array, name)
            axes = Layout(ir.word(0), layout.shape[::-1], layout.strides[::-1], layout.is_writable)
            return arrays.view_of(c, array, form, axes)
    return None


@rule(intrinsics.unpack, Array, ty.Int)
def unpack(c: Context, array: Value, count: Value) -> Value:
    number = count.bounds.high
    need(count.known == number <= MOST_DIMENSIONS)
    extent, row_at = _iterated(c, array)
    c.check(c.compare("eq", extent, number), _not_that_many, extent, number)
    return ty.Tuple.of(row_at(ir.word(index)) for index in range(number))


def _not_that_many(length: int, count: int) -> None:
    intrinsics.unpack(range(length), count)


def _rows(c: Context, array: Value) -> Indexed:
    layout = layout_of(c, array)
    if form_of(array).ndim == 1:
        return layout.shape[0], lambda index: _read(c, array, layout.address(c, index))
    return layout.shape[0], lambda index: part_of(c, array, Value(ty.LENGTH, index))


def _iterated(c: Context, array: Value) -> Indexed:
    """A column's `__iter__` gives plain ints."""
    length, row_at = _rows(c, array)
    return length, lambda i: as_pythons(c, x) if isinstance((x := row_at(i)).type, ColumnInt) else x


rule(intrinsics.iterate, Array)(lambda c, array: ByIndex.over(_iterated, array))
rule(reversed, Array)(partial(ByIndex.backwards_over, _rows))


def shape_in(given: Sequence[Value]) -> Sequence[Value]:
    """The extents, which may be given as one tuple."""
    return given[0].parts if len(given) == 1 and isinstance(given[0].type, ty.Tuple) else given


@rule(np.ndindex, ty.Int | ty.Tuple, ...)
def indexes_within(c: Context, *given: Value) -> Value:
    shape = shape_in(given)
    need(0 < len(shape) <= 3 and all(isinstance(n.type, ty.Int) for n in shape))
    need(c.assumptions.holds("fuses", c.site))
    for extent in shape:
        c.check(c.fits(extent, ty.LENGTH), np.empty, extent)
    axes = [c.apply(range, extent) for extent in shape]
    if len(axes) == 1:
        return c.apply(map, intrinsics.build_tuple, *axes)
    return c.apply(itertools.product, *axes)
