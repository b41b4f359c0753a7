"""The work that release.py times in fresh processes. It must run on that release's library too."""

import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import packed
from benchmarks.compiled import linked
from benchmarks.harness import Entrant, Session
from benchmarks.records import Point
from packed import Array, Pile


class Workload(NamedTuple):
    prepare: Callable[[Session], Entrant]
    unit: str = ""  # if later calls are timed too
    is_example: bool = True


def example(name: str):
    return importlib.import_module(f"examples.{name}")


def mesh(session: Session) -> Entrant:
    program = example("mesh")
    return Entrant(partial(packed.jit(program.measure), Pile[program.Triangle].zeros(8)))


def particles(session: Session) -> Entrant:
    program = example("particles")
    population = Array[program.Particle]()
    return Entrant(partial(program.simulate, population, 2, 1, 0.01), lambda _: len(population))


def order_book(session: Session) -> Entrant:
    program = example("order_book")
    data = np.frombuffer(program.generate(100), np.uint8)
    return Entrant(partial(program.replay, program.Book(), data))


def ray_tracer(session: Session) -> Entrant:
    program = example("ray_tracer")
    return Entrant(partial(program.render, program.scene(), np.zeros((2, 2, 3), np.uint8)))


def countries(session: Session) -> Entrant:
    program = example("countries")
    shapes = Array[program.Point].zeros(1), Array[program.Country].zeros(1)
    return Entrant(partial(program.count_inside, *shapes))


def packets(session: Session) -> Entrant:
    program = example("packets")
    return Entrant(partial(program.count, np.zeros(packed.sizeof(program.Capture), "u1"), False))


def linked_example(name: str, session: Session) -> Entrant:
    program, module = linked.PROGRAMS[name], example(name)
    length = session.size(program.length)
    entrant = linked.entrant(program, module, module.simulate, length)
    entrant.count = length
    return entrant


def look_ups(session: Session) -> Entrant:
    from benchmarks.data.maps import Book, find, insert

    book, generator = Book(), np.random.default_rng(0)
    keys = generator.integers(0, 2**62, session.size(1_000_000))
    insert(book, keys)
    return Entrant(partial(find, book, generator.permutation(keys)), count=len(keys))


def call(session: Session) -> Entrant:
    return Entrant(partial(packed.jit(lambda points: len(points)), Pile[Point].zeros(8)))


# The examples that the last release can run: it has no pools or decimals.
WORKLOADS = {
    **{
        f"`{each.__name__}.py`": Workload(each)
        for each in (mesh, particles, order_book, ray_tracer, countries, packets)
    },
    **{
        f"`{name}.py`": Workload(partial(linked_example, name), program.unit)
        for name, program in linked.PROGRAMS.items()
    },
    "Look up keys in a map": Workload(look_ups, "key", is_example=False),
    "Call a compiled function": Workload(call, "call", is_example=False),
}


def measure(name: str, session: Session) -> dict[str, object]:
    entrant = WORKLOADS[name].prepare(session)
    if entrant.prepare:
        entrant.prepare()
    start = time.perf_counter()
    result = entrant.run()
    found = {"first": [time.perf_counter() - start], "answer": entrant.answer(result)}
    if WORKLOADS[name].unit:
        found["later"] = session.race(name, 1, "run", {name: entrant}).samples[name]
    return found | {"library": str(Path(packed.__file__).parents[1])}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Session("quick" in sys.argv, repeats=7))))
