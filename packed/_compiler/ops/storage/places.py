"""Values that name storage without pointing at it, as the interpreter's views do.

Each use resolves its place afresh from the headers, so that nothing can be left dangling. The
optimiser removes the repeated loads and checks.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.c_api import by_api
from packed._compiler.ops.attributes import Polymorphic
from packed._compiler.runtime import failures
from packed._core import Field, TypeInfo

_LENGTH = ir.Access(ir.Region.SHAPE, bounds=(ty.LENGTH.low, ty.LENGTH.high))
LIST_LENGTH = replace(_LENGTH, region=ir.Region.DATA)
LIST_EPOCH = f"i{8 * ir.from_runtime('sizeof(pk_list.epoch)')}"


def info_of(cls: type) -> TypeInfo:
    info = _core.class_info(cls)
    assert info is not None
    return info


class Slot(NamedTuple):
    """A field of `owner`, or else an element of the container class `owner`."""

    info: TypeInfo
    owner: object = None
    field: Field | None = None

    @property
    def label(self) -> str:
        """What errors call it."""
        owner = getattr(self.owner, "__name__", None) or getattr(self.owner, "name", "")
        return f"{owner}.{self.field.name}" if self.field else str(owner)


class Location(NamedTuple):
    """Where a value's bytes are now. It dies as soon as Python code may run.

    `finder` gives the address for the place that a part has in row form and in column form.
    """

    finder: Callable[[Location], tuple[ir.Atom, ir.Access]]
    is_split: bool
    offset: int = 0
    column: int = 0
    column_offset: int = 0
    holder: Value | None = None  # the record or container that it was found through

    @classmethod
    def at(
        cls, c: Context, row: ir.Atom, access: ir.Access = ir.DATA, of: Value | None = None
    ) -> Location:
        return cls(lambda part: (c.offset(row, part.offset), access), False, holder=of)

    def field(self, field: Field) -> Location:
        if not self.is_split:
            return self.further(field.offset)
        offset, column = self.offset + field.offset, self.column + field.column
        is_split = field.info.is_splittable
        return Location(self.finder, is_split, offset, column, field.column_offset, self.holder)

    def further(self, offset: int) -> Location:
        """Within a value that is not split."""
        return self._replace(offset=self.offset + offset, column_offset=self.column_offset + offset)

    def columns(self, info: TypeInfo) -> list[tuple[Location, int]]:
        """The runs of bytes that make up a value, with their sizes."""
        if not self.is_split:
            return [(self.further(offset), size) for offset, size in info.columns]
        return [
            (Location(self.finder, False, self.offset + offset, self.column + index), size)
            for index, (offset, size) in enumerate(info.columns)
        ]

    def address(self) -> ir.Atom:
        return self.finder(self)[0]

    def load(self, c: Context, kind: ir.Kind) -> ir.Atom:
        address, access = self.finder(self)
        return c.emit("load", kind, address, detail=access)

    def store(self, c: Context, value: ir.Atom) -> None:
        address, access = self.finder(self)
        c.do("store", address, value, detail=access)


class Instance(Polymorphic):
    """A record object: one that is free-standing or, if `may_be_view`, perhaps a view."""

    may_be_view: bool = False
    is_new: bool = False  # under construction, so that Final and frozen fields can be set
    # The arrays in a record that was seen, by field. Unboxing makes hints of them.
    samples: tuple[tuple[str, ty.Type], ...] = dataclasses.field(default=(), compare=False)
    kinds = ("ref",)

    @property
    def info(self) -> TypeInfo:
        return info_of(self.classes[0])

    @property
    def family(self) -> Hashable:
        return Instance, self.body_offset

    @property
    def is_free_record(self) -> bool:
        return not (self.may_be_view or self.is_new)

    @cached_property
    def body_offset(self) -> int:
        offset: int = _core.runtime["body_offset"](self.classes[0])
        return offset

    def among(self, classes: tuple[type, ...]) -> Self:
        return replace(self, classes=classes)

    def merged(self, other: Self) -> ty.Type:
        classes = tuple(dict.fromkeys((*self.classes, *other.classes)))
        may_be_view = self.may_be_view or other.may_be_view
        return Instance(classes, may_be_view, self.is_new and other.is_new)

    def reboxed(self) -> ty.Type:
        return replace(self, is_new=False)

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        for name, sample in self.samples:
            c.add_hint((Instance, name), sample)
        c.leave_unless(c.has_class(reference, *self.classes), otherwise)
        if not self.may_be_view:
            c.leave_unless(self._stands_free(c, reference), otherwise)
        return Value(self, reference)

    def _stands_free(self, c: Context, reference: ir.Atom) -> ir.Atom:
        return c.compare("ule", c.load("i64", reference, self.body_offset, ir.FIXED), 1)

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        row = c.offset(value.atom, self.body_offset + 8)
        if writing and self.info.frozen and not self.is_new:
            raise c.fail(failures.frozen, self.info.name)
        if self.info.frozen or not self.may_be_view:
            return Location.at(c, row, ir.OBJECT if self.info.frozen else ir.DATA)

        def find(part: Location) -> tuple[ir.Atom, ir.Access]:
            found = ir.Block([ir.Variable("ptr")])
            direct, c.block = c.branch(self._stands_free(c, value.atom), True)
            with c.within(direct):
                c.jump(found, c.offset(row, part.offset))
            where = map(ir.word, (writing, part.offset, part.column, part.column_offset))
            c.jump(found, c.routine("locate_view", value.atom, *where))
            c.block = found
            return found.parameters[0], ir.DATA

        return Location(find, self.info.is_splittable)


class Place(ty.Derived):
    """Something inside a record or a container, which is its first part."""

    info: TypeInfo

    @property
    def cls(self) -> type | None:
        cls: type | None = self.info.cls
        return cls

    def reboxed(self) -> ty.Type:
        is_followed = self.info.kind == "record"
        return Instance((self.info.cls,), may_be_view=True) if is_followed else ty.ANY

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"view of {self.info.name}"


Stored = Instance | Place


def is_place_of(kind: str, given: ty.Type) -> bool:
    """Whether it is a stored value of a kind such as "record", "list" or "array"."""
    return isinstance(given, Stored) and given.info.kind == kind


def locate(c: Context, value: Value, *, writing: bool = False) -> Location:
    assert isinstance(value.type, Stored)
    return value.type.locate(c, value, writing)._replace(holder=value)


class Member(Place):
    """A field of the record that is its one part."""

    field: Field

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        return locate(c, value.parts[0], writing=writing).field(self.field)

    def box(self, c: Context, value: Value) -> ir.Atom:
        return by_api(c, getattr, value.parts[0], constant(self.field.name))


class Payload(Place):
    """A member of the variant that is its one part, for as long as that has this tag."""

    tag: int
    offset: int

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        variant = locate(c, value.parts[0], writing=writing)
        is_held = c.compare("eq", variant.load(c, "i8"), (self.tag + 128) % 256 - 128)
        c.check(is_held, failures.stale_member, self.info.name)
        return variant.further(self.offset)

    def box(self, c: Context, value: Value) -> ir.Atom:
        self.locate(c, value, False)
        return c.box(value.parts[0])


class Element(Place):
    """Its parts are a sequence, an index, and the epoch in which that was taken."""

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        sequence, index, epoch = value.parts
        run = open_run(c, sequence, writing=writing)
        run.check_spared(index.atom, epoch.atom)
        return run.locate(index.atom)

    def box(self, c: Context, value: Value) -> ir.Atom:
        self.locate(c, value, False)
        sequence, index, _ = value.parts
        if isinstance(sequence.type, Member):
            record, name = c.box(sequence.parts[0]), ir.address_of(sequence.type.field.name)
            sequence = Value(ty.ANY, c.routine("container_shared", record, name))
        return by_api(c, operator.getitem, sequence, index)


_RELIED_ON = (
    *("__len__", "__bool__", "__getitem__", "__setitem__", "__delitem__", "__contains__"),
    *("__iter__", "__reversed__", "__getattribute__", "index"),
)


class Root(ty.Boxed):
    """An `Array` or a `Pile` that is no part of another."""

    exact: type[_core.Container[object]]

    @classmethod
    def describing(cls, exact: type) -> Root | None:
        """A subclass is one too, unless it changes what the fast forms stand in for."""
        stock = getattr(exact, "_root_class", None)
        if stock is None or not issubclass(exact, _core.Container) or exact._is_part:  # type: ignore[attr-defined]
            return None
        is_alike = all(find_in_class(exact, n) is find_in_class(stock, n) for n in _RELIED_ON)
        return cls(exact) if is_alike else None

    @property
    def is_stock(self) -> bool:
        return "_root_class" in vars(self.exact)

    @property
    def element(self) -> TypeInfo:
        element: TypeInfo = self.exact._element  # type: ignore[attr-defined]
        return element

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        for name in () if self.is_stock else _RELIED_ON:
            c.assumptions.class_attribute(self.exact, name)
        return super().unbox(c, reference, otherwise)


class Window(ty.Derived):
    """A slice. Its parts are a whole sequence, the start, step and count, and an epoch."""

    @property
    def cls(self) -> type:
        cls: type = self.parts[0].cls._slice_class()  # type: ignore[union-attr]
        return cls

    def widened(self) -> ty.Type:
        sequence, _, step, *_ = self.parts
        return Window(
            (
                sequence.widened(),
                ty.I64,
                step if step == ty.Int(1, 1) else ty.I64,
                ty.LENGTH,
                ty.I64,
            )
        )

    def box(self, c: Context, value: Value) -> ir.Atom:
        open_run(c, value)
        return c.invoke(_cut, *value.parts[:4])

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        root, _, stride, *_ = self.parts
        c.leave_unless(c.has_class(reference, self.cls), otherwise)
        owner = c.emit("borrow", "ref", c.load("ptr", reference, "Container.at.owner", ir.FIXED))
        names = (f"Container.{name}" for name in ("start", "step", "count", "at.epoch"))
        start, step, count, epoch = (c.load("i64", reference, name, ir.FIXED) for name in names)
        c.do("keep", reference)
        if stride != ty.I64:
            c.leave_unless(c.compare("eq", step, 1), otherwise)
        return Value(self, *root.unbox(c, owner, otherwise).atoms, start, step, count, epoch)

    def __str__(self) -> str:
        return f"slice of {self.parts[0]}"


def _cut(sequence: list[object], start: int, step: int, count: int) -> object:
    stop = start + step * count
    return sequence[start : stop if stop >= 0 else None : step] if count else sequence[:0]


def element_of(sequence: ty.Type) -> TypeInfo | None:
    """None unless the type is a container, a list in a record, a fixed array or a slice."""
    if isinstance(sequence, Window):
        return element_of(sequence.parts[0])
    if isinstance(sequence, Place):
        return None if sequence.info.keys else sequence.info.element
    return sequence.element if isinstance(sequence, Root) else None


def _check_access(c: Context, root: Value, writing: bool, label: str) -> ir.Atom:
    """That a container is open, and writable if need be. It gives the container's store."""
    store = c.load("ptr", root.atom, "Container.store", ir.FIXED)
    c.check(allows(c, store, writing), failures.barred, root.atom, label)
    return store


