"""All-pairs gravity, written with vectors, beside the best of several C builds and Taichi."""

import dataclasses
import importlib.util
import platform
import time
from functools import partial

import numba
import numpy as np

import packed
from benchmarks.compiled.kernels import kernel_in_c
from benchmarks.compiled.stars import first_call, in_taichi, random_stars, star_class
from benchmarks.harness import STRUCTURED, Entrant, Row, Session, in_fresh_process
from packed import Array, f32, f64


def gravity_on_scalars(stars, zero, softening):
    for star in stars:
        x, y, z = star.position.x, star.position.y, star.position.z
        ax = ay = az = zero
        for other in stars:
            dx, dy, dz = other.position.x - x, other.position.y - y, other.position.z - z
            square = dx * dx + dy * dy + dz * dz + softening
            pull = other.mass / (square * np.sqrt(square))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        star.acceleration.x, star.acceleration.y, star.acceleration.z = ax, ay, az


def pull_on(stars):
    total = np.abs(stars["acceleration.x"]).sum(dtype=float)
    stars["acceleration.x"] = 0
    return total


def race_gravity(session: Session, real, options, has_taichi) -> None:
    count = 128 if session.quick else 4096
    cls, gravity = star_class(real)
    stars, compiled = random_stars(cls, count), packed.jit(**options)(gravity)
    rows = Array[cls](stars)
    scalar, is_fast = stars["mass"].dtype.type, "fastmath" in options
    on_scalars = numba.njit(fastmath=is_fast, error_model="numpy")(gravity_on_scalars)
    in_c = partial(kernel_in_c, "gravity", stars, options)
    runs = {
        "packed": (partial(compiled, stars), stars),
        "packed, `Array`": (partial(compiled, rows), rows),
        "C": (in_c(), stars),
        "C, widest vectors": (in_c(flags=["-mprefer-vector-width=512"] * is_x86()), stars),
        STRUCTURED: (partial(on_scalars, np.asarray(rows), scalar(0), scalar(0.01)), rows),
    }
    entrants = {way: Entrant(run, lambda _, on=on: pull_on(on)) for way, (run, on) in runs.items()}
    if is_fast and has_taichi:
        entrants["Taichi"] = in_taichi(stars)
    settings = " and ".join(f"`{name}`" for name in options) or "no options"
    work = f"All-pairs gravity, {count:,} bodies, {settings}"
    plot = f"Gravity, {' and '.join(options) or 'strict'}"
    row = session.race(work, count * count, "pair", entrants, plot, tolerance=1e-4)
    row.at_most("packed", 1.2 if is_fast else 2, "C", "C, widest vectors")
    if "Taichi" in entrants:
        row.at_most("packed", 1, "Taichi")


def race_cores(session: Session) -> None:
    count = 512 if session.quick else 4096
    cls, gravity = star_class(f64, with_prange=True)
    stars = random_stars(cls, count)
    packed.set_threads(2)
    entrants = {
        way: Entrant(partial(packed.jit(parallel=splits)(gravity), stars), lambda _: pull_on(stars))
        for way, splits in (("two cores", True), ("one core", False))
    }
    on_the_wall = dataclasses.replace(session, clock=time.perf_counter)
    work = f"All-pairs gravity, {count:,} bodies, with `prange`"
    on_the_wall.race(work, count * count, "pair", entrants).faster("two cores", 1.8, "one core")


def is_x86():
    return platform.machine() == "x86_64"


def race_first_call(session: Session, when: str, is_started: bool) -> Row:
    times = {"packed": [], "Taichi": []}
    for way in [*times] * 5:
        times[way].append(in_fresh_process(first_call, way, is_started))
    return session.record(f"Gravity: the first call, {when}", "s", times)


def run(session: Session) -> None:
    has_taichi = importlib.util.find_spec("taichi") is not None and not session.quick
    if not has_taichi:
        print("Leaving out Taichi, which is not installed or would take too long.")
    race_gravity(session, f64, {"fastmath": True}, has_taichi)
    race_gravity(session, f32, {"fastmath": True, "float32": True}, has_taichi)
    race_gravity(session, f64, {}, has_taichi)
    race_cores(session)
    if has_taichi:
        race_first_call(session, "with the compiler's start-up", False).at_most(
            "packed", 1.5, "Taichi"
        )
        race_first_call(session, "once the compiler has started", True)
