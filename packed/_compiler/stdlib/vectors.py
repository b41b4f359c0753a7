"""Loops over NumPy's arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import generic
    from numpy.typing import NDArray


def fill(array: NDArray[generic], number: float) -> None:
    for index in range(len(array)):
        array[index] = number
