"""Reads a function's bytecode into a graph, by running it on a stack of operands.

Blocks are read in reverse postorder, so every way into one is known by then, but for the back edges
of loops, and a loop leaves the stack as it found it. A slot that differs between the ways in gets a
new variable, such as `$s7`, which each of them assigns. Any other `$7` is assigned once.
"""

from __future__ import annotations

import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import CodeType

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.basic_blocks import split, tidy
from packed._compiler.frontend.flow import reverse_postorder
from packed._compiler.frontend.graph import (
    ITERATOR,
    Action,
    Block,
    Constant,
    Graph,
    Operand,
    Statement,
    Unsupported,
)
from packed._compiler.frontend.idioms import fuse_idioms
from packed._compiler.frontend.versions import ENDS, JUMPS, Instruction, decode

# Flags of a code object, which `inspect` is too slow to import for.
_OPTIMIZED, _VARARGS, _VARKEYWORDS, _ASYNCHRONOUS = 0x1, 0x4, 0x8, 0x380

MOST_BYTECODE = 1_000_000

_FRAME_GETTERS = frozenset({"_getframe", "currentframe"})
_FRAME_READERS = frozenset({"locals", "eval", "exec", "breakpoint"}) | _FRAME_GETTERS
_READ_FRAME_IF_BARE = frozenset({"super", "globals", "vars", "dir"})  # called with no argument
_GIVE_BOOL = frozenset(
    {
        *(operator.is_, operator.is_not, operator.not_, operator.truth, operator.contains),
        *(intrinsics.exception_matches, intrinsics.match_mapping, intrinsics.match_sequence),
    }
)
_NONE = Constant(None)


class TooLarge(Unsupported):
    """Compiling the function would take too long."""


@dataclass(frozen=True, slots=True, eq=False)
class _Gap:
    """A slot of the stack that holds no operand."""

    reason: str  # why a function that reads it has no graph


_Slot = Operand | _Gap
_IRREGULAR = "its bytecode uses the stack in an unknown way"
_NULL = _Gap(_IRREGULAR)
_UNKNOWN = _Gap(_IRREGULAR)
_EXHAUSTED = _Gap("it uses the value of `yield from`")

# By identity, since equal code objects may differ. A graph itself would keep its code alive.
_cache: dict[int, tuple[weakref.ref[CodeType], list[Block]]] = {}


