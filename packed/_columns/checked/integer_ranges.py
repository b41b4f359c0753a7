"""Whether the values of an array fit an integer type."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from packed._core import all_within

Values: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_BUFFERED = 1 << 14


def dtype_named(name: Any) -> DType:
    """The dtype that `dtype=` means. Unlike `numpy.dtype`, this takes a class of dtypes too."""
    empty: Values = np.empty(0, name)
    return empty.dtype


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@functools.cache
def limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def described(dtype: DType) -> str:
    return "{} (range {} to {})".format(dtype.name, *limits(dtype))


def vectors(dtype: DType, *arrays: Values) -> Iterable[tuple[Values, ...]]:
    """The arrays, broadcast together and cast to `dtype`, as runs that the core can read."""
    first, last = arrays[0], arrays[-1]
    if first.ndim == 1 and first.shape == last.shape and first.dtype == dtype == last.dtype:
        return (arrays,)
    runs: Iterable[Any] = np.nditer(
        arrays,
        ["external_loop", "buffered", "grow_inner", "zerosize_ok"],
        op_dtypes=[dtype] * len(arrays),
        casting="unsafe",
        buffersize=_BUFFERED,
    )
    return runs if len(arrays) > 1 else zip(runs)


def is_within(values: Values, low: int, high: int) -> bool:
    """Whether every integer or bool lies from `low` to `high`."""
    if not values.ndim:
        return low <= values.item() <= high  # type: ignore[no-any-return]
    least, most = limits(values.dtype)
    if (low <= least and most <= high) or not values.size:
        return True
    low, high = max(low, least), min(high, most)
    dtype = native(values.dtype) if is_integer(values.dtype) else np.dtype(np.uint8)
    return low <= high and all(all_within(run, low, high) for (run,) in vectors(dtype, values))


def magnitude(values: Values) -> int:
    """The greatest absolute value."""
    return max(-int(values.min()), int(values.max())) if values.size else 0


def root(number: int, degree: int) -> int:
    """The `degree`th root of `number`, rounded down and perhaps a little further."""
    found = int(number ** (1 / degree))
    while found**degree > number:
        found -= 1 + (found >> 50)
    return found


def fitting(given: object, dtype: DType) -> Values:
    """`given` as an array, which an unsafe cast to the integer type is sure to leave equal."""
    values = np.asarray(given)
    if values.dtype.kind == "f" and isinstance(given, list | tuple):
        values = np.array(given, object)  # large integers among them have been rounded
    least, most = limits(dtype)
    kind = values.dtype.kind
    if kind in "biu":
        if is_within(values, least, most):
            return values
        suspects = (values < least) | (values > most)
    elif kind == "f":
        # The upper bound is a power of two, so it is a float exactly.
        inside = (values >= np.float64(least)) & (values < np.float64(most + 1))
        suspects = ~inside | (values != np.trunc(values))
    elif kind == "O" or not values.size:
        suspects = np.ones(values.shape, bool)
    else:
        raise TypeError(f"{dtype.name} holds whole numbers, not {values.dtype}")
    for index in np.flatnonzero(suspects).tolist():
        value = values.item(index)
        place = f", at index {index}" if values.ndim == 1 else ""
        if not isinstance(value, Number | np.bool_) or value != value or _has_fraction(value):
            raise TypeError(f"{dtype.name} holds whole numbers, not {value!r:.60}{place}")
        if not least <= value <= most:  # type: ignore[operator]
            raise OverflowError(f"{described(dtype)} cannot hold {value}{place}")
    return values


def _has_fraction(number: Any) -> bool:
    return bool(abs(number) != float("inf") and int(number) != number)


def selected(values: Values, where: object) -> Values:
    """The values that a ufunc's `where=` leaves in."""
    if where is True:
        return values
    values, chosen = np.broadcast_arrays(values, np.asarray(where, bool))
    return np.asarray(values[chosen])
