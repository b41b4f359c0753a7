"""The options that PackedObject shares with dataclasses, with a dataclass twin as the oracle."""

import copy
import dataclasses
import functools
import inspect
import itertools
import operator
import pickle
import subprocess
import sys
from dataclasses import KW_ONLY, MISSING, InitVar, dataclass, field
from typing import Annotated, Final, Generic, NamedTuple, TypeVar

import cloudpickle
import pytest

import packed
from packed import Array, Bits, LayoutError, Length, PackedObject, Pile, Ref, f32, i32, u8

T = TypeVar("T")
U = TypeVar("U")
ORDERS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


class Task(PackedObject, order=True, frozen=True):
    rank: i32
    cost: float
    note: str = field(default="", compare=False, repr=False)


@dataclass(order=True, frozen=True)
class TaskTwin:
    rank: int
    cost: float
    note: str = field(default="", compare=False, repr=False)


class Scaled(PackedObject):
    x: i32 = 0
    unit: i32 = field(default=7, kw_only=True)
    scale: InitVar[int] = 2
    y: i32 = 5
    _: KW_ONLY
    shift: "InitVar[int]" = 0
    z: i32 = 9

    def __post_init__(self, scale, shift):
        self.x = self.x * scale + shift


@dataclass
class ScaledTwin:
    x: int = 0
    unit: int = field(default=7, kw_only=True)
    scale: InitVar[int] = 2
    y: int = 5
    _: KW_ONLY
    shift: "InitVar[int]" = 0
    z: int = 9

    __post_init__ = Scaled.__post_init__


class Named(PackedObject, kw_only=True):
    a: i32 = 1


class Mixed(Named):
    b: i32 = 2
    c: i32 = field(default=3, kw_only=True)
    d: i32 = 4


def outcome(function, *args, **named):
    try:
        return function(*args, **named)
    except TypeError:
        return TypeError


def test_order_equality_and_hash_go_by_the_compared_fields():
    rows = list(itertools.product([1, 2], [0.0, -0.0, 1.5], ["a", "b"]))
    for one, other, compare in itertools.product(rows, rows, ORDERS):
        assert compare(Task(*one), Task(*other)) == compare(TaskTwin(*one), TaskTwin(*other))
    assert len({Task(*row) for row in rows}) == len({TaskTwin(*row) for row in rows}) == 4
    assert outcome(operator.lt, Task(), TaskTwin(0, 0)) is TypeError
    assert repr(Task(1, 2, "hidden")) == "Task(rank=1, cost=2.0)"


@pytest.mark.parametrize("family", [Array, Pile])
def test_containers_and_parents_follow_the_options(family):
    class Holder(PackedObject, order=True):
        tasks: Array[Task]

    tasks = family[Task]([(2, 0, "x"), (1, 0, "y"), (1, 0, "z")])
    tasks.sort()
    assert [task.note for task in tasks] == ["y", "z", "x"]
    assert tasks == family[Task]([(1, 0), (1, 0), (2, 0)])
    assert (tasks.count(Task(1, 0)), tasks.bisect(Task(1, 0))) == (2, 2)
    assert Holder(tasks) == Holder([(1, 0), (1, 0), (2, 0)]) < Holder([(1, 1)])


def test_order_is_inherited_and_leaves_room_for_other_comparisons():
    class Timed(Task):
        hour: u8

    @functools.total_ordering
    class Backwards(PackedObject):
        x: i32

        def __lt__(self, other):
            return self.x > other.x

    assert Timed(1, 0, "b", 1) < Timed(1, 0, "a", 2)
    assert Backwards(1) >= Backwards(2)
    assert outcome(operator.lt, Named(), Named()) is TypeError


