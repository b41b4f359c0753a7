"""What each kind of field accepts, refuses and reads back."""

import enum
import math
import struct
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    Bits,
    ByteOrder,
    Encoding,
    Length,
    PackedObject,
    Pile,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)
from tests.records.shapes import Point

RANGES = [
    (i8, -(2**7), 2**7 - 1),
    (i16, -(2**15), 2**15 - 1),
    (i32, -(2**31), 2**31 - 1),
    (i64, -(2**63), 2**63 - 1),
    (int, -(2**63), 2**63 - 1),
    (u8, 0, 2**8 - 1),
    (u16, 0, 2**16 - 1),
    (u32, 0, 2**32 - 1),
    (u64, 0, 2**64 - 1),
    (Annotated[i32, Bits(5)], -16, 15),
    (Annotated[u64, Bits(48)], 0, 2**48 - 1),
    (Annotated[i64, Bits(64)], -(2**63), 2**63 - 1),
]


def holder(annotation, **options):
    body = {"__annotations__": {"before": Annotated[u8, Bits(3)], "value": annotation}}
    return type(PackedObject)("Holder", (PackedObject,), body, **options)


def everywhere(cls):
    return cls(), Array[cls].zeros(2)[1], Pile[cls].zeros(2)[1]


@pytest.mark.parametrize("byteorder", ["little", "big"])
@pytest.mark.parametrize(("annotation", "least", "most"), RANGES)
def test_integers_hold_exactly_their_range(annotation, least, most, byteorder):
    for record in everywhere(holder(annotation, byteorder=byteorder)):
        record.before = 5
        for value in (least, 1, most):
            record.value = value
            assert (record.before, record.value) == (5, value)
        for value in (least - 1, most + 1, 10**5000):
            with pytest.raises(OverflowError, match=rf"Holder\.value .*range {least} to {most}"):
                record.value = value
        assert record.value == most


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize(
    ("annotation", "value", "error"),
    [
        (u8, 260, OverflowError),
        (u32, -1, OverflowError),
        (i32, 7.9, TypeError),
        (i32, 7.0, TypeError),
        (i32, "7", TypeError),
        (i32, None, TypeError),
        (f32, 1e39, OverflowError),
        (f64, 10**400, OverflowError),
        (f64, Decimal("1e400"), OverflowError),
        (f64, "1.5", TypeError),
        (f64, np.complex64(1 + 2j), TypeError),
        (f64, np.datetime64(5, "ns"), TypeError),
        (f64, np.timedelta64(5, "ns"), TypeError),
        (f64, np.void(b"12"), TypeError),
        (bool, 2, OverflowError),
        (bool, "yes", TypeError),
    ],
)
def test_a_value_that_does_not_fit_changes_nothing(family, annotation, value, error):
    cls = holder(annotation)
    records = family[cls]([(1, 1)])
    attempts = [
        lambda: setattr(records[0], "value", value),
        lambda: cls(2, value),
        lambda: records.emplace(2, value),
        lambda: records[0].__init__(2, value),
    ]
    if repr(value) != "7.0":  # a row is data, in which a whole float stands for an integer
        attempts.append(lambda: records.extend([(3, 0), (2, value)]))
        attempts.append(lambda: records.copy_from([(2, value)]))
    for attempt in attempts:
        with pytest.raises(error, match=r"Holder\.value"):
            attempt()
        assert records == [cls(1, 1)]


def test_the_error_names_class_field_type_and_value():
    class Order(PackedObject):
        shares: u32

    with pytest.raises(OverflowError) as caught:
        Order(-100)
    assert str(caught.value) == "Order.shares is u32 and cannot hold -100 (range 0 to 4294967295)"


def test_other_number_types_count_as_numbers():
    assert holder(i32)(value=np.uint8(7)).value == 7
    assert holder(i32)(value=np.True_).value == 1
    assert holder(bool)(value=np.True_).value is True
    assert holder(f64)(value=np.float32(0.5)).value == 0.5
    assert holder(f64)(value=Fraction(1, 4)).value == 0.25
    assert repr(holder(f64)(value=3).value) == "3.0"


def test_floats_round_to_nearest_and_keep_infinity():
    cls = holder(f32)
    assert cls(value=0.1).value == struct.unpack("f", struct.pack("f", 0.1))[0]
    assert cls(value=-math.inf).value == -math.inf
    assert math.isnan(cls(value=math.nan).value)


