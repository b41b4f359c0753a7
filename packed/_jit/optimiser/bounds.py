"""Code, run before a loop, that finds how far its counters can go and whether its accesses meet."""

from packed._jit.optimiser.ir_text import Block
from packed._jit.optimiser.loops import Stepping

# Keeps a count times a step within 64 bits. The original loop does any iterations beyond it.
MOST_ITERATIONS = (1 << 32) - 1

NEGATIONS = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_MIRRORS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def count_while(block: Block, predicate: str, left: Stepping, right: Stepping) -> str | None:
    """A number of first iterations in which the comparison holds; None if both sides move."""
    sign, relation = predicate[:-2], predicate[-2:]
    if right.step:
        left, right, relation = right, left, _MIRRORS.get(relation, relation)
    if right.step:
        return None
    first, limit = (block.value(f"freeze i64 {side.start}") for side in (left, right))
    holds = block.value(f"icmp {sign}{relation} i64 {first}, {limit}")
    count = "-1"
    if left.step:
        rises = left.step > 0
        if relation == "eq":
            return "0"
        if relation != "ne" and rises != (relation in ("lt", "le")):  # it holds until it wraps
            lowest = -(1 << 63) if sign == "s" else 0
            limit = str(~lowest if rises else lowest)
        high, low = (limit, first) if rises else (first, limit)
        count = block.value(f"udiv i64 {block.value(f'sub i64 {high}, {low}')}, {abs(left.step)}")
    return block.value(f"select i1 {holds}, i64 {count}, i64 0")


Extent = tuple[Stepping, int]  # an address, and the bytes touched there in each iteration


def _range(block: Block, extent: Extent, count: str) -> tuple[str, str]:
    (start, step), size = extent
    first = block.value(f"freeze i64 {block.value(f'ptrtoint ptr {start} to i64')}")
    travel = block.value(f"mul i64 {block.value(f'sub i64 {count}, 1')}, {step}")
    last = block.value(f"add i64 {first}, {travel}")
    low, high = (first, last) if step >= 0 else (last, first)
    return low, block.value(f"add i64 {high}, {size}")


def never_meet(block: Block, one: Extent, other: Extent, count: str, may_be_same: bool) -> str:
    """Whether no byte is touched by both. `may_be_same` lets them share within each iteration."""
    (low, high), (other_low, other_high) = (_range(block, each, count) for each in (one, other))
    reasons = [f"icmp ule i64 {high}, {other_low}", f"icmp ule i64 {other_high}, {low}"]
    steps = {abs(each[0].step) for each in (one, other)} - {0}
    if len(steps) == 1 and (row := steps.pop()) >= max(one[1], other[1]):
        gap = block.value(f"sub i64 {other_low}, {low}")
        if may_be_same and one[0].step == other[0].step:
            reasons.append(f"icmp eq i64 {gap}, 0")
        if (slack := row - one[1] - other[1]) >= 0:  # they may be different fields of the rows
            positive = block.value(f"add i64 {gap}, {(1 << 62) // row * row}")
            beyond = block.value(f"sub i64 {block.value(f'urem i64 {positive}, {row}')}, {one[1]}")
            reasons.append(f"icmp ule i64 {beyond}, {slack}")
    result = "false"
    for reason in reasons:
        result = block.value(f"or i1 {result}, {block.value(reason)}")
    return result
