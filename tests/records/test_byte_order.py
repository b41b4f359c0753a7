import dataclasses
import pickle
import struct
from typing import Annotated, Final

import cloudpickle
import pytest

import packed
from packed import Array, ByteOrder, Length, PackedObject, f32, u8, u16, u32, with_byteorder
from tests.schema.random_structs import random_structs


class Point(PackedObject, byteorder="little"):
    x: u16 = 1

    def total(self):
        return self.x


class Path(Point):
    """A point, and more."""

    start: Point = Point(7)
    stops: Annotated[Array[Point], Length(1)] = dataclasses.field(
        default_factory=lambda: [Point(8)]
    )
    weight: f32 | None = 0.5
    serial: Final[Annotated[u32, ByteOrder("little")]] = 9

    def total(self):
        return super().total() + self.start.total()

    @property
    def doubled(self):
        return 2 * super().total()

    @classmethod
    def origin(cls):
        return cls(x=0)


def test_a_twin_has_the_fields_methods_and_defaults():
    big = with_byteorder(Path, "big")
    path = big()
    assert bytes(path) == struct.pack(">HHHBfI", 1, 7, 8, 1, 0.5, 9)
    assert bytes(Path()) == struct.pack("<HHHBfI", 1, 7, 8, 1, 0.5, 9)
    assert (path.total(), path.doubled, Path().total()) == (8, 2, 8)
    assert (type(big.origin()), big.__doc__) == (big, Path.__doc__)
    assert type(path.start) is with_byteorder(Point, "big") and isinstance(path, type(path.start))
    with pytest.raises(packed.AssignmentError):
        path.serial = 1


def test_twins_are_made_once():
    big = with_byteorder(Path, "big")
    assert with_byteorder(Path, "big") is with_byteorder(big, "big") is big
    assert with_byteorder(big, "little") is with_byteorder(Path, "little") is Path


def test_a_subclass_of_a_twin_has_its_order():
    class Tag(PackedObject):
        kind: u8

    class Tagged(with_byteorder(Tag, "big")):
        value: u16

    assert bytes(Tagged(1, 2)) == b"\1\0\2"


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_twins_pickle(pickler):
    rows = Array[with_byteorder(Path, "big")]([{"x": 3}])
    again = pickle.loads(pickler.dumps(rows))
    assert (bytes(again), again[0].total()) == (bytes(rows), 10)


def test_a_twin_is_what_declaring_it_in_that_order_gives(effort):
    for made in random_structs(2, 100 * effort, orders=[None]):
        twin = with_byteorder(made.cls, "big")
        made.order = "big"
        made.cls = made.make_class()  # later structs that hold this one are made from it
        records = packed.zero(twin), packed.zero(made.cls)
        for record in records:
            for leaf in made.written:
                leaf.write(record)
        assert bytes(records[0]) == bytes(records[1]), made.c()


@pytest.mark.filterwarnings("error")
def test_a_twin_keeps_the_constructor_and_the_comparisons():
    class Job(PackedObject, layout="c", order=True, kw_only=True):
        cost: u16 = 1
        scale: dataclasses.InitVar[int] = 2
        owner: packed.Ref[str] = dataclasses.field(default="me", compare=False)

        def __post_init__(self, scale):
            self.cost *= scale

    big = with_byteorder(Job, "big")
    assert (big().cost, big(cost=3, scale=5).cost, big().owner) == (2, 15, "me")
    assert big(owner="you") == big() < big(cost=128)
    with pytest.raises(TypeError):
        big(1)


def test_frozen_twins_hash():
    class Key(PackedObject, frozen=True):
        n: u32

    big = with_byteorder(Key, "big")
    assert {big(1): "a"}[big(1)] == "a"


def test_bad_arguments():
    with pytest.raises(TypeError, match="PackedObject class"):
        with_byteorder(Point(), "big")
    with pytest.raises(packed.LayoutError, match="network"):
        with_byteorder(Point, "network")
