"""Resident memory, and what a full garbage collection costs while the records are alive."""

import gc
import sys
import timeit

import numpy as np

from benchmarks.harness import SLOTS, Session, footprint, in_fresh_process
from benchmarks.records import DTYPE, Point, SlotsPoint
from packed import Array, PackedObject, Pile, i32, u8


class Corner(PackedObject):
    x: i32
    y: i32


class Colour(PackedObject):
    red: u8
    green: u8
    blue: u8


class Box(PackedObject):
    origin: Corner
    extent: Corner
    frame: Colour
    fill: Colour


def hold(way: str, count: int) -> tuple[float, list[float]]:
    """Bytes for each record, and the milliseconds of three collections."""

    def build(count):
        if way == SLOTS:
            return [SlotsPoint(i, i + 1, i + 2) for i in range(count)]
        if way == "NumPy":
            records = np.zeros(count, DTYPE)
        else:
            records = {"Pile": Pile, "Array": Array}[way][Point].zeros(count)
        for step, name in enumerate("xyz"):
            records[name] = np.arange(step, count + step, dtype=np.int32)
        return records

    build(1)  # so that lazy imports are not counted
    held = footprint(lambda: build(count))
    return held.kept / count, [1000 * t for t in timeit.repeat(gc.collect, repeat=3, number=1)]


def run(session: Session) -> None:
    count = session.size(10_000_000)
    held = {way: in_fresh_process(hold, way, count) for way in ("Pile", "Array", "NumPy", SLOTS)}
    sizes = {way: [size] for way, (size, _) in held.items()}
    row = session.record(f"{count:,} records of three `i32`, resident", "bytes each", sizes)
    row.at_most("Pile", 12.7)
    row.at_most("Array", 12.7)
    pauses = {way: times for way, (_, times) in held.items()}
    session.record("A full garbage collection with those records alive", "ms", pauses)
    work = "`sys.getsizeof` of a free-standing 22-byte Box"
    session.record(work, "bytes", {"packed": [sys.getsizeof(Box())]}).at_most("packed", 56)
