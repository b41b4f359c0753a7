"""Chooses the functions that are worth all of LLVM's passes, which can take longer than the rest.

The transforms have inlined, and removed repeated loads and checks. What LLVM adds is mostly for
arithmetic and for loops of it. Code that follows references and calls CPython gains a few per cent.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from packed._compiler import ir

_BUDGET = 1200  # operations, in functions that gain little
_HUGE = 2500
_LONG_LOOP = 600  # operations: LLVM neither unrolls nor vectorises one
_VAST = 800_000  # characters, which are about 25,000 instructions
_SPARSE = 16  # operations for each one on objects, in code that mostly computes
_LONGEST_REDUCTION = 24
_ASSOCIATIVE = ("add", "sub", "mul", "and", "or", "xor", "select")
_ON_OBJECTS = ("invoke", "routine", "incref", "decref", "sweep")
_ON_FLOATS = ("fadd", "fsub", "fmul", "fdiv")


def worth_optimising(flows: Mapping[ir.Function, ir.Flow]) -> set[ir.Function]:
    """Those that compute, and the smallest of the others. The first of `flows` is the entry."""
    entry, *others = flows
    # Outside its loops, the entry runs once for each call from Python.
    candidates = [entry, *others] if flows[entry].loops else others
    chosen, spare = set(), _BUDGET
    for function in sorted(candidates, key=lambda each: _size(flows[each].blocks)):
        if _computes(flows[function]) or (spare := spare - _size(flows[function].blocks)) >= 0:
            chosen.add(function)
    # Two modules cost more than a small entry does, and hide its constants from what it calls.
    is_cheap = chosen and chosen >= set(others) and _size(flows[entry].blocks) <= spare
    return chosen | {entry} if is_cheap else chosen


def attributes_for(body: str) -> str:
    """Even LLVM's code generator takes quadratic time over a value that has thousands of uses."""
    return " noinline optnone" if len(body) > _VAST else ""


def has_long_reduction(flow: ir.Flow) -> bool:
    """LLVM's SLP vectoriser takes cubic time over one, even if it lies along many branches."""
    lengths: dict[ir.Atom, int] = {}
    for block in flow.blocks:
        for each in block.operations:
            may_reorder = each.opcode in _ASSOCIATIVE or (each.opcode in _ON_FLOATS and each.detail)
            if may_reorder and each.results:
                lengths[each.results[0]] = 1 + max(lengths.get(atom, 0) for atom in each.operands)
        for edge in block.edges:
            for to, atom in edge.bindings():
                lengths[to] = max(lengths.get(to, 0), lengths.get(atom, 0))
    return max(lengths.values(), default=0) > _LONGEST_REDUCTION


def _computes(flow: ir.Flow) -> bool:
    """Whether it is mostly arithmetic, or has a loop that is nothing else and fills or adds up."""
    objects, floats = _work_on_objects(flow.usual), _count(flow.usual, _ON_FLOATS)
    loops = [each.blocks for each in flow.loops.values() if each.is_innermost]
    is_long = min(map(_size, loops)) > _LONG_LOOP if loops else _size(flow.blocks) > _HUGE
    if is_long and not floats:
        return False
    if objects * _SPARSE <= _size(flow.usual) or objects <= 2 * floats:
        return True
    return any(
        _count(blocks, (*_ON_FLOATS, "store", "load_lanes")) and not _work_on_objects(blocks)
        for blocks in map(flow.usual.intersection, loops)
    )


def _size(blocks: Iterable[ir.Block]) -> int:
    return sum(len(block.operations) for block in blocks)


def _count(blocks: Iterable[ir.Block], opcodes: tuple[str, ...]) -> int:
    return sum(each.opcode in opcodes for each in ir.operations_in(blocks))


def _work_on_objects(blocks: Iterable[ir.Block]) -> int:
    return sum(
        each.opcode in _ON_OBJECTS and ir.Effect.NEEDS_GIL in each.effects
        for each in ir.operations_in(blocks)
    )
