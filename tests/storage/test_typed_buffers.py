"""A class laid over a buffer that declares a type of its own."""

import array
import ctypes
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import (
    Array,
    Bits,
    ByteOrder,
    LayoutError,
    Length,
    PackedObject,
    f32,
    f64,
    i32,
    u8,
    u16,
    u32,
    u64,
)
from tests.schema.random_structs import record


class Dense(PackedObject):
    kind: u8
    value: u32


class Padded(PackedObject, layout="c"):
    kind: u8
    value: u32


class CPadded(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_uint8), ("value", ctypes.c_uint32))


class CDense(ctypes.Structure):
    _layout_, _pack_, _fields_ = "ms", 1, CPadded._fields_


class CBig(ctypes.BigEndianStructure):
    _fields_ = (("x", ctypes.c_int32),)


PADDED = np.dtype([("kind", "u1"), ("value", "u4")], align=True)
X = record("X", {"x": i32})


@pytest.mark.parametrize(
    "make",
    [CPadded * 5, lambda: np.zeros(5, PADDED), lambda: Array[Padded].zeros(5)],
    ids=["ctypes", "numpy", "packed"],
)
def test_a_buffer_of_other_structs(make):
    buffer = make()
    for _ in range(2):  # the second time, on the quick paths
        with pytest.raises(LayoutError, match="Dense has 5 bytes, but the buffer's items have 8"):
            Array[Dense].from_buffer(buffer)
        with pytest.raises(LayoutError, match=r"value is 4 bytes at offset 1, .* at 4"):
            packed.view(Dense, memoryview(buffer), 8)
        with pytest.raises(LayoutError, match="4-byte uint, but the buffer has 1-byte uint"):
            Array[u32].from_buffer(buffer)
        with pytest.raises(LayoutError, match=r"Prefix\.spare .* padding"):
            packed.view(record("Prefix", {"kind": u8, "spare": u16}), buffer)
        assert len(Array[Padded].from_buffer(buffer, offset=8)) == 4
        assert len(Array[Dense].from_buffer(memoryview(buffer).cast("B"))) == 8
        assert packed.view(u32, buffer, 12) == 0


def test_a_packed_ctypes_structure():
    for _ in range(2):
        packed.view(Padded, bytes(8))
        with pytest.raises(LayoutError, match=r"Padded\.value"):
            packed.view(Padded, (CDense * 2)())
    assert len(Array[Dense].from_buffer((CDense * 2)())) == 2


def test_nested_structs():
    outer = np.zeros(2, [("value", "u2"), ("items", PADDED, 2)])
    assert packed.view(Padded, outer, 10) == Padded(0, 0)
    assert len(Array[Padded].from_buffer(outer, 2, count=2)) == 2
    with pytest.raises(LayoutError, match=r"Padded\.kind"):
        Array[Padded].from_buffer(outer, 2, count=3)
    with pytest.raises(LayoutError, match=r"Outer\.items\.value"):
        packed.view(record("Outer", {"value": u16, "items": Dense}), outer)


@pytest.mark.parametrize("element", [i32, X, Annotated[Array[X], Length(1)]])
@pytest.mark.parametrize(
    ("buffer", "words"),
    [
        (np.ones(4, [("x", "f4")]), "4-byte float"),
        (np.ones(4, [("other", "f4")]), "4-byte float"),
        (np.ones(4, [("x", ">i4")]), "big-endian int"),
        (np.ones(4, ">i4"), "big-endian int"),
        (np.ones(4, "f4"), "4-byte float"),
        (np.ones(4, "u4"), "4-byte uint"),
        (np.ones(4, "i8"), "8-byte int"),
        (np.ones(4, "i2"), "2-byte int"),
        (np.ones(4, "c8"), "4-byte float"),
        (np.ones(4, "?"), "1-byte bool"),
        (np.ones(4, "U1"), "4-byte"),
        (np.float32(1), "4-byte float"),
        (array.array("f", [1]), "4-byte float"),
        (memoryview(bytes(8)).cast("d"), "8-byte float"),
        ((ctypes.c_float * 2)(), "4-byte float"),
        ((CBig * 2)(), "big-endian int"),
        (Array[f32]([1.0]), "4-byte float"),
    ],
)
def test_another_type_or_byte_order_is_refused(element, buffer, words):
    packed.view(element, bytes(4))  # the next view of a class starts in C
    for over in (Array[element].from_buffer, lambda data: packed.view(element, data)):
        with pytest.raises(LayoutError, match=f"is 4-byte int, but the buffer has .*{words}"):
            over(buffer)


def test_every_place_of_an_item_is_checked():
    mixed = np.zeros(3, [("a", "i4", 1000), ("b", "f4")])
    assert len(Array[i32].from_buffer(mixed, count=1000)) == 1000
    with pytest.raises(LayoutError, match="4-byte float"):
        Array[i32].from_buffer(mixed, count=1001)
    with pytest.raises(LayoutError, match="the inside of 4-byte int"):
        packed.view(i32, np.zeros(2, "i4"), 1)


@pytest.mark.parametrize("dtype", ["u1", "i1", "S8", "V8", [("raw", "u1", 8)]])
def test_bytes_are_taken_on_trust(dtype):
    data = np.array([1.5, 2.5]).view(dtype)
    assert list(Array[f64].from_buffer(data)) == [1.5, 2.5]
    assert packed.view(record("Wide", {"a": f64, "b": f64}), data).b == 2.5


def test_types_that_agree():
    assert list(Array[Annotated[i32, ByteOrder("big")]].from_buffer(np.ones(2, ">i4"))) == [1, 1]
    pair = record("Pair", {"re": f64, "im": f64})
    assert Array[pair].from_buffer(np.array([1 + 2j]))[0].im == 2
    assert Array[pair].from_buffer(np.arange(4.0).reshape(2, 2))[1].re == 2

    class CNode(ctypes.Structure):
        _fields_ = (
            ("next", ctypes.c_void_p),
            ("data", ctypes.POINTER(ctypes.c_int)),
            ("name", ctypes.c_char * 4),
            ("low", ctypes.c_uint32, 3),
        )

    name, low = Annotated[str, Length(4)], Annotated[u32, Bits(3)]
    node = record("Node", {"next": u64, "data": u64, "name": name, "low": low}, layout="c")
    assert packed.view(node, CNode(8, None, b"ab", 5)) == node(8, 0, "ab", 5)


def test_an_array_is_a_buffer_for_its_own_class():
    fields = {
        "flag": bool,
        "bits": Annotated[u16, Bits(9)],
        "text": Annotated[str, Length(3)],
        "raw": Annotated[bytes, Length(2)],
        "maybe": f32 | None,
        "grid": Annotated[Array[Annotated[Array[X], Length(2)]], Length(2)],
        "big": Annotated[u16, ByteOrder("big")],
    }
    for element in (record("All", fields), *list(fields.values())[2:]):
        rows = Array[element].zeros(2)
        assert Array[element].from_buffer(rows) == rows
        assert Array[element].from_buffer(np.asarray(rows)) == rows
