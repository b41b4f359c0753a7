"""`heapq`. It makes the same comparisons, and leaves the same list even when one of them raises."""

from __future__ import annotations

from packed._compiler.stdlib.list_methods import swap


def _is_less(heap: list[float], first: int, second: int, length: int) -> bool:
    is_less = bool(heap[first] < heap[second])
    if len(heap) != length:
        raise RuntimeError("list changed size during iteration")
    return is_less


def rise(heap: list[float], top: int, position: int) -> None:
    length = len(heap)
    while position > top:
        parent = (position - 1) >> 1
        if not _is_less(heap, position, parent, length):
            break
        swap(heap, parent, position)
        position = parent


def sink(heap: list[float], top: int) -> None:
    """Takes the item all the way down, by the lesser children, and lets it rise from there."""
    length, position = len(heap), top
    while position < length >> 1:
        child = 2 * position + 1
        if child + 1 < length:
            child += not _is_less(heap, child, child + 1, length)
        swap(heap, position, child)
        position = child
    rise(heap, top, position)


def heappush(heap: list[float], item: float) -> None:
    list.append(heap, item)
    rise(heap, 0, len(heap) - 1)


def heappop(heap: list[float]) -> float:
    if not heap:
        raise IndexError("index out of range")
    swap(heap, 0, len(heap) - 1)
    least = list.pop(heap)
    if heap:
        sink(heap, 0)
    return least


def heapreplace(heap: list[float], item: float) -> float:
    if not heap:
        raise IndexError("index out of range")
    least, heap[0] = heap[0], item
    sink(heap, 0)
    return least


def heappushpop(heap: list[float], item: float) -> float:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[float]) -> None:
    for top in reversed(range(len(heap) >> 1)):
        sink(heap, top)
