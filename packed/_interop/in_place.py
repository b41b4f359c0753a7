"""Warns when `a["x"] += n` wraps.

That statement hands NumPy the column itself, so nothing would be left to check by the time that
the result is assigned. Only there is the column an array that watches its own arithmetic.
"""

from __future__ import annotations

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


def watched(
    column: NDArray[Any], container: Any, path: str, reader: FrameType | None
) -> NDArray[Any]:
    if reader is None or column.dtype.kind not in "iu" or not column.flags.writeable:
        return column
    if not reader.f_code.co_code.endswith(_DUPLICATION, 0, reader.f_lasti):
        return column
    watcher = column.view(_Watcher)
    watcher.label = f"{container._info.name}.{path}"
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
    limits = np.iinfo(column.dtype)
    with np.errstate(all="ignore"):
        ends = [np.array([each.min(), each.max()], float) for each in (column, operand)]
        corners = estimate(ends[0][:, None], ends[1])
        # Floats are exact below 2**53, and a power's extremes need not lie at the corners.
        least, most = max(limits.min, -(2**53)), min(limits.max, 2**53)
        if exact is not np.power and least <= corners.min() and corners.max() <= most:
            return False
        # A result that wraps is off by the whole range, which no rounding can explain.
        result = exact(column, operand.astype(column.dtype))
        error = np.abs(estimate(column.astype(float), operand.astype(float)) - result)
        return bool((error >= 2.0 ** (limits.bits - 1)).any())


class _Watcher(np.ndarray[Any, Any]):
    label: str

    __iadd__ = _watching(np.add, np.add)
    __isub__ = _watching(np.subtract, np.subtract)
    __imul__ = _watching(np.multiply, np.multiply)
    __ipow__ = _watching(np.power, np.power)
    __ilshift__ = _watching(np.left_shift, _shift)
