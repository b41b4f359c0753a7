"""Searching, sorting and selecting the elements of containers in compiled code."""

import math
import random
import sys
from operator import attrgetter
from typing import Annotated

import numpy as np
import pytest

import packed
from compiling import agree, both_families
from packed import Array, Length, PackedObject, StaleViewError, f64, i32

pytestmark = pytest.mark.compiled


class Item(PackedObject):
    weight: f64
    count: i32
    rank: i32 | None = None

    def __lt__(self, other):
        return self.count < other.count


class Tagged(PackedObject):
    count: i32
    tag: object
    parts: Array[i32]


class Hand(PackedObject):
    cards: Annotated[Array[i32], Length(4)]
    spare: Array[i32]


def some_items(family, count=40):
    pick = random.Random(count).randrange
    return family[Item]((pick(4) / 2, pick(5), pick(4) or None) for _ in range(count))


def is_odd(item):
    return item.count % 2


@both_families
def test_index_count_and_remove(family):
    def work(items, wanted, start):
        found = items.count(wanted), items.index(wanted), items.index(wanted, start, -1)
        items.remove(wanted)
        return found

    compiled, items = packed.jit(work), family[Item]([(1, 1), (2, 2), (1, 1), (2, 2), (3, 3)])
    assert agree(compiled, items, Item(2, 2), -3) == (2, 1, 3)
    assert agree(compiled, items, Item(3, 3), 0) is ValueError
    assert agree(compiled, items, Item(9, 9), 0) is ValueError


@both_families
def test_every_way_to_sort(family):
    def work(items, middle, reverse):
        copies = items.copy(), items.copy(), items.copy(), items.copy(), items.copy()
        copies[0].sort(key=lambda item: abs(item.count - middle), reverse=reverse)
        copies[1].sort(by=["rank", "weight"], reverse=reverse)
        copies[2].sort(reverse=reverse)
        copies[3].sort(key=attrgetter("weight", "count"))
        copies[4].sort(key=is_odd)
        items.sort("count")
        return copies

    compiled = packed.jit(work)
    for count, reverse in (0, False), (1, True), (40, False), (40, True):
        agree(compiled, some_items(family, count), 2, reverse)


def test_nan_goes_last_as_in_the_interpreter():
    compiled = packed.jit(lambda values, reverse: values.sort(reverse=reverse))
    for reverse, expected in (False, [1, 2]), (True, [2, 1]):
        values = Array[f64]([2, math.nan, 1])
        compiled(values, reverse)
        assert values[:2] == expected and math.isnan(values[2])


@pytest.mark.parametrize("reverse", [False, True])
def test_numbers_of_any_count_sort_as_in_the_interpreter(reverse):
    compiled, dice = packed.jit(lambda values: values.sort(reverse=reverse)), random.Random(3)
    for count in (*range(6), *range(6), 32, 33):
        ours = Array[f64](dice.choices([0.0, -0.0, 1, -2, math.nan], k=count))
        theirs = ours.copy()
        compiled(ours), theirs.sort(reverse=reverse)
        assert (bytes(ours), ours._stamp()) == (bytes(theirs), theirs._stamp())


def test_fields_that_are_arrays_are_sorted_and_searched():
    def work(hand):
        hand.cards.sort()
        hand.spare.sort(key=lambda card: -card)
        hand.spare.remove(5)
        hand.spare.keep(lambda card: card not in hand.cards)
        return hand.cards.index(3), hand.spare.count(7)

    assert agree(work, Hand([3, 1, 4, 2], [5, 7, 1, 7, 9])) == (2, 2)


def test_a_list_of_numbers_is_sorted_by_a_closure():
    def work(items):
        order = list(range(len(items)))
        order.sort(key=lambda at: (items[at].count, -items[at].weight), reverse=True)
        return order

    agree(work, some_items(Array))


@both_families
def test_keep_filter_and_take(family):
    def work(items, limit, mask, indices):
        chosen = (
            items.filter(lambda item: item.count > limit),
            items.filter(mask),
            items[::-1].filter(is_odd),
            items.take(indices),
            items.take(at for at in range(limit)),
        )
        items.keep(item.weight > 0 for item in items)
        items.keep(lambda item: item.count != limit)
        return chosen

    compiled, items = packed.jit(work), some_items(family, 6)
    mask, indices = Array[bool]([1, 0, 0, 1, 1, 0]), Array[i32]([5, -6, 5])
    assert len(agree(compiled, items, 2, mask, indices)[1]) == 3
    assert agree(compiled, items, 2, mask[:2].copy(), indices) is ValueError
    assert agree(compiled, items, 7, mask, indices) is IndexError


def test_keep_releases_what_it_removes():
    tag = object()
    records = Array[Tagged]((n, tag, range(n)) for n in range(10))
    before = sys.getrefcount(tag)

    @packed.jit
    def work(records, mask):
        records.keep(mask)
        records.sort(by="count", reverse=True)

    work(records, np.arange(10) % 3 == 0)
    assert [list(record.parts) for record in records] == [[*range(n)] for n in (9, 6, 3, 0)]
    assert sys.getrefcount(tag) == before - 6


def test_a_key_or_test_that_resizes_the_container_is_caught():
    def grow(items):
        items.append(Item(0.0, 0))
        return 1

    def work(items, sorts):
        if sorts:
            items.sort(key=lambda item: grow(items))
        else:
            items.keep(lambda item: grow(items))

    compiled = packed.jit(work)
    for sorts in (False, True):
        with pytest.raises(StaleViewError, match="changed while it was being read"):
            compiled(some_items(Array), sorts)


def test_views_go_stale_and_slices_refuse():
    def work(items):
        first = items[0]
        items.sort(by="count", reverse=True)
        return first.count

    assert agree(work, Array[Item]([(0, 1), (0, 2)])) is StaleViewError
    assert agree(lambda items: items[1:].sort(), some_items(Array)) is packed.AssignmentError


def test_a_lambda_is_passed_to_a_helper():
    def apply(items, function):
        for item in items:
            item.weight = function(item.count)

    def work(items, scale):
        apply(items, lambda count: count * scale + len(items))
        return items[0].weight

    assert agree(work, Array[Item]([(0, 3)]), 0.5) == 2.5


def test_sorting_by_an_unknown_field_raises():
    with pytest.raises(KeyError, match="size"):
        packed.jit(lambda items: items.sort(by="size"))(some_items(Array))
