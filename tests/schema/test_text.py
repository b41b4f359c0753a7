"""Growable text and bytes, and C strings."""

import pickle
import random
import sys
from typing import Annotated, Final

import numpy as np
import pytest

import packed
from logical_samples import LONG, Blob, CString, Instant
from packed import Array, Encoding, Inline, LayoutError, Length, PackedObject, Pile, f64, i32, text


class Trade(PackedObject):
    symbol: text
    at: Instant
    price: f64
    size: i32


def test_sizes():
    sizes = [packed.sizeof(Annotated[str, Inline(n)]) for n in (0, 15, 16, 254, 255)]
    assert sizes == [16, 16, 17, 255, 259]
    assert packed.sizeof(Trade) == 36 and packed.sizeof(text | None) == 17
    assert packed.zero(Trade).symbol == "" and packed.zero(Blob) == b""


@pytest.mark.parametrize("family", [Array, Pile])
def test_text_that_has_moved_out_is_counted(family):
    trades, trade = family[Trade].zeros(3), Trade()
    before = trades.nbytes, sys.getsizeof(trades), sys.getsizeof(trade)
    for symbol, moved in (("x" * 15, 0), ("é" * 50, 100), ("", 0)):
        trades[1].symbol = trade.symbol = symbol
        after = trades.nbytes, sys.getsizeof(trades), sys.getsizeof(trade)
        assert after == tuple(size + moved for size in before)


@pytest.mark.parametrize(
    ("annotation", "value", "error", "cause"),
    [
        (text, b"x", TypeError, "takes a str"),
        (text, "\ud800", ValueError, "cannot encode"),
        (Blob, "x", TypeError, "takes bytes"),
        (CString, "a\0b", ValueError, "holds a NUL"),
        (CString, "nine byte", ValueError, "9 bytes, more than 8"),
    ],
)
def test_stores_are_checked(annotation, value, error, cause):
    with pytest.raises(error, match=cause):
        Array[annotation]([value])


def test_declarations_are_checked():
    for annotation, options, cause in [
        (text | i32, {}, "can be optional"),
        (text, {"union": True}, "growable lists or text"),
        (Annotated[text, Encoding("latin-1")], {}, "is UTF-8"),
        (Annotated[text, Length(3)], {}, "does not apply"),
    ]:
        with pytest.raises(LayoutError, match=cause):
            type("Row", (PackedObject,), {"__annotations__": {"x": annotation}}, **options)
    with pytest.raises(LayoutError, match="cannot be padded"):
        Encoding(pad=" ", terminated=True)


def test_final_text_is_compared_by_value():
    class Named(PackedObject):
        name: Final[text]
        size: i32

    named = Named(LONG)
    named.copy_from(Named(LONG, 2))
    with pytest.raises(packed.AssignmentError, match="Final"):
        named.copy_from(Named(LONG + "!"))
    assert named == Named(LONG, 2)


def test_a_c_string_ends_at_its_first_nul():
    class Device(PackedObject, frozen=True):
        name: CString

    devices = Array[Device].from_buffer(b"lo\0\xff31f6lo\0\0\0\0\0\0la\0zzzzz")
    assert devices[0] == devices[1] == Device("lo") and hash(devices[0]) == hash(devices[1])
    assert devices["name"].tolist() == ["lo", "lo", "la"]
    assert devices.argsort("name").tolist() == [2, 0, 1]
    assert Pile[Device].from_numpy(np.asarray(devices)) == devices
    assert len(packed.HashSet[Device](devices)) == 2


@pytest.mark.parametrize("annotation", [text, Annotated[str, Length(80)]])
@pytest.mark.parametrize("prefix", ["", "a shared beginning "])
def test_sorting_is_pythons(annotation, prefix, effort):
    rng = random.Random(2)
    for count in (2, 50, 5000 * effort):
        pieces = ["a", "\0b", "aaaaaaa", "é", "😀"]
        words = [prefix + "".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(count)]
        for reverse in (False, True):
            expected = sorted(range(count), key=words.__getitem__, reverse=reverse)
            assert Array[annotation](words).argsort(reverse=reverse).tolist() == expected


def test_binary_strings_are_decoded_or_refused():
    pa = pytest.importorskip("pyarrow")
    for annotation in (text, CString):
        assert Pile[annotation].from_columns({"value": pa.array([b"\xc3\xa9"])}) == ["é"]
        with pytest.raises(ValueError, match=r"row 1: .*not UTF-8"):
            Pile[annotation].from_columns({"value": pa.array([b"a", b"\xc3", b"\xa9"])})
    with pytest.raises(ValueError, match=r"row 1: .*more than 8"):
        Pile[CString].from_columns({"value": pa.array(["a", LONG])})
    with pytest.raises(TypeError, match="takes bytes"):
        Pile[Blob].from_columns({"value": pa.array(["a"])})


def test_pickles_cross_between_references_and_inline_text():
    class Old(PackedObject):
        name: str

    class New(PackedObject):
        name: text

    for source, target in ((Old, New), (New, Old)):
        make, (version, _), state, *_, restore = Pile[source]([(LONG,), ("",)]).__reduce_ex__(4)
        restore(found := make(version, Array[target]), state)
        assert [row.name for row in found] == [LONG, ""]


@pytest.mark.parametrize(
    ("offsets", "data"),
    [([0, 9], b"abc"), ([2, 1], b"abc"), ([-1, 1], b"abc"), ([], b""), ([0, 1], b"\xff")],
)
def test_damaged_pickles_are_refused(offsets, data):
    make, arguments, (node, _), *_, restore = Array[text](["abc"]).__reduce_ex__(4)
    with pytest.raises((pickle.UnpicklingError, ValueError)):
        restore(make(*arguments), ((*node[:3], np.array(offsets, "<i8").tobytes(), data), None))
