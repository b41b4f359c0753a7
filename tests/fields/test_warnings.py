"""What is allowed, but was hardly meant."""

import ctypes
import dataclasses
import re
from typing import Final

import numpy as np
import pytest

import packed
from packed import Array, PackedObject, PackedWarning, Ref, u8, u16, u32
from random_structs import record

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("annotation", "meant"),
    [
        (ctypes.c_int, "i32"),
        (ctypes.c_ubyte, "u8"),
        (ctypes.c_double, "f64"),
        (ctypes.c_bool, "bool"),
        (ctypes.c_void_p, "u64"),
        (ctypes.POINTER(ctypes.c_int), "u64"),
        (ctypes.c_char * 4, "Annotated[bytes, Length(4)]"),
        (ctypes.c_short * 3, "Annotated[Array[i16], Length(3)]"),
        (np.float32, "f32"),
        (np.uint16 | None, "u16"),
        (Final[np.int8], "i8"),
        (np.bool_, "bool"),
        (np.floating, "a type such as"),
        (np.datetime64, "Annotated[numpy.datetime64, Unit("),
    ],
)
def test_a_foreign_number_type_stays_a_reference(annotation, meant):
    with pytest.warns(PackedWarning, match=rf"T\.a .*write {re.escape(meant)}"):
        cls = record("T", {"a": annotation})
    assert cls("anything").a == "anything"


def test_the_warning_names_the_users_line_once():
    with pytest.warns(PackedWarning) as caught:

        class Sample(PackedObject):
            level: "np.float32"
            n: u16

        class Child(Sample):
            pass

        packed.with_byteorder(Child, "big")
        Array[dataclasses.make_dataclass("Plain", [("level", np.float32)])]

    assert [each.filename for each in caught] == [__file__] * 2


def test_references_that_are_meant():
    record("T", {"a": np.ndarray, "b": Ref[np.float32], "c": str, "d": np.dtype})
    record("T", {"a": Ref[str], "b": Ref[str] | None, "c": Final[Ref[list]]}, layout="c")


def test_a_reference_in_a_c_struct():
    with pytest.warns(PackedWarning, match=r"T\.name .*Annotated\[str, Length\(n\)\]"):
        record("T", {"name": str}, layout="c")


def test_a_byte_order_that_leaves_inherited_fields_as_they_are():
    little = record("Little", {"n": u16}, byteorder="little")
    with pytest.warns(PackedWarning, match=r"with_byteorder\(Little, 'big'\)"):
        assert bytes(record("Big", {}, little, byteorder="big")(1)) == b"\1\0"
    record("Same", {}, little, byteorder="little")
    record("Base", {}, byteorder="big")
    assert bytes(record("Mixed", {"m": u16}, little, byteorder="big")(1, 2)) == b"\1\0\0\2"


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


PADDED = np.dtype([("kind", "u1"), ("value", "u4")], align=True)


@pytest.mark.parametrize(
    "make",
    [CPadded * 5, lambda: np.zeros(5, PADDED), lambda: Array[Padded].zeros(5)],
    ids=["ctypes", "numpy", "packed"],
)
def test_a_buffer_of_other_structs(make):
    buffer = make()
    for _ in range(2):  # the second time, on the quick paths
        with pytest.warns(PackedWarning, match="Dense has 5 bytes, but the buffer's items have 8"):
            assert len(Array[Dense].from_buffer(buffer)) == 8
        with pytest.warns(PackedWarning, match="value is 4 bytes at offset 1, .* at 4") as caught:
            packed.view(Dense, memoryview(buffer), 8)
        assert caught[0].filename == __file__
        assert len(Array[Padded].from_buffer(buffer, offset=8)) == 4
        assert len(Array[Dense].from_buffer(memoryview(buffer).cast("B"))) == 8
        assert len(Array[u32].from_buffer(buffer)) == 10
        packed.view(record("Prefix", {"kind": u8, "spare": u16}), buffer)


def test_a_packed_ctypes_structure_and_plain_numbers():
    for _ in range(2):
        packed.view(Padded, bytes(8))
        with pytest.warns(PackedWarning, match=r"Padded\.value"):
            packed.view(Padded, (CDense * 2)())
    Array[Dense].from_buffer((CDense * 2)())
    Array[Dense].from_buffer(np.zeros(5))


def test_nested_structs():
    outer = np.zeros(2, [("value", "u2"), ("items", PADDED, 2)])
    packed.view(Padded, outer, 10)
    Array[Padded].from_buffer(outer, 2, count=2)
    with pytest.warns(PackedWarning, match=r"Outer\.items\.value"):
        packed.view(record("Outer", {"value": u16, "items": Dense}), outer)
