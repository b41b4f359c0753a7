import ctypes
from typing import Annotated

import pytest

import packed
from c_compiler import load_c
from packed import Bits, LayoutError, Length, PackedObject, f64, i32, u8, u32, u64
from packed.ffi import ctypes_type
from tests.schema.random_structs import random_structs


class Point(PackedObject, layout="c"):
    x: f64
    n: i32


def test_a_record_by_reference_and_by_value(tmp_path):
    source = "void grow(Point *p) { p->n++; } Point twice(Point p) { p.x *= 2; return p; }"
    library, ctype = load_c(packed.c_source(Point) + source, tmp_path), ctypes_type(Point)
    point = Point(1.5, 2)
    library.grow(ctypes.byref(ctype.from_buffer(point)))
    library.twice.restype = ctype
    result = library.twice(ctype.from_buffer(point))
    assert packed.view(Point, result) == Point(3.0, 3)
    assert ctypes_type(Point) is ctype


def test_ctypes_reads_what_random_classes_wrote(effort):
    structs, expressed = random_structs(1, 200 * effort), 0
    for struct in structs:
        try:
            ctype = ctypes_type(struct.cls)
        except LayoutError as error:
            assert "ctypes cannot express" in str(error)
            continue
        expressed += 1
        record = packed.zero(struct.cls)
        for leaf in struct.written:
            leaf.write(record)
        theirs = ctype.from_buffer(record)
        assert ctypes.sizeof(theirs) == packed.sizeof(struct.cls)
        for leaf in struct.written:
            value = leaf.read(theirs)
            if leaf.member.length:
                value = bytes(value)
                value = value if leaf.member.type == "bytes" else value.rstrip(b"\0").decode()
            assert value == leaf.value, struct.c() + leaf.path
    assert expressed > len(structs) / 3


def test_a_header_of_the_wire_and_a_variant():
    class Header(PackedObject, byteorder="big"):
        version: Annotated[u8, Bits(4)]
        flow: Annotated[u32, Bits(28)]
        name: Annotated[str, Length(3)]
        hops: u32 | None

    theirs = ctypes_type(Header).from_buffer(Header(6, 0xABCDEF1, "ab", 9))
    assert (theirs.version, theirs.flow, theirs.name) == (6, 0xABCDEF1, b"ab")
    assert (theirs.hops.tag, theirs.hops.u32) == (1, 9)


def test_what_ctypes_cannot_express():
    class Wide(PackedObject):
        low: Annotated[u8, Bits(3)]
        rest: Annotated[u64, Bits(64)]

    class Named(PackedObject):
        name: str

    with pytest.raises(LayoutError, match=r"Wide\.rest"):
        ctypes_type(Wide)
    with pytest.raises(TypeError, match="name"):
        ctypes_type(Named)
