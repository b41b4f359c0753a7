"""The IR: functions of blocks of operations, in SSA form with block parameters.

An operation that can fail has an edge of its own, `on_error`, out of the middle of its block.
Reference counts are implicit, until `transforms/refcounts.py` writes them out.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from functools import cache
from types import CodeType

from packed import _core

# "i1", "i8" and any other width, with no sign; "f32" or "f64"; "ptr", an address; or "ref", a
# counted reference to a Python object, which may be null. "i32x8" is a vector of eight "i32".
Kind = str


@dataclass(slots=True, eq=False)
class Variable:
    kind: Kind


@dataclass(frozen=True, slots=True, eq=False)
class Literal:
    """An int or a float. A "ptr" or "ref" can only be 0, which is null."""

    kind: Kind
    value: int | float


@dataclass(frozen=True, slots=True, eq=False)
class ObjectAddress:
    """A Python object, which the machine code keeps alive if the kind is "ref".

    As a "ptr" it is only an address, and a watch vouches that the object is there.
    """

    kind: Kind
    value: object

    @property
    def address(self) -> int:
        return self.value.address if type(self.value) is Unowned else id(self.value)


@dataclass(frozen=True, slots=True)
class Unowned:
    """Stands for the object of a "ptr" in IR that is kept, and must not keep the object alive."""

    address: int


@dataclass(frozen=True, slots=True)
class Symbol:
    """The address of something in the C runtime, by its name in `_core.runtime`."""

    name: str
    kind: Kind = "ptr"


Atom = Variable | Literal | ObjectAddress | Symbol


class Region(Enum):
    """Sorts of memory. A load or store in one never touches another."""

    FIXED = auto()  # does not change while its object lives: a class, a container's store
    SHAPE = auto()  # a store's length, capacity, epoch, guard and columns; a NumPy array's shape
    DATA = auto()  # the bytes of records and elements, with the headers of lists among them
    OBJECT = auto()  # the insides of Python's own mutable objects, such as a list's items
    COUNT = auto()  # an object's reference count, which is loaded afresh each time


class Effect(Flag):
    """csrc/runtime/runtime.h has the same bits."""

    NONE = 0
    READS = auto()
    WRITES = auto()  # to DATA and OBJECT
    RESHAPES = auto()  # writes to SHAPE
    RUNS_PYTHON = auto()  # so anything may be written, and any object released
    NEEDS_GIL = auto()
    FAILS = auto()
    ANY = READS | WRITES | RESHAPES | RUNS_PYTHON | NEEDS_GIL | FAILS


@dataclass(frozen=True, slots=True)
class Routine:
    """A C function, by its name in `_core.runtime`.

    It borrows its references, and one that it returns is new. If it FAILS, it sets an exception and
    returns null, or a negative integer.
    """

    name: str
    result: Kind | None
    parameters: tuple[Kind, ...]
    effects: Effect
    is_boxing: bool = False  # it makes an immutable object, which can serve for equal arguments

    @classmethod
    @cache
    def named(cls, name: str, effects: Effect | None = None) -> Routine:
        """As its `ROUTINE` in csrc/runtime describes it, or with fewer effects for some use."""
        signature, bits = _core.runtime["routines"][name]
        parameters, result = signature.split("->")
        effects = Effect(bits & Effect.ANY.value) if effects is None else effects
        is_boxing = bits > Effect.ANY.value  # BOXES is the one bit above them
        return cls(name, result.strip() or None, tuple(parameters.split()), effects, is_boxing)


@dataclass(frozen=True, slots=True)
class Access:
    """How a load or store reaches memory. No alignment is assumed."""

    region: Region
    # Accesses with different lanes, neither of them None, never overlap. A pile's column has one.
    lane: str | None = None
    bounds: tuple[int, int] | None = None  # what an integer that is loaded lies within


# The lane of SHAPE that a signal handler has no cause to change, such as a NumPy array's header.
# What was loaded from it is still used after a poll, which raises if it has changed.
STEADY = "steady"
# The lane of DATA whose stores are all made, in order, since another thread is watching.
VOLATILE = "volatile"


@dataclass(frozen=True, slots=True)
class Place:
    """A line of a Python function, for a traceback."""

    code: CodeType
    line: int


@dataclass(slots=True, eq=False)
class Operation:
    """`opcodes.py` says what each opcode takes and does."""

    opcode: str
    results: tuple[Variable, ...]
    operands: tuple[Atom, ...]
    detail: object = None
    # Taken with an exception set. It has no parameters, and cannot see this operation's results.
    on_error: Block | None = None
    place: Place | None = None  # the line that it comes from, if `explain` has asked for that


@dataclass(slots=True, eq=False)
class Edge:
    block: Block
    arguments: tuple[Atom, ...] = ()

    def bindings(self) -> Iterator[tuple[Variable, Atom]]:
        """Each parameter of its block, with the argument for it."""
        return zip(self.block.parameters, self.arguments, strict=True)


@dataclass(slots=True, eq=False, repr=False)  # which would follow every path
class Block:
    """Its last operation ends it, and goes along one of `edges` unless it leaves the function."""

    parameters: list[Variable] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def defined(self) -> list[Variable]:
        return self.parameters + [result for each in self.operations for result in each.results]

    def used(self) -> list[Atom]:
        """The operands, and the arguments of the edges, once for each use."""
        operands = [atom for each in self.operations for atom in each.operands]
        return operands + [atom for edge in self.edges for atom in edge.arguments]


@dataclass(slots=True, eq=False)
class Function:
    """Its parameters are those of `entry`, and are borrowed. References that it returns are new."""

    name: str  # the user's text: for people to read, and not unique
    entry: Block = field(default_factory=Block)
    results: tuple[Kind, ...] = ()
    effects: Effect = Effect.ANY  # those of a call of it, which `transforms/effects.py` narrows
    # Once counts are written out: the block parameters to which an edge hands no count.
    uncounted: set[Variable] | None = None
    address: int = 0  # of its machine code, if this only stands for a function of another module


@cache
def width_of(kind: Kind) -> int:
    """The bits in an integer or a float, or in each lane of a vector."""
    return int(element_of(kind)[1:])


def size_of(kind: Kind) -> int:
    """The bytes that one number or address takes in memory."""
    return 8 if kind in ("ptr", "ref") else -(-width_of(kind) // 8)


def words_in(kind: Kind) -> int:
    return -(-size_of(kind) // 8)


def element_of(kind: Kind) -> Kind:
    return kind.partition("x")[0]


@cache
def with_element(kind: Kind, element: Kind) -> Kind:
    """A kind with as many lanes, if it has any."""
    return element + kind.removeprefix(element_of(kind))


def signed(value: int, kind: Kind) -> int:
    """The signed integer that has the same low bits."""
    half = 1 << width_of(kind) - 1
    return (value + half) % (2 * half) - half


def identity(atom: Atom) -> Hashable:
    """Equal for atoms that are sure to have the same kind and value."""
    if isinstance(atom, Literal):
        if atom.kind[0] == "i":
            return atom.kind, signed(int(atom.value), atom.kind)
        return atom.kind, float(atom.value).hex()
    return (atom.kind, atom.address) if isinstance(atom, ObjectAddress) else atom
