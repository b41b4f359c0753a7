"""The kinds of field that the sweep gives its records' `x`, and values for each."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import packed
from packed import (
    Array,
    Bits,
    ByteOrder,
    Inline,
    Length,
    PackedObject,
    Scale,
    Unit,
    f32,
    f64,
    i32,
    i64,
    u8,
)

START = datetime(2024, 1, 1)
PARIS = ZoneInfo("Europe/Paris")
SUITS = ("clubs", "diamonds", "hearts", "spades")


class Side(enum.IntEnum):
    BUY = 66
    SELL = 83


class Point(PackedObject, frozen=True, order=True):
    x: i32
    y: i32


@dataclass(frozen=True)
class Kind:
    annotation: object
    value: Callable[[int], object]  # for a number from 0 up
    traits: str
    dtype: str | None = None  # where NumPy has one that means the same


# Traits: `moves` stands for the kinds that are copied and freed in the same way. A `column` can be
# read as one, an `element` can stand outside a record, a `key` can be a map's, and a `table` goes
# to Arrow and back. Python orders what `compares`, and `sort(by=)` what `sorts`.
FIELD = "column sorts compares table"
PLAIN = f"{FIELD} element"
KINDS = {
    "i64": Kind(i64, lambda i: 7 * i, f"{PLAIN} number moves key bytes", "i8"),
    "i32": Kind(i32, int, f"{PLAIN} number", "i4"),
    "f64": Kind(f64, lambda i: i / 4, f"{PLAIN} number", "f8"),
    "f32": Kind(f32, lambda i: i / 4, f"{PLAIN} number", "f4"),
    "bool": Kind(bool, lambda i: i % 2 == 0, PLAIN, "?"),
    "bits": Kind(Annotated[i32, Bits(20)], int, FIELD, "i4"),
    "big-endian": Kind(Annotated[i32, ByteOrder("big")], int, PLAIN, ">i4"),
    "optional": Kind(i64 | None, lambda i: i if i % 10 else None, "column element sorts table"),
    "text": Kind(packed.text, "name {}".format, f"{PLAIN} moves key"),
    "fixed-text": Kind(Annotated[str, Length(8)], "n{}".format, PLAIN, "U8"),
    "time": Kind(
        Annotated[datetime, Unit("us")], lambda i: START + timedelta(minutes=i), PLAIN, "M8[us]"
    ),
    "zoned": Kind(
        Annotated[datetime, Unit("us", tz=PARIS.key)],
        lambda i: datetime.fromtimestamp(1_704_067_200 + 60 * i, PARIS),
        PLAIN,
    ),
    "date": Kind(Annotated[date, Unit("D")], lambda i: date.fromordinal(700_000 + i), PLAIN),
    "decimal": Kind(Annotated[Decimal, Scale(2)], lambda i: Decimal(i).scaleb(-2), PLAIN),
    "choice": Kind(Annotated[Literal[SUITS], u8], lambda i: SUITS[i % 4], PLAIN),
    "enum": Kind(Annotated[Side, u8], lambda i: list(Side)[i % 2], PLAIN, "u1"),
    "nested": Kind(Point, lambda i: Point(i % 100, i), "compares table"),
    "tuple": Kind(tuple[i32, i32], lambda i: (i % 1000, i // 1000), "key"),
    "array": Kind(Annotated[Array[i32], Length(3)], lambda i: [i, 1, 2], "table"),
    "list": Kind(Annotated[Array[i32], Inline(2)], lambda i: [i] * (i % 4), "table moves"),
    "variant": Kind(i64 | f64, lambda i: i if i % 2 else i + 0.5, "compares"),
    "reference": Kind(str, "name {}".format, f"{FIELD} moves"),
}
