"""Work that must grow no faster than its input, and whole-container work beside NumPy's."""

import time
from functools import partial

import numpy as np

import packed
from benchmarks.harness import Entrant, Session, footprint, in_fresh_process
from benchmarks.records import Point
from packed import Array, PackedObject, Pile, f64, i32, u8


def wide_class(count):
    fields = {f"field{i}": (i32, f64)[i % 2] for i in range(count)}
    return type(PackedObject)("Wide", (PackedObject,), {"__annotations__": fields})


def race_width(session: Session) -> None:
    def appending(count):
        records = Array[wide_class(count)]()
        row = {f"field{i}": 1 for i in range(count)}
        return Entrant(partial(records.append, row), lambda _: len(records), count, records.clear)

    def reading(count):
        piles = []

        def prepare():
            piles[:] = [Pile[wide_class(count)].zeros(1)]

        def read():
            return sum(len(piles[0][f"field{i}"]) for i in range(count)) / count

        return Entrant(read, count=count, prepare=prepare)

    for work, job in ("`append(dict)`", appending), ("Read each column once", reading):
        entrants = {f"{count:,} fields": job(count) for count in (200, 2000)}
        row = session.race(f"{work}, by the width of the class", 1, "field", entrants)
        row.at_most("2,000 fields", 1.5, "200 fields")


def compile_equality(count):
    packed.jit(lambda records: records[0].x)(Pile[Point].zeros(1))  # loads the compiler
    records, start = Pile[wide_class(count)].zeros(2), time.perf_counter()
    assert packed.jit(lambda records: records[0] == records[1])(records)
    return time.perf_counter() - start


def race_reserving(session: Session) -> None:
    def fill(count):
        records, point = Pile[Point](), Point(1, 2, 3)
        for _ in range(count):
            records.reserve(len(records) + 1)
            records.append(point)
        return len(records) / count

    counts = session.size(10_000), session.size(100_000)
    entrants = {f"{n:,} records": Entrant(partial(fill, n), count=n) for n in counts}
    row = session.race("`reserve(len(a) + 1)` before each append", 1, "record", entrants)
    row.at_most(*list(entrants)[1:], 1.5, next(iter(entrants)))


def race_numpy(session: Session) -> None:
    count = session.size(1_000_000)
    numbers, data = np.arange(count, dtype=np.int32), bytes(range(250)) * (count // 250)
    ours, theirs = Array[i32].zeros(count), np.zeros(count, np.int32)

    def race(work, packed_way, numpy_way, answer=lambda result: np.asarray(result)[::101]):
        entrants = {"packed": Entrant(packed_way, answer), "NumPy": Entrant(numpy_way, answer)}
        session.race(f"{work}, {count:,} numbers", count, "number", entrants).at_most(
            "packed", 2, "NumPy"
        )

    race("`Array[i32](ndarray)`", partial(Array[i32], numbers), numbers.copy)
    race("`Array[u8](bytes)`", partial(Array[u8], data), np.frombuffer(data, np.uint8).copy)
    race(
        "`copy_from(ndarray)`",
        lambda: ours.copy_from(numbers) or ours,
        lambda: np.copyto(theirs, numbers) or theirs,
    )
    for name, element in ("i32", i32), ("f64", f64):
        pair = [Array[element](numbers) for _ in range(2)]
        arrays = [np.array(each) for each in pair]
        race(
            f"`a == b` on `{name}`",
            partial(pair[0].__eq__, pair[1]),
            partial(np.array_equal, *arrays),
            bool,
        )


def shifting_peak(count):
    records = Pile[Point].zeros(count)
    records["x"] = records["y"] = records["z"] = 1
    return footprint(lambda: records[1:].copy_from(records[:-1])).peak / count


def run(session: Session) -> None:
    race_width(session)
    seconds = in_fresh_process(compile_equality, 1000)
    session.record("Compile `a[0] == a[1]` at 1,000 fields", "s", {"packed": [seconds]}).at_most(
        "packed", 1
    )
    race_reserving(session)
    race_numpy(session)
    peak = in_fresh_process(shifting_peak, session.size(10_000_000))
    work = "`a[1:].copy_from(a[:-1])`: peak extra memory"
    session.record(work, "bytes per record", {"packed": [peak]}).at_most("packed", 1)
