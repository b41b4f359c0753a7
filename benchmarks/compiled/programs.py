"""The example programs, whole, beside the same programs written other ways."""

import subprocess
import sys
import time
from ctypes import c_double
from functools import partial

import numba
import numpy as np
from numba.experimental import jitclass

import packed
from benchmarks.harness import SLOTS, STRUCTURED, Entrant, Session
from benchmarks.peers import in_c, structured, vectorised
from benchmarks.peers.order_book import replay_on_jitclass, replay_on_slots
from benchmarks.peers.twins import with_jitclass, with_slots
from examples import mesh, order_book, particles, ray_tracer
from packed import Array, Pile


def race_program(session, name, detail, count, per, entrants, tolerance=1e-9) -> None:
    compiling = {}
    for way in "packed", "jitclass":
        start = time.perf_counter()
        entrants[way].run()
        compiling[way] = [time.perf_counter() - start]
    row = session.race(f"{name}, {detail}", count, per, entrants, name, tolerance)
    row.at_most("packed", 1.15, "C")
    row.faster("packed", 30, SLOTS)
    first = session.record(f"{name}: the first call, which compiles", "s", compiling)
    if name == "Order book":
        first.at_most("packed", 0.4, "jitclass")


def race_particles(session: Session) -> None:
    steps, births, dt = 400, 1 if session.quick else 15, 0.01
    slots, jitted = with_slots(particles), with_jitclass(particles)

    def entrant(program, empty):
        def run():
            population = empty()
            program.simulate(population, steps, births, dt)
            return population

        return Entrant(run, lambda population: sum(p.position.y for p in population))

    typed_list = partial(numba.typed.List.empty_list, jitted.Particle.class_type.instance_type)
    entrants = {
        "packed": entrant(particles, Array[particles.Particle]),
        "packed, `Pile`": entrant(particles, Pile[particles.Particle]),
        STRUCTURED: Entrant(
            partial(structured.simulate, steps, births, dt), lambda rows: rows["y"].sum()
        ),
        "C": in_c("simulate", steps, births, dt, returns=c_double),
        "NumPy": Entrant(partial(vectorised.simulate, steps, births, dt), np.sum),
        "jitclass": entrant(jitted, typed_list),
        SLOTS: entrant(slots, slots.Array),
    }
    detail = f"{steps} steps of {births} births"
    race_program(session, "Particles", detail, steps, "step", entrants)


def race_order_book(session: Session) -> None:
    path = session.files.get("itch")
    tile = path.read_bytes() if path else order_book.generate(20_000)
    raw = tile * max(1, session.size(20_000_000) // len(tile))
    data, totals = np.frombuffer(raw, np.uint8), np.zeros(3, np.int64)

    def run():
        book = order_book.Book()
        order_book.replay(book, data)
        return book

    count = order_book.replay.py_func(order_book.Book(), data[: len(tile)])[0]
    count *= len(raw) // len(tile)
    entrants = {
        "packed": Entrant(run, lambda book: (len(book.orders), book.shares(), book.unknown)),
        "C": Entrant(in_c("replay", data, len(data), order_book.SIZES, totals), lambda _: totals),
        "jitclass": Entrant(partial(replay_on_jitclass, data)),
        SLOTS: partial(replay_on_slots, raw),
    }
    detail = f"{count:,} messages ({path.name if path else 'generated'}, tiled)"
    race_program(session, "Order book", detail, count, "message", entrants)


def jitclass_scene(program, shapes):
    """A typed list holds one class, so each shape goes into a wrapper that can hold either."""
    sphere_type, floor_type = (c.class_type.instance_type for c in (program.Sphere, program.Floor))

    @jitclass({"sphere": numba.optional(sphere_type), "floor": numba.optional(floor_type)})
    class Shape:
        def __init__(self, sphere, floor):
            self.sphere = sphere
            self.floor = floor

        def distance(self, ray):
            return self.floor.distance(ray) if self.sphere is None else self.sphere.distance(ray)

        def surface(self, point):
            return self.floor.surface(point) if self.sphere is None else self.sphere.surface(point)

    def rebuild(value):
        if isinstance(value, float):
            return value
        fields = [rebuild(getattr(value, name)) for name in packed.asdict(value)]
        return getattr(program, type(value).__name__)(*fields)

    return numba.typed.List(
        Shape(rebuild(s), None) if isinstance(s, ray_tracer.Sphere) else Shape(None, rebuild(s))
        for s in shapes
    )


def race_ray_tracer(session: Session) -> None:
    height, width = (18, 32) if session.quick else (108, 192)
    shapes, slots, jitted = ray_tracer.scene(), with_slots(ray_tracer), with_jitclass(ray_tracer)
    tagged = np.zeros(len(shapes), [("tag", "i8"), ("member", "V64")])
    for i, shape in enumerate(shapes):
        tagged[i] = isinstance(shape, ray_tracer.Sphere), bytes(shape).ljust(64, b"\0")
    image = np.zeros((height, width, 3), np.uint8)
    runs = {
        "packed": partial(ray_tracer.render, shapes, image),
        "C": in_c("render", tagged, len(tagged), image, height, width),
        STRUCTURED: partial(structured.render, structured.scene(shapes), image),
        "NumPy": partial(vectorised.render, shapes, image),
        "jitclass": partial(jitted.render, jitclass_scene(jitted, shapes), image),
        SLOTS: partial(slots.render, list(slots.scene()), image),
    }
    entrants = {
        way: Entrant(run, lambda _: image.sum(axis=(0, 1)), prepare=partial(image.fill, 0))
        for way, run in runs.items()
    }
    # Rounding decides the colour of the odd pixel that lies on the edge of a square.
    detail, count = f"{width} by {height}", width * height
    race_program(session, "Ray tracer", detail, count, "pixel", entrants, tolerance=2 / count)


def time_demo(session: Session) -> None:
    start = time.perf_counter()
    subprocess.run([sys.executable, mesh.__file__], check=True, capture_output=True)
    samples = {"packed": [time.perf_counter() - start]}
    session.record("`make demo`, once installed", "s", samples).at_most("packed", 60)


def run(session: Session) -> None:
    race_particles(session)
    race_order_book(session)
    race_ray_tracer(session)
    if not session.quick:
        time_demo(session)
