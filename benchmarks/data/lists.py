"""Growable lists inside records, beside objects and Awkward Array; variants beside a C switch."""

import math
from ctypes import c_double
from functools import partial

import numba
import numpy as np

from benchmarks.harness import SLOTS, Session, footprint, in_fresh_process
from benchmarks.peers import in_c
from benchmarks.peers.twins import with_slots
from examples import countries
from examples.countries import Bounds, Country, Point, Ring, total_area
from packed import Array, PackedObject, f64

slots = with_slots(countries)


class MovedOutRing(PackedObject):
    points: Array[Point]
    area = Ring.area


class Circle(PackedObject):
    radius: f64

    def area(self):
        return math.pi * self.radius * self.radius


class Rect(PackedObject):
    width: f64
    height: f64

    def area(self):
        return self.width * self.height


class Triangle(PackedObject):
    base: f64
    height: f64

    def area(self):
        return 0.5 * self.base * self.height


@numba.njit(inline="always")
def awkward_ring_area(points):
    twice = 0.0
    ax, ay = points[-1].x, points[-1].y
    for b in points:
        twice += b.x * ay - ax * b.y
        ax, ay = b.x, b.y
    return twice / 2


@numba.njit
def awkward_polygons_area(rings):
    total = 0.0
    for ring in rings:
        total += awkward_ring_area(ring)
    return total


@numba.njit
def awkward_countries_area(nations):
    total = 0.0
    for rings in nations:
        for ring in rings:
            total += awkward_ring_area(ring)
    return total


def random_rings(sizes) -> list[np.ndarray]:
    """Each is an array of (x, y) that runs clockwise round the unit circle."""
    dice = np.random.default_rng(1)
    turn = np.concatenate([np.arange(size) / -size for size in sizes]) * math.tau
    points = np.column_stack([np.cos(turn), np.sin(turn)]) * dice.uniform(1, 2, (len(turn), 1))
    return np.split(points, np.cumsum(sizes)[:-1])


def make_polygons(count):
    return random_rings(np.random.default_rng(0).integers(3, 9, count))


def make_countries(tiles, path):
    if path:
        read = countries.read_countries(path)
        return tiles * [[np.array([(p.x, p.y) for p in r.points]) for r in c.rings] for c in read]
    dice = np.random.default_rng(0)
    ring_counts = dice.geometric(0.6, 177)
    return tiles * [random_rings(4 + dice.geometric(0.03, n)) for n in ring_counts]


def packed_polygons(rings):
    return Array[Ring](Ring(Array[Point].from_buffer(ring.tobytes())) for ring in rings)


def packed_countries(nations):
    result = Array[Country](Country(rings=packed_polygons(rings)) for rings in nations)
    result.compact()
    return result


def slots_polygons(rings):
    return [slots.Ring([slots.Point(x, y) for x, y in ring.tolist()]) for ring in rings]


def slots_countries(nations):
    corner = slots.Point(0.0, 0.0)
    return [slots.Country(slots.Bounds(corner, corner), slots_polygons(r)) for r in nations]


def awkward_polygons(rings):
    import awkward

    x, y = np.concatenate(rings).T.copy()
    return awkward.unflatten(awkward.zip({"x": x, "y": y}), [len(ring) for ring in rings])


def awkward_countries(nations):
    import awkward

    flat = awkward_polygons([ring for rings in nations for ring in rings])
    return awkward.unflatten(flat, [len(rings) for rings in nations])


def resident(make, builders):
    """The bytes that each builder's result keeps. All stay alive, so none reuses another's room."""
    source = make()
    for build in builders.values():
        build(source[:1])
    held = {way: footprint(partial(build, source)) for way, build in builders.items()}
    return {way: [cost.kept / len(source)] for way, cost in held.items()}


def race_area(session, work, per, make, builders, awkward_area, more):
    sizes = in_fresh_process(resident, make, builders)
    session.record(f"{work}, resident", f"bytes per {per}", sizes).at_most("packed", 0.25, SLOTS)
    source = make()
    areas = {"packed": total_area, "Awkward": awkward_area, SLOTS: slots.total_area}
    entrants = {way: partial(areas[way], build(source)) for way, build in builders.items()}
    entrants |= {f"packed, {way}": partial(total_area, shapes) for way, shapes in more(source)}
    row = session.race(f"Area of {work}", len(source), per, entrants, f"Area of each {per}")
    row.faster("packed", 1, "Awkward")
    row.faster("packed", 30, SLOTS)


def scattered(kind, rows):
    """Lists whose blocks lie in another order than their parents, before and after compaction."""
    shapes = Array[kind](rows)
    shapes.shuffle(0)
    compacted = shapes.copy()
    compacted.compact()
    return [("moved out and shuffled", shapes), ("the same after `compact()`", compacted)]


def other_polygons(rings):
    rows = [(Array[Point].from_buffer(ring.tobytes()),) for ring in rings]
    return [("moved out", Array[MovedOutRing](rows)), *scattered(MovedOutRing, rows)]


def other_countries(nations):
    bounds = Bounds(Point(0, 0), Point(0, 0))
    return scattered(Country, [(bounds, packed_polygons(rings)) for rings in nations])


def race_dispatch(session: Session) -> None:
    count, dice = session.size(1_000_000), np.random.default_rng(0)
    tagged = np.zeros(count, [("tag", "u1"), ("a", "f8"), ("b", "f8")])
    tagged["tag"], tagged["a"], tagged["b"] = dice.integers(0, 3, count), *dice.random((2, count))
    for order, rows in ("random order", tagged), ("runs", tagged[np.argsort(tagged["tag"])]):
        shapes = Array[Circle | Rect | Triangle].from_buffer(rows.view(np.uint8))
        entrants = {
            "packed": partial(total_area, shapes),
            "C": in_c("shapes_area", rows, count, returns=c_double),
        }
        work = f"`shape.area()` on {count:,} of `Circle | Rect | Triangle` in {order}"
        plot = "Variant dispatch" if rows is tagged else ""
        session.race(work, count, "shape", entrants, plot).at_most("packed", 1.5, "C")


def run(session: Session) -> None:
    count, tiles, path = session.size(200_000), session.size(100), session.files.get("countries")
    race_area(
        session,
        f"{count:,} polygons of 3 to 8 points, `Inline(8)`",
        "polygon",
        partial(make_polygons, count),
        {"packed": packed_polygons, "Awkward": awkward_polygons, SLOTS: slots_polygons},
        awkward_polygons_area,
        other_polygons,
    )
    race_area(
        session,
        f"countries ({path.name if path else 'generated'}, tiled {tiles} times)",
        "country",
        partial(make_countries, tiles, path),
        {"packed": packed_countries, "Awkward": awkward_countries, SLOTS: slots_countries},
        awkward_countries_area,
        other_countries,
    )
    race_dispatch(session)
