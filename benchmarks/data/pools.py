"""Pools, beside piles and their indices, and beside maps."""

import sys

import numpy as np

import packed
from benchmarks.harness import Entrant, Session, footprint, in_fresh_process
from packed import Array, HashMap, PackedObject, Pile, Pool, f64, i64


class Body(PackedObject):
    x: f64
    y: f64
    z: f64


@packed.jit
def advance(bodies):
    for body in bodies:
        body.x += body.y * body.z
    return len(bodies)


@packed.jit
def gather(bodies, keys):
    total = 0.0
    for key in keys:
        total += bodies[key].y
    return total


@packed.jit
def renew_by_handle(bodies, handles, picks):
    for pick in picks:
        del bodies[handles[pick]]
        handles[pick] = bodies.add(Body(0.0, 1.0, 2.0))
    return len(bodies)


@packed.jit
def renew_by_key(bodies, picks):
    for pick in picks:
        del bodies[pick]
        bodies.store(pick, Body(0.0, 1.0, 2.0))
    return len(bodies)


def resident_bytes(count: int) -> float:
    """For each record of a pool that has grown one by one, beyond its fields."""
    pool = Pool[i64]()

    def grow() -> None:
        for number in range(count):
            pool.add(number)

    return footprint(grow).kept / count - 8


def run(session: Session) -> None:
    random = np.random.default_rng(1)
    for count in (10_000, session.size(1_000_000)):
        pile = Pile[Body].from_columns({name: random.random(count) for name in "xyz"})
        pool, table = Pool[Body](pile), HashMap[i64, Body](enumerate(pile))
        loops = {"Pool": Entrant(lambda p=pool: advance(p)), "Pile": lambda p=pile: advance(p)}
        row = session.race(f"Loop over {count:,} records, compiled", count, "record", loops)
        row.at_most("Pool", 1.1, "Pile")

        picks = Array[i64](random.integers(count, size=count))
        handles = pool.handles().take(picks)
        look_ups = {
            "handle": lambda p=pool, keys=handles: gather(p, keys),
            "index": lambda p=pile, keys=picks: gather(p, keys),
            "`HashMap`": lambda p=table, keys=picks: gather(p, keys),
        }
        row = session.race(f"Find one of {count:,} at random, compiled", count, "look-up", look_ups)
        row.at_most("handle", 2, "index")
        row.at_most("handle", 0.6, "`HashMap`")

    held = pool.handles()
    renewals = {
        "Pool": lambda: renew_by_handle(pool, held, picks),
        "`HashMap`": lambda: renew_by_key(table, picks),
    }
    session.race(f"Remove one of {count:,} and add one, compiled", count, "pair", renewals)

    work = "A pool's memory for each record, beyond its fields"
    samples = {
        "allocated, after `shrink_to_fit`": [_allocated(pool) / count - packed.sizeof(Body)],
        "resident, grown one by one": [in_fresh_process(resident_bytes, session.size(5_000_000))],
    }
    row = session.record(
        work, "bytes", {name: [round(size, 1)] for name, (size,) in samples.items()}
    )
    for name in samples:
        row.at_most(name, 12)


def _allocated(pool: Pool[Body]) -> int:
    pool.shrink_to_fit()
    return sys.getsizeof(pool)
