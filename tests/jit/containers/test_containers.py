"""Making, growing, shrinking and returning containers and lists in compiled code."""

import gc
import sys
import tracemalloc
from collections import namedtuple
from typing import Annotated

import numpy as np
import pytest

import packed
from compiling import agree, both_families
from packed import Array, AssignmentError, Inline, PackedObject, Pile, StaleViewError, i32

pytestmark = pytest.mark.compiled


class Point(PackedObject):
    x: i32
    y: i32


class Ring(PackedObject):
    points: Annotated[Array[Point], Inline(2)] = packed.ZERO
    tag: i32 = 0


class Country(PackedObject):
    name: str | None = None
    rings: Array[Ring] = packed.ZERO


def points_in(family, count=6):
    return family[Point]((i, i * 10) for i in range(count))


@both_families
def test_views_survive_growth(family):
    def grow(points, count):
        first = points[0]
        for i in range(count):
            points.append(first)
            points.emplace(i, y=2).y += 1
            first.x += 1
        return first.x

    assert agree(grow, points_in(family), 500) == 500


@both_families
def test_a_view_that_is_an_argument_survives_growth_and_goes_stale(family):
    @packed.jit
    def grow(points, point, part, remove):
        for _ in range(1000):
            points.append(point)
        if remove >= 0:
            points.swap_remove(remove)
        point.x, part[1].y = -1, -2

    points = points_in(family)
    grow(points, points[2], points[2:4], 5)
    assert (points[2].x, points[3].y, len(points)) == (-1, -2, 1005)
    for remove in (2, 3):
        with pytest.raises(StaleViewError):
            grow(points, points[2], points[2:4], remove)
    points.append((0, 0))


@both_families
def test_removal_makes_views_stale_as_in_the_interpreter(family):
    @packed.jit
    def disturb(points, how, held):
        old = points[held]
        if how == 0:
            points.swap_remove(2)
        elif how == 1:
            points.pop()
        elif how == 2:
            points.swap(2, 4)
        elif how == 3:
            points.clear()
        elif how == 4:
            del points[2]
        elif how == 5:
            points.insert(-3, Point(7, 7))
        elif how == 6:
            points.reverse()
        elif how == 7:
            points.resize(3)
        else:
            points.append(points.pop(2))
        return old.x

    assert agree(disturb, points_in(family), 0, 2) is StaleViewError
    for how in range(9):
        for held in range(6):
            assert agree(disturb, points_in(family), how, held) in (held, StaleViewError)


@both_families
def test_iteration_sees_appends_and_raises_after_removal(family):
    @packed.jit
    def walk(points, remove):
        for point in points:
            if remove:
                points.pop()
            elif point.x < 3:
                points.append((point.x + 2, 0))
        return len(points)

    assert agree(walk, points_in(family), False) == 10
    assert agree(walk, points_in(family), True) is StaleViewError


@both_families
def test_bulk_methods(family):
    @packed.jit
    def rebuild(points, count):
        points.extend(points)
        points.extend([(1, 2), (3, 4)])
        points.reserve(100)
        points[:2].copy_from(points[1:3])
        spare = points.copy()
        spare.resize(count)
        points.copy_from(spare)
        return Point(1, 2) in points, points == spare, bool(points)

    for count in (0, 3, 14, 20, -1):
        agree(rebuild, points_in(family), count)


@both_families
def test_containers_are_made_and_returned(family):
    @packed.jit
    def make(count):
        points = family[Point]()
        for i in range(count):
            points.append(Point(i, i * 10))
        return points, points[1], family[Point].zeros(2), Array[i32]((1, 2))

    points, second, zeros, numbers = make(6)
    assert type(points) is family[Point] and points == points_in(family)
    assert packed.same(second, points[1])
    assert (zeros, numbers) == ([Point(0, 0)] * 2, [1, 2])
    points.append((0, 0))
    del points
    gc.collect()
    assert second == Point(1, 10)


def last_of_new(value):
    points = Pile[Point].zeros(1000)
    points[-1].x = value
    return points[-1]


