"""Appends operations to a block. Inference and the transforms both build with these."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial, reduce

from packed._compiler.ir import kinds, nodes
from packed._compiler.ir.effects import Access, Effect, Routine
from packed._compiler.ir.kinds import Kind, with_element
from packed._compiler.ir.nodes import Atom, Block, Edge, Literal, Operation, Variable


def unwinding() -> Block:
    """A handler that leaves the function."""
    return Block([], [Operation("unwind", (), ())])


def _like(other: Atom | float, given: Atom | float) -> Atom:
    """A number becomes a literal of the other's kind, or else a word."""
    if not isinstance(given, int | float):
        return given
    return Literal("i64" if isinstance(other, int | float) else other.kind, given)


class Emitter:
    def __init__(self, block: Block, landing: Callable[[], Block] = unwinding) -> None:
        self.block = block
        self.landing = landing  # gives the block that a failure leads to

    def add(self, operation: Operation) -> None:
        self.block.operations.append(operation)

    def emit(self, opcode: str, kind: Kind, *operands: Atom, detail: object = None) -> Variable:
        result = Variable(kind)
        self.add(Operation(opcode, (result,), operands, detail))
        return result

    def do(self, opcode: str, *operands: Atom, detail: object = None) -> None:
        """Emits an operation that has no result."""
        self.add(Operation(opcode, (), operands, detail))

    def attempt(
        self, opcode: str, gives: tuple[Kind, ...], *operands: Atom, detail: object = None
    ) -> tuple[Variable, ...]:
        """Emits an operation that can fail."""
        results = tuple(map(Variable, gives))
        self.add(Operation(opcode, results, operands, detail, self.landing()))
        return results

    def binary(
        self, opcode: str, left: Atom | int, right: Atom | int, flags: object = None
    ) -> Atom:
        left, right = _like(right, left), _like(left, right)
        return self.emit(opcode, left.kind, left, right, detail=flags)

    def combine(self, opcode: str, values: list[Atom], detail: object = None) -> Atom:
        return reduce(partial(self.binary, opcode, flags=detail), values)

    def compare(self, predicate: str, left: Atom, right: Atom | float) -> Atom:
        opcode, kind = "fcmp" if left.kind[0] == "f" else "icmp", with_element(left.kind, "i1")
        return self.emit(opcode, kind, left, _like(left, right), detail=predicate)

    def select(self, condition: Atom, if_true: Atom | float, if_false: Atom | float) -> Atom:
        if_true, if_false = _like(if_false, if_true), _like(if_true, if_false)
        if isinstance(condition, Literal):
            return if_true if condition.value else if_false
        return self.emit("select", if_true.kind, condition, if_true, if_false)

    def math(self, name: str, x: Atom, *others: Atom | float, flags: object = None) -> Atom:
        operands = (_like(x, each) for each in others)
        return self.emit("math", x.kind, x, *operands, detail=(name, flags or None))

    def resized(self, integer: Atom, kind: Kind, *, signed: bool = True) -> Atom:
        if integer.kind == kind:
            return integer
        bits, old_bits = int(kind[1:]), int(integer.kind[1:])
        if isinstance(integer, Literal) and signed:
            return Literal(kind, kinds.signed(int(integer.value), kind))
        opcode = "trunc" if bits < old_bits else "sext" if signed else "zext"
        return self.emit(opcode, kind, integer)

    def offset(self, base: Atom, by: Atom | int | str) -> Atom:
        """A str is the name of an offset in the C runtime, such as "pk_store.length"."""
        by = nodes.from_runtime(by) if isinstance(by, str) else by
        if by == 0 and base.kind == "ptr":
            return base
        return self.emit("offset", "ptr", base, nodes.word(by) if isinstance(by, int) else by)

    def element(self, base: Atom, index: Atom, size: int) -> Atom:
        return self.offset(base, self.binary("mul", index, size, "nsw"))

    def load(self, kind: Kind, base: Atom, at: int | str, access: Access) -> Atom:
        return self.emit("load", kind, self.offset(base, at), detail=access)

    def store(self, value: Atom, base: Atom, at: int | str, access: Access) -> None:
        self.do("store", self.offset(base, at), value, detail=access)

    def routine(self, routine: Routine | str, *given: Atom | int) -> Atom:
        """Calls C, with null for references left off the end. With no result, it gives NULL."""
        routine = Routine.named(routine) if isinstance(routine, str) else routine
        padded = (*given, *[nodes.NO_OBJECT] * (len(routine.parameters) - len(given)))
        arguments = [
            Literal(kind, each) if isinstance(each, int) else each
            for kind, each in zip(routine.parameters, padded, strict=True)
        ]
        results = (routine.result,) if routine.result else ()
        if Effect.FAILS in routine.effects:
            return self.attempt("routine", results, *arguments, detail=routine)[0]
        if routine.result:
            return self.emit("routine", routine.result, *arguments, detail=routine)
        self.do("routine", *arguments, detail=routine)
        return nodes.NULL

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
        key = opcode, kind, detail, *map(nodes.identity, operands)
        if key not in self._made:
            self._made[key] = super().emit(opcode, kind, *operands, detail=detail)
        return self._made[key]

    def repeat(self, operation: Operation, *operands: Atom, kind: Kind | None = None) -> Atom:
        """The operation on other operands, which no check has shown not to make it wrap."""
        detail = None if operation.detail == "nsw" else operation.detail
        kind = kind or operation.results[0].kind
        return self.emit(operation.opcode, kind, *operands, detail=detail)
