"""Ufuncs and stores that raise where a `float32` would overflow to infinity."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from packed._columns.checked.integer_ranges import DType, Values, selected
from packed._core import all_below_power

_NATIVE = np.dtype(np.float32)
_BLOCK = 1 << 16
_NEGLIGIBLE = 2.0**102  # less than half of the last step below infinity
# An operand too large for the type becomes infinite, and still compares rightly with any other.
_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)


def is_single(dtype: DType) -> bool:
    return dtype.char == "f"


def is_plainly_safe(ufunc: np.ufunc, a: object, b: object) -> bool:
    """The usual cases, quickly: what is added is small, or the values are scaled down."""
    if not (type(a) is np.ndarray and is_single(a.dtype)):
        return False
    is_sum = ufunc is np.add or ufunc is np.subtract
    if type(b) is np.ndarray and a.dtype == b.dtype == _NATIVE and a.shape == b.shape:
        if ufunc is np.multiply:
            return all_below_power(a, 63) and all_below_power(b, 63)
        return is_sum and all_below_power(b, 102)
    if type(b) is not float and type(b) is not int:
        return False
    if is_sum or ufunc is np.equal or ufunc is np.not_equal or ufunc in _ORDERINGS:
        return abs(b) < _NEGLIGIBLE
    return abs(b) <= 1 if ufunc is np.multiply else ufunc is np.divide and 1 <= abs(b) < _NEGLIGIBLE


def refusing_overflow(what: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    try:
        with np.errstate(over="raise"):
            return function(*args, **options)
    except FloatingPointError as error:
        if not str(error).startswith("overflow"):
            raise
    raise too_large(what)


def too_large(what: str) -> OverflowError:
    return OverflowError(f"{what} is too large for float32: use astype('float64') first")


def finite_product(product: Any, operands: Sequence[object]) -> Any:
    """Raises if only the product is not finite. NumPy does not report every such overflow."""
    if is_single(np.asarray(product).dtype) and not np.isfinite(product).all():
        arrays = (np.asarray(each) for each in operands)
        if all(np.isfinite(each).all() for each in arrays if each.dtype.kind == "f"):
            raise too_large("a product")
    return product


def storable(given: object, dtype: DType, where: object = True) -> Any:
    """`given`, which a cast to `dtype` is sure to leave finite wherever it is finite."""
    values = np.asarray(given)
    if values.dtype.kind not in "biu" and not is_single(values.dtype):
        refusing_overflow("a value", selected(values, where).astype, dtype)
    return given


def call(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """Takes the arguments of `__array_ufunc__`, and writes nothing if it raises."""
    what, function = f"a result of {ufunc.__name__}", getattr(ufunc, method)
    if ufunc in _ORDERINGS:
        return function(*inputs, **options)
    if method == "at":
        target, indices = inputs[:2]
        before = np.array(target[indices])
        try:
            return refusing_overflow(what, function, *inputs)
        except OverflowError:
            target[indices] = before
            raise
    if any(out is not None for out in options.get("out", ())):
        is_elementwise = method == "__call__" and ufunc.signature is None
        refusing_overflow(what, _rehearse, function, inputs, options, is_elementwise)
        return function(*inputs, **options)
    return refusing_overflow(what, function, *inputs, **options)


def _rehearse(
    function: Callable[..., Any], inputs: Sequence[Any], options: Any, is_elementwise: bool
) -> None:
    """Computes the results into scratch memory, which for a long vector stays in the cache."""
    outs = options["out"]
    is_simple = is_elementwise and len(options) == len(outs) == 1 and outs[0].size > _BLOCK
    with np.errstate(divide="ignore", invalid="ignore", under="ignore"):
        if is_simple and all(np.shape(x) in ((), (outs[0].size,)) for x in (*inputs, *outs)):
            for operands, scratch in _blocks(inputs, outs[0]):
                function(*operands, out=scratch)
        else:
            spares = tuple(None if out is None else np.zeros_like(out) for out in outs)
            function(*inputs, **{**options, "out": spares})


def _blocks(inputs: Sequence[Any], out: Values) -> Iterator[tuple[list[Any], Values]]:
    scratch = np.empty(_BLOCK, out.dtype)
    are_vectors = [np.ndim(each) > 0 for each in inputs]
    for start in range(0, len(out), _BLOCK):
        pairs = zip(inputs, are_vectors, strict=True)
        operands = [x[start : start + _BLOCK] if is_vector else x for x, is_vector in pairs]
        yield operands, scratch[: len(out) - start]


def holds(value: float) -> bool:
    """Whether it is zero or a normal `float32`, exactly."""
    return (value == 0 or 2.0**-126 < abs(value) < 2.0**127) and float(np.float32(value)) == value
