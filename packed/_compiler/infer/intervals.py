"""Takes whole numbers of any sort as machine integers, and keeps track of their intervals."""

from __future__ import annotations

import operator

from packed._compiler import ir
from packed._compiler.infer.builder import Builder
from packed._compiler.infer.ty.lattice import Value
from packed._compiler.infer.ty.scalars import I64, Bool, Int, IntSubclass, integer


class IntBuilder(Builder):
    def as_int(self, value: Value) -> Value:
        """A bool, or an instance of a subclass, as a plain int. A float stays as it is."""
        if isinstance(value.type, IntSubclass):
            value = Value(value.type.number, value.atom)
        if isinstance(number := value.known, int):
            return integer(int(number))
        if isinstance(value.type, Bool):
            return Value(Int(0, 1), self.resized(value.atom, "i64", signed=False))
        return value

    def as_index(self, whole: Value) -> Value:
        """As an i64. One that does not fit becomes the nearest, which is as much out of range."""
        whole = self.as_int(whole)
        have, index = whole.bounds, whole.atom
        if have.high > I64.high:
            index = self.math("smin", index, I64.high)
        if have.low < I64.low:
            index = self.math("smax", index, I64.low)
        return whole if have.lies_within(I64) else self.clipped(Value(have, index), I64)

    def fits(self, whole: Value, allowed: Int) -> ir.Atom:
        """Whether a whole number lies in an interval."""
        whole = self.as_int(whole)
        have, number = whole.bounds, whole.atom
        if have.high < allowed.low or have.low > allowed.high:
            return ir.FALSE
        above = self.compare("sge", number, allowed.low) if have.low < allowed.low else ir.TRUE
        below = self.compare("sle", number, allowed.high) if have.high > allowed.high else ir.TRUE
        return self.all_of(above, below)

    def clipped(self, whole: Value, allowed: Int) -> Value:
        """A whole number that is known to lie in an interval."""
        whole = whole if isinstance(whole.type, Int) else self.as_int(whole)
        low, high = max(whole.bounds.low, allowed.low), min(whole.bounds.high, allowed.high)
        return self.int_in(Int(low, high) if low <= high else allowed, whole.atom)

    def int_in(self, interval: Int, number: ir.Atom) -> Value:
        """An atom of any width, whose value lies in the interval."""
        return Value(interval, self.resized(number, interval.kinds[0]))

    def in_one_width(self, *ints: Value, room: Int = I64) -> list[ir.Atom]:
        width = max(int(each.kinds[0][1:]) for each in (room, *(value.type for value in ints)))
        return [self.resized(value.atom, f"i{width}") for value in ints]

    def unbounded(self, opcode: str, left: Value, right: Value) -> Value:
        """The sum, difference or product of ints, in as many words as it may need."""
        interval = left.bounds.span(getattr(operator, opcode), right.bounds)
        if interval.low == interval.high:
            return integer(interval.low)
        first, second = self.in_one_width(left, right, room=interval)
        return self.int_in(interval, self.binary(opcode, first, second, "nsw"))
