"""The intervals that integers lie within, read as signed numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.transforms.folding import EXACT, compare

_DEEPEST = 16  # definitions that are followed


class Interval(NamedTuple):
    low: int
    high: int

    @staticmethod
    def of(kind: ir.Kind) -> Interval:
        half = 1 << ir.width_of(kind) - 1
        return Interval(-half, half - 1)

    def lies_within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def hull(self, *others: Interval) -> Interval:
        return Interval(min(e.low for e in (self, *others)), max(e.high for e in (self, *others)))

    def overlap(self, other: Interval) -> Interval:
        """The part that lies in the other, or all of the other if none does."""
        common = Interval(max(self.low, other.low), min(self.high, other.high))
        return common if common.low <= common.high else other

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


# Functions whose extremes are at the ends of their operands' intervals.
_MONOTONE = ("add", "sub", "mul", "shl", "ashr", "lshr", "smin", "smax")


def exact_result(name: str, first: Interval, second: Interval) -> Interval:
    """That of the operation on unbounded integers."""
    ends = [EXACT[name](a, b) for a in first for b in second]
    return Interval(min(ends), max(ends))


def result_of(operation: ir.Operation, operand: Callable[[ir.Atom], Interval]) -> Interval:
    """The interval of an integer result, given a way to find those of the operands."""
    whole = Interval.of(operation.result.kind)
    found = _unwrapped(operation, [operand(it) for it in operation.operands if it.kind[0] == "i"])
    return found if found is not None and found.lies_within(whole) else whole


def _unwrapped(operation: ir.Operation, operands: list[Interval]) -> Interval | None:
    is_unsigned = all(each.low >= 0 for each in operands)
    match operation.name, operands:
        case "load", _ if isinstance(operation.detail, ir.Access) and operation.detail.bounds:
            return Interval(*operation.detail.bounds)
        case "sext" | "trunc", [value]:
            return value
        case "zext", [value]:
            unsigned = Interval(0, 2 ** ir.width_of(operation.operands[0].kind) - 1)
            return value if is_unsigned else unsigned
        case "select", [_, yes, no]:
            return yes.hull(no)
        case "shl" | "ashr" | "lshr" as name, [value, count]:
            count = count.overlap(Interval(0, ir.width_of(operation.result.kind) - 1))
            if name != "lshr" or value.low >= 0:
                return exact_result(name, value, count)
        case name, [first, second] if name in _MONOTONE:
            return exact_result(name, first, second)
        case "and", _ if masks := [each.high for each in operands if each.low >= 0]:
            return Interval(0, min(masks))
        case "and" | "or" | "xor", [first, second]:
            size = 1 << max(first.magnitude, second.magnitude).bit_length()
            return Interval(0 if is_unsigned else -size, size - 1)
        case "sdiv" | "udiv" as name, [value, by] if by.low > 0 and (name == "sdiv" or is_unsigned):
            return Interval(min(value.low // by.low, 0), max(value.high // by.low, 0))
        case "srem" | "urem" as name, [value, by] if by.low > 0:
            return Interval(0 if name == "urem" or is_unsigned else 1 - by.high, by.high - 1)
    return None


def decided(predicate: str, first: Interval, second: Interval) -> bool | None:
    """The answer of an `icmp`, if it is the same throughout the intervals."""
    if predicate in ("eq", "ne"):
        is_apart = first.high < second.low or second.high < first.low
        return predicate == "ne" if is_apart else None
    if predicate[0] == "u" and min(first.low, second.low) < 0:
        return None
    answers = {compare(predicate, a, b) for a in first for b in second}
    return answers.pop() if len(answers) == 1 else None


class Ranges:
    """Finds intervals from definitions alone, so they hold wherever the variable can be used."""

    def __init__(self, definitions: Mapping[ir.Atom, ir.Operation]) -> None:
        self.definitions = definitions
        self.found: dict[ir.Atom, Interval] = {}

    def of(self, atom: ir.Atom, depth: int = 0) -> Interval:
        if (value := ir.integer_in(atom)) is not None:
            return Interval(value, value)
        if atom not in self.found:
            operation = self.definitions.get(atom)
            if operation is None or len(operation.results) > 1 or depth == _DEEPEST:
                return Interval.of(atom.kind)
            self.found[atom] = result_of(operation, lambda each: self.of(each, depth + 1))
        return self.found[atom]
