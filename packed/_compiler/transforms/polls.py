"""Decides where compiled code looks for signals, and for the end of the stack.

Each of the user's loops arrives with a `poll` at its top, since only the front end knows which
handler an interrupt would go to. Loops that are sure to end soon lose theirs.
"""

from __future__ import annotations

from collections.abc import Container

from packed._compiler import ir
from packed._compiler.transforms.ranges import Ranges

BRIEF = 1 << 24  # passes, with those of inner loops. A length in memory counts as this many


def guard_recursion(function: ir.Function, recursive: Container[ir.Function]) -> None:
    """Puts `check_stack` and `poll` before the first call, on each path, that may recurse."""
    flow = ir.Flow(function)
    guarded: list[ir.Block] = []
    for block in flow.blocks:
        calls = [o for o in block.operations if o.opcode == "call" and o.callee in recursive]
        if calls and not (guarded and flow.dominators.completes_before(guarded[-1], block)):
            at, guards = block.operations.index(calls[0]), ("check_stack", "poll")
            block.operations[at:at] = [ir.statement(o, on_error=calls[0].on_error) for o in guards]
            guarded.append(block)


def set_poll_aside(header: ir.Block) -> ir.Block:
    """Moves the poll that it starts with to a block that only a signal leads to, and gives that."""
    poll, code = header.operations[0], ir.Emitter(header)
    rest = header.cut_at(poll)
    aside = ir.jumping_to(ir.Edge(rest), [poll])
    code.end(code.emit("signalled", "i1"), ir.Edge(aside), ir.Edge(rest), False)
    return aside


def drop_needless_polls(function: ir.Function) -> None:
    flow = ir.Flow(function)
    passes: dict[ir.Block, int] = {}
    for header, loop in flow.loops.items():
        inner = max((passes.get(block, 1) for block in loop.blocks), default=1)
        is_slow = any(each.opcode in ("call", "invoke", "routine") for each in loop.operations())
        passes[header] = BRIEF + 1 if is_slow else inner * _most_passes(loop, flow)
        if passes[header] <= BRIEF and loop.poll:
            del header.operations[0]


def _most_passes(loop: ir.Loop, flow: ir.Flow) -> int:
    """A bound, if the header compares a counter with one. Otherwise more than is brief."""
    counter, ranges = flow.counter(loop), Ranges(flow.definitions)
    if counter is None or (start := min(ranges.of(each).low for each in counter.starts)) < -BRIEF:
        return BRIEF + 1
    is_signed, stop = counter.test.detail == "slt", ranges.of(counter.limit)
    if is_signed and _is_length(counter.limit, loop, flow):
        return BRIEF
    return max(stop.high - start, 1) if is_signed or stop.low >= 0 else BRIEF + 1


def _is_length(atom: ir.Atom, loop: ir.Loop, flow: ir.Flow) -> bool:
    """Whether it is the length of something in memory that the loop does not make longer."""
    operation = flow.definitions.get(atom)
    while operation and operation.name in ("add", "sub", "smax", "smin"):
        if (constant := ir.integer_in(operation.operands[1])) is None or abs(constant) > BRIEF:
            return False
        operation = flow.definitions.get(operation.operands[0])
    if operation is None or operation.opcode != "load" or atom.kind != "i64":
        return False
    access, inside = operation.access, [o for o in loop.operations() if o.opcode != "poll"]
    may_grow = operation in inside and ir.may_overlap(access, ir.written_by(inside))
    return not may_grow and (access.region is ir.Region.SHAPE or access.bounds is not None)
