"""`sum`, `min`, `max` and `dot` of a vector, and `asarray` of a fixed array in a record."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from packed._columns.checked.array import CheckedArray
from packed._compiler.infer.builder import TRUE, word
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Known, Value
from packed._compiler.infer.values.scalars import integer
from packed._compiler.ops.arrays.numpy_arrays import Array, by_numpy, type_of_array, view_of
from packed._compiler.ops.arrays.numpy_indexing import form_of, typed
from packed._compiler.ops.arrays.numpy_results import field_sample
from packed._compiler.ops.arrays.numpy_scalars import from_item
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.storage.places import Place
from packed._compiler.stdlib import builtins, vectors

_METHODS = ("sum", "min", "max", "dot")


def _is_vector(array: Value) -> bool:
    """Someone else's subclass may have its own idea of these functions."""
    return form_of(array).ndim == 1 and form_of(array).exact in (np.ndarray, CheckedArray)


def _zero(c: Context, vector: Value) -> Value:
    item = form_of(vector).item
    return from_item(c, constant(0.0), item) if item.kind == "f" else integer(0)


def _total(c: Context, vector: Value) -> Value | None:
    if not _is_vector(vector):
        return None
    plain = vectors.pairwise_total if form_of(vector).item.kind == "f" else builtins.total
    return c.apply(plain, vector, _zero(c, vector))


def _extreme(is_least: bool, c: Context, vector: Value) -> Value | None:
    return c.apply(vectors.extreme, vector, constant(is_least)) if _is_vector(vector) else None


def _dot(c: Context, first: Value, second: Value) -> Value | None:
    one, other = form_of(first).item, form_of(second).item
    is_alike = (one.kind, one.size) == (other.kind, other.size) and one.kind != "b"
    if not (is_alike and _is_vector(first) and _is_vector(second)):
        return None
    # NumPy leaves the order of the additions to its BLAS library, which chooses the fastest too.
    options, c.options = c.options, replace(c.options, fastmath=c.options.fastmath | {"reassoc"})
    try:
        return c.apply(vectors.dot, first, second, _zero(c, first))
    finally:
        c.options = options


for _owner in (np, np.ndarray, CheckedArray):
    rule(_owner.sum, Array)(_total)
    rule(_owner.min, Array)(partial(_extreme, True))
    rule(_owner.max, Array)(partial(_extreme, False))
    rule(_owner.dot, Array, Array)(_dot)
rule(np.amin, Array)(partial(_extreme, True))
rule(np.amax, Array)(partial(_extreme, False))
rule(operator.matmul, Array, Array)(_dot)


@rule(np.linalg.norm, Array)
def norm(c: Context, vector: Value) -> Value | None:
    square = _dot(c, vector, vector) if form_of(vector).item.kind == "f" else None
    return square and c.apply(np.sqrt, square)


@rule(getattr, Array, Known)
def method_of_column(c: Context, array: Value, name: Value) -> Value | None:
    is_ours = form_of(array).exact is CheckedArray and known(name) in _METHODS
    return from_class(c, array, str(known(name))) if is_ours else None


@rule(sum, Array, first=True)
def plain_sum(c: Context, array: Value) -> Value:
    """Python's `sum` does not compensate for the rounding of NumPy's floats."""
    return c.apply(builtins.total, array, integer(0))


@rule(np.asarray, Array)
def same_array(c: Context, array: Value) -> Value | None:
    return array if form_of(array).exact is np.ndarray else None


@rule(np.asarray, Place)
def array_over_field(c: Context, field: Value) -> Value | None:
    sample = field_sample(field.type)
    if sample is None or (form := type_of_array(sample)) is None:
        return None
    if not c.assumptions.holds("stays", c.site):
        return typed(c, by_numpy(c, np.asarray, field), form)
    axes = [(word(n), word(step)) for n, step in zip(sample.shape, sample.strides, strict=True)]
    return view_of(c, field, form, word(0), axes, TRUE)
