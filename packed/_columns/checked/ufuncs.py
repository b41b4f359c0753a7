"""Calls a ufunc on ordinary arrays, once it is sure that no integer will wrap or be cut."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from packed._columns.checked import arithmetic
from packed._columns.checked.arithmetic import EXACT
from packed._columns.checked.integer_ranges import (
    DType,
    Values,
    dtype_named,
    fitting,
    is_integer,
    is_within,
    limits,
    native,
    selected,
)

Options: TypeAlias = dict[str, Any]

_WHOLE_FLOATS = 2**53


def call(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Options) -> Any:
    """Calls a ufunc, or raises if it would wrap. Takes the arguments of `__array_ufunc__`."""
    if method == "outer":
        first, second = map(np.asanyarray, inputs)
        method, inputs = "__call__", (first.reshape(first.shape + (1,) * second.ndim), second)
    if method == "at":
        return _at(ufunc, *inputs)
    if method == "__call__" and ufunc.signature is None:
        return _elementwise(ufunc, inputs, options)
    (out,) = options.pop("out", (None,))
    if method == "__call__":
        result = _matrix_product(ufunc, inputs, options)
    else:
        if out is not None and out.dtype.kind in "fc" and options.get("dtype") is None:
            options["dtype"] = out.dtype
        result = _reduction(ufunc, method, inputs, options)
    return result if out is None else _stored([out], [result], True)


def _stored(outs: Sequence[Values | None], results: Sequence[Any], where: Any) -> Any:
    """Copies each result that has an `out` into it, if all of them fit."""
    pairs = [(out, result) for out, result in zip(outs, results, strict=True) if out is not None]
    for out, result in pairs:
        if is_integer(out.dtype):
            fitting(selected(np.asarray(result), where), out.dtype)
    for out, result in pairs:
        np.copyto(out, result, "unsafe", where)
    given = [result if out is None else out for out, result in zip(outs, results, strict=True)]
    return given[0] if len(given) == 1 else tuple(given)


@functools.lru_cache(1024)
def _loop(ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: Any, signature: Any) -> tuple[DType, ...]:
    """The types that NumPy computes in: those of the operands, and then of the results."""
    kinds += (None,) * ufunc.nout
    if dtype is not None:
        signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    if signature is None:
        return ufunc.resolve_dtypes(kinds)
    return ufunc.resolve_dtypes(kinds, signature=signature, casting="unsafe")


def _elementwise(ufunc: np.ufunc, inputs: Sequence[Any], options: Options) -> Any:
    if not options and ufunc not in EXACT:
        return ufunc(*inputs)
    # Python's numbers take the type of the array beside them.
    operands: list[Any] = [x if type(x) in (int, float) else np.asarray(x) for x in inputs]
    kinds: tuple[Any, ...] = tuple(
        [getattr(operand, "dtype", type(operand)) for operand in operands]
    )
    stated = options.get("dtype"), options.get("signature")
    is_stated = stated[0] is not None or stated[1] is not None
    loop, where = _loop(ufunc, kinds, *stated), options.get("where", True)
    dtype = loop[-1]
    if is_stated:
        for operand, wanted in zip(operands, loop, strict=False):
            if is_integer(wanted):
                fitting(selected(np.asarray(operand), where), wanted)
    if ufunc in EXACT and is_integer(dtype):
        arrays = [np.asarray(x, dtype if is_stated or type(x) is int else None) for x in operands]
        if is_stated or not _narrows(dtype, options):
            arithmetic.check_elementwise(ufunc, arrays, dtype, where)
    elif ufunc in EXACT and dtype.kind == "f" and not is_stated and _are_integers(operands):
        _require_whole_floats(ufunc, operands, where)
    if _narrows(dtype, options) and (is_integer(dtype) or options.get("casting") == "unsafe"):
        return _into_narrower(ufunc, operands, options, is_stated)
    return ufunc(*inputs, **options)


def _narrows(dtype: DType, options: Options) -> bool:
    """Whether an `out` of integers cannot hold every result."""
    for out in options.get("out", ()):
        differs = out is not None and out.dtype != dtype
        if differs and is_integer(out.dtype) and not np.can_cast(dtype, out.dtype):
            return True
    return False


def _are_integers(operands: Sequence[Any]) -> bool:
    return all(type(x) is int or np.asarray(x).dtype.kind in "biu" for x in operands)


def _require_whole_floats(ufunc: np.ufunc, operands: Sequence[Any], where: object) -> None:
    """Raises if an operand or a result is too large to be exact as a float.

    No integer type holds both uint64 and a signed type, so NumPy gives floats for them.
    """
    for values in (*operands, ufunc(*operands)):
        if (np.abs(selected(np.asarray(values, float), where)) >= _WHOLE_FLOATS).any():
            raise OverflowError(
                f"{ufunc.__name__} of uint64 and signed integers would be rounded to floats: "
                "give both one type with astype()"
            )


def _into_narrower(
    ufunc: np.ufunc, operands: Sequence[Any], options: Options, is_stated: bool
) -> Any:
    outs = options["out"]
    if len(outs) == 1 and not is_stated and _are_integers(operands):
        dtype, arrays = native(outs[0].dtype), list(map(np.asarray, operands))
        if all(is_within(array, *limits(dtype)) for array in arrays):
            narrow = [array.astype(dtype, copy=False) for array in arrays]
            if _loop(ufunc, (dtype,) * ufunc.nin, None, None)[-1] == dtype:
                return _elementwise(ufunc, narrow, options)
    results = _elementwise(ufunc, operands, {**options, "out": (None,) * len(outs)})
    return _stored(outs, results if len(outs) > 1 else [results], options.get("where", True))


def _reduction(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Options) -> Any:
    values, stated = np.asarray(inputs[0]), options.get("dtype")
    is_widened = is_integer(values.dtype) and (ufunc is np.add or ufunc is np.multiply)
    implied = f"{values.dtype.kind}8" if is_widened else values.dtype
    dtype = native(dtype_named(implied if stated is None else stated))
    if not is_integer(dtype):
        return getattr(ufunc, method)(*inputs, **options)
    if stated is not None:
        fitting(selected(values, options.get("where", True)), dtype)
        values = values if is_integer(values.dtype) else values.astype(dtype)
    if options.get("initial") is not None:
        fitting(options["initial"], dtype)
    if ufunc is np.add and method == "reduce" and _is_plain_total(values, options):
        total = arithmetic.total(values)
        if not limits(dtype)[0] <= total <= limits(dtype)[1]:
            raise arithmetic.overflow(f"the sum {total}", dtype)
        return dtype.type(total)
    if ufunc in EXACT and ufunc.nin == 2:
        arithmetic.check_reduction(ufunc, method, (values, *inputs[1:]), dtype, options)
    return getattr(ufunc, method)(*inputs, **options)


def _is_plain_total(values: Values, options: Options) -> bool:
    axis = options.get("axis", 0)
    return (
        values.itemsize == 8
        and (axis is None or (values.ndim == 1 and axis in (0, -1)))
        and options.get("where", True) is True
        and not options.get("keepdims")
        and "initial" not in options
    )


def _matrix_product(ufunc: np.ufunc, inputs: Sequence[Any], options: Options) -> Any:
    if options.get("dtype") is not None and is_integer(dtype := dtype_named(options["dtype"])):
        del options["dtype"]
        inputs = [fitting(each, dtype).astype(dtype) for each in inputs]
    return arithmetic.sum_of_products(ufunc.__name__, functools.partial(ufunc, **options), inputs)


def _at(ufunc: np.ufunc, target: Any, indices: Any, *others: Any) -> None:
    if not (isinstance(target, np.ndarray) and is_integer(target.dtype)):
        ufunc.at(target, indices, *others)
        return
    dtype = native(target.dtype)
    if _loop(ufunc, (dtype,) * ufunc.nin, None, None)[-1].kind not in "biu":
        raise TypeError(f"{ufunc.__name__} gives floats, which {dtype.name} cannot hold")
    # A sum wraps back to the right value, so what is added may lie outside the type.
    is_sum = (ufunc is np.add or ufunc is np.subtract) and _are_integers(others)
    operands = [np.asarray(x) if is_sum else fitting(x, dtype).astype(dtype) for x in others]
    if ufunc in EXACT:
        arithmetic.check_at(ufunc, target, indices, operands)
    ufunc.at(target, indices, *(operand.astype(dtype, copy=False) for operand in operands))
