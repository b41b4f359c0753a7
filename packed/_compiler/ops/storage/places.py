"""Values that name storage without pointing at it, as the interpreter's views do.

Each use resolves its place afresh from the headers, so that nothing can be left dangling. The
optimiser removes the repeated loads and checks.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self, cast

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, ty
from packed._compiler.infer.calls import by_api
from packed._compiler.ops.attributes import Polymorphic
from packed._compiler.runtime import failures
from packed._core import Field, TypeInfo

# Where a field lies: at one address for good, in an element of a container, or anywhere else.
_STEADY, _IN_ELEMENT = ir.from_runtime("STEADY"), ir.from_runtime("IN_ELEMENT")
_BARRING = {False: ir.from_runtime("UNREADABLE"), True: ir.from_runtime("UNWRITABLE")}


def info_of(cls: type) -> TypeInfo:
    info = _core.class_info(cls)
    assert info is not None
    return info


class Slot(NamedTuple):
    """A field of `owner`, or else an element of the sequence that errors call `owner`."""

    info: TypeInfo
    owner: TypeInfo | str | None = None
    field: Field | None = None

    @property
    def label(self) -> str:
        """What errors call it."""
        owner = self.owner.name if isinstance(self.owner, TypeInfo) else self.owner
        return f"{owner}.{self.field.name}" if self.field else owner or self.info.name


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
    family = ty.family_by("body_offset")

    @property
    def info(self) -> TypeInfo:
        return info_of(self.classes[0])

    @property
    def is_free_record(self) -> bool:
        return not (self.may_be_view or self.is_new)

    @cached_property
    def body_offset(self) -> int:
        return int(_core.runtime["body_offset"](self.classes[0]))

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

    def _access(self, offset: int) -> ir.Access:
        """What has views is always DATA, since they do not know that a record is frozen."""
        info = self.info
        viewed = (field for field in info.fields if field.info.has_views) if info.frozen else ()
        is_data = any(info.is_union or 0 <= offset - it.offset < it.info.size for it in viewed)
        return ir.OBJECT if info.frozen and not is_data else ir.DATA

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        row = c.offset(value.atom, self.body_offset + 8)
        if writing and self.info.frozen and not self.is_new:
            raise c.fail(failures.frozen, self.info.name)
        if self.info.frozen or not self.may_be_view:
            return Location(lambda at: (c.offset(row, at.offset), self._access(at.offset)), False)

        def find(part: Location) -> tuple[ir.Atom, ir.Access]:
            found = ir.Block([ir.Variable("ptr")])
            direct, c.block = c.branch(self._stands_free(c, value.atom), True)
            with c.within(direct):
                c.jump(found, c.offset(row, part.offset))
            where = writing, part.offset, part.column, part.column_offset
            c.jump(found, c.routine("locate_view", value.atom, *where))
            c.block = found
            return found.parameters[0], ir.DATA

        return Location(find, self.info.is_splittable)


class Place(ty.Derived):
    """Something inside a record or a container, which is its first part."""

    info: TypeInfo

    @property
    def has_token(self) -> bool:
        return True

    @property
    def cls(self) -> type | None:
        return _core.Lock if self.info.is_lock else cast("type | None", self.info.cls)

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


def allows(c: Context, store: ir.Atom, writing: bool) -> ir.Atom:
    """Whether a container's store may be read, or written."""
    state = c.load("i64", store, "pk_store.guard.state", ir.SHAPE)
    return c.compare("eq", c.binary("and", state, _BARRING[writing]), 0)


class Address(ty.Type):
    kinds = ("ptr",)


class FieldObject(Place):
    """A list field, a fixed array or a table that has come as an object, as an argument does.

    Its parts are the object, the address or else the store that it lies in, and its guard.
    """

    anchor: int
    has_token = False

    @classmethod
    def describing(cls, exact: type, info: TypeInfo, anchor: int) -> FieldObject:
        return cls((ty.Object(exact), Address(), Address()), info, anchor)

    @property
    def cls(self) -> type | None:
        return self.parts[0].cls

    def reboxed(self) -> ty.Type:
        return self

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        self.parts[0].unbox(c, reference, otherwise)
        described = c.load("ptr", reference, "Container.field_info", ir.FIXED)
        c.leave_unless(c.compare("eq", described, ir.address_of(self.info)), otherwise)
        c.leave_unless(c.compare("eq", c.routine("anchor_of", reference), self.anchor), otherwise)
        base, guard = c.routine("base_of", reference), c.routine("guard_of", reference)
        return Value(self, reference, base, guard)

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        held, base, _ = value.atoms
        if self.anchor == _STEADY:
            return Location.at(c, base)
        if self.anchor != _IN_ELEMENT:
            return Location.at(c, c.routine("locate_field", held, writing))

        def get(kind: ir.Kind, name: str) -> ir.Atom:
            return c.resized(c.load(kind, held, f"Container.at.{name}", ir.FIXED), "i64")

        index, epoch = get("i64", "index"), get("i64", "epoch")
        column, offset = get("i32", "column"), get("i32", "offset")
        is_there = c.all_of(
            allows(c, base, writing),
            c.compare("eq", epoch, c.load("i64", base, "pk_store.epoch", ir.SHAPE)),
            c.compare("slt", index, c.load("i64", base, "pk_store.length", ir.SHAPE)),
        )
        c.check(is_there, _refuse, held, _BARRING[writing], rescue="is_in_place")
        first = c.load("ptr", c.element(c.offset(base, "pk_store.columns"), column, 8), 0, ir.SHAPE)
        start = c.binary("mul", index, c.routine("stride_of", held), "nsw")
        return Location.at(c, c.offset(first, c.binary("add", start, offset, "nsw")))

    def __str__(self) -> str:
        return self.info.name


def _refuse(field: list[object], barring: int) -> NoReturn:
    failures.barred(field, type(field).__name__)  # which first raises if it is stale


@ty.classifier
def field_type(value: object, depth: int) -> ty.Type | None:
    found = _core.runtime["describe_field"](value)
    return FieldObject.describing(type(value), *found) if found else None


@ty.class_classifier
def table_type(cls: type) -> ty.Type | None:
    layout = getattr(cls, "_layout", None) if issubclass(cls, _core.Table) else None
    return layout and FieldObject.describing(cls, layout, _STEADY)
