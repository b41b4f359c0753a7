"""Says why a loop has no vector code, for `explain`. The compiler itself never asks."""

from __future__ import annotations

from collections.abc import Iterator

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.usual_path import Path, Unsuitable

NO_GAIN = "the compiler expects no gain from it"
_OBJECTS = "it uses Python objects"


def obstacle_in(function: ir.Function, loop: ir.Loop, flow: ir.Flow) -> str:
    """The likeliest cause, to follow "because". The loop is as `add_fast_loops` would find it."""
    try:
        path = Path(function, loop, flow)
    except Unsuitable:
        usual = ir.operations_in(block for block in loop.blocks if block in flow.usual)
        found = sorted(filter(None, map(_call_in, usual)), key=_OBJECTS.__eq__)
        return found[0] if found else "it is too long"
    path.assume_no_new_extreme()
    return next(_obstacles_on(Analysis(path)), NO_GAIN)


def _call_in(operation: ir.Operation) -> str | None:
    if operation.opcode == "call":
        return f"it calls {operation.callee.name}, which is not inlined"
    if operation.opcode == "store" and operation.access.region is ir.Region.SHAPE:
        return "it resizes or reorders a container"
    if operation.opcode == "poll" or ir.Effect.NEEDS_GIL not in operation.effects:
        return "it calls into C" if operation.opcode in ("routine", "copy", "zero") else None
    return _OBJECTS


def _obstacles_on(analysis: Analysis) -> Iterator[str]:
    path = analysis.path
    if not analysis.limits:
        yield "the number of its passes is not known when it starts"
    work = [each for each in path.operations if not all(map(analysis.is_invariant, each.results))]
    yield from filter(None, map(_call_in, work))
    if any(each.kind == "ref" for each in analysis.varying):
        yield _OBJECTS
    accesses = analysis.accesses
    if any(o.opcode == "store" and not analysis.is_linear(o.operands[0]) for o in accesses):
        yield "it stores at an index that it has read, so two passes could meet"
    yield from filter(None, map(_scalar_only, work))
    for parameter, result in path.results.items():
        if not (
            analysis.is_linear(parameter)
            or result in analysis.extremes
            or _is_total(analysis, result)
        ):
            yield "each pass needs a value from the one before"
    if not all(analysis.is_linear(each.operands[0]) for each in accesses):
        yield "it reads at an index that it has read"
    sums = (o for o in work if o.opcode in ("fadd", "fsub") and o.result in analysis.totals)
    if any(not isinstance(o.detail, frozenset) or not o.detail & {"reassoc", "fast"} for o in sums):
        yield "it adds floats in Python's order; fastmath=True lets that go"
    if any(analysis.step(each.operands[0]) not in (0, each.size) for each in accesses):
        yield "the values that it uses do not lie side by side, as they do in a Pile"
    yield from _crossings(analysis, accesses)


def _is_total(analysis: Analysis, result: object) -> bool:
    """Whether it is a sum whose value on the way is never stored."""
    stores = (each for each in analysis.path.operations if each.opcode == "store")
    kept = [each.operands[1] for each in stores if each not in analysis.cells.values()]
    return result in analysis.totals and analysis.totals.keys().isdisjoint(kept)


def _scalar_only(operation: ir.Operation) -> str | None:
    if operation.opcode in ("sdiv", "srem", "udiv", "urem"):
        is_constant = ir.integer_in(operation.operands[1]) is not None
        return None if is_constant else "it divides integers by a variable"
    if operation.opcode != "math":
        return None
    assert isinstance(operation.detail, tuple)
    name, flags = operation.detail
    if ir.is_intrinsic(name, flags):
        return None
    return f"{name} has no vector form" + " without fastmath=True" * (name in ir.APPROXIMATE_MATHS)


def _crossings(analysis: Analysis, accesses: list[ir.Operation]) -> Iterator[str]:
    """For loads and stores of one column at different indexes."""
    loads = [each for each in accesses if each.opcode == "load"]
    for store in (each for each in accesses if each.opcode == "store"):
        lane = store.access.lane
        if lane and any(
            o.detail == store.detail and o.operands[0] is not store.operands[0] for o in loads
        ):
            yield "a pass may read what another has stored"
