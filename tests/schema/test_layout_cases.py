"""Layouts that similar libraries get wrong, impossible declarations, and the limits."""

import copy
import ctypes
import enum
import functools
import mmap
import operator
import pickle
import tracemalloc
from typing import Annotated, Final

import pytest

import packed
from packed import (
    Array,
    Bits,
    ByteOrder,
    Encoding,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    f32,
    i8,
    u8,
    u16,
    u32,
    u64,
)
from platforms import posix_only
from tests.schema.random_structs import record


def sample(fields, **options):
    return record("Sample", fields, **options)


@pytest.fixture(params=["record", "array", "pile"])
def make(request):
    """Makes a zero record that lives alone, in an Array or in a Pile."""
    if request.param == "record":
        return lambda cls: cls()
    return lambda cls: (Array if request.param == "array" else Pile)[cls].zeros(3)[1]


class Overlay(PackedObject, union=True):
    number: u32
    raw: Annotated[bytes, Length(5)]


class Side(enum.IntEnum):
    BUY = 1
    SELL = 200


@posix_only
def test_a_c_bitfield_starts_a_new_unit_of_its_own_type(make):
    value = make(sample({"a": Annotated[u32, Bits(3)], "b": Annotated[u16, Bits(16)]}, layout="c"))
    value.a, value.b = 5, 0xBEEF
    assert bytes(value) == bytes.fromhex("05 00 ef be")


@pytest.mark.parametrize(
    ("order", "expected"), [("little", "09 00 00 00 02"), ("big", "20 00 00 00 81")]
)
def test_dense_bitfields_cross_bytes(make, order, expected):
    fields = {
        "a": Annotated[u8, Bits(3)],
        "b": Annotated[u32, Bits(30)],
        "c": Annotated[u8, Bits(7)],
    }
    value = make(sample(fields, byteorder=order))
    value.a = value.b = value.c = 1
    assert bytes(value) == bytes.fromhex(expected)


@pytest.mark.parametrize(("outer", "inner"), [("big", "little"), ("little", "big")])
def test_elements_keep_the_order_that_they_state(make, outer, inner):
    stated = Annotated[Array[Annotated[u16, ByteOrder(inner)]], Length(1)]
    inherited = Annotated[Array[u16], Length(1)]
    value = make(sample({"stated": stated, "inherited": inherited}, byteorder=outer))
    value.stated[0] = value.inherited[0] = 1
    assert bytes(value) == (1).to_bytes(2, inner) + (1).to_bytes(2, outer)


