"""What a compiled call, a setting and a random number cost, and what a second core adds."""

import dataclasses
import random
import time
from functools import partial
from types import SimpleNamespace

import numba
import numpy as np

import packed
from benchmarks.data.interpreted import race_statement
from benchmarks.harness import Entrant, Session
from benchmarks.records import Point
from packed import PackedObject, Pile, f64


class Orbit(PackedObject):
    rate: f64
    value: f64

    def settle(self):
        value = 0.5
        for _ in range(500):
            value = self.rate * value * (1 - value)
        self.value = value


def settle_all(orbits):
    for i in packed.prange(len(orbits)):
        orbits[i].settle()


def length(items):
    return len(items)


SCALE, WEIGHTS = 1, np.ones(4)


class Weighed(PackedObject):
    offset = 0
    value: f64

    def weight(self):
        return abs(self.value) * SCALE + self.offset + WEIGHTS[0]


def weight_of(item):
    return int(max(item.weight(), 0.0))


def weighed_length(items):
    return len(items) * weight_of(items[0])


def draw(count):
    random.seed(1)
    total = 0.0
    for _ in range(count):
        total += random.random() + random.randrange(100) + random.expovariate(2.0)
    return total


STEP = 1.0


def by_argument(orbits, step):
    for orbit in orbits:
        orbit.value = orbit.rate + step


def by_global(orbits):
    for orbit in orbits:
        orbit.value = orbit.rate + STEP


def by_attribute(settings):
    for orbit in settings.orbits:
        orbit.value = orbit.rate + settings.step


def by_key(orbits, settings):
    for orbit in orbits:
        orbit.value = orbit.rate + settings["step"]


def by_function(orbits, advance):
    for orbit in orbits:
        orbit.value = advance(orbit.rate)


def race_settings(session: Session) -> None:
    global STEP
    count = session.size(50_000)
    orbits, STEP, changed = Pile[Orbit].zeros(count), 1.0, packed.jit(by_global)
    changed(orbits)
    STEP = step = 0.5
    calls = {
        "packed": partial(changed, orbits),
        "packed, an attribute": partial(
            packed.jit(by_attribute), SimpleNamespace(orbits=orbits, step=step)
        ),
        "packed, a dict's item": partial(packed.jit(by_key), orbits, {"step": step}),
        "packed, a closure": partial(packed.jit(by_function), orbits, lambda rate: rate + step),
        "an argument": partial(packed.jit(by_argument), orbits, step),
    }

    def taken(_):
        total = orbits["value"].sum()
        orbits["value"] = 0
        return total

    entrants = {name: Entrant(call, taken) for name, call in calls.items()}
    row = session.race("A loop that reads a global which has changed", count, "record", entrants)
    for name in [*calls][:-1]:
        row.at_most(name, 1.25, "an argument")


def race_call(session: Session) -> None:
    watching = "packed, reading globals, a helper and a method"
    drawing = "packed, on a `random.Random`"
    subjects = {
        "packed": (packed.jit(length), Pile[Point].zeros(8)),
        watching: (packed.jit(weighed_length), Pile[Weighed].zeros(8)),
        drawing: (packed.jit(lambda dice: 8 + int(dice.random())), random.Random(1)),
        "Numba on one array": (numba.njit(length), np.zeros(8)),
    }
    call = "it[0](it[1])"
    row = race_statement(
        session, "Call a compiled function that returns `len`", call, call, subjects
    )
    for name in ("packed", watching, drawing):
        row.at_most(name, 1.5, "Numba on one array")


def race_draws(session: Session) -> None:
    count = session.size(200_000)

    entrants = {"packed": partial(packed.jit(draw), count), "CPython": partial(draw, count)}
    row = session.race("`random.random`, `randrange` and `expovariate`", count, "three", entrants)
    row.faster("packed", 8, "CPython")


def race_cores(session: Session) -> None:
    count = session.size(50_000)

    def entrant(function):
        orbits = Pile[Orbit].zeros(count)
        orbits["rate"] = np.linspace(2.5, 3.4, count)
        return Entrant(partial(function, orbits), lambda _: orbits["value"].sum())

    packed.set_threads(2)
    entrants = {
        "two cores": entrant(packed.jit(parallel=True)(settle_all)),
        "one core": entrant(packed.jit(settle_all)),
    }
    on_the_wall = dataclasses.replace(session, clock=time.perf_counter)
    row = on_the_wall.race("A compute-bound `prange` loop", count, "record", entrants)
    row.faster("two cores", 1.7, "one core")


def run(session: Session) -> None:
    race_call(session)
    race_settings(session)
    race_draws(session)
    race_cores(session)
