"""Runs the chunks of each `prange` loop on the pool, or says why it stays on one thread."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial

from packed import _core
from packed._compiler.ir import markers
from packed._compiler.ir.control_flow import (
    blocks_of,
    callee_of,
    operations_in,
    operations_of,
    reachable,
    reachable_functions,
)
from packed._compiler.ir.editing import copy_blocks, cut_at, fresh, jumping_to, places_of
from packed._compiler.ir.emitter import Emitter, unwinding, word
from packed._compiler.ir.loops import Flow
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Edge,
    Function,
    Kind,
    Literal,
    ObjectAddress,
    Operation,
    Place,
    Region,
    Variable,
    size_of,
)
from packed._compiler.transforms.threads.footprints import Footprint
from packed._compiler.transforms.threads.gil import Survey, hold_buffers, needs_gil
from packed._compiler.transforms.threads.lookups import hoist_lookups, lay_out
from packed._compiler.transforms.threads.races import Race, Tests, tests_for
from packed._compiler.transforms.threads.streams import draw_from_streams, is_draw

_WORTH_A_CHUNK = 300_000  # operations
_SLOW = 20  # what a function of libm or of the runtime counts as
_RESULTS = Access(Region.DATA, "results")
_WHAT_IT_TOUCHES = "what it writes and what else it uses"


def split_loops(
    entry: Function, bodies: Container[Function], if_serial: Callable[[Place, str], None] | None
) -> set[Function]:
    """Gives the functions that may now run within a chunk."""
    functions = reachable_functions(entry)
    survey = Survey(lambda each: needs_gil(each) and not is_draw(each))  # chunks have streams
    reasons = dict(reason for function in functions for reason in _take_reasons(function))
    in_chunks: set[Function] = set()
    for function in functions:
        calls = {
            each.operands[3]: each
            for each in operations_of(function)
            if each.opcode == "call" and each.detail in bodies
        }
        for plan in _plans(function):
            place = _place_of(plan)
            if place in reasons or plan.results[0] not in calls:
                _make_serial(plan)
                continue
            try:
                in_chunks.update(_split(function, plan, calls[plan.results[0]], place, survey))
            except Race as race:
                reasons[place] = str(race)
                _make_serial(plan)
    for place, why in reasons.items():
        (if_serial or _warn)(place, why)
    return in_chunks


def _split(
    function: Function, plan: Operation, serial: Operation, place: Place, survey: Survey
) -> list[Function]:
    """Gives the functions that its chunks call. If it raises `Race`, nothing has changed."""
    flow = Flow(function)
    before, block = flow.block_of(plan), flow.block_of(serial)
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
    body, grain, is_split = callee_of(call), _grain(call, survey), Variable("i1")
    after = cut_at(before, plan, [*plan.results, is_split])
    code = Emitter(before, lambda: plan.on_error or unwinding())
    size = _core.runtime["MOST_CHUNKS"] * _row_size(body.results)
    results = code.emit("slot", "ptr", detail=size or 1)
    # Should a lookup not find what was expected, one chunk runs as it was first built.
    unsplit = jumping_to(Edge(after, (word(1), Literal("i1", 0))))
    warned = Emitter(Block(), code.landing)
    _warn_of_wrong_guess(warned, plan, grain)
    warned.jump(unsplit)
    lay_out(prologue, code, warned.block, unsplit)

    seed = draw_from_streams(survey.with_callees([call]), code)
    is_sensitive = seed is not None or any(kind[0] == "f" for kind in body.results)
    count, chunks = _count_chunks(code, plan, grain, is_sensitive)
    chunks = _apply_tests(code, chunks, tests, footprint, place)
    kept = hold_buffers(code, call.operands, survey.with_callees([call]))
    shared = plan.operands[1], results, seed or word(0), chunks, *call.operands[4:]
    for_pool = _for_pool(body, seed is not None)
    run = Operation("parallel", (), (count, chunks, *shared), for_pool, plan.on_error, place)
    code.block.operations += [run, Operation("keep", (), tuple(kept))]
    code.jump(after, chunks, Literal("i1", 1))

    may_stay_serial = any(each.opcode == "branch" or each.on_error for each in prologue)
    _fetch_results(block, serial, results, is_split if may_stay_serial else None)
    return survey.reached([run])


def _place_of(marker: Operation) -> Place:
    place = marker.operands[0]
    assert isinstance(place, ObjectAddress) and isinstance(place.value, Place)
    return place.value


def _take_reasons(function: Function) -> Iterator[tuple[Place, str]]:
    """Removes the markers by which inference has kept loops on one thread."""
    for block in blocks_of(function):
        for marker in [each for each in block.operations if each.detail is markers.SERIAL]:
            block.operations.remove(marker)
            why = marker.operands[1]
            assert isinstance(why, ObjectAddress)
            yield _place_of(marker), str(why.value)


def _plans(function: Function) -> list[Operation]:
    return [each for each in operations_of(function) if each.detail is markers.PLAN]


def _make_serial(plan: Operation) -> None:
    plan.opcode, plan.detail, plan.on_error = "add", None, None
    plan.operands = word(1), word(0)


def _warn(place: Place, why: str) -> None:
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
    at_hand = {v for b in flow.blocks if flow.dominators.dominates(b, before) for v in b.defined()}
    if any(isinstance(each, Variable) and each not in at_hand for each in call.operands[1:]):
        raise Race("it keeps a Python object from one pass to the next")


def _line_of(operation: Operation, loop: Place) -> str:
    """Where the traceback would say that it had failed."""
    handler = [operation.on_error] if operation.on_error else []
    onward = reachable(handler, lambda b: [b.edges[0].block] if len(b.edges) == 1 else [])
    for place in (place for each in operations_in(onward) for place in places_of(each)):
        return f"line {place.line}" + f" of {place.code.co_qualname}" * (place.code != loop.code)
    return "it"


def _count_chunks(
    code: Emitter, plan: Operation, grain: int, is_sensitive: bool
) -> tuple[Atom, Atom]:
    """Gives the number of passes, and of chunks."""
    _, first, end = plan.operands
    span = code.binary("sub", code.math("smax", end, first), first)
    count = code.math("umin", span, word(2**63 - 1))
    return count, code.routine("count_chunks", count, grain, is_sensitive)


def _apply_tests(
    code: Emitter, chunks: Atom, tests: Tests, footprint: Footprint, place: Place
) -> Atom:
    """The number of chunks, which becomes 1 if a test fails."""
    why = f"{_WHAT_IT_TOUCHES} are indexed so that two passes may meet"
    warning = ObjectAddress("ref", _Warning(place, why))
    for pair in tests.apart:
        chunks = code.routine("chunks_if_apart", chunks, *pair, warning)
    for array in tests.unrepeated:
        chunks = code.routine("chunks_if_unrepeated", chunks, array, warning)
    for polynomial in tests.not_negative:
        margin: Atom = word(0)
        for monomial, coefficient in polynomial.terms:
            factors = [word(coefficient), *(footprint.outer[each] for each in monomial)]
            margin = code.binary("add", margin, code.combine("mul", factors))
        chunks = code.routine("chunks_if_true", chunks, margin, warning)
    return chunks


def _warn_of_wrong_guess(code: Emitter, plan: Operation, grain: int) -> None:
    """Nothing is said of a loop that is too short to be split."""
    why = "a value that it uses is not of the type that it was compiled for"
    _, chunks = _count_chunks(code, plan, grain, False)
    code.routine("chunks_if_true", chunks, -1, ObjectAddress("ref", _Warning(_place_of(plan), why)))


def _grain(call: Operation, survey: Survey) -> int:
    """The passes that are worth a chunk. One that loops or calls may take any time."""
    operations = survey.usual(callee_of(call))
    if len(Flow(callee_of(call)).loops) > 1 or any(each.opcode == "call" for each in operations):
        return 1
    cost = sum(_SLOW if each.opcode in ("math", "routine") else 1 for each in operations)
    return max(1, _WORTH_A_CHUNK // max(cost, 1))


def _for_pool(body: Function, draws: bool) -> Function:
    """A copy, whose start and stop count from a `first`, and which leaves its results in memory."""
    copies = copy_blocks(blocks_of(body), {})
    chunk, start, stop, *rest = fresh(body.entry.parameters, {})
    first, results, seed = Variable("i64"), Variable("ptr"), Variable("i64")
    entry = Emitter(Block([chunk, start, stop, first, results, seed, *rest]))
    if draws:
        entry.routine("start_stream", seed, chunk)
    bounds = [entry.binary("add", first, each) for each in (start, stop)]
    entry.jump(copies[body.entry], chunk, *bounds, *rest)
    for block in (each for each in copies.values() if each.operations[-1].opcode == "return"):
        code, values = Emitter(block), block.operations.pop().operands
        for pair in zip(_result_places(code, results, chunk, body.results), values, strict=True):
            code.do("store", *pair, detail=_RESULTS)
        code.do("return")
    return Function(body.name, entry.block)


def _fetch_results(block: Block, serial: Operation, results: Atom, is_split: Atom | None) -> None:
    """Replaces the call of a chunk by loads of its results. With `is_split`, only if that holds."""
    after, code = cut_at(block, serial, serial.results), Emitter(Block())
    kinds = [each.kind for each in serial.results if each.kind != "ref"]
    places = iter(_result_places(code, results, serial.operands[0], kinds))
    values = [
        Literal("ref", 0)
        if r.kind == "ref"
        else code.emit("load", r.kind, next(places), detail=_RESULTS)
        for r in serial.results
    ]
    code.jump(after, *values)
    if is_split is None:
        Emitter(block).jump(code.block)
        return
    serial.results = tuple(fresh(serial.results, {}))
    in_order = jumping_to(Edge(after, serial.results), [serial])
    Emitter(block).end(is_split, Edge(code.block), Edge(in_order), None)


def _result_places(code: Emitter, results: Atom, chunk: Atom, kinds: Sequence[Kind]) -> list[Atom]:
    """The results have a row for each chunk."""
    row = code.emit("offset", "ptr", results, code.binary("mul", chunk, _row_size(kinds)))
    return [code.emit("offset", "ptr", row, word(_row_size(kinds[:i]))) for i in range(len(kinds))]


def _row_size(kinds: Sequence[Kind]) -> int:
    return sum(-(-size_of(kind) // 8) * 8 for kind in kinds)
