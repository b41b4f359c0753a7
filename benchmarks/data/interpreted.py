"""Single operations and small loops in the interpreter, where nothing is compiled."""

import ctypes
import heapq
import random
import timeit
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Annotated
from zoneinfo import ZoneInfo

import cffi
import msgspec
import numpy as np

import packed
from benchmarks.harness import SLOTS, Entrant, Session
from benchmarks.peers.twins import with_slots
from benchmarks.records import Point, SlotsPoint
from examples import ray_tracer
from packed import Array, PackedObject, Pile, Unit, f64, i32

ffi = cffi.FFI()
ffi.cdef("""
    typedef struct { int32_t x, y, z; } Point;
    typedef struct { Point origin, extent; } Box;
    typedef struct { int32_t x, y; double d; } Sample;
""")


def c_struct(**fields):
    return type("CStruct", (ctypes.Structure,), {"_fields_": list(fields.items())})


CPoint = c_struct(x=ctypes.c_int32, y=ctypes.c_int32, z=ctypes.c_int32)
CBox = c_struct(origin=CPoint, extent=CPoint)
CSample = c_struct(x=ctypes.c_int32, y=ctypes.c_int32, d=ctypes.c_double)


class Box(PackedObject):
    origin: Point
    extent: Point


@dataclass(slots=True)
class SlotsBox:
    origin: SlotsPoint
    extent: SlotsPoint


class Sample(PackedObject):
    x: i32
    y: i32
    d: f64


@dataclass(slots=True)
class SlotsSample:
    x: int
    y: int
    d: float


class StructPoint(msgspec.Struct, gc=False):
    x: int
    y: int
    z: int


class Key(PackedObject, frozen=True, order=True):
    x: i32
    y: i32
    d: f64


class StructKey(msgspec.Struct, frozen=True, order=True, gc=False):
    x: int
    y: int
    d: float


class Event(PackedObject, order=True):
    name: packed.text
    at: Annotated[datetime, Unit("us")]


class StructEvent(msgspec.Struct, order=True, gc=False):
    name: str
    at: datetime


def relax(a):
    for q in a:
        q.d = q.d * 0.5 + q.x + q.y


def relax_by_cursor(a):
    q = a.cursor()
    for i in range(len(a)):
        a.seek(q, i)
        q.d = q.d * 0.5 + q.x + q.y


def relax_by_copying(a):
    q = a.load(0)
    for i in range(len(a)):
        a.load(i, q)
        q.d = q.d * 0.5 + q.x + q.y
        a.store(i, q)


def fill(a):
    for i in range(len(a)):
        p = a[i]
        p.x = i
        p.y = i * 2


def fill_by_cursor(a):
    p = a.cursor()
    for i in range(len(a)):
        a.seek(p, i)
        p.x = i
        p.y = i * 2


def fill_by_copying(a):
    p = a.load(0)
    for i in range(len(a)):
        a.load(i, p)
        p.x = i
        p.y = i * 2
        a.store(i, p)


def race_statement(session, work, statement, answer, subjects, plot=""):
    """Times a statement about the local variable `it`, unrolled so that the loop costs little."""

    def entrant(subject):
        timer = timeit.Timer(f"{statement}\n" * 50, "it = subject", globals={"subject": subject})
        return Entrant(partial(timer.timeit, 200), lambda _: eval(answer, {"it": subject}))

    entrants = {way: entrant(subject) for way, subject in subjects.items()}
    return session.race(work, 50 * 200, "operation", entrants, plot)


def race_operations(session: Session) -> None:
    race = partial(race_statement, session)
    values = 1000, 2000, 3000  # too large for CPython's cache of small integers
    points = {
        "packed": Point(*values),
        "packed, a view into a pile": Pile[Point]([values])[0],
        "ctypes": CPoint(*values),
        "cffi": ffi.new("Point *", values),
        SLOTS: SlotsPoint(*values),
    }
    boxes = {
        "packed": Box(Point(*values), Point(*values)),
        "ctypes": CBox(values, values),
        "cffi": ffi.new("Box *", (values, values)),
        SLOTS: SlotsBox(SlotsPoint(*values), SlotsPoint(*values)),
    }
    for row, bound in [
        (race("Read `p.x`", "it.x", "it.x", points, "Interpreted read"), 0.7),
        (race("Write `p.x = 4000`", "it.x = 4000", "it.x", points, "Interpreted write"), 0.6),
        (race("Nested read `box.extent.y`", "it.extent.y", "it.extent.y", boxes), 0.5),
    ]:
        row.at_most("packed", bound, "ctypes", "cffi")

    classes = {"packed": Point, "msgspec": StructPoint, "ctypes": CPoint, SLOTS: SlotsPoint}
    row = race("Construct a record", f"it{values}", f"it{values}.z", classes, "Construction")
    row.at_most("packed", 1.25, "msgspec")

    def ball(program):
        return program.Sphere(program.Vec3(1.5, 2.5, 3.5), 1.0, program.Vec3(1.0, 0.0, 0.0), 0.5)

    balls = {"packed": ball(ray_tracer), SLOTS: ball(with_slots(ray_tracer))}
    vectors = {way: ball.centre for way, ball in balls.items()}
    race(
        "A method call, `v.dot(v)`", "it.dot(it)", "it.dot(it)", vectors, "Interpreted method call"
    )
    work, value = "Short-lived objects, `s.centre + s.colour * 0.5`", "it.centre + it.colour * 0.5"
    race(work, value, f"({value}).x", balls, "Interpreted a + b * dt")


