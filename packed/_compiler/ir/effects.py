"""What an operation may do, and which memory a load or a store may reach."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from functools import cache

from packed import _core
from packed._compiler.ir.kinds import Kind


class Region(Enum):
    """Sorts of memory. A load or store in one never touches another."""

    FIXED = auto()  # does not change while its object lives: a class, a container's store
    SHAPE = auto()  # a store's length, capacity, epoch, guard and columns; a NumPy array's shape
    DATA = auto()  # the bytes of records and elements, with the headers of lists among them
    OBJECT = auto()  # the insides of Python's own mutable objects, such as a list's items
    COUNT = auto()  # an object's reference count, which is loaded afresh each time

    __hash__ = object.__hash__  # that of `Enum` is in Python, and slow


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

    __hash__ = object.__hash__


class Trait(Flag):
    """What else the row of a routine says, in the next bits. runtime.h explains each."""

    NONE, BOXES, CALLS, PROTOCOL = 0, 1 << 6, 1 << 7, 1 << 8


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
    traits: Trait = Trait.NONE

    @property
    def is_boxing(self) -> bool:
        return Trait.BOXES in self.traits

    @classmethod
    @cache
    def named(cls, name: str, effects: Effect | None = None) -> Routine:
        """As its `ROUTINE` in csrc/runtime describes it, or with fewer effects for some use."""
        signature, bits = _core.runtime["routines"][name]
        parameters, result = signature.split("->")
        effects = Effect(bits & Effect.ANY.value) if effects is None else effects
        traits = Trait(bits & ~Effect.ANY.value)
        return cls(name, result.strip() or None, tuple(parameters.split()), effects, traits)


@dataclass(frozen=True, slots=True)
class Access:
    """How a load or store reaches memory. No alignment is assumed."""

    region: Region
    # Accesses with different lanes, neither of them None, never overlap. A pile's column has one.
    lane: str | None = None
    bounds: tuple[int, int] | None = None  # what an integer that is loaded lies within
    # Its index has no check, so the address is good only on a pass that the program does make.
    is_unchecked: bool = field(default=False, compare=False)


# The lane of SHAPE that a signal handler has no cause to change, such as a NumPy array's header.
# What was loaded from it is still used after a poll, which raises if it has changed.
STEADY = "steady"
# The lane of DATA whose stores are all made, in order, since another thread is watching.
VOLATILE = "volatile"
FIXED, SHAPE = Access(Region.FIXED), Access(Region.SHAPE)
DATA, OBJECT = Access(Region.DATA), Access(Region.OBJECT)
FLOAT_VALUE = Access(Region.OBJECT, "float")  # not fixed, since a list may reuse its float


def in_frame(offset: int) -> Access:
    """For a float that a generator keeps in its frame."""
    return Access(Region.OBJECT, f"frame{offset}")


def is_in_frame(access: Access) -> bool:
    return access.lane is not None and access.lane.startswith("frame")


@cache
def written_with(effects: Effect) -> frozenset[Access]:
    """The memory that something with these effects may change."""
    written = [DATA, OBJECT] if effects & (Effect.WRITES | Effect.RUNS_PYTHON) else []
    return frozenset(written + [SHAPE] * bool(effects & (Effect.RESHAPES | Effect.RUNS_PYTHON)))


def may_overlap(access: Access, others: Iterable[Access]) -> bool:
    return any(
        other.region is access.region
        and (other.lane is None or access.lane is None or other.lane == access.lane)
        for other in others
    )
