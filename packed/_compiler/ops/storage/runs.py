"""Sequences: containers, lists in records, fixed arrays and slices.

Each use resolves one as a `Run`, in which it finds a position. One whose length is to change is
resolved as a `Vector`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn, Self, cast

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Arguments, Context, Value, integer, need, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import by_api
from packed._compiler.ops.builtin_iterators import count_of
from packed._compiler.ops.storage import places, rows
from packed._compiler.ops.storage.codecs import Codec, codec_for
from packed._compiler.ops.storage.places import Instance, Location, Member, Place, Slot, Stored
from packed._compiler.ops.tuples import from_start
from packed._compiler.runtime import failures
from packed._compiler.stdlib import slices
from packed._core import TypeInfo
from packed._platform import HAS_GIL

_LENGTH = ir.Access(ir.Region.SHAPE, bounds=(ty.LENGTH.low, ty.LENGTH.high))
LIST_LENGTH = replace(_LENGTH, region=ir.Region.DATA)
_LIST_EPOCH = f"i{8 * ir.from_runtime('sizeof(pk_list.epoch)')}"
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
        stock = getattr(exact, "_root_class", None) if issubclass(exact, _core.Container) else None
        if stock is None or exact._is_part:  # type: ignore[attr-defined]
            return None
        is_alike = all(find_in_class(exact, n) is find_in_class(stock, n) for n in _RELIED_ON)
        return cls(exact) if is_alike else None

    @property
    def is_stock(self) -> bool:
        return "_root_class" in vars(self.exact)

    @property
    def element(self) -> TypeInfo:
        return cast(TypeInfo, self.exact._element)  # type: ignore[attr-defined]

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        for name in () if self.is_stock else _RELIED_ON:
            c.class_attribute(self.exact, name)
        return super().unbox(c, reference, otherwise)


class Window(ty.Derived):
    """A slice. Its parts are a whole sequence, the start, step and count, and an epoch.

    One that has been boxed, or that the program tells from others, also keeps its object.
    """

    @classmethod
    def over(cls, whole: ty.Type, is_dense: bool, *kept: ty.Type) -> Window:
        return cls((whole, ty.I64, ty.Int(1, 1) if is_dense else ty.I64, ty.LENGTH, ty.I64, *kept))

    @property
    def cls(self) -> type:
        return cast(type, self.parts[0].cls._slice_class())  # type: ignore[union-attr]

    @property
    def has_token(self) -> bool:
        return not self.parts[5:]

    def widened(self) -> ty.Type:
        return self.over(self.parts[0].widened(), self.parts[2] == ty.Int(1, 1), *self.parts[5:])

    def reboxed(self) -> ty.Type:
        whole, is_dense = self.parts[0], self.parts[2] == ty.Int(1, 1)
        return self.over(whole, is_dense, ty.ANY) if whole.reboxed() == whole else ty.ANY

    def box(self, c: Context, value: Value) -> ir.Atom:
        if self.parts[5:]:
            return value.atoms[-1]
        open_run(c, value)
        return c.invoke(_cut, *value.parts[:4])

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        root, _, stride, *_ = self.parts
        c.leave_unless(c.has_class(reference, self.cls), otherwise)
        owner = c.borrow(reference, "Container.at.owner", ir.FIXED)
        names = (f"Container.{name}" for name in ("start", "step", "count", "at.epoch"))
        start, step, count, epoch = (c.load("i64", reference, name, ir.FIXED) for name in names)
        c.do("keep", reference)
        if stride != ty.I64:
            c.leave_unless(c.compare("eq", step, 1), otherwise)
        atoms = *root.unbox(c, owner, otherwise).atoms, start, step, count, epoch
        if not self.parts[5:] and c.assumptions.holds("anonymous", self.cls):
            return c.standing_for(reference, Value(self, *atoms, ir.NEW_TOKEN))
        return Value(self.reboxed(), *atoms, reference)

    def __str__(self) -> str:
        return f"slice of {self.parts[0]}"


def _cut(sequence: list[object], start: int, step: int, count: int) -> object:
    stop = start + step * count
    return sequence[start : stop if stop >= 0 else None : step] if count else sequence[:0]


def slice_bounds(c: Context, cut: Value, length: ir.Atom) -> tuple[Value, Value, ir.Atom]:
    """The start, the step and the count, as `slice.indices` finds them."""
    need(all(each.type == ty.NONE or isinstance(each.type, ty.Whole) for each in cut.parts))
    start, stop, step = (each if each.type == ty.NONE else c.as_index(each) for each in cut.parts)
    step = integer(1) if step.type == ty.NONE else step
    start, stop = c.compute(slices.indices, start, stop, step, Value(ty.LENGTH, length)).parts
    return start, step, count_of(c, start, stop, step)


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
            record, name = sequence.parts[0], sequence.type.field.name
            sequence = Value(ty.ANY, c.routine("container_shared", record, name))
        return by_api(c, operator.getitem, sequence, index)


def element_of(sequence: ty.Type) -> TypeInfo | None:
    """None unless the type is a container, a list in a record, a fixed array or a slice."""
    if isinstance(sequence, Window):
        return element_of(sequence.parts[0])
    if isinstance(sequence, Place):
        return None if sequence.info.keys else sequence.info.element
    return sequence.element if isinstance(sequence, Root) else None


def element_in(sequence: Value) -> TypeInfo:
    return need(element_of(sequence.type))


def _label_of(sequence: ty.Type) -> str:
    """What errors call a sequence or a table."""
    if isinstance(sequence, Window | Element):
        return _label_of(sequence.parts[0])
    if isinstance(sequence, Member) and isinstance(record := sequence.parts[0], Stored):
        return f"{record.info.name}.{sequence.field.name}"
    return sequence.info.name if isinstance(sequence, Place) else str(sequence)


def element_codec(sequence: ty.Type) -> Codec | None:
    """None unless it is a sequence whose elements compiled code can read."""
    element = element_of(sequence)
    return None if element is None else codec_for(Slot(element, _label_of(sequence)))


def is_sequence(given: ty.Type) -> bool:
    return element_of(given) is not None


def is_readable(given: ty.Type) -> bool:
    return element_codec(given) is not None


def is_vector(given: ty.Type) -> bool:
    """Whether compiled code can change its length, be it a sequence or a table.

    Without a GIL, storage is reshaped only under its root's lock, which the core takes.
    """
    return (isinstance(given, Root) or places.is_place_of("list", given)) and HAS_GIL


def check_access(c: Context, root: Value, writing: bool, label: str) -> ir.Atom:
    """That a container is open, and writable if need be. It gives the container's store."""
    store = c.load("ptr", root.atom, "Container.store", ir.FIXED)
    c.check(places.allows(c, store, writing), failures.barred, root.atom, label)
    return store


