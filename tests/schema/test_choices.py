"""Any Enum or Literal, stored by position and exchanged by name."""

import enum
import pickle
from typing import Annotated, Final, Literal

import numpy as np
import pytest

import packed
from logical_samples import Side, Suit
from packed import Array, Bits, LayoutError, PackedObject, Pile, f32, i8, u8

Coded = Annotated[Suit, u8]
Reordered = Annotated[enum.Enum("Suit", "CLUBS DIAMONDS HEARTS SPADES"), u8]


def test_the_position_is_stored():
    class Card(PackedObject):
        suit: Annotated[Suit, Bits(2)]
        side: Annotated[Side, Bits(2)]
        bare: Suit

    assert bytes(Array[Coded]([Suit.TREFLE, Suit.SPADES])) == b"\2\0"
    cards = Pile[Card]([Card(Suit.CLUBS, "buy", "anything"), (Suit.HEARTS, "hold", None)])
    cards.sort("suit")
    assert cards["side"].tolist() == ["hold", "buy"] and cards[1].bare == "anything"
    assert (cards["suit"] == Suit.CLUBS).tolist() == [False, True]
    assert packed.zero(Coded) is Suit.SPADES


def test_members_may_have_any_values():
    odd = enum.Enum("Odd", {"LIST": [1], "NOTHING": None, "NAN": float("nan")})
    assert list(Array[Annotated[odd, u8]](odd)) == list(odd)
    mixed = Array[Annotated[Literal[1, True, "x", b"x"], u8]]([True, b"x", 1, "x"])
    assert repr(list(mixed)) == "[True, b'x', 1, 'x']"


@pytest.mark.parametrize(
    ("annotation", "value", "error"),
    [
        (Coded, "HEARTS", TypeError),
        (Coded, 1, TypeError),
        (Reordered, Suit.CLUBS, TypeError),
        (Side, "BUY", ValueError),
        (Annotated[Literal[0, 1], u8], True, TypeError),
    ],
)
def test_only_a_member_goes_in(annotation, value, error):
    with pytest.raises(error, match="it takes"):
        Array[annotation]([value])


def test_a_combination_of_flags_is_no_member():
    access = enum.Flag("Access", "READ WRITE")
    with pytest.raises(ValueError, match=r"it takes Access\.READ, Access\.WRITE"):
        Array[Annotated[access, u8]]([access.READ | access.WRITE])


def test_a_position_with_no_member_raises():
    suits = Array[Coded].from_buffer(bytearray(b"\0\7"))
    for read in (list, lambda a: a["value"], lambda a: Array[Coded].from_numpy(np.asarray(a))[1]):
        with pytest.raises(ValueError, match="not the position of a choice"):
            read(suits)


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (Annotated[enum.Enum("Many", [f"M{n}" for n in range(129)]), i8], "does not fit 8 bits"),
        (Annotated[Suit, Bits(1)], "does not fit 1 bits"),
        (Annotated[Suit, f32], "cannot be stored as f32"),
        (Annotated[Literal["a", None], u8], "none that is None"),
        (Side | Annotated[str, packed.Length(3)], "more than one text"),
    ],
)
def test_declarations_are_checked(annotation, cause):
    with pytest.raises(LayoutError, match=cause):
        type("Row", (PackedObject,), {"__annotations__": {"choice": annotation}})


def test_pickles_and_files_carry_names(tmp_path):
    suits = Array[Coded]([Suit.SPADES, Suit.CLUBS])
    function, (version, _, *rest) = suits.__reduce_ex__(4)
    assert [each.name for each in function(version, Pile[Reordered], *rest)] == ["SPADES", "CLUBS"]
    fewer = Array[Annotated[enum.Enum("Suit", "SPADES"), u8]]
    with pytest.raises(ValueError, match=r"row 1: .*'CLUBS' is not one of"):
        function(version, fewer, *rest)
    pytest.importorskip("pyarrow")
    packed.save(tmp_path / "suits", suits)
    found = packed.load(tmp_path / "suits", Pile[Reordered], mmap=True)
    assert [each.name for each in found] == ["SPADES", "CLUBS"]


def test_tables_give_names_or_values():
    pa, pd = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    cells = ["HEARTS", "TREFLE", "s"]
    for make in (list, np.array, pa.array, pd.Series, pd.Categorical):
        suits = Pile[Coded].from_columns({"value": make(cells)})
        assert suits == [Suit.HEARTS, Suit.CLUBS, Suit.SPADES]
        with pytest.raises(ValueError, match=r"row 3: .*'hearts' is not one of 'SPADES'"):
            Pile[Coded].from_columns({"value": make([*cells, "hearts"])})
    unused = pa.DictionaryArray.from_arrays([2, 0], [None, "JOKER", "CLUBS"])
    assert Pile[Coded | None].from_columns({"value": unused}) == [Suit.CLUBS, None]
    assert list(suits.to_pandas()["value"].cat.categories) == ["SPADES", "HEARTS", "CLUBS"]


def hashed(annotation):
    hash(annotation)
    return annotation


COPIED_U8 = hashed(pickle.loads(pickle.dumps(u8)))


@pytest.mark.parametrize(
    "spell",
    [
        lambda literal: Annotated[literal, u8],
        lambda literal: Annotated[literal, i8, "a note"],
        lambda literal: Annotated[literal, Bits(1)],
        lambda literal: Annotated[literal, u8] | None,
        lambda literal: Final[Annotated[literal, u8]],
        lambda literal: Final[Annotated[literal, u8] | None],
        lambda literal: Final[hashed(Annotated[literal, hashed(u8)])],
        lambda literal: Annotated[literal, COPIED_U8],
        lambda literal: Annotated[Annotated[literal, packed.ByteOrder("little")], packed.u16],
    ],
)
def test_a_literal_has_the_order_that_was_written_whatever_came_before(spell):
    spellings = spell(Literal["ebb", "flood"]), spell(Literal["flood", "ebb"])
    first, second = (packed.record_class("Tide", {"state": each}) for each in spellings)
    assert bytes(first("ebb")) == bytes(second("flood")) != bytes(second("ebb"))


def test_two_orders_of_a_literal_are_two_types_of_element_and_of_key():
    selling, buying = Annotated[Literal["sell", "buy"], u8], Annotated[Literal["buy", "sell"], u8]
    assert Array[selling].from_buffer(b"\0") == ["sell"]
    assert Array[buying].from_buffer(b"\0") == ["buy"]
    assert Pile[selling | None] is not Pile[buying | None]
    assert packed.HashMap[selling, u8] is not packed.HashMap[buying, u8]
    assert {u8: 1}[Annotated[int, *u8.__metadata__]] == 1


@pytest.mark.parametrize(
    "annotation",
    [Annotated[Literal["a", "b"], "a note", u8], Annotated[Final[Literal["a", "b"]], u8]],
)
def test_an_order_that_python_may_have_lost_is_refused(annotation):
    with pytest.raises(LayoutError, match="comes right after it"):
        packed.record_class("Tide", {"state": annotation})
