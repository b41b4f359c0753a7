"""Builds a graph by running instructions on a stack of operands.

Blocks are read in reverse postorder, so every way into one is known by then, but for the back edges
of loops, and a loop leaves the stack as it found it. A slot that differs between the ways in gets a
new variable, such as `$s7`, which each of them assigns. Any other `$7` is assigned once.

The stack keeps the interpreter's depth, which the table of handlers relies on, so there are nulls
on it; a call finds its function on either side of one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from types import CodeType
from typing import TypeVar

from packed._compiler.frontend import bytecode, graph
from packed._compiler.frontend.graph import Action, Block, Constant, Operand, Statement, Unsupported

_T = TypeVar("_T")


@dataclass(eq=False, repr=False)
class Gap:
    """A slot of the stack that holds no operand."""

    reason: str  # why a function that reads it has no graph


Slot = Operand | Gap
_IRREGULAR = "its bytecode uses the stack in an unknown way"
NULL, _UNKNOWN = Gap(_IRREGULAR), Gap(_IRREGULAR)
EXHAUSTED = Gap("it uses the value of `yield from`")
_NOTHING = Statement(Action.MOVE, None, (), 0)


def operand(slot: Slot) -> Operand:
    if isinstance(slot, Gap):
        raise Unsupported(slot.reason)
    return slot


def without_nulls(slots: list[Slot]) -> list[Operand]:
    return [operand(slot) for slot in slots if slot is not NULL]


class StackMachine(ABC):
    def __init__(self, code: CodeType) -> None:
        self.code, self.line, self.block = code, code.co_firstlineno, Block()
        self.stack: list[Slot] = []
        self.count = 0  # of temporaries
        self.makers: dict[Slot | None, Statement] = {}
        self.arrivals: dict[Block, list[tuple[Block, list[Slot]]]] = defaultdict(list)
        self.entry_stacks: dict[Block, list[Slot]] = {}
        self.left_behind: dict[Block, dict[Slot, None]] = defaultdict(dict)  # by the ways in

    @abstractmethod
    def execute(self, name: str, argument: int) -> None:
        """Runs one instruction."""

    def run(self) -> Block:
        """Fills every block that can be reached, and gives the entry."""
        spans = bytecode.split(self.code)
        entry, handlers = next(iter(spans)), {block.handler for block in spans}
        self.arrivals[entry].append((entry, []))
        for block in graph.reverse_postorder(entry):
            self._fill(block, spans[block], is_handler=block in handlers)
        return entry

    def _fill(self, block: Block, span: list[bytecode.Instruction], is_handler: bool) -> None:
        self.entry_stacks[block] = self._merge(self.arrivals.pop(block), can_move=not is_handler)
        self.block, self.stack = block, list(self.entry_stacks[block])
        if span:
            self.line = span[0].line
        if is_handler:
            self.push(self.compute(Action.CATCH))
        self.let_go(*self.left_behind.pop(block, ()))
        if block.handler is not None and (handler := span[0].handler) is not None:
            self.arrive(block.handler, self.stack[: handler.depth] + [NULL] * handler.has_position)
            self.left_behind[block.handler] |= dict.fromkeys(self.stack[handler.depth :])
        for name, argument, self.line, _, _ in span:
            self.execute(name, argument)
        if len(self.block.successors) == 1:
            self.emit(Action.JUMP, None)
            self.arrive(self.block.successors[0], self.stack)

    def arrive(self, target: Block, stack: list[Slot]) -> None:
        """Notes that the present block leads to `target` with this stack."""
        if target not in self.entry_stacks:
            self.arrivals[target].append((self.block, stack))
            return
        for slot, expected in zip(stack, self.entry_stacks[target], strict=True):
            if expected not in (slot, _UNKNOWN):
                raise Unsupported(_IRREGULAR)

    def _merge(self, ways_in: list[tuple[Block, list[Slot]]], can_move: bool) -> list[Slot]:
        """The stack that these blocks agree on, once each has made the moves that it must."""
        if len(ways_in) == 1:
            return ways_in[0][1]
        merged: list[Slot] = []
        for slots in zip(*(stack for _, stack in ways_in), strict=True):
            if len(set(slots)) == 1:
                merged.append(slots[0])
            elif not can_move or any(isinstance(slot, Gap) for slot in slots):
                merged.append(EXHAUSTED if EXHAUSTED in slots else _UNKNOWN)
            else:
                merged.append(variable := self.temporary("$s"))
                for (source, _), value in zip(ways_in, map(operand, slots), strict=True):
                    move = Statement(Action.MOVE, variable, (value,), source.last.line)
                    source.statements.insert(-1, move)
        return merged

    def temporary(self, prefix: str = "$") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def maker(self, slot: Slot) -> Statement:
        """The statement that gave a temporary its value. For any other slot, an empty one."""
        return self.makers.get(slot, _NOTHING)

    def emit(
        self, action: Action, target: str | None, *operands: Operand, detail: object = ()
    ) -> None:
        self.makers[target] = statement = Statement(action, target, operands, self.line, detail)
        self.block.statements.append(statement)

    def compute(self, action: Action, *operands: Operand, detail: object = ()) -> str:
        """Emits a statement whose target is a new temporary, and gives that."""
        self.emit(action, target := self.temporary(), *operands, detail=detail)
        return target

    def result_of(self, function: object, *arguments: Operand) -> str:
        return self.compute(Action.CALL, Constant(function), *arguments)

    def perform(self, function: object, *arguments: Operand, into: str | None = None) -> None:
        self.emit(Action.CALL, into, Constant(function), *arguments)

    def apply(self, function: object, number: int, *more: Operand) -> None:
        """Replaces so many values with the result of a call, which takes them and then `more`."""
        self.push(self.result_of(function, *self.pop_values(number), *more))

    def take_back(self, value: Operand) -> tuple[Operand, ...]:
        """Removes the last statement, which made this value, and gives its operands."""
        last = self.block.statements.pop()
        assert last is self.makers.pop(value)
        self.count -= 1
        return last.operands

    def let_go(self, *slots: Slot) -> None:
        """Deletes the iterators among these, which closes a generator that is not finished."""
        for slot in slots:
            if isinstance(slot, str) and slot.startswith(graph.ITERATOR):
                self.block.statements.append(Statement(Action.DELETE, slot, (), self.line))

    def push(self, *slots: Slot, nulls: int = 0) -> None:
        self.stack += slots + (NULL,) * nulls

    def peek(self, depth: int = 1) -> Operand:
        return operand(self.stack[-depth])

    def pop(self, depth: int = 1) -> Operand:
        return operand(self.stack.pop(-depth))

    def pop_slots(self, number: int) -> list[Slot]:
        start = len(self.stack) - number
        slots, self.stack[start:] = self.stack[start:], []
        return slots

    def pop_values(self, number: int) -> list[Operand]:
        return list(map(operand, self.pop_slots(number)))

    def pop_constant(self, cls: type[_T]) -> _T:
        constant = self.pop()
        assert isinstance(constant, Constant) and isinstance(constant.value, cls)
        return constant.value
