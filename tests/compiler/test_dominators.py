"""Which blocks lie on every path to which."""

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
