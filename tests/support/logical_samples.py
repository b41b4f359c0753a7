"""A sample of each logical type, in ascending order, with the Arrow type that it must export as.

fixtures/samples-2.* were written from `everything()` and name these classes: add, do not change.
"""

import enum
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

import packed
from packed import Array, Bits, ByteOrder, Encoding, Inline, Length, PackedObject, Unit, u8, u16

PARIS = ZoneInfo("Europe/Paris")
LONG = "a text that is far too long to stay inside its record"


class Suit(enum.Enum):
    SPADES = "s"
    HEARTS = "h"
    CLUBS = "c"
    TREFLE = "c"


class Sample(NamedTuple):
    annotation: object
    values: list
    arrow: str


Instant = Annotated[datetime, Unit("us")]
InParis = Annotated[datetime, Unit("ms", tz="Europe/Paris")]
Day = Annotated[date, Unit("D")]
Span = Annotated[timedelta, Unit("us")]
Nanos = Annotated[np.datetime64, Unit("ns")]
CString = Annotated[str, Length(8), Encoding("utf-8", terminated=True)]
Blob = Annotated[bytes, Inline(15)]
Side = Annotated[Literal["sell", "buy", "hold"], u8]
_CODED = "dictionary<values={}, indices=int8, ordered=0>"

SAMPLES = {
    "text": Sample(
        packed.text,
        ["", "\0", "15 bytes inside", "16 bytes outside", "a", "a\0", LONG, "é" * 8, "😀"],
        "string",
    ),
    "wide text": Sample(
        Annotated[str, Inline(300)], ["", "x" * 255, "x" * 300, "x" * 301], "string"
    ),
    "bytes": Sample(Blob, [b"", b"\0", b"\xff" * 15, b"\xff" * 16], "binary"),
    "C string": Sample(CString, ["", "8 bytes!", "lo", "é"], "string"),
    "datetime": Sample(
        Instant,
        [
            datetime.min,
            datetime(1969, 12, 31, 23, 59, 59, 999999),
            datetime(2024, 2, 29),
            datetime.max,
        ],
        "timestamp[us]",
    ),
    "big-endian": Sample(
        Annotated[datetime, Unit("s"), ByteOrder("big")],
        [datetime(1900, 3, 1), datetime(2038, 1, 19, 3, 14, 8)],
        "timestamp[s]",
    ),
    "zoned": Sample(
        InParis,
        [
            datetime(2024, 1, 1, tzinfo=PARIS),
            datetime(2024, 7, 1, 1, 2, 3, 4000, tzinfo=PARIS),
            datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS),
        ],
        "timestamp[ms, tz=Europe/Paris]",
    ),
    "UTC": Sample(
        Annotated[datetime, Unit("us", tz="UTC")],
        [datetime(1066, 10, 14, tzinfo=UTC), datetime(2024, 1, 1, tzinfo=UTC)],
        "timestamp[us, tz=UTC]",
    ),
    "date": Sample(Day, [date.min, date(1969, 12, 31), date(2000, 2, 29), date.max], "date32[day]"),
    "timedelta": Sample(
        Span,
        [timedelta(-400, 1), timedelta(microseconds=-1), timedelta(), timedelta(9)],
        "duration[us]",
    ),
    "time": Sample(
        Annotated[time, Unit("ms")], [time(), time(9, 30), time(23, 59, 59, 999000)], "time32[ms]"
    ),
    "datetime64": Sample(
        Nanos, [np.datetime64(n, "ns") for n in (-1, 10**18 + 1)], "timestamp[ns]"
    ),
    "timedelta64": Sample(
        Annotated[np.timedelta64, Unit("ns")],
        [np.timedelta64(n, "ns") for n in (-5, 7)],
        "duration[ns]",
    ),
    "enum": Sample(Annotated[Suit, u8], list(Suit), _CODED.format("string")),
    "literal": Sample(Side, ["buy", "hold", "sell"], _CODED.format("string")),
    "numbers": Sample(Annotated[Literal[30, 10, 20], u16], [10, 20, 30], _CODED.format("int64")),
}


class Trade(PackedObject):
    symbol: packed.text
    venue: packed.text | None
    code: CString
    at: InParis
    settles: Day | None
    suit: Annotated[Suit, Bits(2)]
    side: Side
    notes: Array[packed.text]


class Stamp(PackedObject):
    at: Instant
    nanos: Nanos
    suit: Annotated[Suit, u8]
    code: CString


def everything():
    first, second, _ = SAMPLES["zoned"].values
    stamp = Stamp(datetime(2024, 2, 29, 12), np.datetime64(5, "ns"), Suit.CLUBS, "eth0")
    trades = [
        Trade("ACME", None, "a", first, date(2024, 1, 3), Suit.HEARTS, "buy", []),
        Trade(LONG, LONG * 2, "é", second, None, Suit.CLUBS, "hold", ["x", LONG]),
    ]
    return {"trades": packed.Pile[Trade](trades), "stamps": Array[Stamp]([stamp]), "stamp": stamp}
