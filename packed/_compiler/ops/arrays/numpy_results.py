"""What NumPy's functions give, typed so that compiled code can go on with it.

In NumPy 2 the type of a result follows from the types of the arguments. So these functions, which
have no other effect, are called on small samples while compiling. A new array that never escapes is
only a block of memory, which NumPy does not know of.
"""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import cast

import numpy as np
from numpy.typing import NDArray

from packed._columns.checked.array import CheckedArray, checked
from packed._compiler import ir
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.table import Declined
from packed._compiler.ops.arrays import numpy_arrays as arrays
from packed._compiler.ops.arrays.numpy_arrays import Array, ArrayObject, form_of, made_by_numpy
from packed._compiler.ops.arrays.numpy_indexing import shape_in
from packed._compiler.ops.arrays.numpy_scalars import NumPyInt, Scalar, scalar_class, with_its_width
from packed._compiler.ops.arrays.strided import Layout, layout_of
from packed._compiler.ops.builtin_iterators import Range
from packed._compiler.ops.collections import List, guess_at
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, with_in_place
from packed._compiler.ops.storage.places import Place
from packed._compiler.ops.storage.runs import Root
from packed._containers.sequences import array_class

_EXTENT, _MOST_SAMPLED_DIMENSIONS = 3, 6
_MAKERS = "empty", "zeros", "ones", "full"
_FUNCTIONS = (
    *(name + suffix for name in _MAKERS for suffix in ("", "_like")),
    *("arange", "linspace", "eye", "identity", "array", "asarray", "ascontiguousarray", "copy"),
    *("concatenate", "stack", "where", "flatnonzero", "sort", "outer"),
)
# These are methods too.
_METHODS = (
    *("sum", "prod", "min", "max", "mean", "std", "var", "any", "all", "argmin", "argmax"),
    *("cumsum", "cumprod", "argsort", "searchsorted", "clip", "dot", "ravel"),
)
# What these give is only guessed from the samples, since it may depend on values and lengths.
_GUESSED = (
    *("append", "argwhere", "average", "bincount", "column_stack", "convolve", "count_nonzero"),
    *("cross", "diag", "diff", "digitize", "einsum", "flip", "geomspace", "gradient", "histogram"),
    *("hstack", "interp", "isclose", "lexsort", "logspace", "median", "meshgrid", "nonzero", "pad"),
    *("percentile", "repeat", "roll", "round", "take", "tile", "transpose", "unique", "vstack"),
)
_CALLED = [
    *(vars(np)[name] for name in (*_FUNCTIONS, *_METHODS, *_GUESSED)),
    *(vars(np.ndarray)[name] for name in (*_METHODS, "copy", "astype", "flatten", "nonzero")),
    *{each for each in vars(np).values() if isinstance(each, np.ufunc)},
    np.linalg.norm,
]
_BY_VALUE = (*with_in_place("pow"), *(vars(np)[name] for name in _GUESSED))


class _Sampler:
    """`is_certain` stays true for as long as the samples stand for every value of their types."""

    def __init__(self, c: Context) -> None:
        self.c, self.is_certain = c, True

    def sample(self, given: ty.Type) -> object:
        """It declines if there is none."""
        match given:
            case ty.Known(value) if value is None or isinstance(value, str | np.dtype | type):
                return value
            case NumPyInt() | ty.Float():
                return (scalar_class(given) or float)(_EXTENT)
            case ty.Int(low, high):
                self.is_certain &= given.lies_within(ty.I64)
                return low if low == high and abs(low) < _EXTENT else _EXTENT
            case ty.Bool(always):
                self.is_certain &= always is not None
                return always is not False
            case ty.Single():
                return np.float32(_EXTENT)
            case Scalar(exact):
                return exact(1)
            case Range():
                self.is_certain = False  # an empty one gives floats
                return range(_EXTENT)
            case ty.Tuple(parts):
                return tuple(map(self.sample, parts))
            case List():
                self.is_certain = False
                return [self.sample(guess_at(self.c, Value(given)))] * _EXTENT
            case Array(is_standard=True):
                return _awkward_array(given)
        return _field_sample(given)


