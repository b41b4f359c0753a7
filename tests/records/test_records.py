"""Records and views: construction, assignment, finality, values and references."""

import copy
import gc
import math
import weakref
from typing import Annotated, Final

import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    Bits,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    f32,
    f64,
    i32,
    u8,
    u32,
)
from tests.records.shapes import Box, Colour, Named, Point, Token, Vec

families = pytest.mark.parametrize("family", [Array, Pile])


def test_the_constructor_takes_positions_names_and_rows():
    assert Box(Point(1, 2), fill=(3, 4, 5), extent={"y": 6}) == Box(
        Point(1, 2), Point(0, 6), Colour(), Colour(3, 4, 5)
    )
    for arguments, keywords in (((1, 2, 3), {}), ((), {"z": 1}), ((1,), {"x": 1})):
        with pytest.raises(TypeError, match=r"Point\(\)"):
            Point(*arguments, **keywords)


def test_attributes_are_the_fields_and_no_more():
    point = Point()
    with pytest.raises(AttributeError):
        point.z = 1
    with pytest.raises(AttributeError):
        _ = point.z
    with pytest.raises(AssignmentError):
        del point.x
    setattr(point, "".join(["x"]), 4)
    match point:
        case Point(x, y):
            assert (x, y) == (4, 0)


def test_a_view_writes_through_and_keeps_its_owner():
    box = Box()
    extent = box.extent
    extent.y = 5
    assert box.extent.y == 5
    assert type(extent) is Point
    assert packed.same(extent, box.extent)
    assert not packed.same(extent, box.origin)
    assert not packed.same(box, box.origin)
    independent = copy.copy(extent)
    del box
    gc.collect()
    extent.x = 1
    assert (extent, independent) == (Point(1, 5), Point(0, 5))


def test_nested_records_are_copied_explicitly():
    box, red = Box(), Colour(255, 0, 0)
    with pytest.raises(AssignmentError, match=r"Box\.fill.*copy_from"):
        box.fill = red
    box.fill.copy_from(red)
    packed.store(box, "frame", red)
    packed.store(box, "origin.x", 3)
    red.green = 1
    assert box == Box((3, 0), frame=(255, 0, 0), fill=(255, 0, 0))
    for wrong in (Point(), (1, 2, 3), None):
        with pytest.raises(TypeError, match="exactly Colour"):
            box.fill.copy_from(wrong)


@families
def test_augmented_assignment_works_with_iadd(family):
    class Counter(PackedObject):
        count: i32

        def __iadd__(self, step):
            self.count += step
            return self

    class Pair(PackedObject):
        left: Counter

    pairs, counters = family[Pair].zeros(1), family[Counter].zeros(1)
    pairs[0].left += 2
    counters[0] += 3
    assert (pairs[0].left.count, counters[0].count) == (2, 3)


@families
def test_an_empty_first_field_does_not_make_records_the_same(family):
    class Marked(PackedObject):
        mark: Annotated[Array[i32], Length(0)]
        count: i32

    items = family[Marked]([((), 1), ((), 2)])
    assert packed.same(items[0], items[0])
    assert not packed.same(items[0], items[1])
    with pytest.raises(AssignmentError):
        items[0] = items[1]


def test_overlapping_copies_are_right():
    data = bytearray(range(12))
    packed.view(Point, data, 2).copy_from(packed.view(Point, data, 0))
    assert data == bytes([0, 1, *range(8), 10, 11])


@families
def test_rows_run_the_constructor_and_copies_do_not(family):
    calls = []

    class Polar(PackedObject):
        x: f64
        y: f64 = 7

        def __init__(self, radius):
            calls.append(self.y)
            super().__init__(radius, -radius)

        def __post_init__(self):
            self.y *= 2

    items = family[Polar]([(1,), {"radius": 2}])
    items.emplace(3)
    items.append(items[0])
    items.resize(5)
    assert [item.y for item in items.copy()] == [-2, -4, -6, -2, 0]
    assert calls == [7, 7, 7]


class Account(PackedObject):
    number: Final[u32]
    kind: Final[Annotated[u8, Bits(2)]]
    balance: i32

    def __post_init__(self):
        self.number += 100


class Ledger(PackedObject):
    account: Account


@families
def test_final_fields_are_set_once(family):
    ledgers = family[Ledger]([(Account(1, 1),)])
    for account in (Account(1, 1), ledgers[0].account):
        for change in (
            lambda a: setattr(a, "number", 101),
            lambda a: setattr(a, "kind", 2),
            lambda a: packed.store(a, "number", 5),
            lambda a: packed.store(a, "kind", 2),
            lambda a: a.copy_from(Account(2, 1, 9)),
            lambda a: a.__init__(5),
        ):
            with pytest.raises(AssignmentError, match=r"Account\.\w+ is Final"):
                change(account)
        assert account == Account(1, 1)
        packed.store(account, "number", 101)
        account.copy_from(Account(1, 1, 50))
        assert account.balance == 50
    with pytest.raises(AssignmentError, match="Final"):
        ledgers.store(0, Ledger(Account(2)))
    assert memoryview(Account()).readonly
    assert packed.replace(Account(1), balance=2).balance == 2


