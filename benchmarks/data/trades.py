"""Trades with a symbol and a time, beside Polars on one thread and `__slots__` objects."""

import os
from datetime import datetime
from operator import attrgetter
from typing import Annotated

import numpy as np
import pyarrow as pa

import packed
from benchmarks.harness import SLOTS, Entrant, Session, footprint, in_fresh_process
from packed import Array, PackedObject, Pile, Unit, f64, i32, i64

NUMBERS = "`Pile` with `i64` for both"
WANTED = "S001"


class Trade(PackedObject):
    symbol: packed.text
    time: Annotated[datetime, Unit("us")]
    price: f64
    size: i32


class NumberedTrade(PackedObject):
    symbol: i64
    time: i64
    price: f64
    size: i32


class SlotsTrade:
    __slots__ = ("price", "size", "symbol", "time")

    def __init__(self, symbol, time, price, size):
        self.symbol, self.time, self.price, self.size = symbol, time, price, size


def tables(count):
    """The trades, and the same with numbers for the symbol and the time."""
    random = np.random.default_rng(0)
    codes, times = random.integers(0, 500, count), random.integers(0, 10**11, count) + 17 * 10**14
    rest = {"price": random.random(count), "size": random.integers(1, 1000, count, "i4")}
    symbols = pa.array([f"S{number:03}" for number in range(500)]).take(codes)
    trades = pa.table({"symbol": symbols, "time": times.astype("M8[us]"), **rest})
    return trades, pa.table({"symbol": codes, "time": times, **rest})


def frame_of(table):
    os.environ["POLARS_MAX_THREADS"] = "1"  # read when Polars is imported
    import polars as pl

    return pl.from_arrow(table)


def objects_of(table):
    return list(map(SlotsTrade, *(column.to_pylist() for column in table.columns)))


def bytes_each(name, count):
    table = tables(count)[0]
    make = {
        "`Pile`": Pile[Trade].from_arrow,
        "`Array`": Array[Trade].from_arrow,
        SLOTS: objects_of,
    }[name]
    make(table.slice(0, 10))
    return footprint(lambda: make(table)).kept / count


@packed.jit
def select(trades, symbol):
    chosen = Pile[Trade]()
    for trade in trades:
        if trade.symbol == symbol:
            chosen.append(trade)
    return chosen


def reader(name):
    """Ten reads a turn, so that the loop itself counts for little."""
    scope = {}
    exec(f"def read(row):\n  for _ in range(1000): {f'row.{name}; ' * 10}\n  return 1", scope)
    return scope["read"]


def run(session: Session) -> None:
    count = session.size(1_000_000)
    table, numbered = tables(count)
    frame, objects = frame_of(table), objects_of(table)
    import polars as pl

    trades, numbers = Pile[Trade].from_arrow(table), Pile[NumberedTrade].from_arrow(numbered)
    names = ("`Pile`", "`Array`", SLOTS)
    sizes = {name: [in_fresh_process(bytes_each, name, count)] for name in names}
    row = session.record("Resident memory of a trade", "bytes", sizes)
    row.at_most("`Pile`", 38)
    row.at_most("`Array`", 38)

    entrants = {
        "`Pile`": Entrant(lambda: Pile[Trade].from_arrow(table), len),
        NUMBERS: Entrant(lambda: Pile[NumberedTrade].from_arrow(numbered), len),
    }
    session.race("Import trades from Arrow", count, "trade", entrants).at_most("`Pile`", 2, NUMBERS)
    entrants = {"`Pile`": Entrant(trades.to_arrow, len), NUMBERS: Entrant(numbers.to_arrow, len)}
    session.race("Export trades to Arrow", count, "trade", entrants).at_most("`Pile`", 2, NUMBERS)

    def total(rows):
        return float(np.sum(np.asarray(rows["price"])))

    entrants = {
        "compiled": Entrant(lambda: select(trades, WANTED), total),
        "by column": Entrant(lambda: trades.filter(trades["symbol"] == WANTED), total),
        "Polars": Entrant(lambda: frame.filter(pl.col("symbol") == WANTED), total),
        SLOTS: Entrant(
            lambda: [each for each in objects if each.symbol == WANTED],
            lambda rows: sum(each.price for each in rows),
        ),
    }
    row = session.race("Select one symbol of 500", count, "trade", entrants)
    row.at_most("compiled", 1.5, "Polars")
    row.at_most("by column", 10, "Polars")

    def sorted_copy():
        copy = trades.copy()
        copy.sort(["symbol", "time"])
        return copy

    some = objects[: count // 5]

    def weighted(prices):
        return float(np.asarray(prices) @ np.arange(count))

    entrants = {
        "`Pile`": Entrant(sorted_copy, lambda rows: weighted(rows["price"])),
        "Polars": Entrant(lambda: frame.sort(["symbol", "time"]), lambda f: weighted(f["price"])),
        SLOTS: Entrant(lambda: sorted(some, key=attrgetter("symbol", "time")), len, len(some)),
    }
    row = session.race("Sort trades by symbol and time", count, "trade", entrants, tolerance=1e-7)
    row.at_most("`Pile`", 1, "Polars")

    gappy = frame.select(value=pl.when(pl.col("size") % 10 > 0).then(pl.col("time").to_physical()))
    gappy = gappy.sample(fraction=1, shuffle=True, seed=0)
    optional = Pile[i64 | None](gappy)

    def sorted_optional():
        copy = optional.copy()
        copy.sort()
        return copy

    entrants = {
        "`Pile`": Entrant(sorted_optional, lambda values: values[count // 2]),
        "Polars": Entrant(lambda: gappy["value"].sort(nulls_last=True), lambda s: s[count // 2]),
    }
    row = session.race("Sort `i64 | None`, a tenth of it null", count, "value", entrants)
    row.at_most("`Pile`", 1.5, "Polars")

    view, readers = trades[0], {f"`{name}`": reader(name) for name in ("symbol", "time", "price")}
    entrants = {name: lambda read=read: read(view) for name, read in readers.items()}
    row = session.race("Read a trade's field, interpreted", 10_000, "read", entrants)
    row.at_most("`symbol`", 4, "`price`")
    row.at_most("`time`", 4, "`price`")
