"""The methods of containers that loop. `ops/containers` says when each stands in for the original.

Those of heaps make the core's comparisons in the core's order, and move nothing until the last.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NoReturn, TypeVar

from packed._compiler.stdlib.slices import indices
from packed._containers import ordering
from packed._containers.sequences import Array
from packed._core import Container, StaleViewError, same

if TYPE_CHECKING:
    from packed._core import Map

_T = TypeVar("_T")
_V = TypeVar("_V")
Stamp = tuple[int, int]
Columns = tuple["Array[float]", ...]


def put_each(target: Map[_T, _V], pairs: Iterable[tuple[_T, _V]]) -> None:
    for key, value in pairs:
        target._put(key, value)


def matches(item: object, wanted: object) -> bool:
    """A container finds its own record even if that equals nothing, as one with a NaN does."""
    return same(item, wanted) or bool(item == wanted)


def _find(items: Container[_T], wanted: _T, at: int, stop: int) -> int:
    while 0 <= at < stop and at < len(items):
        if matches(items[at], wanted):
            return at
        at += 1
    return -1


def contains(items: Container[_T], wanted: _T) -> bool:
    return _find(items, wanted, 0, sys.maxsize) >= 0


def count(items: Container[_T], wanted: _T) -> int:
    found = at = 0
    while at < len(items):
        found += matches(items[at], wanted)
        at += 1
    return found


def index(items: Container[_T], wanted: _T, start: int = 0, stop: int = sys.maxsize) -> int:
    start, stop = indices(start, stop, 1, len(items))
    found = _find(items, wanted, start, stop)
    if found < 0:
        raise ValueError(f"{wanted!r} is not in this {type(items).__name__}")
    return found


def remove(items: Container[_T], wanted: _T) -> None:
    epoch = items._stamp()[0]
    found = index(items, wanted)
    if items._stamp()[0] != epoch:
        _changed(items, "it was being searched")
    del items[found]


def _changed(items: Container[_T], during: str) -> NoReturn:
    raise StaleViewError(f"{type(items).__name__} changed while {during}")


def _visit(items: Container[_T], step: Callable[[int, _T], None], is_fixed: bool) -> None:
    """Takes a step for each element, none of which may change the container."""
    stamp, before = items._stamp(), ordering.snapshot(items) if is_fixed else None
    for at, item in zip(range(stamp[1]), items):  # noqa: B905
        step(at, item)
    if is_fixed or items._stamp() != stamp:
        ordering.check_unchanged(items, stamp, before)


def mask_of(items: Container[_T], test: Callable[[_T], object], is_fixed: bool) -> Array[bool]:
    mask = Array[bool].zeros(len(items))

    def note(at: int, item: _T) -> None:
        mask[at] = bool(test(item))

    _visit(items, note, is_fixed)
    return mask


def columns_for(items: Container[_T], key: Callable[[_T], object]) -> Columns | None:
    """Room for the keys, if they are sure to be numbers or tuples of numbers."""
    return None


def put_in_columns(columns: Columns, at: int, key: object) -> None:
    """Exists only as a fast form."""
    raise NotImplementedError


def order_by_key(
    items: Container[_T], key: Callable[[_T], object], reverse: bool, is_fixed: bool
) -> bytearray:
    order, columns = items._identity(), columns_for(items, key)
    if columns is None:
        keys: list[object] = []
        _visit(items, lambda at, item: keys.append(key(item)), is_fixed)
        ordering.refine(order, keys, reverse)
    else:
        _visit(items, lambda at, item: put_in_columns(columns, at, key(item)), is_fixed)
        ordering.refine_by_columns(order, columns, reverse)
    return order


def sort_few(numbers: Container[float], reverse: bool) -> None:
    """An insertion sort, in the core's order: NaN goes last either way."""
    permit(numbers, False, False)
    floor = len(numbers)
    for start in range(1, len(numbers)):
        at, number = start, numbers[start]
        while at > 0 and number == number:
            other = numbers[at - 1]
            if other >= number if reverse else other <= number:
                break
            numbers[at] = other
            at -= 1
        if at < start:
            numbers[at], floor = number, min(floor, at)
    if floor < len(numbers):
        disturb(numbers, floor)


def _is_less(items: Container[float], first: int, second: int, stamp: Stamp) -> bool:
    is_less = bool(items[first] < items[second])
    if items._stamp() != stamp:
        _changed(items, "its elements were being compared")
    return is_less


def order_by_comparing(items: Container[float], reverse: bool) -> Array[int]:
    """A stable merge sort, from runs of one upwards."""
    stamp, length, width = items._stamp(), len(items), 1
    order, merged = Array[int](range(length)), Array[int].zeros(length)
    while width < length:
        for start in range(0, length, 2 * width):
            middle, stop = min(start + width, length), min(start + 2 * width, length)
            left, right = start, middle
            for to in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    first, second = order[left], order[right]
                    takes_right = _is_less(
                        items, first if reverse else second, second if reverse else first, stamp
                    )
                merged[to] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, merged, width = merged, order, 2 * width
    return order


# These three are parts of `swap`, and exist only as fast forms.
def permit(items: Container[_T], grows: bool, changes_length: bool) -> None:
    """Raises unless the container may change in this way."""
    raise NotImplementedError


def exchange(items: Container[_T], first: int, second: int) -> None:
    raise NotImplementedError


def disturb(items: Container[_T], floor: int) -> None:
    """Makes the views from `floor` on stale."""
    raise NotImplementedError


def heappush(heap: Container[float], row: float) -> None:
    permit(heap, True, True)
    Container.append(heap, row)
    stamp = heap._stamp()
    last = place = len(heap) - 1
    try:
        while place > 0 and _is_less(heap, last, (place - 1) >> 1, stamp):
            place = (place - 1) >> 1
        permit(heap, False, True)
    except BaseException:
        if heap._stamp() == stamp:
            del heap[-1]
        raise
    if place < last:
        while last > place:
            exchange(heap, last, (last - 1) >> 1)
            last = (last - 1) >> 1
        disturb(heap, place)


def _sunk(
    heap: Container[float], order: Array[int] | None, top: int, end: int, sinking: int
) -> int:
    """The place under `top` for the element numbered `sinking`. `order` maps places to elements."""
    stamp, place = heap._stamp(), top
    while place < end >> 1:
        place = 2 * place + 1
        if place + 1 < end:
            place += not _is_less(heap, _at(order, place), _at(order, place + 1), stamp)
    while place > top and _is_less(heap, sinking, _at(order, place), stamp):
        place = (place - 1) >> 1
    return place


def _at(order: Array[int] | None, place: int) -> int:
    return place if order is None else order[place]


def heappop(heap: Container[float]) -> float:
    permit(heap, False, True)
    last = len(heap) - 1
    if last < 0:
        raise IndexError(f"{type(heap).__name__} is empty")
    place = _sunk(heap, None, 0, last, last)
    least = Container.load(heap, 0)
    permit(heap, False, True)
    while place >= 0:  # each on the path moves up, and the least ends last
        exchange(heap, last, place)
        place = (place - 1) >> 1
    disturb(heap, 0)
    del heap[-1]
    return least


def heapify(heap: Container[float]) -> None:
    permit(heap, False, False)
    stamp, order = heap._stamp(), Array[int](range(len(heap)))
    for top in reversed(range(len(order) >> 1)):
        moving = order[top]
        place = _sunk(heap, order, top, len(order), moving)
        while place >= top:
            moving, order[place] = order[place], moving
            place = (place - 1) >> 1
    heap._permute(order, stamp)
