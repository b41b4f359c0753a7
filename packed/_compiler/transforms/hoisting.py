"""Moves out of loops the loads of headers, such as lengths and columns, that cannot change.

LLVM moves arithmetic. It cannot move these, since it does not know that they are safe to make
before the checks that precede them, and since a poll may change anything. So a loop that polls is
put within another, which polls and loads, and goes back to it only when a signal has come.
"""

from __future__ import annotations

from collections import defaultdict

from packed._compiler.ir.editing import jumping_to, parameters_like
from packed._compiler.ir.loops import Flow, Loop
from packed._compiler.ir.nodes import (
    Atom,
    Block,
    Edge,
    Function,
    Literal,
    Operation,
    Region,
    Variable,
)
from packed._compiler.transforms.effects import access_of, may_overlap, written_by_all


def hoist_loads(function: Function) -> None:
    """Counts must be written out, so that all that may run Python is in sight."""
    flow = Flow(function)
    readers: dict[Atom, list[Block]] = defaultdict(list)  # of the SHAPE at each address
    for block in flow.blocks:
        for each in block.operations:
            if each.opcode == "load" and access_of(each).region is Region.SHAPE:
                readers[_base_of(each, flow)].append(block)
    loops = [loop for loop in flow.loops.values() if loop.is_innermost and flow.entries(loop)]
    plans = [(loop, flow.entries(loop), _choose(loop, flow, readers)) for loop in loops]
    for loop, entries, chosen in plans:
        if any(each.opcode == "load" for each in chosen):
            _move(function, loop, entries, chosen)


def _base_of(load: Operation, flow: Flow) -> Atom:
    match flow.definitions.get(load.operands[0]):
        case Operation("offset", _, (base, Literal())):
            return base
    return load.operands[0]


def _leading_poll(loop: Loop) -> Operation | None:
    poll = loop.header.operations[0]
    return poll if poll.opcode == "poll" else None


def _choose(loop: Loop, flow: Flow, readers: dict[Atom, list[Block]]) -> list[Operation]:
    """A load is safe if nothing comes before it, or if that same header is sure to be read."""
    poll, varying = _leading_poll(loop), loop.variables()
    operations = [each for each in loop.operations() if each is not poll]
    if any(each.on_error in loop.blocks for each in loop.operations()):
        return []
    written = written_by_all(operations)
    chosen: list[Operation] = []
    bases: set[Atom] = set()
    is_certain = True

    def is_safe(load: Operation) -> bool:
        base = _base_of(load, flow)
        if not is_certain and base not in bases:
            before = (flow.dominators.completes_before(b, loop.header) for b in readers[base][:8])
            if access_of(load).region is not Region.SHAPE or not any(before):
                return False
        if access_of(load).region is Region.SHAPE:
            bases.add(base)
        return True

    for block in loop.blocks:
        for each in block.operations:
            is_invariant = varying.isdisjoint(each.operands)
            if each.opcode == "branch" and is_invariant:  # which may test what a value is
                return chosen
            if each.opcode == "load":
                access = access_of(each)
                is_invariant &= access.region in (Region.FIXED, Region.SHAPE)
                is_invariant = is_invariant and not may_overlap(access, written) and is_safe(each)
            if is_invariant and each.opcode in ("load", "offset"):
                chosen.append(each)
                varying.difference_update(each.results)
            is_certain &= each is poll or not (each.on_error or each.opcode == "branch")
    return chosen


def _move(function: Function, loop: Loop, entries: list[Edge], chosen: list[Operation]) -> None:
    header, poll, moved = loop.header, _leading_poll(loop), set(chosen)
    for block in loop.blocks:
        block.operations = [each for each in block.operations if each not in moved]
    outer = jumping_to(Edge(header), chosen)
    outer.parameters = parameters_like(header, function)
    for edge in entries:
        edge.block = outer
    if poll:
        # A thread may find the signal still there after polling, and must go on all the same.
        has_polled, is_signalled = Variable("i1"), Variable("i1")
        again = jumping_to(Edge(outer, (*header.parameters, Literal("i1", 1))), [poll])
        for edge in (*entries, *loop.back_edges()):
            edge.arguments += (Literal("i1", 0),)
        header.parameters.append(has_polled)
        outer.parameters.append(Variable("i1"))
        rest = Block([], header.operations[1:], header.edges)
        rarely = Block([], [Operation("branch", (), (has_polled,))], [Edge(rest), Edge(again)])
        header.edges = [Edge(rarely), Edge(rest)]
        header.operations = [
            Operation("signalled", (is_signalled,), ()),
            Operation("branch", (), (is_signalled,), False),
        ]
    outer.edges[0].arguments = tuple(outer.parameters)
