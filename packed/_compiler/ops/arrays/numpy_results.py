"""The types of what NumPy's own functions give, so that compiled code can go on with them.

In NumPy 2 the type of a result follows from the types of the arguments. So these functions, which
have no other effect, are called on small samples while compiling.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from packed._columns.checked.array import CheckedArray, checked
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import rule, type_of
from packed._compiler.infer.values.lattice import Known, Type, Value
from packed._compiler.infer.values.scalars import I64, Bool, Float, Int, Tuple
from packed._compiler.ops.arrays.numpy_arrays import Array, Whole, by_numpy, type_of_array
from packed._compiler.ops.arrays.numpy_indexing import form_of, typed
from packed._compiler.ops.arrays.numpy_scalars import NumPyInt, Scalar, scalar_class, with_its_width
from packed._compiler.ops.collections import List, guess_at
from packed._compiler.ops.iterators import Range
from packed._compiler.ops.numbers.floats import Single
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place
from packed._compiler.ops.storage.places import Place, Root
from packed._compiler.runtime import failures
from packed._schema.registry import array_class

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
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


class _Sampler:
    """`is_certain` stays true for as long as the samples stand for every value of their types."""

    def __init__(self, c: Context) -> None:
        self.c, self.is_certain = c, True

    def sample(self, value: Value) -> object:
        """It raises LookupError if there is none."""
        if isinstance(value.type, List):
            self.is_certain = False
            return [self._sample_of(guess_at(self.c, value))] * _EXTENT
        if isinstance(value.type, Tuple):
            return tuple(map(self.sample, value.parts))
        return self._sample_of(value.type)

    def _sample_of(self, given: Type) -> object:
        match given:
            case Known(value) if value is None or isinstance(value, str | np.dtype | type):
                return value
            case NumPyInt() | Float():
                return (scalar_class(given) or float)(_EXTENT)
            case Int(low, high):
                self.is_certain &= given.lies_within(I64)
                return low if low == high and abs(low) < _EXTENT else _EXTENT
            case Bool(always):
                self.is_certain &= always is not None
                return always is not False
            case Single():
                return np.float32(_EXTENT)
            case Scalar(exact):
                return exact(1)
            case Range():
                self.is_certain = False  # an empty one gives floats
                return range(_EXTENT)
            case Tuple(parts):
                return tuple(map(self._sample_of, parts))
            case List():
                return self.sample(Value(given))
            case Array() if given.exact in (np.ndarray, CheckedArray):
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


def field_sample(field: Type) -> NDArray[np.generic] | None:
    """What `asarray` gives for a fixed array of numbers in a record."""
    if not isinstance(field, Place) or field.info.kind != "array":
        return None
    element = field.info
    while element.kind == "array" and element.element is not None:
        element = element.element
    if not element.stores_number or element.logical is not None:
        return None
    return np.asarray(array_class(field.info).zeros(1)[0])


def _predict(
    sampler: _Sampler, function: object, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Type | None:
    assert callable(function)
    with suppress(Exception), np.errstate(all="ignore"):  # the real call will say what is wrong
        samples = {name: sampler.sample(value) for name, value in keywords.items()}
        result = function(*map(sampler.sample, arguments), **samples)
        found = type_of(result)
        if isinstance(found, Whole):
            is_dense = result.strides[-1] == result.itemsize or result.shape == (0,)
            return replace(found, is_dense=is_dense and (found.ndim == 1 or result.shape[-1] > 1))
        return found if isinstance(found, Scalar) else None
    return None


def certain_result(
    c: Context, function: object, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Type | None:
    sampler = _Sampler(c)
    found = _predict(sampler, function, arguments, keywords)
    return found if sampler.is_certain else None


def _with_typed_result(
    function: object, c: Context, *arguments: Value, **keywords: Value
) -> Value | None:
    sampler = _Sampler(c)
    likely = _predict(sampler, function, arguments, keywords)
    if likely is None:
        return None
    named = {name: with_its_width(c, value) for name, value in keywords.items()}
    made = by_numpy(c, function, *(with_its_width(c, each) for each in arguments), **named)
    # NumPy has shortcuts for some exponents, which may give another type.
    if sampler.is_certain and function not in with_in_place("pow"):
        return c.expect(made, likely, failures.changed_type)
    return c.guess(made, likely)


_called = [vars(np)[name] for name in (*_FUNCTIONS, *_METHODS)]
_called += [vars(np.ndarray)[name] for name in (*_METHODS, "copy", "astype", "flatten")]
_called += {each for each in vars(np).values() if isinstance(each, np.ufunc)}
for _function in [*_called, np.linalg.norm]:
    rule(_function, ..., keywords=True, fallback=True)(partial(_with_typed_result, _function))
for _function in (operator.neg, operator.invert, abs):
    rule(_function, Array)(partial(_with_typed_result, _function))
for _function in [*COMPARISONS, *(f for n in (*_OPERATORS, *_BITWISE) for f in with_in_place(n))]:
    rule(_function, Array, Type, fallback=True)(partial(_with_typed_result, _function))
    rule(_function, Type, Array, fallback=True)(partial(_with_typed_result, _function))


@rule(operator.getitem, Array, Array, fallback=True)
def selection(c: Context, array: Value, key: Value) -> Value | None:
    """By a mask or by an array of indexes."""
    one_by_one = form_of(array).ndim == form_of(key).ndim == 1 and form_of(key).item.kind != "f"
    if not one_by_one or form_of(array).exact not in (np.ndarray, CheckedArray):
        return None
    return typed(
        c, by_numpy(c, operator.getitem, array, key), replace(form_of(array), is_dense=True)
    )


@rule(np.reshape, Array, Int | Tuple)
@rule(np.ndarray.reshape, Array, Int | Tuple, ...)
def reshaped(c: Context, array: Value, *given: Value) -> Value | None:
    shape = given[0].parts if isinstance(given[0].type, Tuple) and len(given) == 1 else given
    if form_of(array).exact is not np.ndarray or not 0 < len(shape) <= _MOST_SAMPLED_DIMENSIONS:
        return None
    is_dense = form_of(array).is_dense and form_of(array).ndim == 1
    form = replace(form_of(array), ndim=len(shape), is_dense=is_dense)
    return typed(c, by_numpy(c, np.ndarray.reshape, array, *given), form)


@rule(operator.getitem, Root, Known, first=True)
def column(c: Context, container: Value, name: Value) -> Value | None:
    assert isinstance(container.type, Root)
    if not isinstance(known(name), str):
        return None
    likely = None
    with suppress(Exception):  # the real call will say what is wrong
        likely = type_of_array(container.type.exact.zeros(2)[known(name)])  # type: ignore[attr-defined]
    if likely is None:
        return None
    return c.guess(by_numpy(c, operator.getitem, container, name), likely)
