"""Heaps of tuples are ordered as `heapq` orders them, and a reused tuple is as good as new."""

import gc
import heapq
import math
import random
import sys
import weakref

import pytest

import packed
from compiling import agree, outcome

pytestmark = pytest.mark.compiled


@packed.jit
def churn(heap, items):
    heapq.heapify(heap)
    taken = []
    for item in items:
        heapq.heappush(heap, item)
        taken.append(heapq.heappushpop(heap, item))
        taken.append(heapq.heapreplace(heap, item))
    while heap:
        taken.append(heapq.heappop(heap))
    return taken


NUMBERS = [0, 1, -1, 2**30, -(2**40), 2**70, 1.0, -0.0, 0.5, True, math.nan, float("nan")]
WORDS = ["", "a", "ab", "é", "\U0001f600"]
MAKERS = {
    "numbers": lambda draw: tuple(draw.choices(NUMBERS, k=2)),
    "lengths": lambda draw: tuple(draw.choices(NUMBERS, k=draw.randrange(4))),
    "words": lambda draw: (draw.choice(WORDS), draw.choice(WORDS)),
    "nested": lambda draw: (draw.randrange(2), (draw.choice(NUMBERS), ((((draw.random(),),),),))),
    "unordered": lambda draw: (draw.randrange(30), draw.choice([None, 1j, "a"])),
}


def counts_of(items):
    """The empty tuple is left out, as the whole process shares it."""
    return [sys.getrefcount(item) for item in items if item != ()]


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_same_objects_come_in_the_same_order(make):
    churn([(1, 2)], [(3, 4)])
    for seed in range(20):
        draw = random.Random(seed)
        start, items = ([make(draw) for _ in range(12)] for _ in range(2))
        counts = counts_of(items)
        results = []
        for function in churn, churn.py_func:
            heap = start.copy()
            taken = outcome(function, heap, items)
            results.append((taken is TypeError or list(map(id, taken)), list(map(id, heap))))
        assert results[0] == results[1]
        del heap, taken
        assert counts_of(items) == counts


def test_a_comparison_that_empties_the_heap_raises():
    class Clearing:
        def __eq__(self, other):
            heap.clear()
            return False

        def __gt__(self, other):
            return True

        __lt__ = __gt__

    push = packed.jit(lambda heap, item: heapq.heappush(heap, (1, item[0])))
    push([(1, 2)], [3])
    heap = [(1, 2)] * 5
    with pytest.raises(RuntimeError, match="changed size"):
        push(heap, [Clearing()])


def test_dropped_keys_leave_nothing_behind_in_later_tuples():
    def look_up(cells, others):
        found = {}
        for x in range(20):
            for y in others:
                if (x, y) in cells:
                    found[y, x] = hash((x, y))
        return found

    agree(look_up, {(x, y) for x in range(0, 20, 3) for y in (1, 1000)}, [1, 2, 1000])


def test_a_reused_tuple_can_be_collected_in_a_cycle():
    class Node:
        pass

    @packed.jit
    def tie(node, seen):
        if (1, len(seen)) not in seen:
            node.loop = node, len(seen)

    node = Node()
    alive = weakref.ref(node)
    tie(node, {0})
    del node
    gc.collect()
    assert alive() is None
