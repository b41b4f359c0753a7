"""New arrays. One that never escapes is only a block of memory, which NumPy does not know of."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType

import numpy as np

from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, integer, rule, ty
from packed._compiler.ops.arrays.numpy_arrays import (
    BLOCK,
    Array,
    DType,
    form_of,
    made_by_numpy,
    view_of,
)
from packed._compiler.ops.arrays.numpy_indexing import shape_in
from packed._compiler.ops.arrays.numpy_results import predicted
from packed._compiler.ops.arrays.strided import layout_of

_MAKERS = "empty", "zeros", "ones", "full"


def new_array(c: Context, form: Array, shape: Sequence[ir.Atom], is_zeroed: bool = False) -> Value:
    """One in C's order."""
    dtype = constant(form.dtype)
    if not c.assumptions.holds("stays", c.site):
        extents = [Value(ty.I64, extent) for extent in shape]
        given = extents[0] if len(extents) == 1 else ty.Tuple.of(extents)
        return made_by_numpy(c, form, np.zeros if is_zeroed else np.empty, given, dtype)
    size: ir.Atom = ir.word(form.item.size)
    strides: list[ir.Atom] = []
    for extent in reversed(shape):
        overflows = c.emit("mul_overflows", "i1", size, extent)
        is_valid = c.all_of(c.compare("sge", extent, 0), c.negated(overflows))
        c.check(is_valid, _no_such_array, c.box(dtype), *shape)
        strides.insert(0, size)
        size = c.binary("mul", size, extent)
    block = Value(BLOCK, c.routine("new_block", size, is_zeroed))
    return view_of(c, block, form, ir.word(0), list(zip(shape, strides, strict=True)), ir.TRUE)


def _no_such_array(dtype: DType, *shape: int) -> None:
    np.empty(shape, dtype)


def _shape_from(c: Context, given: Value) -> list[ir.Atom] | None:
    if isinstance(given.type, Array):
        return layout_of(c, given).shape if given.type.ndim == 1 else None
    extents = shape_in([given])
    are_words = all(isinstance(e.type, ty.Int) and e.atom.kind == "i64" for e in extents)
    return [each.atom for each in extents] if are_words else None


def _form_made(
    c: Context, function: object, most: int, given: Sequence[Value], named: dict[str, Value]
) -> Array | None:
    """None if there are more arguments than `most` and a dtype, or if the array is to escape."""
    is_plain = len(given) <= most + 1 and named.keys() <= {"dtype"}
    if not (is_plain and c.assumptions.holds("stays", c.site)):
        return None
    form, is_certain = predicted(c, function, given, named)
    if is_certain and isinstance(form, Array) and form.exact is np.ndarray:
        return replace(form, is_dense=True)
    return None


@rule.for_each([vars(np)[name] for name in _MAKERS], ty.Int | ty.Tuple, ..., keywords=True)
@rule.for_each([vars(np)[f"{name}_like"] for name in _MAKERS], Array, ..., keywords=True)
def filled(function: FunctionType, c: Context, *given: Value, **named: Value) -> Value | None:
    name = function.__name__.removesuffix("_like")
    form = _form_made(c, function, 1 + (name == "full"), given, named)
    filler = given[1] if name == "full" and len(given) > 1 else integer(1)
    # `full` casts its value to an integer without the checks of a store.
    is_exact = name != "full" or (
        form and form.item.kind == "f" and isinstance(filler.type, ty.Real)
    )
    if form is None or not is_exact or (shape := _shape_from(c, given[0])) is None:
        return None
    made = new_array(c, form, shape, name == "zeros")
    if name in ("ones", "full"):
        c.apply(operator.setitem, made, constant(...), filler)
    return made


@rule(np.array, ty.Tuple)
def vector_of(c: Context, items: Value) -> Value | None:
    form = _form_made(c, np.array, 1, [items], {})
    if form is None or not all(isinstance(item.type, ty.Real) for item in items.parts):
        return None
    made = new_array(c, form, [ir.word(len(items.parts))])
    for index, item in enumerate(items.parts):
        c.apply(operator.setitem, made, index, item)
    return made


@rule(np.ndarray.copy, Array)
@rule(np.copy, Array)
@rule(np.array, Array)
def copy_of(c: Context, vector: Value) -> Value | None:
    form = form_of(vector)
    if form.exact is not np.ndarray or form.ndim > 1 or not c.assumptions.holds("stays", c.site):
        return None
    made = new_array(c, replace(form, is_dense=True), layout_of(c, vector).shape)
    c.apply(operator.setitem, made, constant(...), vector)
    return made
