"""The results of operations that can be told from their operands. Floats are left to LLVM."""

from __future__ import annotations

import operator
from collections.abc import Callable

from packed._compiler import ir

# What each does to unbounded integers.
EXACT: dict[str, Callable[[int, int], int]] = {"smin": min, "smax": max}
EXACT |= {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
EXACT |= {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
EXACT |= {"shl": operator.lshift, "ashr": operator.rshift, "lshr": operator.rshift}
_SHIFTS = ("shl", "ashr", "lshr")
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "offset": 0}
_IDENTITIES |= dict.fromkeys(_SHIFTS, 0)
_ABSORBING = {"mul": 0, "and": 0, "or": -1}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def literal(kind: str, value: int) -> ir.Literal:
    return ir.Literal(kind, value & 1 if kind == "i1" else ir.signed(value, kind))


def compare(predicate: str, left: int, right: int) -> bool:
    """By an `icmp` predicate, whose first letter for the sign is the caller's concern."""
    return bool(getattr(operator, predicate[-2:])(left, right))


def fold(operation: ir.Operation, operands: tuple[ir.Atom, ...]) -> ir.Atom | None:
    """An atom with the value of the result, were these the operands."""
    opcode, kind = operation.opcode, operation.results[0].kind
    if opcode == "icmp":
        return _fold_comparison(str(operation.detail), operands[0], operands[1])
    if opcode in _IDENTITIES:
        return _fold_arithmetic(opcode, kind, operands[0], operands[1])
    if opcode == "select":
        condition, yes, no = operands
        if isinstance(condition, ir.Literal):
            return yes if condition.value else no
        return yes if ir.identity(yes) == ir.identity(no) else None
    if opcode in ("sext", "zext", "trunc") and (value := ir.integer_in(operands[0])) is not None:
        return literal(kind, _unsigned(value, operands[0]) if opcode == "zext" else value)
    if opcode.endswith("_overflows"):
        left, right = map(ir.integer_in, operands)
        if left is not None and right is not None:
            exact = EXACT[opcode[:3]](left, right)
            return literal("i1", exact != ir.signed(exact, operands[0].kind))
    return None


def _unsigned(value: int, atom: ir.Atom) -> int:
    return value % (1 << ir.width_of(atom.kind))


def _fold_arithmetic(opcode: str, kind: str, first: ir.Atom, second: ir.Atom) -> ir.Atom | None:
    if opcode in _COMMUTATIVE and isinstance(first, ir.Literal):
        first, second = second, first
    if (right := ir.integer_in(second)) is None:
        return first if first is second and opcode in ("and", "or") else None
    if right == _IDENTITIES[opcode] and first.kind == kind:
        return first
    if right == _ABSORBING.get(opcode):
        return second
    if opcode not in EXACT or (left := ir.integer_in(first)) is None:
        return None
    if opcode in _SHIFTS and not 0 <= right < ir.width_of(kind):
        return None
    return literal(kind, EXACT[opcode](_unsigned(left, first) if opcode == "lshr" else left, right))


def _fold_comparison(predicate: str, first: ir.Atom, second: ir.Atom) -> ir.Atom | None:
    if first is second:
        return literal("i1", compare(predicate, 0, 0))
    if (left := _constant(first)) is None or (right := _constant(second)) is None:
        return None
    if first.kind[0] != "i" and predicate not in ("eq", "ne"):
        return None  # the order of addresses differs from run to run
    if predicate[0] == "u":
        left, right = _unsigned(left, first), _unsigned(right, first)
    return literal("i1", compare(predicate, left, right))


def _constant(atom: ir.Atom) -> int | None:
    if isinstance(atom, ir.Variable):
        return None
    return atom.address if isinstance(atom, ir.ObjectAddress) else ir.integer_in(atom)
