"""Fields, views and indexing in compiled code."""

import gc
from typing import Annotated, Final

import numpy as np
import pytest

import packed
from compiling import agree, both_families
from packed import Array, AssignmentError, Length, PackedObject, Pile, f32, i32, u8, u32, u64

pytestmark = pytest.mark.compiled


class Point(PackedObject):
    x: i32
    y: i32


class Box(PackedObject):
    origin: Point
    extent: Point
    shade: u8
    corners: Annotated[Array[Annotated[Array[f32], Length(2)]], Length(3)]

    def area(self):
        return self.extent.x * self.extent.y


def boxes_in(family, count=5):
    corners = [[1, 2], [3, 4], [5, 6]]
    return family[Box](Box(Point(i, -i), Point(i + 1, 2), i, corners) for i in range(count))


@both_families
def test_loops_read_and_write_nested_fields_and_call_methods(family):
    def widen(boxes, by):
        total = 0.0
        for box in boxes:
            box.extent.x += by
            box.corners[2][-1] = box.shade
            total += box.area()
            for corner in box.corners:
                total += corner[0] + corner[1]
        return total

    assert agree(widen, boxes_in(family), 10) == 215


@both_families
def test_indexes_are_checked_against_the_length(family):
    read = packed.jit(lambda boxes, i, j: boxes[i].corners[j][0] + boxes[i].shade)
    boxes = boxes_in(family)
    boxes.reserve(100)
    assert (read(boxes, -1, 0), read(boxes, 1, -1)) == (5, 6)
    for i, j in [(5, 0), (-6, 0), (0, 3), (0, -4), (2**62, 0)]:
        with pytest.raises(IndexError):
            read(boxes, i, j)


def test_a_record_argument_may_live_anywhere():
    class Holder(PackedObject):
        many: Array[Point]
        few: Annotated[Array[Point], Length(2)]
        maybe: Point | None

    @packed.jit
    def bump(point):
        point.y += 5
        return point

    holders = Pile[Holder]([Holder([(1, 2)], [(1, 2), (1, 2)], Point(1, 2))])
    rows, pile = Array[Point]([(1, 2)] * 2), Pile[Point]([(1, 2)] * 2)
    box = Box(Point(0, 0), Point(1, 2))
    holder = holders[0]
    points = [Point(1, 2), rows[1], pile[1], pile.cursor(), box.extent]
    for point in [*points, holder.many[0], holder.few[1], holder.maybe]:
        assert packed.same(bump(point), point)
        assert point == Point(1, 7)
    assert bump.signatures == [("Point",)]


def test_classes_of_one_name_and_size_keep_their_own_layouts():
    def declare(first, second):
        return type("Pair", (PackedObject,), {"__annotations__": {first: i32, second: i32}})

    read = packed.jit(lambda pairs: pairs[0].a)
    for _ in range(2):
        for family in (Array, Pile):
            assert read(family[declare("a", "b")]([(1, 2)])) == 1
            gc.collect()
            assert read(family[declare("b", "a")]([(1, 2)])) == 2


@both_families
def test_returned_views_share_the_arguments_storage(family):
    @packed.jit
    def parts(boxes):
        return boxes, boxes[1], boxes[2].extent, boxes[3].corners[1], boxes[::-2]

    boxes = boxes_in(family)
    whole, box, extent, corner, sliced = parts(boxes)
    assert whole is boxes
    box.shade, extent.y, corner[0], sliced[0].shade = 50, 60, 70, 80
    assert [boxes[1].shade, boxes[2].extent.y, boxes[3].corners[1][0]] == [50, 60, 70]
    assert [each.shade for each in sliced] == [80, 2, 0] and boxes[4].shade == 80
    del boxes[0]
    with pytest.raises(packed.StaleViewError):
        box.shade  # noqa: B018


@both_families
def test_slices_zip_enumerate_and_reversed(family):
    @packed.jit
    def mix(boxes, start, stop, step):
        total = 0
        for i, (a, b) in enumerate(zip(boxes[start:stop:step][1:], reversed(boxes))):  # noqa: B905
            a.shade += b.shade
            total += i * a.origin.x
        return total, len(boxes[start:])

    for bounds in [(0, 9, 1), (-2, 0, -1), (1, 100, 3), (5, 2, 1), (0, 5, 2**62), (0, 1, 0)]:
        agree(mix, boxes_in(family, 9), *bounds)


@both_families
def test_a_slice_is_an_argument(family):
    @packed.jit
    def mark(boxes):
        for box in boxes:
            box.shade = 99
        return boxes[-1].extent, boxes[1:]

    boxes = boxes_in(family, 7)
    extent, rest = mark(boxes[5:0:-2])
    assert [box.shade for box in boxes] == [0, 99, 2, 99, 4, 99, 6]
    assert packed.same(extent, boxes[1].extent)
    assert [box.origin.x for box in rest] == [3, 1]


