"""`enumerate`, `map`, `filter` and the lazy functions of `itertools`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import add
from typing import TypeVar

_T = TypeVar("_T")


def ending() -> type[StopIteration]:
    """Raised by a function that one of these calls, it ends the loop that takes the items.

    A rule makes this no class at all under `next`, which is to raise that very exception.
    """
    return StopIteration


def opened(items: Iterable[_T]) -> Iterator[_T]:
    """A rule makes this an iterator that a loop takes as it is."""
    return iter(items)


def numbered(items: Iterable[_T], number: int) -> Iterator[tuple[int, _T]]:
    for item in items:
        yield number, item
        number += 1


def mapped(function: Callable[[_T], object], items: Iterable[_T]) -> Iterator[object]:
    for item in items:
        try:
            result = function(item)
        except ending():
            return
        yield result


def filtered(test: Callable[[_T], object] | None, items: Iterable[_T]) -> Iterator[_T]:
    for item in items:
        try:
            passes = bool(item if test is None else test(item))
        except ending():
            return
        if passes:
            yield item


def pairwise(items: Iterable[_T]) -> Iterator[tuple[_T, _T]]:
    before: tuple[_T, ...] = ()
    for item in items:
        if before:
            yield before[0], item
        before = (item,)


def chain(first: Iterable[_T], second: Iterable[_T]) -> Iterator[_T]:
    try:
        items = opened(first)
    except ending():
        return
    for item in items:  # `yield from` would close an iterator that is left unfinished
        yield item
    try:
        items = opened(second)
    except ending():
        return
    for item in items:
        yield item


def flatten(parts: Iterable[Iterable[_T]]) -> Iterator[_T]:
    for each in parts:
        try:
            items = opened(each)
        except ending():
            return
        for item in items:  # noqa: UP028
            yield item


def count(number: int, step: int) -> Iterator[int]:
    while True:
        yield number
        number += step


def product(first: Sequence[_T], second: Sequence[_T]) -> Iterator[tuple[_T, _T]]:
    for left in first:
        for right in second:
            yield left, right


def product_of_three(
    first: Sequence[_T], second: Sequence[_T], third: Sequence[_T]
) -> Iterator[tuple[_T, _T, _T]]:
    for left, middle in product(first, second):
        for right in third:
            yield left, middle, right


def pairs(start: int, stop: int) -> Iterator[tuple[int, int]]:
    for left in range(start, stop):
        for right in range(left + 1, stop):
            yield left, right


def part(items: Iterable[_T], start: int, stop: int) -> Iterator[_T]:
    """It takes no item beyond the last that it skips or gives."""
    taken, last = 0, max(start, stop)
    if last:
        for item in items:
            taken += 1
            if taken > start:
                yield item
            if taken == last:
                return


def accumulate(items: Iterable[_T], function: Callable[[_T, _T], _T] | None) -> Iterator[_T]:
    before: tuple[_T, ...] = ()
    for item in items:
        try:
            total = (add if function is None else function)(before[0], item) if before else item
        except ending():
            return
        before = (total,)
        yield total


def take_while(test: Callable[[_T], object], items: Iterable[_T]) -> Iterator[_T]:
    for item in items:
        try:
            if not test(item):
                return
        except ending():
            return
        yield item


def drop_while(test: Callable[[_T], object], items: Iterable[_T]) -> Iterator[_T]:
    is_dropping = True
    for item in items:
        try:
            is_dropping = is_dropping and bool(test(item))
        except ending():
            return
        if not is_dropping:
            yield item


def star_map(function: Callable[..., _T], rows: Iterable[Iterable[object]]) -> Iterator[_T]:
    for row in rows:
        try:
            result = function(*(row if type(row) is tuple else tuple(row)))
        except ending():
            return
        yield result
