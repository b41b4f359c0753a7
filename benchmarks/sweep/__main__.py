"""Times every public method beside its best peer, and prints the worst ratios first."""

import argparse
import functools
import gc
import itertools
import os
import re
from typing import NamedTuple

from benchmarks.sweep.coverage import missing
from benchmarks.sweep.entries import GROUPS
from benchmarks.sweep.kinds import KINDS
from benchmarks.sweep.sides import Inputs, sides_for

SMALL, PILOT = 50, 10_000
LONG = 0.02  # seconds. Longer work runs at a tenth of the size, for every kind but `i64`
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


def sweep(entries, kind, size, modes):
    sides_at = functools.cache(lambda size: sides_for(Inputs(kind, size)))
    for entry in entries:
        try:
            peers, seconds = rehearse(entry, sides_at(min(size, PILOT)), size)
            is_cut = seconds > LONG and kind != "i64"
            yield from race(entry, sides_at(size // 10 if is_cut else size), peers, modes)
        except Exception as error:
            error.add_note(f"in {entry.ours!r}, on {size:,} records with {kind}")
            raise


def entries_for(kind, pattern):
    traits = set(KINDS[kind].traits.split())
    entries = dict.fromkeys(entry for group in GROUPS.values() for entry in group)
    return [e for e in entries if re.search(pattern, e.ours) and traits >= {*e.needs.split()}]


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks sweep", description=__doc__)
    modes = ["interpreted", "compiled"]
    parser.add_argument("--method", default="", help="a regular expression for the statements")
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--size", nargs="+", type=int, default=[SMALL, 1_000_000])
    parser.add_argument("--mode", nargs="+", choices=modes, default=modes)
    parser.add_argument("--all", action="store_true", help="print what meets its target too")
    options = parser.parse_args(arguments)
    os.environ["POLARS_MAX_THREADS"] = "1"  # read on import, so `timing` is imported later
    gc.disable()
    results = []
    for kind, size in itertools.product(options.kind, options.size):
        results += sweep(entries_for(kind, options.method), kind, size, options.mode)
        gc.collect()
    results.sort(key=lambda result: -result.excess)
    print(f"  ratio {'records':>11} {'kind':27} {'µs':>10} {'µs':>10} of the best peer")
    print(*(result for result in results if options.all or result.excess > 1), sep="\n")
    print(f"{sum(result.excess <= 1 for result in results)} of {len(results)} targets met")
    for name in missing():
        print(f"{name} has no entry")


if __name__ == "__main__":
    main()
