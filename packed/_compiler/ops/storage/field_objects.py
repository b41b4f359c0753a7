"""A list field, a fixed array or a table that has come as an object, as an argument does."""

from __future__ import annotations

from typing import NoReturn

from packed import _core
from packed._compiler.infer.builder import FIXED, SHAPE, address_of, from_runtime, word
from packed._compiler.infer.context import Context
from packed._compiler.infer.table import class_classifier, classifier
from packed._compiler.infer.values.lattice import Object, Type, Value
from packed._compiler.ir.nodes import Atom, Block
from packed._compiler.ops.storage.places import Location, Place, allows
from packed._compiler.runtime import failures
from packed._core import TypeInfo

# Where a field lies: at one address for good, in an element of a container, or anywhere else.
_STEADY, _IN_ELEMENT = from_runtime("STEADY"), from_runtime("IN_ELEMENT")


class Address(Type):
    kinds = ("ptr",)


class FieldObject(Place):
    """Its parts are the object, the address or else the store that it lies in, and its guard."""

    anchor: int

    @classmethod
    def describing(cls, exact: type, info: TypeInfo, anchor: int) -> FieldObject:
        return cls((Object(exact), Address(), Address()), info, anchor)

    @property
    def cls(self) -> type | None:
        return self.parts[0].cls

    def reboxed(self) -> Type:
        return self

    def box(self, c: Context, value: Value) -> Atom:
        return value.atom

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        self.parts[0].unbox(c, reference, otherwise)
        described = c.load("ptr", reference, "Container.field_info", FIXED)
        c.leave_unless(c.compare("eq", described, address_of(self.info)), otherwise)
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
        index, epoch = (c.load("i64", held, f"Container.at.{n}", FIXED) for n in ("index", "epoch"))
        column, offset = (
            c.resized(c.load("i32", held, f"Container.at.{name}", FIXED), "i64")
            for name in ("column", "offset")
        )
        barring = word(from_runtime("UNWRITABLE" if writing else "UNREADABLE"))
        is_there = c.all_of(
            allows(c, base, writing),
            c.compare("eq", epoch, c.load("i64", base, "pk_store.epoch", SHAPE)),
            c.compare("slt", index, c.load("i64", base, "pk_store.length", SHAPE)),
        )
        c.check(is_there, _refuse, held, barring, rescue="is_in_place")
        first = c.load("ptr", c.element(c.offset(base, "pk_store.columns"), column, 8), 0, SHAPE)
        start = c.binary("mul", index, c.routine("stride_of", held), "nsw")
        return Location.at(c, c.offset(first, c.binary("add", start, offset, "nsw")))

    def __str__(self) -> str:
        return self.info.name


def _refuse(field: list[object], barring: int) -> NoReturn:
    failures.barred(field, type(field).__name__)  # which first raises if it is stale


@classifier
def field_type(value: object, depth: int) -> Type | None:
    found = _core.runtime["describe_field"](value)
    return FieldObject.describing(type(value), *found) if found else None


@class_classifier
def table_type(cls: type) -> Type | None:
    layout = getattr(cls, "_layout", None) if issubclass(cls, _core.Table) else None
    return layout and FieldObject.describing(cls, layout, _STEADY)
