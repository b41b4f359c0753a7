"""The types of what NumPy's own functions give, so that compiled code can go on with them.

In NumPy 2 the type of a result follows from the types of the arguments. So these functions, which
have no other effect, are called on small samples while compiling.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from packed._columns.checked.array import CheckedArray, checked
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.arrays.numpy_arrays import (
    Array,
    ArrayObject,
    form_of,
    made_by_numpy,
    type_of_array,
)
from packed._compiler.ops.arrays.numpy_indexing import shape_in
from packed._compiler.ops.arrays.numpy_scalars import NumPyInt, Scalar, scalar_class, with_its_width
from packed._compiler.ops.builtin_iterators import Range
from packed._compiler.ops.collections import List, guess_at
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, with_in_place
from packed._compiler.ops.storage.places import Place
from packed._compiler.ops.storage.runs import Root
from packed._containers.sequences import array_class

_EXTENT, _MOST_SAMPLED_DIMENSIONS = 3, 6
_FUNCTIONS = (
    *("empty", "zeros", "ones", "full", "empty_like", "zeros_like", "ones_like", "full_like"),
    *("arange", "linspace", "eye", "identity", "array", "asarray", "ascontiguousarray", "copy"),
    *("concatenate", "stack", "where", "flatnonzero", "sort", "diff", "cross", "outer"),
)
# These are methods too.
_METHODS = (
    *("sum", "prod", "min", "max", "mean", "std", "var", "any", "all", "argmin", "argmax"),
    *("cumsum", "cumprod", "argsort", "searchsorted", "clip", "dot", "ravel"),
)
_CALLED = [
    *(vars(np)[name] for name in (*_FUNCTIONS, *_METHODS)),
    *(vars(np.ndarray)[name] for name in (*_METHODS, "copy", "astype", "flatten")),
    *{each for each in vars(np).values() if isinstance(each, np.ufunc)},
    np.linalg.norm,
]


class _Sampler:
    """`is_certain` stays true for as long as the samples stand for every value of their types."""

    def __init__(self, c: Context) -> None:
        self.c, self.is_certain = c, True

    def sample(self, value: Value) -> object:
        """It raises LookupError if there is none."""
        if isinstance(value.type, List):
            self.is_certain = False
            return [self._sample_of(guess_at(self.c, value))] * _EXTENT
        if isinstance(value.type, ty.Tuple):
            return tuple(map(self.sample, value.parts))
        return self._sample_of(value.type)

    def _sample_of(self, given: ty.Type) -> object:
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
                return tuple(map(self._sample_of, parts))
            case List():
                return self.sample(Value(given))
            case Array(is_standard=True):
                return _awkward_array(given)
        if (found := field_sample(given)) is None:
            raise LookupError
        return found


def _awkward_array(form: Array) -> object:
    """One from which a result is dense only if it always is."""
    if form.ndim > _MOST_SAMPLED_DIMENSIONS:
        raise LookupError
    spaced = np.ones((2, *[_EXTENT] * form.ndim), form.dtype, order="F")[0]
    found = spaced.copy() if form.is_dense and form.ndim == 1 else spaced
    return checked(found, "a sample", None) if form.exact is CheckedArray else found


def field_sample(field: ty.Type) -> NDArray[np.generic] | None:
    """What `asarray` gives for a fixed array of numbers in a record."""
    if not isinstance(field, Place) or field.info.kind != "array":
        return None
    element = field.info
    while element.kind == "array" and element.element is not None:
        element = element.element
    if not element.stores_number or element.logical is not None:
        return None
    return np.asarray(array_class(field.info).zeros(1)[0])


def predicted(
    c: Context, function: object, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> tuple[ty.Type | None, bool]:
    """The likely type of a call's result, and whether that is certain."""
    assert callable(function)
    sampler = _Sampler(c)
    with suppress(Exception), np.errstate(all="ignore"):  # the real call will say what is wrong
        samples = {name: sampler.sample(value) for name, value in keywords.items()}
        result = function(*map(sampler.sample, arguments), **samples)
        found = ty.type_of(result)
        if isinstance(found, ArrayObject):
            is_dense = result.strides[-1] == result.itemsize or result.shape == (0,)
            found = replace(found, is_dense=is_dense and (found.ndim == 1 or result.shape[-1] > 1))
        if isinstance(found, ArrayObject | Scalar):
            return found, sampler.is_certain
    return None, False


@rule.for_each(_CALLED, ..., keywords=True, fallback=True)
@rule.for_each([operator.neg, operator.invert, abs], Array)
@rule.for_each([*OPERATORS, *COMPARISONS], Array, ty.Type, fallback=True)
@rule.for_each([*OPERATORS, *COMPARISONS], ty.Type, Array, fallback=True)
def typed_call(function: object, c: Context, *arguments: Value, **keywords: Value) -> Value | None:
    likely, is_certain = predicted(c, function, arguments, keywords)
    if likely is None:
        return None
    named = {name: with_its_width(c, value) for name, value in keywords.items()}
    made = c.interpret(function, *(with_its_width(c, each) for each in arguments), **named).atom
    # NumPy has shortcuts for some exponents, which may give another type.
    is_certain &= function not in with_in_place("pow")
    return c.expect(made, likely) if is_certain else c.guess(made, likely)


@rule(operator.getitem, Array, Array, fallback=True)
def selection(c: Context, array: Value, key: Value) -> Value | None:
    """By a mask or by an array of indexes."""
    form, by = form_of(array), form_of(key)
    if not (form.is_standard and form.ndim == by.ndim == 1 and by.item.kind != "f"):
        return None
    return made_by_numpy(c, replace(form, is_dense=True), operator.getitem, array, key)


@rule(np.reshape, Array, ty.Int | ty.Tuple)
@rule(np.ndarray.reshape, Array, ty.Int | ty.Tuple, ...)
def reshaped(c: Context, array: Value, *given: Value) -> Value | None:
    form, ndim = form_of(array), len(shape_in(given))
    if form.exact is not np.ndarray or not 0 < ndim <= _MOST_SAMPLED_DIMENSIONS:
        return None
    form = replace(form, ndim=ndim, is_dense=form.is_dense and form.ndim == 1)
    return made_by_numpy(c, form, np.ndarray.reshape, array, *given)


@rule(operator.getitem, Root, ty.Known, first=True)
def column(c: Context, container: Value, name: Value) -> Value | None:
    if not isinstance(name.known, str):
        return None
    likely = None
    with suppress(Exception):  # the real call will say what is wrong
        likely = type_of_array(container.type.exact.zeros(2)[name.known])  # type: ignore[attr-defined]
    if likely is None:
        return None
    return c.guess(c.interpret(operator.getitem, container, name), likely)