def _awkward_array(form: Array) -> object:
    """One from which a result is dense only if it always is."""
    need(form.ndim <= _MOST_SAMPLED_DIMENSIONS)
    spaced = np.ones((2, *[_EXTENT] * form.ndim), form.dtype, order="F")[0]
    found = spaced.copy() if form.is_dense and form.ndim == 1 else spaced
    return checked(found, "a sample", None) if form.exact is CheckedArray else found


def _field_sample(field: ty.Type) -> NDArray[np.generic]:
    """What `asarray` gives for a fixed array of numbers in a record."""
    need(isinstance(field, Place) and field.info.kind == "array")
    element = info = cast(Place, field).info
    while element.kind == "array" and element.element is not None:
        element = element.element
    need(element.stores_number and element.logical is None)
    return np.asarray(array_class(info).zeros(1)[0])


def is_vector(given: ty.Type) -> bool:
    return isinstance(given, Array) and given.ndim == 1 and given.is_standard


def predict(c: Context, called: object, given: Arguments, named: Keywords) -> tuple[ty.Type, bool]:
    """The likely type of a call's result, and whether that is certain. With none, it declines."""
    assert callable(called)
    sampler = _Sampler(c)
    with suppress(Exception), np.errstate(all="ignore"):  # the real call will say what is wrong
        samples = {name: sampler.sample(value.type) for name, value in named.items()}
        result = called(*(sampler.sample(each.type) for each in given), **samples)
        found = ty.type_of(result)
        if isinstance(found, ArrayObject):
            is_dense = result.strides[-1] == result.itemsize or result.shape == (0,)
            found = replace(found, is_dense=is_dense and (found.ndim == 1 or result.shape[-1] > 1))
        if isinstance(found, ArrayObject | Scalar):
            return found, sampler.is_certain
        if isinstance(found, ty.Tuple | ty.Real):
            return found, False
    raise Declined


def call_numpy(c: Context, function: object, arguments: Arguments, keywords: Keywords) -> ir.Atom:
    named = {name: with_its_width(c, value) for name, value in keywords.items()}
    return c.interpret(function, *(with_its_width(c, each) for each in arguments), **named).atom


@rule.for_each([operator.getitem], is_vector, is_vector, fallback=True)
@rule.for_each(_CALLED, ..., keywords=True, fallback=True)
@rule.for_each([operator.neg, operator.invert, abs], Array, fallback=True)
@rule.for_each([*OPERATORS, *COMPARISONS], Array, ty.Type, either_order=True, fallback=True)
def typed_call(function: object, c: Context, *arguments: Value, **keywords: Value) -> Value:
    likely, is_certain = predict(c, function, arguments, keywords)
    made = call_numpy(c, function, arguments, keywords)
    is_certain &= function not in _BY_VALUE and "ndmin" not in keywords
    return c.expect(made, likely, arrays.misfit) if is_certain else c.guess(made, likely)


@rule(np.reshape, Array, ty.Int | ty.Tuple)
@rule(np.ndarray.reshape, Array, ty.Int | ty.Tuple, ...)
def reshaped(c: Context, array: Value, *given: Value) -> Value:
    form, ndim = form_of(array), len(shape_in(given))
    need(form.exact is np.ndarray and 0 < ndim <= _MOST_SAMPLED_DIMENSIONS)
    form = replace(form, ndim=ndim, is_dense=form.is_dense and form.ndim == 1)
    return made_by_numpy(c, form, np.ndarray.reshape, array, *given)


@rule(operator.getitem, Root, str, first=True)
def column(c: Context, container: Value, name: str) -> Value:
    likely = None
    with suppress(Exception):  # the real call will say what is wrong
        likely = arrays.type_of_array(container.type.exact.zeros(2)[name])  # type: ignore[attr-defined]
    need(likely)
    return c.guess(c.interpret(operator.getitem, container, name), likely)


