import array
import ctypes
import gc
import struct
import sys
import weakref
from typing import Annotated

import pytest

import packed
from packed import Array, AssignmentError, Length, PackedObject, Pile, i32, u8, u16


class Point(PackedObject, byteorder="little"):
    x: i32
    y: i32


class Path(PackedObject):
    start: Point
    steps: Annotated[Array[u8], Length(2)]


class Named(PackedObject):
    name: str


@pytest.fixture(autouse=True)
def quick_path():
    """The first view of a class is made in Python, and later ones in C."""
    packed.view(Point, bytes(8))


def numbers(count):
    return bytearray(struct.pack(f"<{count}i", *range(count)))


@pytest.mark.parametrize("offset", range(9))
def test_a_view_reads_and_writes_at_any_alignment(offset):
    data = bytearray(offset) + numbers(3)
    point = packed.view(Point, data, offset)
    assert (type(point), point) == (Point, Point(0, 1))
    point.y = -7
    assert struct.unpack_from("<3i", data, offset) == (0, -7, 2)


def test_view_takes_keywords_and_any_element_type():
    assert packed.view(Point, buffer=numbers(3), offset=4) == Point(1, 2)
    assert packed.view(Annotated[u16, packed.ByteOrder("big")], b"\0\1\2", 1) == 0x102
    assert packed.view(Point | None, b"\1" + numbers(2)) == Point(0, 1)


@pytest.mark.parametrize(
    "make",
    [bytes, memoryview, lambda b: array.array("i", b), (ctypes.c_int32 * 2 * 2).from_buffer],
)
def test_any_contiguous_buffer_is_counted_in_bytes(make):
    assert list(Array[Point].from_buffer(make(numbers(4)))) == [Point(0, 1), Point(2, 3)]
    assert packed.view(Point, make(numbers(4)), 4) == Point(1, 2)


def test_offset_and_count():
    assert list(Array[Point].from_buffer(numbers(6), offset=4, count=2)) == [
        Point(1, 2),
        Point(3, 4),
    ]
    assert len(Array[Point].from_buffer(numbers(2), offset=8)) == 0
    assert len(Array[Point].from_buffer(b"")) == 0


def test_a_view_keeps_its_buffer_alive_and_in_place_for_as_long_as_it_lives():
    data = array.array("i", numbers(2))
    alive = weakref.ref(data)
    point = packed.view(Point, data)
    with pytest.raises(BufferError):
        data.append(0)
    del data
    gc.collect()
    assert point.y == 1
    del point
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: packed.view(Point, bytes(7)), "Point needs 8 bytes, but the buffer has 7"),
        (lambda: packed.view(Point, bytes(9), 2), "8 bytes at offset 2 .*10 in all.* has 9"),
        (lambda: packed.view(Point, bytes(9), -1), "negative"),
        (lambda: packed.view(Point, bytes(9), 2**63 - 1), "has 9"),
        (lambda: packed.view(Point, bytes(9), 2**70), "has 9"),
        (lambda: packed.view(Point, memoryview(bytes(32))[::2]), "contiguous"),
        (lambda: Array[Point].from_buffer(bytes(19)), "19 bytes.*8-byte Point.*count=2"),
        (lambda: Array[Point].from_buffer(bytes(16), count=3), "24 bytes.*has 16"),
        (lambda: Array[Point].from_buffer(bytes(16), count=2**61), "has 16"),
        (lambda: Array[Point].from_buffer(bytes(16), count=-1), "negative"),
        (lambda: Array[Point].from_buffer(bytes(16), offset=17), "past the end"),
    ],
)
def test_a_range_that_does_not_fit_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("over", [packed.view, lambda cls, data: Array[cls].from_buffer(data)])
def test_pointers_are_never_seen_as_bytes(over):
    with pytest.raises(TypeError, match=r"Named\.name"):
        over(Named, bytes(8))
    with pytest.raises(TypeError, match="Python objects"):
        over(Point, (ctypes.py_object * 1)("text"))
    with pytest.raises(TypeError, match="bytes-like"):
        over(Point, "12345678")


def test_numpy_arrays_as_buffers():
    np = pytest.importorskip("numpy")
    assert packed.view(Point, np.array([(1, 2)], dtype=[("O", "<i4"), ("Oh", "<i4")])) == Point(
        1, 2
    )
    assert len(Array[Point].from_buffer(np.zeros((0, 2), "i4"))) == 0
    with pytest.raises(TypeError, match="Python objects"):
        packed.view(Point, np.zeros(1, dtype=[("a", "i8"), ("b", "O")]))
    with pytest.raises(ValueError, match="contiguous"):
        packed.view(Point, np.zeros((2, 2), "i4").T)


def test_read_only_reaches_every_view_and_slice():
    data = bytes(20)
    paths = Array[Path].from_buffer(data)
    writes = [
        lambda: setattr(packed.view(Point, data), "x", 1),
        lambda: setattr(paths[0].start, "x", 1),
        lambda: setattr(paths[1:][0].start, "x", 1),
        lambda: paths[0].steps.__setitem__(0, 1),
        lambda: paths[0].start.copy_from(Point(1, 1)),
        lambda: paths.store(0, Path(Point(1, 1))),
        lambda: paths.swap(0, 1),
    ]
    for write in writes:
        with pytest.raises(AssignmentError):
            write()
    assert memoryview(paths).readonly
    assert memoryview(packed.view(Point, data)).readonly
    assert data == bytes(20)


def test_the_length_is_fixed_but_a_copy_is_free():
    points = Array[Point].from_buffer(numbers(4))
    for change in (lambda: points.append(Point()), points.pop, points.clear):
        with pytest.raises(AssignmentError):
            change()
    copied = points.copy()
    copied.append(Point())
    assert (len(points), len(copied)) == (2, 3)


def test_closing_gives_the_buffer_back():
    data = numbers(2)
    with Array[Point].from_buffer(data) as points:
        point = points[0]
    data.clear()
    with pytest.raises(ValueError, match="closed"):
        _ = point.x


@pytest.mark.parametrize("container", [Array, Pile])
def test_a_container_that_owns_its_memory_has_nothing_to_close(container):
    points = container[Point].zeros(1)
    with pytest.raises(TypeError, match="nothing to close"):
        points.close()
    assert len(points) == 1


def test_an_element_type_is_needed():
    with pytest.raises(TypeError, match=r"Array\[T\]"):
        Array.from_buffer(bytes(8))


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs __buffer__")
@pytest.mark.parametrize("flags", [0, 4], ids=["simple", "format"])
def test_an_export_with_no_shape_is_of_bytes(flags):
    class Empty(PackedObject):
        pass

    for source in (Point(1, 2), Array[Point]([(1, 2), (3, 4)]), Empty(), Array[Empty].zeros(3)):
        assert source.__buffer__(flags).tolist() == list(bytes(source))


def test_a_subclass_over_a_buffer_or_file_keeps_its_class(tmp_path):
    class Points(Array[Point]):
        pass

    path = tmp_path / "points"
    path.write_bytes(bytes(Point(1, 2)))
    for points in (Points.from_buffer(path.read_bytes()), Points.map_file(path)):
        with points:
            assert (type(points), points) == (Points, [Point(1, 2)])
            assert type(type(points[:]).from_buffer(bytes(8))) is Array[Point]
