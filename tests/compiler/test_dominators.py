"""Which blocks lie on every path to which."""

import random
import tracemalloc
from itertools import pairwise

from packed._compiler import ir


def peak_for_a_row_of(count):
    blocks = [ir.Block() for _ in range(count)]
    for block, following in pairwise(blocks):
        ir.Emitter(block).jump(following)
    tracemalloc.start()
    try:
        dominators = ir.Dominators(blocks)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert dominators.completes_before(blocks[0], blocks[-1])
    assert not dominators.dominates(blocks[-1], blocks[-2])
    return peak


def test_dominators_take_linear_memory():
    assert peak_for_a_row_of(30_000) < 15 * peak_for_a_row_of(3000)  # past the shared small ints


def test_a_loop_is_closed_only_by_the_blocks_that_its_header_dominates():
    for chooser in map(random.Random, range(500)):
        blocks = [ir.Block([], [ir.statement("branch")]) for _ in range(7)]
        for block in blocks:
            block.edges = list(map(ir.Edge, chooser.choices(blocks[1:], k=chooser.randint(1, 2))))
        flow = ir.Flow(ir.Function("f", blocks[0]))
        for header, sources in flow.predecessors.items():
            latches = [b for b in dict.fromkeys(sources) if flow.dominators.dominates(header, b)]
            assert (flow.loops[header].latches if header in flow.loops else []) == latches
        for header, loop in flow.loops.items():
            assert next(iter(loop.blocks)) is header
            assert all(flow.dominators.dominates(header, block) for block in loop.blocks)
