"""Sorting, building and pickling beside NumPy, and how time and memory grow with size."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import packed
from benchmarks.harness import Entrant, Session, footprint, in_fresh_process
from benchmarks.records import DTYPE, Point, random_rows
from packed import Array, Pile

KINDS = {"Array": Array[Point], "Pile": Pile[Point]}


def sampled(records):
    return [records[name][::101].tolist() for name in "xyz"]


def round_trip(records):
    return pickle.loads(pickle.dumps(records, protocol=5))


def race_numpy(session: Session) -> None:
    count = session.size(1_000_000)
    rows = random_rows(count)
    originals = {way: kind.from_numpy(rows) for way, kind in KINDS.items()}

    def race(work, bound, ours, numpy, plot):
        entrants = {**{way: ours(way) for way in KINDS}, "NumPy": Entrant(numpy, sampled)}
        row = session.race(f"{work}, {count:,} records", count, "record", entrants, plot, 0)
        for way in KINDS:
            row.at_most(way, bound, "NumPy")

    def sorting(way):
        records = originals[way].copy()
        shuffle = partial(records.copy_from, originals[way])
        return Entrant(partial(records.sort, by="x"), lambda _: sampled(records), prepare=shuffle)

    def sort_rows():
        return rows.take(np.argsort(rows["x"], kind="stable"))

    def building(way):
        return Entrant(partial(KINDS[way], tuples), sampled)

    def pickling(way):
        return Entrant(partial(round_trip, originals[way]), sampled)

    tuples = rows.tolist()
    race("Stable sort by a random `i32`", 0.5, sorting, sort_rows, "Sort by a field")
    race("Build from tuples", 0.5, building, partial(np.array, tuples, DTYPE), "Build from tuples")
    race("Pickle round trip", 2, pickling, partial(round_trip, rows), "Pickle round trip")


def race_columns(session: Session) -> None:
    """The same memory, with a column's checks and under NumPy's own rules."""
    count = session.size(1_000_000)

    def up_and_down(x, y):
        x += 1
        x -= 1
        return x[::101]

    works = {
        "`x += 1` and back": up_and_down,
        "`x * y`": lambda x, y: (x * y)[::101],
        "`x.sum()`": lambda x, y: x.sum(),
    }
    for way, kind in KINDS.items():
        records = kind.from_numpy(random_rows(count))
        records["x"] %= 1000
        records["y"] %= 1000
        columns = records["x"], records["y"]
        for work, function in works.items():
            entrants = {
                way: partial(function, *columns),
                "NumPy": partial(function, *map(np.asarray, columns)),
            }
            row = session.race(
                f"{work} on `i32` columns of {count:,}, {way}", count, "record", entrants
            )
            row.at_most(way, 2, "NumPy")


def jobs(kind, count, path):
    """Each job with its input made afresh, which is not counted."""

    def append():
        records, point = kind(), Point(1, 2, 3)
        for _ in range(count):
            records.append(point)
        return records

    def save_and_load(records):
        packed.save(path, records)
        return packed.load(path, kind)

    rows = random_rows(count)
    tuples = rows[:1000].tolist() * (count // 1000)
    yield "Append one by one", append
    yield "Build from tuples", partial(kind, tuples)
    yield "Sort by a field", partial(kind.from_numpy(rows).sort, by="x")
    yield "Keep half by a mask", partial(kind.from_numpy(rows).keep, rows["x"] > 0)
    yield "Pickle round trip", partial(round_trip, kind.from_numpy(rows))
    yield "Save and load", partial(save_and_load, kind.from_numpy(rows))


def measure_growth(counts):
    """Samples of time and of peak memory for each job, by container and size."""
    times, peaks = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.arrow")
        for way, kind in KINDS.items():
            for _, job in jobs(kind, 1000, path):
                job()  # so that lazy imports are not counted
            for count in 3 * counts[:1] + 2 * counts[1:]:
                for work, job in jobs(kind, count, path):
                    cost, name = footprint(job), f"{way}, {count:,}"
                    times.setdefault(work, {}).setdefault(name, []).append(
                        1e9 * cost.seconds / count
                    )
                    peaks.setdefault(work, {}).setdefault(name, []).append(cost.peak / count)
    return times, peaks


def run(session: Session) -> None:
    race_numpy(session)
    race_columns(session)
    small, large = session.size(1_000_000), session.size(10_000_000)
    times, peaks = in_fresh_process(measure_growth, [small, large])
    for work in times:
        row = session.record(f"{work}: time", "ns per record", times[work])
        for way in KINDS:
            row.at_most(f"{way}, {large:,}", 2, f"{way}, {small:,}")
        row = session.record(f"{work}: peak extra memory", "bytes per record", peaks[work])
        if work in ("Append one by one", "Save and load"):
            for way in KINDS:
                row.at_most(f"{way}, {large:,}", 16)
