"""Python code that runs in the middle of an operation, and changes the very container.

Any documented exception is a right answer. A crash, a damaged record or a wrong count is not.
"""

import contextlib
import gc
import itertools
import sys
from dataclasses import dataclass, field
from typing import Annotated

import pytest

import packed
from packed import Array, Length, PackedObject, Pile, StaleViewError, i32
from tests.safety.intricate import Item, Point, Ring, item, items

REFUSALS = (StaleViewError, IndexError, ValueError, BufferError)
NOTE = object()
both_families = pytest.mark.parametrize("family", [Array, Pile])


def empty_and_free(a):
    a.clear()
    a.shrink_to_fit()


def free_the_lists(a):
    for record in a:
        empty_and_free(record.rings)


MEDDLING = {
    "free": empty_and_free,
    "grow": lambda a: a.extend([item(1, NOTE)] * (a.capacity + 1)),
    "pop": lambda a: a and a.pop(0),
    "reverse": lambda a: a.reverse(),
    "free lists": free_the_lists,
    "compact": lambda a: a.compact(),
}


class Trap:
    """An integer, a float, an iterable, a callable and a comparand, which meddles once."""

    def __init__(self, meddle):
        self.meddle, self.sprung = meddle, False

    def spring(self, result=None):
        if not self.sprung:
            self.sprung = True
            self.meddle()
        return result

    def __index__(self):
        return self.spring(1)

    def __eq__(self, other):
        return self.spring(True)

    def __lt__(self, other):
        return self.spring(False)

    def __repr__(self):
        return self.spring("Trap")

    def rows(self, *rows):
        yield rows[0]
        self.spring()
        yield from rows[1:]

    def bomb(self):
        """An object that springs the trap when its last reference goes."""
        return type("Bomb", (), {"__del__": lambda _: self.spring()})()


def with_note(operation, make=Trap.bomb):
    def run(a, trap):
        a[2].note = a[2].rings[1].note = make(trap)
        operation(a)

    return run


def itself(trap):
    return trap


OPERATIONS = {
    "field": lambda a, t: setattr(a[4], "x", t),
    "bitfield": lambda a, t: setattr(a[4], "bits", t),
    "variant member": lambda a, t: setattr(a[4].shape.corner, "y", t),
    "list element": lambda a, t: setattr(a[2].rings[2].points[3], "x", t),
    "index": lambda a, t: a[t].x,
    "slice": lambda a, t: [record.x for record in a[t:]],
    "load": lambda a, t: a.load(t),
    "store index": lambda a, t: a.store(t, a[4]),
    "store field": lambda a, t: packed.store(a[2], "rings", t.rows(Ring(), a[2].rings[1])),
    "append": lambda a, t: a.append(
        (t, 1, (1, -1), None, None, [(1, 2)] * 2, [], "", a[0].day, "old")
    ),
    "emplace": lambda a, t: a.emplace(t, rings=a[2].rings).x,
    "insert": lambda a, t: a.insert(t, a[4]),
    "list append": lambda a, t: a[2].rings[2].points.append((t, 2)),
    "list extend": lambda a, t: a[2].rings.extend(t.rows(a[2].rings[0], a[2].rings[2])),
    "extend": lambda a, t: a.extend(t.rows(a[0], a[4])),
    "copy_from": lambda a, t: a.copy_from(t.rows(a[0], a[4])),
    "slice copy_from": lambda a, t: a[3:5].copy_from(t.rows(item(0), item(1))),
    "fixed copy_from": lambda a, t: a[4].pair.copy_from([(1, 1), (t, 1)]),
    "pop": lambda a, t: a.pop(t),
    "delete": lambda a, t: a.__delitem__(slice(t, 4)),
    "swap": lambda a, t: a.swap(4, t),
    "swap_remove": lambda a, t: a.swap_remove(t),
    "resize": lambda a, t: a[2].rings.resize(t),
    "seek": lambda a, t: a.seek(a.cursor(4), t),
    "take": lambda a, t: a.take(t.rows(4, 3)),
    "sort key": lambda a, t: a.sort(key=lambda record: t.spring(-record.x)),
    "sort comparison": lambda a, t: a.sort(key=lambda record: t),
    "keep predicate": lambda a, t: a.keep(lambda record: t.spring(record.x % 2)),
    "keep mask": lambda a, t: a.keep(t.rows(True, False, True, False, True)),
    "filter": lambda a, t: a.filter(lambda record: t.spring(True)),
    "column": lambda a, t: a.__setitem__("note", t.rows(*"abcde")),
    "search": lambda a, t: (t in a, a.count(t)),
    "remove": lambda a, t: a.remove(t),
    "equality": with_note(lambda a: a == items(Array, note=NOTE), itself),
    "record equality": with_note(lambda a: a[2] == item(2, NOTE), itself),
    "repr": with_note(repr, itself),
    "release by store": with_note(lambda a: a.store(2, item(0))),
    "release by pop": with_note(lambda a: a.pop(2)),
    "release by delete": with_note(lambda a: a.__delitem__(slice(None, None, 2))),
    "release by clear": with_note(lambda a: a.clear()),
    "release by keep": with_note(lambda a: a.keep([1, 0, 0, 1, 1])),
    "release by swap_remove": with_note(lambda a: a.swap_remove(2)),
    "release by copy_from": with_note(lambda a: a.copy_from([item(0)])),
}


