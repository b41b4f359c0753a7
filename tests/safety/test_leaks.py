"""Records, views, containers and classes give back all that they take."""

import copy
import enum
import gc
import pickle
import sys
import weakref
from dataclasses import dataclass, field
from typing import Annotated

import pytest

import packed
from packed import Array, Length, PackedObject, Pile, Ref, i32, u8
from tests.safety.intricate import (
    Item,
    Ordinary,
    Point,
    Ring,
    item,
    items,
    leaked_by,
    reference_counts,
)

NOTE = "".join(["held ", "note"])


class Witness:
    pass


def test_the_measure_sees_one_leaked_list_block():
    rings = iter(Array[Ring].zeros(9))
    assert leaked_by(lambda: next(rings).points.reserve(3)) > 0


def refused(action, error):
    def attempt(container):
        try:
            action(container)
        except error:
            return
        raise AssertionError("it was not refused")

    return attempt


def stale_read(container):
    view = container[1].rings
    container.reverse()
    return view[0]


def grow_while_exported(container):
    column = container["x"]
    container.append(item(2, NOTE))
    return column


ACTIONS = {
    "views": lambda a: [(r.shape.corner, r.pair[1], r.rings[0].points[0].y) for r in a[::-1]],
    "cursors": lambda a: a[2].rings.seek(a[1].rings.cursor(), 1),
    "copies": lambda a: (copy.copy(a[2]), a.load(1), a.load(1, Item()), a.take([2, 2]), a == a),
    "overwrites": lambda a: (
        a.store(0, a[2]),
        a[1].rings.copy_from(a[0].rings),
        a.copy_from(a[:2]),
    ),
    "removals": lambda a: (a.pop(), a.swap_remove(0), a.keep([0, 1, 1]), a.resize(1), a.clear()),
    "compaction": lambda a: (a.compact(), a[2].rings.append((1, NOTE)), a.pop(1), a.compact()),
    "ordering": lambda a: (a.sort(by="note"), a.sort(by="x", reverse=True), a.swap(0, 1)),
    "columns": lambda a: (a["origin.x"], a["bits"], a.__setitem__("note", [NOTE] * 5)),
    "text": lambda a: (a.__setitem__("title", a["title"][::-1]), setattr(a[4], "title", None)),
    "bad text": refused(lambda a: a.__setitem__("title", [NOTE * 9] * 4 + [1]), TypeError),
    "buffers": lambda a: Array[Point].from_buffer(memoryview(a[2].rings[1].points))[1].x,
    "pickles": lambda a: pickle.loads(pickle.dumps(a)),
    "ordinary": lambda a: Pile[Ordinary]([Ordinary(1, NOTE), (2, NOTE)]).pop(),
    "bad row": refused(lambda a: a.extend([a[2], (1, 1, (), NOTE, "shape")]), TypeError),
    "bad inner row": refused(lambda a: Item(note=NOTE, rings=[(1, NOTE), (256,)]), OverflowError),
    "bad keyword": refused(lambda a: a.emplace(note=NOTE, rings=a[2].rings, z=1), TypeError),
    "bad length": refused(lambda a: a[:2].copy_from(a), ValueError),
    "assignment": refused(lambda a: a.__setitem__(0, a[1]), packed.AssignmentError),
    "stale": refused(stale_read, packed.StaleViewError),
    "exported": refused(grow_while_exported, BufferError),
}


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_operations_leak_nothing(action, family):
    original = items(family, note=NOTE)
    watched = (NOTE, Item, Ring, Point, family[Item], Pile[Ordinary])
    # NumPy keeps seven spare blocks for shapes, and a call may trade an untraced one for a traced.
    assert leaked_by(lambda: action(family[Item](original)), warm_ups=7) <= 0
    before = reference_counts(*watched)
    action(family[Item](original))
    assert reference_counts(*watched) == before


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize(
    "release",
    [
        lambda a: setattr(a[0], "note", None),
        lambda a: a.store(0, Ring()),
        lambda a: a.pop(),
        lambda a: a.clear(),
        lambda a: a.resize(0),
        lambda a: a.keep([False]),
        lambda a: a.swap_remove(0),
        lambda a: a.copy_from([]),
    ],
)
def test_references_are_released_at_once(release, family):
    rings = family[Ring]([(1, Witness())])
    witness = weakref.ref(rings[0].note)
    release(rings)
    assert witness() is None


def test_a_view_alone_keeps_its_storage_and_no_longer():
    record = item(2, Witness())
    witness, point = weakref.ref(record.note), record.rings[2].points[3]
    del record
    gc.collect()
    assert (point.y, witness() is None) == (3, False)
    del point
    assert witness() is None


def declare():
    """Classes that refer to themselves and each other in every way that a declaration can."""

    class Side(enum.IntEnum):
        BUY = 1

    class Inner(PackedObject):
        side: Annotated[Side, u8] = Side.BUY

        def twin(self):
            return Inner(super().__getattribute__("side"))

    class Outer(PackedObject):
        inner: Inner = Inner()
        fixed: Annotated[Array[Inner], Length(2)] = packed.ZERO
        more: Array[Inner] = field(default_factory=lambda: [Inner()])
        maybe: Inner | None = None
        next: Ref["Outer"] | None = None

    @dataclass
    class Plain:
        x: i32

    outers, plains = Pile[Outer]([Outer()]), Pile[Plain]([Plain(1)])
    Outer.everything = outers
    assert outers[:1][0].more[:][0].twin() == Inner() and plains[0].x == 1
    assert bytes(memoryview(Array[Inner]([Inner()]))) == b"\x01"
    return [weakref.ref(cls) for cls in (Inner, Outer, Plain, Pile[Outer], Array[Inner], Side)]


def forget_what_typing_caches():
    for clear in sys.modules["typing"]._cleanups:
        clear()


def test_classes_are_collected(effort):
    classes = [ref for _ in range(20 * effort) for ref in declare()]
    forget_what_typing_caches()
    for _ in range(4):  # a default record has no collector header, so it delays its class
        gc.collect()
    assert [ref() for ref in classes if ref()] == []


def test_refused_declarations_leak_nothing():
    class Inner(PackedObject):
        x: i32

    for annotation, default in ((u8, 256), ("Missing", 0), (Annotated[bytes, Length(2**30)], 0)):
        with pytest.raises((OverflowError, packed.LayoutError)):
            body = {"__annotations__": {"inner": Inner, "bad": annotation}, "bad": default}
            type(PackedObject)("Bad", (PackedObject,), body)
    inner = weakref.ref(Inner)
    del Inner, body
    gc.collect()
    assert inner() is None


@pytest.mark.parametrize("family", [Array, Pile])
def test_compiled_calls_leak_nothing(family):
    pytest.importorskip("llvmlite")

    @packed.jit
    def churn(records, index):
        points = Array[Point]()
        for i in range(9):
            points.append(Point(i, i))
            records[0].rings[0].points.append(points[i])
        records.append(records[2])
        records.store(1, records[2])
        records.swap_remove(0)
        return points[index], records[index].rings, records[1:]

    original = items(family, note=NOTE)
    for action in (lambda a: churn(a, 1), refused(lambda a: churn(a, 7), IndexError)):
        assert leaked_by(lambda: action(family[Item](original))) <= 0  # noqa: B023
        container = family[Item](original)
        action(container)
        container.clear()  # refused if a pin were left
        before = reference_counts(NOTE, container)
        container.extend(original)
        action(container)
        container.clear()
        assert reference_counts(NOTE, container) == before