class Body(PackedObject):
    position: Vec


@families
def test_frozen_records_are_values(family):
    bodies = family[Body].zeros(1)
    before = bodies[0].position
    bodies[0].position += Vec(1, 2)
    assert (before, bodies[0].position) == (Vec(), Vec(1, 2))
    for change in (lambda: setattr(before, "x", 1), lambda: before.copy_from(Vec(1, 1))):
        with pytest.raises(AssignmentError, match="frozen"):
            change()
    vectors = family[Vec]([(1, 1), (2, 2)])
    vectors[0], vectors[1] = vectors[1], vectors[0]
    assert vectors == [Vec(2, 2), Vec(1, 1)]


def test_frozen_records_hash_as_they_compare():
    class Key(PackedObject, frozen=True):
        name: str
        digits: Annotated[Array[u8], Length(2)]

        def __post_init__(self):
            self.digits[0] += 1
            object.__setattr__(self, "name", self.name.lower())

    assert len({Vec(0.0, 1), Vec(-0.0, 1), Vec(1, 0)}) == 2
    assert {Key("A", [1, 2]): 1}[Key("a", [1, 2])] == 1
    assert Key("a").digits == [1, 0]
    with pytest.raises(AssignmentError, match="frozen"):
        Key("a").digits[0] = 5
    with pytest.raises(TypeError, match="unhashable"):
        hash(Point())
    with pytest.raises(LayoutError, match=r"Thawed\.point"):

        class Thawed(PackedObject, frozen=True):
            point: Point


def test_equality_follows_floats():
    assert Vec(0.0, 1) == Vec(-0.0, 1)
    assert Vec(math.nan, 1) != Vec(math.nan, 1)
    assert Point(1, 2) != (1, 2)


@families
def test_a_nested_class_keeps_its_own_equality(family):
    class Angle(PackedObject):
        degrees: i32

        def __eq__(self, other):
            return (self.degrees - other.degrees) % 360 == 0

    class Arm(PackedObject):
        angle: Angle

    assert Arm(Angle(10)) == Arm(Angle(370))
    assert family[Arm]([((10,),)]) == family[Arm]([((370,),)]) != family[Arm]([((11,),)])


def test_unions_overlap():
    class Word(PackedObject, union=True):
        bits: u32
        real: f32

    assert Word(real=1.0).bits == 0x3F800000
    assert Word(0xFFFFFFFF) == Word(0xFFFFFFFF) != Word(1)
    assert packed.replace(Word(5), real=2.0).real == 2.0
    with pytest.raises(TypeError, match="at most 1"):
        Word(1, 2.0)


def test_conversions_to_plain_values():
    box = Box((1, 2), fill=(3, 4, 5))
    assert packed.astuple(box) == ((1, 2), (0, 0), (0, 0, 0), (3, 4, 5))
    assert packed.asdict(box)["fill"] == {"red": 3, "green": 4, "blue": 5}
    assert Box(**packed.asdict(box)) == box
    assert packed.replace(box.origin, y=9) == Point(1, 9)
    assert repr(box.origin) == "Point(x=1, y=2)"
    with pytest.raises(TypeError, match="no field 'z'"):
        packed.replace(box, z=1)


def test_references_keep_identity_and_deny_bytes():
    token = Token()
    named = Named(1, token)
    assert named.item is copy.copy(named).item is token
    assert Named().item is None
    for route in (bytes, memoryview, lambda record: memoryview(Array[Named]([record]))):
        with pytest.raises(TypeError, match=r"Named\.item"):
            route(named)
    named.item = named
    assert repr(named) == "Named(key=1, item=...)"


@families
@pytest.mark.parametrize("link", [lambda c: c, lambda c: c[0], lambda c: c[:1], iter])
def test_cycles_through_references_are_collected(family, link):
    token = Token()
    watched = weakref.ref(token)
    items = family[Named]([(0, None), (1, token)])
    items[0].item = link(items)
    del items, token
    gc.collect()
    assert watched() is None


@families
@pytest.mark.parametrize(
    "drop",
    [
        lambda c: setattr(c[1], "item", None),
        lambda c: c.store(1, Named()),
        lambda c: c.pop(),
        lambda c: c.clear(),
        lambda c: c.swap_remove(1),
        lambda c: c.keep([True, False]),
        lambda c: c.resize(1),
        lambda c: c.copy_from([]),
    ],
)
def test_references_are_released_at_once(family, drop):
    items = family[Named]([(0, None), (1, Token())])
    watched = weakref.ref(items[1].item)
    drop(items)
    assert watched() is None


def test_fields_and_methods_agree_through_long_mixed_use():
    box = Box(extent=(2, 3))
    for _ in range(3):
        assert sum(box.area() for _ in range(15_000)) == 90_000
        assert sum(box.extent.x for _ in range(30_000)) == 60_000
