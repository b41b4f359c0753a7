"""Decides a comparison such as `dx**2 + dy**2 < limit` from plain products, unless it is close.

A `square` sometimes calls `pow`, and differs from the product by one last place at most. A sum of
them, and its root, keep that error small. The exact value is worked out only for a close call, and
in the one arm of the comparison that uses it.
"""

from __future__ import annotations

from packed._compiler import ir

_MOST_STEPS = 16
# Each step adds less than 2**-51 of the value. The floor is above the root of any lost subnormal.
_FLOOR = ir.Literal("f64", 1e-150)
# Together 2**-44. The first makes the margin infinite wherever a sum may have been near overflow.
_UP, _DOWN = ir.Literal("f64", 2.0**520), ir.Literal("f64", 2.0**-564)
_SIGN_TESTS = ("olt", "ult", "oge", "uge")

Steps = dict[ir.Operation, None]  # each comes after those that it uses


def defer_squares(function: ir.Function) -> None:
    if not any(each.opcode == "square" for each in function.operations()):
        return
    flow, chosen, taken = ir.Flow(function), list[_Plan](), set[ir.Operation]()
    for each in (each for each in function.operations() if each.opcode == "square"):
        if (base := flow.definitions.get(each.operands[0])) and base.opcode == "fpext":
            _make_product(each)  # which is exact for an f32
    for block in flow.blocks:
        for test in (o for o in block.operations if o.opcode == "fcmp" and not _tests_sign(o)):
            left, right = (_steps_to_side(each, flow) for each in test.operands)
            for steps in filter(None, (left | right, left, right)):
                plan = _Plan(block, test, steps, flow)
                if plan.is_possible and taken.isdisjoint(steps):
                    taken.update(steps)
                    chosen.append(plan)
                    break
    # In this order, a copy is made from operands that are already exact, and each block is whole.
    for plan in chosen:
        plan.copy_into_arm()
    for plan in reversed(chosen):
        plan.approximate()
    _join_sums(ir.Flow(function) if chosen else flow)


def _make_product(square: ir.Operation) -> None:
    square.opcode, square.operands = "fmul", square.operands * 2


def _join_sums(flow: ir.Flow) -> None:
    """Makes one `square` of a sum of them, which calls `pow` about half as often."""
    for block in flow.blocks:
        squares: dict[ir.Atom, ir.Operation] = {}  # that have one use
        for each in block.operations:
            match each.opcode, each.detail, *map(squares.get, each.operands):
                case "fadd", None, ir.Operation(_, _, firsts), ir.Operation(_, _, (last,)):
                    each.opcode, each.operands = "square", (*firsts, last)
            if each.opcode == "square" and len(flow.users[each.result]) == 1:
                squares[each.result] = each


def _tests_sign(user: ir.Operation | ir.Edge) -> bool:
    match user:
        case ir.Operation("fcmp", _, (_, ir.Literal(_, 0.0)), predicate):
            return predicate in _SIGN_TESTS
    return False


def _steps_to_side(atom: ir.Atom, flow: ir.Flow) -> Steps:
    """There are none unless it is a sum with a square in it, or the root of one."""
    root: Steps = {}
    if (last := flow.definitions.get(atom)) and last.detail == ("sqrt", None):
        root, atom = {last: None}, last.operands[0]
    steps = _steps_to(atom, flow, _MOST_STEPS) or {}
    return steps | root if any(each.opcode == "square" for each in steps) else {}


def _steps_to(atom: ir.Atom, flow: ir.Flow, room: int) -> Steps | None:
    """How it is summed from squares. None if a term may be negative."""
    match flow.definitions.get(atom):
        case ir.Operation("square") as step:
            return {step: None}
        case ir.Operation("fmul", _, (first, second)) if first is second:
            return {}
        case ir.Operation("fadd", _, _, None) as step if room:
            found: Steps = {}
            for operand in step.operands:
                more = _steps_to(operand, flow, max(room - len(found) - 1, 0))
                if more is None:
                    return None
                found |= more
            return found | {step: None}
    return {} if isinstance(atom, ir.Literal) and atom.value >= 0 else None


class _Plan:
    """The steps become approximate where they are, so each other use needs a copy of them."""

    def __init__(self, block: ir.Block, test: ir.Operation, steps: Steps, flow: ir.Flow) -> None:
        self.block, self.test, self.steps = block, test, steps
        others = [
            (where, user)
            for step in steps
            for user, where in flow.users[step.result].items()
            if not (user in steps or user is test or _tests_sign(user))
        ]
        self.arm: ir.Edge | None = None
        self.users = list(dict.fromkeys(where for where, _ in others if where is not block))
        for edge in block.edges if others and block.terminator.operands == test.results else ():
            is_own = len(flow.predecessors[edge.block]) == 1
            if all(
                user is edge or (is_own and flow.dominators.dominates(edge.block, where))
                for where, user in others
            ):
                self.arm = edge
        self.is_possible = not others or self.arm is not None

    def copy_of_steps(self) -> tuple[ir.Block, dict[ir.Atom, ir.Atom]]:
        names: dict[ir.Atom, ir.Atom] = {}
        (copy,) = ir.copy_blocks([ir.Block([], list(self.steps))], names).values()
        return copy, names

    def copy_into_arm(self) -> None:
        if self.arm:
            copy, names = self.copy_of_steps()
            ir.rename_uses(self.users, names)
            self.arm.arguments = ir.renamed(self.arm.arguments, names)
            self.arm.insert(copy.operations)

    def approximate(self) -> None:
        """Splits the block at the test."""
        test, (copy, names) = self.test, self.copy_of_steps()
        after, predicate = self.block.cut_at(test, test.results), str(test.detail)
        exact, code = ir.Emitter(copy), ir.Emitter(self.block)
        exact.jump(after, exact.compare(predicate, *ir.renamed(test.operands, names)))
        for each in self.steps:
            if each.opcode == "square":
                _make_product(each)
        gap = code.math("fabs", code.binary("fsub", *test.operands))
        size = next(each for each in test.operands if each in names)
        margin = code.math("fmuladd", code.binary("fmul", size, _UP), _DOWN, _FLOOR)
        clear = ir.Edge(after, (code.compare(predicate, *test.operands),))
        code.end(code.compare("ogt", gap, margin), clear, ir.Edge(copy), True)
