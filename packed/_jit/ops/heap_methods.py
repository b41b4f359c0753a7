"""A container's `heappush`, `heappop` and `heapify`.

As in csrc/python/heaps.c, a push or a pop makes all its comparisons before it moves anything.
"""

from typing import Any

from packed._core import StaleViewError
from packed._jit.codegen.emit import Code, Value
from packed._jit.ops import reshaping
from packed._jit.ops.attributes import CONTAINER_METHODS
from packed._jit.ops.heaps import make_heap
from packed._jit.ops.selection import stamp_of
from packed._jit.ops.steps import compiled, run
from packed._jit.ops.writes import staged
from packed._jit.types.views import read


@compiled
def _is_less(heap: Any, first: Any, second: Any) -> bool:
    stamp, size = stamp_of(heap), len(heap)
    is_less = bool(first < second)
    if stamp_of(heap) != stamp or len(heap) != size:
        raise StaleViewError("the container changed while its elements were being compared")
    return is_less


@compiled
def _push(heap: Any, row: Any) -> None:
    place = index = len(heap)
    while place > 0 and _is_less(heap, row, heap[(place - 1) >> 1]):
        place = (place - 1) >> 1
    heap.append(row)
    while index > place:
        heap.swap(index, (index - 1) >> 1)
        index = (index - 1) >> 1


@compiled
def _move_least_to_end(heap: Any) -> None:
    last, place = len(heap) - 1, 0
    if last < 0:
        raise IndexError("the heap is empty")
    while place < last >> 1:
        place = 2 * place + 1
        if place + 1 < last:
            place += 0 if _is_less(heap, heap[place], heap[place + 1]) else 1
    while place > 0 and _is_less(heap, heap[last], heap[place]):
        place = (place - 1) >> 1
    while place >= 0:  # each on the way up takes what was below it
        heap.swap(place, last)
        place = (place - 1) >> 1


def heappush(code: Code, this: Value, row: Value, /) -> Value:
    item = this.type.item
    return run(code, _push, this, read(code, item, staged(code, item, row, as_rows=True)))


def heappop(code: Code, this: Value, /) -> Value:
    if reshaping.can_change(code, this):
        reshaping.Vector(code, this).permit(changes_length=True)
        run(code, _move_least_to_end, this)
    return reshaping.pop(code, this)


def heapify(code: Code, this: Value, /) -> Value:
    return run(code, make_heap, this)


CONTAINER_METHODS.update(heappush=heappush, heappop=heappop, heapify=heapify)