def _out_of_range(label: str, index: int, length: int) -> NoReturn:
    raise IndexError(f"index {index} is out of range for {label} of length {length}")


class Run:
    """A sequence, resolved. Like a `Location`, it dies as soon as Python code may run."""

    length: ir.Atom
    epoch: ir.Atom

    def __init__(self, c: Context, sequence: Value, element: TypeInfo) -> None:
        self.c, self.sequence, self.label = c, sequence, _label_of(sequence.type)
        self.slot = Slot(element, self.label)

    def position_of(self, index: Value) -> ir.Atom:
        """The position that an int or a bool stands for. One that is out of range raises."""
        c, index = self.c, self.c.as_index(index)
        position = from_start(c, index, self.length)
        is_within = c.compare("ult", position, self.length)
        c.check(is_within, _out_of_range, self.label, index.atom, self.length)
        return position

    def last(self) -> ir.Atom:
        return self.c.binary("sub", self.length, 1, "nsw")

    def locate(self, index: ir.Atom) -> Location:
        raise NotImplementedError

    def place(self, index: ir.Atom) -> Value:
        parts = [self.sequence, Value(ty.I64, index), Value(ty.I64, self.epoch)]
        return Element.of(parts, self.slot.info)

    def read(self, index: ir.Atom) -> Value:
        """An element, of a type that has a codec."""
        codec = codec_for(self.slot)
        assert codec is not None
        place = self.place(index) if codec.info.has_views else None
        return codec.load(self.c, self.locate(index), place)

    def copy_out(self, index: ir.Atom) -> Value:
        """What `load` and `pop` give, for an element that `rows.can_detach` allows."""
        c, read = self.c, self.read(index)
        return c.split(read, partial(rows.copied, c)) if self.slot.info.has_views else read

    def is_at(self, epoch: ir.Atom, length: ir.Atom) -> ir.Atom:
        """Whether it has this epoch and this length."""
        c = self.c
        return c.all_of(c.compare("eq", self.epoch, epoch), c.compare("eq", self.length, length))

    def has_kept(self, index: ir.Atom, epoch: ir.Atom, below: str = "ult") -> ir.Atom:
        """Whether the index is in range, and nothing has been moved or removed since the epoch."""
        c = self.c
        return c.all_of(c.compare("eq", epoch, self.epoch), c.compare(below, index, self.length))

    def check_spared(self, index: ir.Atom, epoch: ir.Atom) -> None:
        """That what was at the index in that epoch is still there."""
        self.c.check(self.has_kept(index, epoch), failures.stale_view, self.label)


