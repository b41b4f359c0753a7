"""Says why a loop has no vector code, for `explain`. The compiler itself never asks."""

from __future__ import annotations

from collections.abc import Iterator

from packed._compiler.ir.control_flow import callee_of
from packed._compiler.ir.loops import Flow, Loop
from packed._compiler.ir.nodes import Effect, Function, Operation, Region
from packed._compiler.ir.opcodes import APPROXIMATE_MATHS, effects_of, is_intrinsic
from packed._compiler.transforms.effects import access_of
from packed._compiler.transforms.fast_loops.accesses import accesses_in, size_of
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.paths import Path, Unsuitable
from packed._compiler.transforms.folding import integer_in

NO_GAIN = "the compiler expects no gain from it"
_OBJECTS = "it uses Python objects"


class _Survey(Analysis):
    """Takes any loop, where its base takes only those that are worth copying."""

    def _classify_conditions(self) -> None:
        self.ends_early = False
        for each in self.path.operations:
            for condition in self.split(each.operands[0]) if each in self.path.exits else ():
                if self._is_limit(condition):
                    self.limits.append(self.definitions[condition.atom])
                elif each in self.path.breaks and not self.is_invariant(condition.atom):
                    self.ends_early = True


def obstacle_in(function: Function, loop: Loop, flow: Flow) -> str:
    """The likeliest cause, to follow "because". The loop is as `add_fast_loops` would find it."""
    try:
        path = Path(function, loop, flow)
    except Unsuitable:
        usual = [each for block in loop.blocks if block in flow.usual for each in block.operations]
        found = sorted(filter(None, map(_call_in, usual)), key=_OBJECTS.__eq__)
        return found[0] if found else "it is too long"
    return next(_obstacles_on(_Survey(path, flow)), NO_GAIN)


def _call_in(operation: Operation) -> str | None:
    if operation.opcode == "call":
        return f"it calls {callee_of(operation).name}, which is not inlined"
    if operation.opcode == "store" and access_of(operation).region is Region.SHAPE:
        return "it resizes or reorders a container"
    if operation.opcode == "poll" or Effect.NEEDS_GIL not in effects_of(operation):
        return "it calls into C" if operation.opcode in ("routine", "copy", "zero") else None
    return _OBJECTS


def _obstacles_on(survey: _Survey) -> Iterator[str]:
    path = survey.path
    if not survey.limits:
        yield "the number of its passes is not known when it starts"
    if survey.ends_early:
        yield "it can end early, on what it reads"
    work = [each for each in path.operations if not all(map(survey.is_invariant, each.results))]
    yield from filter(None, map(_call_in, work))
    if any(each.kind == "ref" for each in survey.varying):
        yield _OBJECTS
    accesses = accesses_in(survey)
    if any(o.opcode == "store" and not survey.is_linear(o.operands[0]) for o in accesses):
        yield "it stores at an index that it has read, so two passes could meet"
    yield from filter(None, map(_scalar_only, work))
    for parameter, result in zip(path.entry.parameters, path.results, strict=True):
        if not (
            survey.is_linear(parameter) or result in survey.extremes or _is_total(survey, result)
        ):
            yield "each pass needs a value from the one before"
    if not all(survey.is_linear(each.operands[0]) for each in accesses):
        yield "it reads at an index that it has read"
    sums = (o for o in work if o.opcode in ("fadd", "fsub") and o.results[0] in survey.totals)
    if any(not isinstance(o.detail, frozenset) or not o.detail & {"reassoc", "fast"} for o in sums):
        yield "it adds floats in Python's order; fastmath=True lets that go"
    if any(survey.step(each.operands[0]) not in (0, size_of(each)) for each in accesses):
        yield "the values that it uses do not lie side by side, as they do in a Pile"
    yield from _crossings(survey, accesses)


def _is_total(survey: _Survey, result: object) -> bool:
    """Whether it is a sum whose value on the way is never stored."""
    stores = (each for each in survey.path.operations if each.opcode == "store")
    kept = [each.operands[1] for each in stores if each not in survey.cells.values()]
    return result in survey.totals and survey.totals.keys().isdisjoint(kept)


def _scalar_only(operation: Operation) -> str | None:
    if operation.opcode in ("sdiv", "srem", "udiv", "urem"):
        is_constant = integer_in(operation.operands[1]) is not None
        return None if is_constant else "it divides integers by a variable"
    if operation.opcode != "math":
        return None
    assert isinstance(operation.detail, tuple)
    name, flags = operation.detail
    if is_intrinsic(name, flags):
        return None
    return f"{name} has no vector form" + " without fastmath=True" * (name in APPROXIMATE_MATHS)


def _crossings(survey: _Survey, accesses: list[Operation]) -> Iterator[str]:
    """For loads and stores of one column at different indexes."""
    loads = [each for each in accesses if each.opcode == "load"]
    for store in (each for each in accesses if each.opcode == "store"):
        lane = access_of(store).lane
        if lane and any(
            o.detail == store.detail and o.operands[0] is not store.operands[0] for o in loads
        ):
            yield "a pass may read what another has stored"
