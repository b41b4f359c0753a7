"""Shared memory and writable mappings on their way to other processes."""

import copy
import gc
import multiprocessing
import os
import pickle
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Annotated

import pytest

import packed
from packed import Array, Length, PackedObject, Pile, Ref, StaleViewError, i32, i64
from platforms import posix_only


class Point(PackedObject):
    x: i32


@dataclass
class Plain:
    x: i32


class Shape(PackedObject, layout="c"):
    hits: i64
    centre: Point
    corners: Annotated[Array[Point], Length(2)]
    maybe: Point | None
    plain: Annotated[Array[Plain], Length(1)]


SHAPE = Shape(0, Point(1), [Point(2), Point(3)], Point(4), [Plain(5)])
SPAWN = multiprocessing.get_context("spawn")


def sent(value):
    return pickle.loads(ForkingPickler.dumps(value))


def exists(name):
    try:
        Array[Point].attach(name).close()
    except FileNotFoundError:
        return False
    return True


@pytest.fixture(params=[Array, Pile, "file"])
def shapes(request, tmp_path):
    (tmp_path / "f").write_bytes(bytes(SHAPE) * 3)
    is_file = request.param == "file"
    with (
        Array[Shape].map_file(tmp_path / "f", "r+")
        if is_file
        else request.param[Shape].shared([SHAPE] * 3) as shapes
    ):
        yield shapes


@pytest.mark.parametrize(
    ("part", "point"),
    [
        ("shapes", "[1].centre"),
        ("shapes[::-1]", "[1].centre"),
        ("shapes[1]", ".centre"),
        ("shapes.cursor(1)", ".centre"),
        ("shapes[1].centre", ""),
        ("shapes[1].corners", "[1]"),
        ("shapes[1].corners[1:]", "[0]"),
        ("shapes[1].corners[1]", ""),
        ("shapes[1].maybe", ""),
        ("shapes[1].plain[0]", ""),
    ],
)
def test_a_write_to_any_part_lands(shapes, part, point):
    received = sent(sent(eval(part)))
    eval("received" + point, {"received": received}).x = 77
    assert eval(part + point).x == 77
    assert shapes[0] == shapes[2] == SHAPE


def test_parts_of_one_message_lie_in_its_whole(shapes):
    record, whole = sent((shapes[2], shapes))
    assert packed.same(record, whole[2])


def test_closing_what_was_received_closes_nothing_else(shapes):
    first, second = sent(shapes), sent(shapes)
    first.flush()
    first.close()
    second[0].hits = 3
    assert shapes[0].hits == 3


def test_a_member_that_changes_on_its_way_is_stale(shapes):
    message = ForkingPickler.dumps(shapes[0].maybe)
    shapes[0].maybe = None
    with pytest.raises(StaleViewError, match="on its way"):
        pickle.loads(message)


def bump(shape):
    shape.hits += 1
    return shape


def test_a_pool_that_maps_over_records_changes_them(shapes):
    with SPAWN.Pool(1) as pool:
        results = pool.map(bump, shapes, chunksize=1)
    assert [shape.hits for shape in shapes] == [shape.hits for shape in results] == [1, 1, 1]


@posix_only
def test_many_records_share_one_descriptor(shapes):
    kept = [sent(shapes[0])]
    before = len(os.listdir("/dev/fd"))
    kept += [sent(shapes[0]) for _ in range(50)]
    assert len(os.listdir("/dev/fd")) <= before


def test_what_is_not_shared_travels_as_a_copy(shapes, tmp_path):
    with Array[Shape].map_file(tmp_path / "f") as read_only:
        for shape in (copy.copy(shapes[0]), Pile[Shape]([SHAPE])[0], read_only[0]):
            bump(sent(shape))
            assert (sent(shape), sent(shape.corners)) == (SHAPE, SHAPE.corners)
    assert pickle.loads(pickle.dumps(shapes[0])) == SHAPE


def test_a_subclass_keeps_its_attributes():
    with Named.shared(2) as points:
        points.title, points.last = "two", points[1]
        received = sent(points)
        assert (type(received), received.title) == (Named, "two")
        assert packed.same(received.last, received[1])


class Named(Array[Point]):
    pass


class Holder(PackedObject):
    target: Ref[Point]


@pytest.mark.parametrize("family", [Array, Pile])
def test_any_other_pickle_of_shared_memory_is_refused(family):
    with family[Point].shared([(1,), (2,)]) as points:
        for value in (points, points[1:], {"state": points}, Holder(points[0]), sent(points)):
            with pytest.raises(TypeError, match=r"copy\(\).*attach"):
                pickle.dumps(value)
        assert pickle.loads(pickle.dumps(points.copy())) == copy.deepcopy(points) == points
        assert packed.same(sent(Holder(points[1])).target, points[1])


def test_a_dropped_container_is_removed_with_its_last_view():
    points = Array[Point].shared(2)
    name, view, column = points.name, points[1], points["x"]
    del points, view
    assert exists(name)
    del column
    assert not exists(name)


def test_a_dropped_container_that_was_sent_is_removed():
    points = Array[Point].shared(2)
    name = points.name
    with SPAWN.Pool(1) as pool:
        assert pool.map(len, [points[:1], points]) == [1, 2]
    del points
    gc.collect()
    assert not exists(name)


def test_an_unread_message_keeps_the_name_until_it_is_read():
    points = Array[Point].shared([(7,)])
    name, message = points.name, ForkingPickler.dumps(points)
    del points
    Array[Point].shared(1).close()
    received = pickle.loads(message)
    assert received == [Point(7)]
    Array[Point].shared(1).close()
    assert not exists(name)
    with pytest.raises(FileNotFoundError, match="closed or dropped"):
        sent(received[0])
