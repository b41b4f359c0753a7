"""What a profiled block did with each class and field."""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass, field


class Obstacle(enum.Enum):
    """Why a field's child cannot live inside its parent. The first that applies is reported."""

    UNCOUNTED = "the run was too long to follow each object: use a smaller input"
    SHARED = "a child is shared with another parent or field"
    REPLACED = "it is replaced after it is first set"
    LATE = "it is set after its parent's construction"
    OLDER = "a child was not built inside the block, so not for this parent"
    ALIASED = "a child is changed through another name, which a copy would not see"


@dataclass
class Values:
    """The types of some values, and the range of the numbers among them."""

    types: set[type] = field(default_factory=set)
    low: int | float | None = None
    high: int | float | None = None
    needs_f64: bool = False
    needs_bigint: bool = False
    has_misfit: bool = False  # some text or time has no inline form
    zones: set[str | None] = field(default_factory=set)
    items: Values | None = None  # of the collections among them, as far as they were looked into
    keys: Values | None = None  # of the dicts
    parts: list[Values] = field(default_factory=list)  # of the tuples, by position
    lengths: set[int] = field(default_factory=set)  # of the tuples

    def include(self, low: int | float, high: int | float) -> None:
        if self.low is None or low < self.low:
            self.low = low
        if self.high is None or high > self.high:
            self.high = high

    def item_values(self) -> Values:
        self.items = self.items or Values()
        return self.items

    def key_values(self) -> Values:
        self.keys = self.keys or Values()
        return self.keys

    def part(self, position: int) -> Values:
        self.parts += [Values() for _ in range(len(self.parts), position + 1)]
        return self.parts[position]

    def merge(self, other: Values) -> None:
        self.types |= other.types
        self.needs_f64 |= other.needs_f64
        self.needs_bigint |= other.needs_bigint
        self.lengths |= other.lengths
        self.has_misfit |= other.has_misfit
        self.zones |= other.zones
        if other.items is not None:
            self.item_values().merge(other.items)
        if other.keys is not None:
            self.key_values().merge(other.keys)
        for position, part in enumerate(other.parts):
            self.part(position).merge(part)
        if other.low is not None and other.high is not None:
            self.include(other.low, other.high)


@dataclass(eq=False)
class FieldUsage:
    reads: int = 0
    writes: int = 0
    first_writes: int = 0  # those made by a constructor
    values: Values = field(default_factory=Values)
    elements: Values = field(default_factory=Values)  # of lists and sets; a dict's values
    keys: Values = field(default_factory=Values)
    obstacles: set[Obstacle] = field(default_factory=set)
    store_sites: set[tuple[str, int]] = field(default_factory=set)  # of children, by constructors
    rearranged: bool = False  # a list's records were reordered or overwritten
    children: int = 0
    shared: int = 0
    held_elsewhere: int = 0
    changed_while_held: int = 0
    # Totals over the instances that were measured.
    lengths: Counter[int] = field(default_factory=Counter)
    kept: Counter[type] = field(default_factory=Counter)  # children, by class
    boxed_bytes: float = 0  # in the objects of numbers, text, times and collections
    long_bytes: int = 0  # of the text that is too long to lie in its record

    def merge(self, other: FieldUsage) -> None:
        for name, theirs in vars(other).items():
            ours = getattr(self, name)
            if isinstance(ours, Values):
                ours.merge(theirs)
            else:
                setattr(
                    self, name, ours | theirs if isinstance(ours, set | bool) else ours + theirs
                )


@dataclass(eq=False)
class ClassUsage:
    """Of the instances of exactly one class."""

    cls: type
    is_packed: bool
    fields: dict[str, FieldUsage]
    declared: tuple[str, ...]
    events: int = 0
    is_counted: bool = True  # until it is left with the light taps
    built: int = 0
    alive: int = 0
    peak: int = 0
    measured: int = 0
    instance_bytes: int = 0
    methods_used: set[str] = field(default_factory=set)
    missed: set[str] = field(default_factory=set)  # names read when they were not set
    needs: set[str] = field(default_factory=set)  # what only an ordinary object can do


class Instance:
    """What is known of one live object. It holds no reference to it, so lifetimes do not change."""

    __slots__ = ("built", "depth", "holder", "slots", "usage", "written_at")

    def __init__(self, usage: ClassUsage, built: bool) -> None:
        self.usage = usage
        self.built = built  # its constructor ran inside the block
        self.depth = 0  # of constructors running on it
        self.slots: dict[str, Slot | None] = {}  # None for a field that holds no child
        self.holder: Slot | None = None
        self.written_at = 0


class Slot:
    """One parent's hold on a child or a list."""

    __slots__ = (
        "changed", "field", "held", "identity", "length", "members", "read_at", "unchecked_reads",
    )  # fmt: skip

    def __init__(self, usage: FieldUsage, identity: int) -> None:
        self.field = usage
        self.identity = identity
        self.read_at = 0
        self.held: bool | None = None  # by anything else, when first read after construction
        self.changed = False
        self.length = -1  # of a list, when last looked at
        self.members: list[Instance] = []
        self.unchecked_reads = 0
