"""Moves out of loops the loads of headers, such as lengths and columns, that cannot change.

LLVM moves arithmetic. It cannot move these, since it does not know that they are safe to make
before the checks that precede them, and since a poll may change anything. So a loop that polls is
put within another, which polls and loads, and goes back to it only when a signal has come.
"""

from __future__ import annotations

from collections import defaultdict

from packed._compiler import ir
from packed._compiler.transforms.polls import set_poll_aside


def hoist_loads(function: ir.Function) -> None:
    """Counts must be written out, so that all that may run Python is in sight."""
    flow = ir.Flow(function)
    readers: dict[ir.Atom, list[ir.Block]] = defaultdict(list)  # of the SHAPE at each address
    for block in flow.blocks:
        for each in block.operations:
            if each.opcode == "load" and each.access.region is ir.Region.SHAPE:
                readers[_base_of(each, flow)].append(block)
    loops = [loop for loop in flow.loops.values() if loop.is_innermost and flow.entries(loop)]
    plans = [(it, flow.entries(it), _choose(it, flow, readers)) for it in loops if not it.catches]
    for loop, entries, chosen in plans:
        if any(each.opcode == "load" for each in chosen):
            _move(function, loop, entries, chosen)


def _base_of(load: ir.Operation, flow: ir.Flow) -> ir.Atom:
    match flow.definitions.get(load.operands[0]):
        case ir.Operation("offset", _, (base, ir.Literal())):
            return base
    return load.operands[0]


def _choose(
    loop: ir.Loop, flow: ir.Flow, readers: dict[ir.Atom, list[ir.Block]]
) -> list[ir.Operation]:
    """A load is safe if nothing comes before it, or if that same header is sure to be read."""
    poll, varying = loop.poll, loop.variables()
    operations = [each for each in loop.operations() if each is not poll]
    written, chosen, bases = ir.written_by(operations), list[ir.Operation](), set[ir.Atom]()
    is_certain = True

    def can_move(load: ir.Operation) -> bool:
        base, region = _base_of(load, flow), load.access.region
        if region not in (ir.Region.FIXED, ir.Region.SHAPE) or ir.may_overlap(load.access, written):
            return False
        before = (flow.dominators.completes_before(b, loop.header) for b in readers[base][:8])
        if region is ir.Region.SHAPE and (is_certain or any(before)):
            bases.add(base)
        return is_certain or base in bases

    for each in operations:
        if varying.isdisjoint(each.operands):
            if each.opcode == "branch":  # which may test what a value is
                break
            if each.opcode == "offset" or (each.opcode == "load" and can_move(each)):
                chosen.append(each)
                varying.remove(each.result)
        is_certain &= not (each.on_error or each.opcode == "branch")
    return chosen


def _move(
    function: ir.Function, loop: ir.Loop, entries: list[ir.Edge], chosen: list[ir.Operation]
) -> None:
    header, has_poll, moved = loop.header, loop.poll is not None, set(chosen)
    for block in loop.blocks:
        block.discard(moved)
    outer = ir.jumping_to(ir.Edge(header), chosen)
    outer.parameters = ir.parameters_like(header, function)
    for edge in entries:
        edge.block = outer
    if has_poll:
        # A thread may find the signal still there after polling, and must go on all the same.
        for edge in (*entries, *loop.back_edges()):
            edge.arguments += (ir.FALSE,)
        again, has_polled = set_poll_aside(header), ir.Variable("i1")
        ways = [again.edges[0], ir.Edge(again)]
        header.edges[0].block = ir.Block([], [ir.statement("branch", has_polled)], ways)
        again.goto(ir.Edge(outer, (*header.parameters, ir.TRUE)))
        header.parameters.append(has_polled)
        outer.parameters.append(ir.Variable("i1"))
    outer.edges[0].arguments = tuple(outer.parameters)
