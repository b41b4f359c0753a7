"""What packed.profile counts and concludes, and that it leaves no trace."""

import copy
import dataclasses
import enum
import threading
import weakref
from dataclasses import dataclass
from typing import Annotated

import pytest

import packed
from packed import Array, Inline, PackedObject, Pile, Ref, i32


class PlainPoint:
    def __init__(self, x=0, y=0):
        self.x = x
        self.y = y


class SlotsPoint:
    __slots__ = ("x", "y")

    def __init__(self, x=0, y=0):
        self.x = x
        self.y = y


@dataclass
class Point:
    x: int = 0
    y: int = 0


@dataclass(slots=True)
class SlotsDataPoint:
    x: int = 0
    y: int = 0


class PackedPoint(PackedObject):
    x: i32
    y: i32


@dataclass(frozen=True)
class FrozenPoint:
    x: int
    y: int


class Polygon:
    __slots__ = ("origin", "points")

    def __init__(self, origin=None, points=None):
        self.origin = origin or Point()
        self.points = [Point(), Point()] if points is None else points


POINTS = [PlainPoint, SlotsPoint, Point, SlotsDataPoint, PackedPoint]


@pytest.mark.parametrize("cls", POINTS)
def test_counts_only_inside_the_block(cls):
    old = cls(1, 2)
    with packed.profile(cls) as report:
        new = cls(3, 4)
        new.x += old.x + old.y
        old.y = 9
    old.x = new.x + new.y
    assert (report.reads(cls, "x"), report.writes(cls, "x")) == (2, 2)
    assert (report.reads(cls, "y"), report.writes(cls, "y")) == (1, 2)
    assert (old.x, old.y) == (10, 9)


@pytest.mark.parametrize("cls", [*POINTS, FrozenPoint])
def test_classes_are_restored_after_an_exception(cls):
    before = dict(vars(cls))
    with pytest.raises(ZeroDivisionError), packed.profile(cls):
        cls(1, 0).x / 0
    assert dict(vars(cls)) == before
    assert cls(5, 6).y == 6


def test_a_refused_class_restores_the_earlier_ones():
    before = dict(vars(Point))
    for bad in (int, Point(), enum.Enum("Side", "buy sell"), type("Oops", (Exception,), {})):
        with pytest.raises(TypeError, match="cannot profile"), packed.profile(Point, bad):
            pass
    assert dict(vars(Point)) == before


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="needs the classes"), packed.profile():
        pass
    with packed.profile(Point) as report:
        with pytest.raises(RuntimeError, match="already being profiled"), packed.profile(Point):
            pass
        Point()
        with pytest.raises(RuntimeError, match="only after"):
            report.source()
    assert report.writes(Point, "x") == 1
    with pytest.raises(ValueError, match="Point has no field 'z'"):
        report.reads(Point, "z")
    with pytest.raises(ValueError, match="Polygon was not profiled"):
        report.inlinable(Polygon)


def test_frozen_dataclasses_stay_frozen_and_their_construction_counts():
    with packed.profile(FrozenPoint) as report:
        point = FrozenPoint(1, 2)
        with pytest.raises(dataclasses.FrozenInstanceError):
            point.x = 5
    assert report.writes(FrozenPoint, "x") == 1


def test_subclasses_count_once_even_if_defined_in_the_block():
    class Base:
        def __init__(self):
            self.x = 0

    class Early(Base):
        def __setattr__(self, name, value):
            super().__setattr__(name, value + 1)

    with packed.profile(Base) as report:

        class Late(Base):
            def __init__(self):
                super().__init__()
                self.y = 1

        assert [Base().x, Early().x, Late().x, Late().y] == [0, 1, 0, 1]
    assert (report.reads(Base, "x"), report.writes(Base, "x")) == (3, 4)
    assert (report.reads(Early, "x"), report.writes(Late, "y")) == (1, 2)
    assert "__getattribute__" not in vars(Late)


def test_special_methods_and_lifetimes_are_kept():
    deaths = []

    class Odd:
        def __new__(cls, size):
            self = super().__new__(cls)
            self.size = size
            return self

        def __getattr__(self, name):
            return name

        def __del__(self):
            deaths.append(self.size)

    with packed.profile(Odd) as report:
        odd = Odd(3)
        watcher = weakref.ref(odd)
        assert odd.anything == "anything"
        del odd
        assert deaths == [3] and watcher() is None
    assert "Stays an ordinary class" in str(report)


def test_threads_lose_no_count():
    point = SlotsPoint()

    def work():
        for _ in range(2000):
            point.y = point.x

    with packed.profile(SlotsPoint) as report:
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert report.reads(SlotsPoint, "x") == report.writes(SlotsPoint, "y") == 6000


def untouched():
    return [Polygon(Point(i, i), [Point()]) for i in range(5)]


def used_through_the_parent():
    polygon = Polygon()
    polygon.origin.x += 1
    for i in range(100):
        polygon.points.append(Point(i, i))
        polygon.points[-1].x = 1
    polygon.points.pop()


