"""Single operations and small loops in the interpreter, where nothing is compiled."""

import ctypes
import timeit
from dataclasses import dataclass
from functools import partial
from types import FunctionType

import cffi
import msgspec

from examples import ray_tracer
from packed import Array, PackedObject, Pile, f64, i32

from .harness import SLOTS, Entrant, Session
from .peers.twins import with_slots
from .records import Point, SlotsPoint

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
    work = "`for q in a: q.d = q.d * 0.5 + q.x + q.y`"
    row = race_loop(session, work, relax, relax_by_cursor, relax_by_copying, "Interpreted loop")
    for way in "Array", "Pile":
        row.at_most(way, 0.55, "ctypes", "cffi")
        row.at_most(way, 2.0, SLOTS)
    race_loop(session, "`p.x = i; p.y = i * 2` by index", fill, fill_by_cursor, fill_by_copying)