def test_constructors_bind_as_a_dataclass_does():
    keywords = [{}, {"x": 3}, {"scale": 4, "z": 1}, {"shift": 1, "unit": 2}, {"y": 8}, {"w": 0}]
    for count, named in itertools.product(range(5), keywords):
        made, twin = (outcome(cls, *range(3, 3 + count), **named) for cls in (Scaled, ScaledTwin))
        assert made is twin is TypeError or packed.astuple(made) == dataclasses.astuple(twin)
    assert Scaled.__match_args__ == ScaledTwin.__match_args__
    kinds = [
        [(p.name, p.kind, p.default) for p in inspect.signature(cls).parameters.values()]
        for cls in (Scaled, ScaledTwin)
    ]
    assert kinds[0] == kinds[1]
    assert packed.sizeof(Scaled) == 16
    assert packed.replace(Scaled(3), scale=10).x == 60
    assert Pile[Scaled]([(1, 3), {"x": 1, "shift": 5}])["x"].tolist() == [3, 7]


def test_keyword_only_fields_are_passed_over():
    class Row(NamedTuple):
        b: int
        c: int

    assert packed.astuple(Mixed(20, 40, a=10)) == (10, 20, 3, 40)
    assert packed.astuple(Mixed(20)) == (1, 20, 3, 4)
    assert Array[Mixed]([(20, 40)])[0] == Mixed(b=20, d=40)
    with pytest.raises(TypeError, match="at most 2 field values by position, but got 3"):
        Mixed(1, 2, 3)
    with pytest.raises(TypeError, match="multiple values for field 'd'"):
        Mixed(1, 2, d=3)
    with pytest.raises(TypeError, match="'c' is at another position"):
        Array[Mixed]([Row(1, 2)])


def test_an_init_var_without_a_default_is_required():
    class Seeded(PackedObject, frozen=True):
        value: i32
        seed: InitVar[int]

        def __post_init__(self, seed):
            self.value += seed

    assert Seeded(1, 2).value == copy.copy(Seeded(seed=3)).value == 3
    assert str(inspect.signature(Seeded)) == "(value, seed)"
    for call in (Seeded, lambda: packed.replace(Seeded(1, 2))):
        with pytest.raises(TypeError, match="needs 'seed'"):
            call()


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ({}, {"order": True, "eq": False}, "needs eq=True"),
        ({}, {"order": True, "union": True}, "is a union"),
        ({}, {"kw_only": 1}, "kw_only must be one of"),
        ({"__lt__": min}, {"order": True}, "cannot define __lt__"),
        ({"x": field(init=False)}, {}, r"Odd\.x: field\(init=False\)"),
        ({"y": field(default=1)}, {}, "no annotation"),
        ({"__annotations__": {"a": KW_ONLY, "b": KW_ONLY}}, {}, "second KW_ONLY"),
        ({"__annotations__": {"v": InitVar}, "v": field(default_factory=int)}, {}, "InitVar"),
    ],
)
def test_contradictions_are_refused(body, options, cause):
    with pytest.raises(LayoutError, match=cause):
        type(PackedObject)(
            "Odd", (PackedObject,), {"__annotations__": {"x": i32}} | body, **options
        )


def test_a_base_that_takes_such_a_keyword_itself_keeps_it():
    class Step(PackedObject):
        def __init_subclass__(cls, order=0):
            cls.rank = order

    class Second(Step, order=2, frozen=True):
        x: i32

    assert Second.rank == 2


def test_a_generated_constructor_sets_only_its_own_fields():
    class Base(PackedObject):
        a: i32
        reset: i32 = 5

    class Middle(Base):
        m: i32 = 6

    class Child(Middle):
        b: Final[i32]
        items: Array[u8]
        tags: list[str] = field(default_factory=list)

        def __init__(self, start):
            self.reset, self.m, self.b = 50, 60, 70
            self.items.append(1)
            self.tags.append("t")
            start(self, super())

    rest = (70, [1], ["t"])
    assert packed.astuple(Child(lambda _, base: base.__init__(1))) == (1, 5, 6, *rest)
    assert packed.astuple(Child(lambda it, _: Base.__init__(it, 1))) == (1, 5, 60, *rest)
    assert packed.astuple(Child(lambda it, _: PackedObject.__init__(it))) == (0, 50, 60, *rest)
    assert Child(lambda _, base: base.__init__(1, 2, 3, 4)).b == 4

    class Lone(PackedObject):
        x: i32
        y: i32

        def __init__(self):
            self.x = 1
            super().__init__(y=2)

    assert packed.astuple(Lone()) == (1, 2)
    again = Middle(1, 2, 3)
    again.__init__(9)
    assert again == Middle(9)


