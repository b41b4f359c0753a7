"""Records that use every kind of storage at once, for the tests of memory safety."""

import gc
import itertools
import re
import sys
import tracemalloc
from array import array
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

from packed import Array, Bits, Inline, Length, PackedObject, Ref, Unit, i16, i32, text, u8


class Point(PackedObject):
    x: i32
    y: i32


class Circle(PackedObject):
    x: i32


class Rect(PackedObject):
    x: i16
    corner: Point


class Ring(PackedObject):
    x: u8
    note: object
    points: Annotated[Array[Point], Inline(2)]
    label: text = ""


class Item(PackedObject, layout="c"):
    x: i16
    bits: Annotated[u8, Bits(7)]
    origin: Point
    note: Ref[object]
    shape: Circle | Rect | None
    pair: Annotated[Array[Point], Length(2)]
    rings: Annotated[Array[Ring], Inline(1)]
    title: text | None
    day: Annotated[date, Unit("D")]
    state: Annotated[Literal["new", "old"], u8]


@dataclass
class Ordinary:
    x: int
    note: object


def item(x, note=None):
    """Its lists and text are inline and moved out, at both depths."""
    rings = [Ring(n, note, [(x, i) for i in range(n)], "ring " * n) for n in (1, 3, 4)[: 1 + x % 3]]
    return Item(
        x,
        x,
        Point(x, -x),
        note,
        Rect(x, Point(1, 2)),
        [(1, x), (2, x)],
        rings,
        "item " * 2 * x or None,
    )


def items(family, count=5, note=None):
    """A container with no spare capacity."""
    return family[Item]([item(x, note) for x in range(count)])


def _traced_bytes():
    """But for those of the thread through which pytest's workers trade tests at any moment."""
    return sum(
        trace.size
        for trace in tracemalloc.take_snapshot().traces
        if not any(re.search(r"[/\\](execnet|xdist)[/\\]", at.filename) for at in trace.traceback)
    )


def leaked_by(action, warm_ups=0):
    """What nearly every call added to the traced bytes: caches grow once, a leak every time."""
    sizes = array("q", [0] * 5)
    action()  # it may import or compile, which tracing makes many times slower
    tracemalloc.start(4)  # far too few frames to reach from a test down to its worker
    try:
        for _ in range(warm_ups):
            action()
        for turn in range(len(sizes)):
            action()
            # The interpreter's attribute cache keeps names alive.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            gc.collect()
            sizes[turn] = _traced_bytes()
    finally:
        tracemalloc.stop()
    # Not the very least: one late free of something older would hide a leak.
    return sorted(after - before for before, after in itertools.pairwise(sizes))[1]


def reference_counts(*objects):
    gc.collect()  # which also merges the per-thread counts of a free-threaded build
    return [sys.getrefcount(each) for each in objects]
