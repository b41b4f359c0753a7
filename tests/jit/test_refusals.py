"""All that a function cannot compile comes in one message, each item with advice of its own."""

import heapq
import itertools
import re
import time
from collections import deque

import pytest

from compiling import refusal
from packed import Array, PackedObject, f64, i32

pytestmark = pytest.mark.compiled

RATES = {"a": 1}


class Item(PackedObject):
    weight: f64
    count: i32

    def __lt__(self, other):
        return self.count < other.count

    def misspell(self):
        import math

        return math.sqrt(self.wieght)


def count_calls():
    global CALLS
    CALLS = 1


def many_faults(items):
    items[0].misspell()
    count_calls()
    queue = deque()
    for _ in itertools.product(range(2), range(2)):
        time.time()
    _first, *_rest = 1, 2, 3
    items[0].count = 0.5
    heapq.heapify(items)
    print(items[0])
    return queue, RATES["a"], "{}".format(1), {item for item in items}  # noqa: C416, UP032


def items_of(message):
    heading, *items = re.split(r"\n\d+\. ", message)
    assert heading == f"{len(items)} things cannot be compiled:"
    return items


def test_every_fault_is_reported_once_in_order_with_its_own_advice():
    expected = [
        ("move it to the top of the module", "import math"),
        ("Item has no attribute 'wieght'", "items[0].misspell()"),
        ("cannot assign a global", "count_calls()"),
        ("use a list, with an index for its front", "deque()"),
        ("itertools.product() cannot be compiled: write the loops out", "range(2)"),
        ("read the clock in Python", "time.time()"),
        ("use indexing and slices", "*_rest"),
        ("Item.count is i32", "= 0.5"),
        ("heapq takes a list", "heapify(items)"),
        ("pass its fields", "print(items[0])"),
    ]
    items = items_of(refusal(many_faults, Array[Item].zeros(1)))
    for item, (advice, line) in zip(items, expected, strict=False):
        assert advice in item and line in item
    last_line = items[len(expected) :]
    assert len(last_line) == 3
    for advice in ("global RATES, a dict", "use an f-string", "a set cannot hold Item"):
        assert sum(advice in item for item in last_line) == 1


def test_stores_that_fail_after_inference_come_together():
    def work(item):
        item.count = 0.5
        item.weight = "heavy"

    first, second = items_of(refusal(work, Item()))
    assert "Item.count" in first and "Item.weight" in second


def test_a_fault_is_not_repeated_for_what_follows_from_it():
    def work(items):
        heaviest = max(item.wieght for item in items)
        return [heaviest + item.weight for item in items]

    assert len(refusal(work, Array[Item]()).splitlines()) == 2


def test_a_closure_cannot_leave_its_function():
    def same(function):
        return function

    assert "cannot be returned" in refusal(lambda n: same(lambda: n)(), 1)


def test_a_set_of_records_is_refused_with_advice():
    assert "a set cannot hold Item" in refusal(lambda item: len({item}), Item())


def test_so_is_one_that_is_searched():
    assert "a set cannot hold Item" in refusal(lambda item: item in {item, item}, Item())
