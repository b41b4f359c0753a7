"""Decides a comparison such as `dx**2 + dy**2 < limit` from plain products, unless it is close.

A `square` sometimes calls `pow`, and differs from the product by one last place at most. A sum of
them, and its root, keep that error small. The exact value is worked out only for a close call, and
in the one arm of the comparison that uses it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from packed._compiler import ir

_MOST_STEPS = 16
# Each step adds less than 2**-51 of the value. The floor is above the root of any lost subnormal.
_FLOOR = ir.Literal("f64", 1e-150)
# Together 2**-44. The first makes the margin infinite wherever a sum may have been near overflow.
_UP, _DOWN = ir.Literal("f64", 2.0**520), ir.Literal("f64", 2.0**-564)
_SIGN_TESTS = ("olt", "ult", "oge", "uge")

Steps = dict[ir.Operation, None]  # each comes after those that it uses
Use = tuple[ir.Block, ir.Operation | ir.Edge]


def defer_squares(function: ir.Function) -> None:
    if not any(each.opcode == "square" for each in function.operations()):
        return
    flow = ir.Flow(function)
    uses: dict[ir.Atom, list[Use]] = defaultdict(list)
    for block in flow.blocks:
        for operation in block.operations:
            for atom in operation.operands:
                uses[atom].append((block, operation))
        for edge in block.edges:
            for atom in edge.arguments:
                uses[atom].append((block, edge))
    chosen, taken = [], set[ir.Operation]()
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


def _tests_sign(operation: ir.Operation) -> bool:
    match operation:
        case ir.Operation("fcmp", _, (_, ir.Literal(_, 0.0)), predicate):
            return predicate in _SIGN_TESTS
    return False


def _steps_to_side(atom: ir.Atom, definitions: Mapping[ir.Atom, ir.Operation]) -> Steps:
    """There are none unless it is a sum with a square in it, or the root of one."""
    root: Steps = {}
    if (last := definitions.get(atom)) and last.detail == ("sqrt", None):
        root, atom = {last: None}, last.operands[0]
    steps = _steps_to(atom, definitions, _MOST_STEPS) or {}
    return steps | root if any(each.opcode == "square" for each in steps) else {}


def _steps_to(
    atom: ir.Atom, definitions: Mapping[ir.Atom, ir.Operation], room: int
) -> Steps | None:
    """How it is summed from squares. None if a term may be negative."""
    match definitions.get(atom):
        case ir.Operation("square") as step:
            return {step: None}
        case ir.Operation("fmul", _, (first, second)) if first is second:
            return {}
        case ir.Operation("fadd", _, _, None) as step if room:
            found: Steps = {}
            for operand in step.operands:
                more = _steps_to(operand, definitions, max(room - len(found) - 1, 0))
                if more is None:
                    return None
                found |= more
            return found | {step: None}
    return {} if isinstance(atom, ir.Literal) and atom.value >= 0 else None


def _copies(steps: Steps, names: dict[ir.Atom, ir.Atom]) -> list[ir.Operation]:
    copies = []
    for each in steps:
        result = ir.Variable("f64")
        copies.append(
            ir.Operation(each.opcode, (result,), ir.renamed(each.operands, names), each.detail)
        )
        names[each.results[0]] = result
    return copies


class _Plan:
    """The steps become approximate where they are, so each other use needs a copy of them."""

    def __init__(
        self,
        block: ir.Block,
        test: ir.Operation,
        steps: Steps,
        uses: dict[ir.Atom, list[Use]],
        flow: ir.Flow,
    ) -> None:
        self.block, self.test, self.steps = block, test, steps
        others = [
            (where, user)
            for step in steps
            for where, user in uses[step.results[0]]
            if isinstance(user, ir.Edge) or not (user in steps or user is test or _tests_sign(user))
        ]
        self.arm: ir.Edge | None = None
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
            names: dict[ir.Atom, ir.Atom] = {}
            copies = _copies(self.steps, names)
            ir.rename_uses(self.users, names)
            arm.arguments = ir.renamed(arm.arguments, names)
            ir.insert_on(arm, copies)

    def approximate(self) -> None:
        """Splits the block at the test."""
        block, test, names = self.block, self.test, dict[ir.Atom, ir.Atom]()
        after, predicate = ir.cut_at(block, test, test.results), str(test.detail)
        exact = ir.Emitter(ir.Block([], _copies(self.steps, names)))
        exact.jump(after, exact.compare(predicate, *ir.renamed(test.operands, names)))
        for each in self.steps:
            if each.opcode == "square":
                each.opcode, each.operands = "fmul", each.operands * 2
        code = ir.Emitter(block)
        gap = code.math("fabs", code.binary("fsub", *test.operands))
        size = next(each for each in test.operands if each in names)
        margin = code.math("fmuladd", code.binary("fmul", size, _UP), _DOWN, _FLOOR)
        clear = ir.Edge(after, (code.compare(predicate, *test.operands),))
        code.end(code.compare("ogt", gap, margin), clear, ir.Edge(exact.block), True)
