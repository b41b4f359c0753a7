"""What a loop asks of its iterator. The iterators themselves are in `ops/`."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.infer.context import Context
from packed._compiler.infer.ty.lattice import ANY, MOST_WRAPPERS, UNEXPECTED, Derived, Type, Value
from packed._compiler.infer.ty.scalars import Tuple


class Iterator(Derived):
    """One that lives in registers, over its first part. It is boxed only before it has started."""

    is_linear = True
    has_own_stop = False  # whether a StopIteration of the program's making ends it

    def widened(self) -> Type:
        return self if self.wrappers <= MOST_WRAPPERS else ANY

    def box_over(self, c: Context, source: Value, backwards: bool) -> ir.Atom:
        """Python's iterator over a sequence, which may have changed since this one was made."""
        if backwards:
            c.assumptions.refute("reversed stays")
        return c.invoke(iter, source)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        """The next item, and the iterator as it is after that."""
        raise NotImplementedError


def advance(c: Context, iterator: Value, exhausted: ir.Block) -> tuple[Value, Value]:
    """`Iterator.advance`, for a value of any type."""

    def step(member: Value) -> Value:
        if isinstance(member.type, Iterator):
            stepped = member.type.advance(c, member, exhausted)
            if references := [atom for atom in member.atoms if atom.kind == "ref"]:
                c.do("keep", *references)  # an address that was found in one may be reused
            return Tuple.of(stepped)
        if member.type == ANY:
            c.assumptions.refute("no foreign calls")
        routine = "next_of_any" if member.type == ANY else "PyIter_Next"
        item, ended = c.routine(routine, member), ir.Block()
        with c.within(ended):
            c.routine("has_raised")
            c.jump(exhausted)
        c.leave_unless(c.nonzero(item), ended)
        c.recheck_thread()
        return Tuple.of([Value(UNEXPECTED if member.type == UNEXPECTED else ANY, item), member])

    item, after = c.split(iterator, step).parts
    return item, after