def allows(c: Context, store: ir.Atom, writing: bool) -> ir.Atom:
    """Whether a container's store may be read, or written."""
    state = c.load("i64", store, "pk_store.guard.state", ir.SHAPE)
    barring = ir.from_runtime("UNWRITABLE" if writing else "UNREADABLE")
    return c.compare("eq", c.binary("and", state, barring), 0)


def locate_field(c: Context, record: Value, slot: Slot) -> Location:
    """For a store. A container that is read-only refuses it in the field's name."""
    assert slot.field is not None
    root = record
    while isinstance(root.type, Member | Payload | Element | Window):
        root = root.parts[0]
    if isinstance(root.type, Root):
        _check_access(c, root, True, slot.label)
    return locate(c, record, writing=True).field(slot.field)


class Run:
    """A sequence, resolved. Like a `Location`, it dies as soon as Python code may run."""

    c: Context
    sequence: Value
    length: ir.Atom
    epoch: ir.Atom
    label: str  # what errors call it
    slot: Slot

    def locate(self, index: ir.Atom) -> Location:
        raise NotImplementedError

    def has_kept(self, index: ir.Atom, epoch: ir.Atom, below: str = "ult") -> ir.Atom:
        """Whether the index is in range, and nothing has been moved or removed since the epoch."""
        c = self.c
        return c.all_of(c.compare("eq", epoch, self.epoch), c.compare(below, index, self.length))

    def check_spared(self, index: ir.Atom, epoch: ir.Atom) -> None:
        """That what was at the index in that epoch is still there."""
        self.c.check(self.has_kept(index, epoch), failures.stale_view, self.label)

    def place(self, index: ir.Atom) -> Value:
        parts = [self.sequence, Value(ty.I64, index), Value(ty.I64, self.epoch)]
        return Element.of(parts, self.slot.info)


