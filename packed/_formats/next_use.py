"""Reads from a frame's bytecode whether the subscript that it is evaluating is only compared."""

from __future__ import annotations

import dis
import enum
import functools
import sys
from collections.abc import Iterator

from packed._core import runtime

_is_in_compiled_call = runtime["is_in_compiled_call"]
_SUBSCRIPT = ("BINARY_OP", 26) if sys.version_info >= (3, 14) else ("BINARY_SUBSCR", None)
# These take nothing from the stack, and run none of the program's code.
_LOADS = frozenset(
    {"PUSH_NULL", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"}
    | {"LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"}
    | {"LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"}
)
# These leave a result in the place of the lowest operand that they take.
_COMPUTATIONS = frozenset(
    {"LOAD_ATTR", "LOAD_METHOD", "BINARY_SUBSCR", "BINARY_OP", "UNARY_NEGATIVE"}
    | {"KW_NAMES", "PRECALL", "CALL", "CALL_KW"}
)


class Use(enum.Enum):
    ANY = enum.auto()
    COMPARED_AT_ONCE = enum.auto()  # with a constant or a variable
    COMPARED_LATER = enum.auto()  # with a value whose computation may run any code


def use_by_caller(depth: int) -> Use:
    """`ANY`, unless the frame so far above the caller's is at the left side of one comparison."""
    if _is_in_compiled_call():  # the frame's subscript may be that of a compiled `__getitem__`
        return Use.ANY
    try:
        frame = sys._getframe(depth + 1)
    except ValueError:
        return Use.ANY
    return _use_at(frame.f_code.co_code, frame.f_lasti)


@functools.lru_cache(1024)
def _use_at(code: bytes, offset: int) -> Use:
    if dis.opname[code[offset]] != _SUBSCRIPT[0] or _SUBSCRIPT[1] not in (None, code[offset + 1]):
        return Use.ANY
    use, above = Use.COMPARED_AT_ONCE, 0  # how many values lie on the subscript's
    for opcode, argument in _instructions(code, offset + 2):
        name = dis.opname[opcode]
        if name == "COMPARE_OP" and above == 1:
            return use
        if name in _COMPUTATIONS and above:
            use = Use.COMPARED_LATER
        elif name not in _LOADS:
            break
        above += dis.stack_effect(opcode, argument if opcode >= dis.HAVE_ARGUMENT else None)
        if above < 1:
            break
    return Use.ANY


def _instructions(code: bytes, start: int) -> Iterator[tuple[int, int]]:
    high = 0
    for offset in range(start, len(code), 2):
        opcode, argument = code[offset], high << 8 | code[offset + 1]
        high = argument if opcode == dis.EXTENDED_ARG else 0
        if dis.opname[opcode] not in ("CACHE", "EXTENDED_ARG", "NOP"):
            yield opcode, argument