def replaced():
    Polygon().origin = Point()


def list_replaced():
    Polygon().points = []


def shared_child():
    origin = Point()
    return Polygon(origin), Polygon(origin)


def shared_list():
    points = []
    return Polygon(points=points), Polygon(points=points)


def shared_element():
    first, second = Polygon(), Polygon()
    second.points.append(first.points[0])


def closed_ring():
    polygon = Polygon()
    polygon.points.append(polygon.points[0])


def child_in_two_fields():
    point = Point()
    Polygon(point, [point])


def shallow_copy():
    return copy.copy(Polygon())


def child_changed_by_its_old_name():
    origin = Point()
    polygon = Polygon(origin)
    origin.x = 5
    return polygon


def list_changed_by_its_old_name():
    points = []
    polygon = Polygon(points=points)
    points.append(Point())
    return polygon


def element_changed_after_its_append():
    polygon, point = Polygon(), Point()
    polygon.points.append(point)
    point.x = 5


def children_kept_in_an_index():
    origins = [Point() for _ in range(5)]
    for polygon in [Polygon(origin) for origin in origins]:
        polygon.origin.x += 1


def older_child(origin=Point()):  # noqa: B008
    Polygon(origin)


@pytest.mark.parametrize(
    ("program", "inlinable", "explanation"),
    [
        (untouched, ["origin", "points"], "never replaced"),
        (used_through_the_parent, ["origin", "points"], "lengths 101 to 101"),
        (replaced, ["points"], "it is replaced"),
        (list_replaced, ["origin"], "it is replaced"),
        (shared_child, ["points"], "Warning: Polygon.origin holds shared"),
        (shared_list, ["origin"], "Warning: Polygon.points holds shared"),
        (shared_element, ["origin"], "Warning: Polygon.points holds shared"),
        (closed_ring, ["origin"], "Warning: Polygon.points holds shared"),
        (child_in_two_fields, [], "shared"),
        (shallow_copy, [], "shared"),
        (child_changed_by_its_old_name, ["points"], "another name"),
        (list_changed_by_its_old_name, ["origin"], "another name"),
        (element_changed_after_its_append, ["origin"], "another name"),
        (children_kept_in_an_index, ["points"], "something else holds them"),
        (older_child, ["points"], "not built inside the block"),
    ],
)
def test_verdicts(program, inlinable, explanation):
    with packed.profile(Polygon, Point) as report:
        program()
    assert report.inlinable(Polygon) == inlinable
    assert explanation in str(report)


def test_reused_addresses_are_not_mistaken_for_sharing():
    with packed.profile(Polygon, Point) as report:
        for _ in range(200):
            Polygon()
    assert report.inlinable(Polygon) == ["origin", "points"]
    assert "200 built, at most 1 alive" in str(report)


def test_late_recursive_and_unwatched_children():
    class Node:
        def __init__(self, depth):
            self.next = Node(depth - 1) if depth else None
            self.where = SlotsPoint()

    with packed.profile(Node, Point) as report:
        Node(3).label = Point()
    assert report.inlinable(Node) == []
    for explanation in ("contain itself", "after its parent's", "pass SlotsPoint to profile()"):
        assert explanation in str(report)


def test_packed_parents():
    class Route(PackedObject):
        start: PackedPoint
        stops: Annotated[Array[PackedPoint], Inline(2)]
        own: Ref[PackedPoint]
        common: Ref[PackedPoint]

    with packed.profile(Route, PackedPoint) as report:
        common = PackedPoint()
        routes = Pile[Route]()
        for _ in range(3):
            routes.append(Route(stops=[(1, 2)] * 4, own=PackedPoint(), common=common))
        assert sum(stop.y for route in routes for stop in route.stops) == 24
    assert report.inlinable(Route) == ["start", "stops", "own"]
    assert (report.reads(Route, "stops"), report.reads(PackedPoint, "y")) == (3, 12)
    assert "Inline(4)" in str(report)


def test_a_pile_of_a_profiled_class_still_works():
    pile = Pile[Point]([Point(1, 2)])
    with packed.profile(Point):
        pile[0].x += 1
        pile.append(Point(3, 4))
        assert list(pile) == [Point(2, 2), Point(3, 4)]
    assert pile.pop() == Point(3, 4)


@pytest.mark.parametrize(
    ("work", "advice"),
    [(lambda p: p.y, "columns, Pile[Point]"), (lambda p: p.x + p.y, "rows, Array[Point]")],
)
def test_storage_advice_ranking_and_ranges(work, advice):
    with packed.profile(Point) as report:
        points = [Point(i, -i) for i in range(200)]
        for point in points:
            work(point)
        work(points[0]) + points[0].y
    text = str(report)
    assert advice in text
    assert text.index("Point.y") < text.index("Point.x")
    assert "values 0 to 199; u8 would have fitted" in text
    assert "values -199 to 0; i16 would have fitted" in text
    assert "x: Strict[int]" in report.source()
