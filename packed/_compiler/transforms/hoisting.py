"""Moves out of loops the loads of headers, such as lengths and columns, that cannot change.

LLVM moves arithmetic. It cannot move these, since it does not know that they are safe to make
before the checks that precede them, and since a poll may change anything. So a loop that polls is
put within another, which polls and loads, and goes back to it only when a signal has come.
"""

from __future__ import annotations

from collections import defaultdict

from packed._compiler import ir
from packed._compiler.transforms.effects import written_by_all


def hoist_loads(function: ir.Function) -> None:
    """Counts must be written out, so that all that may run Python is in sight."""
    flow = ir.Flow(function)
    readers: dict[ir.Atom, list[ir.Block]] = defaultdict(list)  # of the SHAPE at each address
    for block in flow.blocks:
        for each in block.operations:
            if each.opcode == "load" and each.access.region is ir.Region.SHAPE:
                readers[_base_of(each, flow)].append(block)
    loops = [loop for loop in flow.loops.values() if loop.is_innermost and flow.entries(loop)]
    plans = [(loop, flow.entries(loop), _choose(loop, flow, readers)) for loop in loops]
    for loop, entries, chosen in plans:
        if any(each.opcode == "load" for each in chosen):
            _move(function, loop, entries, chosen)


def _base_of(load: ir.Operation, flow: ir.Flow) -> ir.Atom:
    match flow.definitions.get(load.operands[0]):
        case ir.Operation("offset", _, (base, ir.Literal())):
            return base
    return load.operands[0]


def _leading_poll(loop: ir.Loop) -> ir.Operation | None:
    poll = loop.header.operations[0]
    return poll if poll.opcode == "poll" else None


def _choose(
    loop: ir.Loop, flow: ir.Flow, readers: dict[ir.Atom, list[ir.Block]]
) -> list[ir.Operation]:
    """A load is safe if nothing comes before it, or if that same header is sure to be read."""
    poll, varying = _leading_poll(loop), loop.variables()
    operations = [each for each in loop.operations() if each is not poll]
    if any(each.on_error in loop.blocks for each in loop.operations()):
        return []
    written = written_by_all(operations)
    chosen: list[ir.Operation] = []
    bases: set[ir.Atom] = set()
    is_certain = True

    def is_safe(load: ir.Operation) -> bool:
        base = _base_of(load, flow)
        if not is_certain and base not in bases:
            before = (flow.dominators.completes_before(b, loop.header) for b in readers[base][:8])
            if load.access.region is not ir.Region.SHAPE or not any(before):
                return False
        if load.access.region is ir.Region.SHAPE:
            bases.add(base)
        return True

    for block in loop.blocks:
        for each in block.operations:
            is_invariant = varying.isdisjoint(each.operands)
            if each.opcode == "branch" and is_invariant:  # which may test what a value is
                return chosen
            if each.opcode == "load":
                access = each.access
                is_invariant &= access.region in (ir.Region.FIXED, ir.Region.SHAPE)
                is_invariant = (
                    is_invariant and not ir.may_overlap(access, written) and is_safe(each)
                )
            if is_invariant and each.opcode in ("load", "offset"):
                chosen.append(each)
                varying.difference_update(each.results)
            is_certain &= each is poll or not (each.on_error or each.opcode == "branch")
    return chosen


def _move(
    function: ir.Function, loop: ir.Loop, entries: list[ir.Edge], chosen: list[ir.Operation]
) -> None:
    header, poll, moved = loop.header, _leading_poll(loop), set(chosen)
    for block in loop.blocks:
        block.operations = [each for each in block.operations if each not in moved]
    outer = ir.jumping_to(ir.Edge(header), chosen)
    outer.parameters = ir.parameters_like(header, function)
    for edge in entries:
        edge.block = outer
    if poll:
        # A thread may find the signal still there after polling, and must go on all the same.
        has_polled, is_signalled = ir.Variable("i1"), ir.Variable("i1")
        again = ir.jumping_to(ir.Edge(outer, (*header.parameters, ir.Literal("i1", 1))), [poll])
        for edge in (*entries, *loop.back_edges()):
            edge.arguments += (ir.Literal("i1", 0),)
        header.parameters.append(has_polled)
        outer.parameters.append(ir.Variable("i1"))
        rest = ir.Block([], header.operations[1:], header.edges)
        rarely = ir.Block(
            [], [ir.Operation("branch", (), (has_polled,))], [ir.Edge(rest), ir.Edge(again)]
        )
        header.edges = [ir.Edge(rarely), ir.Edge(rest)]
        header.operations = [
            ir.Operation("signalled", (is_signalled,), ()),
            ir.Operation("branch", (), (is_signalled,), False),
        ]
    outer.edges[0].arguments = tuple(outer.parameters)
