"""Decides where compiled code looks for signals, and for the end of the stack.

Each of the user's loops arrives with a `poll` at its top, since only the front end knows which
handler an interrupt would go to. Loops that are sure to end soon lose theirs.
"""

from __future__ import annotations

from collections.abc import Container

from packed._compiler.ir.control_flow import callee_of
from packed._compiler.ir.loops import Flow, Loop
from packed._compiler.ir.nodes import Atom, Block, Function, Literal, Operation, Region, Variable
from packed._compiler.transforms.effects import access_of, may_overlap, written_by_all
from packed._compiler.transforms.folding import integer_in
from packed._compiler.transforms.ranges import Ranges, name_of

BRIEF = 1 << 24  # passes, with those of inner loops. A length in memory counts as this many


def guard_recursion(function: Function, recursive: Container[Function]) -> None:
    """Puts `check_stack` and `poll` before the first call, on each path, that may recurse."""
    flow = Flow(function)
    guarded: list[Block] = []
    for block in flow.blocks:
        for index, each in enumerate(block.operations):
            if each.opcode == "call" and callee_of(each) in recursive:
                if not (guarded and flow.dominators.completes_before(guarded[-1], block)):
                    guards = (
                        Operation(o, (), (), None, each.on_error) for o in ("check_stack", "poll")
                    )
                    block.operations[index:index] = guards
                    guarded.append(block)
                break


def drop_needless_polls(function: Function) -> None:
    flow = Flow(function)
    passes: dict[Block, int] = {}
    for header, loop in flow.loops.items():
        inner = max((passes.get(block, 1) for block in loop.blocks), default=1)
        is_slow = any(each.opcode in ("call", "invoke", "routine") for each in loop.operations())
        passes[header] = BRIEF + 1 if is_slow else inner * _most_passes(loop, flow)
        if passes[header] <= BRIEF and header.operations[0].opcode == "poll":
            del header.operations[0]


def step_of(value: Atom, parameter: Atom, definitions: dict[Atom, Operation]) -> int | None:
    """The constant by which a value exceeds a parameter."""
    match definitions.get(value):
        case Operation("add", _, (first, Literal() as step)) if first is parameter:
            return integer_in(step)
    return None


def _most_passes(loop: Loop, flow: Flow) -> int:
    """A bound, if the header compares a counter with one. Otherwise more than is brief."""
    header, ranges, entries = loop.header, Ranges(flow.definitions), flow.entries(loop)
    last = header.operations[-1]
    test = flow.definitions.get(last.operands[0]) if last.opcode == "branch" else None
    if not (test and test.detail in ("slt", "ult") and header.edges[1].block not in loop.blocks):
        return BRIEF + 1
    counter, stop = test.operands
    if not (entries and isinstance(counter, Variable) and counter in header.parameters):
        return BRIEF + 1
    index = header.parameters.index(counter)
    steps = {
        step_of(edge.arguments[index], counter, flow.definitions) for edge in loop.back_edges()
    }
    start = min(ranges.of(edge.arguments[index]).low for edge in entries)
    if steps != {1} or start < -BRIEF:
        return BRIEF + 1
    if test.detail == "slt" and _is_length(stop, loop, flow):
        return BRIEF
    is_signed = test.detail == "slt" or ranges.of(stop).low >= 0
    return max(ranges.of(stop).high - start, 1) if is_signed else BRIEF + 1


def _is_length(atom: Atom, loop: Loop, flow: Flow) -> bool:
    """Whether it is the length of something in memory that the loop does not make longer."""
    operation = flow.definitions.get(atom)
    while operation and name_of(operation) in ("add", "sub", "smax", "smin"):
        if (constant := integer_in(operation.operands[1])) is None or abs(constant) > BRIEF:
            return False
        operation = flow.definitions.get(operation.operands[0])
    if operation is None or operation.opcode != "load" or atom.kind != "i64":
        return False
    access, inside = access_of(operation), [o for o in loop.operations() if o.opcode != "poll"]
    may_grow = operation in inside and may_overlap(access, written_by_all(inside))
    return not may_grow and (access.region is Region.SHAPE or access.bounds is not None)
