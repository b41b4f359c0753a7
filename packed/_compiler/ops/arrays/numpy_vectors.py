"""Arithmetic, copies, `sum`, `min`, `max` and `dot` of vectors. For short ones, NumPy is slow.

Only the arithmetic that rounds in one way is here, so its results are NumPy's to the last bit.
NumPy itself is left the operands that differ in length, or that overlap the result, and
a result that overlaps itself.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from packed._columns.checked.arithmetic import overflow
from packed._columns.checked.array import CheckedArray
from packed._columns.checked.float32 import too_large
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, need, rule, ty
from packed._compiler.ops.arrays.numpy_arrays import (
    Array,
    array_type,
    ask_numpy,
    form_of,
    is_spread,
    stand_in,
)
from packed._compiler.ops.arrays.numpy_indexing import ndim_of_part, open_to_write, part_of
from packed._compiler.ops.arrays.numpy_results import is_vector, new_array
from packed._compiler.ops.arrays.numpy_scalars import Number, as_operand, from_item, with_its_width
from packed._compiler.ops.arrays.strided import Item, Layout, item_in, layout_of
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.numbers.floats import is_finite
from packed._compiler.ops.numbers.integers import OPERATORS, with_in_place
from packed._compiler.stdlib import array_loops, iterables

_UFUNCS: dict[object, np.ufunc] = {operator.neg: np.negative, abs: np.absolute}
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_UFUNCS |= {each: _ARITHMETIC[OPERATORS[each]] for each in with_in_place(*_ARITHMETIC)}
_PLAIN = [*(vars(operator)[name] for name in _ARITHMETIC), *_ARITHMETIC.values()]
_IN_PLACE = [vars(operator)[f"i{name}"] for name in _ARITHMETIC]
_BUFFER = 8192  # items, unless a program calls `setbufsize`
_METHODS = ("sum", "min", "max", "dot")
_SUM, _MIN, _MAX, _DOT = (
    [getattr(owner, name) for owner in (np, np.ndarray, CheckedArray)] for name in _METHODS
)

rule(array_loops.item_at, Number, ty.Int)(lambda c, number, index: number)


def _is_floats(given: ty.Type) -> bool:
    """Whether it is a plain vector of floats."""
    return is_vector(given) and given.cls is np.ndarray and cast(Array, given).item.kind == "f"


def _is_operand(given: ty.Type) -> bool:
    return isinstance(given, Number) or _is_floats(given)


def _bytes_of(c: Context, layout: Layout, size: int) -> tuple[ir.Atom, ir.Atom]:
    """From the first byte of a vector to past its last."""
    first = c.emit("ptrtoint", "i64", layout.data)
    reach = c.binary("mul", c.binary("sub", layout.shape[0], 1), layout.strides[0])
    last = c.binary("add", first, reach)
    return c.math("umin", first, last), c.binary("add", c.math("umax", first, last), size)


def _line_up(c: Context, target: Value, source: Value) -> ir.Atom:
    """Whether each item of the source can be read just before that of the target is written."""
    one, other = layout_of(c, target), layout_of(c, source)
    sizes = item_in(target).size, item_in(source).size
    (low, high), (start, stop) = _bytes_of(c, one, sizes[0]), _bytes_of(c, other, sizes[1])
    ways = [c.compare("ule", high, start), c.compare("ule", stop, low)]
    if sizes[0] == sizes[1]:
        is_in_step = c.compare("eq", one.strides[0], other.strides[0])
        ways.append(c.all_of(c.compare("eq", one.data, other.data), is_in_step))
    is_as_long = c.compare("eq", one.shape[0], other.shape[0])
    return c.all_of(is_as_long, c.any_of(*ways), is_spread(c, target))


def _into(c: Context, result: Value, is_simple: ir.Atom, called: object, *operands: Value) -> Value:
    ufunc = _UFUNCS.get(called, called)

    def slowly() -> None:
        c.invoke(ufunc, *(with_its_width(c, stand_in(c, each)) for each in (*operands, result)))

    numbers = (as_operand(c, v) if isinstance(v.type, ty.Int) else v for v in operands)
    natively = partial(c.apply, array_loops.combine, constant(ufunc), result, *numbers)
    c.when(is_simple, natively, slowly, likely=True)
    return result


@rule.for_each(_PLAIN, _is_floats, _is_operand)
@rule.for_each([*_PLAIN, *_IN_PLACE], Number, _is_floats)
@rule.for_each([operator.neg, abs, np.negative, np.absolute, np.sqrt, np.square], _is_floats)
def combined(function: object, c: Context, *operands: Value) -> Value:
    arrays = [each for each in operands if isinstance(each.type, Array)]
    is_wide = any(item_in(a).size == 8 for a in arrays)
    is_wide |= any(as_operand(c, each).type == ty.F64_FIELD for each in operands)
    form = need(array_type(np.ndarray, np.dtype(np.float64 if is_wide else np.float32), 1, True))
    length, *others = (layout_of(c, each).shape[0] for each in arrays)
    are_alike = c.all_of(*(c.compare("eq", length, other) for other in others))
    for other in others:  # which broadcasts, or else raises
        length = c.select(c.compare("eq", length, 1), other, length)
    return _into(c, new_array(c, form, [length]), are_alike, function, *operands)


@rule.for_each(_IN_PLACE, _is_floats, _is_operand)
def update(function: object, c: Context, target: Value, operand: Value) -> Value:
    open_to_write(c, target, "output array")
    is_array = isinstance(operand.type, Array)
    is_simple = _line_up(c, target, operand) if is_array else is_spread(c, target)
    return _into(c, target, is_simple, function, target, operand)


@rule(operator.pow, _is_floats, ty.Int)
def square(c: Context, vector: Value, exponent: Value) -> Value | None:
    return combined(np.square, c, vector) if exponent.known == 2 else None


def _assign_by_numpy(c: Context, target: Value, source: Value) -> None:
    c.invoke(operator.setitem, stand_in(c, target), constant(...), stand_in(c, source))


@rule(operator.setitem, Array, ty.Type, Array)
def copy(c: Context, array: Value, key: Value, source: Value) -> Value:
    one, other = form_of(array), form_of(source)
    is_lossless = one.item.kind == other.item.kind != "b" and one.item.size >= other.item.size
    may_round = one.item.kind == other.item.kind == "f" and one.exact is np.ndarray
    need((is_lossless or may_round) and other.ndim == ndim_of_part(c, array, key) == 1)
    target = part_of(c, array, key, is_private=True)
    open_to_write(c, target)

    slowly = partial(_assign_by_numpy, c, target, source)
    if one.item == other.item and form_of(target).is_dense and other.is_dense:
        to, origin = layout_of(c, target), layout_of(c, source)
        size = c.binary("mul", to.shape[0], one.item.size, "nsw")
        move = partial(c.do, "copy", to.data, origin.data, size, detail=True)
        c.when(c.compare("eq", to.shape[0], origin.shape[0]), move, slowly, likely=True)
    else:
        natively = partial(c.apply, array_loops.combine, constant(operator.pos), target, source)
        c.when(_line_up(c, target, source), natively, slowly, likely=True)
    return Value(ty.NONE)


@rule(operator.setitem, Array, ty.Type, ty.Tuple)
def assign_items(c: Context, array: Value, key: Value, items: Value) -> Value:
    form = form_of(array)
    need(form.exact is np.ndarray and form.dtype == np.float64 and ndim_of_part(c, array, key) == 1)
    need(all(isinstance(each.type, ty.Real) for each in items.parts))
    target = part_of(c, array, key, is_private=True)

    def natively() -> None:
        for index, item in enumerate(items.parts):
            c.apply(operator.setitem, target, index, item)

    fits = c.compare("eq", open_to_write(c, target).shape[0], len(items.parts))
    fits = c.all_of(fits, is_spread(c, target))
    c.when(fits, natively, partial(_assign_by_numpy, c, target, items), likely=True)
    return Value(ty.NONE)


def _summed(c: Context, plain: object, item: Item, *vectors: Value) -> Value:
    """Integers wrap to the item as in NumPy, unless one vector is a column, which raises."""
    before = c.options
    wraps = not before.checked or all(each.type.cls is not CheckedArray for each in vectors)
    need(wraps or item.kind == "f" or not before.bigint)
    # NumPy leaves the order of a product's sum to its BLAS library, which chooses the fastest too.
    flags = before.fastmath | {"reassoc"} if plain is array_loops.dot else before.fastmath
    exact = before.exact and not wraps
    c.options = replace(before, bigint=False, exact=exact, checked=False, fastmath=flags)
    try:
        if item.kind == "f":
            return c.apply(plain, *vectors, from_item(c, constant(0.0), item))
        result = c.apply(plain, *vectors, 0)
        if not wraps:
            c.check(c.fits(result, item.interval), _too_large, f"{item.kind}{item.size}")
        return from_item(c, item.codec.convert(c, result), item)
    finally:
        c.options = before


def _too_large(dtype: str) -> None:
    raise too_large("the result") if dtype == "f4" else overflow("the result", np.dtype(dtype))


def _unless_overflowed(c: Context, result: Value, *vectors: Value) -> Value:
    """A `float32` column raises if its finite items give a result that is not."""

    def test() -> None:
        are_finite = c.all_of(*(c.apply(array_loops.is_finite, each).atom for each in vectors))
        c.check(c.negated(are_finite), _too_large, "f4")

    is_column = any(each.type.cls is CheckedArray for each in vectors)
    if is_column and c.options.checked and result.atom.kind == "f32":
        c.when(is_finite(c, result.atom), tuple, test, likely=True)
    return result


@rule(array_loops.most_at_once, Array)
def most_at_once(c: Context, vector: Value) -> Value:
    """NumPy adds a buffer at a time. From 2.3 on, that is only for items that it has to copy."""
    form, (data, (length,), (stride,), _) = form_of(vector), layout_of(c, vector)
    if not form.dtype.isnative or np.lib.NumpyVersion(np.__version__) < "2.3.0":
        return constant(_BUFFER)
    odd = c.binary(
        "and", c.binary("or", c.emit("ptrtoint", "i64", data), stride), form.item.size - 1
    )
    return Value(ty.LENGTH, c.select(c.nonzero(odd), _BUFFER, length))


@rule(_SUM, is_vector)
def total(c: Context, vector: Value) -> Value:
    if (item := item_in(vector)).kind == "f":
        return _unless_overflowed(c, _summed(c, array_loops.pairwise_total, item, vector), vector)
    return _summed(c, iterables.total, Item("u" if item.kind == "u" else "i", 8, False), vector)


@rule([np.mean, np.ndarray.mean], _is_floats)
def mean(c: Context, vector: Value) -> Value:
    need(item_in(vector).size == 8 and not c.options.float32)
    return c.apply(np.divide, total(c, vector), c.apply(len, vector))


@rule.for_each([*_MIN, np.amin, *_MAX, np.amax], is_vector)
def extreme(function: object, c: Context, vector: Value) -> Value:
    """Which of two zeros NumPy gives depends on the processor, and on where they lie."""
    is_least, item = function in (*_MIN, np.amin), item_in(vector)
    best = c.apply(array_loops.extreme, vector, constant(is_least))
    if item.kind != "f":
        return best

    def by_numpy() -> Value:
        found = ask_numpy(c, lambda a: float(a.min() if is_least else a.max()), vector)
        return from_item(c, c.expect(found, ty.FLOAT), item)

    is_tied = c.apply(array_loops.has_other_zero, vector, best).atom
    return c.either(is_tied, by_numpy, lambda: best, likely=False)


@rule.for_each([*_DOT, operator.matmul], is_vector, is_vector)
def dot(function: object, c: Context, first: Value, second: Value) -> Value:
    one, other = item_in(first), item_in(second)
    need((one.kind, one.size) == (other.kind, other.size) and one.kind != "b")
    lengths = (layout_of(c, each).shape[0] for each in (first, second))
    is_plain = one.kind != "f" or function is operator.matmul  # `dot` adds no 0 to a sole product
    is_sole = ir.FALSE if is_plain else c.all_of(*(c.compare("eq", n, 1) for n in lengths))
    result = c.either(
        is_sole,
        lambda: c.apply(np.multiply, *(c.apply(operator.getitem, v, 0) for v in (first, second))),
        lambda: _summed(c, array_loops.dot, one, first, second),
        likely=False,
    )
    return _unless_overflowed(c, result, first, second)


@rule(np.linalg.norm, is_vector)
def norm(c: Context, vector: Value) -> Value:
    need(item_in(vector).kind == "f")
    return c.apply(np.sqrt, _summed(c, array_loops.dot, item_in(vector), vector, vector))


@rule(getattr, Array, str)
def method_of_column(c: Context, array: Value, name: str) -> Value | None:
    need(array.type.cls is CheckedArray and name in _METHODS)
    return from_class(c, array, name)


@rule(sum, Array, first=True)
def plain_sum(c: Context, array: Value) -> Value:
    """Python's `sum` does not compensate for the rounding of NumPy's floats."""
    return c.apply(iterables.total, array, 0)
