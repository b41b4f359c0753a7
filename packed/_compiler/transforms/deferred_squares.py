"""Decides a comparison such as `dx**2 + dy**2 < limit` from plain products, unless it is close.

A `square` sometimes calls `pow`, and differs from the product by one last place at most. A sum of
them, and its root, keep that error small. The exact value is worked out only for a close call, and
in the one arm of the comparison that uses it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from packed._compiler.ir.control_flow import operations_of
from packed._compiler.ir.editing import cut_at, insert_on, rename_uses, renamed
from packed._compiler.ir.emitter import Emitter
from packed._compiler.ir.loops import Flow
from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Literal, Operation, Variable

_MOST_STEPS = 16
# Each step adds less than 2**-51 of the value. The floor is above the root of any lost subnormal.
_FLOOR = Literal("f64", 1e-150)
# Together 2**-44. The first makes the margin infinite wherever a sum may have been near overflow.
_UP, _DOWN = Literal("f64", 2.0**520), Literal("f64", 2.0**-564)
_SIGN_TESTS = ("olt", "ult", "oge", "uge")

Steps = dict[Operation, None]  # each comes after those that it uses
Use = tuple[Block, Operation | Edge]


def defer_squares(function: Function) -> None:
    if not any(each.opcode == "square" for each in operations_of(function)):
        return
    flow = Flow(function)
    uses: dict[Atom, list[Use]] = defaultdict(list)
    for block in flow.blocks:
        for operation in block.operations:
            for atom in operation.operands:
                uses[atom].append((block, operation))
        for edge in block.edges:
            for atom in edge.arguments:
                uses[atom].append((block, edge))
    chosen, taken = [], set[Operation]()
    for block in flow.blocks:
        for test in (o for o in block.operations if o.opcode == "fcmp" and not _tests_sign(o)):
            left, right = (_steps_to_side(each, flow.definitions) for each in test.operands)
            for steps in filter(None, (left | right, left, right)):
                if (
                    taken.isdisjoint(steps)
                    and (plan := _Plan(block, test, steps, uses, flow)).is_possible
                ):
                    taken.update(steps)
                    chosen.append(plan)
                    break
    # In this order, a copy is made from operands that are already exact, and each block is whole.
    for plan in chosen:
        plan.copy_into_arm()
    for plan in reversed(chosen):
        plan.approximate()


def _tests_sign(operation: Operation) -> bool:
    match operation:
        case Operation("fcmp", _, (_, Literal(_, 0.0)), predicate):
            return predicate in _SIGN_TESTS
    return False


def _steps_to_side(atom: Atom, definitions: Mapping[Atom, Operation]) -> Steps:
    """There are none unless it is a sum with a square in it, or the root of one."""
    root: Steps = {}
    if (last := definitions.get(atom)) and last.detail == ("sqrt", None):
        root, atom = {last: None}, last.operands[0]
    steps = _steps_to(atom, definitions, _MOST_STEPS) or {}
    return steps | root if any(each.opcode == "square" for each in steps) else {}


def _steps_to(atom: Atom, definitions: Mapping[Atom, Operation], room: int) -> Steps | None:
    """How it is summed from squares. None if a term may be negative."""
    match definitions.get(atom):
        case Operation("square") as step:
            return {step: None}
        case Operation("fmul", _, (first, second)) if first is second:
            return {}
        case Operation("fadd", _, _, None) as step if room:
            found: Steps = {}
            for operand in step.operands:
                more = _steps_to(operand, definitions, max(room - len(found) - 1, 0))
                if more is None:
                    return None
                found |= more
            return found | {step: None}
    return {} if isinstance(atom, Literal) and atom.value >= 0 else None


def _copies(steps: Steps, names: dict[Atom, Atom]) -> list[Operation]:
    copies = []
    for each in steps:
        result = Variable("f64")
        copies.append(Operation(each.opcode, (result,), renamed(each.operands, names), each.detail))
        names[each.results[0]] = result
    return copies


class _Plan:
    """The steps become approximate where they are, so each other use needs a copy of them."""

    def __init__(
        self, block: Block, test: Operation, steps: Steps, uses: dict[Atom, list[Use]], flow: Flow
    ) -> None:
        self.block, self.test, self.steps = block, test, steps
        others = [
            (where, user)
            for step in steps
            for where, user in uses[step.results[0]]
            if isinstance(user, Edge) or not (user in steps or user is test or _tests_sign(user))
        ]
        self.arm: Edge | None = None
        self.users = list(dict.fromkeys(where for where, _ in others if where is not block))
        for edge in block.edges if others and block.operations[-1].operands == test.results else ():
            is_own = len(flow.predecessors[edge.block]) == 1
            if all(
                user is edge or (is_own and flow.dominators.dominates(edge.block, where))
                for where, user in others
            ):
                self.arm = edge
        self.is_possible = not others or self.arm is not None

    def copy_into_arm(self) -> None:
        if arm := self.arm:
            names: dict[Atom, Atom] = {}
            copies = _copies(self.steps, names)
            rename_uses(self.users, names)
            arm.arguments = renamed(arm.arguments, names)
            insert_on(arm, copies)

    def approximate(self) -> None:
        """Splits the block at the test."""
        block, test, names = self.block, self.test, dict[Atom, Atom]()
        after, predicate = cut_at(block, test, test.results), str(test.detail)
        exact = Emitter(Block([], _copies(self.steps, names)))
        exact.jump(after, exact.compare(predicate, *renamed(test.operands, names)))
        for each in self.steps:
            if each.opcode == "square":
                each.opcode, each.operands = "fmul", each.operands * 2
        code = Emitter(block)
        gap = code.math("fabs", code.binary("fsub", *test.operands))
        size = next(each for each in test.operands if each in names)
        margin = code.math("fmuladd", code.binary("fmul", size, _UP), _DOWN, _FLOOR)
        clear = Edge(after, (code.compare(predicate, *test.operands),))
        code.end(code.compare("ogt", gap, margin), clear, Edge(exact.block), True)