def race_generated_methods(session: Session) -> None:
    subjects = {
        way: SimpleNamespace(
            p=cls(1000, 2000, 3.5),
            q=cls(1000, 2000, 4.5),
            **{name: getattr(module, name) for name in ("replace", "asdict", "astuple")},
        )
        for way, cls, module in [("packed", Key, packed), ("msgspec", StructKey, msgspec.structs)]
    }
    for statement, answer, bound in [
        ("p < q", "p < q", 1.5),
        ("p == q", "p == q", 1.5),
        ("hash(p)", "len({p, q, p})", 1.5),
        ("replace(p, x=4000)", "replace(p, x=4000).x", 2),
        ("asdict(p)", "asdict(p)['d']", 2),
        ("astuple(p)", "astuple(p)", 2),
    ]:
        entrants = {
            way: Entrant(
                partial(timeit.Timer(f"{statement}\n" * 50, globals=vars(names)).timeit, 200),
                partial(lambda text, names, _: eval(text, vars(names)), answer, names),
            )
            for way, names in subjects.items()
        }
        row = session.race(f"`{statement}`", 50 * 200, "operation", entrants)
        row.at_most("packed", bound, "msgspec")


def race_sorts_and_searches(session: Session) -> None:
    rng, count = random.Random(0), session.size(1_000_000)
    rows = [(rng.randrange(1000), rng.randrange(count), rng.random()) for _ in range(count)]
    originals = {
        "Array": Array[Key](rows),
        "Pile": Pile[Key](rows),
        "msgspec": [StructKey(*row) for row in rows],
    }
    copies = {}

    def sorting(way):
        return Entrant(
            lambda: copies[way].sort(),
            lambda _: copies[way][count // 2].d,
            prepare=lambda: copies.update({way: originals[way].copy()}),
        )

    def searches(name):
        return {way: partial(getattr(items, name), items[-1]) for way, items in originals.items()}

    for work, entrants in [
        ("`a.sort()` on ordered records", {way: sorting(way) for way in originals}),
        ("`record in a`", searches("__contains__")),
        ("`a.index(record)`", searches("index")),
        ("`a.count(record)`", searches("count")),
    ]:
        row = session.race(work, count, "record", entrants)
        for way in "Array", "Pile":
            row.at_most(way, 0.5, "msgspec")


def race_heaps(session: Session) -> None:
    rng, start = random.Random(0), datetime(2024, 1, 1)
    rows = [
        (f"job {rng.randrange(100_000)}", start + timedelta(seconds=n))
        for n in range(session.size(10_000))
    ]
    structs = [StructEvent(*row) for row in rows]

    def fill_and_drain(heap, push, pop, events):
        for event in events:
            push(heap, event)
        return [pop(heap) for _ in events][-1].at.second

    heap, events = Array[Event](), [Event(*row) for row in rows]
    entrants = {
        "packed": partial(fill_and_drain, heap, Array.heappush, Array.heappop, events),
        "msgspec": partial(fill_and_drain, [], heapq.heappush, heapq.heappop, structs),
    }
    work = "`heappush` and `heappop`, with text and a time"
    session.race(work, len(rows), "record", entrants).at_most("packed", 1.5, "msgspec")


def race_time_stores(session: Session) -> None:
    def holder(cls, value, unit):
        record = packed.record_class("Stamped", {"at": Annotated[cls, unit]})()
        return SimpleNamespace(record=record, value=value)

    noon = datetime(2024, 3, 8, 12, tzinfo=UTC)
    paris = noon.astimezone(ZoneInfo("Europe/Paris"))
    subjects = {
        "in a named zone": holder(datetime, paris, Unit("us", tz="Europe/Paris")),
        "a `datetime64[ns]`": holder(np.datetime64, np.datetime64(5, "ns"), Unit("ns")),
        "in UTC": holder(datetime, noon, Unit("us", tz="UTC")),
    }
    statement, answer = "it.record.at = it.value", "it.record.at == it.value"
    row = race_statement(session, "Store a time", statement, answer, subjects)
    for way in "in a named zone", "a `datetime64[ns]`":
        row.at_most(way, 3, "in UTC")


def race_loop(session, work, loop, by_cursor, by_copying, plot=""):
    rows = [(i, 2 * i + 1, 0.25 * i) for i in range(session.size(20_000))]

    def entrant(function, a):
        # CPython specialises code for the classes that it meets, so each entrant gets a copy.
        function = FunctionType(function.__code__.replace(), globals())
        return Entrant(partial(function, a), lambda _: sum(q.x + q.y + q.d for q in a))

    entrants = {
        "Array": entrant(loop, Array[Sample](rows)),
        "Pile": entrant(loop, Pile[Sample](rows)),
        "Pile, a cursor": entrant(by_cursor, Pile[Sample](rows)),
        "Pile, `load` and `store`": entrant(by_copying, Pile[Sample](rows)),
        "ctypes": entrant(loop, (CSample * len(rows))(*rows)),
        "cffi": entrant(loop, ffi.new("Sample[]", rows)),
        SLOTS: entrant(loop, [SlotsSample(*row) for row in rows]),
    }
    return session.race(work, len(rows), "record", entrants, plot)


def run(session: Session) -> None:
    race_operations(session)
    race_generated_methods(session)
    race_sorts_and_searches(session)
    race_heaps(session)
    race_time_stores(session)
    work = "`for q in a: q.d = q.d * 0.5 + q.x + q.y`"
    row = race_loop(session, work, relax, relax_by_cursor, relax_by_copying, "Interpreted loop")
    for way in "Array", "Pile":
        row.at_most(way, 0.55, "ctypes", "cffi")
        row.at_most(way, 2.0, SLOTS)
    race_loop(session, "`p.x = i; p.y = i * 2` by index", fill, fill_by_cursor, fill_by_copying)
