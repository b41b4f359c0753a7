"""Fails each allocation of an operation in turn: MemoryError, nothing changed, nothing leaked."""

import copy

import numpy as np
import pytest

import packed
from packed import Array, HashMap, Pile, Pool, i64
from tests.safety.failing import attempt, sweep
from tests.safety.intricate import (
    Item,
    Ordinary,
    Point,
    Ring,
    item,
    items,
    leaked_by,
    reference_counts,
)

NOTE = object()
LARGE = item(2, NOTE)
# Kept alive: Python 3.13 itself leaks when it frees such an object with no memory to spare.
ORDINARY = Ordinary(7, NOTE)
DATA = {"x": 3, "bits": 1, "origin": (1, 2), "pair": [(1, 2)] * 2, "day": LARGE.day, "state": "old"}
ROWS = [LARGE, DATA, {**DATA, "rings": [(1, NOTE, [(1, 2)] * 9, "a label that moves out")]}] * 3
OTHERS = items(Array, note=object())  # only Python can compare these notes with ours
POINTS = [(7, 7)] * 40
MASK = bytes([0, 1, 0, 0, 1])
INDICES = np.array([4, 2, 2])

X = Array[Item]._element.fields[0]


def sort_by_x(container):
    """Just the core's steps: Python 3.11 itself leaks when it cannot start some functions."""
    order = container._identity()
    container._order_by(order, X.offset, X, True)
    container._permute(order, container._stamp())


OPERATIONS = {
    "append": lambda a: a.append(LARGE),
    "append own": lambda a: a.append(a[2]),
    "emplace": lambda a: a.emplace(1, note=NOTE, rings=LARGE.rings),
    "insert": lambda a: a.insert(1, LARGE),
    "extend": lambda a: a.extend(ROWS),
    "extend by iterator": lambda a: a.extend(iter(ROWS)),
    "extend by itself": lambda a: a.extend(a),
    "reserve": lambda a: a.reserve(5000),
    "resize up": lambda a: a.resize(7),
    "resize far up": lambda a: a.resize(40),
    "resize down": lambda a: a.resize(1),
    "compact": lambda a: a.compact(),
    "pop": lambda a: a.pop(2),
    "delete": lambda a: a.__delitem__(slice(0, None, 2)),
    "clear": lambda a: a.clear(),
    "keep": lambda a: a._keep(MASK, a._stamp()),
    "sort": sort_by_x,
    "store": lambda a: a.store(0, LARGE),
    "copy_from longer": lambda a: a.copy_from(ROWS),
    "copy_from shorter": lambda a: a.copy_from(a[4:]),
    "record copy_from": lambda a: a[1].copy_from(LARGE),
    "store a list": lambda a: packed.store(a[1], "rings", LARGE.rings),
    "list append": lambda a: a[0].rings.append(LARGE.rings[2]),
    "inner list extend": lambda a: a[2].rings[1].points.extend(POINTS),
    "assign text": lambda a: setattr(a[2], "title", LARGE.title),
    "load": lambda a: a.load(2),
    "copy a view": lambda a: copy.copy(a[2]),
    "convert": lambda a: (Array[Item](a), Pile[Item](a)),
    "take": lambda a: a._take(type(a), INDICES),
    "filter": lambda a: a._filter(type(a), MASK, a._stamp()),
    "compare": lambda a: (a._equals(a), a._equals(OTHERS), a._count(OTHERS[1])),
    "unpack": lambda a: (packed.asdict(a[2]), packed.astuple(a[2])),
    "replace": lambda a: packed.replace(a[2], title=LARGE.title, rings=LARGE.rings),
    "walk": lambda a: [a[::2][1].shape.corner, a.cursor().pair[1], *a[2].rings],
    "construct": lambda a: Ring(1, NOTE, POINTS),
}


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_each_failure_is_clean(operation, family, no_collection):
    original = items(family, note=NOTE)

    def make():
        return family[Item](original)

    before = reference_counts(NOTE)
    assert sweep(operation, make) > 0
    assert reference_counts(NOTE) == before
    assert leaked_by(lambda: sweep(operation, make)) <= 0


@pytest.mark.parametrize(
    "operation",
    [lambda a: a.append(ORDINARY), lambda a: a.pop(0), lambda a: a.extend(a)],
    ids=["append", "pop", "extend"],
)
def test_piles_of_ordinary_classes(operation, no_collection):
    before = reference_counts(NOTE)
    assert sweep(operation, lambda: Pile[Ordinary]([Ordinary(1000, NOTE)] * 3)) > 0
    assert reference_counts(NOTE) == before


@pytest.mark.parametrize("family", [Array, Pile])
def test_sorting_ordered_records(family, no_collection):
    cls = packed.record_class("Ranked", {"rank": int, "name": packed.text}, order=True)
    original = family[cls]([(n % 2, f"a name that moves out {n % 7}") for n in range(200)])

    def sort(container):
        container._permute(container._order_records(False), container._stamp())

    assert sweep(sort, original.copy) > 0
    assert leaked_by(lambda: sweep(sort, original.copy)) <= 0


@pytest.mark.parametrize("family", [Array, Pile])
def test_filling_lists_from_a_column(family, no_collection):
    lengths = np.array([3, 0, 200, 2, *[30] * 40])
    points = Array[Point]((n % 100, 1) for n in range(lengths.sum()))
    offset = next(field.offset for field in Array[Ring]._element.fields if field.name == "points")

    def make():
        return family[Ring].zeros(len(lengths))

    def fill(rings):
        rings._unflatten(offset, lengths, points)

    assert sweep(fill, make) > 2
    assert leaked_by(lambda: sweep(fill, make)) <= 0


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize("size", [2**46, 2**59, 2**61 + 1, 2**63 - 1, 2**64 + 1, 10**30])
def test_impossible_sizes(family, size):
    points, ring = family[Point]([(1, 2)]), Ring(points=[(1, 2)])
    for request in (points.reserve, points.resize, points.zeros, ring.points.resize):
        with pytest.raises((MemoryError, OverflowError)):
            request(size * 64)
    assert points == ring.points == [Point(1, 2)]


def _map_of_one():
    return HashMap[i64, i64]({1: 10**9}), 1


def _pool_of_one():
    pool = Pool[Point]()
    return pool, pool.add(Point(7, 7))


@pytest.mark.compiled
@pytest.mark.parametrize("make", [_map_of_one, _pool_of_one])
def test_a_compiled_pop_with_a_default_of_any_type_boxes_before_it_removes(make):
    pop = packed.jit(lambda source, key, default: source.pop(key, default))
    pop(*make(), NOTE)
    kept, left = [], []  # what is popped is kept, so that no free list can serve
    for number in [*range(8)] * 25:
        source, key = make()
        kept.append(pop(*make(), NOTE))
        if attempt(lambda pair: pop(*pair, NOTE), (source, key), number):
            left.append(len(source))
    assert set(left) == {1}
