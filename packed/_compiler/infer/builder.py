"""Builds conditions, accesses and checks in the IR. It knows nothing of Python's types."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from packed import _core
from packed._compiler.ir import nodes
from packed._compiler.ir.emitter import NULL as NULL
from packed._compiler.ir.emitter import Emitter
from packed._compiler.ir.emitter import word as word
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Edge,
    Kind,
    Literal,
    ObjectAddress,
    Region,
    Routine,
)

TRUE, FALSE = Literal("i1", 1), Literal("i1", 0)
FIXED, SHAPE = Access(Region.FIXED), Access(Region.SHAPE)
DATA, OBJECT = Access(Region.DATA), Access(Region.OBJECT)


class Unreachable(Exception):
    """The block has been ended, so whatever was being built there has no result."""


class Alternative(Block):
    """Where a test leads that may well fail. Most are expected to pass."""


def address_of(value: object) -> ObjectAddress:
    return ObjectAddress("ref", value)


def from_runtime(name: str) -> int:
    """An offset or a constant that `csrc/runtime` exports."""
    number: int = _core.runtime[name]
    return number


class Builder(Emitter):
    def negated(self, condition: Atom) -> Atom:
        if isinstance(condition, Literal):
            return FALSE if condition.value else TRUE
        return self.binary("xor", condition, 1)

    def all_of(self, *conditions: Atom) -> Atom:
        return self._combine("and", TRUE, conditions)

    def any_of(self, *conditions: Atom) -> Atom:
        return self._combine("or", FALSE, conditions)

    def _combine(self, opcode: str, neutral: Literal, conditions: tuple[Atom, ...]) -> Atom:
        result: Atom = neutral
        for condition in conditions:
            if not isinstance(condition, Literal):
                result = condition if result is neutral else self.binary(opcode, result, condition)
            elif condition.value != neutral.value:
                return condition
        return result

    def resized(self, integer: Atom, kind: Kind, *, signed: bool = True) -> Atom:
        if integer.kind == kind:
            return integer
        bits, old_bits = int(kind[1:]), int(integer.kind[1:])
        if isinstance(integer, Literal) and signed:
            return Literal(kind, nodes.signed(int(integer.value), kind))
        return self.emit(
            "trunc" if bits < old_bits else "sext" if signed else "zext", kind, integer
        )

    def offset(self, base: Atom, by: Atom | int | str) -> Atom:
        """A str is the name of an offset in the C runtime, such as "pk_store.length"."""
        by = from_runtime(by) if isinstance(by, str) else by
        if by == 0 and base.kind == "ptr":
            return base
        return self.emit("offset", "ptr", base, word(by) if isinstance(by, int) else by)

    def element(self, base: Atom, index: Atom, size: int) -> Atom:
        return self.offset(base, self.binary("mul", index, size, "nsw"))

    def load(self, kind: Kind, base: Atom, at: int | str, access: Access) -> Atom:
        return self.emit("load", kind, self.offset(base, at), detail=access)

    def store(self, value: Atom, base: Atom, at: int | str, access: Access) -> None:
        self.do("store", self.offset(base, at), value, detail=access)

    def check(
        self, condition: Atom, failure: object, *arguments: Atom, rescue: str | None = None
    ) -> None:
        """Unless the condition holds, calls the Python function `failure`, which must raise."""
        if isinstance(condition, Literal) and condition.value:
            return
        routine = Routine.named(rescue) if rescue else None
        self.attempt("check", (), condition, address_of(failure), *arguments, detail=routine)

    def fail(self, failure: object, *arguments: Atom) -> Unreachable:
        """Calls a Python function that must raise. The caller raises what this returns."""
        self.check(FALSE, failure, *arguments)
        self.do("unreachable")
        return Unreachable()

    def branch(self, condition: Atom, likely: bool | None = None) -> tuple[Block, Block]:
        """Ends the block, and gives the new ones for a true and for a false condition."""
        if_true, if_false = Block(), Block()
        self.end(condition, Edge(if_true), Edge(if_false), likely)
        return if_true, if_false

    def leave_unless(self, condition: Atom, otherwise: Block, likely: bool | None = True) -> None:
        likely = None if isinstance(otherwise, Alternative) else likely
        self.end(condition, Edge(following := Block()), Edge(otherwise), likely)
        self.block = following

    @contextmanager
    def within(self, block: Block) -> Iterator[None]:
        """Builds elsewhere for a while. If that turns out to be unreachable, it just stops."""
        before, self.block = self.block, block
        try:
            yield
        except Unreachable:
            pass
        finally:
            self.block = before

    @contextmanager
    def on_failure(self, clean_up: Callable[[], object]) -> Iterator[None]:
        """Has `clean_up` build what is done first, should anything within fail."""
        outer, block = self.landing, Block()
        with self.within(block):
            clean_up()
            self.jump(outer())
        self.landing = lambda: block
        try:
            yield
        finally:
            self.landing = outer
