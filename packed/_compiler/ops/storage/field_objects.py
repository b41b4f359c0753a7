"""A list field, a fixed array or a table that has come as an object, as an argument does."""

from __future__ import annotations

from typing import NoReturn

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, ty
from packed._compiler.ops.storage.places import Location, Place, allows
from packed._compiler.runtime import failures
from packed._core import TypeInfo

# Where a field lies: at one address for good, in an element of a container, or anywhere else.
_STEADY, _IN_ELEMENT = ir.from_runtime("STEADY"), ir.from_runtime("IN_ELEMENT")


class Address(ty.Type):
    kinds = ("ptr",)


class FieldObject(Place):
    """Its parts are the object, the address or else the store that it lies in, and its guard."""

    anchor: int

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
        return Value(
            self, reference, c.routine("base_of", reference), c.routine("guard_of", reference)
        )

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        held, base, _ = value.atoms
        if self.anchor == _STEADY:
            return Location.at(c, base)
        if self.anchor != _IN_ELEMENT:
            return Location.at(c, c.routine("locate_field", held, writing))
        index, epoch = (
            c.load("i64", held, f"Container.at.{n}", ir.FIXED) for n in ("index", "epoch")
        )
        column, offset = (
            c.resized(c.load("i32", held, f"Container.at.{name}", ir.FIXED), "i64")
            for name in ("column", "offset")
        )
        barring = ir.word(ir.from_runtime("UNWRITABLE" if writing else "UNREADABLE"))
        is_there = c.all_of(
            allows(c, base, writing),
            c.compare("eq", epoch, c.load("i64", base, "pk_store.epoch", ir.SHAPE)),
            c.compare("slt", index, c.load("i64", base, "pk_store.length", ir.SHAPE)),
        )
        c.check(is_there, _refuse, held, barring, rescue="is_in_place")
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
