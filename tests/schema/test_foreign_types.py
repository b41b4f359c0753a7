"""NumPy's and ctypes' types as annotations, and options that would not do as they say."""

import ctypes
import dataclasses
import re
from typing import Annotated, Final

import numpy as np
import pytest

import packed
from packed import Array, Bits, LayoutError, Ref, f32, f64, i8, i32, u8, u16, u64
from tests.schema.random_structs import record


@pytest.mark.parametrize(
    ("annotation", "meant"),
    [
        (ctypes.c_int, i32),
        (ctypes.c_ubyte, u8),
        (ctypes.c_uint64, u64),
        (ctypes.c_double, f64),
        (ctypes.c_bool, bool),
        (ctypes.c_uint16.__ctype_be__, Annotated[u16, packed.ByteOrder("big")]),
        (np.float32, f32),
        (np.uint16 | None, u16 | None),
        (Final[np.int8], Final[i8]),
        (np.bool_, bool),
        (Annotated[np.uint16, Bits(3)], Annotated[u16, Bits(3)]),
        (Annotated[int, np.uint16], u16),
    ],
)
def test_a_number_type_means_that_number(annotation, meant):
    ours, theirs = (record("T", {"a": each, "b": u8}, layout="c") for each in (meant, annotation))
    assert repr(packed.layout(theirs)) == repr(packed.layout(ours))
    assert (bytes(theirs(1, 2)), theirs(1).a) == (bytes(ours(1, 2)), 1)
    with pytest.raises(TypeError):
        theirs("anything")


def test_it_does_so_as_an_element_and_in_a_dataclass():
    assert Array[np.float32] is Array[ctypes.c_float] is Array[f32]
    fields = [("level", np.float32), ("either", np.int8 | str), ("any", np.floating)]
    rows = Array[dataclasses.make_dataclass("Plain", fields)]([(0.5, "text", np.float16(2))])
    assert (rows["level"].dtype, rows[0].either, type(rows[0].any)) == ("f4", "text", np.float16)


@pytest.mark.parametrize(
    ("annotation", "meant"),
    [
        (ctypes.c_void_p, "u64"),
        (ctypes.POINTER(ctypes.c_int), "u64"),
        (ctypes.c_char * 4, "Annotated[bytes, Length(4)]"),
        (ctypes.c_short * 3, "Annotated[Array[i16], Length(3)]"),
        (np.floating, "a type such as"),
        (np.float16 | None, "a type such as"),
        (Final[np.complex64], "a PackedObject class"),
        (np.datetime64, "Annotated[numpy.datetime64, Unit("),
    ],
)
def test_their_other_types_are_refused(annotation, meant):
    with pytest.raises(LayoutError, match=rf"T\.a: .*write {re.escape(meant)}"):
        record("T", {"a": annotation})


def test_references_that_are_meant():
    loose = record("T", {"a": np.ndarray, "b": Ref[np.float32], "c": str, "d": np.dtype})
    in_c = record("T", {"a": Ref[str], "b": Ref[str] | None, "c": Final[Ref[list]]}, layout="c")
    assert loose(b="anything").b == in_c(b="anything").b == "anything"


def test_a_reference_in_a_c_layout_has_no_bytes():
    named = record("T", {"name": str}, layout="c")("Ada")
    assert named.name == "Ada"
    for export in (bytes, memoryview, lambda each: packed.c_source(type(each))):
        with pytest.raises(TypeError, match=r"T\.name"):
            export(named)


def test_an_option_that_would_leave_every_field_as_it_is():
    little = record("Little", {"n": u16}, byteorder="little")
    with pytest.raises(LayoutError, match=r"with_byteorder\(Little, 'big'\)"):
        record("Big", {}, little, byteorder="big")
    with pytest.raises(LayoutError, match=r"layout='c'.* keep their places"):
        record("Aligned", {}, little, layout="c")
    with pytest.raises(LayoutError, match=r"pack=1.* keep their places"):
        record("Tight", {}, record("Aligned", {"n": u16}, layout="c"), pack=1)
    record("Same", {}, little, byteorder="little")
    record("Base", {}, byteorder="big")
    assert bytes(record("Mixed", {"m": u16}, little, byteorder="big")(1, 2)) == b"\1\0\0\2"
