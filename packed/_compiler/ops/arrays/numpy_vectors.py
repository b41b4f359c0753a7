"""`sum`, `min`, `max` and `dot` of a vector, and `asarray` of a fixed array in a record."""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, integer, rule, ty
from packed._compiler.ops.arrays.numpy_arrays import (
    Array,
    form_of,
    made_by_numpy,
    type_of_array,
    view_of,
)
from packed._compiler.ops.arrays.numpy_results import field_sample
from packed._compiler.ops.arrays.numpy_scalars import from_item
from packed._compiler.ops.arrays.strided import item_in
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.storage.places import Place
from packed._compiler.stdlib import array_loops, iterables

_METHODS = ("sum", "min", "max", "dot")
_SUM, _MIN, _MAX, _DOT = (
    [getattr(owner, name) for owner in (np, np.ndarray, CheckedArray)] for name in _METHODS
)


def _is_vector(given: ty.Type) -> bool:
    return isinstance(given, Array) and given.ndim == 1 and given.is_standard


def _zero(c: Context, vector: Value) -> Value:
    item = item_in(vector)
    return from_item(c, constant(0.0), item) if item.kind == "f" else integer(0)


@rule.for_each(_SUM, _is_vector)
def total(function: object, c: Context, vector: Value) -> Value:
    plain = array_loops.pairwise_total if item_in(vector).kind == "f" else iterables.total
    return c.apply(plain, vector, _zero(c, vector))


@rule.for_each([*_MIN, np.amin, *_MAX, np.amax], _is_vector)
def extreme(function: object, c: Context, vector: Value) -> Value:
    return c.apply(array_loops.extreme, vector, constant(function in (*_MIN, np.amin)))


@rule.for_each([*_DOT, operator.matmul], _is_vector, _is_vector)
def dot(function: object, c: Context, first: Value, second: Value) -> Value | None:
    one, other = item_in(first), item_in(second)
    if (one.kind, one.size) != (other.kind, other.size) or one.kind == "b":
        return None
    # NumPy leaves the order of the additions to its BLAS library, which chooses the fastest too.
    options, c.options = c.options, replace(c.options, fastmath=c.options.fastmath | {"reassoc"})
    try:
        return c.apply(array_loops.dot, first, second, _zero(c, first))
    finally:
        c.options = options


@rule(np.linalg.norm, _is_vector)
def norm(c: Context, vector: Value) -> Value | None:
    square = dot(np.dot, c, vector, vector) if item_in(vector).kind == "f" else None
    return square and c.apply(np.sqrt, square)


@rule(getattr, Array, ty.Known)
def method_of_column(c: Context, array: Value, name: Value) -> Value | None:
    is_ours = form_of(array).exact is CheckedArray and name.known in _METHODS
    return from_class(c, array, str(name.known)) if is_ours else None


@rule(sum, Array, first=True)
def plain_sum(c: Context, array: Value) -> Value:
    """Python's `sum` does not compensate for the rounding of NumPy's floats."""
    return c.apply(iterables.total, array, 0)


rule(np.asarray, Array)(lambda c, array: array if array.type.cls is np.ndarray else None)


@rule(np.asarray, Place)
def array_over_field(c: Context, field: Value) -> Value | None:
    sample = field_sample(field.type)
    if sample is None or (form := type_of_array(sample)) is None:
        return None
    if not c.assumptions.holds("stays", c.site):
        return made_by_numpy(c, form, np.asarray, field)
    axes = [
        (ir.word(n), ir.word(step)) for n, step in zip(sample.shape, sample.strides, strict=True)
    ]
    return view_of(c, field, form, ir.word(0), axes, ir.TRUE)
