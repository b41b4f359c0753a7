"""What the logical types share: each value is held and stored as a number that has a meaning."""

from __future__ import annotations

import operator
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, rule, ty
from packed._compiler.ops.numbers.integers import clipped, within
from packed._compiler.ops.storage.codecs import Codec, Encoded, Integer
from packed._compiler.ops.storage.places import Location, Slot

EQUALITIES = (operator.eq, operator.ne)


class Unboxed(ty.Type):
    """An object that is held as a number, and that equals only others of its sort."""

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return ("i64",)


@rule.for_each((operator.is_, operator.is_not), Unboxed, Unboxed, first=True)
def is_same(function: object, c: Context, left: Value, right: Value) -> Value | None:
    """Like a number in a register it has no identity, so `is` asks for an equal one."""
    if left.type.family != right.type.family:
        return None
    return c.apply(operator.eq if function is operator.is_ else operator.ne, left, right)


@rule.for_each(EQUALITIES, Unboxed, ty.Known)
@rule.for_each(EQUALITIES, ty.Known, Unboxed)
def beside_none(function: object, c: Context, left: Value, right: Value) -> Value | None:
    return boolean(function is operator.ne) if ty.NONE in (left.type, right.type) else None


class OverInteger(Codec):
    """A logical type that is stored as an integer."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot)
        self.integer = Integer(slot)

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
        c.check(within(c, number, allowed), self._refuse_stored, number)
        return clipped(c, number, allowed)

    def _refuse_stored(self, stored: int) -> NoReturn:
        assert self.info.logical is not None
        start = f"{self.slot.label} holds {stored}, which is"
        try:
            value = self.info.logical.load(stored)
        except (ValueError, OverflowError) as error:
            raise type(error)(f"{start} {error}") from None
        if value != value:
            raise ValueError(f"{start} NaT: compiled code takes None for a missing time")
        raise OverflowError(f"{start} past the 64 bits of microseconds that compiled code has")
