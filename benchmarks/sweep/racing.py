"""Races one entry against its peers, in a process whose death costs the run only that entry."""

import faulthandler
import functools
import gc
import os
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import NamedTuple

from benchmarks.sweep.entries import GROUPS
from benchmarks.sweep.kinds import KINDS
from benchmarks.sweep.sides import Inputs, sides_for

SMALL, PILOT = 50, 10_000
LONG = 0.02  # seconds. Longer work runs at a tenth of the size, for every kind but `i64`
PATIENCE = 60  # seconds, after which an entry is taken to hang
LISTS = ("objects", "msgspec")
PEERS = (*LISTS, "NumPy", "Polars")


class Result(NamedTuple):
    statement: str
    way: str
    kind: str
    size: int
    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self):
        return self.seconds / self.peer_seconds

    @property
    def excess(self):
        """Above 1, it misses its target."""
        return self.ratio / (5 if self.size <= SMALL else 2)

    def __str__(self):
        return (
            f"{self.ratio:7.2f} {'*' if self.excess > 1 else ' '} {self.size:>9,} {self.kind:10} "
            f"{self.way:17}{1e6 * self.seconds:10.2f} {1e6 * self.peer_seconds:10.2f} "
            f"{self.peer:7} {self.statement.replace(chr(10), '; ')}"
        )


def rehearse(entry, sides, size):
    """The peers that are worth running at this size, and the least time that one may take."""
    from benchmarks.sweep.timing import Entrant, statement_for

    peers = [way for way in PEERS if way in sides and statement_for(entry, way)]
    if "sorts" in entry.needs and "compares" not in KINDS[sides["Pile"].inputs.kind].traits:
        peers = [way for way in peers if way not in LISTS]  # None has no order in Python
    if size <= PILOT or not peers:
        return peers, 0
    times = {way: Entrant(entry, way, sides[way]).measure()[1] for way in peers}
    least = min(times.values())
    # Large lists are slow, so only the faster one runs, and only if it is close.
    best = min(LISTS, key=lambda way: times.get(way, 0))
    peers = [way for way in peers if way not in LISTS or (way == best and times[way] < 2 * least)]
    return peers, least * size / PILOT


def race(entry, sides, peers, modes):
    from benchmarks.sweep.timing import Entrant

    inputs = sides["Pile"].inputs
    team = {way: Entrant(entry, way, sides[way]) for way in peers}
    for group, entries in GROUPS.items():
        for mode in modes if peers and entry in entries else ():
            if mode == "interpreted" or entry.compiles:
                way = group if mode == "interpreted" else f"{group}, {mode}"
                side = sides.get(group, sides["Pile"])
                team[way] = Entrant(entry, group, side, mode == "compiled")
    answers, times = {}, {}
    for way, entrant in team.items():
        answers[way], times[way] = entrant.measure()
    for way, answer in answers.items():
        if answer != answers[peers[0]]:
            raise AssertionError(f"{way} gives {answer}, and {peers[0]} {answers[peers[0]]}")
    best = min(peers, key=times.get, default=None)
    return [
        Result(entry.ours, way, inputs.kind, inputs.size, seconds, best, times[best])
        for way, seconds in times.items()
        if way not in peers
    ]


@functools.lru_cache(1)
def _sides_by_size(kind, size):
    """Keeps the variables of one kind and size, so that its entries share them."""
    return functools.cache(lambda size: sides_for(Inputs(kind, size)))


def _run(entry, kind, size, modes):
    """The entry's results, or else the text of its error."""
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        sides_at = _sides_by_size(kind, size)
        gc.collect(0)  # all that the last entry left, since the collector is off
        peers, seconds = rehearse(entry, sides_at(min(size, PILOT)), size)
        is_cut = seconds > LONG and kind != "i64"
        return race(entry, sides_at(size // 10 if is_cut else size), peers, modes)
    except BaseException:  # a panic in Polars is no Exception
        return traceback.format_exc()
    finally:
        faulthandler.cancel_dump_traceback_later()


def _prepare():
    os.environ["POLARS_MAX_THREADS"] = "1"  # read on import, so `timing` is imported later
    faulthandler.enable()
    gc.disable()


class EntryError(Exception):
    """An entry raised, gave another answer than its peers, hung or crashed."""


class Worker:
    """The process that runs the entries. A new one takes the place of one that dies."""

    def __init__(self):
        self._start()

    def _start(self):
        self._pool = ProcessPoolExecutor(1, get_context("spawn"), _prepare)

    def run(self, entry, kind, size, modes):
        try:
            results = self._pool.submit(_run, entry, kind, size, modes).result()
        except BrokenProcessPool:
            self._start()
            results = f"its process died, or took more than {PATIENCE} seconds"
        if isinstance(results, str):
            raise EntryError(f"{entry.ours!r}, on {size:,} records with {kind}: {results}")
        return results

    def close(self):
        self._pool.shutdown()
