"""Takes apart the i1 values that are made with `and`, `or` and `xor`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from packed._compiler.ir.nodes import Atom, Literal, Operation

Definition = Callable[[Atom], Operation | None]


class Condition(NamedTuple):
    """That an i1 has a truth."""

    atom: Atom
    truth: bool

    def parts(self, definition: Definition) -> tuple[list[Condition], bool]:
        """The conditions that it is made of, if any, and whether it needs them all or only one."""
        match definition(self.atom):
            case Operation("and" | "or" as opcode, _, operands):
                return [Condition(each, self.truth) for each in operands], (
                    opcode == "and"
                ) == self.truth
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
