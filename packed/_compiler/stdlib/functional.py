"""Functions from `functools` and `bisect`, for the calls in `ops/functional.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def reduce(function: Callable[[_T, _T], _T], items: Iterable[_T], result: _T) -> _T:
    for item in items:
        result = function(result, item)
    return result


def bisect_left(items: Sequence[float], wanted: float) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if items[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


def bisect_right(items: Sequence[float], wanted: float) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if wanted < items[middle]:
            high = middle
        else:
            low = middle + 1
    return low
