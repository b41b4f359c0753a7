"""What the logical types share: each value is held and stored as a number that has a meaning."""

from __future__ import annotations

import operator
from typing import Generic, NoReturn, TypeVar, cast

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, need, rule, ty
from packed._compiler.ops.storage.codecs import Codec, Encoded, Integer
from packed._compiler.ops.storage.places import Location, Slot
from packed._schema.logical.base import Logical

EQUALITIES = (operator.eq, operator.ne)
_L = TypeVar("_L", bound=Logical)


class Unboxed(ty.Type):
    """An object that is held as a number, and that equals only others of its sort."""

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("i64",)

    def reboxed(self) -> ty.Type:
        return self.widened()


def counted(c: Context, otherwise: ir.Block, routine: str, *given: ir.Atom | int) -> ir.Atom:
    """The count that a routine finds in an object. The least word says that none will do."""
    count = c.routine(routine, *given)
    c.leave_unless(c.compare("ne", count, ty.I64.low), otherwise)
    return count


@rule.for_each((operator.is_, operator.is_not), Unboxed, Unboxed, first=True)
def is_same(function: object, c: Context, left: Value, right: Value) -> Value:
    """Like a number in a register it has no identity, so `is` asks for an equal one."""
    need(left.type.family == right.type.family)
    return c.apply(operator.eq if function is operator.is_ else operator.ne, left, right)


@rule.for_each(EQUALITIES, Unboxed, ty.Known, either_order=True)
def beside_none(function: object, c: Context, left: Value, right: Value) -> Value:
    """So that nothing follows from the None in an optional field."""
    need(ty.NONE in (left.type, right.type))
    if function in EQUALITIES:
        return boolean(function is operator.ne)
    raise c.fail(function, left, right)


class OverInteger(Codec, Generic[_L]):
    """A logical type that is stored as an integer."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot)
        self.integer, self.logical = Integer(slot), cast(_L, slot.info.logical)

    def fitted(self, c: Context, value: Value) -> tuple[Value, ir.Atom]:
        """What `convert` gives, and whether the value fits. It does not raise."""
        raise NotImplementedError

    def number_for(self, c: Context, converted: Value) -> ir.Atom:
        """What is stored for a value."""
        return converted.atom

    def convert(self, c: Context, value: Value) -> Value:
        converted, fits = self.fitted(c, value)
        c.require(fits, self.refuse, value)
        return converted

    def store(self, c: Context, at: Location, value: Value) -> None:
        self.integer.store_bits(c, at, self.number_for(c, value))

    def store_key(self, c: Context, at: Location, value: Value) -> Encoded | None:
        if not self.accepts(value.type):
            return None
        converted, fits = self.fitted(c, value)
        self.store(c, at, converted)
        return Encoded(fits)

    def load_within(self, c: Context, at: Location, allowed: ty.Int) -> Value:
        """The stored number. One outside the interval raises."""
        number = self.integer.load(c, at)
        return c.limited(number, allowed, self._refuse_stored, number)

    def _refuse_stored(self, stored: int) -> NoReturn:
        start = f"{self.slot.label} holds {stored}, which is"
        try:
            value = self.logical.load(stored)
        except (ValueError, OverflowError) as error:
            raise type(error)(f"{start} {error}") from None
        if value != value:
            raise ValueError(f"{start} NaT: compiled code takes None for a missing time")
        raise OverflowError(f"{start} past the 64 bits of microseconds that compiled code has")
