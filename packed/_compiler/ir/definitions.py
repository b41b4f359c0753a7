"""Takes values apart by their definitions: conditions, addresses, and the steps of counters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from packed._compiler.ir.kinds import signed
from packed._compiler.ir.nodes import Atom, Literal, Operation, integer_in

Definition = Callable[[Atom], Operation | None]


class Condition(NamedTuple):
    """That an i1 has a truth. It may be made of others with `and`, `or` and `xor`."""

    atom: Atom
    truth: bool

    def parts(self, definition: Definition) -> tuple[list[Condition], bool]:
        """The conditions that it is made of, if any, and whether it needs them all or only one."""
        match definition(self.atom):
            case Operation("and" | "or" as opcode, _, operands):
                needs_all = (opcode == "and") == self.truth
                return [Condition(each, self.truth) for each in operands], needs_all
            case Operation("xor", _, (other, Literal(_, 1))):
                return [Condition(other, not self.truth)], True
        return [], True

    def necessary(self, definition: Definition) -> Iterator[Condition]:
        """The simplest conditions that, all together, come to the same."""
        pending = [self]
        while pending:
            condition = pending.pop()
            parts, needs_all = condition.parts(definition)
            if parts and needs_all:
                pending += parts[::-1]
            else:
                yield condition

    def sufficient(self, definition: Definition) -> Condition:
        """The first of its alternatives, which is by custom the one that ordinary numbers meet."""
        condition = self
        while True:
            parts, needs_all = condition.parts(definition)
            if len(parts) != 1 and needs_all:
                return condition
            condition = parts[0]


class Derivation(NamedTuple):
    """An address, as the `offset` operations that lead to it from a base, in that order."""

    base: Atom
    steps: list[Operation]

    @property
    def distance(self) -> int:
        """The sum of the steps that are constants."""
        return sum(integer_in(step.operands[1]) or 0 for step in self.steps)


def derivation(
    address: Atom, definitions: Mapping[Atom, Operation], *, fixed: bool = False
) -> Derivation:
    """Walks back through the `offset` operations, or only through those by a `fixed` distance."""
    steps = []
    while (step := definitions.get(address)) and step.opcode == "offset":
        if fixed and not isinstance(step.operands[1], Literal):
            break
        steps.append(step)
        address = step.operands[0]
    return Derivation(address, steps[::-1])


def step_of(value: Atom, parameter: Atom, definitions: Mapping[Atom, Operation]) -> int | None:
    """The constant by which a value exceeds a parameter."""
    match definitions.get(value):
        case Operation("add", _, (first, Literal(kind, step))) if first is parameter:
            return signed(int(step), kind)
    return None
