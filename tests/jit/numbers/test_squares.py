"""A float's `** 2` is CPython's to the last bit, in batches and in comparisons too."""

import math
import random

import pytest

import packed
from packed import Array, PackedObject, Pile, f32, f64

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


def store_sums(points):
    for p in points:
        p.result = p.x**2 + p.y**2 + (p.x / 2) ** 2


def list_sums(points):
    found = []
    for p in points:
        across, down = p.x**2, p.y**2
        found += [p.y**2 + (-p.x) ** 2, across + down, down]
    return found


def test_a_sum_of_squares_is_that_of_the_powers(bases):
    draw = random.Random(7)
    rivals = (draw.choice([x, 0.0, x * draw.random(), draw.choice(bases)]) for x in bases * 8)
    ours = Pile[Point](Point(x, y, 0) for x, y in zip(bases * 8, rivals, strict=True))
    ours[50].y, theirs = math.nan, ours.copy()
    theirs[50].y = math.nan
    packed.jit(store_sums)(ours)
    store_sums(theirs)
    assert repr(list(ours)) == repr(list(theirs))
    assert repr(packed.jit(list_sums)(ours)) == repr(list_sums(ours))


def test_the_square_of_an_f32_never_calls_the_library():
    def squares(numbers, out):
        for i, each in enumerate(numbers):
            out[i] = each**2

    draw, compiled = random.Random(1), packed.jit(squares)
    numbers = Array[f32](draw.uniform(-2, 2) * 2.0 ** draw.randrange(-150, 127) for _ in range(999))
    numbers.extend([0.0, -0.0, math.inf, 2.0**-149, 2.0**127])
    compiled(numbers, out := Array[f64].zeros(len(numbers)))
    assert list(out) == [each**2 for each in numbers]
    assert "@pow" not in compiled.inspect_llvm(compiled.signatures[0])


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
