"""What a loop carries from pass to pass, and whether its passes can be taken in any order."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.frontend.graph import Action, Block, Constant, Operand, Statement
from packed._compiler.infer.body import Body
from packed._compiler.infer.statements import as_written

# For each operator, the one that combines its partial results.
_COMBINERS = {
    id(getattr(operator, form)): getattr(operator, f"__{combiner}__")
    for name, combiner in {n: n for n in ("add", "mul", "and", "or", "xor")}.items()
    | {("sub", "add")}
    for form in (f"__{name}__", f"__i{name}__")
}
_SUBTRACTIONS = (operator.sub, operator.isub)


class Reduction(NamedTuple):
    name: str
    combine: Callable[..., object]
    is_reversed: bool  # as in `max(x, best)`, where a tie or a NaN goes to the later value
    steps: list[Statement]  # the calls that take the variable one term further


class Dependent(Exception):
    """The loop's passes depend on each other. The argument says how, to follow "because"."""


def reductions_of(body: Body, header: Block) -> list[Reduction]:
    """For the loop whose header ends in NEXT. Raises `Dependent` for anything else."""
    if header.handler is not None:
        raise Dependent("it is within try or with")
    if body.frames[header].caller is not None:
        raise Dependent("it is in a generator")
    taken, exhausted = header.successors

    def following(block: Block) -> list[Block]:
        return [b for b in (*block.successors, block.handler) if b is not None and b is not header]

    blocks = ir.postorder(taken, following)[::-1]
    for block in blocks:
        is_outside = block is exhausted or body.order[block] < body.order[header]
        if is_outside or block.statements[-1].action is Action.RETURN:
            raise Dependent("it can be left early, by break or return")
    statements = [each for block in (header, *blocks) for each in block.statements]
    uses: dict[Operand, list[Statement]] = defaultdict(list)
    assignments: dict[str, list[Statement]] = defaultdict(list)
    for each in statements:
        for operand in each.operands:
            uses[operand].append(each)
        if each.target is not None:
            assignments[each.target].append(each)
        if each.action is Action.NEXT and each is not statements[0]:
            assignments[str(each.operands[0])].append(each)
    namespace = body.frames[header].scope.namespace

    def function_of(call: Statement) -> object:
        first = call.operands[0]
        if isinstance(first, Constant):
            return first.value
        match assignments.get(first):
            case [Statement(Action.LOAD_GLOBAL, detail=str(name))] if name not in namespace:
                return {"min": min, "max": max}.get(name)
        return None

    found = []
    for name in sorted(body.live[header].intersection(assignments)):
        if (reduction := _reduction(name, uses, assignments[name], function_of)) is None:
            raise Dependent(
                f"{as_written(name)} is carried from one pass to the next or out of the loop, and "
                "is not a reduction by one of +, -, *, &, |, ^, min and max"
            )
        found.append(reduction)
    return found


def _reduction(
    name: str,
    uses: dict[Operand, list[Statement]],
    assignments: list[Statement],
    function_of: Callable[[Statement], object],
) -> Reduction | None:
    """Each read of the variable must lead, through one sort of operator, to its next assignment."""
    ways, steps, ends = set(), [], []
    for load in uses[name]:
        if load.action is not Action.LOAD:
            return None
        value = str(load.target)
        while len(uses[value]) == 1 and (call := uses[value][0]).action is Action.CALL:
            function = function_of(call)
            is_extreme = function is min or function is max
            combine = function if is_extreme else _COMBINERS.get(id(function))
            is_later = call.operands[1:2] != (value,)
            if not callable(combine) or call.detail or (is_later and function in _SUBTRACTIONS):
                return None
            if len(call.operands) < 3 or (is_later and call.operands[-1] != value):
                return None
            ways.add((combine, is_later and is_extreme))
            steps.append(call)
            value = str(call.target)
        if len(uses[value]) != 1 or uses[value][0].action is not Action.MOVE:
            return None
        ends += uses[value]
    is_one_each = Counter(ends) == Counter(assignments)  # unlike `total = total + total`
    return Reduction(name, *ways.pop(), steps) if len(ways) == 1 and is_one_each else None
