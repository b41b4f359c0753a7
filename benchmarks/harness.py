"""Takes measurements, checks that the entrants agree, and holds the results against targets."""

import ctypes
import gc
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

SLOTS = "`__slots__`"
STRUCTURED = "Numba structured array"


@dataclass
class Entrant:
    """One way of doing a piece of work."""

    run: Callable[[], Any]
    answer: Callable[[Any], Any] = lambda result: result  # of the first run, given its result
    count: int | None = None  # if it does fewer operations than the others
    prepare: Callable[[], Any] | None = None  # runs before every run, off the clock


@dataclass
class Row:
    """A piece of work, each entrant's samples, and the targets that they are held to."""

    work: str
    unit: str
    samples: dict[str, list[float]]
    plot: str = ""  # its label, if it appears in the plot
    targets: list[tuple[str, str, bool]] = field(default_factory=list)  # aim, measured, met
    is_detail: bool = False  # it is published only if packed loses

    @property
    def subject(self) -> str:
        """The way of using packed that the row is about."""
        return next(iter(self.samples))

    def __getitem__(self, name: str) -> float:
        return statistics.median(self.samples[name])

    def at_most(self, name: str, bound: float, *peers: str) -> None:
        """`name` is at most `bound` times the best of the peers or, without any, `bound` units."""
        ratio = self[name] / min((self[peer] for peer in peers), default=1)
        best = peers[0] if len(peers) == 1 else "the faster of " + " and ".join(peers)
        aim = f"{name}: at most {bound:g} " + (f"times {best}" if peers else self.unit)
        self.targets.append((aim, f"{ratio:.2f}", ratio <= bound))

    def faster(self, name: str, bound: float, peer: str) -> None:
        ratio = self[peer] / self[name]
        aim = f"{name}: at least {bound:g} times as fast as {peer}"
        self.targets.append((aim, f"{ratio:.2f}", ratio >= bound))


@dataclass
class Session:
    """The options of a run, and the rows of the group that is running."""

    quick: bool = False
    repeats: int = 31
    clock: Callable[[], float] = time.perf_counter
    files: dict[str, Path | None] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def size(self, full: int) -> int:
        return max(full // 50, 1) if self.quick else full

    def record(self, work: str, unit: str, samples: dict[str, list[float]], plot: str = "") -> Row:
        samples = {name: [float(f"{x:.5g}") for x in taken] for name, taken in samples.items()}
        self.rows.append(Row(work, unit, samples, plot))
        return self.rows[-1]

    def race(
        self,
        work: str,
        count: int,
        per: str,
        entrants: dict[str, Entrant | Callable[[], Any]],
        plot: str = "",
        tolerance: float = 1e-9,
    ) -> Row:
        """Runs each entrant once and compares answers, then times them in turns."""
        team = {name: e if isinstance(e, Entrant) else Entrant(e) for name, e in entrants.items()}
        expected: dict[int, tuple[str, Any]] = {}
        for name, entrant in team.items():
            if entrant.prepare:
                entrant.prepare()
            answer = entrant.answer(entrant.run())
            first, wanted = expected.setdefault(entrant.count or count, (name, answer))
            if answer is None or not np.allclose(answer, wanted, rtol=tolerance, atol=0):
                raise AssertionError(f"{work}: {name} gives {answer}, and {first} gives {wanted}")
        samples: dict[str, list[float]] = {name: [] for name in team}
        spent = dict.fromkeys(team, 0.0)
        for turn in range(self.repeats):
            for name, entrant in team.items():
                if turn < 3 or spent[name] < 1:
                    seconds, runs = self._sample(entrant)
                    spent[name] += seconds
                    samples[name].append(1e9 * seconds / runs / (entrant.count or count))
        return self.record(work, f"ns per {per}", samples, plot)

    def _sample(self, entrant: Entrant) -> tuple[float, int]:
        """The time and number of enough runs to fill 5 ms, with the collector off."""
        seconds, runs, batch = 0.0, 0, 1
        gc.disable()
        while seconds < 0.005:
            if entrant.prepare:
                entrant.prepare()
            start = self.clock()
            for _ in range(batch):
                entrant.run()
            seconds += self.clock() - start
            runs += batch
            batch = 1 if entrant.prepare else math.ceil(runs / 2)
        gc.enable()
        return seconds, runs


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _memory_status(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])


@dataclass
class Footprint:
    result: Any
    seconds: float
    kept: int  # resident bytes, with the result alive
    peak: int


def footprint(job: Callable[[], Any]) -> Footprint:
    """What a job adds to this process's resident memory. Needs Linux with glibc."""
    trim = ctypes.CDLL(None).malloc_trim
    gc.disable()
    trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = _memory_status("VmRSS"), time.perf_counter()
    result = job()
    seconds, peak = time.perf_counter() - start, _memory_status("VmHWM") - before
    trim(0)
    kept = _memory_status("VmRSS") - before
    gc.enable()
    return Footprint(result, seconds, kept, peak)
