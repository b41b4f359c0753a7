"""Lidar points in their file's own bytes, and the cost of mapping a file and growing it."""

import ctypes
import os
import struct
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

import packed
from benchmarks.harness import Entrant, Session
from benchmarks.peers import in_c
from packed import Array, Bits, Length, PackedObject, f64, i32, i64, u8, u16

DTYPE = np.dtype(
    {"names": ["z", "flags"], "formats": ["<i4", "u1"], "offsets": [8, 15], "itemsize": 34}
)


class LasPoint(PackedObject, byteorder="little"):
    x: i32
    y: i32
    z: i32
    intensity: u16
    returns: u8
    classification: Annotated[u8, Bits(5)]
    flags: Annotated[u8, Bits(3)]
    rest: Annotated[bytes, Length(18)]


class CLasPoint(ctypes.LittleEndianStructure):
    _layout_, _pack_ = "ms", 1
    _fields_ = (
        *[(name, ctypes.c_int32) for name in "xyz"],
        ("intensity", ctypes.c_uint16),
        ("returns", ctypes.c_uint8),
        ("classification", ctypes.c_uint8, 5),
        ("flags", ctypes.c_uint8, 3),
        ("rest", ctypes.c_char * 18),
    )


@packed.jit
def ground_height(points):
    total = 0
    for point in points:
        if point.classification == 2:
            total += point.z
    return total


def ground_height_by_mask(rows):
    return rows["z"][rows["flags"] & 31 == 2].sum(dtype=np.int64)


def one_tile(path: Path | None) -> np.ndarray:
    if path is None:
        dice = np.random.default_rng(0)
        rows = np.zeros(1000, DTYPE)
        rows["z"] = dice.integers(40_000, 60_000, len(rows))
        rows["flags"] = dice.choice([1, 2, 2 | 64], len(rows), p=[0.75, 0.2, 0.05])
        return rows.view(np.uint8)
    data = path.read_bytes()
    start, size, count = struct.unpack_from("<96xI5xHI", data.ljust(111))
    if data[:4] != b"LASF" or size != DTYPE.itemsize or not 0 < count * size <= len(data) - start:
        raise SystemExit(f"{path}: not a whole LAS file of {DTYPE.itemsize}-byte points")
    return np.frombuffer(data, np.uint8, count * size, start)


def race_points(session: Session) -> None:
    path, count = session.files.get("las"), session.size(10_000_000)
    data = np.resize(one_tile(path), count * DTYPE.itemsize)
    points, source = Array[LasPoint].from_buffer(data), path.name if path else "generated"
    entrants = {
        "packed": partial(ground_height, points),
        "C": in_c("ground_height", data, count, returns=ctypes.c_int64),
        "NumPy": partial(ground_height_by_mask, data.view(DTYPE)),
    }
    work = f"Sum `z` where a bitfield is 2, {count:,} LAS points ({source}, tiled), compiled"
    row = session.race(work, count, "point", entrants, "Sum filtered by a bitfield")
    row.at_most("packed", 1.3, "C")
    row.faster("packed", 1, "NumPy")

    count //= 20
    entrants = {
        "packed": partial(ground_height.py_func, Array[LasPoint].from_buffer(data, count=count)),
        "ctypes": partial(ground_height.py_func, (CLasPoint * count).from_buffer(data)),
    }
    work = f"The same sum over the first {count:,} points, interpreted"
    session.race(work, count, "point", entrants).faster("packed", 1.5, "ctypes")


def race_mapping(session: Session) -> None:
    def open_and_close(path):
        with Array[LasPoint].map_file(path) as points:
            return len(points) > 0

    with tempfile.TemporaryDirectory() as folder:
        entrants = {}
        for way, count in ("10 GB, sparse", 300_000_000), ("34 kB", 1000):
            path = Path(folder, str(count))
            with path.open("wb") as file:
                file.truncate(count * DTYPE.itemsize)
            entrants[way] = partial(open_and_close, path)
        row = session.race("`map_file`, then `close`", 1, "file", entrants)
    row.at_most("10 GB, sparse", 1.25, "34 kB")


class Tick(PackedObject, byteorder="little"):
    time: i64
    price: f64
    size: i32


def race_appending(session: Session) -> None:
    count = session.size(5000)

    def by_append(ticks):
        for time in range(count):
            ticks.append((time, 1.5, 100))

    def by_emplace(ticks):
        for time in range(count):
            ticks.emplace(time, 1.5, 100)

    def by_struct(file):
        for time in range(count):
            file.write(struct.pack("<qdi", time, 1.5, 100))

    def entrant(path, fill, open_file):
        def start_afresh():
            stack.close()
            path.unlink(missing_ok=True)
            opened[:] = [stack.enter_context(open_file(path))]

        opened = []
        return Entrant(
            lambda: fill(*opened), lambda _: list(path.read_bytes()), prepare=start_afresh
        )

    mapped, plain = partial(Array[Tick].map_file, mode="a"), partial(open, mode="ab", buffering=0)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path, peer = Path(folder, "ticks"), "`file.write(struct.pack(...))`"
        entrants = {
            "packed": entrant(path, by_append, mapped),
            "packed, `emplace`": entrant(path, by_emplace, mapped),
            peer: entrant(path, by_struct, plain),
        }
        row = session.race(
            "Append a row to a file, unbuffered, interpreted", count, "row", entrants
        )
    row.at_most("packed", 1.5, peer)
    row.at_most("packed, `emplace`", 1.5, peer)


def race_refreshing(session: Session) -> None:
    def append_and_refresh(file, ticks):
        file.write(bytes(size))
        return ticks.refresh() + ticks[-1].size

    size = packed.sizeof(Tick)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        entrants = {}
        for way, count in ("10 GB, sparse", 500_000_000), ("20 kB", 1000):
            path = Path(folder, str(count))
            file = stack.enter_context(path.open("ab", buffering=0))
            os.truncate(path, count * size)
            ticks = stack.enter_context(Array[Tick].map_file(path))
            entrants[way] = partial(append_and_refresh, file, ticks)
        row = session.race("Write a row, `refresh`, and read it", 1, "row", entrants)
    row.at_most("10 GB, sparse", 1.25, "20 kB")


def run(session: Session) -> None:
    race_points(session)
    race_mapping(session)
    race_appending(session)
    race_refreshing(session)
