"""Runs the chunks of each `prange` loop on the pool, or says why it stays on one thread."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Container, Sequence
from functools import partial

from packed import _core
from packed._compiler.ir import markers
from packed._compiler.ir.control_flow import (
    blocks_of,
    callee_of,
    operations_of,
    reachable_functions,
)
from packed._compiler.ir.editing import copy_blocks, jumping_to
from packed._compiler.ir.loops import Flow
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Edge,
    Effect,
    Function,
    Kind,
    Literal,
    ObjectAddress,
    Operation,
    Place,
    Region,
    Routine,
    Variable,
    width_of,
)
from packed._compiler.transforms.threads.footprints import Footprint
from packed._compiler.transforms.threads.gil import Survey, hold_buffers, keeping
from packed._compiler.transforms.threads.polynomials import Polynomial
from packed._compiler.transforms.threads.races import Race, Tests, tests_for

_COUNT_CHUNKS = Routine("count_chunks", "i64", ("i64", "i64", "i64"), Effect.ANY)
_IF_APART = Routine("chunks_if_apart", "i64", ("i64", "ref", "ref", "ref"), Effect.ANY)
_IF_UNREPEATED = Routine("chunks_if_unrepeated", "i64", ("i64", "ref", "ref"), Effect.ANY)
_IF_TRUE = Routine("chunks_if_true", "i64", ("i64", "i64", "ref"), Effect.ANY)
_WORTH_A_CHUNK = 300_000  # operations
_SLOW = 20  # what a function of libm or of the runtime counts as
_RESULTS = Access(Region.DATA, "results")


def split_loops(entry: Function, bodies: Container[Function]) -> set[Function]:
    """Gives the functions that may now run within a chunk."""
    functions, survey = reachable_functions(entry), Survey()
    reasons = {place: why for function in functions for place, why in _take_reasons(function)}
    in_chunks: set[Function] = set()
    for function in functions:
        flow = Flow(function)
        calls = {
            each.operands[3]: (block, each)
            for block in flow.blocks
            for each in block.operations
            if each.opcode == "call" and each.detail in bodies
        }
        for before, plan in _plans(flow):
            place = _constant(plan.operands[0])
            assert isinstance(place, Place)
            if place in reasons or plan.results[0] not in calls:
                _make_serial(plan)
                continue
            block, call = calls[plan.results[0]]
            try:
                if function in survey.reached([call]):
                    raise Race("it calls the function that it is in")
                _require_no_objects(flow, before, call, survey)
                footprint = Footprint(flow, before, call)
                tests = tests_for(footprint)
            except Race as race:
                reasons[place] = str(race)
                _make_serial(plan)
                continue
            for nested in survey.reached([call]):
                for _, inner in _plans(Flow(nested)):
                    _make_serial(inner)
            code = _Code(plan.on_error)
            results = _start(code, plan, call, footprint, tests, place, survey)
            at = before.operations.index(plan)
            before.operations[at : at + 1] = code.operations
            at = block.operations.index(call)
            block.operations[at : at + 1] = _fetch(call, results)
            in_chunks.update(survey.reached(code.operations))
    for place, why in reasons.items():
        _warn(place, why)
    return in_chunks


def _constant(atom: Atom) -> object:
    assert isinstance(atom, ObjectAddress)
    return atom.value


def _take_reasons(function: Function) -> list[tuple[object, str]]:
    found = [each for each in operations_of(function) if each.detail is markers.SERIAL]
    for block in blocks_of(function) if found else ():
        block.operations = [each for each in block.operations if each.detail is not markers.SERIAL]
    return [(_constant(each.operands[0]), str(_constant(each.operands[1]))) for each in found]


def _plans(flow: Flow) -> list[tuple[Block, Operation]]:
    return [(b, each) for b in flow.blocks for each in b.operations if each.detail is markers.PLAN]


def _make_serial(plan: Operation) -> None:
    plan.opcode, plan.detail, plan.on_error = "add", None, None
    plan.operands = Literal("i64", 1), Literal("i64", 0)


def _warn(place: object, why: str) -> None:
    assert isinstance(place, Place)
    message = f"a prange loop in {place.code.co_qualname} runs on one thread, because {why}"
    warnings.warn_explicit(message, _core.PackedWarning, place.code.co_filename, place.line)


class _Warning:
    """Is given the objects that may overlap, if any. Says whether the loop stays serial."""

    def __init__(self, place: Place) -> None:
        self.warn, self.has_warned = partial(_warn, place), False

    def __call__(self, *objects: object) -> bool:
        numpy = sys.modules.get("numpy")
        are_arrays = numpy and objects and all(isinstance(each, numpy.ndarray) for each in objects)
        if numpy and are_arrays and not numpy.shares_memory(*objects):
            return False  # as with two columns of the same rows
        if not self.has_warned:
            cause = "share memory" if objects else "are indexed so that two passes may meet"
            self.warn(f"what it writes and what else it uses {cause}")
            self.has_warned = True
        return True


def _require_no_objects(flow: Flow, before: Block, call: Operation, survey: Survey) -> None:
    if obstacle := survey.obstacle([call]):
        line = _line_of(obstacle)
        raise Race(f"{f'line {line}' if line else 'it'} needs Python objects, or resizes something")
    earlier = [block for block in flow.blocks if flow.dominators.dominates(block, before)]
    at_hand: set[Atom] = {v for b in earlier for each in b.operations for v in each.results}
    at_hand.update(parameter for block in earlier for parameter in block.parameters)
    if any(isinstance(each, Variable) and each not in at_hand for each in call.operands[1:]):
        raise Race("it keeps a Python object from one pass to the next")


def _line_of(operation: Operation) -> int | None:
    """Where the traceback would say that it had failed."""
    block, seen = operation.on_error, set()
    while block is not None and block not in seen:
        seen.add(block)
        for each in block.operations:
            if isinstance(each.detail, Place):
                return each.detail.line
        block = block.edges[0].block if len(block.edges) == 1 else None
    return None


class _Code:
    """Operations that run one after another."""

    def __init__(self, on_error: Block | None = None) -> None:
        self.operations: list[Operation] = []
        self.on_error = on_error

    def emit(self, opcode: str, kind: Kind, *operands: Atom | int, detail: object = None) -> Atom:
        atoms = tuple(Literal("i64", each) if isinstance(each, int) else each for each in operands)
        handler = self.on_error if opcode == "routine" else None
        self.operations.append(Operation(opcode, (Variable(kind),), atoms, detail, handler))
        return self.operations[-1].results[0]

    def evaluate(self, polynomial: Polynomial, unknowns: dict[int, Atom]) -> Atom:
        total: Atom = Literal("i64", 0)
        for monomial, coefficient in polynomial.terms:
            term: Atom = Literal("i64", coefficient)
            for unknown in monomial:
                term = self.emit("mul", "i64", term, unknowns[unknown])
            total = self.emit("add", "i64", total, term)
        return total

    def result_places(self, results: Atom, chunk: Atom, kinds: Sequence[Kind]) -> list[Atom]:
        row = self.emit("offset", "ptr", results, self.emit("mul", "i64", chunk, _size_of(kinds)))
        return [self.emit("offset", "ptr", row, _size_of(kinds[:i])) for i in range(len(kinds))]


def _size_of(kinds: Sequence[Kind]) -> int:
    return sum(8 if kind == "ptr" else -(-width_of(kind) // 64) * 8 for kind in kinds)


def _start(
    code: _Code,
    plan: Operation,
    call: Operation,
    footprint: Footprint,
    tests: Tests,
    place: Place,
    survey: Survey,
) -> Atom:
    """Builds what runs all the chunks, and gives the address of their results."""
    body, (_, first, end) = callee_of(call), plan.operands
    span = code.emit(
        "sub", "i64", code.emit("math", "i64", end, first, detail=("smax", None)), first
    )
    count = code.emit("math", "i64", span, 2**63 - 1, detail=("umin", None))
    grain, has_floats = _grain(call, survey), any(kind[0] == "f" for kind in body.results)
    chunks = code.emit("routine", "i64", count, grain, has_floats, detail=_COUNT_CHUNKS)
    warning = ObjectAddress("ref", _Warning(place))
    for pair in tests.apart:
        chunks = code.emit("routine", "i64", chunks, *pair, warning, detail=_IF_APART)
    for array in tests.unrepeated:
        chunks = code.emit("routine", "i64", chunks, array, warning, detail=_IF_UNREPEATED)
    for each in tests.not_negative:
        margin = code.evaluate(each, footprint.outer)
        chunks = code.emit("routine", "i64", chunks, margin, warning, detail=_IF_TRUE)
    code.operations[-1].results = plan.results
    size = _core.runtime["MOST_CHUNKS"] * _size_of(body.results)
    results = code.emit("slot", "ptr", detail=size or 1)
    holds = hold_buffers(call.operands, survey.with_callees([call]))
    operands = count, *plan.results, first, results, *call.operands[3:]
    run = Operation("parallel", (), operands, _storing_results(body), plan.on_error)
    code.operations += [*holds, run, keeping(holds)]
    return results


def _grain(call: Operation, survey: Survey) -> int:
    """The passes that are worth a chunk. One that loops or calls may take any time."""
    operations = survey.usual(callee_of(call))
    if len(Flow(callee_of(call)).loops) > 1 or any(each.opcode == "call" for each in operations):
        return 1
    cost = sum(_SLOW if each.opcode in ("math", "routine") else 1 for each in operations)
    return max(1, _WORTH_A_CHUNK // max(cost, 1))


def _storing_results(body: Function) -> Function:
    """A copy, whose start and stop count from a `first`, and which leaves its results in memory."""
    copies = copy_blocks(blocks_of(body), {})
    inner, code = copies[body.entry], _Code()
    chunk, start, stop, *rest = [Variable(each.kind) for each in inner.parameters]
    first, results = Variable("i64"), Variable("ptr")
    bounds = [code.emit("add", "i64", first, each) for each in (start, stop)]
    entry = jumping_to(Edge(inner, (chunk, *bounds, *rest)), code.operations)
    entry.parameters = [chunk, start, stop, first, results, *rest]
    for block in copies.values():
        if (last := block.operations[-1]).opcode == "return":
            code = _Code()
            pairs = zip(
                code.result_places(results, chunk, body.results), last.operands, strict=True
            )
            stores = [Operation("store", (), pair, _RESULTS) for pair in pairs]
            block.operations[-1:] = [*code.operations, *stores, Operation("return", (), ())]
    return Function(body.name, entry)


def _fetch(call: Operation, results: Atom) -> list[Operation]:
    code = _Code()
    places = code.result_places(results, call.operands[0], callee_of(call).results)
    pairs = zip(call.results, places, strict=True)
    return [*code.operations, *(Operation("load", (to,), (at,), _RESULTS) for to, at in pairs)]
