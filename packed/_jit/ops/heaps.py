"""Binary heaps over any sequence, with `heapq`'s comparisons in `heapq`'s order.

Elements only ever change places, so the heap is whole whenever `<` runs or raises.
"""

from typing import Any

from packed._jit.codegen.emit import Code, Value
from packed._jit.ops import python_lists, reshaping
from packed._jit.ops.calls import call
from packed._jit.ops.steps import compiled, step
from packed._jit.types.objects import PyList
from packed._jit.types.views import Sequence


def _swap_items(items: Any, first: int, second: int) -> None:
    items[first], items[second] = items[second], items[first]


@step
def swap(code: Code, items: Value, first: Value, second: Value) -> Value:
    if isinstance(items.type, Sequence):
        return reshaping.swap(code, items, first, second)
    if isinstance(items.type, PyList):
        return python_lists.swap(code, items, first, second)
    return call(code, _swap_items, items, first, second)


@compiled
def sift_up(heap: Any, top: int, index: int) -> None:
    """Moves an element towards `top` while it is less than its parent."""
    size = len(heap)
    while index > top:
        parent = (index - 1) >> 1
        is_less = bool(heap[index] < heap[parent])
        if len(heap) != size:
            raise RuntimeError("list changed size during iteration")
        if not is_less:
            break
        swap(heap, index, parent)
        index = parent


@compiled
def sift_down(heap: Any, top: int) -> None:
    """Moves an element down to a leaf, by the lesser children, and then up to where it belongs."""
    size, index = len(heap), top
    while index < size >> 1:
        child = 2 * index + 1
        if child + 1 < size:
            child += 0 if heap[child] < heap[child + 1] else 1
            if len(heap) != size:
                raise RuntimeError("list changed size during iteration")
        swap(heap, index, child)
        index = child
    sift_up(heap, top, index)


@compiled
def make_heap(heap: Any) -> None:
    for top in range((len(heap) >> 1) - 1, -1, -1):
        sift_down(heap, top)
