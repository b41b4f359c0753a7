"""Summarises readings on a Dask cluster: scatter piles, run a compiled loop on each, gather.

Workers need packed-objects[jit] installed. The classes and the loop below travel to them by value.
"""

import argparse
from contextlib import ExitStack

import numpy as np
from distributed import Client, LocalCluster

import packed
from packed import Array, PackedObject, Pile, f32, f64, i64, u16

STATIONS = 4


class Reading(PackedObject):
    station: u16
    celsius: f32


class Summary(PackedObject):
    count: i64
    total: f64

    def add(self, count, total):
        self.count += count
        self.total += total


@packed.jit(nogil=True)
def accumulate(readings, summaries):
    for reading in readings:
        summaries[reading.station].add(1, reading.celsius)


def summarise(readings):
    summaries = Array[Summary].zeros(STATIONS)
    accumulate(readings, summaries)
    return summaries


def make_readings(count):
    """Station n reads 10 n degrees, give or take up to 2."""
    index = np.arange(count)
    station = index % STATIONS
    celsius = 10.0 * station + index // STATIONS % 5 - 2
    return Pile[Reading].from_columns({"station": station, "celsius": celsius})


def summarise_on(client, readings, partitions):
    size = -(-len(readings) // partitions)
    parts = [readings[start : start + size].copy() for start in range(0, len(readings), size)]
    futures = client.map(summarise, client.scatter(parts, hash=False), pure=False)
    overall = Array[Summary].zeros(STATIONS)
    for summaries in client.gather(futures):
        for whole, part in zip(overall, summaries, strict=True):
            whole.add(part.count, part.total)
    return overall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", nargs="?", help="its address; by default, start a local one")
    parser.add_argument("--readings", type=int, default=4_000_000)
    parser.add_argument("--partitions", type=int, default=8)
    options = parser.parse_args()
    if options.readings < STATIONS or options.partitions < 1:
        parser.error(f"needs at least {STATIONS} readings and 1 partition")

    with ExitStack() as stack:
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                # Even with no dashboard, the scheduler serves health checks on this address.
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )
        )
        client = stack.enter_context(Client(cluster))
        overall = summarise_on(client, make_readings(options.readings), options.partitions)

    for station, summary in enumerate(overall):
        mean = summary.total / summary.count
        print(f"station {station}: {summary.count:,} readings, mean {mean:.2f}")


if __name__ == "__main__":
    main()