def test_a_view_keeps_a_new_container_alive():
    def collect(count):
        previous = kept = last_of_new(-1)
        total = 0
        for i in range(count):
            current = last_of_new(i)
            total += previous.x * current.x + kept.x
            if i == 5:
                kept = current
            previous = current
        return total, kept

    assert agree(collect, 50)[1].x == 5


def test_new_containers_are_freed_even_after_an_exception():
    @packed.jit
    def churn(points, count, index):
        current = points
        for _ in range(count):
            current = Array[Point].zeros(10_000)
            ring = Ring(current)
        return current[index].x + len(ring.points)

    points = points_in(Array)
    churn(points, 1, 0)
    references = sys.getrefcount(points)
    tracemalloc.start()
    try:
        for _ in range(10):
            assert churn(points, 50, 0) == 10_000
            with pytest.raises(IndexError):
                churn(points, 5, 10_000)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < 80_000 < peak < 1_000_000
    assert sys.getrefcount(points) == references


@both_families
def test_exports_forbid_growth_but_not_removal(family):
    grow = packed.jit(lambda points: (points.pop(), points.append(Point(0, 0))))
    points = points_in(family)
    column = points["x"]
    with pytest.raises(BufferError):
        grow(points)
    assert list(column[:5]) == [point.x for point in points]
    del column
    grow(points)


def test_fixed_lengths_and_slices_refuse():
    grow = packed.jit(lambda points: points.append(Point(0, 0)))
    swap = packed.jit(lambda points: points.swap(0, 1))
    mapped = Array[Point].from_buffer(bytearray(np.arange(4, dtype=np.int32)))
    swap(mapped)
    assert mapped[0] == Point(2, 3)
    for function, points in [
        (grow, mapped),
        (grow, points_in(Array)[:]),
        (swap, points_in(Pile)[:]),
        (swap, Array[Point].from_buffer(bytes(16))),
    ]:
        with pytest.raises(AssignmentError):
            function(points)


def world(family):
    return family[Country]([("a", [([(1, 2)],), ([(1, 2), (3, 4), (5, 6)],)]), ("b", [])])


@both_families
def test_nested_lists_are_read_written_and_grown(family):
    @packed.jit
    def edit(countries):
        held = countries[0].rings[0].points[0]
        for i in range(20):
            countries[0].rings[0].points.append(held)
            countries[0].rings.append(countries[0].rings[i])
            countries[1].rings.emplace().points.emplace(i, i)
            countries.append(Country())
            held.x += 1
        countries[0].rings[1].copy_from(countries[1].rings[3])
        countries[0].rings.swap_remove(2)
        total = 0
        for country in countries:
            for ring in country.rings:
                for point in ring.points[::2]:
                    total += point.x
        return total, countries[0].rings.pop(), countries[1].rings[4].points[0]

    agree(edit, world(family))
    compacted = world(family)
    compacted.compact()
    *_, point = edit(compacted)
    assert packed.same(point, compacted[1].rings[4].points[0])


def test_list_views_go_stale():
    @packed.jit
    def disturb(countries, how):
        ring = countries[0].rings[1]
        point = ring.points[0]
        if how == 0:
            ring.points.pop()
        elif how == 1:
            ring.copy_from(Ring())
        elif how == 2:
            countries.swap(0, 1)
        elif how == 3:
            countries[0].rings[0].points.clear()
        return point.x

    assert [agree(disturb, world(Array), how) for how in range(4)] == [StaleViewError] * 3 + [1]


def test_lists_and_their_elements_are_arguments():
    @packed.jit
    def grow(points, point, part):
        for _ in range(100):
            points.append(point)
        point.x = part[0].y = 9
        return points[-1]

    for ring in (Ring([(1, 2)]), world(Pile)[0].rings[0]):
        last = grow(ring.points, ring.points[0], ring.points[:1])
        assert (ring.points[0], len(ring.points)) == (Point(9, 9), 101)
        assert packed.same(last, ring.points[100])


def test_a_record_with_a_list_is_built_and_returned():
    @packed.jit
    def polygon(count):
        ring = Ring(tag=count)
        for i in range(count):
            ring.points.emplace(i, i * 10)
        return ring, ring.points

    ring, points = polygon(6)
    assert ring == Ring(points_in(Array), 6)
    points.clear()
    assert len(ring.points) == 0


