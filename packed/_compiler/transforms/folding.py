"""The results of operations that can be told from their operands. Floats are left to LLVM."""

from __future__ import annotations

import operator
from collections.abc import Callable

from packed._compiler.ir.nodes import (
    Atom,
    Literal,
    ObjectAddress,
    Operation,
    Variable,
    identity,
    signed,
    width_of,
)

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_SHIFTS = ("shl", "ashr", "lshr")
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "offset": 0}
_IDENTITIES |= dict.fromkeys(_SHIFTS, 0)
_ABSORBING = {"mul": 0, "and": 0, "or": -1}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def integer_in(atom: Atom) -> int | None:
    """The value of an integer literal, read as signed, or 0 for null."""
    if not isinstance(atom, Literal) or atom.kind[0] == "f":
        return None
    return signed(int(atom.value), atom.kind) if atom.kind[0] == "i" else 0


def literal(kind: str, value: int) -> Literal:
    return Literal(kind, value & 1 if kind == "i1" else signed(value, kind))


def compare(predicate: str, left: int, right: int) -> bool:
    """By an `icmp` predicate, whose first letter for the sign is the caller's concern."""
    return bool(getattr(operator, predicate[-2:])(left, right))


def fold(operation: Operation, operands: tuple[Atom, ...]) -> Atom | None:
    """An atom with the value of the result, were these the operands."""
    opcode, kind = operation.opcode, operation.results[0].kind
    if opcode == "select":
        condition, yes, no = operands
        if isinstance(condition, Literal):
            return yes if condition.value else no
        return yes if identity(yes) == identity(no) else None
    if opcode == "icmp":
        return _fold_comparison(str(operation.detail), *operands)
    if opcode in ("sext", "zext", "trunc") and (value := integer_in(operands[0])) is not None:
        return literal(kind, _unsigned(value, operands[0]) if opcode == "zext" else value)
    if opcode.endswith("_overflows"):
        left, right = map(integer_in, operands)
        if left is not None and right is not None:
            exact = _ARITHMETIC[opcode[:3]](left, right)
            return literal("i1", exact != signed(exact, operands[0].kind))
    return _fold_arithmetic(opcode, kind, *operands) if opcode in _IDENTITIES else None


def _unsigned(value: int, atom: Atom) -> int:
    return value % (1 << width_of(atom.kind))


def _fold_arithmetic(opcode: str, kind: str, first: Atom, second: Atom) -> Atom | None:
    if opcode in _COMMUTATIVE and isinstance(first, Literal):
        first, second = second, first
    left, right = integer_in(first), integer_in(second)
    if right is None:
        return first if first is second and opcode in ("and", "or") else None
    if right == _IDENTITIES[opcode] and first.kind == kind:
        return first
    if right == _ABSORBING.get(opcode):
        return second
    if left is not None and opcode in _ARITHMETIC:
        return literal(kind, _ARITHMETIC[opcode](left, right))
    if left is not None and opcode in _SHIFTS and 0 <= right < width_of(kind):
        left = _unsigned(left, first) if opcode == "lshr" else left
        return literal(kind, left << right if opcode == "shl" else left >> right)
    return None


def _fold_comparison(predicate: str, first: Atom, second: Atom) -> Atom | None:
    if first is second:
        return literal("i1", compare(predicate, 0, 0))
    left, right = _constant(first), _constant(second)
    if left is None or right is None:
        return None
    if first.kind[0] != "i":  # the order of addresses differs from run to run
        return literal("i1", compare(predicate, left, right)) if predicate in ("eq", "ne") else None
    if predicate[0] == "u":
        left, right = _unsigned(left, first), _unsigned(right, first)
    return literal("i1", compare(predicate, left, right))


def _constant(atom: Atom) -> int | None:
    if isinstance(atom, Variable):
        return None
    return atom.address if isinstance(atom, ObjectAddress) else integer_in(atom)
