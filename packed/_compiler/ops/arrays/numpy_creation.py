"""New arrays. One that never escapes is only a block of memory, which NumPy does not know of."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from packed._compiler.infer.builder import TRUE, address_of, word
from packed._compiler.infer.context import Context, constant
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Value
from packed._compiler.infer.values.scalars import I64, Int, Tuple, integer
from packed._compiler.ir.nodes import Atom, Effect, Routine
from packed._compiler.ops.arrays.numpy_arrays import BLOCK, Array, by_numpy, view_of
from packed._compiler.ops.arrays.numpy_indexing import form_of, typed
from packed._compiler.ops.arrays.numpy_results import certain_result
from packed._compiler.ops.arrays.strided import layout_of
from packed._compiler.ops.numbers.floats import Real

_NEW_BLOCK = Routine("new_block", "ref", ("i64", "i64"), Effect.NEEDS_GIL | Effect.FAILS)


def new_array(c: Context, form: Array, shape: Sequence[Atom], is_zeroed: bool = False) -> Value:
    """One in C's order."""
    if not c.assumptions.holds("stays", c.site):
        extents = [Value(I64, extent) for extent in shape]
        given = extents[0] if len(extents) == 1 else Tuple.of(extents)
        made = by_numpy(c, np.zeros if is_zeroed else np.empty, given, constant(form.dtype))
        return typed(c, made, form)
    size: Atom = word(form.item.size)
    strides: list[Atom] = []
    for extent in reversed(shape):
        overflows = c.emit("mul_overflows", "i1", size, extent)
        is_valid = c.all_of(c.compare("sge", extent, 0), c.negated(overflows))
        c.check(is_valid, _no_such_array, address_of(form.dtype), *shape)
        strides.insert(0, size)
        size = c.binary("mul", size, extent)
    block = Value(BLOCK, c.routine(_NEW_BLOCK, size, word(is_zeroed)))
    return view_of(c, block, form, word(0), list(zip(shape, strides, strict=True)), TRUE)


def _no_such_array(dtype: np.dtype[np.generic], *shape: int) -> None:
    np.empty(shape, dtype)


def _shape_from(c: Context, given: Value) -> list[Atom] | None:
    if isinstance(given.type, Array):
        return layout_of(c, given).shape if given.type.ndim == 1 else None
    extents = given.parts if isinstance(given.type, Tuple) else [given]
    are_words = all(isinstance(e.type, Int) and e.atom.kind == "i64" for e in extents)
    return [each.atom for each in extents] if are_words else None


def _form_made(
    c: Context, function: object, most: int, given: Sequence[Value], named: dict[str, Value]
) -> Array | None:
    """None if there are more arguments than `most` and a dtype, or if the array is to escape."""
    is_plain = len(given) <= most + 1 and named.keys() <= {"dtype"}
    if not (is_plain and c.assumptions.holds("stays", c.site)):
        return None
    form = certain_result(c, function, given, named)
    is_ours = isinstance(form, Array) and form.exact is np.ndarray
    return replace(form, is_dense=True) if isinstance(form, Array) and is_ours else None


def _filled(name: str, function: object, c: Context, *given: Value, **named: Value) -> Value | None:
    form = _form_made(c, function, 1 + (name == "full"), given, named)
    filler = given[1] if name == "full" and len(given) > 1 else integer(1)
    # `full` casts its value to an integer without the checks of a store.
    is_exact = name != "full" or (form and form.item.kind == "f" and isinstance(filler.type, Real))
    if form is None or not is_exact or (shape := _shape_from(c, given[0])) is None:
        return None
    made = new_array(c, form, shape, name == "zeros")
    if name in ("ones", "full"):
        c.apply(operator.setitem, made, constant(...), filler)
    return made


for _name in ("empty", "zeros", "ones", "full"):
    for _function, _first in ((vars(np)[_name], Int | Tuple), (vars(np)[f"{_name}_like"], Array)):
        rule(_function, _first, ..., keywords=True)(partial(_filled, _name, _function))


@rule(np.array, Tuple)
def vector_of(c: Context, items: Value) -> Value | None:
    form = _form_made(c, np.array, 1, [items], {})
    if form is None or not all(isinstance(item.type, Real) for item in items.parts):
        return None
    made = new_array(c, form, [word(len(items.parts))])
    for index, item in enumerate(items.parts):
        c.apply(operator.setitem, made, integer(index), item)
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
