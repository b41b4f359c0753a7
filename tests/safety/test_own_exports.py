"""A container or record that keeps an export of itself is freed, and no export dangles."""

import ctypes
import gc
import weakref
from typing import Annotated, Any

import numpy as np
import pytest

import packed
from packed import Array, HashMap, Length, PackedObject, Pile, f64, i32


class Witness:
    pass


class Point(PackedObject):
    x: i32


class Noted(PackedObject):
    x: i32
    home: Point
    fixed: Annotated[Array[f64], Length(2)]
    note: Any


class Track(PackedObject):
    steps: Array[f64]
    note: Any


class Points(Array[Point]):
    pass


class Columns(Pile[Point]):
    pass


def noted():
    return Noted(7, Point(7), [7, 7], None)


def in_map():
    tracks = HashMap[i32, Track]({1: ([7], None)})
    return tracks[1], np.asarray(tracks[1].steps)


def case(make, export, holder=lambda root: root):
    def build():
        root = make()
        return holder(root), export(root)

    return build


CASES = {
    "a pile's column": case(lambda: Pile[Noted]([noted()]), lambda a: a["x"], lambda a: a[0]),
    "a subclass's column": case(lambda: Columns([(7,)]), lambda a: a["x"][:]),
    "a subclass's rows": case(lambda: Points([(7,)]), lambda a: np.asarray(a)["x"]),
    "a subclass's buffer": case(lambda: Points([(7,)]), lambda a: np.frombuffer(a, "i4")),
    "a memoryview": case(lambda: Points([(7,)]), lambda a: memoryview(a).cast("B").cast("i")),
    "shared memory": case(lambda: Columns.shared([(7,)]), lambda a: a["x"]),
    "a foreign buffer": case(lambda: Points.from_buffer((ctypes.c_int * 1)(7)), lambda a: a["x"]),
    "a fixed array": case(noted, lambda record: np.asarray(record.fixed)),
    "a nested record": case(noted, lambda record: np.frombuffer(record.home, "i4")),
    "a list": case(lambda: Track([7], None), lambda record: np.asarray(record.steps)),
    "a map's value": in_map,
}


@pytest.mark.parametrize("build", CASES.values(), ids=CASES)
@pytest.mark.parametrize("is_kept_outside", [False, True])
def test_what_keeps_its_own_export_is_freed(build, is_kept_outside):
    holder, export = build()
    holder.note = {"cache": export, "witness": Witness(), "cycle": holder}
    witness = weakref.ref(holder.note["witness"])
    outside = export if is_kept_outside else [7]
    del holder, export
    gc.collect()
    assert witness() is None
    build()  # would take over memory that had been freed
    assert outside[0] == 7


@pytest.mark.parametrize("build", CASES.values(), ids=CASES)
def test_an_export_outlives_its_owner(build):
    holder, export = build()
    holder.note = Witness()
    witness = weakref.ref(holder.note)
    del holder
    export[0] += 1
    assert (witness(), export[0]) == (None, 8)


def test_the_last_export_frees_the_memory():
    data = bytearray(8)
    first, second = (points := Points.from_buffer(data))["x"], memoryview(points)
    del points, first
    with pytest.raises(BufferError):
        data.clear()
    del second
    data.clear()


def test_an_export_still_stops_growth():
    points = Points([(1,)])
    with memoryview(points), pytest.raises(BufferError):
        points.append((2,))
    points.append((2,))


class Packet(bytearray):
    pass


@pytest.mark.parametrize("over", [packed.view, lambda cls, data: Array[cls].from_buffer(data)[0]])
def test_a_buffer_that_keeps_its_own_view_is_freed(over):
    for _ in range(2):  # the second view of a class is made in C
        packet = Packet(4)
        packet.header = view = over(Point, packet)
        alive = weakref.ref(packet)
        del packet
        gc.collect()
        assert alive().header is view
        del view
        gc.collect()
        assert alive() is None


def test_a_long_chain_of_exports_is_freed():
    data = bytearray(4)
    head = data
    for _ in range(20_000):
        head = Points.from_buffer(head)
    del head
    data.clear()
