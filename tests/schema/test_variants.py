"""Variants and optional fields."""

from typing import Annotated

import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    StaleViewError,
    f32,
    f64,
    i16,
    u8,
)
from tests.records.shapes import Point, Vec

families = pytest.mark.parametrize("family", [Array, Pile])


class Rect(PackedObject):
    corner: Point
    width: f32

    def area(self):
        return self.width**2


class Circle(PackedObject):
    radius: f32

    def area(self):
        return 3 * self.radius**2


def test_the_tag_follows_the_names_with_none_first():
    assert Array[Rect | Circle] is Array[Circle | Rect]
    data = bytes(Array[Rect | None | Circle]([None, Circle(), Rect()]))
    assert (len(data), data[0], data[13], data[26]) == (39, 0, 1, 2)


@families
def test_methods_and_isinstance_dispatch_on_the_tag(family):
    shapes = family[Circle | Rect]([Circle(1), Rect(width=2)])
    assert [shape.area() for shape in shapes] == [3, 4]
    assert [isinstance(shape, Rect) for shape in shapes] == [False, True]
    shapes.sort(key=lambda shape: -shape.area())
    assert shapes.pop() == Circle(1)
    for stranger in (Point(), (1,), None):
        with pytest.raises(TypeError, match="not one of its members"):
            shapes.append(stranger)


@families
def test_a_view_is_stale_while_the_tag_is_not_its_own(family):
    shapes = family[Circle | Rect]([Rect((1, 2), 3)])
    rect, corner = shapes[0], shapes[0].corner
    with pytest.raises(AssignmentError, match="store"):
        shapes[0] = Circle(5)
    shapes.store(0, Circle(5))
    for use in (lambda: rect.width, lambda: corner.x, lambda: setattr(corner, "y", 1)):
        with pytest.raises(StaleViewError):
            use()
    shapes.store(0, Rect((7, 8)))
    assert corner == Point(7, 8)


class Layer(PackedObject):
    depth: u8
    shapes: Annotated[Array[Circle | Rect], Length(2)]
    main: Circle | Rect


class Scene(PackedObject):
    key: u8
    layer: Layer | None


@families
def test_variants_nest(family):
    scenes = family[Scene]([(1, Layer(2, [Circle(3), Rect(width=4)], Rect(width=5)))])
    layer = scenes[0].layer
    views = [layer.shapes[1], layer.shapes[::-1][0], layer.main]
    assert [view.width for view in views] == [4, 4, 5]
    scenes[0].layer = None
    for view in views:
        with pytest.raises(StaleViewError):
            _ = view.width
    with pytest.raises(AssignmentError, match=r"packed\.store"):
        scenes[0].layer = Layer()
    packed.store(scenes[0], "layer", Layer())
    assert scenes[0].layer.main == Circle()


@families
def test_a_member_read_from_a_cursor_within_a_variant_stays_put(family):
    class Stack(PackedObject):
        layers: Annotated[Array[Layer], Length(2)]

    stacks = family[Stack | None]([Stack([Layer(main=Circle(1)), Layer(main=Circle(2))])])
    layers = stacks[0].layers
    cursor = layers.cursor()
    first = cursor.main
    layers.seek(cursor, 1)
    assert (first.radius, cursor.main.radius) == (1, 2)


def test_values_are_assigned_plainly_and_keep_their_kind():
    class Cell(PackedObject):
        value: i16 | f64 | bool | Vec | Annotated[str, Length(4)] | None

    cell = Cell()
    assert cell.value is None
    for value in (1, 1.0, True, Vec(1, 2), "text", None):
        cell.value = value
        assert repr(cell.value) == repr(value)
    with pytest.raises(OverflowError, match=r"Cell\.value"):
        cell.value = 2**20
    assert bytes(cell) == bytes(packed.sizeof(Cell))


def test_a_tag_that_names_no_member_raises():
    shapes = Array[Circle | Rect].from_buffer(b"\7" + bytes(12))
    for use in (lambda: shapes[0], lambda: shapes.load(0), lambda: shapes == shapes.copy()):
        with pytest.raises(ValueError, match="tag 7"):
            use()


def test_members_need_distinct_names():
    twin = type(PackedObject)("Circle", (PackedObject,), {})
    with pytest.raises(LayoutError, match="distinct names"):
        Array[Circle | twin]


def test_different_members_are_equal_when_their_values_are():
    class Level(PackedObject, frozen=True):
        value: int | float | bool | None

    values = [1, 1.0, True, 0, -0.0, False, None, 2.5, 2**53 + 1, float(2**53)]
    for first in values:
        for second in values:
            assert (Level(first) == Level(second)) == (first == second)
            assert (Array[Level]([(first,)]) == Array[Level]([(second,)])) == (first == second)
    levels = [Level(value) for value in values]
    assert len(set(levels)) == len(packed.HashSet[Level](levels)) == len(set(values))
    nan = Level(float("nan"))
    known, crowd = {nan}, [float(i) for i in range(100)]
    assert nan in known and nan not in crowd
