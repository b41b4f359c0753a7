"""Class statements: annotations, inheritance, defaults and mixins."""

import abc
import dataclasses
import enum
import gc
import inspect
import subprocess
import sys
import textwrap
import weakref
from typing import Annotated, ClassVar, Final, Generic, NewType, TypeVar

import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    Bits,
    Inline,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    f32,
    i32,
    u8,
    u32,
)
from tests.records.shapes import Box, Named, Point


def test_sizes_and_offsets():
    class CPoint(PackedObject, layout="c"):
        x: i32
        y: i32

    class CBox(PackedObject, layout="c"):
        origin: CPoint
        tag: u8

    assert (packed.sizeof(Box), packed.alignof(Box)) == (22, 1)
    assert packed.offsetof(Box, "extent.y") == 12
    assert (packed.sizeof(CBox), packed.alignof(CBox), packed.sizeof(u32)) == (12, 4, 4)
    headroom = sys.getsizeof([]) - [].__sizeof__() if sys.version_info >= (3, 14) else 0
    assert sys.getsizeof(Box()) == headroom + sys.getsizeof(object()) + 8 + 22
    with pytest.raises(KeyError, match=r"Box has no field 'extent\.z'"):
        packed.offsetof(Box, "extent.z")


SCOPES = """
from typing import Annotated, ClassVar
from packed import *

def outer():
    class Inner(PackedObject):
        x: i32
    def make():
        class Node(PackedObject):
            limit: ClassVar[int] = 3
            WIDTH = 2
            inner: Inner
            pair: Annotated[Array[Inner], Length(WIDTH)]
            next: Ref[{quote}Node{quote}] | None = None
            later: Ref[{quote}NotYet{quote}] = None
            many: list[{quote}Node{quote}] | None = None
        return Node
    return make()

Node = outer()
node = Node(pair=[(1,), (2,)], next=Node())
assert (node.pair[1].x, node.next.next, Node.limit) == (2, None, 3)
assert Node.__match_args__ == ("inner", "pair", "next", "later", "many")
"""


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
def test_annotations_resolve_in_the_defining_scope(future):
    lazy = future or sys.version_info >= (3, 14)
    names = {"__name__": "not_imported"}
    exec(future + SCOPES.format(quote="" if lazy else '"'), names)
    assert packed.offsetof(names["Node"], "pair") == 4


@pytest.mark.parametrize("annotation", ["Loop", "Loop | None", "Array[Loop]", Array["Loop"]])
def test_a_class_cannot_hold_itself(annotation):
    with pytest.raises(LayoutError, match=r"Loop\.inner.*Ref"):
        type(PackedObject)("Loop", (PackedObject,), {"__annotations__": {"inner": annotation}})


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Final[Point], "final already"),
        (Final[Annotated[Array[u8], Length(2)]], "final already"),
        (Annotated[f32, Bits(3)], "Bits applies"),
        (Annotated[u8, Bits(9)], "1 to 8 bits"),
        (Annotated[u8, Length(2)], "does not apply"),
        (Annotated[Array[u8], Length(2), Inline(2)], "does not apply"),
        (Annotated[Array[u8], Length(-1)], "at least"),
        (Annotated[enum.IntEnum("Big", {"HUGE": 256}), u8], "does not fit"),
        (Array, "element type"),
        (Named | None, "Ref"),
        (Point | str, "Ref"),
        (u8 | u32, "more than one integer"),
    ],
)
def test_impossible_fields_are_named(annotation, message):
    with pytest.raises(LayoutError, match=rf"Bad\.field.*{message}"):
        type(PackedObject)("Bad", (PackedObject,), {"__annotations__": {"field": annotation}})


def test_aliases_are_followed():
    class User(PackedObject):
        key: NewType("Key", u8)

    assert packed.sizeof(User) == 1


def test_a_subclass_adds_fields_after_its_base():
    class Base(PackedObject, layout="c"):
        wide: u32
        narrow: u8 = 7

    class Derived(Base):
        extra: u8
        narrow = 9

    assert (packed.offsetof(Derived, "extra"), packed.sizeof(Derived)) == (8, 12)
    assert (Base().narrow, Derived(1, extra=2).narrow) == (7, 9)
    assert Base.wide.__get__(Derived(5)) == 5
    assert Derived() != Base()
    with pytest.raises(TypeError, match="exactly Base"):
        Array[Base]().append(Derived())
    with pytest.raises(LayoutError, match="inherited"):

        class Changed(Base):
            wide: u8

    with pytest.raises(LayoutError, match="two bases"):

        class Both(Base, Point):
            pass


def test_defaults_are_copied():
    start = Point(1, 2)

    class Path(PackedObject):
        origin: Point = start
        steps: Array[u8] = [1]  # noqa: RUF012
        end: Point = packed.ZERO
        notes: list = dataclasses.field(default_factory=list)
        limit: ClassVar[int] = 5

    first, second = Path(), Path()
    start.x = first.origin.y = 99
    first.steps.append(2)
    first.notes.append("a")
    assert second == Path() == Path(Point(1, 2), [1], Point(), [])
    assert Array[Path].zeros(1)[0] == packed.zero(Path) == Path(Point(), [], Point(), None)