def test_references_are_counted():
    name = "".join(["a", "name"])
    countries = Pile[Country]([(name,)])
    before = sys.getrefcount(name)

    @packed.jit(nogil=True)
    def churn(countries):
        for _ in range(10):
            countries.append(countries[0])
        countries.store(1, countries.load(2))
        countries.copy().clear()
        countries.resize(3)

    churn(countries)
    assert sys.getrefcount(name) == before + 2


def test_a_failed_call_does_not_keep_a_column_exported():
    @packed.jit
    def read(points, column, index):
        if index < 0:
            raise ValueError("negative")
        return points[index].y + column[0], column

    points = points_in(Pile)
    assert read(points, points["x"], 1)[0] == 10
    for index, error in [(6, IndexError), (-1, ValueError)]:
        with pytest.raises(error):
            read(points, points["x"], index)
    gc.collect()
    points.append((0, 0))


def test_a_call_that_fails_at_its_arguments_pins_nothing():
    count = packed.jit(lambda parts: len(parts[0]) + len(parts[1]) + len(parts[2]))
    points, closed = points_in(Array), Array[Point].from_buffer(bytearray(8))
    assert count((points, closed, points)) == 13
    closed.close()
    with pytest.raises(ValueError, match="closed"):
        count((points, points, closed))
    points.clear()


def test_one_variable_holds_an_array_and_then_a_pile():
    @packed.jit
    def generations(points, count):
        for _ in range(count):
            following = Pile[Point]()
            for point in points:
                following.emplace(point.x + packed.offsetof(Point, "y"), point.y)
            points = following
        return points

    assert [agree(generations, points_in(Array), count)[0].x for count in (0, 3)] == [0, 12]


def test_a_named_tuple_cannot_swap_fields():
    def add(points, row):
        points.append(row)

    agree(add, Array[Point](), namedtuple("Row", "x y")(1, 2))
    assert agree(add, Array[Point](), namedtuple("Row", "y x")(2, 1)) is TypeError


@pytest.mark.parametrize("holder", [None, Array, Pile])
def test_views_that_leave_a_list_field_keep_to_their_own_field_and_record(holder):
    class Shape(PackedObject):
        inner: Array[Point]
        outer: Array[Point]

    @packed.jit
    def gather(first, second):
        runs = [point for point in first.inner if point.x]
        runs += [first.outer[0], second.outer[0], second.inner[1], second.inner[2]]
        return runs

    for _ in range(2):  # the second pair may lie where the first did
        shapes = [Shape(points_in(Array, 3), [Point(n, n)]) for n in (7, 8)]
        shapes = list(holder[Shape](shapes) if holder else shapes)
        counts = list(map(sys.getrefcount, shapes))
        views = gather(*shapes)
        assert all(map(packed.same, views, gather.py_func(*shapes)))
        shapes[0].inner.clear()
        with pytest.raises(StaleViewError):
            views[0].x = 1
        del views
        gc.collect()
        assert list(map(sys.getrefcount, shapes)) == counts


@pytest.mark.parametrize(
    "make",
    [
        lambda ring, numbers: numbers[:2],
        lambda ring, numbers: ring.points,
        lambda ring, numbers: ring.points[1:],
    ],
)
def test_a_view_is_itself_wherever_it_has_been(make):
    def swap(ring, numbers):
        first, second = now, later = make(ring, numbers), make(ring, numbers)
        for _ in numbers:
            now, later = later, now
        return now is first, now is second, [first][0] is first, id(first) in {id(later)}

    assert agree(swap, Ring(), Array[i32]([1, 2, 3])) == (False, True, True, True)


def test_a_slice_that_is_given_twice_is_one_object_and_stays_fast():
    @packed.jit(strict=True)
    def add(target, source):
        for index in range(len(target)):
            target[index] += 0 if target is source else source[index]

    numbers = Array[i32]([1, 2, 3])
    add(rest := numbers[1:], rest)
    add(numbers[:1], numbers[:1])
    assert numbers == [2, 2, 3]
