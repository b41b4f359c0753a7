"""Classes of linked records, and comparing whole graphs of them with their sharing."""

import enum
from dataclasses import field

import packed
from compiling import outcome
from packed import Array, PackedObject, Ref


class Colour(enum.Enum):
    RED = "red"
    BLACK = "black"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


class Point(PackedObject):
    x: float = 0.0
    y: float = 0.0


class Node(PackedObject, eq=False):
    value: int = 0
    next: Ref["Node"] | None = None
    children: list["Node"] = field(default_factory=list)
    point: Ref[Point] | None = None
    anything: object = None


class Bag(PackedObject, eq=False):
    numbers: Array[int]
    corner: Point = packed.ZERO
    partner: Ref["Bag"] | None = None


def chain(length):
    head = None
    for value in reversed(range(length)):
        head = Node(value, head)
    return head


def shape(value, seen=None):
    """Plain data that is equal for two graphs only if they share the same objects alike."""
    seen = {} if seen is None else seen
    if isinstance(value, PackedObject | list):
        if id(value) in seen:
            return "again", seen[id(value)][0]
        seen[id(value)] = len(seen), value
    if isinstance(value, PackedObject):
        parts = [shape(getattr(value, name), seen) for name in value.__match_args__]
        return type(value).__name__, parts
    if isinstance(value, list | tuple | Array | packed.Pile):
        return type(value).__name__, [shape(each, seen) for each in value]
    return type(value).__name__, value


def agree_on_graphs(function, make=tuple, compiler=packed.jit):
    """Runs a function both ways on what `make` gives; then gives the compiled outcome."""
    compiled = function if hasattr(function, "py_func") else compiler(function)
    theirs, ours = make(), make()
    expected = outcome(compiled.py_func, *theirs)
    try:
        actual = compiled(*ours)
    except Exception as error:
        if type(error) is not expected:
            raise
        actual = type(error)
    assert shape((actual, ours)) == shape((expected, theirs))
    return actual
