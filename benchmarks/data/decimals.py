"""Prices with a `Scale`, beside the same counts in `i64` and beside `Decimal` references."""

from decimal import Decimal
from typing import Annotated

import numpy as np
import pyarrow as pa

import packed
from benchmarks.harness import Entrant, Session
from packed import PackedObject, Pile, Scale, i64

SCALED, PLAIN, REFERENCE = "`Scale(4)`", "`i64`", "a `Decimal` reference"


class Trade(PackedObject):
    price: Annotated[Decimal, Scale(4)]
    size: i64


class Ticks(PackedObject):
    price: i64
    size: i64


class Boxed(PackedObject):
    price: Decimal
    size: i64


@packed.jit
def turnover(trades):
    total = 0
    for trade in trades:
        total += trade.price * trade.size
    return total


def _in_ticks(price: Decimal) -> int:
    return int(price.scaleb(4))


def run(session: Session) -> None:
    count = session.size(1_000_000)
    random = np.random.default_rng(0)
    counts, sizes = random.integers(1, 5_000_000, count), random.integers(1, 1000, count)
    trades = Pile[Trade].from_columns({"price": counts / 10_000, "size": sizes})
    ticks = Pile[Ticks].from_columns({"price": counts, "size": sizes})

    # One column, so that no other hides the difference.
    prices, numbers = Pile[Annotated[Decimal, Scale(4)]], Pile[i64]
    wide, narrow = trades.to_arrow()["price"], pa.chunked_array([counts])
    entrants = {
        SCALED: Entrant(lambda: prices.from_arrow(wide), lambda made: _in_ticks(made[-1])),
        PLAIN: Entrant(lambda: numbers.from_arrow(narrow), lambda made: made[-1]),
    }
    session.race("Import a decimal column", count, "row", entrants).at_most(SCALED, 2, PLAIN)
    entrants = {
        SCALED: Entrant(prices.from_arrow(wide).to_arrow, lambda t: _in_ticks(t[0][-1].as_py())),
        PLAIN: Entrant(numbers.from_arrow(narrow).to_arrow, lambda t: t[0][-1].as_py()),
    }
    session.race("Export a decimal column", count, "row", entrants).at_most(SCALED, 2, PLAIN)

    few = count // 20
    boxed = Pile[Boxed](trades[:few].to_arrow())
    entrants = {
        SCALED: Entrant(lambda: turnover(trades), _in_ticks),
        PLAIN: Entrant(lambda: turnover(ticks)),
        REFERENCE: Entrant(lambda: turnover(boxed), _in_ticks, few),
    }
    row = session.race("Total of `price * size`, compiled", count, "record", entrants, tolerance=0)
    row.at_most(SCALED, 2, PLAIN)
