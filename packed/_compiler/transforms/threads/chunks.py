"""Makes a function of the passes of each `prange` loop, before anything is inlined."""

from __future__ import annotations

from packed._compiler.ir import markers
from packed._compiler.ir.control_flow import blocks_of, postorder, successors
from packed._compiler.ir.editing import copy_blocks, cut_at, fresh
from packed._compiler.ir.emitter import Emitter, unwinding
from packed._compiler.ir.liveness import Liveness
from packed._compiler.ir.nodes import Atom, Block, Function, Operation, Variable


def outline_chunks(function: Function) -> list[Function]:
    """Each takes a chunk's number, start and stop, the number of chunks, and what else it uses."""
    found = []
    while block := next((b for b in blocks_of(function) if _marker_in(b, markers.BEGIN)), None):
        found.append(_outline(function, block))
    return found


def _marker_in(block: Block, marker: object) -> Operation | None:
    return next((each for each in block.operations if each.detail is marker), None)


def _outline(function: Function, before: Block) -> Function:
    begin = _marker_in(before, markers.BEGIN)
    assert begin is not None
    chunk, start, stop, count, first, end = begin.operands
    entry = cut_at(before, begin)
    Emitter(before).jump(entry)
    blocks = postorder(entry, lambda b: [] if _marker_in(b, markers.END) else successors(b))[::-1]
    ((last, marker),) = [(b, each) for b in blocks if (each := _marker_in(b, markers.END))]
    after = cut_at(last, marker)
    Emitter(last).jump(after)
    inside = {each for block in blocks for each in block.defined()}
    liveness = Liveness(blocks_of(function))
    results = [each for each in liveness.members(liveness.live_in[after]) if each in inside]
    last.operations[-1], last.edges = Operation("return", (), tuple(results)), []
    blocks = postorder(entry, successors)[::-1]
    used = dict.fromkeys(
        [chunk, start, stop, count, *(a for block in blocks for a in block.used())]
    )
    given = [each for each in used if isinstance(each, Variable) and each not in inside]
    names: dict[Atom, Atom] = {}
    parameters = fresh(given, names)
    body = Function(function.name, copy_blocks(blocks, names)[entry])
    body.entry.parameters, body.results = parameters, tuple(each.kind for each in results)
    arguments = chunk, first, end, count, *given[4:]
    before.operations.insert(-1, Operation("call", tuple(results), arguments, body, unwinding()))
    before.edges[0].block = after
    return body
