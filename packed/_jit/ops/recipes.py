"""Built-in functions as plain Python, which expansion.py inlines where they are called.

Inlined, a loop over `items` can become one with the generator that it is given, a lambda shares its
caller's variables, and recursion through either has a type. Nothing here runs interpreted.
"""

import sys
from collections.abc import Iterator
from typing import Any

from packed._jit.ops.heaps import make_heap, sift_down, sift_up
from packed._jit.ops.sorting import stable_order
from packed._jit.ops.steps import (
    NOTHING,
    corrected,
    is_container,
    require_count,
    require_found,
    require_iterator,
    require_list,
    rounding,
    something,
    staging_for,
)


def same(item: Any) -> Any:
    return item


def _plain_total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _compensated_total(items: Any, /, start: Any = 0) -> Any:
    lost = 0.0
    for item in items:
        lost += rounding(start, item)
        start = start + item
    return corrected(start, lost)


total = _compensated_total if sys.version_info >= (3, 12) else _plain_total


def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def least(items: Any, /, *, key: Any = same, default: Any = NOTHING) -> Any:
    best, best_key, found = default, NOTHING, False
    for item in items:
        item_key = key(item)
        if not found or item_key < something(best_key):
            best, best_key, found = item, item_key, True
    require_found(found, default, "min")
    return something(best)


def greatest(items: Any, /, *, key: Any = same, default: Any = NOTHING) -> Any:
    best, best_key, found = default, NOTHING, False
    for item in items:
        item_key = key(item)
        if not found or item_key > something(best_key):
            best, best_key, found = item, item_key, True
    require_found(found, default, "max")
    return something(best)


def listed(items: Any, /) -> Any:
    result = []
    for item in items:
        result.append(item)
    return result


def strings(items: Any, /) -> Any:
    return listed(str(item) for item in items)


def set_of(items: Any, /) -> Any:
    result = set()
    for item in items:
        result.add(item)
    return result


def in_order(items: Any, /, *, key: Any = same, reverse: Any = False) -> Any:
    values, keys, result = listed(items), [], []
    for value in values:
        keys.append(key(value))
    for index in stable_order(keys, bool(reverse)):
        result.append(values[index])
    return result


def append_each(target: Any, items: Any, /) -> None:
    for item in items:
        target.append(item)


def filled(cls: Any, items: Any, /) -> Any:
    result = cls()
    append_each(result, items)
    return result


def extend(target: Any, items: Any, /) -> None:
    staged = staging_for(target)
    append_each(staged, items)
    if is_container(target):
        target.extend(staged)


def contains(items: Any, wanted: Any, /) -> bool:
    return any(item == wanted for item in items)


def unpacked(items: Any, count: int, /) -> Any:
    result = []
    for item in items:
        result.append(item)
        if len(result) > count:
            break
    require_count(len(result), count)
    return result


def first(items: Any, /) -> Any:
    for item in items:
        return item
    raise StopIteration


def first_or(items: Any, default: Any, /) -> Any:
    for item in items:
        return item
    return default


def next_or(iterator: Any, default: Any, /) -> Any:
    require_iterator(iterator)
    return first_or(iterator, default)


def own_next(iterator: Any, /) -> Any:
    return iterator.__next__()


def yield_from(items: Any, /) -> Iterator[Any]:
    for item in items:  # noqa: UP028
        yield item


def numbered(items: Any, start: int = 0) -> Iterator[Any]:
    for item in items:
        yield start, item
        start += 1


def paired(firsts: Any, seconds: Any, /) -> Iterator[Any]:
    remaining = iter(seconds)
    for item in firsts:
        other, found = NOTHING, False
        for other in remaining:  # noqa: B007
            found = True
            break
        if not found:
            return
        yield item, something(other)


def mapped(function: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        yield function(item)


def filtered(test: Any = same, items: Any = (), /) -> Iterator[Any]:
    for item in items:
        if test(item):
            yield item


def backwards(items: Any, /) -> Iterator[Any]:
    index = len(items) - 1
    while 0 <= index < len(items):
        yield items[index]
        index -= 1


def reversed_range(numbers: range, /) -> range:
    last = numbers.start + (len(numbers) - 1) * numbers.step
    return range(last, numbers.start - numbers.step, -numbers.step)


def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    require_list(heap)
    sift_up(heap, 0, len(heap) - 1)


def heappop(heap: Any, /) -> Any:
    if len(heap) == 0:
        raise IndexError("index out of range")
    last = heap.pop()
    return heapreplace(heap, last) if len(heap) else last


def heapreplace(heap: Any, item: Any, /) -> Any:
    require_list(heap)
    top = heap[0]
    heap[0] = item
    sift_down(heap, 0)
    return top


def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if len(heap) and heap[0] < item else item


def smallest(n: int, iterable: Any, key: Any = same) -> Any:
    return in_order(iterable, key=key)[: n if n > 0 else 0]


def largest(n: int, iterable: Any, key: Any = same) -> Any:
    return in_order(iterable, key=key, reverse=True)[: n if n > 0 else 0]


def heapify(heap: Any, /) -> None:
    require_list(heap)
    make_heap(heap)