def test_fields_are_listed_with_their_places():
    class Packet(PackedObject):
        size: "Final[int]"
        low: Annotated[u8, Bits(3)] = 1
        high: Annotated[u8, Bits(5)] = 2
        tags: list[str] = field(default_factory=list)

    assert packed.fields(Packet) == packed.fields(Packet())
    assert packed.fields(Packet) == (
        ("size", Final[int], MISSING, MISSING, 0, 8, 0, 0),
        ("low", Annotated[u8, Bits(3)], 1, MISSING, 8, 1, 0, 3),
        ("high", Annotated[u8, Bits(5)], 2, MISSING, 8, 1, 3, 5),
        ("tags", list[str], MISSING, list, 16, 8, 0, 0),
    )
    for cls in Scaled, ScaledTwin:
        assert [(f.name, f.default) for f in packed.fields(cls)] == [
            (f.name, f.default) for f in dataclasses.fields(ScaledTwin)
        ]
    with pytest.raises(TypeError, match="record"):
        packed.fields(i32)


def test_a_type_argument_that_would_be_dropped_is_refused():
    class Box(PackedObject, Generic[T]):
        v: T | None

    class Passing(Box[U], Generic[U]):
        pass

    class Loose(Generic[T], PackedObject):
        one: Ref[T]
        many: list[T]

    for cls, argument in itertools.product(
        (Box, Passing), (u8, f32 | None, Annotated[str, Length(2)])
    ):
        with pytest.raises(LayoutError, match=r"\.v is a reference whatever"):
            cls[argument]
    assert (Box[int](300).v, Passing[str]("a").v, Loose[u8](300).one) == (300, "a", 300)

    @dataclass
    class Plain(Generic[T]):
        v: T

    class Narrow(Plain[u8]):
        pass

    with pytest.raises(LayoutError, match="reference whatever"):
        Pile[Narrow]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_a_generic_alias_uses_its_arguments():
    names = {"Annotated": Annotated, "Array": Array, "Length": Length}
    exec("type Pair[Unused, T] = Annotated[Array[T], Length(2)]\ntype Same[T] = T", names)

    fields = {"pair": names["Pair"][str, u8], "one": names["Same"][i32]}
    sample = type(PackedObject)("Sample", (PackedObject,), {"__annotations__": fields})
    assert packed.sizeof(sample) == 6


def test_classes_with_options_travel_by_value():
    class Base(PackedObject, Generic[T], order=True, kw_only=True):
        rank: i32 = 1
        tags: list[T] = field(default_factory=list, compare=False, repr=False)

        def __post_init__(self, boost=0):
            self.rank += boost

    class Child(Base):
        rank: i32 = 2
        boost: InitVar[int] = 10
        _: KW_ONLY
        last: u8

    class Thing(PackedObject, eq=False):
        x: i32

    class Aliased(PackedObject):
        x: i32
        __eq__ = object.__eq__

    def run():
        things, aliased = Pile[Thing].zeros(2), Pile[Aliased].zeros(2)
        return [
            *(Child(1, 2, last=3), Child(), Base(), Child().tags, Child.__match_args__),
            *(Child(tags=[1]) == Child() < Child(last=1), outcome(Base, 1), len({Thing()})),
            *(things.index(things[1]), aliased.index(aliased[1])),
        ]

    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"
    found = subprocess.check_output([sys.executable, "-c", program], input=cloudpickle.dumps(run))
    assert found.decode().strip() == repr(run())
    assert repr(run()[:3]) == "[Child(rank=3, last=3), Child(rank=12, last=0), Base(rank=1)]"
    assert pickle.loads(pickle.dumps(Scaled(3))) == Scaled(3)
    assert pickle.loads(pickle.dumps(Task(1, 2, "kept"))).note == "kept"