@both_families
def test_assignment_keeps_no_reference_but_copies_are_explicit(family):
    def assign_field(boxes):
        boxes[0].origin = boxes[1].origin

    def exchange(boxes):
        boxes[0], boxes[1] = boxes[1], boxes[0]

    def copies(boxes):
        boxes[0].origin = boxes[0].origin
        boxes[0].origin.copy_from(boxes[4].extent)
        boxes[0].corners.copy_from(boxes[0].corners[::-1])
        kept = boxes.load(1)
        boxes.store(1, boxes[2])
        packed.store(boxes[3], "extent", kept.origin)
        boxes.load(4, into=boxes[2])
        return kept

    assert agree(assign_field, boxes_in(family)) is AssignmentError
    assert agree(exchange, boxes_in(family)) is AssignmentError
    assert agree(copies, boxes_in(family)) == boxes_in(family)[1]


@both_families
def test_final_fields_cannot_change(family):
    class Account(PackedObject):
        number: Final[i32]
        balance: i32

    def renumber(accounts):
        accounts[0].number = 1

    @packed.jit
    def overwrite(accounts, number):
        accounts[0].copy_from(Account(number, 5))

    @packed.jit
    def store(accounts, number):
        packed.store(accounts[0], "number", number)

    accounts = family[Account]([(1, 2)])
    assert agree(renumber, accounts) is AssignmentError
    for function in (overwrite, store):
        assert agree(function, accounts, 1) is None
        assert agree(function, accounts, 2) is AssignmentError


def test_read_only_storage_refuses_writes():
    @packed.jit
    def write(points, really):
        if really:
            points[0].x = 1
        return points[0].y

    data = bytes(Point(3, 4))
    points = Array[Point].from_buffer(data)
    assert write(points, False) == 4
    for target in (points, points[:]):
        with pytest.raises(AssignmentError, match=r"Point\.x"):
            write(target, True)
    assert data == bytes(Point(3, 4))


def test_closed_and_stale_arguments_raise():
    read = packed.jit(lambda point: point.x)
    points = Array[Point].from_buffer(bytearray(8))
    point = points[0]
    assert read(point) == 0
    points.close()
    with pytest.raises(ValueError, match="closed"):
        read(point)
    pile = Pile[Point].zeros(1)
    point = pile[0]
    pile.clear()
    with pytest.raises(packed.StaleViewError):
        read(point)


class Counts(PackedObject):
    a: u32
    b: u32
    big: u64


def test_integers_mean_what_they_do_in_python():
    def arithmetic(counts, one):
        counts.big = counts.big + one
        return counts.a - counts.b <= 0, counts.big == 2**60 + 1, counts.big > -one, counts.big

    assert agree(arithmetic, Counts(1, 2, 2**60 + 1), 1) == (True, False, True, 2**60 + 2)


def test_stores_wrap_only_when_unchecked():
    def store(counts, value):
        counts.a = value

    counts = Counts(7, 0, 0)
    with pytest.raises(OverflowError) as caught:
        packed.jit(store)(counts, -100)
    assert str(caught.value) == "Counts.a is u32 and cannot hold -100 (range 0 to 4294967295)"
    assert type(caught.value) is OverflowError and counts.a == 7
    packed.jit(checked=False)(store)(counts, -1)
    assert counts.a == 2**32 - 1


def test_a_pile_and_its_own_column_may_both_be_arguments():
    @packed.jit
    def running_sum(points, xs):
        for i in range(1, len(points)):
            points[i].x += xs[i - 1]

    points = Pile[Point]([(1, 0)] * 100)
    running_sum(points, points["x"])
    assert list(points["x"]) == list(range(1, 101))


def test_views_over_a_byte_array():
    @packed.jit
    def bump(data, offset):
        point = packed.view(Point, data, offset)
        point.x += packed.sizeof(Point)
        return point

    data = np.zeros(11, np.uint8)
    point = bump(data, 3)
    point.y = 1
    assert bytes(data[3:]) == bytes(Point(8, 1))
    del data
    gc.collect()
    assert point == Point(8, 1)
    for offset in (4, -1):
        with pytest.raises(ValueError, match=r"8 bytes|negative"):
            bump(np.zeros(11, np.uint8), offset)
    with pytest.raises(AssignmentError):
        bump(np.frombuffer(bytes(8), np.uint8), 0)


def test_references_are_left_alone():
    class Named(PackedObject):
        name: str
        score: i32

    def promote(people):
        people.append(people[0])
        people[-1].score += 1
        people.swap(0, 2)
        people.swap_remove(1)
        return people.pop()

    for family in (Array, Pile):
        assert agree(promote, family[Named]([("a", 1), ("b", 2)])) == Named("a", 1)
