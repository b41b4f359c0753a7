"""A float's `** 2` is CPython's to the last bit, in batches and in comparisons too."""

import math
import random

import pytest

import packed
from packed import PackedObject, Pile, f64

pytestmark = pytest.mark.compiled


class Point(PackedObject):
    x: f64
    y: f64
    result: f64


@pytest.fixture(scope="module")
def bases():
    """Numbers of every size, with many whose power is not their product."""
    draw = random.Random(2)
    many = [
        draw.uniform(-2, 2) * 2.0 ** draw.choice([0, 0, -45, 45, 500, -520]) for _ in range(10**5)
    ]
    chosen = [x for x in many if x**2 != x * x] + many[:200] + [0.0, -0.0, 3.0, math.inf, 1e-170]
    draw.shuffle(chosen)
    return chosen


def store_squares(points):
    for p in points:
        p.result = p.x**2


def test_a_batch_stores_the_powers(bases):
    points = Pile[Point](Point(x, 0, 0) for x in [math.nan, *bases])
    packed.jit(store_squares)(points)
    assert [p.result.hex() for p in points] == [(p.x**2).hex() for p in points]


def test_a_square_that_overflows_raises():
    largest = math.nextafter(2.0**512, 0)
    points = Pile[Point](Point(x, 0, 0) for x in [largest] * 50 + [-(2.0**512)] * 50)
    with pytest.raises(OverflowError):
        packed.jit(store_squares)(points)
    assert [p.result for p in points] == [largest**2] * 50 + [0] * 50


def counting(points):
    below = equal = 0
    for p in points:
        below += p.x**2 < p.y
        equal += (p.x * 2) ** 2 + 0.0 == 4 * p.y
    return below, equal


def with_roots(points):
    return [math.sqrt(p.x**2 + p.result**2) <= math.sqrt(p.y) for p in points]


def keeping(points):
    kept = []
    for p in points:
        area = p.x**2 + p.result * p.result
        if area >= p.y:
            kept.append(area if area < 1e100 and area**2 < p.y else -area)
    return kept


def nearest(points):
    least, found = math.inf, 0
    for p in points:
        distance = p.x**2 + p.result**2
        if distance < least:
            least, found = distance, found + 1
    return least, found


@pytest.mark.parametrize("function", [counting, with_roots, keeping, nearest])
def test_close_comparisons_are_of_the_powers(function, bases):
    ordered = sorted(bases, key=abs, reverse=True)
    points = Pile[Point](Point(x, y, 0) for x in ordered if x for y in (x * x, x**2, 0.5))
    assert packed.jit(function)(points) == function(points)
