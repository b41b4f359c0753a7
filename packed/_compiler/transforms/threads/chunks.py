"""Makes a function of the passes of each `prange` loop, before anything is inlined."""

from __future__ import annotations

from collections.abc import Iterable

from packed._compiler.ir import markers
from packed._compiler.ir.control_flow import blocks_of, postorder, successors
from packed._compiler.ir.editing import copy_blocks, fresh
from packed._compiler.ir.liveness import Liveness
from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Operation, Variable
from packed._compiler.transforms.threads.pins import unwinding


def outline_chunks(function: Function) -> list[Function]:
    """Each takes a chunk's number, start and stop, the number of chunks, and what else it uses."""
    found = []
    while block := next((b for b in blocks_of(function) if _marker_in(b, markers.BEGIN)), None):
        found.append(_outline(function, block))
    return found


def _marker_in(block: Block, marker: object) -> Operation | None:
    return next((each for each in block.operations if each.detail is marker), None)


def cut_at(block: Block, marker: Operation, parameters: Iterable[Variable] = ()) -> Block:
    """Takes an operation out, and gives a new block of all that followed it."""
    at = block.operations.index(marker)
    rest = Block([*parameters], block.operations[at + 1 :], block.edges)
    block.operations[at:], block.edges = [Operation("jump", (), ())], [Edge(rest)]
    return rest


def _outline(function: Function, before: Block) -> Function:
    begin = _marker_in(before, markers.BEGIN)
    assert begin is not None
    chunk, start, stop, count, first, end = begin.operands
    entry = cut_at(before, begin)
    blocks = postorder(entry, lambda b: [] if _marker_in(b, markers.END) else successors(b))[::-1]
    ((last, marker),) = [(b, each) for b in blocks if (each := _marker_in(b, markers.END))]
    after = cut_at(last, marker)
    inside = {v for b in blocks for o in b.operations for v in o.results}
    inside.update(parameter for block in blocks for parameter in block.parameters)
    liveness = Liveness(blocks_of(function))
    results = [each for each in liveness.members(liveness.live_in[after]) if each in inside]
    last.operations[-1], last.edges = Operation("return", (), tuple(results)), []
    blocks = postorder(entry, successors)[::-1]
    used = [atom for block in blocks for each in block.operations for atom in each.operands]
    used += [atom for block in blocks for edge in block.edges for atom in edge.arguments]
    leading = [each for each in (chunk, start, stop, count) if isinstance(each, Variable)]
    others = [
        each
        for each in dict.fromkeys(used)
        if isinstance(each, Variable) and each not in inside and each not in leading
    ]
    names: dict[Atom, Atom] = {}
    parameters = fresh([*leading, *others], names)
    body = Function(function.name, copy_blocks(blocks, names)[entry])
    body.entry.parameters, body.results = parameters, tuple(each.kind for each in results)
    arguments = chunk, first, end, count, *others
    before.operations.insert(-1, Operation("call", tuple(results), arguments, body, unwinding()))
    before.edges = [Edge(after)]
    return body
