"""Builds conditions, accesses and checks in the IR. It knows nothing of Python's types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from packed._compiler import ir


class Unreachable(Exception):
    """The block has been ended, so whatever was being built there has no result."""


class Alternative(ir.Block):
    """Where a test leads that may well fail. Most are expected to pass."""


class _Detour:
    def __init__(self, builder: Builder, block: ir.Block) -> None:
        self.builder, self.block = builder, block

    def __enter__(self) -> None:
        self.before, self.builder.block = self.builder.block, self.block

    def __exit__(self, cls: object, error: object, traceback: object) -> bool:
        self.builder.block = self.before
        return isinstance(error, Unreachable)


class Builder(ir.Emitter):
    def negated(self, condition: ir.Atom) -> ir.Atom:
        if isinstance(condition, ir.Literal):
            return ir.FALSE if condition.value else ir.TRUE
        return self.binary("xor", condition, 1)

    def nonzero(self, atom: ir.Atom) -> ir.Atom:
        return self.compare("ne", atom, 0)

    def borrow(self, base: ir.Atom, at: int | str, access: ir.Access) -> ir.Atom:
        """A reference to the object whose address is stored there."""
        return self.emit("borrow", "ref", self.load("ptr", base, at, access))

    def all_of(self, *conditions: ir.Atom) -> ir.Atom:
        return self._combine("and", ir.TRUE, conditions)

    def any_of(self, *conditions: ir.Atom) -> ir.Atom:
        return self._combine("or", ir.FALSE, conditions)

    def _combine(self, opcode: str, neutral: ir.Literal, conditions: Sequence[ir.Atom]) -> ir.Atom:
        result: ir.Atom = neutral
        for condition in conditions:
            if not isinstance(condition, ir.Literal):
                result = condition if result is neutral else self.binary(opcode, result, condition)
            elif condition.value != neutral.value:
                return condition
        return result

    def branch(self, condition: ir.Atom, likely: bool | None = None) -> tuple[ir.Block, ir.Block]:
        """Ends the block, and gives the new ones for a true and for a false condition."""
        if_true, if_false = ir.Block(), ir.Block()
        self.end(condition, ir.Edge(if_true), ir.Edge(if_false), likely)
        return if_true, if_false

    def leave_unless(
        self, condition: ir.Atom, otherwise: ir.Block, likely: bool | None = True
    ) -> None:
        likely = None if isinstance(otherwise, Alternative) else likely
        self.end(condition, ir.Edge(following := ir.Block()), ir.Edge(otherwise), likely)
        self.block = following

    def within(self, block: ir.Block) -> _Detour:
        """Builds elsewhere for a while. If that turns out to be unreachable, it just stops."""
        return _Detour(self, block)

    @contextmanager
    def on_failure(self, clean_up: Callable[[], object]) -> Iterator[None]:
        """Has `clean_up` build what is done first, should anything within fail."""
        outer, block = self.landing, ir.Block()
        with self.within(block):
            clean_up()
            self.jump(outer())
        self.landing = lambda: block
        try:
            yield
        finally:
            self.landing = outer
