"""Find each symbol's busiest minute in a folder of trades, in one file, or in made-up ones.

Parquet, Arrow and CSV files need the columns symbol, time, price and size. Prices are decimals, so
totals are exact, and do not depend on how the files are shared among Dask's workers.
"""

import argparse
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import numpy as np

import packed
from packed import HashMap, PackedObject, Pile, Scale, Unit, i32, i64

Time = Annotated[datetime, Unit("us")]
Money = Annotated[Decimal, Scale(4)]
EPOCH, MINUTE = datetime(1970, 1, 1), timedelta(minutes=1)


class Trade(PackedObject):
    symbol: packed.text
    time: Time
    price: Money
    size: i32


class Minute(PackedObject, frozen=True):
    symbol: packed.text
    start: Time


class Activity(PackedObject):
    trades: i64
    turnover: Money

    def add(self, trades, turnover):
        self.trades += trades
        self.turnover += turnover


class Peak(PackedObject):
    start: Time
    trades: i64
    turnover: Money


Minutes = HashMap[Minute, Activity]


@packed.jit
def tally(trades, minutes):
    for trade in trades:
        minute = Minute(trade.symbol, trade.time - (trade.time - EPOCH) % MINUTE)
        minutes.setdefault(minute).add(1, trade.price * trade.size)


@packed.jit
def merge(part, minutes):
    for minute, activity in part.items():
        minutes.setdefault(minute).add(activity.trades, activity.turnover)


@packed.jit
def peaks_of(minutes):
    """The minute in which each symbol traded most often; of several, the earliest."""
    peaks = HashMap[packed.text, Peak]()
    for minute, activity in minutes.items():
        peak, count = peaks.setdefault(minute.symbol), activity.trades
        if count > peak.trades or (count == peak.trades and minute.start < peak.start):
            peak.start, peak.trades, peak.turnover = minute.start, count, activity.turnover
    return peaks


@packed.jit
def busiest_minutes(trades):
    minutes = Minutes()
    tally(trades, minutes)
    return peaks_of(minutes)


def source_for(file: Path):
    """What to scan. `Trade.time` would refuse a zone or nanoseconds, so those are taken off."""
    import pyarrow as pa
    from pyarrow import compute, csv, parquet

    def needs_rounding(kind):
        return pa.types.is_timestamp(kind) and (kind.tz or kind.unit == "ns")

    def in_utc(column):
        naive = column.cast(pa.timestamp(column.type.unit))
        return compute.floor_temporal(naive, unit="microsecond")

    def plain(batch):
        columns = [in_utc(c) if needs_rounding(c.type) else c for c in batch.columns]
        return pa.record_batch(columns, batch.schema.names)

    suffix = file.suffix.lower()
    if suffix == ".csv":
        options = csv.ConvertOptions(column_types={"symbol": "string", "price": "string"})
        return map(plain, csv.open_csv(file, convert_options=options))
    if suffix == ".parquet" and any(map(needs_rounding, parquet.read_schema(file).types)):
        return map(plain, parquet.ParquetFile(file).iter_batches())
    return file


def minutes_in(files: list[Path], rename: dict[str, str]) -> Minutes:
    """Holds a million trades at a time, however many the files have."""
    minutes = Minutes()
    for file in files:
        try:
            for trades in packed.scan(source_for(file), Pile[Trade], rename=rename):
                tally(trades, minutes)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None
    return minutes


def minutes_by_dask(files: list[Path], rename: dict[str, str], workers: int) -> Minutes:
    """Each worker is sent the names of its files, and sends back only their totals."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard, the scheduler serves health checks on this address.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    minutes = Minutes()
    with cluster, Client(cluster) as client:
        shares = [files[first::workers] for first in range(workers)]
        for part in client.gather(client.map(minutes_in, shares, rename=rename, pure=False)):
            merge(part, minutes)
    return minutes


def files_in(path: Path) -> list[Path]:
    """All in a folder, but for hidden ones and markers such as _SUCCESS."""
    if not path.is_dir():
        return [path]
    entries = (entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "_")))
    return [file for entry in entries for file in files_in(entry)]


def made_up_trades(count: int, day: int = 0) -> Pile[Trade]:
    random = np.random.default_rng(day)
    names = np.array([f"S{number:03}" for number in range(500)])
    since_opening = np.sort(random.integers(0, 390 * 60 * 10**6, count)).astype("m8[us]")
    columns = {
        "symbol": random.choice(names, count),
        "time": np.datetime64("2024-03-08T09:30") + np.timedelta64(day, "D") + since_opening,
        "price": random.integers(10_000, 5_000_000, count) / 10_000,
        "size": random.integers(1, 1000, count),
    }
    return Pile[Trade].from_columns(columns)


def find_peaks(options: argparse.Namespace) -> HashMap[packed.text, Peak]:
    if options.path is None:
        return busiest_minutes(made_up_trades(options.count))
    if options.make:
        options.path.mkdir()
        for day in range(options.make):
            packed.save(options.path / f"day-{day}.parquet", made_up_trades(options.count, day))
    if not (files := files_in(options.path)):
        raise ValueError(f"{options.path} holds no files")
    rename = dict(options.rename)
    if options.dask:
        return peaks_of(minutes_by_dask(files, rename, options.dask))
    return peaks_of(minutes_in(files, rename))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("path", nargs="?", type=Path, help="a folder or a file")
    option("--dask", type=int, default=0, metavar="WORKERS", help="use a local cluster")
    option("--rename", nargs=2, action="append", default=[], metavar=("COLUMN", "FIELD"))
    option("--make", type=int, default=0, metavar="DAYS", help="first make up a new folder")
    option("--count", type=int, default=1_000_000, help="of made-up trades in a day")
    option("--top", type=int, default=10, help="how many symbols to show")
    options = parser.parse_args()
    if min(options.dask, options.make, options.count, options.top) < 0:
        parser.error("no number can be negative")
    if options.path is None and (options.dask or options.make):
        parser.error("--dask and --make need a folder")
    try:
        peaks = find_peaks(options)
    except (OSError, ValueError, OverflowError) as error:
        sys.exit(str(error).splitlines()[0])
    print(f"{len(peaks):,} symbols")
    ranked = sorted(peaks.items(), key=lambda item: (-item[1].trades, item[0]))
    for symbol, peak in ranked[: options.top]:
        print(f"{symbol}  {peak.start:%Y-%m-%d %H:%M}  {peak.trades:,} trades  {peak.turnover:,}")


if __name__ == "__main__":
    main()
