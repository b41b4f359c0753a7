"""Classes that compare by identity, with a list as the oracle."""

import math
from dataclasses import dataclass

import pytest

import packed
from packed import Array, LayoutError, PackedObject, Pile, i32


class Optioned(PackedObject, eq=False):
    x: i32


class Inheriting(Optioned):
    y: i32


class Aliased(PackedObject):
    x: i32
    __eq__ = object.__eq__
    __hash__ = object.__hash__


class ByIdentity:
    __eq__ = object.__eq__


class MixedIn(ByIdentity, PackedObject):
    x: i32


@dataclass(eq=False)
class Data:
    x: int


class Bare:
    x: int

    def __init__(self, x):
        self.x = x


every_class = pytest.mark.parametrize("cls", [Optioned, Inheriting, Aliased, MixedIn, Data, Bare])
both_families = pytest.mark.parametrize("family", [Array, Pile])


def observe(items):
    me = items[2]
    seen = [me == items[2], me != items[2], me == items[0], me != items[0], me == 1]
    seen += [me in items, me in items[:2], items.index(me), items.count(me), items[1:].index(me)]
    seen += [
        len([item for item in items if item != me]),
        items == items[:],
        items[:1] == items[2:3],
    ]
    items.remove(me)
    return [*seen, [item.x for item in items]]


@both_families
@every_class
def test_views_are_equal_when_they_name_one_record(family, cls):
    items = [cls(x) for x in (1, 2, 1, 3)]
    assert observe(family[cls](items)) == observe(items)


@both_families
@pytest.mark.parametrize(("child", "base"), [(Optioned, PackedObject), (Data, object)])
def test_a_parent_compares_such_a_child_by_identity(family, child, base):
    parent = type(base)("Parent", (base,), {"__annotations__": {"child": child}})
    parents = family[dataclass(parent) if base is object else parent]([(child(1),), (child(1),)])
    assert parents[0] == parents[0] != parents[1]
    assert parents.index(parents[1]) == 1


def test_only_a_free_standing_record_is_a_key():
    one, other = Optioned(1), Optioned(1)
    assert len({one, other, one}) == len({Aliased(1), Aliased(1)}) == 2
    with pytest.raises(TypeError, match="use the record's index"):
        hash(Array[Optioned]([one])[0])
    with pytest.raises(TypeError, match="use the record's index"):
        hash(Array[Aliased].zeros(1)[0])


def test_an_instance_that_was_copied_in_cannot_be_looked_for():
    original = Bare(1)
    items = Array[Bare]([original])
    assert Bare(2) not in items
    for search in (items.__contains__, items.index, items.count, items.remove):
        with pytest.raises(TypeError, match="holds copies"):
            search(original)


def test_subclasses_choose_as_dataclasses_do():
    class Valued(Optioned, eq=True):
        y: i32

    class Wider(Valued, eq=False):
        z: i32

    assert Valued(1, 2) == Valued(1, 2) != Valued(1, 3)
    assert Wider(1, 2, 3) == Wider(1, 2, 4) != Wider(1, 3, 4)
    assert Array[Wider]([(1, 2, 3)]) == Array[Wider]([(1, 2, 4)])
    with pytest.raises(TypeError, match="unhashable"):
        hash(Valued())


def test_a_frozen_class_cannot_keep_its_identity_inline():
    class Token(PackedObject, frozen=True, eq=False):
        x: i32

    @dataclass(frozen=True, eq=False)
    class Plain:
        x: int

    for store in (
        lambda: Array[Token],
        lambda: Pile[Plain | None],
        lambda: packed.HashMap[i32, Token],
        lambda: packed.record_class("Holder", {"token": Token}),
    ):
        with pytest.raises(LayoutError, match="read as a copy"):
            store()
    token = Token(1)
    assert packed.record_class("Holder", {"token": packed.Ref[Token]})(token).token == token
    assert len({Token(1), Token(1)}) == 2


def test_an_eq_that_is_assigned_later_is_obeyed():
    class Inner(PackedObject):
        x: i32

    class Outer(PackedObject):
        inner: Inner

    assert Outer() == Outer()
    Inner.__eq__ = object.__eq__
    outer = Outer()
    assert outer == outer != Outer()


@both_families
def test_a_record_with_a_nan_is_found_where_it_is(family):
    class Reading(PackedObject):
        value: float

    readings = family[Reading]([(math.nan,), (math.nan,)])
    assert (readings.index(readings[1]), readings.count(readings[1])) == (1, 1)
    assert packed.replace(readings[1]) not in readings