rule(np.asarray, Array)(lambda c, array: array if array.type.cls is np.ndarray else None)


@rule(np.asarray, Place)
def array_over_field(c: Context, field: Value) -> Value:
    sample = _field_sample(field.type)
    form = need(arrays.type_of_array(sample))
    if not c.assumptions.holds("stays", c.site):
        return made_by_numpy(c, form, np.asarray, field)
    shape, strides = (list[ir.Atom](map(ir.word, each)) for each in (sample.shape, sample.strides))
    return arrays.view_of(c, field, form, Layout(ir.word(0), shape, strides, ir.TRUE))


def new_array(c: Context, form: Array, shape: list[ir.Atom], is_zeroed: bool = False) -> Value:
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
        is_valid = c.all_of(c.fits(Value(ty.I64, extent), ty.LENGTH), c.negated(overflows))
        c.check(is_valid, _no_such_array, dtype, *shape)
        strides.insert(0, size)
        size = c.binary("mul", size, c.math("smax", extent, 1))  # as NumPy limits even an empty one
    size = c.select(c.all_of(*map(c.nonzero, shape)), size, 0)
    block = Value(arrays.BLOCK, c.routine("new_block", size, is_zeroed))
    return arrays.view_of(c, block, form, Layout(ir.word(0), shape, strides, ir.TRUE))


def _no_such_array(dtype: arrays.DType, *shape: int) -> None:
    arrays.misfit(np.empty(shape, dtype))


def _shape_from(c: Context, given: Value) -> list[ir.Atom]:
    if isinstance(given.type, Array):
        need(given.type.ndim == 1)
        return layout_of(c, given).shape
    extents = shape_in([given])
    need(all(isinstance(each.type, ty.Int) and each.atom.kind == "i64" for each in extents))
    return [each.atom for each in extents]


def _form_made(c: Context, function: object, given: Arguments, named: Keywords) -> Array:
    """That of a plain array which is not to escape."""
    need(named.keys() <= {"dtype"} and c.assumptions.holds("stays", c.site))
    form, is_certain = predict(c, function, given, named)
    need(is_certain and form.cls is np.ndarray)
    return replace(cast(Array, form), is_dense=True)


@rule.for_each([vars(np)[name] for name in _MAKERS], ty.Int | ty.Tuple, ..., keywords=True)
@rule.for_each([vars(np)[f"{name}_like"] for name in _MAKERS], Array, ..., keywords=True)
def filled(function: FunctionType, c: Context, *given: Value, **named: Value) -> Value:
    name = function.__name__.removesuffix("_like")
    need(len(given) <= 2 + (name == "full"))  # of which the last is the dtype
    form = _form_made(c, function, given, named)
    # `full` casts its value to an integer without the checks of a store.
    need(name != "full" or (form.item.kind == "f" and isinstance(given[1].type, ty.Real)))
    made = new_array(c, form, _shape_from(c, given[0]), name == "zeros")
    if name in ("ones", "full"):
        c.apply(operator.setitem, made, constant(...), given[1] if name == "full" else 1)
    return made


@rule(np.array, ty.Tuple)
def vector_of(c: Context, items: Value) -> Value:
    form = _form_made(c, np.array, [items], {})
    need(all(isinstance(item.type, ty.Real) for item in items.parts))
    made = new_array(c, form, [ir.word(len(items.parts))])
    for index, item in enumerate(items.parts):
        c.apply(operator.setitem, made, index, item)
    return made


@rule([np.ndarray.copy, np.copy, np.array], Array)
def copy_of(c: Context, vector: Value) -> Value:
    form = form_of(vector)
    need(form.exact is np.ndarray and form.ndim == 1 and c.assumptions.holds("stays", c.site))
    made = new_array(c, replace(form, is_dense=True), layout_of(c, vector).shape)
    c.apply(operator.setitem, made, constant(...), vector)
    return made
