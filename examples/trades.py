"""Find each symbol's busiest minute in a Parquet or CSV file of trades, or in made-up ones."""

import argparse
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import numpy as np

import packed
from packed import HashMap, PackedObject, Pile, Unit, i64

Time = Annotated[datetime, Unit("us")]
EPOCH, MINUTE = datetime(1970, 1, 1), timedelta(minutes=1)


class Trade(PackedObject):
    symbol: packed.text
    time: Time


class Minute(PackedObject, frozen=True):
    symbol: packed.text
    start: Time


class Peak(PackedObject):
    start: Time
    trades: i64


@packed.jit
def busiest_minutes(trades):
    """The minute in which each symbol traded most often; of several, the earliest."""
    counts = HashMap[Minute, i64]()
    for trade in trades:
        minute = Minute(trade.symbol, trade.time - (trade.time - EPOCH) % MINUTE)
        counts[minute] = counts.get(minute, 0) + 1
    peaks = HashMap[packed.text, Peak]()
    for minute, count in counts.items():
        peak = peaks.setdefault(minute.symbol)
        if count > peak.trades or (count == peak.trades and minute.start < peak.start):
            peak.start, peak.trades = minute.start, count
    return peaks


def read_trades(path: Path) -> Pile[Trade]:
    """Takes the first column of text and the first of times. Times with a zone become UTC."""
    import pyarrow as pa
    from pyarrow import compute, csv, parquet

    table = parquet.read_table(path) if path.suffix.lower() == ".parquet" else csv.read_csv(path)
    symbols = [column for column in table.columns if "string" in str(column.type)]
    times = [column for column in table.columns if pa.types.is_timestamp(column.type)]
    if not symbols or not times:
        raise ValueError(f"it needs a column of text and one of times, not {table.column_names}")
    in_utc = times[0].cast(pa.timestamp(times[0].type.unit))
    columns = {"symbol": symbols[0], "time": compute.floor_temporal(in_utc, unit="microsecond")}
    return Pile[Trade].from_columns(columns)


def made_up_trades(count: int) -> Pile[Trade]:
    random = np.random.default_rng(0)
    names = np.array([f"S{number:03}" for number in range(500)])
    since_opening = np.sort(random.integers(0, 390 * 60 * 10**6, count)).astype("m8[us]")
    times = np.datetime64("2024-03-08T09:30") + since_opening
    return Pile[Trade].from_columns({"symbol": random.choice(names, count), "time": times})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--count", type=int, default=1_000_000, help="of made-up trades")
    parser.add_argument("--top", type=int, default=10, help="how many symbols to show")
    options = parser.parse_args()
    try:
        trades = read_trades(options.file) if options.file else made_up_trades(options.count)
    except (OSError, TypeError, ValueError, OverflowError) as error:
        sys.exit(f"{options.file or '--count'}: {str(error).splitlines()[0]}")
    peaks = busiest_minutes(trades)
    print(f"{len(trades):,} trades of {len(peaks):,} symbols in {trades.nbytes:,} bytes")
    ranked = sorted(peaks.items(), key=lambda item: (-item[1].trades, item[0]))
    for symbol, peak in ranked[: options.top]:
        print(f"{symbol}  {peak.start:%Y-%m-%d %H:%M}  {peak.trades:,} trades")


if __name__ == "__main__":
    main()
