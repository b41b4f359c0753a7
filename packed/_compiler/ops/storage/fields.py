"""A list field, a fixed array or a table that has come as an object, as an argument does."""

from __future__ import annotations

from dataclasses import dataclass

from packed import _core
from packed._compiler.infer.builder import FIXED, address_of, word
from packed._compiler.infer.context import Context
from packed._compiler.infer.lattice import Object, Type, Value
from packed._compiler.infer.table import class_classifier, classifier
from packed._compiler.ir.nodes import Atom, Block, Effect, Kind, Routine
from packed._compiler.ops.storage.places import IS_FREE_THREADED, Location, Place
from packed._core import TypeInfo

# What these two give is the same for as long as the object lives.
GUARD_OF = Routine("guard_of", "ptr", ("ref",), Effect.NONE)
_STEADY_ADDRESS = Routine("steady_address", "ptr", ("ref",), Effect.NONE)
_LOCATE = Routine(
    "locate_field", "ptr", ("ref", "i64"), Effect.READS | Effect.FAILS | Effect.NEEDS_GIL
)


@dataclass(frozen=True)
class Address(Type):
    @property
    def kinds(self) -> tuple[Kind, ...]:
        return ("ptr",)


ADDRESS = Address()


@dataclass(frozen=True)
class FieldObject(Place):
    """Its parts are the object, its address if that never changes or else null, and its guard."""

    @classmethod
    def describing(cls, exact: type, info: TypeInfo) -> FieldObject | None:
        return None if IS_FREE_THREADED else cls((Object(exact), ADDRESS, ADDRESS), info)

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
        found = c.routine(_STEADY_ADDRESS, reference), c.routine(GUARD_OF, reference)
        return Value(self, reference, *found)

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        held, steady, _ = value.parts
        address = c.either(
            c.compare("ne", steady.atom, 0),
            lambda: steady,
            lambda: Value(ADDRESS, c.routine(_LOCATE, held.atom, word(writing))),
            likely=True,
        )
        return Location.at(c, address.atom)

    def __str__(self) -> str:
        return self.info.name


@classifier
def field_type(value: object, depth: int) -> Type | None:
    info = _core.runtime["field_info"](value)
    return info and FieldObject.describing(type(value), info)


@class_classifier
def table_type(cls: type) -> Type | None:
    layout = getattr(cls, "_layout", None) if issubclass(cls, _core.Table) else None
    return layout and FieldObject.describing(cls, layout)
