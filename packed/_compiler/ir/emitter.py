"""Appends operations to a block. Inference and the transforms both build with these."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial, reduce

from packed._compiler.ir.nodes import (
    Atom,
    Block,
    Edge,
    Effect,
    Kind,
    Literal,
    Operation,
    Routine,
    Variable,
    identity,
    with_element,
)

NULL = Literal("ptr", 0)
NO_OBJECT = Literal("ref", 0)


def word(value: int) -> Literal:
    return Literal("i64", value)


def unwinding() -> Block:
    """A handler that leaves the function."""
    return Block([], [Operation("unwind", (), ())])


class Emitter:
    def __init__(self, block: Block, landing: Callable[[], Block] = unwinding) -> None:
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

    def combine(self, opcode: str, values: list[Atom], detail: object = None) -> Atom:
        return reduce(partial(self.binary, opcode, detail=detail), values)

    def compare(self, predicate: str, left: Atom, right: Atom | float) -> Atom:
        right = Literal(left.kind, right) if isinstance(right, int | float) else right
        opcode = "fcmp" if left.kind.startswith("f") else "icmp"
        return self.emit(opcode, with_element(left.kind, "i1"), left, right, detail=predicate)

    def select(self, condition: Atom, if_true: Atom, if_false: Atom) -> Atom:
        if isinstance(condition, Literal):
            return if_true if condition.value else if_false
        return self.emit("select", if_true.kind, condition, if_true, if_false)

    def math(self, name: str, *operands: Atom, flags: frozenset[str] | None = None) -> Atom:
        return self.emit("math", operands[0].kind, *operands, detail=(name, flags or None))

    def routine(self, routine: Routine | str, *given: Atom | int) -> Atom:
        """Calls C, with null for references left off the end. With no result, it gives NULL."""
        routine = Routine.named(routine) if isinstance(routine, str) else routine
        padded = (*given, *[NO_OBJECT] * (len(routine.parameters) - len(given)))
        arguments = [
            Literal(kind, each) if isinstance(each, int) else each
            for kind, each in zip(routine.parameters, padded, strict=True)
        ]
        kinds = (routine.result,) if routine.result else ()
        if Effect.FAILS in routine.effects:
            return self.attempt("routine", kinds, *arguments, detail=routine)[0]
        if routine.result:
            return self.emit("routine", routine.result, *arguments, detail=routine)
        self.do("routine", *arguments, detail=routine)
        return NULL

    def jump(self, block: Block, *arguments: Atom) -> None:
        self.do("jump")
        self.block.edges = [Edge(block, arguments)]

    def end(self, condition: Atom, if_true: Edge, if_false: Edge, likely: bool | None) -> None:
        self.do("branch", condition, detail=likely)
        self.block.edges = [if_true, if_false]

    def go_on_if(
        self, condition: Atom, truth: bool, otherwise: Block, is_usual: bool = True
    ) -> None:
        """Goes on in a new block if the condition has this truth."""
        following = Block()
        edges = Edge(following), Edge(otherwise)
        self.end(condition, edges[not truth], edges[truth], truth == is_usual)
        self.block = following


class Appender(Emitter):
    """Appends to a run of blocks, each of which dominates the next, and makes no value twice."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._made: dict[Hashable, Variable] = {}

    def emit(self, opcode: str, kind: Kind, *operands: Atom, detail: object = None) -> Variable:
        key = opcode, kind, detail, *map(identity, operands)
        if key not in self._made:
            self._made[key] = super().emit(opcode, kind, *operands, detail=detail)
        return self._made[key]

    def repeat(self, operation: Operation, *operands: Atom, kind: Kind | None = None) -> Atom:
        """The operation on other operands, which no check has shown not to make it wrap."""
        detail = None if operation.detail == "nsw" else operation.detail
        kind = kind or operation.results[0].kind
        return self.emit(operation.opcode, kind, *operands, detail=detail)
