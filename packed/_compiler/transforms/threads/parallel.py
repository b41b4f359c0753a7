"""Runs the chunks of each `prange` loop on the pool, or says why it stays on one thread."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Container, Sequence
from functools import partial

from packed import _core
from packed._compiler.ir import markers
from packed._compiler.ir.control_flow import (
    blocks_of,
    callee_of,
    operations_of,
    reachable_functions,
)
from packed._compiler.ir.editing import copy_blocks, fresh, jumping_to, places_of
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
from packed._compiler.transforms.threads.chunks import cut_at
from packed._compiler.transforms.threads.footprints import Footprint
from packed._compiler.transforms.threads.gil import Survey, hold_buffers, keeping
from packed._compiler.transforms.threads.lookups import hoist_lookups, lay_out
from packed._compiler.transforms.threads.polynomials import Polynomial
from packed._compiler.transforms.threads.races import Race, Tests, tests_for
from packed._compiler.transforms.threads.streams import START_STREAM, draw_from_streams

_COUNT_CHUNKS = Routine("count_chunks", "i64", ("i64", "i64", "i64"), Effect.ANY)
_IF_APART = Routine("chunks_if_apart", "i64", ("i64", "ref", "ref", "ref"), Effect.ANY)
_IF_UNREPEATED = Routine("chunks_if_unrepeated", "i64", ("i64", "ref", "ref"), Effect.ANY)
_IF_TRUE = Routine("chunks_if_true", "i64", ("i64", "i64", "ref"), Effect.ANY)
_WORTH_A_CHUNK = 300_000  # operations
_SLOW = 20  # what a function of libm or of the runtime counts as
_RESULTS = Access(Region.DATA, "results")
_WHAT_IT_TOUCHES = "what it writes and what else it uses"


def split_loops(
    entry: Function, bodies: Container[Function], if_serial: Callable[[Place, str], None] | None
) -> set[Function]:
    """Gives the functions that may now run within a chunk."""
    functions, survey = reachable_functions(entry), Survey(has_streams=True)
    reasons = {place: why for function in functions for place, why in _take_reasons(function)}
    in_chunks: set[Function] = set()
    for function in functions:
        calls = {
            each.operands[3]: each
            for each in operations_of(function)
            if each.opcode == "call" and each.detail in bodies
        }
        for plan in _plans(function):
            place = _constant(plan.operands[0])
            assert isinstance(place, Place)
            if place in reasons or plan.results[0] not in calls:
                _make_serial(plan)
                continue
            try:
                in_chunks.update(_split(function, plan, calls[plan.results[0]], place, survey))
            except Race as race:
                reasons[place] = str(race)
                _make_serial(plan)
    for place, why in reasons.items():
        assert isinstance(place, Place)
        (if_serial or _warn)(place, why)
    return in_chunks


def _split(
    function: Function, plan: Operation, serial: Operation, place: Place, survey: Survey
) -> list[Function]:
    """Gives the functions that its chunks call. If it raises `Race`, nothing has changed."""
    flow = Flow(function)
    before, block = (next(b for b in flow.blocks if op in b.operations) for op in (plan, serial))
    if function in survey.reached([serial]):
        raise Race("it calls the function that it is in")
    _require_at_hand(flow, before, serial)
    prologue, call = hoist_lookups(serial) if survey.obstacle([serial]) else ([], serial)
    if obstacle := survey.obstacle([call]):
        raise Race(f"{_line_of(obstacle, place)} needs Python objects, or resizes something")
    footprint = Footprint(flow, before, prologue, call)
    tests = tests_for(footprint)

    for nested in survey.reached([call]):
        for inner in _plans(nested):
            _make_serial(inner)
    code, body = _Code(plan.on_error), callee_of(call)
    seed = draw_from_streams(survey.with_callees([call]), code.emit)
    is_sensitive = seed is not None or any(kind[0] == "f" for kind in body.results)
    grain = _grain(call, survey)
    count, chunks = _count_chunks(code, plan, grain, is_sensitive)
    chunks = _apply_tests(code, chunks, tests, footprint, place)
    results, holds = Variable("ptr"), hold_buffers(call.operands, survey.with_callees([call]))
    shared = plan.operands[1], results, seed or Literal("i64", 0), chunks, *call.operands[4:]
    run = Operation("parallel", (), (count, chunks, *shared), _for_pool(body, seed), plan.on_error)
    run.place = place
    size = _core.runtime["MOST_CHUNKS"] * _size_of(body.results)
    before.operations.insert(0, Operation("slot", (results,), (), size or 1))

    # Should a lookup not find what was expected, one chunk runs as it was first built.
    is_split = Variable("i1")
    after = cut_at(before, plan, [*plan.results, is_split])
    unsplit = jumping_to(Edge(after, (Literal("i64", 1), Literal("i1", 0))))
    warned = jumping_to(Edge(unsplit), _warn_of_wrong_guess(plan, grain, place))
    last = lay_out(prologue, before, warned, unsplit)
    last.operations[-1:-1] = [*code.operations, *holds, run, keeping(holds)]
    last.edges = [Edge(after, (chunks, Literal("i1", 1)))]
    after = cut_at(block, serial, serial.results)
    serial.results = tuple(fresh(serial.results, {}))
    fetched = tuple(
        Literal("ref", 0) if r.kind == "ref" else Variable(r.kind) for r in serial.results
    )
    fetch = _fetch(
        [each for each in fetched if isinstance(each, Variable)], call.operands[0], results
    )
    block.edges = [Edge(jumping_to(Edge(after, fetched), fetch))]
    if any(each.opcode == "branch" or each.on_error for each in prologue):
        block.operations[-1] = Operation("branch", (), (is_split,))
        block.edges.append(Edge(jumping_to(Edge(after, serial.results), [serial])))
    return survey.reached([run])


def _constant(atom: Atom) -> object:
    assert isinstance(atom, ObjectAddress)
    return atom.value


def _take_reasons(function: Function) -> list[tuple[object, str]]:
    found = [each for each in operations_of(function) if each.detail is markers.SERIAL]
    for block in blocks_of(function) if found else ():
        block.operations = [each for each in block.operations if each.detail is not markers.SERIAL]
    return [(_constant(each.operands[0]), str(_constant(each.operands[1]))) for each in found]


def _plans(function: Function) -> list[Operation]:
    return [each for each in operations_of(function) if each.detail is markers.PLAN]


def _make_serial(plan: Operation) -> None:
    plan.opcode, plan.detail, plan.on_error = "add", None, None
    plan.operands = Literal("i64", 1), Literal("i64", 0)


def _warn(place: object, why: str) -> None:
    assert isinstance(place, Place)
    message = f"a prange loop in {place.code.co_qualname} runs on one thread, because {why}"
    warnings.warn_explicit(message, _core.PackedWarning, place.code.co_filename, place.line)


class _Warning:
    """Is given the objects that may overlap, if any. Says whether the loop stays serial."""

    def __init__(self, place: Place, why: str) -> None:
        """`why` is for when it is given no objects."""
        self.warn, self.why, self.has_warned = partial(_warn, place), why, False

    def __call__(self, *objects: object) -> bool:
        numpy = sys.modules.get("numpy")
        are_arrays = numpy and objects and all(isinstance(each, numpy.ndarray) for each in objects)
        if numpy and are_arrays and not numpy.shares_memory(*objects):
            return False  # as with two columns of the same rows
        if not self.has_warned:
            self.warn(f"{_WHAT_IT_TOUCHES} share memory" if objects else self.why)
            self.has_warned = True
        return True


def _require_at_hand(flow: Flow, before: Block, call: Operation) -> None:
    earlier = [block for block in flow.blocks if flow.dominators.dominates(block, before)]
    at_hand: set[Atom] = {v for b in earlier for each in b.operations for v in each.results}
    at_hand.update(parameter for block in earlier for parameter in block.parameters)
    if any(isinstance(each, Variable) and each not in at_hand for each in call.operands[1:]):
        raise Race("it keeps a Python object from one pass to the next")


def _line_of(operation: Operation, loop: Place) -> str:
    """Where the traceback would say that it had failed."""
    block, seen = operation.on_error, set()
    while block is not None and block not in seen:
        seen.add(block)
        for each in block.operations:
            if places := places_of(each):
                code, line = places[0].code, places[0].line
                return f"line {line}" + f" of {code.co_qualname}" * (code != loop.code)
        block = block.edges[0].block if len(block.edges) == 1 else None
    return "it"


class _Code:
    """Operations that run one after another."""

    def __init__(self, on_error: Block | None = None) -> None:
        self.operations: list[Operation] = []
        self.on_error = on_error

    def emit(self, opcode: str, kind: Kind, *operands: Atom | int, detail: object = None) -> Atom:
        atoms = tuple(Literal("i64", each) if isinstance(each, int) else each for each in operands)
        can_fail = isinstance(detail, Routine) and Effect.FAILS in detail.effects
        handler = self.on_error if can_fail else None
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


def _count_chunks(
    code: _Code, plan: Operation, grain: int, is_sensitive: bool
) -> tuple[Atom, Atom]:
    """Gives the number of passes, and of chunks."""
    _, first, end = plan.operands
    end = code.emit("math", "i64", end, first, detail=("smax", None))
    span = code.emit("sub", "i64", end, first)
    count = code.emit("math", "i64", span, 2**63 - 1, detail=("umin", None))
    return count, code.emit("routine", "i64", count, grain, is_sensitive, detail=_COUNT_CHUNKS)


def _apply_tests(
    code: _Code, chunks: Atom, tests: Tests, footprint: Footprint, place: Place
) -> Atom:
    """The number of chunks, which becomes 1 if a test fails."""
    why = f"{_WHAT_IT_TOUCHES} are indexed so that two passes may meet"
    warning = ObjectAddress("ref", _Warning(place, why))
    for pair in tests.apart:
        chunks = code.emit("routine", "i64", chunks, *pair, warning, detail=_IF_APART)
    for array in tests.unrepeated:
        chunks = code.emit("routine", "i64", chunks, array, warning, detail=_IF_UNREPEATED)
    for each in tests.not_negative:
        margin = code.evaluate(each, footprint.outer)
        chunks = code.emit("routine", "i64", chunks, margin, warning, detail=_IF_TRUE)
    return chunks


def _warn_of_wrong_guess(plan: Operation, grain: int, place: Place) -> list[Operation]:
    """They say nothing of a loop that is too short to be split."""
    code = _Code(plan.on_error)
    why = "a value that it uses is not of the type that it was compiled for"
    _, chunks = _count_chunks(code, plan, grain, False)
    warning = ObjectAddress("ref", _Warning(place, why))
    code.emit("routine", "i64", chunks, -1, warning, detail=_IF_TRUE)
    return code.operations


def _grain(call: Operation, survey: Survey) -> int:
    """The passes that are worth a chunk. One that loops or calls may take any time."""
    operations = survey.usual(callee_of(call))
    if len(Flow(callee_of(call)).loops) > 1 or any(each.opcode == "call" for each in operations):
        return 1
    cost = sum(_SLOW if each.opcode in ("math", "routine") else 1 for each in operations)
    return max(1, _WORTH_A_CHUNK // max(cost, 1))


def _for_pool(body: Function, draws: Atom | None) -> Function:
    """A copy, whose start and stop count from a `first`, and which leaves its results in memory."""
    copies = copy_blocks(blocks_of(body), {})
    inner, code = copies[body.entry], _Code()
    chunk, start, stop, *rest = [Variable(each.kind) for each in inner.parameters]
    first, results, seed = Variable("i64"), Variable("ptr"), Variable("i64")
    if draws is not None:
        code.operations.append(Operation("routine", (), (seed, chunk), START_STREAM))
    bounds = [code.emit("add", "i64", first, each) for each in (start, stop)]
    entry = jumping_to(Edge(inner, (chunk, *bounds, *rest)), code.operations)
    entry.parameters = [chunk, start, stop, first, results, seed, *rest]
    for block in copies.values():
        if (last := block.operations[-1]).opcode == "return":
            code = _Code()
            pairs = zip(
                code.result_places(results, chunk, body.results), last.operands, strict=True
            )
            stores = [Operation("store", (), pair, _RESULTS) for pair in pairs]
            block.operations[-1:] = [*code.operations, *stores, Operation("return", (), ())]
    return Function(body.name, entry)


def _fetch(values: Sequence[Variable], chunk: Atom, results: Atom) -> list[Operation]:
    code = _Code()
    pairs = zip(values, code.result_places(results, chunk, [v.kind for v in values]), strict=True)
    return [*code.operations, *(Operation("load", (to,), (at,), _RESULTS) for to, at in pairs)]
