"""attrs classes and named tuples as elements, and the classes that cannot be."""

import collections
import copy
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import pytest

import packed
from packed import Array, AssignmentError, LayoutError, PackedObject, Pile, f32, u8

attrs = pytest.importorskip("attrs")
both_families = pytest.mark.parametrize("family", [Array, Pile])


@attrs.frozen
class Cell:
    row: u8
    column: u8 = 7


@attrs.define
class Stock:
    count: int = attrs.field(validator=attrs.validators.ge(0))
    price: float = attrs.field(default="1.5", converter=float)
    tags: list[str] = attrs.Factory(list)


class Point(NamedTuple):
    x: u8
    y: f32 = 0.5

    def total(self):
        return self.x + self.y


class Labelled(NamedTuple):
    at: Point
    name: str


@both_families
@pytest.mark.parametrize("cls", [Cell, Point])
def test_a_frozen_element_is_a_value(family, cls):
    items = family[cls]([cls(1, 2), (3,), {packed.fields(cls)[0].name: 4}])
    first = items[0]
    index = {first: "here"}
    items.store(0, cls(5, 6))
    items[1] = cls(8)
    assert (type(first), first, index[cls(1, 2)]) == (cls, cls(1, 2), "here")
    assert items == [cls(5, 6), cls(8), cls(4)]
    assert pickle.loads(pickle.dumps(items)) == copy.deepcopy(items) == items
    assert packed.astuple(packed.replace(first, **{packed.fields(cls)[1].name: 9})) == (1, 9)
    with pytest.raises(OverflowError, match="u8"):
        items.append(cls(256))


@both_families
def test_imports_take_the_declared_defaults(family):
    assert family[Cell].from_columns({"row": [1]}) == [Cell(1, 7)]
    assert family[Point].from_columns({"x": [1]}) == [Point(1, 0.5)]
    stocks = family[Stock].from_columns({"count": [1, 2]})
    assert stocks == [Stock(1, 1.5, []), Stock(2, 1.5, [])]
    assert stocks[0].tags is not stocks[1].tags
    with pytest.raises(ValueError, match=r"count.*no default"):
        family[Stock].from_columns({"price": [1.0]})


@both_families
def test_views_of_an_attrs_class_run_its_validators(family):
    stocks = family[Stock]([(1,)])
    stocks[0].count += 1
    with pytest.raises(ValueError, match=">= 0"):
        stocks[0].count = -1
    assert attrs.asdict(stocks[0]) == {"count": 2, "price": 1.5, "tags": []}
    assert packed.replace(stocks[0], price="3") == Stock(2, 3.0)


def test_a_frozen_attrs_class_with_a_mutable_child_is_no_key():
    @dataclass(unsafe_hash=True)
    class Child:
        x: int

    @attrs.frozen
    class Parent:
        child: Child

    with pytest.raises(TypeError, match="unhashable"):
        hash(Array[Parent]([(Child(1),)])[0])


@both_families
def test_named_tuples_nest_sort_and_save(family, tmp_path):
    class Path(PackedObject):
        points: Array[Point]
        start: Point  # a reference, as any class that is not a PackedObject

    items = family[Labelled]([Labelled(Point(2), "b"), Labelled(Point(1, 3), "a")])
    items.sort()
    assert (items[0].at.total(), items["at.x"].tolist()) == (4, [1, 2])
    assert Path([(1, 2)], "anything").points == [(1, 2)]
    assert family[Point | None]([None, Point(1)])[1] == (1, 0.5)
    assert family[collections.namedtuple("Pair", "a b")]([(1, "x")])[0].b == "x"
    with pytest.raises((TypeError, AssignmentError)):
        items.load(0, into=items[1])
    pytest.importorskip("pyarrow")
    packed.save(tmp_path / "items.arrow", items)
    assert packed.load(tmp_path / "items.arrow", family[Labelled]) == items


@pytest.mark.parametrize(("library", "base"), [("msgspec", "Struct"), ("pydantic", "BaseModel")])
def test_a_model_class_is_refused_with_a_way_in(library, base):
    module = pytest.importorskip(library)

    class Model(getattr(module, base)):
        x: int

    with pytest.raises(LayoutError, match=f"Model is a {library} class") as refusal:
        Pile[Model]
    rows = eval(str(refusal.value).rpartition(" with ")[2], {library: module, "rows": [Model(x=3)]})
    assert Pile[Point](rows) == [Point(3)]