def test_any_byte_but_zero_is_true():
    cls = holder(bool)
    assert packed.view(cls, b"\0\x80").value is True
    assert packed.view(cls, b"\0\x80") == cls(value=True)


def test_byte_order_reaches_arrays_but_not_nested_records():
    class Header(PackedObject, byteorder="big"):
        words: Annotated[Array[u16], Length(2)]
        little: Annotated[u16, ByteOrder("little")]
        point: Point

    header = Header([1, 2], 3, Point(4, 5))
    assert bytes(header) == b"\0\1\0\2\3\0" + struct.pack("=ii", 4, 5)
    assert header.words == [1, 2]
    assert isinstance(header.words, Array)


def test_bytes_are_exact():
    record = holder(Annotated[bytes, Length(4)])(value=bytearray(b"\7\0\0\0"))
    for value, error in ((b"abc", ValueError), (b"abcde", ValueError), ("abcd", TypeError)):
        with pytest.raises(error, match=r"Holder\.value"):
            record.value = value
    assert record.value == b"\7\0\0\0"


def test_text_is_padded_and_stripped():
    record = holder(Annotated[str, Length(6), Encoding("latin-1", pad=" ")])(value="Côte")
    assert bytes(record)[1:] == b"C\xf4te  "
    for value in ("end ", "too long", "€"):
        with pytest.raises(ValueError, match=r"Holder\.value"):
            record.value = value
    assert record.value == "Côte"


def test_zeroed_text_is_empty_whatever_its_padding():
    cls = holder(Annotated[str, Length(4), Encoding("ascii", pad=" ")])
    assert cls().value == ""
    assert cls() == cls(value="")
    with pytest.raises(ValueError, match="padding"):
        cls(value="a\0")


def test_bytes_that_are_not_text_raise():
    with pytest.raises(ValueError, match=r"Holder\.value .*not utf-8"):
        _ = packed.view(holder(Annotated[str, Length(2)]), b"\0\xff\xfe").value


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


@pytest.mark.parametrize("annotation", [Annotated[Side, u8], Annotated[Side, Bits(3)]])
def test_enums_read_as_members_or_plain_numbers(annotation):
    for record in everywhere(holder(annotation)):
        record.value = 2
        assert record.value is Side.SELL
        record.value = 7
        assert repr(record.value) == "7"


def test_flags_combine():
    assert holder(Annotated[Access, u16])(value=3).value is Access.READ | Access.WRITE


def test_fixed_arrays_nest_and_keep_their_length():
    cls = holder(Annotated[Array[Annotated[Array[i16], Length(2)]], Length(3)])
    assert packed.sizeof(cls) == 13
    for record in everywhere(cls):
        record.value[2][1] = 9
        record.value[0].copy_from(iter([1, 2]))
        assert record.value == [[1, 2], [0, 0], [0, 9]]
        with pytest.raises(IndexError):
            record.value[3]
        with pytest.raises(ValueError, match=r"Holder\.value"):
            record.value[0].copy_from([1, 2, 3])
        with pytest.raises(AssignmentError, match="fixed length"):
            record.value[0].append(1)
        with pytest.raises(AssignmentError, match="copy_from"):
            record.value = [[0, 0]] * 3


def test_a_fixed_array_reorders_values_but_not_records():
    numbers = holder(Annotated[Array[u8], Length(3)])(value=[3, 1, 2]).value
    numbers.sort()
    assert numbers == [1, 2, 3]
    corners = holder(Annotated[Array[Point], Length(2)])(value=[(1, 1), (2, 2)]).value
    with pytest.raises(AssignmentError, match=r"copy\(\)"):
        corners.swap(0, 1)


@pytest.mark.parametrize("element", [i32, u32, i64, f32, f64])
def test_numbers_that_are_kept_never_change(element):
    values = [5000 + 7 * i for i in range(50)]
    numbers, kept = Array[element](values), []
    for i in range(50):
        assert numbers[i] == values[i]
        kept.append(numbers[i])
    assert kept == values


def test_a_field_of_none_holds_nothing_else():
    cls = holder(None)
    assert cls(1, None) == cls(1)
    with pytest.raises(TypeError, match="it takes None"):
        cls(1, 2)
