"""Nothing is read before it is assigned or after it is freed, and everything is freed."""

import dataclasses
from typing import Annotated

import numpy as np
import pytest

import packed
from compiling import agree
from packed import Array, Length, PackedObject, i32
from tests.safety.intricate import leaked_by

pytestmark = pytest.mark.compiled

# Large enough to be unmapped when it is freed.
LARGE = 1 << 26


class Point(PackedObject):
    x: i32
    y: i32


class Path(PackedObject):
    steps: Array[i32] = dataclasses.field(default_factory=lambda: [1, 2, 3])


def pair(number):
    return Point(number, number), np.full(3, number), [number]


def test_a_tuple_returns_arrays_and_lists_beside_records():
    def summarise(points):
        return [p.x for p in points], points[1], np.ones(LARGE, np.uint8), points.copy()

    points = Array[Point]([(1, 2), (3, 4)])
    xs, second, ones, copied = packed.jit(summarise)(points)
    assert (xs, second, ones[-1], copied) == ([1, 3], Point(3, 4), 1, points)


def test_a_helper_returns_arrays_and_lists_beside_records():
    def total(count):
        first, result = pair(7), 0
        for i in range(count):
            point, array, numbers = pair(i)
            result += point.x + array.sum() + numbers[0] + first[1][2]
        return result

    assert agree(total, 4) == 58


def test_a_view_keeps_an_array_that_has_no_name():
    def count():
        point = packed.view(Point, np.zeros(LARGE, np.uint8), LARGE // 2)
        for i in range(4):
            point.x += i
        return point.x

    assert agree(count) == 6


def test_temporary_values_are_freed():
    def make(count):
        for i in range(count):
            point, array, _ = pair(i)
            path = Path()
            point.x += packed.view(Point, np.zeros(8, np.uint8)).x + len(path.steps)
        return array[0] + point.x

    compiled = packed.jit(make)
    assert compiled(3) == 7
    assert leaked_by(lambda: compiled(10)) <= 0


class Size(PackedObject, frozen=True):
    x: i32


@pytest.mark.parametrize("rows", [Array[Point]([(1, 0), (5, 0)]), Array[Size]([(1,), (5,)])])
def test_a_variable_that_no_pass_of_a_loop_assigned_raises(rows):
    @packed.jit
    def last_above(rows, limit):
        for row in rows:
            if row.x > limit:
                found = row
        return found

    assert agree(last_above, rows, 2).x == 5
    with pytest.raises(UnboundLocalError, match="'found'"):
        last_above(rows, 9)


@pytest.mark.filterwarnings("ignore:a prange loop .* runs on one thread")
@pytest.mark.parametrize("parallel", [False, True])
def test_an_unassigned_container_or_temporary_raises(parallel):
    @packed.jit(parallel=parallel)
    def shift(points, has_step, has_log):
        if has_step:
            step = Point(1, 2)
        if has_log:
            log = Array[i32]()
        for i in packed.prange(len(points)):
            if i != 2:
                point = points[i]
            if i < 2:
                point.x += step.x
        return len(log)

    points = Array[Point].zeros(3)
    assert agree(shift, points, True, True) == 0
    assert agree(shift, points, False, True) is UnboundLocalError
    assert agree(shift, points, True, False) is UnboundLocalError


def test_an_item_that_cannot_be_returned_raises():
    class Tag(PackedObject):
        name: Annotated[str, Length(2)]

    def in_tuple(tags):
        return tags[0].name, tags[1], tags.copy(), np.zeros(2), "x"

    def in_list(tags):
        return [tag.name for tag in tags]

    def stale(paths):
        steps = paths[1].steps[1:]
        paths.pop()
        return steps, paths[:1]

    damaged = Array[Tag].from_buffer(bytearray(b"\xff\xffab"))
    for function in (in_tuple, in_list):
        with pytest.raises(ValueError, match="not utf-8"):
            packed.jit(function)(damaged)
    paths = Array[Path]([Path(), Path()])
    with pytest.raises(packed.StaleViewError):
        packed.jit(stale)(paths)
    paths.append(Path())  # no longer pinned