class RootRun(Run):
    """Of an `Array` or a `Pile`."""

    def __init__(self, c: Context, sequence: Value, writing: bool) -> None:
        assert isinstance(sequence.type, Root)
        cls, element = sequence.type.exact, sequence.type.element
        self.c, self.sequence = c, sequence
        self.label, self.slot = cls.__name__, Slot(element, cls)
        self.is_split = cls._family.splits and element.is_splittable
        self.store = _check_access(c, sequence, writing, self.label)
        self.length = c.load("i64", self.store, "pk_store.length", _LENGTH)
        self.epoch = c.load("i64", self.store, "pk_store.epoch", ir.SHAPE)

    def _column(self, number: int, index: ir.Atom, size: int) -> ir.Atom:
        first = self.c.load(
            "ptr", self.store, ir.from_runtime("pk_store.columns") + 8 * number, ir.SHAPE
        )
        return self.c.element(first, index, size)

    def locate(self, index: ir.Atom) -> Location:
        c, element = self.c, self.slot.info
        if not self.is_split:
            return Location.at(c, self._column(0, index, element.size), of=self.sequence)

        def find(part: Location) -> tuple[ir.Atom, ir.Access]:
            cell = self._column(part.column, index, element.columns[part.column][1])
            return c.offset(cell, part.column_offset), ir.Access(
                ir.Region.DATA, f"column {part.column}"
            )

        return Location(find, True, holder=self.sequence)

    def check_spared(self, index: ir.Atom, epoch: ir.Atom) -> None:
        where = ir.address_of(self.label), self.sequence.atom, index, epoch
        is_there = self.has_kept(index, epoch, "slt")  # which an empty slice's -1 passes
        self.c.check(is_there, failures.stale_view, *where, rescue="is_spared")