def read(code: CodeType) -> Graph:
    """The graph of a function. Its blocks are shared between callers, and must not be changed."""
    key = id(code)
    if key not in _cache:
        forget = _cache.pop
        blocks = _Reader(code).read()
        _cache[key] = weakref.ref(code, lambda _: forget(key, None)), blocks
    starred = bool(code.co_flags & _VARARGS) + bool(code.co_flags & _VARKEYWORDS)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
    return Graph(code, parameters, _cache[key][1])


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.numbers = count(1)
        self.block = Block()
        self.line = code.co_firstlineno
        self.stack: list[_Slot] = []
        self.arrivals: dict[Block, list[tuple[Block, list[_Slot]]]] = {}
        self.entry_stacks: dict[Block, list[_Slot]] = {}
        self.left_behind: dict[Block, dict[_Slot, None]] = defaultdict(dict)  # by the ways in
        # What is known of some temporaries.
        self.bools: set[Operand] = set()
        self.iterators: set[Operand] = set()
        self.comprehensions: set[Operand] = set()
        self.outer_errors: set[Operand] = set()  # what push_handled gave
        self.global_names: dict[Operand, str] = {}

    def read(self) -> list[Block]:
        if self.code.co_flags & _ASYNCHRONOUS:
            raise Unsupported("it is a coroutine")
        if not self.code.co_flags & _OPTIMIZED:
            raise Unsupported("it is the body of a class or a module")
        if (size := len(self.code.co_code)) > MOST_BYTECODE:
            raise TooLarge(
                f"it has {size:,} bytes of bytecode, and the most that is compiled is "
                f"{MOST_BYTECODE:,}"
            )
        spans = split(decode(self.code))
        entry = next(iter(spans))
        handlers = {block.handler for block in spans}
        self.arrivals[entry] = [(entry, [])]
        for block in reverse_postorder(entry):
            self.read_block(block, spans[block], is_handler=block in handlers)
        blocks = tidy(entry)
        fuse_idioms(blocks)
        return blocks

    def read_block(self, block: Block, instructions: list[Instruction], is_handler: bool) -> None:
        ways_in = self.arrivals.pop(block)
        self.entry_stacks[block] = self.merge(ways_in, can_move=not is_handler)
        self.block, self.stack = block, list(self.entry_stacks[block])
        if instructions:
            self.line = instructions[0].line
        if is_handler:
            self.stack.append(self.compute(Action.CATCH))
        self.let_go(*self.left_behind.pop(block, ()))
        if block.handler is not None and (handler := instructions[0].handler) is not None:
            kept = self.stack[: handler.depth]
            self.arrive(block.handler, kept + [_NULL] * handler.has_position)
            self.left_behind[block.handler] |= dict.fromkeys(self.stack[handler.depth :])
        for instruction in instructions:
            self.line = instruction.line
            getattr(self, instruction.name)(*instruction.arguments)
        if not instructions or instructions[-1].name not in JUMPS | ENDS:
            self.jump()

    def arrive(self, target: Block, stack: list[_Slot]) -> None:
        """Notes that the present block leads to `target` with this stack."""
        if target not in self.entry_stacks:
            self.arrivals.setdefault(target, []).append((self.block, stack))
        elif any(
            slot is not expected and expected is not _UNKNOWN
            for slot, expected in zip(stack, self.entry_stacks[target], strict=True)
        ):
            raise Unsupported(_IRREGULAR)

    def merge(self, ways_in: list[tuple[Block, list[_Slot]]], can_move: bool) -> list[_Slot]:
        """The stack that these blocks agree on, once each has made the moves that it must."""
        if len(ways_in) == 1:
            return ways_in[0][1]
        merged: list[_Slot] = []
        for slots in zip(*(stack for _, stack in ways_in), strict=True):
            if len(set(slots)) == 1:
                merged.append(slots[0])
            elif not can_move or any(isinstance(slot, _Gap) for slot in slots):
                merged.append(_EXHAUSTED if _EXHAUSTED in slots else _UNKNOWN)
            else:
                variable = self.new_variable()
                for (source, _), value in zip(ways_in, _operands(slots), strict=True):
                    line = source.statements[-1].line
                    source.statements.insert(-1, Statement(Action.MOVE, variable, (value,), line))
                merged.append(variable)
        return merged

    def new_variable(self) -> str:
        return f"$s{next(self.numbers)}"

    def emit(
        self, action: Action, target: str | None, *operands: Operand, detail: object = None
    ) -> None:
        self.block.statements.append(Statement(action, target, operands, self.line, detail))

    def compute(self, action: Action, *operands: Operand, detail: object = None) -> str:
        """Emits a statement whose target is a new temporary, and gives that."""
        target = f"${next(self.numbers)}"
        self.block.statements.append(Statement(action, target, operands, self.line, detail))
        return target

    def result_of(self, function: object, *arguments: Operand) -> str:
        result = self.compute(Action.CALL, Constant(function), *arguments, detail=())
        if function in _GIVE_BOOL:
            self.bools.add(result)
        return result

    def let_go(self, *slots: _Slot) -> None:
        """Deletes the iterators among these, which closes a generator that is not finished."""
        for slot in slots:
            if isinstance(slot, str) and slot.startswith(ITERATOR):
                self.emit(Action.DELETE, slot)

    def insert_block(self) -> Block:
        """A new block that takes over the successors of the present one."""
        return Block(successors=self.block.successors, handler=self.block.handler)

    def pop_slots(self, number: int) -> list[_Slot]:
        start = len(self.stack) - number
        slots = self.stack[start:]
        del self.stack[start:]
        return slots

    def pop_values(self, number: int) -> list[Operand]:
        return _operands(self.pop_slots(number))

    def pop_value(self) -> Operand:
        return _operand(self.stack.pop())

    # The methods from here on are the instructions of versions.py.

    def refuse(self, reason: str) -> None:
        raise Unsupported(reason)

    def constant(self, value: object) -> None:
        self.stack.append(Constant(value))

    def null(self) -> None:
        self.stack.append(_NULL)

    def pop(self) -> None:
        self.let_go(self.stack.pop())

    def copy(self, depth: int) -> None:
        self.stack.append(self.stack[-depth])

    def swap(self, depth: int) -> None:
        self.stack[-1], self.stack[-depth] = self.stack[-depth], self.stack[-1]

    def bring(self, depth: int) -> None:
        self.stack.append(self.stack.pop(-depth))

    def load(self, name: str) -> None:
        value = self.compute(Action.LOAD, name)
        if name == ".0":
            self.iterators.add(value)
        self.stack.append(value)

    def store(self, name: str) -> None:
        value = self.pop_value()
        _refuse_among(_READ_FRAME_IF_BARE, self.global_names.get(value, ""))
        self.emit(Action.MOVE, name, value)

    def delete(self, name: str) -> None:
        self.compute(Action.LOAD, name)  # raises if there is nothing to delete
        self.emit(Action.DELETE, name)

    def take(self, name: str) -> None:
        """Sets aside a variable, which may have no value, while a comprehension uses its name."""
        self.stack.append(self.compute(Action.MOVE, name))
        self.emit(Action.DELETE, name)

    def make_cell(self, name: str) -> None:
        self.emit(Action.MAKE_CELL, name, name)

    def load_cell(self, name: str) -> None:
        self.stack.append(self.compute(Action.LOAD_CELL, name))

    def store_cell(self, name: str) -> None:
        self.emit(Action.STORE_CELL, name, name, self.pop_value())

    def delete_cell(self, name: str) -> None:
        self.emit(Action.DELETE_CELL, name, name)

    def load_global(self, name: str) -> None:
        _refuse_among(_FRAME_READERS, name)
        value = self.compute(Action.LOAD_GLOBAL, detail=name)
        self.global_names[value] = name
        self.stack.append(value)

    def store_global(self, name: str) -> None:
        self.emit(Action.STORE_GLOBAL, None, self.pop_value(), detail=name)

    def delete_global(self, name: str) -> None:
        self.emit(Action.DELETE_GLOBAL, None, detail=name)

    def attribute(self, name: str) -> None:
        owner = self.pop_value()
        _refuse_among(_FRAME_GETTERS, name)
        if self.global_names.get(owner) == "builtins":
            _refuse_among(_FRAME_READERS | _READ_FRAME_IF_BARE, name)
        self.stack.append(self.result_of(getattr, owner, Constant(name)))

    def import_name(self, name: str) -> None:
        level, names = self.pop_values(2)
        namespace = self.compute(Action.GLOBALS)
        module = self.result_of(intrinsics.import_name, Constant(name), namespace, names, level)
        self.stack.append(module)

    def import_from(self, name: str) -> None:
        _refuse_among(_FRAME_GETTERS, name)
        module = _operand(self.stack[-1])
        self.stack.append(self.result_of(intrinsics.import_from, module, Constant(name)))

    def apply(self, function: object, number: int) -> None:
        self.stack.append(self.result_of(function, *self.pop_values(number)))

    def perform(self, function: object, number: int) -> None:
        """Like `apply`, for a function that gives nothing."""
        self.emit(Action.CALL, None, Constant(function), *self.pop_values(number), detail=())

    def add(self, function: object, number: int, depth: int) -> None:
        """Adds values to the container that lies `depth` below them."""
        self.stack.insert(-number, self.stack[-number - depth])
        self.perform(function, number + 1)

    def truth(self) -> None:
        if self.stack[-1] not in self.bools:
            self.apply(operator.truth, 1)

    def iterate(self) -> None:
        self.stack.append(self.iterator_of(self.pop_value()))

    def iterator_of(self, value: Operand) -> Operand:
        if value in self.iterators:
            return value
        iterator = f"{ITERATOR}{next(self.numbers)}"
        self.emit(Action.CALL, iterator, Constant(intrinsics.iterate), value, detail=())
        self.iterators.add(iterator)
        return iterator

    def build_dict(self, keys: tuple[object, ...]) -> None:
        pairs = zip(map(Constant, keys), self.pop_values(len(keys)), strict=True)
        items = [item for pair in pairs for item in pair]
        self.stack.append(self.result_of(intrinsics.build_dict, *items))

    def unpack(self, function: object, number: int, counts: tuple[int, ...]) -> None:
        items = self.result_of(function, self.pop_value(), *map(Constant, counts))
        values = [self.result_of(operator.getitem, items, Constant(i)) for i in range(number)]
        self.stack += reversed(values)

    def make_function(self, code: CodeType, cells: list[str], flags: int) -> None:
        annotations, keywords, defaults = (
            self.pop_value() if flags & flag else _NONE for flag in (4, 2, 1)
        )
        operands = (defaults, keywords, annotations, *cells)
        function = self.compute(Action.MAKE_FUNCTION, *operands, detail=code)
        if code.co_varnames[:1] == (".0",):
            self.comprehensions.add(function)
        self.stack.append(function)

    def call(self, number: int, keywords: tuple[str, ...]) -> None:
        function, *arguments = _without_nulls(self.pop_slots(number + 2))
        if function in self.comprehensions:
            arguments = [self.iterator_of(arguments[0])]
        name = "" if arguments else self.global_names.get(function, "")
        if name == "super":
            result = self.call_builtin(function, super, self.implicit_super)
        elif name == "globals":
            result = self.call_builtin(function, globals, lambda: self.compute(Action.GLOBALS))
        else:
            _refuse_among(_READ_FRAME_IF_BARE, name)
            result = self.compute(Action.CALL, function, *arguments, detail=keywords)
            self.let_go(*arguments)
        self.stack.append(result)

    def call_builtin(self, function: Operand, builtin: object, inline: Callable[[], str]) -> str:
        """Calls a global with no arguments, or does `inline` if it is the builtin of its name."""
        self.emit(Action.BRANCH, None, self.result_of(operator.is_, function, Constant(builtin)))
        after = self.insert_block()
        ways = [Block(successors=[after], handler=after.handler) for _ in range(2)]
        self.block.successors = ways
        result = self.new_variable()
        makers: list[Callable[[], str]]
        makers = [inline, partial(self.compute, Action.CALL, function, detail=())]
        for way, make in zip(ways, makers, strict=True):
            self.block = way
            self.emit(Action.MOVE, result, make())
            self.emit(Action.JUMP, None)
        self.block = after
        return result

    def implicit_super(self) -> str:
        code = self.code
        if not code.co_argcount or "__class__" not in code.co_freevars:
            raise Unsupported("it calls super() outside a method")
        first = code.co_varnames[0]
        cls = self.compute(Action.LOAD_CELL, "__class__")
        instance = self.compute(
            Action.LOAD_CELL if first in code.co_cellvars else Action.LOAD, first
        )
        return self.result_of(intrinsics.super_of, cls, instance)

    def merge_keywords(self) -> None:
        source = self.pop_value()
        function, _, target = _without_nulls(self.stack[-4:])
        self.stack += (target, source, function)
        self.perform(intrinsics.merge_keywords, 3)

    def call_with(self) -> None:
        function, args, kwargs = (*_without_nulls(self.pop_slots(4)), _NONE)[:3]
        self.stack.append(self.result_of(intrinsics.call_with, function, args, kwargs))

    def push_handled(self) -> None:
        error, outer = self.pop_value(), self.new_variable()
        self.emit(Action.CALL, outer, Constant(intrinsics.push_handled), error, detail=())
        self.outer_errors.add(outer)
        self.stack += (outer, error)

    def exit_with(self, depth: int) -> None:
        """Calls the `__exit__` that lies at `depth` with the exception on top."""
        method, error = _operand(self.stack[-depth]), _operand(self.stack[-1])
        cls = self.result_of(type, error)
        traceback = self.result_of(getattr, error, Constant("__traceback__"))
        self.stack.append(self.compute(Action.CALL, method, cls, error, traceback, detail=()))

    def yield_(self) -> None:
        """Yields. An exception that is being handled is hidden from the consumer meanwhile."""
        value = self.pop_value()
        outer = next((s for s in self.stack if isinstance(s, str) and s in self.outer_errors), None)
        if outer is not None:
            error = self.result_of(intrinsics.current_exception)
            self.emit(Action.CALL, None, Constant(intrinsics.pop_handled), outer, detail=())
        self.emit(Action.YIELD, None, value)
        resumed = self.insert_block()
        self.block.successors = [resumed]
        self.block = resumed
        if outer is not None:
            self.emit(Action.CALL, outer, Constant(intrinsics.push_handled), error, detail=())
        self.stack.append(_NONE)

    def jump(self, _place: int = 0) -> None:
        self.emit(Action.JUMP, None)
        self.arrive(self.block.successors[0], self.stack)

    def branch(self, _place: int, jumps_if: bool) -> None:
        self.truth()
        self.emit(Action.BRANCH, None, self.pop_value())
        for successor in self.block.successors:
            self.arrive(successor, self.stack)
        if jumps_if:
            self.block.successors.reverse()

    def next(self, _place: int, slots: int, left: int) -> None:
        """The iterator takes `slots` of the stack, and leaves `left` once it is exhausted."""
        item = self.compute(Action.NEXT, _operand(self.stack[-slots]))
        body, after = self.block.successors
        self.arrive(body, [*self.stack, item])
        self.arrive(after, self.stack[:-slots] + [_EXHAUSTED] * left)
        self.left_behind[after][self.stack[-slots]] = None

    def return_(self) -> None:
        self.emit(Action.RETURN, None, self.pop_value())

    def raise_(self) -> None:
        self.emit(Action.RAISE, None, self.pop_value())

    def reraise(self) -> None:
        self.emit(Action.RERAISE, None, self.pop_value())


def _operand(slot: _Slot) -> Operand:
    if isinstance(slot, _Gap):
        raise Unsupported(slot.reason)
    return slot


def _operands(slots: Sequence[_Slot]) -> list[Operand]:
    return [_operand(slot) for slot in slots]


def _without_nulls(slots: Sequence[_Slot]) -> list[Operand]:
    return [_operand(slot) for slot in slots if slot is not _NULL]


def _refuse_among(names: frozenset[str], name: str) -> None:
    if name in names:
        raise Unsupported(f"it looks at its own frame, with {name}()")