def assert_whole(container):
    """Every list still holds what `item` put there, and every reference is counted once."""
    held = 0
    for record in container:
        held += (record.note is NOTE) + sum(ring.note is NOTE for ring in record.rings)
        assert record.origin.y == -record.origin.x
        for ring in record.rings:
            assert [point.y for point in ring.points][: ring.x] == list(range(ring.x))
    record = ring = None
    before = sys.getrefcount(NOTE)
    container.clear()
    assert before - sys.getrefcount(NOTE) == held


@both_families
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_meddling_leaves_the_container_whole(operation, family):
    for meddle in MEDDLING.values():
        container = items(family, note=NOTE)
        trap = Trap(lambda: meddle(container))  # noqa: B023
        with contextlib.suppress(*REFUSALS):
            operation(container, trap)
        assert trap.sprung
        assert_whole(container)


@both_families
def test_a_store_lands_in_the_same_record_or_raises(family):
    a = items(family)
    a[4].x = Trap(lambda: a.reserve(10_000))
    assert [record.x for record in a] == [0, 1, 2, 3, 1]
    with pytest.raises(StaleViewError):
        a[0].x = Trap(a.reverse)
    assert [record.x for record in a] == [1, 3, 2, 1, 0]


@both_families
@pytest.mark.parametrize("name", ["sort key", "sort comparison", "keep predicate", "keep mask"])
def test_an_order_or_mask_is_not_applied_to_other_records(name, family):
    a = items(family)
    with pytest.raises(StaleViewError):
        OPERATIONS[name](a, Trap(a.reverse))
    assert [record.x for record in a] == [4, 3, 2, 1, 0]


@both_families
def test_remove_does_not_remove_another_record(family):
    a = items(family)
    with pytest.raises(StaleViewError):
        a.remove(Trap(a.reverse))
    assert len(a) == 5


@both_families
def test_constructors_and_factories_may_change_the_container(family):
    def meddle():
        empty_and_free(a)
        return 7

    class Made(PackedObject):
        x: i32 = field(default_factory=meddle)

    @dataclass
    class Plain:
        x: int = field(default_factory=meddle)

    for cls in (Made, Plain):
        a = family[cls].zeros(100)
        assert a.emplace().x == 7
        a.extend([(), {}])
        assert [record.x for record in a] == [7, 7]


def test_a_factory_runs_once_under_a_class_with_its_own_constructor():
    serials = itertools.count(1)

    class Ticket(PackedObject):
        price: i32
        serial: i32 = field(default_factory=lambda: next(serials))

        def __init__(self, price):
            super().__init__(price * 2)

    assert [packed.astuple(Ticket(5)) for _ in range(2)] == [(10, 1), (10, 2)]


@both_families
@pytest.mark.parametrize("meddle", MEDDLING.values(), ids=MEDDLING)
def test_a_collection_may_meddle_at_any_allocation(meddle, family):
    def use(a):
        cursor = a[2].rings.cursor()
        return (
            [r.rings[0].points[0].x for r in a[1:]],
            cursor.points,
            a.pop(),
            a.emplace(),
            a.load(0),
        )

    thresholds = gc.get_threshold()
    for countdown in range(1, 25):
        a = items(family, note=NOTE)
        trap = Trap(lambda: meddle(a))  # noqa: B023
        gc.collect(0)
        garbage = trap.bomb()
        garbage.cycle = garbage
        del garbage
        try:
            gc.set_threshold(gc.get_count()[0] + countdown)
            with contextlib.suppress(*REFUSALS):
                use(a)
        finally:
            gc.set_threshold(*thresholds)
        trap.spring()
        assert_whole(a)


