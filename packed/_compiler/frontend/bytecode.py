"""Decodes the bytecode of CPython 3.11 to 3.15, and cuts it into blocks."""

from __future__ import annotations

import opcode
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from packed._compiler.frontend.graph import Block

VERSION = sys.version_info[:2]
COMMON_CONSTANTS = vars(opcode).get("_common_constants", ())

_IGNORED = frozenset({"NOP", "NOT_TAKEN", "RESUME", "PRECALL", "COPY_FREE_VARS", "END_SEND"})
_NEVER_FALL_THROUGH = frozenset({"JUMP", "RETURN_VALUE", "RAISE_VARARGS", "RERAISE"})
# Each of these is two instructions, with four bits of the argument for each.
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_STOP_ITERATION_INTRINSIC = 3


class Handler(NamedTuple):
    start: int
    depth: int  # how much of the stack it keeps
    has_position: bool  # whether there is a slot between that and the exception


class Instruction(NamedTuple):
    name: str
    argument: int
    line: int
    handler: Handler | None
    target: int | None  # the position that it may jump to


def opcodes(code: CodeType) -> Iterator[tuple[int, str, int, int]]:
    """Each opcode's position, name and argument, and the next position, in units of two bytes."""
    data = code.co_code
    positions = [position for position, number in enumerate(data[::2]) if number]  # 0 is a cache
    argument = start = 0
    for position, end in pairwise([*positions, len(data) // 2]):
        name = opcode.opname[data[2 * position]]
        argument = argument << 8 | data[2 * position + 1]
        if name != "EXTENDED_ARG":
            yield start, name, argument, end
            argument, start = 0, end


def variables(code: CodeType) -> list[str]:
    """Their names, by the numbers that instructions use."""
    # The variable of an inlined comprehension may share its name with a free variable.
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    own = [f"${name}" if name in code.co_freevars else name for name in (*code.co_varnames, *cells)]
    return [*own, *code.co_freevars]


def deletes(code: CodeType, variable: str) -> bool:
    """Whether it, or a function within it, has a `del` for a variable of this name."""
    deleted = (at for _, name, at, _ in opcodes(code) if name in ("DELETE_FAST", "DELETE_DEREF"))
    inner = (deletes(each, variable) for each in code.co_consts if isinstance(each, CodeType))
    return any(variables(code)[at] == variable for at in deleted) or any(inner)


def split(code: CodeType) -> dict[Block, list[Instruction]]:
    """Blocks that are linked but still empty, the entry first, and the instructions of each."""
    instructions, places = _decode(code)
    starts = {0, len(instructions)}
    for place, (name, _, _, handler, target) in enumerate(instructions):
        if target is not None:
            starts |= {places[target], place + 1}
        if name in _NEVER_FALL_THROUGH:
            starts.add(place + 1)
        if handler != instructions[place - 1].handler:
            starts |= {place, places[handler.start]} if handler else {place}
    blocks = {start: Block() for start in starts}
    spans: dict[Block, list[Instruction]] = {Block(successors=[blocks[0]]): []}
    for start, end in pairwise(sorted(starts)):
        block, last = blocks[start], instructions[end - 1]
        spans[block] = instructions[start:end]
        if last.name not in _NEVER_FALL_THROUGH:
            block.successors.append(blocks[end])
        if last.target is not None:
            block.successors.append(blocks[places[last.target]])
        if last.handler is not None:
            block.handler = blocks[places[last.handler.start]]
    return spans


def _decode(code: CodeType) -> tuple[list[Instruction], dict[int, int]]:
    """The instructions that matter, and the place among them of each position."""
    lines, handlers = _lines(code), _handlers(code)
    done: list[Instruction] = []
    places = {}
    for start, name, argument, end in opcodes(code):
        parts, target = [(name, argument)], None
        if "JUMP" in name or name in ("FOR_ITER", "SEND"):
            target = end - argument if "BACKWARD" in name else end + argument
        if name in _IGNORED:
            is_delegating = name == "RESUME" and argument & 3 == 2  # `yield from` sends nothing on
            parts = [("POP_TOP", 0)] * is_delegating
        elif name in _PAIRS:
            parts = list(zip(_PAIRS[name], divmod(argument, 16), strict=True))
        elif name == "RETURN_CONST":
            parts = [("LOAD_CONST", argument), ("RETURN_VALUE", 0)]
        elif name == "COMPARE_OP" and VERSION >= (3, 13) and argument & 16:
            parts.append(("TO_BOOL", 0))
        elif name == "SEND" or (name == "UNARY_NOT" and done[-1].name == "TO_BOOL"):
            del done[-1]  # the None that would be sent, or a test that `not` makes anyway
        elif "JUMP" in name and "_IF_" not in name:
            parts = [("JUMP", 0)]
        elif name == "POP_JUMP_IF_FALSE" and _is_testing_for_builtin(done[-3:]):
            parts, done[-3:] = [("JUMP", 0)], []
        places[start] = len(done)
        # This one cannot fail, and makes the value that its handler needs.
        handler = None if name == "PUSH_EXC_INFO" else handlers[start]
        for part in parts:
            done.append(Instruction(*part, lines[start], handler, target))
    return done, places


def _is_testing_for_builtin(test: list[Instruction]) -> bool:
    """Whether a copy of `any(... for ...)` or the like follows, as a loop. It is skipped."""
    is_alike = [each.name for each in test] == ["COPY", "LOAD_COMMON_CONSTANT", "IS_OP"]
    return is_alike and callable(COMMON_CONSTANTS[test[1].argument]) and not test[2].argument


def _handlers(code: CodeType) -> list[Handler | None]:
    """The handler at each position, leaving out those that only serve a generator's protocol."""
    numbers, number = [], 0
    for byte in code.co_exceptiontable:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    data = code.co_code
    found: list[Handler | None] = [None] * (len(data) // 2)
    for index in range(0, len(numbers), 4):
        start, size, target, depth = numbers[index : index + 4]
        name, argument = opcode.opname[data[2 * target]], data[2 * target + 1]
        if name == "CLEANUP_THROW":
            found[start : start + size] = [found[start - 1]] * size
        elif (name, argument) != ("CALL_INTRINSIC_1", _STOP_ITERATION_INTRINSIC):
            found[start : start + size] = [Handler(target, depth >> 1, bool(depth & 1))] * size
    return found


def _lines(code: CodeType) -> list[int]:
    """The line at each position. Code that has none takes the line before it."""
    lines: list[int] = []
    last = code.co_firstlineno
    for start, end, line in code.co_lines():
        last = line or last
        lines += [last] * ((end - start) // 2)
    return lines
