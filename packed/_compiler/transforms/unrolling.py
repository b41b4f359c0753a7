"""Writes out an inner loop of a few passes, so that the loop around it can become a fast loop."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.transforms.simplify import simplify

_MOST_PASSES = 4
_LARGEST = 120  # operations in all the copies of one loop
_CALLS = ("call", "invoke", "routine", "parallel")  # with these, no fast loop would follow


def unroll_short_loops(function: ir.Function) -> None:
    """Counts must not have been written out."""
    flow = ir.Flow(function)
    counts = ((loop, _passes_of(loop, flow)) for loop in flow.loops.values() if loop.is_innermost)
    chosen = [(loop, passes) for loop, passes in counts if passes and _pays(loop, passes, flow)]
    if not chosen:
        return
    liveness = ir.Liveness(flow.blocks)
    plans = [(loop, n, flow.entries(loop)) for loop, n in chosen if _is_closed(loop, liveness)]
    for loop, passes, entries in plans:
        header = loop.header
        header.operations = [each for each in header.operations if each.opcode != "poll"]
        inward, onward = header.edges
        header.goto(inward)
        for _ in range(passes):
            copies = ir.copy_blocks(list(loop.blocks), {})
            for edge in entries:
                edge.block = copies[header]
            entries = [e for b in copies.values() for e in b.edges if e.block is copies[header]]
        for edge in entries:  # the header itself is left to end the loop
            edge.block = header
        header.edges = [onward]
    simplify(function)


def _passes_of(loop: ir.Loop, flow: ir.Flow) -> int | None:
    """If its header counts by ones from a constant to a constant."""
    counter = flow.counter(loop)
    if counter is None or counter.test.detail != "slt":
        return None
    (start, *others), stop = set(map(ir.integer_in, counter.starts)), ir.integer_in(counter.limit)
    return None if others or start is None or stop is None else max(stop - start, 0)


def _pays(loop: ir.Loop, passes: int, flow: ir.Flow) -> bool:
    around = [it for it in flow.loops.values() if it is not loop and loop.header in it.blocks]
    size = sum(each.opcode not in ("keep", "jump") for each in loop.operations())
    if not around or passes > _MOST_PASSES or passes * size > _LARGEST:
        return False
    usual = (each for block in around[0].blocks if block in flow.usual for each in block.operations)
    return not any(each.opcode in _CALLS for each in usual)


def _is_closed(loop: ir.Loop, liveness: ir.Liveness) -> bool:
    """Whether what it defines is used elsewhere only once its header has ended it."""
    ways_out = [to for block in loop.blocks for to in block.successors() if to not in loop.blocks]
    ways_out.remove(loop.header.edges[1].block)
    defined = liveness.set_of(loop.variables())
    return not any(liveness.live_in[way] & defined for way in ways_out)
