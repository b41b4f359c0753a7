"""Sorting, searching and selecting."""

import math
import random
from operator import attrgetter
from typing import Annotated

import numpy as np
import pytest

from packed import (
    Array,
    Bits,
    ByteOrder,
    Length,
    PackedObject,
    Pile,
    StaleViewError,
    f32,
    f64,
    i8,
    i32,
    i64,
    u64,
)
from tests.records.shapes import Point, points, xs

pytestmark = pytest.mark.parametrize("family", [Array, Pile])


class Row(PackedObject):
    number: i32
    small: i8
    bits: Annotated[i32, Bits(5)]
    flag: bool
    wide: i64
    unsigned: Annotated[u64, ByteOrder("big")]
    single: f32
    double: f64
    text: Annotated[str, Length(3)]
    name: str
    point: Point


def random_rows(count):
    rng = random.Random(count)
    reals = [0.0, -0.0, math.inf, -math.inf, 1.5, -1.5]
    return [
        Row(
            *(i, rng.randint(-3, 3), rng.randint(-16, 15), rng.random() < 0.5),
            *(rng.getrandbits(64) - 2**63, rng.getrandbits(64), rng.choice(reals)),
            *(rng.choice([*reals, rng.gauss(0, 1e9)]), rng.choice(["", "a", "ab", "é"])),
            *(rng.choice("xyz"), Point(rng.randint(0, 2))),
        )
        for i in range(count)
    ]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("count", [0, 1, 50, 5000])
def test_sorting_matches_a_stable_list_sort(family, count, reverse):
    rows = random_rows(count)
    fields = [name for name in Row.__match_args__ if name != "point"]
    for by in [*([name] for name in fields), ["point.x", "text", "single"], ["flag", "wide"]]:
        expected = [row.number for row in sorted(rows, key=attrgetter(*by), reverse=reverse)]
        items = family[Row](rows)
        assert list(items.argsort(by, reverse=reverse)) == expected
        items.sort(by, reverse=reverse)
        assert items == [rows[number] for number in expected]


@pytest.mark.parametrize("element", [f32, f64, f64 | None])
def test_nan_goes_last_and_zeros_tie(family, element):
    values = family[element]([math.nan, 0.0, 1.0, -0.0, -math.nan, -1.0])
    assert list(values.argsort()) == [5, 1, 3, 2, 0, 4]
    assert list(values.argsort(reverse=True)) == [2, 1, 3, 5, 0, 4]
    values.sort()
    assert (values.bisect(0.0, side="left"), values.bisect(0.0), values.bisect(9)) == (1, 3, 4)


def test_a_nan_of_numpy_goes_last_too(family):
    class Reading(PackedObject):
        single: f32
        boxed: object

    readings = family[Reading]((x, np.float32(x)) for x in (2, math.nan, 1))
    readings.sort("boxed")
    assert list(readings["single"][:2]) == [1, 2]
    assert readings.bisect(readings["single"][2], by="single", side="left") == 2


def test_a_key_may_be_false(family):
    class Memo(dict):
        def __call__(self, value):
            return self.setdefault(value, -value)

    values = family[i32]([1, 2, 3])
    values.sort(key=Memo())
    assert values == [3, 2, 1]


def test_sorting_by_a_key(family):
    items = points(family, 6)
    items.sort(key=lambda point: point.x % 3)
    assert xs(items) == [0, 3, 1, 4, 2, 5]
    with pytest.raises(StaleViewError):
        items.sort(key=lambda point: items.emplace().x)
    assert xs(items)[:6] == [0, 3, 1, 4, 2, 5]
    with pytest.raises(TypeError, match="not supported"):
        items.sort()
    with pytest.raises(KeyError, match="no field 'z'"):
        items.sort(["x", "z"])


def test_bisect(family):
    items = family[Point]([(1, 0), (3, 0), (3, 5), (7, 0)])
    assert [items.bisect(x, by="x") for x in (0, 3, 4, 9)] == [0, 3, 3, 4]
    assert items.bisect(3, by="x", side="left") == 1
    assert items.bisect((3, 2), by=["x", "y"]) == 2
    assert items.bisect(8, key=lambda point: point.x * 2) == 3


def test_shuffle_is_seeded(family):
    first, second, other = (points(family, 100) for _ in range(3))
    first.shuffle(1)
    second.shuffle(1)
    other.shuffle(2)
    assert first == second != other
    first.sort("x")
    assert first == points(family, 100)


def test_take_and_filter_copy(family):
    items = points(family, 5)
    taken = items[1:].take([0, -1, 0])
    taken[0].x = 9
    assert (xs(taken), type(taken), items[1].x) == ([9, 4, 1], family[Point], 1)
    assert xs(items.filter(items["x"] > 2)) == xs(items.filter(lambda p: p.x > 2)) == [3, 4]
    assert len(items.take([])) == 0
    for indices in ([5], [2**70], np.array([2**64 - 1], np.uint64)):
        with pytest.raises(IndexError):
            items.take(indices)
    for wrong in (
        lambda: items.take([True]),
        lambda: items.take([1.0]),
        lambda: items.filter([2] * 5),
    ):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(ValueError, match="5 elements"):
        items.keep([True])
