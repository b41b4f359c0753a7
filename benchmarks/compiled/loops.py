"""Compiled loops over a pile, beside C, hand-written columns under Numba, NumPy and a list."""

import gc
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np

import packed
from benchmarks.harness import SLOTS, STRUCTURED, Entrant, Session
from benchmarks.peers import in_c
from benchmarks.records import DTYPE, Point, SlotsPoint
from packed import Array, PackedObject, Pile, f32

COLUMNS = "Numba columns"
PARALLEL = "packed, `parallel=True` on one thread"


class Body(PackedObject):
    mass: f32
    position: Point


@dataclass(slots=True)
class SlotsBody:
    mass: float
    position: SlotsPoint


@packed.jit
def accumulate(points):
    for p in points:
        p.x += p.y * p.z


@packed.jit
def accumulate_nested(bodies):
    for body in bodies:
        body.position.x += body.position.y * body.position.z


@packed.jit
def fill(points):
    for i in range(len(points)):
        p = points[i]
        p.x = i
        p.y = i * 2


@packed.jit
def fill_nested(bodies):
    for i in range(len(bodies)):
        body = bodies[i]
        body.position.x = i
        body.position.y = i * 2


@packed.jit
def fill_by_copying(points):
    for i in range(len(points)):
        p = points.load(i)
        p.x = i
        p.y = i * 2
        points.store(i, p)


@packed.jit
def products(points, out):
    for i, p in enumerate(points):
        out[i] = p.y * p.z


@packed.jit(parallel=True)
def accumulate_in_parallel(points):
    for i in packed.prange(len(points)):
        p = points[i]
        p.x += p.y * p.z


@numba.njit
def accumulate_columns(x, y, z):
    for i in range(len(x)):
        x[i] += y[i] * z[i]


@numba.njit
def fill_columns(x, y):
    for i in range(len(x)):
        x[i] = i
        y[i] = i * 2


@numba.njit
def products_of_columns(y, z, out):
    for i in range(len(y)):
        out[i] = y[i] * z[i]


def accumulate_numpy(x, y, z):
    x += y * z


def fill_numpy(x, y):
    x[:] = np.arange(len(x), dtype=np.int32)
    np.multiply(x, 2, out=y)


@numba.njit
def accumulate_rows(rows):
    for p in rows:
        p.x += p.y * p.z


def small_numbers(count: int) -> np.ndarray:
    """Three for each record. However often their products are added up here, the sum fits."""
    return np.random.default_rng(0).integers(-5, 30, 3 * count, np.int32)


def race_rows(session: Session, count: int) -> None:
    points = Array[Point].from_numpy(small_numbers(count).view(DTYPE))
    rows, start = np.asarray(points), points.copy()

    def restart(_):
        answer = rows["x"][::97].copy()
        rows[:] = start
        return answer

    runs = {
        "packed": partial(accumulate, points),
        "C": in_c("accumulate_rows", rows, count),
        STRUCTURED: partial(accumulate_rows, rows),
        PARALLEL: partial(accumulate_in_parallel, points),
    }
    packed.set_threads(1)
    entrants = {way: Entrant(run, restart) for way, run in runs.items()}
    work = f"`p.x += p.y * p.z` on an `Array`, {count:,} records"
    row = session.race(work, count, "record", entrants)
    row.at_most("packed", 1.25, "C")
    row.at_most(PARALLEL, 1.1, "packed")


def race_loops(session: Session, count: int, nested: bool, bound: float) -> None:
    """All but the list work on the same memory, which is reset before their answers are taken."""
    start = small_numbers(count).reshape(3, count)
    pile = Pile[Body if nested else Point].zeros(count)
    x, y, z = (pile[f"position.{name}" if nested else name] for name in "xyz")
    gc.disable()
    points = list(map(SlotsPoint, *start.tolist()))
    objects = [SlotsBody(0.0, p) for p in points] if nested else points
    gc.freeze()  # or the next collection would stop to look at them all
    gc.enable()

    def restart(_=None):
        answer = x[::97].tolist() + y[::97].tolist()
        x[:], y[:], z[:] = start
        return answer

    def race(work, function, plot, **runs):
        restart()
        ways = {"packed": partial(function, pile), **runs}
        entrants = {way: Entrant(run, restart) for way, run in ways.items()}
        entrants[SLOTS] = Entrant(
            partial(function.py_func, objects),
            lambda _: [p.x for p in points[::97]] + [p.y for p in points[::97]],
        )
        work += f"{', through nested fields' if nested else ''}, {count:,} records"
        plot = "" if nested else f"{plot}, {count:,} records"
        row = session.race(work, count, "record", entrants, plot)
        row.is_detail = nested
        row.at_most("packed", bound, "C")
        row.faster("packed", 50, SLOTS)

    race(
        "`p.x += p.y * p.z`",
        accumulate_nested if nested else accumulate,
        "p.x += p.y * p.z",
        C=in_c("accumulate", x, y, z, count),
        NumPy=partial(accumulate_numpy, x, y, z),
        **{COLUMNS: partial(accumulate_columns, x, y, z)},
    )
    race(
        "`p.x = i; p.y = i * 2` by index",
        fill_nested if nested else fill,
        "p.x = i; p.y = i * 2",
        C=in_c("fill", x, y, count),
        NumPy=partial(fill_numpy, x, y),
        **{COLUMNS: partial(fill_columns, x, y)},
        **({} if nested else {"packed, `load` and `store`": partial(fill_by_copying, pile)}),
    )
    gc.unfreeze()
    if not nested:
        restart()
        out = np.zeros(count, np.int32)

        def drain(_):
            total = out.sum()
            out[:] = 0
            return total

        entrants = {
            "packed": Entrant(partial(products, pile, out), drain),
            COLUMNS: Entrant(partial(products_of_columns, y, z, out), drain),
        }
        work = f"`out[i] = p.y * p.z` into a NumPy array, {count:,} records"
        session.race(work, count, "record", entrants).at_most("packed", 1.3, COLUMNS)


def run(session: Session) -> None:
    for count, bound in (session.size(10_000_000), 1.2), (50_000, 1.25):
        for nested in False, True:
            race_loops(session, count, nested, bound)
        race_rows(session, count)