class RootRun(Run):
    """Of an `Array` or a `Pile`. Its `header` is the store."""

    struct, access = "pk_store", ir.SHAPE

    def __init__(self, c: Context, sequence: Value, writing: bool) -> None:
        root = sequence.type_as(Root)
        super().__init__(c, sequence, root.element)
        self.is_split = root.exact._family.splits and root.element.is_splittable
        self.header = check_access(c, sequence, writing, self.label)
        self.length = c.load("i64", self.header, "pk_store.length", _LENGTH)
        self.epoch = c.load("i64", self.header, "pk_store.epoch", ir.SHAPE)

    def _column(self, number: int, index: ir.Atom, size: int) -> ir.Atom:
        at = ir.from_runtime("pk_store.columns") + 8 * number
        return self.c.element(self.c.load("ptr", self.header, at, ir.SHAPE), index, size)

    def locate(self, index: ir.Atom) -> Location:
        c, element = self.c, self.slot.info
        if not self.is_split:
            return Location.at(c, self._column(0, index, element.size), of=self.sequence)

        def find(part: Location) -> tuple[ir.Atom, ir.Access]:
            cell = self._column(part.column, index, element.columns[part.column][1])
            access = ir.Access(ir.Region.DATA, f"column {part.column}")
            return c.offset(cell, part.column_offset), access

        return Location(find, True, holder=self.sequence)

    def check_spared(self, index: ir.Atom, epoch: ir.Atom) -> None:
        where = self.label, self.sequence.atom, index, epoch
        is_there = self.has_kept(index, epoch, "slt")  # which an empty slice's -1 passes
        self.c.check(is_there, failures.stale_view, *where, rescue="is_spared")


class FieldRun(Run):
    """Of a list or a fixed array."""

    struct, access = "pk_list", ir.DATA

    def __init__(self, c: Context, sequence: Value, writing: bool = False) -> None:
        self.info = sequence.type_as(Place).info
        super().__init__(c, sequence, need(self.info.element))
        self.header = self.rows = places.locate(c, sequence, writing=writing).address()
        self.length, self.epoch = ir.word(self.info.length), ir.word(0)
        if self.info.kind == "list":
            self.heap = c.load("ptr", self.header, "pk_list.heap", ir.DATA)
            inline = c.offset(self.header, "sizeof(pk_list)")
            self.rows = c.select(c.compare("eq", self.heap, 0), inline, self.heap)
            self.length = c.load("i64", self.header, "pk_list.length", LIST_LENGTH)
            epoch = c.load(_LIST_EPOCH, self.header, "pk_list.epoch", ir.DATA)
            self.epoch = c.resized(epoch, "i64", signed=False)

    def locate(self, index: ir.Atom) -> Location:
        row = self.c.element(self.rows, index, self.slot.info.size)
        return Location.at(self.c, row, of=self.sequence)


class WindowRun(Run):
    """Of a slice."""

    def __init__(self, c: Context, sequence: Value, writing: bool) -> None:
        whole, start, step, count, epoch, *_ = sequence.parts
        self.whole = open_run(c, whole, writing=writing)
        super().__init__(c, sequence, self.whole.slot.info)
        self.start, self.step = start.atom, ir.word(1) if step.type == ty.Int(1, 1) else step.atom
        self.length, self.epoch = count.atom, self.whole.epoch
        last = c.math("smax", self.start, self.in_whole(c.binary("sub", count.atom, 1)))
        is_empty = c.compare("eq", count.atom, 0)  # and then it never goes stale
        if isinstance(self.whole, RootRun):
            last = c.select(is_empty, -1, last)
            self.whole.check_spared(last, c.select(is_empty, self.epoch, epoch.atom))
        else:
            is_there = c.any_of(self.whole.has_kept(last, epoch.atom, "slt"), is_empty)
            c.check(is_there, failures.stale_view, self.label)

    def in_whole(self, index: ir.Atom) -> ir.Atom:
        """Where an element is in the whole sequence."""
        c = self.c
        return c.binary("add", self.start, c.binary("mul", index, self.step, "nsw"), "nsw")

    def locate(self, index: ir.Atom) -> Location:
        return self.whole.locate(self.in_whole(index))

    def place(self, index: ir.Atom) -> Value:
        return self.whole.place(self.in_whole(index))