class FieldRun(Run):
    """Of a list or a fixed array."""

    def __init__(self, c: Context, sequence: Value, writing: bool) -> None:
        place = sequence.type
        assert isinstance(place, Place) and place.info.element is not None
        self.c, self.sequence, self.info = c, sequence, place.info
        self.label, self.slot = place.info.name, Slot(place.info.element, place.info.cls)
        if isinstance(place, Member) and isinstance(record := place.parts[0], Stored):
            self.label = f"{record.info.name}.{place.field.name}"
        self.header = self.rows = locate(c, sequence, writing=writing).address()
        self.length, self.epoch = ir.word(place.info.length), ir.word(0)
        if place.info.kind == "list":
            self.heap = c.load("ptr", self.header, "pk_list.heap", ir.DATA)
            inline = c.offset(self.header, "sizeof(pk_list)")
            self.rows = c.select(c.compare("eq", self.heap, 0), inline, self.heap)
            self.length = c.load("i64", self.header, "pk_list.length", LIST_LENGTH)
            epoch = c.load(LIST_EPOCH, self.header, "pk_list.epoch", ir.DATA)
            self.epoch = c.resized(epoch, "i64", signed=False)

    def locate(self, index: ir.Atom) -> Location:
        row = self.c.element(self.rows, index, self.slot.info.size)
        return Location.at(self.c, row, of=self.sequence)


class WindowRun(Run):
    """Of a slice."""

    def __init__(self, c: Context, sequence: Value, writing: bool) -> None:
        whole, start, step, count, epoch = sequence.parts
        self.c, self.sequence, self.whole = c, sequence, open_run(c, whole, writing=writing)
        self.start, self.step = start.atom, ir.word(1) if step.type == ty.Int(1, 1) else step.atom
        self.length, self.epoch = count.atom, self.whole.epoch
        self.label, self.slot = self.whole.label, self.whole.slot
        last = c.math("smax", self.start, self.position(c.binary("sub", count.atom, 1)))
        is_empty = c.compare("eq", count.atom, 0)  # and then it never goes stale
        if isinstance(self.whole, RootRun):
            last = c.select(is_empty, -1, last)
            self.whole.check_spared(last, c.select(is_empty, self.epoch, epoch.atom))
        else:
            is_there = c.any_of(self.whole.has_kept(last, epoch.atom, "slt"), is_empty)
            c.check(is_there, failures.stale_view, self.label)

    def position(self, index: ir.Atom) -> ir.Atom:
        """Where an element is in the whole sequence."""
        c = self.c
        return c.binary("add", self.start, c.binary("mul", index, self.step, "nsw"), "nsw")

    def locate(self, index: ir.Atom) -> Location:
        return self.whole.locate(self.position(index))

    def place(self, index: ir.Atom) -> Value:
        return self.whole.place(self.position(index))


def open_run(c: Context, sequence: Value, *, writing: bool = False) -> Run:
    if isinstance(sequence.type, Root):
        return RootRun(c, sequence, writing)
    return (WindowRun if isinstance(sequence.type, Window) else FieldRun)(c, sequence, writing)
