"""Methods of `list` that loop. As in C, they ignore what a subclass has overridden."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from packed._compiler.stdlib.iterables import error_from

_T = TypeVar("_T")


def first_few(found: list[_T], items: Iterable[_T], count: int) -> list[_T]:
    for item in items:
        found.append(item)
        if len(found) == count:
            break
    return found


def swap(items: list[_T], first: int, second: int) -> None:
    items[first], items[second] = items[second], items[first]


def _find(items: list[_T], wanted: _T) -> int:
    for position, item in enumerate(items):
        if wanted in (item,):
            return position
    return -1


def index(items: list[_T], wanted: _T) -> int:
    position = _find(items, wanted)
    if position < 0:
        raise error_from(list.index, [], wanted)
    return position


def remove(items: list[_T], wanted: _T) -> None:
    position = _find(items, wanted)
    if position < 0:
        raise error_from(list.remove, [], wanted)
    if position < len(items):
        list.pop(items, position)


def count(items: list[_T], wanted: _T) -> int:
    found = 0
    for item in items:
        found += wanted in (item,)
    return found


def sort(items: list[_T], key: Callable[[_T], object], reverse: bool) -> None:
    """As in CPython, the list is empty meanwhile."""
    held = list(items)
    list.clear(items)
    try:
        sort_unshared(held, key, reverse)
        if items:
            raise ValueError("list modified during sort")
    finally:
        items[:] = held


def sort_unshared(items: list[_T], key: Callable[[_T], object], reverse: bool) -> None:
    sort_by(items, [key(item) for item in items], reverse)


def sort_by(items: list[_T], keys: list[object], reverse: bool) -> None:
    """Left to CPython, whose sort asks for each item's key once and in order."""
    list.sort(items, key=partial(next, iter(keys)), reverse=reverse)
