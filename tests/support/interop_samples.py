"""One sample of every element kind, for the conversion tests.

The files in fixtures/ were written from SAMPLES and name these classes: add, but do not change.
"""

import enum
import re
import sys
from dataclasses import dataclass
from typing import Annotated, Final

import pytest

import packed
from packed import (
    Array,
    Bits,
    ByteOrder,
    Encoding,
    Inline,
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


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2


class Point(PackedObject):
    x: i32
    y: i32


class Box(PackedObject):
    origin: Point
    extent: Point
    shade: u8


class Vec(PackedObject, frozen=True):
    x: f64
    y: f64


class Body(PackedObject):
    id: Final[u32]
    pos: Vec


class Numbers(PackedObject):
    a: i8
    b: u16
    c: i64
    d: u64
    e: f32
    f: f64
    g: bool


class Padded(PackedObject, layout="c"):
    small: u8
    large: u32
    last: u8


class Wire(PackedObject, byteorder="big"):
    low: Annotated[u8, Bits(3)]
    signed: Annotated[i16, Bits(9)]
    flag: Annotated[bool, Bits(1)]
    wide: Annotated[u64, Bits(62)]
    price: u32
    little: Annotated[u16, ByteOrder("little")]
    side: Annotated[Side, u8]


class Flags(PackedObject):
    low: Annotated[u8, Bits(3)]
    signed: Annotated[i32, Bits(30)]
    wide: Annotated[i64, Bits(64)]
    flag: Annotated[bool, Bits(1)]


class Label(PackedObject):
    raw: Annotated[bytes, Length(4)]
    name: Annotated[str, Length(8)]
    code: Annotated[str, Length(4), Encoding("latin-1", pad=" ")]


class Word(PackedObject, union=True):
    number: u32
    octets: Annotated[bytes, Length(5)]


class Tagged(PackedObject):
    kind: u8
    word: Word


class Counter(PackedObject, layout="c"):
    lock: packed.Lock
    total: i64


class Quad(PackedObject):
    corners: Annotated[Array[Point], Length(2)]
    matrix: Annotated[Array[Annotated[Array[f32], Length(3)]], Length(2)]


class Note(PackedObject):
    text: str | None
    rank: i32


class Board(PackedObject):
    notes: Annotated[Array[Note], Length(2)]
    tags: list[int]


class Ring(PackedObject):
    points: Annotated[Array[Point], Inline(2)]


class Country(PackedObject):
    name: str
    rings: Array[Ring]
    years: Array[u16]


class Circle(PackedObject):
    r: f32


class Rect(PackedObject):
    w: f32
    h: f32


class Figure(PackedObject):
    shape: Circle | Rect
    extra: Circle | i64 | None
    weight: f64 | None
    anchor: Point | None


@dataclass
class Place:
    lat: float
    lon: float


@dataclass
class City:
    name: str
    place: Place
    people: int = 0


def word(octets):
    value = Word()
    value.octets = octets
    return value


def counter(total):
    value = Counter()
    value.total = total
    return value


SAMPLES = {
    "nested": (Box, [Box(Point(i, -i), Point(2 * i, 7), 250 + i) for i in range(3)]),
    "frozen": (Body, [Body(i, Vec(i / 2, -1.0)) for i in range(3)]),
    "numbers": (
        Numbers,
        [
            Numbers(-128, 65535, -(2**63), 2**64 - 1, 0.5, 1e300, True),
            Numbers(127, 0, 2**53 + 1, 2**63 + 1, float("inf"), -0.0, False),
            Numbers(),
        ],
    ),
    "padded": (Padded, [Padded(i, 2**32 - 1 - i, 9) for i in range(3)]),
    "big-endian": (
        Wire,
        [
            Wire(5, -256, True, 2**62 - 1, 0x01020304, 0x0102, Side.SELL),
            Wire(0, 255, False, 2**40 + 1, 7, 8, 77),
            Wire(7, -1, True, 0, 0, 0, Side.BUY),
        ],
    ),
    "bitfields": (Flags, [Flags(7, -(2**29), -(2**63), True), Flags(1, 5, 2**63 - 1), Flags()]),
    "text": (
        Label,
        [Label(b"\7\10\0\0", "€uro", "Côte"), Label(b"\0\0\0\1", "eight ch", "a"), Label(code="")],
    ),
    "union": (Tagged, [Tagged(i, word(bytes([i, 2, 3, 4, 5]))) for i in range(3)]),
    "bare union": (Word, [word(bytes([i, 2, 3, 4, 5])) for i in range(3)]),
    "lock": (Counter, [counter(i) for i in range(3)]),
    "fixed arrays": (
        Quad,
        [Quad([Point(i, 1), Point(2, 3)], [[i, 1, 2], [3, 4, 5]]) for i in range(3)],
    ),
    "references": (
        Board,
        [
            Board([Note("a", 1), Note(None, 2)], [1, 2]),
            Board([Note("é", 3), Note("", 4)], []),
            Board([Note(None, 5), Note("z", 6)], [2**63 - 1]),
        ],
    ),
    "lists": (
        Country,
        [
            Country("A", [Ring([Point(1, 2)]), Ring([Point(i, i) for i in range(5)])], [1990]),
            Country("B", [], []),
            Country("C", [Ring([]), Ring([Point(8, 9)])], [1, 2, 3]),
        ],
    ),
    "variants": (
        Figure,
        [
            Figure(Circle(1), None, 0.5, Point(1, 2)),
            Figure(Rect(2, 3), 2**62 + 1, None, None),
            Figure(Circle(4), Circle(5), 0.0, Point(0, 0)),
        ],
    ),
    "dataclass": (City, [City(f"c{i}", Place(i, -i), 10**i) for i in range(3)]),
    "plain numbers": (u64, [0, 2**64 - 1, 5]),
    "plain text": (Annotated[str, Length(5)], ["", "abcde", "é"]),
    "plain bytes": (Annotated[bytes, Length(2)], [b"a\0", b"\0\0", b"bc"]),
    "plain enums": (Annotated[Side, u8], [Side.BUY, Side.SELL, 9]),
    "plain arrays": (Annotated[Array[i16], Length(2)], [[1, 2], [3, 4], [5, 6]]),
    "plain variants": (Circle | Rect, [Rect(1, 2), Circle(3), Rect(4, 5)]),
    "plain optionals": (i64 | None, [2**53 + 1, None, 0]),
}
WITH_POINTERS = {"references", "lists", "dataclass"}

both_containers = pytest.mark.parametrize("kind", [Array, Pile], ids=["Array", "Pile"])
every_sample = pytest.mark.parametrize("name", SAMPLES)
every_byte_form = pytest.mark.parametrize("name", [n for n in SAMPLES if n not in WITH_POINTERS])


def sample(kind, name):
    element, rows = SAMPLES[name]
    return kind[element](rows)


def record_class(name, fields, defaults=(), **options):
    """Declares a class that pickle finds here, in the place of any earlier one of that name."""
    namespace = {"__annotations__": fields, "__module__": __name__, **dict(defaults)}
    cls = type(PackedObject)(name, (PackedObject,), namespace, **options)
    setattr(sys.modules[__name__], name, cls)
    return cls


def everything(kind):
    """The first release's samples as the fields of one class. A dataclass would be a reference."""
    names = [name for name in list(SAMPLES)[:22] if name != "dataclass"]
    fields = {re.sub(r"\W", "_", name): SAMPLES[name][0] for name in names}
    rows = zip(*(SAMPLES[name][1] for name in names), strict=True)
    return kind[record_class("Everything", fields, layout="c")](rows)
