"""Growable lists inlined in their parent."""

import copy
import gc
import sys
import weakref
from itertools import pairwise

import numpy as np
import pytest

import packed
from packed import Array, AssignmentError, PackedObject, Pile, StaleViewError
from tests.records.shapes import Country, Named, Point, Ring, Token, xs

families = pytest.mark.parametrize("family", [Array, Pile])


def ring(count):
    return Ring((i, i) for i in range(count))


def address(points):
    return np.asarray(points).ctypes.data


def test_elements_start_inside_the_parent_and_then_move_out():
    shape = ring(2)
    first, inline_size = shape.points[0], sys.getsizeof(shape)
    assert id(shape) < address(shape.points) < id(shape) + inline_size
    shape.points += [(2, 2)] * 10
    first.x = 9
    assert xs(shape.points) == [9, 1] + [2] * 10
    assert sys.getsizeof(shape) >= inline_size + 12 * 8
    shape.points.resize(1)
    first = shape.points[0]
    shape.points.shrink_to_fit()
    assert (first.x, sys.getsizeof(shape)) == (9, inline_size)


def test_a_list_is_never_reassigned_and_is_copied_deeply():
    country = Country("a", [ring(5)])
    with pytest.raises(AssignmentError, match="copy_from"):
        country.rings = []
    twin = copy.copy(country)
    twin.rings[0].points[0].x = 7
    assert country == Country("a", [ring(5)]) != twin
    with pytest.raises(TypeError, match=r"Ring\.points is a growable list"):
        bytes(ring(1))


@families
def test_lists_have_the_container_methods(family):
    rings = family[Ring]([ring(5)])
    parent, points = rings[0], rings[0].points
    held = points[3]
    points.sort("x", reverse=True)
    points.keep(lambda point: point.x != 2)
    assert points.pop() == Point(0, 0)
    points.insert(1, Point(8, 8))
    assert xs(parent.points) == list(points["x"]) == [4, 8, 3, 1]
    assert isinstance(points.copy(), Array[Point])
    with pytest.raises(StaleViewError):
        _ = held.x


@families
def test_lists_travel_with_their_parent(family):
    countries = family[Country]((str(n), [ring(n), ring(1)]) for n in (5, 1, 3, 0))
    inner = countries[0].rings[0].points
    countries.sort("name")
    popped = countries.pop()
    countries.swap_remove(0)
    countries.append(popped)
    assert [len(country.rings[0].points) for country in countries] == [3, 1, 5]
    assert popped == countries[2]
    with pytest.raises(StaleViewError):
        inner.append(Point())


@families
def test_overwriting_a_parent_leaves_views_of_its_elements_stale(family):
    countries = family[Country]([("a", [ring(3)])])
    rings, point = countries[0].rings, countries[0].rings[0].points[0]
    countries.store(0, countries[0])
    assert len(rings) == 1
    with pytest.raises(StaleViewError):
        _ = point.x


@families
def test_compact_lays_lists_back_to_back(family):
    rings = family[Ring].zeros(6)
    for step in range(5):
        for shape in reversed(rings):
            shape.points.emplace(step)
    rings[5].points.resize(2)
    held, before = rings[2].points[4], rings.copy()
    rings.compact()
    assert rings == before
    assert held.x == 4
    assert {b - a for a, b in pairwise(address(shape.points) for shape in rings[:5])} == {40}
    assert rings.nbytes == 6 * packed.sizeof(Ring) + 5 * 40
    rings[1].points.emplace(5)
    popped = rings.pop(3)
    rings.compact()
    assert (xs(rings[1].points), popped) == ([0, 1, 2, 3, 4, 5], before[3])


@families
def test_an_export_holds_its_own_list_and_the_way_to_it(family):
    rings = family[Ring]([ring(5), ring(5)])
    column = rings[0].points["x"]
    rings[1].points.emplace()
    for change in (
        rings[0].points.emplace,
        rings.emplace,
        rings.clear,
        rings.reverse,
        rings.compact,
        lambda: rings.store(0, ring(1)),
    ):
        with pytest.raises(BufferError):
            change()
    assert list(column) == [0, 1, 2, 3, 4]


def test_cycles_through_list_elements_are_collected():
    class Bag(PackedObject):
        items: Array[Named]

    bag = Bag([(0, Token())])
    watched = weakref.ref(bag.items[0].item)
    bag.items.emplace(1, bag.items)
    del bag
    gc.collect()
    assert watched() is None