def test_bad_defaults_fail_at_the_class_statement():
    with pytest.raises(ValueError, match=r"Shared\.items.*default_factory"):

        class Shared(PackedObject):
            items: list = []  # noqa: RUF012

    with pytest.raises(OverflowError, match=r"Wide\.level"):

        class Wide(PackedObject):
            level: u8 = 256


class Describes:
    def describe(self):
        return f"x is {self.x}"


def test_mixins_need_no_slots():
    class Before(Describes, PackedObject):
        x: i32

    class After(Point, Describes):
        pass

    for cls in (Before, After):
        for record in (cls(3), Pile[cls]([cls(3)])[0]):
            assert record.describe() == "x is 3"
            with pytest.raises(AttributeError):
                record.other = 1
            assert not hasattr(record, "__dict__")
            with pytest.raises(TypeError):
                weakref.ref(record)


def test_abstract_and_generic_bases():
    class Shape(abc.ABC):
        @abc.abstractmethod
        def area(self): ...

    class Unfinished(PackedObject, Shape):
        side: i32

    class Square(Unfinished, Generic[TypeVar("T")]):
        def area(self):
            return self.side**2

    with pytest.raises(TypeError, match="abstract"):
        Unfinished()
    with pytest.raises(TypeError, match="abstract"):
        Array[Unfinished]([(1,)])
    assert Square(3).area() == 9
    assert isinstance(Square(), Shape)


@pytest.mark.parametrize(
    "base",
    [
        dict,
        int,
        Exception,
        type("Slotted", (), {"__slots__": ("a",)}),
        type("D", (), {"__del__": id}),
    ],
)
def test_bases_with_state_are_refused(base):
    with pytest.raises(LayoutError, match="Mixed"):
        type(PackedObject)("Mixed", (PackedObject, base), {})


def test_layouts_cannot_be_swapped():
    class Twin(PackedObject):
        x: object

    class Longer(Point):
        z: object

    for other in (Twin, Longer, PackedObject, Describes):
        with pytest.raises(TypeError):
            object.__dict__["__class__"].__set__(Point(), other)
    with pytest.raises(AssignmentError):
        Point.x = 3
    with pytest.raises(TypeError):
        Point.y.__get__(Twin())


def test_subclass_hooks_see_the_layout():
    sizes = {}

    class Message(PackedObject):
        def __init_subclass__(cls, code):
            sizes[code] = packed.sizeof(cls)

    class Add(Message, code="A", byteorder="big"):
        shares: u32

    assert sizes == {"A": 4}


def test_methods_and_hooks_can_be_added_later():
    class Late(Point):
        pass

    def clamp(self, name, value):
        object.__setattr__(self, name, min(value, 10))

    Late.__post_init__ = lambda self: setattr(self, "y", 50)
    Late.__setattr__ = clamp
    assert Late(1).y == 10
    del Late.__setattr__
    assert Late(1).y == 50


def test_classes_and_their_containers_are_collected():
    def make():
        body = {"__annotations__": {"x": i32, "point": Point}}
        cls = type(PackedObject)("Brief", (PackedObject,), body)
        assert len(Array[cls].zeros(2)[:1]) == len(Pile[cls].zeros(1))
        return weakref.ref(cls), weakref.ref(Array[cls])

    watched = [ref for _ in range(200) for ref in make()]
    gc.collect()
    assert not any(ref() for ref in watched)


def test_importing_loads_no_heavy_package():
    program = """
        import sys, packed
        heavy = {"numpy", "cffi", "numba", "pyarrow", "pandas", "packed._compiler.ir"}
        print(heavy & set(sys.modules))
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True)
    assert output == "set()\n"


def test_only_the_documented_names_are_public():
    assert {name for name in vars(packed) if not name.startswith("_")} == set(packed.__all__)
    assert [name for name in dir(PackedObject()) if not name.startswith("_")] == ["copy_from"]


def test_the_constructor_has_a_signature():
    class Step(PackedObject):
        x: i32
        y: i32 = 2

    class Own(Step):
        def __init__(self, both): ...

    assert str(inspect.signature(Step)) == "(x=packed.ZERO, y=2)"
    assert str(inspect.signature(Own)) == "(both)"


def test_dataclass_features_that_do_not_apply_are_refused():
    with pytest.raises(LayoutError, match="needs no @dataclass"):
        dataclasses.dataclass(type(PackedObject)("Twice", (Point,), {}))
    for marker in (dataclasses.KW_ONLY, dataclasses.InitVar[int]):
        with pytest.raises(LayoutError, match=r"Odd\._"):
            body = {"__annotations__": {"_": Annotated[marker, "wrapped"]}}
            type(PackedObject)("Odd", (PackedObject,), body)