@posix_only
def test_a_bitfield_in_the_last_byte_touches_nothing_after_it():
    cls = sample({"bits": Annotated[u64, Bits(5)]}, byteorder="little")
    assert packed.sizeof(cls) == 1
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    pages[mmap.PAGESIZE - 1] = 0xFF
    second = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages, mmap.PAGESIZE)))
    assert ctypes.CDLL(None).mprotect(second, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    value = packed.view(cls, pages, mmap.PAGESIZE - 1)
    value.bits = 2
    assert (value.bits, pages[mmap.PAGESIZE - 1]) == (2, 0xE2)


def test_a_bitfield_keeps_to_its_range(make):
    value = make(sample({"small": Annotated[i8, Bits(3)], "next": Annotated[u8, Bits(5)]}))
    value.small = -4
    for outside in (4, -5):
        with pytest.raises(OverflowError, match=r"Sample\.small.*-4 to 3"):
            value.small = outside
    assert (value.small, value.next) == (-4, 0)


def test_a_change_to_the_second_member_of_a_union_travels(make):
    value = make(Overlay)
    value.raw = b"\1\1\1\1\5"
    for travelled in (copy.copy(value), copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert (travelled.number, travelled.raw) == (0x01010101, b"\1\1\1\1\5")


def test_bytes_keep_their_nuls(make):
    value = make(sample({"raw": Annotated[bytes, Length(4)]}))
    value.raw = b"\7\10\0\0"
    with pytest.raises(ValueError, match=r"Sample\.raw"):
        value.raw = b"12345"
    assert value.raw == b"\7\10\0\0"


def test_text_is_measured_in_bytes_and_needs_no_terminator(make):
    value = make(sample({"text": Annotated[str, Length(8)]}))
    with pytest.raises(ValueError, match=r"Sample\.text"):
        value.text = "€€€"
    assert value.text == ""
    value.text = "abcdefgh"
    assert value.text == "abcdefgh"


def test_text_with_an_encoding_and_padding(make):
    value = make(sample({"text": Annotated[str, Length(6), Encoding("latin-1", pad=" ")]}))
    value.text = "Côte"
    for impossible in ("ends ", "€"):
        with pytest.raises(ValueError, match=r"Sample\.text"):
            value.text = impossible
    assert (value.text, bytes(value)) == ("Côte", b"C\xf4te  ")


def test_an_enum_number_without_a_member_is_a_plain_int():
    sides = Array[sample({"side": Annotated[Side, u8]})].from_buffer(b"\xc8\x07")
    assert sides[0].side is Side.SELL
    assert (type(sides[1].side), sides[1].side) == (int, 7)


def test_padding_never_affects_equality_or_hash():
    fields = {"a": u8, "b": u32, "c": Annotated[u8, Bits(3)]}
    cls = sample(fields, layout="c")
    dirty = packed.view(cls, bytearray(b"\xaa" * 12))
    dirty.a, dirty.b, dirty.c = 1, 2, 3
    assert dirty == cls(1, 2, 3)
    frozen = sample(fields, layout="c", frozen=True)
    assert hash(packed.view(frozen, bytes(dirty))) == hash(frozen(1, 2, 3))


IMPOSSIBLE_FIELDS = {
    "no bits": lambda: Annotated[u8, Bits(0)],
    "negative bits": lambda: Annotated[u8, Bits(-1)],
    "more bits than the type": lambda: Annotated[u8, Bits(9)],
    "bits that wrap a byte": lambda: Annotated[u8, Bits(257)],
    "bits twice": lambda: Annotated[u8, Bits(1), Bits(2)],
    "bits of a float": lambda: Annotated[f32, Bits(3)],
    "bits of a record": lambda: Annotated[Overlay, Bits(3)],
    "bits of text": lambda: Annotated[str, Length(2), Bits(3)],
    "array of bitfields": lambda: Annotated[Array[Annotated[u8, Bits(3)]], Length(2)],
    "negative length": lambda: Annotated[bytes, Length(-1)],
    "length of a number": lambda: Annotated[u8, Length(2)],
    "unknown order": lambda: Annotated[u32, ByteOrder("middle")],
    "order of a record": lambda: Annotated[Overlay, ByteOrder("big")],
    "unknown encoding": lambda: Annotated[str, Length(2), Encoding("nonesuch")],
    "long padding": lambda: Annotated[str, Length(2), Encoding("ascii", pad="ab")],
    "encoding of a number": lambda: Annotated[u8, Encoding("ascii")],
    "enum that does not fit": lambda: Annotated[Side, i8],
    "enum that does not fit its bits": lambda: Annotated[Side, u8, Bits(7)],
    "enum in a float": lambda: Annotated[Side, f32],
    "final mutable record": lambda: Final[Overlay],
}


@pytest.mark.parametrize("case", IMPOSSIBLE_FIELDS)
def test_an_impossible_field_is_refused(case):
    with pytest.raises(LayoutError):
        sample({"fine": u8, "culprit": IMPOSSIBLE_FIELDS[case]()})


@pytest.mark.parametrize(
    "options",
    [{"layout": "tight"}, {"byteorder": "middle"}]
    + [{"layout": "c", "pack": n} for n in (0, 3, -2, 2**40, "2")],
    ids=str,
)
def test_an_impossible_option_is_refused(options):
    with pytest.raises(LayoutError, match="Sample"):
        sample({"a": u8}, **options)


@pytest.mark.parametrize("pointer", [str, Array[u8]])
def test_a_union_cannot_overlap_pointers(pointer):
    with pytest.raises(LayoutError, match=r"Sample\.culprit"):
        sample({"a": u64, "culprit": pointer}, union=True)


def nested(levels, copies=1):
    cls = sample({"a": u8})
    for _ in range(levels - 1):
        cls = sample({f"a{i}": cls for i in range(copies)})
    return cls


def variant_of(count):
    return functools.reduce(operator.or_, [record(f"M{i}", {"a": u8}) for i in range(count)])


GIB = 2**30
PADDED = sample({"a": u8, "b": u32}, layout="c")
PAST_A_LIMIT = {
    "bytes": lambda: sample({"a": Annotated[bytes, Length(GIB + 1)]}),
    "sum of fields": lambda: sample({n: Annotated[bytes, Length(GIB // 2)] for n in "abc"}),
    "length past 64 bits": lambda: sample({"a": Annotated[Array[u8], Length(2**70)]}),
    "product that wraps": lambda: sample({"a": Annotated[Array[u64], Length(2**61)]}),
    "array of arrays": lambda: sample(
        {"a": Annotated[Array[Annotated[Array[u8], Length(2**20)]], Length(2**20)]}
    ),
    "array of records": lambda: sample({"a": Annotated[Array[PADDED], Length(10**8)]}),
    "depth": lambda: nested(66),
    "fields that double": lambda: nested(40, copies=2),
    "variant members": lambda: sample({"a": variant_of(256)}),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_limit_is_refused_in_little_memory(case):
    tracemalloc.start()
    try:
        with pytest.raises(LayoutError):
            PAST_A_LIMIT[case]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 32 * 2**20


def test_just_within_each_limit_is_accepted():
    assert packed.sizeof(sample({"a": Annotated[Array[u8], Length(GIB)]})) == GIB
    assert packed.sizeof(nested(64)) == 1
    assert packed.sizeof(nested(17, copies=2)) == 65_536
    assert packed.sizeof(sample({"a": variant_of(255)})) == 2
