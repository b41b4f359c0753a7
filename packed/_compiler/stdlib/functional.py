"""Functions from `functools`, `bisect` and `itertools`, for the calls in `ops/functional.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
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


def pairwise(items: Iterable[_T]) -> Iterator[tuple[_T, _T]]:
    before: tuple[_T, ...] = ()
    for item in items:
        if before:
            yield before[0], item
        before = (item,)


def chain(first: Iterable[_T], second: Iterable[_T]) -> Iterator[_T]:
    yield from first
    yield from second


def count(number: int) -> Iterator[int]:
    while True:
        yield number
        number += 1


def product(first: Sequence[_T], second: Sequence[_T]) -> Iterator[tuple[_T, _T]]:
    for left in first:
        for right in second:
            yield left, right
