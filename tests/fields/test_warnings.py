"""What is allowed, but was hardly meant."""

import ctypes
import dataclasses
import re
from typing import Final

import numpy as np
import pytest

import packed
from packed import Array, PackedObject, PackedWarning, Ref, u16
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
