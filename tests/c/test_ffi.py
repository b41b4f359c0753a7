import gc
import sys
import time
import weakref
from typing import Annotated

import pytest

import packed
import packed.ffi
from packed import (
    Array,
    AssignmentError,
    Bits,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    f64,
    i32,
    i64,
    u8,
    u16,
    u32,
)
from packed.ffi import declare, define, pointer, wrap
from platforms import C_LIBRARY, posix_only

cffi = pytest.importorskip("cffi")


class Point(PackedObject, layout="c"):
    x: i32
    y: i32


class Timespec(PackedObject, layout="c"):
    tv_sec: i64
    tv_nsec: i64


class Sample(PackedObject, layout="c"):
    flags: Annotated[u32, Bits(3)]
    code: Annotated[u16, Bits(16)]
    name: Annotated[str, Length(5)]
    corners: Annotated[Array[Point], Length(2)]
    weight: f64 | None


@pytest.fixture
def ffi():
    return cffi.FFI()


def test_the_public_names():
    names = [name for name in vars(packed.ffi) if not name.startswith("_")]
    assert sorted(names) == ["ctypes_type", "declare", "define", "include", "pointer", "wrap"]


@posix_only
def test_clock_gettime_fills_a_row(ffi):
    ffi.cdef(
        "struct timespec { long tv_sec, tv_nsec; }; int clock_gettime(int, struct timespec *);"
    )
    times = Array[Timespec].zeros(3)
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    address = pointer(ffi, times[1], "struct timespec")
    assert ffi.dlopen(C_LIBRARY).clock_gettime(time.CLOCK_MONOTONIC, address) == 0
    after = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    assert before <= times[1].tv_sec * 10**9 + times[1].tv_nsec <= after
    assert times[0] == times[2] == Timespec()


def test_a_class_stands_for_the_c_type_that_it_was_declared_as(ffi):
    class Interval(PackedObject, layout="c"):
        start: Timespec

    ffi.cdef("struct timespec { int64_t tv_sec, tv_nsec; };")
    timespec = declare(ffi, Timespec, "struct timespec")
    assert ffi.typeof(pointer(ffi, Timespec())).item is timespec
    assert declare(ffi, Interval).fields[0][1].type is timespec


@posix_only
def test_gmtime_r_fills_a_class_made_from_c(ffi):
    source = """struct tm { int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year, tm_wday, tm_yday,
                tm_isdst; long tm_gmtoff; const char *tm_zone; };"""
    ffi.cdef(source + "struct tm *gmtime_r(const long *, struct tm *);")
    tm = define(source)["tm"]
    date = tm()
    result = ffi.dlopen(C_LIBRARY).gmtime_r([951_782_400], pointer(ffi, date))
    assert (date.tm_year, date.tm_mon, date.tm_mday) == (100, 1, 29)
    assert ffi.string(ffi.cast("char *", date.tm_zone)) in (b"GMT", b"UTC")
    assert wrap(tm, result) == date


def test_qsort_sorts_an_array(ffi):
    declare(ffi, Point)
    ffi.cdef("void qsort(void *, size_t, size_t, int (*)(void *, void *));")
    points = Array[Point]((i * 37 % 101, i) for i in range(101))
    expected = sorted(map(packed.astuple, points))
    compare = ffi.callback("int(void *, void *)", lambda a, b: wrap(Point, a).x - wrap(Point, b).x)
    ffi.dlopen(C_LIBRARY).qsort(pointer(ffi, points), len(points), packed.sizeof(Point), compare)
    assert list(map(packed.astuple, points)) == expected


def test_memory_from_malloc_is_freed_after_its_last_view(ffi):
    ffi.cdef("void *malloc(size_t); void free(void *);")
    libc, freed = ffi.dlopen(C_LIBRARY), []
    memory = ffi.gc(libc.malloc(24), lambda address: freed.append(libc.free(address)))
    last = wrap(Point, memory, count=3)[2]
    last.y = 5
    assert ffi.cast("int *", memory)[5] == 5
    del memory
    gc.collect()
    assert not freed
    del last
    gc.collect()
    assert freed


def test_every_kind_of_field_crosses(ffi):
    sample = Sample(5, 0xBEEF, "abc", [Point(1, 2), Point(3, 4)], 1.5)
    address = pointer(ffi, sample)
    assert ffi.typeof(address) is ffi.typeof("Sample *")
    assert (address.flags, address.code, ffi.string(address.name)) == (5, 0xBEEF, b"abc")
    assert (address.corners[1].x, address.weight.tag, address.weight.f64) == (3, 1, 1.5)
    address.corners[0].y = 9
    assert sample.corners[0].y == 9


def test_arrays_of_numbers_and_empty_arrays(ffi):
    assert pointer(ffi, Array[u16]([1, 2]))[1] == 2
    rows = pointer(ffi, Array[Annotated[Array[u8], Length(2)]]([[1, 2], [3, 4]]))
    assert rows[1][0] == 3
    assert len(wrap(Point, pointer(ffi, Array[Point]()), count=0)) == 0
    assert list(wrap(i32, ffi.new("int[]", [4, 5]), count=2)) == [4, 5]


def test_a_pointer_keeps_and_pins_its_storage(ffi):
    points = Array[Point]([(1, 2)])
    address = pointer(ffi, points)
    with pytest.raises(BufferError):
        points.append(Point())
    ffi.release(address)
    points.append(Point(3, 4))
    address, alive = pointer(ffi, points[1]), weakref.ref(points)
    del points
    gc.collect()
    assert (alive() is not None, address.y) == (True, 4)


