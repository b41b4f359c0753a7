"""Makes a function of the passes of each `prange` loop, before anything is inlined."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.ir import markers


def outline_chunks(function: ir.Function) -> list[ir.Function]:
    """Each takes a chunk's number, start and stop, the number of chunks, and what else it uses."""
    found = []
    while block := next((b for b in function.blocks() if _marker_in(b, markers.BEGIN)), None):
        found.append(_outline(function, block))
    return found


def _marker_in(block: ir.Block, marker: object) -> ir.Operation | None:
    return next((each for each in block.operations if each.detail is marker), None)


def _outline(function: ir.Function, before: ir.Block) -> ir.Function:
    begin = _marker_in(before, markers.BEGIN)
    assert begin is not None
    chunk, start, stop, count, first, end = begin.operands
    entry = ir.cut_at(before, begin)
    ir.Emitter(before).jump(entry)
    blocks = ir.postorder(entry, lambda b: [] if _marker_in(b, markers.END) else b.successors())[
        ::-1
    ]
    ((last, marker),) = [(b, each) for b in blocks if (each := _marker_in(b, markers.END))]
    after = ir.cut_at(last, marker)
    ir.Emitter(last).jump(after)
    inside = {each for block in blocks for each in block.defined()}
    liveness = ir.Liveness(function.blocks())
    results = [each for each in liveness.members(liveness.live_in[after]) if each in inside]
    last.operations[-1], last.edges = ir.Operation("return", (), tuple(results)), []
    blocks = ir.postorder(entry, ir.Block.successors)[::-1]
    used = dict.fromkeys(
        [chunk, start, stop, count, *(a for block in blocks for a in block.used())]
    )
    given = [each for each in used if isinstance(each, ir.Variable) and each not in inside]
    names: dict[ir.Atom, ir.Atom] = {}
    parameters = ir.fresh(given, names)
    body = ir.Function(function.name, ir.copy_blocks(blocks, names)[entry])
    body.entry.parameters, body.results = parameters, tuple(each.kind for each in results)
    arguments = chunk, first, end, count, *given[4:]
    before.operations.insert(
        -1, ir.Operation("call", tuple(results), arguments, body, ir.unwinding())
    )
    before.edges[0].block = after
    return body
