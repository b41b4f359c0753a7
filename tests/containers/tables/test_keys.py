"""Keys are equal just when Python says so, and one that cannot be held is absent."""

import enum
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pytest

import packed
from packed import (
    Bits,
    Encoding,
    HashMap,
    HashSet,
    Length,
    PackedObject,
    f32,
    f64,
    i8,
    i64,
    u8,
    u64,
)

NAN = float("nan")
Symbol = Annotated[str, Length(4), Encoding("ascii", pad=" ")]


class Side(enum.IntEnum):
    BUY = 1


class Cell(PackedObject, frozen=True, layout="c"):
    on: bool
    x: f64
    level: Annotated[u8, Bits(3)]
    name: Symbol


class Named(PackedObject, frozen=True):
    name: str


class Folded(PackedObject, frozen=True):
    word: Symbol

    def __eq__(self, other):
        return self.word.lower() == getattr(other, "word", "").lower()

    def __hash__(self):
        return hash(self.word.lower())


@dataclass(frozen=True)
class Spot:
    x: f32
    tag: i8 = field(default=0, compare=False)


@dataclass(frozen=True)
class Step:
    x: f32


class Pair(NamedTuple):
    a: i8
    b: i8


class Suit(enum.Enum):
    HEARTS = "ab"


class Titled(PackedObject, frozen=True):
    title: packed.text
    x: f64


LONG = "a text that does not fit in its field"
NOON = datetime(2024, 3, 1, 12)


class One:
    def __eq__(self, other):
        return other == 1

    def __hash__(self):
        return 1


PROBES = [
    *(0, 1, 2, -1, 255, 256, 2**53, 2**53 + 1, 2**63, 2**64 - 1, 2**64, 10**400, True, False),
    *(0.0, -0.0, 1.0, 0.5, 0.1, float(2**53), float(2**63), 1e300, float("inf"), NAN, 1 + 0j, 1j),
    *(Decimal(1), Decimal("0.5"), Decimal("0.1"), Fraction(1, 2), np.int8(1), np.float32(0.1)),
    *(
        np.uint64(2**53 + 1),
        np.True_,
        np.str_("ab"),
        Side.BUY,
        One(),
        None,
        "",
        "1",
        "ab",
        "ab ",
        "abcde",
        "é",
        b"ab",
    ),
    *((1, 2), (1.0, 2), (1, 300), Pair(1, 2), Named("a"), Named("b"), Folded("AB"), Folded("c")),
    *(Cell(True, -0.0, 1, "a"), Cell(True, 0.0, 2, "a"), Cell(True, NAN, 1, "a")),
    *(LONG, LONG + ".", "\ud800", Titled(LONG, -0.0), Titled(LONG, 1), Titled("a", 1), Suit.HEARTS),
    *(NOON, NOON.replace(microsecond=1), NOON.replace(tzinfo=UTC), NOON.date(), timedelta(1)),
    NOON.replace(hour=13, tzinfo=timezone(timedelta(hours=1))),
    *(Spot(0.5, 9), Spot(0.1), Step(0.5), Step(0.1), Step(-0.0), Step("a")),
]
HELD = {
    u8: [0, 1, 255],
    i64: [-1, 1, 2**53 + 1],
    u64: [2**63, 2**64 - 1, 0],
    f64: [-0.0, 0.5, 0.1, 1.0, 2**53, float("inf")],
    f32: [0.0, 0.5, float(np.float32(0.1))],
    bool: [True],
    Annotated[Side, u8]: [Side.BUY, 2],
    Symbol: ["", "ab"],
    Annotated[bytes, Length(2)]: [b"ab"],
    i8 | None: [None, 1],
    i64 | f64: [1, 0.5, float(2**63)],
    Cell: [Cell(True, 0.0, 1, "a")],
    Named: [Named("a")],
    Folded: [Folded("ab")],
    Spot: [Spot(0.5)],
    Step: [Step(0.5), Step(0.0), Step(float(np.float32(0.1)))],
    packed.text: ["", "é", LONG],
    packed.text | None: [None, LONG],
    Annotated[bytes, packed.Inline(15)]: [b"ab"],
    Titled: [Titled(LONG, 0.0), Titled("a", 1)],
    Annotated[Suit, u8]: [Suit.HEARTS],
    Annotated[Literal["ab", "1"], u8]: ["ab"],
    Annotated[Literal[2, 1], u8]: [1],
    Annotated[datetime, packed.Unit("s")]: [NOON],
    Annotated[datetime, packed.Unit("s", tz="UTC")]: [NOON.replace(tzinfo=UTC)],
    Annotated[date, packed.Unit("D")]: [NOON.date()],
    Pair: [Pair(1, 2)],
}


@pytest.mark.parametrize("key_type", HELD, ids=lambda each: HashSet[each].__name__)
def test_a_key_is_found_just_when_a_set_finds_it(key_type):
    plain, keys = set(HELD[key_type]), HashSet[key_type](HELD[key_type])
    assert [probe for probe in PROBES if (probe in keys) != (probe in plain)] == []
    for probe in PROBES:
        try:
            keys.add(probe)
        except (OverflowError, TypeError, ValueError):
            assert probe not in plain
        else:
            plain.add(probe)
        assert len(keys) == len(plain), probe
    assert set(keys) == plain


def test_the_first_of_equal_keys_stays():
    m = HashMap[f64, i8]({-0.0: 1})
    m[0.0] = 2
    assert repr(dict(m)) == "{-0.0: 2}"


@pytest.mark.parametrize(("key_type", "key"), [(f64, NAN), (Cell, Cell(x=NAN)), (Spot, Spot(NAN))])
def test_nan_is_refused(key_type, key):
    with pytest.raises(ValueError, match="NaN"):
        HashSet[key_type]([key])


def test_a_key_is_never_rounded():
    with pytest.raises(ValueError, match="would be stored as another key"):
        HashSet[f32]([0.1])


@pytest.mark.parametrize("key", [[1], bytearray(b"a"), HashSet[u8]()])
def test_an_unhashable_key_raises(key):
    with pytest.raises(TypeError, match="unhashable"):
        key in HashMap[u8, u8]()  # noqa: B015


def test_bytes_that_read_alike_are_one_key():
    cell = Cell(True, 1.0, 1, "a")
    row = bytearray(bytes(cell))
    row[0], row[1], row[16], row[19] = 7, 0xFF, row[16] | 0xF0, 0
    assert packed.Array[Cell].from_buffer(row)[0] in HashSet[Cell]([cell])


def test_the_hash_is_seeded_afresh_and_never_stored(run_script):
    source = """
        import pickle
        from packed import HashSet, _core, i64
        import ctypes
        print(ctypes.string_at(_core.runtime["pk_hash_seed"], 16).hex())
        print(pickle.dumps(HashSet[i64](range(99))).hex())
    """
    first, second = (run_script(source, PYTHONHASHSEED="0").stdout.split() for _ in range(2))
    assert (first[0] != second[0], first[1] == second[1]) == (True, True)