def test_what_cannot_be_pointed_at(ffi):
    class Named(PackedObject):
        name: str

    for source, error, message in [
        (Pile[Point].zeros(2), TypeError, r"Array\[Point\]"),
        (Pile[Point].zeros(2)[0], BufferError, None),
        (Array[Point].zeros(4)[::2], ValueError, "copy"),
        (packed.view(Point, bytearray(9), 1), ValueError, "multiple of 4"),
        (Array[Point].from_buffer(bytes(8)), AssignmentError, "const=True"),
        (Named(), TypeError, r"Named\.name"),
        (b"bytes", TypeError, "a record or an Array"),
    ]:
        with pytest.raises(error, match=message):
            pointer(ffi, source)
    assert pointer(ffi, packed.view(Point, bytes(Point(1, 2))), const=True).y == 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ("int y, x;", r"Point\.x is at offset 0.*at offset 4"),
        ("int x; float y;", r"Point\.y is i32.*float"),
        ("int x; unsigned y;", r"Point\.y is i32.*unsigned"),
        ("int x; short y;", r"Point\.y is i32.*short"),
        ("int x; int y : 31;", r"Point\.y is at offset 4.*bits 32 to 62"),
        ("int x, y[1];", r"Point\.y is i32.*int\[1\]"),
        ("int x, height;", r"Point\.y is not a member"),
        ("int x, y, z;", "member z that Point lacks"),
        ("int x, y; int : 8;", "Point has 8 bytes.*has 12"),
    ],
)
def test_a_mismatch_is_named_on_every_route(ffi, members, message):
    ffi.cdef(f"typedef struct {{ {members} }} Point;")
    for route in (
        lambda: declare(ffi, Point),
        lambda: declare(ffi, Sample),
        lambda: pointer(ffi, Point()),
        lambda: wrap(Point, ffi.new("Point *")),
    ):
        with pytest.raises(LayoutError, match=message):
            route()


def test_declaring_twice_packing_and_forward_declarations(ffi):
    class Dense(PackedObject):
        a: u8
        inner: Point

    class Halved(PackedObject, layout="c", pack=2):
        a: u8
        inner: Point

    ffi.cdef("typedef struct Point Point; struct Dense; int use(Point *);")
    assert declare(ffi, Dense) is declare(ffi, Dense) is ffi.typeof("struct Dense")
    assert (ffi.sizeof("Dense"), ffi.sizeof(declare(ffi, Halved))) == (9, 10)


def test_what_cffi_cannot_express_leaves_it_unchanged(ffi):
    class DenseBits(PackedObject):
        inner: Point
        bits: Annotated[u8, Bits(3)]

    class PackedBits(PackedObject, layout="c", pack=2):
        inner: Point
        a: Annotated[u8, Bits(7)]
        b: Annotated[u8, Bits(7)]

    class Wire(PackedObject, byteorder="big" if sys.byteorder == "little" else "little"):
        number: u32

    refused = [(DenseBits, "dense bitfield"), (Wire, "byte order")]
    refused += [] if sys.platform == "win32" else [(PackedBits, r"\.b")]  # none straddles there
    for cls, message in refused:
        with pytest.raises(LayoutError, match=message):
            declare(ffi, cls)
    assert ffi.list_types() == ([], [], [])
    ffi.cdef("struct wire { uint32_t number; };")
    with pytest.raises(LayoutError, match="byte order"):
        wrap(Wire, ffi.new("struct wire *"))


def test_a_base_matches_a_first_member_and_a_nested_union_an_anonymous_one(ffi):
    class Either(PackedObject, layout="c", union=True):
        whole: i32
        byte: u8

    class Point3(Point):
        extra: Either

    ffi.cdef(
        "struct p { int x, y; }; struct q { struct p super; union { int whole; uint8_t byte; }; };"
    )
    point = wrap(Point3, ffi.new("struct q *", [[1, 2], 3]))
    assert (point.y, point.extra.whole) == (2, 3)


def test_wrap_keeps_structs_and_arrays_alive_and_within_bounds(ffi):
    declare(ffi, Point)
    point = wrap(Point, ffi.new("Point *", [1, 2])[0])
    points = wrap(Point, ffi.new("Point[]", [[3, 4], [5, 6]]), count=2)
    reusing = [ffi.new("Point[2]") for _ in range(50)] + [ffi.new("Point *") for _ in range(50)]
    assert (point, points[1]) == (Point(1, 2), Point(5, 6))
    for short in (reusing[0], reusing[-1], reusing[-1][0], ffi.new("char[23]")):
        with pytest.raises(ValueError, match="needs 24 bytes"):
            wrap(Point, short, count=3)


def test_what_cannot_be_wrapped(ffi):
    ffi.cdef("struct hidden;")
    for cdata, error, message in [
        (ffi.NULL, ValueError, "NULL"),
        (ffi.cast("int", 5), TypeError, "pointer"),
        (12345, TypeError, "cffi data"),
        (ffi.new("double[4]"), LayoutError, "double"),
        (ffi.new("void **"), LayoutError, r"void \*"),
        (ffi.cast("struct hidden *", 8), LayoutError, "opaque"),
    ]:
        with pytest.raises(error, match=message):
            wrap(Point, cdata)


def test_the_ffi_of_a_generated_module(ffi, tmp_path):
    ffi.cdef("typedef struct { int x, y; } Point;")
    ffi.set_source("generated", None)
    ffi.emit_python_code(str(tmp_path / "generated.py"))
    module = {}
    exec((tmp_path / "generated.py").read_text(), module)
    assert pointer(module["ffi"], Point(1, 2)).y == 2
    with pytest.raises(LayoutError, match="no type named Timespec"):
        pointer(module["ffi"], Timespec())
