"""Decides which references need a count.

A new reference is owned: it holds a count from its definition to its last use. One that is borrowed
from memory needs none, unless it is used after Python code may have run. If that code runs only
seldom, as a finalizer or a wrong guess does, the reference is counted lazily: it takes a count on
that path alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from packed import _core
from packed._compiler import ir

MOST_LAZY = _core.runtime["MOST_HELD"]  # that are live at once


class Ownership(NamedTuple):
    """Sets of variables. One in none of them is kept alive by the caller, or is a constant."""

    liveness: ir.Liveness
    owned: int
    lazy: int
    fragile: int  # only memory keeps these alive


def find_ownership(function: ir.Function, may_be_lazy: bool) -> Ownership:
    flow = ir.Flow(function)
    if may_be_lazy and _set_polls_aside(flow):
        flow = ir.Flow(function)
    liveness, (new, borrowed) = ir.Liveness(flow.blocks, "ref"), _sources(flow)
    if _keep_while_accessed(flow, liveness):
        liveness = ir.Liveness(flow.blocks, "ref")
    flows = _flows(flow, set())

    def spread(members: int) -> int:
        return liveness.set_of(_reached(liveness.members(members), flows))

    counted, from_memory = spread(liveness.set_of(new)), liveness.set_of(borrowed)
    # Each variable that is counted brings a release, which may put others at risk.
    while (rest := from_memory & ~counted) and (more := _at_risk(flow, liveness, counted) & rest):
        counted = spread(counted | more)
    owned = counted
    if may_be_lazy and counted & from_memory:
        flows = _flows(flow, borrowed)
        needy = _usually_at_risk(flow, liveness) | _taken_out(flow, liveness)
        owned = spread(counted & (~from_memory | needy))
        for live in _live_sets(flow, liveness):
            while (lazy := live & counted & ~owned).bit_count() > MOST_LAZY:
                owned |= spread(lazy & -lazy)
    return Ownership(liveness, owned, counted & ~owned, from_memory & ~counted)


def _keep_while_accessed(flow: ir.Flow, liveness: ir.Liveness) -> bool:
    """Makes each access to memory within an object a use of it. Gives whether any was not yet."""
    is_changed, given = False, liveness.set_of(flow.blocks[0].parameters)
    for block in flow.blocks:
        live, kept = liveness.before_each(block), given
        for at, each in reversed(list(enumerate(block.operations))):
            for address in each.addresses:
                base = ir.derivation(address, flow.definitions).base
                if missing := liveness.set_of([base]) & ~live[at] & ~kept:
                    block.operations.insert(at + 1, ir.Operation("keep", (), (base,)))
                    is_changed, kept = True, kept | missing
    return is_changed


def _flows(flow: ir.Flow, lazy: set[ir.Variable]) -> dict[ir.Atom, list[ir.Variable]]:
    """The parameters that each atom is given to, but for `lazy` ones on an unusual way in."""
    flows: dict[ir.Atom, list[ir.Variable]] = defaultdict(list)
    for block in flow.blocks:
        for edge in block.edges:
            for parameter, argument in zip(edge.block.parameters, edge.arguments, strict=True):
                if not (parameter in lazy and block not in flow.usual and edge.block in flow.usual):
                    flows[argument].append(parameter)
    return flows


def _reached(start: list[ir.Variable], flows: dict[ir.Atom, list[ir.Variable]]) -> set[ir.Variable]:
    found, pending = set(start), start.copy()
    while pending:
        new = [each for each in flows[pending.pop()] if each not in found]
        found.update(new)
        pending += new
    return found


def _sources(flow: ir.Flow) -> tuple[list[ir.Variable], set[ir.Variable]]:
    """The new references; and those that may have been borrowed from memory."""
    new, borrowed = list[ir.Variable](), list[ir.Variable]()
    for block in flow.blocks:
        for each in block.operations:
            if each.results and not each.is_constant_borrow:
                (borrowed if each.opcode == "borrow" else new).extend(each.results)
    return new, _reached(borrowed, _flows(flow, set()))


def _set_polls_aside(flow: ir.Flow) -> bool:
    """In a loop that follows references, makes the poll an unusual block of its own."""
    headers = [each for each in flow.loops if any(p.kind == "ref" for p in each.parameters)]
    borrowed = _sources(flow)[1] if headers else set()
    headers = [
        each
        for each in headers
        if each.operations[0].opcode == "poll" and not borrowed.isdisjoint(each.parameters)
    ]
    for header in headers:
        poll, *others = header.operations
        rest, is_signalled = ir.Block([], others, header.edges), ir.Variable("i1")
        header.edges = [ir.Edge(ir.jumping_to(ir.Edge(rest), [poll])), ir.Edge(rest)]
        header.operations = [
            ir.Operation("signalled", (is_signalled,), ()),
            ir.Operation("branch", (), (is_signalled,), False),
        ]
    return bool(headers)


def _at_risk(flow: ir.Flow, liveness: ir.Liveness, counted: int) -> int:
    """What is live after some point where Python code may run."""
    found = 0
    for block in flow.blocks:
        live = liveness.before_each(block)
        if liveness.set_of(block.parameters) & counted & ~live[0]:
            found |= live[0]
        for operation, before, after in zip(block.operations, live, live[1:], strict=False):
            found |= liveness.on_error(operation)
            dying = (before | liveness.set_of(operation.results)) & counted & ~after
            if (dying and operation.opcode != "give") or operation.runs_python:
                found |= after
        for edge in block.edges:
            needed = liveness.live_in[edge.block]
            if live[-1] & counted & ~needed & ~liveness.set_of(edge.arguments):
                found |= needed | liveness.set_of(edge.block.parameters)
    return found


def _usually_at_risk(flow: ir.Flow, liveness: ir.Liveness) -> int:
    """What must have a true count: for a handler, a usual call, or code that reads counts."""
    found = 0
    for block in flow.blocks:
        for each, after in zip(block.operations, liveness.before_each(block)[1:], strict=True):
            found |= liveness.on_error(each)
            if block not in flow.usual:  # where a count costs less code than a hold
                found |= liveness.set_of(each.results)
            reads_count = (
                isinstance(each.detail, ir.Access) and each.detail.region is ir.Region.COUNT
            )
            if reads_count or (block in flow.usual and each.runs_python):
                found |= after | (liveness.set_of(each.operands) if each.opcode != "invoke" else 0)
    return found


def _taken_out(flow: ir.Flow, liveness: ir.Liveness) -> int:
    """What is live while a slot like the one that it came from is overwritten.

    That is often the very slot, as in popping a stack, and the reference is then the last.
    """
    slots: dict[object, list[ir.Variable]] = defaultdict(list)
    for each in flow.definitions.values():
        if each.opcode == "borrow":
            slots[_slot_of(each.operands[0], flow)] += each.results
    found, flows, alike = 0, _flows(flow, set()), dict[object, int]()
    for block in flow.usual:
        if any(each.opcode == "adopt" for each in block.operations):
            for each, live in zip(block.operations, liveness.before_each(block), strict=False):
                if each.opcode == "adopt":
                    if (slot := _slot_of(each.operands[0], flow)) not in alike:
                        alike[slot] = liveness.set_of(_reached(slots[slot], flows))
                    found |= live & alike[slot]
    return found


def _slot_of(loaded: ir.Atom, flow: ir.Flow) -> object:
    """Equal for what was loaded from one field of two records, or from two lists."""
    match flow.definitions.get(loaded):
        case ir.Operation("select", _, (_, _, held)):
            return _slot_of(held, flow)
        case ir.Operation("load", _, (address,), access):
            distance = 0
            while (step := flow.definitions.get(address)) and step.opcode == "offset":
                address, distance = (
                    step.operands[0],
                    distance + (ir.integer_in(step.operands[1]) or 0),
                )
            return access, distance
    return None


def _live_sets(flow: ir.Flow, liveness: ir.Liveness) -> Iterator[int]:
    for block in flow.blocks:
        live = liveness.before_each(block)
        yield live[0] | liveness.set_of(block.parameters)
        yield from live
