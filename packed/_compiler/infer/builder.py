"""Appends operations to a function's IR. It knows nothing of Python's types."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from packed import _core
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Edge,
    Effect,
    Kind,
    Literal,
    ObjectAddress,
    Operation,
    Region,
    Routine,
    Variable,
)

TRUE, FALSE, NULL = Literal("i1", 1), Literal("i1", 0), Literal("ptr", 0)
NO_OBJECT = Literal("ref", 0)
FIXED, SHAPE = Access(Region.FIXED), Access(Region.SHAPE)
DATA, OBJECT = Access(Region.DATA), Access(Region.OBJECT)


class Unreachable(Exception):
    """The block has been ended, so whatever was being built there has no result."""


class Alternative(Block):
    """Where a test leads that may well fail. Most are expected to pass."""


def word(value: int) -> Literal:
    return Literal("i64", value)


def address_of(value: object) -> ObjectAddress:
    return ObjectAddress("ref", value)


def from_runtime(name: str) -> int:
    """An offset or a constant that `csrc/runtime` exports."""
    number: int = _core.runtime[name]
    return number


class Builder:
    def __init__(self, block: Block, landing: Callable[[], Block]) -> None:
        self.block = block
        self.landing = landing  # gives the block that a failure leads to

    def emit(self, opcode: str, kind: Kind, *operands: Atom, detail: object = None) -> Variable:
        result = Variable(kind)
        self.block.operations.append(Operation(opcode, (result,), operands, detail))
        return result

    def do(self, opcode: str, *operands: Atom, detail: object = None) -> None:
        """Emits an operation that has no result."""
        self.block.operations.append(Operation(opcode, (), operands, detail))

    def attempt(
        self, opcode: str, kinds: tuple[Kind, ...], *operands: Atom, detail: object = None
    ) -> tuple[Variable, ...]:
        """Emits an operation that can fail."""
        results = tuple(map(Variable, kinds))
        self.block.operations.append(Operation(opcode, results, operands, detail, self.landing()))
        return results

    def binary(self, opcode: str, left: Atom, right: Atom | int, detail: object = None) -> Atom:
        right = Literal(left.kind, right) if isinstance(right, int) else right
        return self.emit(opcode, left.kind, left, right, detail=detail)

    def compare(self, predicate: str, left: Atom, right: Atom | float) -> Atom:
        right = Literal(left.kind, right) if isinstance(right, int | float) else right
        opcode = "fcmp" if left.kind.startswith("f") else "icmp"
        return self.emit(opcode, "i1", left, right, detail=predicate)

    def select(self, condition: Atom, if_true: Atom, if_false: Atom) -> Atom:
        if isinstance(condition, Literal):
            return if_true if condition.value else if_false
        return self.emit("select", if_true.kind, condition, if_true, if_false)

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
            half = 1 << bits - 1
            return Literal(kind, (int(integer.value) + half) % (2 * half) - half)
        return self.emit(
            "trunc" if bits < old_bits else "sext" if signed else "zext", kind, integer
        )

    def math(self, name: str, *operands: Atom, flags: frozenset[str] | None = None) -> Atom:
        return self.emit("math", operands[0].kind, *operands, detail=(name, flags or None))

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

    def routine(self, routine: Routine, *arguments: Atom) -> Atom:
        """Calls C. The result of a routine that has none is NULL."""
        kinds = (routine.result,) if routine.result else ()
        if Effect.FAILS in routine.effects:
            return self.attempt("routine", kinds, *arguments, detail=routine)[0]
        if routine.result:
            return self.emit("routine", routine.result, *arguments, detail=routine)
        self.do("routine", *arguments, detail=routine)
        return NULL

    def check(
        self, condition: Atom, failure: object, *arguments: Atom, rescue: Routine | None = None
    ) -> None:
        """Unless the condition holds, calls the Python function `failure`, which must raise."""
        if isinstance(condition, Literal) and condition.value:
            return
        self.attempt("check", (), condition, address_of(failure), *arguments, detail=rescue)

    def fail(self, failure: object, *arguments: Atom) -> Unreachable:
        """Calls a Python function that must raise. The caller raises what this returns."""
        self.check(FALSE, failure, *arguments)
        self.do("unreachable")
        return Unreachable()

    def jump(self, block: Block, *arguments: Atom) -> None:
        self.do("jump")
        self.block.edges = [Edge(block, arguments)]

    def branch(self, condition: Atom, likely: bool | None = None) -> tuple[Block, Block]:
        """Ends the block, and gives the new ones for a true and for a false condition."""
        if_true, if_false = Block(), Block()
        self.do("branch", condition, detail=likely)
        self.block.edges = [Edge(if_true), Edge(if_false)]
        return if_true, if_false

    def leave_unless(self, condition: Atom, otherwise: Block, likely: bool | None = True) -> None:
        likely = None if isinstance(otherwise, Alternative) else likely
        self.do("branch", condition, detail=likely)
        self.block.edges = [Edge(following := Block()), Edge(otherwise)]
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