def test_storage_cannot_be_freed_while_the_collector_clears_it(run_script):
    result = run_script("""
    import gc, weakref
    from packed import Array, PackedObject

    class Note(PackedObject):
        held: object
    class Book(PackedObject):
        notes: Array[Note]

    class Late:
        def __del__(self):
            try:
                self.notes().clear()
                self.notes().shrink_to_fit()
            except (ValueError, AttributeError):  # closed, or the weak reference is dead
                print("refused")

    class Early:
        def __del__(self):
            late = self.notes[0].held = Late()
            late.notes = weakref.ref(self.notes)

    for make in (Array[Note], lambda: Book().notes):
        notes = make()
        notes.resize(100_000)
        notes[1].held = Early()
        notes[1].held.notes = notes
        del notes
        gc.collect()
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "refused\n" * 2, "")


def test_the_view_of_a_refused_emplace_is_stale_to_the_collector():
    class Pair(PackedObject):
        rings: Annotated[Array[Ring], Length(2)]

    def inspect(phase, details):
        for found in gc.get_objects(0):
            if type(found) is Ring:
                with contextlib.suppress(StaleViewError):
                    seen.add(found.x)

    rings, seen, errors, thresholds = Pair().rings, set(), [], gc.get_threshold()
    gc.collect()
    gc.callbacks.append(inspect)
    try:
        for turn in range(20):
            gc.set_threshold(1 + turn % 5)
            try:
                try:
                    raise KeyError  # the next error is then made at once, to chain them
                except KeyError:
                    rings.emplace(7)
            except packed.AssignmentError as error:
                errors.append(error)
    finally:
        gc.callbacks.remove(inspect)
        gc.set_threshold(*thresholds)
    assert (len(errors), 7 in seen) == (20, False)


@pytest.mark.parametrize(
    "update",
    [
        lambda cursor, trap: packed.atomic_add(cursor, "x", trap),
        lambda cursor, trap: packed.compare_exchange(cursor, "x", 0, trap),
    ],
)
def test_a_cursor_may_move_during_an_atomic_update(update):
    ring = Ring(points=[(0, 0), (0, 0)])
    cursor = ring.points.cursor()
    litter = []

    def move():
        ring.points.seek(cursor, 1)  # the cursor lets go of the container that it came from
        litter.extend(Array[i32]() for _ in range(20))

    update(cursor, Trap(move))
    assert sum(point.x for point in ring.points) == 1


def test_a_dict_of_arguments_may_change_while_it_is_read():
    row = {"x": Trap(lambda: row.clear()), "y": 2}
    assert Array[Point]([row]) == [Point(1, 2)]


def test_an_endless_iterable_for_a_fixed_array_is_refused():
    class Triple(PackedObject):
        values: Annotated[Array[i32], Length(3)]

    for fill in (Triple, Triple().values.copy_from, Array[i32].zeros(9)[:3].copy_from):
        numbers = iter(range(1000))
        with pytest.raises(ValueError, match="3 elements"):
            fill(numbers)
        assert next(numbers) < 10


@both_families
def test_reassigning_a_class_never_changes_a_layout(family):
    a = family[Point]([(1, 2)])
    for target, cls in ((a, family[Item]), (a[:], family[Item]), (a[0], Ring), (Point(), Ring)):
        with pytest.raises(TypeError):
            target.__class__ = cls
    assert a == [Point(1, 2)]


def test_a_record_keeps_its_class_even_where_another_has_the_same_layout():
    class Marked(Point):
        pass

    for record, cls in ((Marked(), Point), (Array[Point].zeros(1)[0], Marked)):
        with pytest.raises(TypeError, match="cannot be reassigned"):
            record.x = Trap(lambda: setattr(record, "__class__", cls))  # noqa: B023
        assert record.__class__ is type(record) is not cls


def test_a_list_of_lists_may_be_filtered_by_its_own_column():
    record = item(2)
    record.rings[1].x = 0
    record.rings.keep(record.rings["x"].view(bool))
    assert [len(ring.points) for ring in record.rings] == [1, 4]
    inner = record.rings[0].points["x"]
    with pytest.raises(BufferError):
        record.rings.reverse()
    assert inner.tolist() == [2]