def open_run(c: Context, sequence: Value, *, writing: bool = False) -> Run:
    if isinstance(sequence.type, Root):
        return RootRun(c, sequence, writing)
    return (WindowRun if isinstance(sequence.type, Window) else FieldRun)(c, sequence, writing)


def type_given(c: Context, build: Callable[[], Value]) -> ty.Type:
    """The type of the value that `build` gives. The code for it is built where nothing leads."""
    found: ty.Type = ty.ANY
    with c.within(ir.Block()):
        found = build().type
    return found


def default_or(c: Context, default: Arguments, failure: object, key: Value | ir.Atom) -> Value:
    """For a key that is absent: the default if one was given, or else `failure` raises."""
    if not default:
        raise c.fail(failure, key)
    return default[0]


def releasing(name: str, info: TypeInfo) -> ir.Routine:
    """A routine that removes values. Only letting go of a reference can run Python code."""
    return ir.Routine.named(name, None if info.holds_refs else ~ir.Effect.RUNS_PYTHON)


def guard_of(c: Context, stored: Value) -> ir.Atom:
    """The address of the guard of the root that a value lies in."""
    held = stored.type
    if isinstance(held, Root):
        return c.offset(c.load("ptr", stored.atom, "Container.store", ir.FIXED), "pk_store.guard")
    if isinstance(held, places.FieldObject):
        return stored.parts[2].atom
    if not isinstance(held, Instance):
        return guard_of(c, stored.parts[0])
    if held.may_be_view or held.cls is None:
        return c.routine("guard_of", stored.atom)
    padding = -held.info.size % ir.from_runtime("alignof(pk_guard)")
    return c.offset(stored.atom, held.body_offset + 8 + held.info.size + padding)


class Vector:
    """A container's own storage, or a list or table in a record, resolved for a change.

    A change is made inline if nothing at all relies on the root's shape. Otherwise the core judges
    it. This too dies as soon as Python code may run.
    """

    def __init__(self, c: Context, sequence: Value) -> None:
        self.c, self.guard = c, guard_of(c, sequence)
        self.run = run = cast("RootRun | FieldRun", open_run(c, sequence, writing=True))
        # `where` names the storage to the routines in csrc/runtime/edits.c.
        if isinstance(run, FieldRun):
            self.where: tuple[ir.Atom, ir.Atom] = run.header, ir.address_of(run.info)
        else:
            self.where = c.offset(sequence.atom, 0), ir.NO_OBJECT
        self.judged = *self.where, self.guard, run.label

    def _is_unguarded(self) -> ir.Atom:
        c, names = self.c, ("state", "exports", "pins")
        claims = [c.load("i64", self.guard, f"pk_guard.{name}", ir.SHAPE) for name in names]
        return c.compare("eq", c.combine("or", claims), 0)

    def permit(self, change: str = "PK_REARRANGE", *, changes_length: bool = True) -> Self:
        c, asked = self.c, (*self.judged, ir.from_runtime(change), changes_length)
        c.when(self._is_unguarded(), tuple, lambda: c.routine("permit_edit", *asked), True)
        return self

    def can_grow(self) -> ir.Atom:
        """Whether one more value can be added inline."""
        c, run = self.c, self.run
        capacity = c.load("i64", run.header, f"{run.struct}.capacity", run.access)
        if isinstance(run, FieldRun) and (inline := run.info.length):
            capacity = c.select(c.compare("eq", run.heap, 0), inline, capacity)
        return c.all_of(c.compare("slt", run.length, capacity), self._is_unguarded())

    def set_length(self, length: ir.Atom) -> None:
        self.c.store(length, self.run.header, f"{self.run.struct}.length", self.run.access)

    def disturb(self, floor: ir.Atom) -> None:
        """Notes that the values from `floor` on were moved or removed."""
        c, run = self.c, self.run
        if isinstance(run, RootRun):
            c.routine("disturb_store", run.header, floor)
        else:
            epoch = c.resized(c.binary("add", run.epoch, 1), _LIST_EPOCH)
            c.store(epoch, run.header, "pk_list.epoch", ir.DATA)
