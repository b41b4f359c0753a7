"""Warns when `a["x"] += n` wraps.

That statement hands NumPy the column itself, so nothing would be left to check by the time that
the result is assigned. Only there is the column an array that watches its own arithmetic.
"""

from __future__ import annotations

import functools
import opcode
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packed._core import PackedWarning

# An augmented assignment duplicates the container and the key just before it reads the item.
_DUPLICATION = bytes([opcode.opmap["COPY"], 2] * 2)


def watched(column: NDArray[Any], label: str, reader: FrameType | None) -> NDArray[Any]:
    if reader is None or column.dtype.kind not in "iu" or not column.flags.writeable:
        return column
    if not reader.f_code.co_code.endswith(_DUPLICATION, 0, reader.f_lasti):
        return column
    watcher = column.view(_Watcher)
    watcher.label = label
    return watcher


def _shift(value: Any, places: Any) -> Any:
    return value * 2.0**places


def _watching(exact: np.ufunc, estimate: Callable[[Any, Any], Any]) -> Any:
    def update(watcher: _Watcher, operand: Any) -> Any:
        column = watcher.view(np.ndarray)
        wraps = _wraps(column, np.asarray(operand), estimate, exact)
        if wraps:
            warnings.warn(
                f"{watcher.label} is {column.dtype.name}, and this wraps as NumPy does: compute "
                "in a wider type and assign that, which is checked",
                PackedWarning,
                stacklevel=2,
            )
        return exact(column, operand, out=column)

    return update


def _wraps(column: Any, operand: Any, estimate: Callable[[Any, Any], Any], exact: np.ufunc) -> bool:
    if operand.dtype.kind not in "biu" or not column.size or not operand.size:
        return False  # NumPy refuses it, or has nothing to do
    least, most = _limits(column.dtype)
    if _surely_fits(column, operand, exact, least, most):
        return False
    with np.errstate(all="ignore"):
        # A result that wraps is off by the whole range, which no rounding can explain.
        result = exact(column, operand.astype(column.dtype))
        error = np.abs(estimate(column.astype(float), operand.astype(float)) - result)
        return bool((error >= (most - least) / 2).any())


@functools.cache
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _surely_fits(column: Any, operand: Any, exact: np.ufunc, least: int, most: int) -> bool:
    """By the extremes alone, of which a sum needs only those that it moves outwards."""
    low, high = map(int, (operand.min(), operand.max()) if operand.ndim else (operand, operand))
    if exact is np.subtract:
        low, high = -high, -low
    elif exact is np.left_shift and low >= 0 and high < 64:
        low, high = 1 << low, 1 << high
    elif exact not in (np.add, np.multiply):
        return False
    if exact in (np.add, np.subtract):
        fits_above = high <= 0 or int(column.max()) + high <= most
        return fits_above and (low >= 0 or int(column.min()) + low >= least)
    ends = int(column.min()), int(column.max())
    return all(least <= end * factor <= most for end in ends for factor in (low, high))


class _Watcher(np.ndarray[Any, Any]):
    label: str

    __iadd__ = _watching(np.add, np.add)
    __isub__ = _watching(np.subtract, np.subtract)
    __imul__ = _watching(np.multiply, np.multiply)
    __ipow__ = _watching(np.power, np.power)
    __ilshift__ = _watching(np.left_shift, _shift)
