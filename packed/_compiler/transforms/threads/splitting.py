"""Runs the chunks of each `prange` loop on the pool, or says why it stays on one thread."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial

from packed import _core
from packed._compiler import ir
from packed._compiler.ir import markers
from packed._compiler.transforms.threads.footprints import Footprint
from packed._compiler.transforms.threads.gil import Survey, hold_buffers, is_draw, needs_gil
from packed._compiler.transforms.threads.lookups import hoist_lookups, lay_out
from packed._compiler.transforms.threads.races import Race, Tests, tests_for

_WORTH_A_CHUNK = 300_000  # operations
_SLOW = 20  # what a function of libm or of the runtime counts as
_RESULTS = ir.Access(ir.Region.DATA, "results")
_WHAT_IT_TOUCHES = "what it writes and what else it uses"
_WRONG_GUESS = "a value that it uses is not of the type that it was compiled for"


def outline_chunks(function: ir.Function) -> list[ir.Function]:
    """Makes a function of the passes of each `prange` loop, before anything is inlined.

    Each takes a chunk's number, start and stop, the number of chunks, and what else it uses.
    """
    found = []
    while begins := _marked(function.blocks(), markers.BEGIN):
        found.append(_outline(function, *begins[0]))
    return found


def _marked(blocks: list[ir.Block], marker: ir.Routine) -> list[tuple[ir.Block, ir.Operation]]:
    return [(block, each) for block in blocks for each in block.operations if each.detail is marker]


def _outline(function: ir.Function, before: ir.Block, begin: ir.Operation) -> ir.Function:
    chunk, start, stop, count, first, end = begin.operands
    entry = before.cut_at(begin)
    ir.Emitter(before).jump(entry)
    blocks = ir.postorder(entry, lambda b: [] if _marked([b], markers.END) else b.successors())
    ((last, marker),) = _marked(blocks, markers.END)
    after = last.cut_at(marker)
    ir.Emitter(last).jump(after)
    inside = {each for block in blocks for each in block.defined()}
    liveness = ir.Liveness(function.blocks())
    results = tuple(each for each in liveness.members(liveness.live_in[after]) if each in inside)
    last.operations[-1], last.edges = ir.statement("return", *results), []
    blocks = ir.postorder(entry, ir.Block.successors)[::-1]
    used = dict.fromkeys([chunk, start, stop, count, *(a for b in blocks for a in b.used())])
    given = [each for each in used if isinstance(each, ir.Variable) and each not in inside]
    names: dict[ir.Atom, ir.Atom] = {}
    parameters = ir.fresh(given, names)
    body = ir.Function(function.name, ir.copy_blocks(blocks, names)[entry])
    body.entry.parameters, body.results = parameters, tuple(each.kind for each in results)
    arguments = chunk, first, end, count, *given[4:]
    before.operations.insert(-1, ir.Operation("call", results, arguments, body, ir.unwinding()))
    before.edges[0].block = after
    return body


def split_loops(
    entry: ir.Function,
    bodies: Container[ir.Function],
    if_serial: Callable[[ir.Place, str], None] | None,
) -> set[ir.Function]:
    """Gives the functions that may now run within a chunk."""
    functions = ir.reachable_functions(entry)
    survey = Survey(lambda each: needs_gil(each) and not is_draw(each))  # chunks have streams
    reasons = dict(reason for function in functions for reason in _take_reasons(function))
    in_chunks: set[ir.Function] = set()
    for function in functions:
        runs = (o for o in function.operations() if o.opcode == "call" and o.detail in bodies)
        calls = {each.operands[3]: each for each in runs}
        for _, plan in _marked(function.blocks(), markers.PLAN):
            place = _place_of(plan)
            if place in reasons or plan.result not in calls:
                _make_serial(plan)
                continue
            try:
                in_chunks.update(_split(function, plan, calls[plan.result], place, survey))
            except Race as race:
                reasons[place] = str(race)
                _make_serial(plan)
    for place, why in reasons.items():
        (if_serial or _warn)(place, why)
    return in_chunks


def _split(
    function: ir.Function, plan: ir.Operation, serial: ir.Operation, place: ir.Place, survey: Survey
) -> list[ir.Function]:
    """Gives the functions that its chunks call. If it raises `Race`, nothing has changed."""
    flow = ir.Flow(function)
    before, block = flow.block_of(plan), flow.block_of(serial)
    if function in survey.reached([serial]):
        raise Race("it calls the function that it is in")
    at_hand = {v for b in flow.blocks if flow.dominators.dominates(b, before) for v in b.defined()}
    if any(isinstance(each, ir.Variable) and each not in at_hand for each in serial.operands[1:]):
        raise Race("it keeps a Python object from one pass to the next")
    prologue, call = hoist_lookups(serial) if survey.obstacle([serial]) else ([], serial)
    if obstacle := survey.obstacle([call]):
        raise Race(f"{_line_of(obstacle, place)} needs Python objects, or resizes something")
    footprint = Footprint(flow, before, prologue, call)
    tests = tests_for(footprint)

    for nested in survey.reached([call]):
        for _, inner in _marked(nested.blocks(), markers.PLAN):
            _make_serial(inner)
    body, grain, is_split = call.callee, _grain(call, survey), ir.Variable("i1")
    after = before.cut_at(plan, [*plan.results, is_split])
    code = ir.Emitter(before, lambda: plan.on_error or ir.unwinding())
    size = _core.runtime["MOST_CHUNKS"] * _row_size(body.results)
    results = code.emit("slot", "ptr", detail=size or 1)
    # Should a lookup not find what was expected, one chunk runs as it was first built.
    unsplit = ir.jumping_to(ir.Edge(after, (ir.word(1), ir.FALSE)))
    warned = ir.Emitter(ir.Block(), code.landing)
    _, chunks = _count_chunks(warned, plan, grain, False)  # nothing is said of a short loop
    warned.routine("chunks_if_true", chunks, -1, ir.address_of(_Warning(place, _WRONG_GUESS)))
    warned.jump(unsplit)
    lay_out(prologue, code, warned.block, unsplit)

    seed = _draw_from_streams(survey.with_callees([call]), code)
    is_sensitive = seed is not None or any(kind[0] == "f" for kind in body.results)
    count, chunks = _count_chunks(code, plan, grain, is_sensitive)
    chunks = _apply_tests(code, chunks, tests, footprint, place)
    kept = hold_buffers(code, call.operands, survey.with_callees([call]))
    shared = plan.operands[1], results, seed or ir.word(0), chunks, *call.operands[4:]
    for_pool = _for_pool(body, seed is not None)
    run = ir.Operation("parallel", (), (count, chunks, *shared), for_pool, plan.on_error, place)
    code.block.operations += [run, ir.statement("keep", *kept)]
    code.jump(after, chunks, ir.TRUE)

    may_stay_serial = any(each.opcode == "branch" or each.on_error for each in prologue)
    _fetch_results(block, serial, results, is_split if may_stay_serial else None)
    return survey.reached([run])


def _place_of(marker: ir.Operation) -> ir.Place:
    place = marker.operands[0]
    assert isinstance(place, ir.ObjectAddress) and isinstance(place.value, ir.Place)
    return place.value


def _take_reasons(function: ir.Function) -> Iterator[tuple[ir.Place, str]]:
    """Removes the markers by which inference has kept loops on one thread."""
    for block, marker in _marked(function.blocks(), markers.SERIAL):
        block.operations.remove(marker)
        why = marker.operands[1]
        assert isinstance(why, ir.ObjectAddress)
        yield _place_of(marker), str(why.value)


def _make_serial(plan: ir.Operation) -> None:
    plan.opcode, plan.detail, plan.on_error = "add", None, None
    plan.operands = ir.word(1), ir.word(0)


def _warn(place: ir.Place, why: str) -> None:
    message = f"a prange loop in {place.code.co_qualname} runs on one thread, because {why}"
    warnings.warn_explicit(message, _core.PackedWarning, place.code.co_filename, place.line)


class _Warning:
    """Is given the objects that may overlap, if any. Says whether the loop stays serial."""

    def __init__(self, place: ir.Place, why: str) -> None:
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


def _line_of(operation: ir.Operation, loop: ir.Place) -> str:
    """Where the traceback would say that it had failed."""
    handler = [operation.on_error] if operation.on_error else []
    onward = ir.reachable(handler, lambda b: [b.edges[0].block] if len(b.edges) == 1 else [])
    for place in (place for each in ir.operations_in(onward) for place in each.places):
        return f"line {place.line}" + f" of {place.code.co_qualname}" * (place.code != loop.code)
    return "it"


def _count_chunks(
    code: ir.Emitter, plan: ir.Operation, grain: int, is_sensitive: bool
) -> tuple[ir.Atom, ir.Atom]:
    """Gives the number of passes, and of chunks."""
    _, first, end = plan.operands
    span = code.binary("sub", code.math("smax", end, first), first)
    count = code.math("umin", span, 2**63 - 1)
    return count, code.routine("count_chunks", count, grain, is_sensitive)


def _apply_tests(
    code: ir.Emitter, chunks: ir.Atom, tests: Tests, footprint: Footprint, place: ir.Place
) -> ir.Atom:
    """The number of chunks, which becomes 1 if a test fails."""
    why = f"{_WHAT_IT_TOUCHES} are indexed so that two passes may meet"
    warning = ir.address_of(_Warning(place, why))
    for pair in tests.apart:
        chunks = code.routine("chunks_if_apart", chunks, *pair, warning)
    for array in tests.unrepeated:
        chunks = code.routine("chunks_if_unrepeated", chunks, array, warning)
    for polynomial in tests.not_negative:
        margin: ir.Atom = ir.word(0)
        for monomial, coefficient in polynomial.terms:
            factors = [ir.word(coefficient), *(footprint.outer[each] for each in monomial)]
            margin = code.binary("add", margin, code.combine("mul", factors))
        chunks = code.routine("chunks_if_true", chunks, margin, warning)
    return chunks


def _draw_from_streams(operations: Iterable[ir.Operation], code: ir.Emitter) -> ir.Atom | None:
    """Has the functions of `random` draw, in each chunk, from a stream of the chunk's own.

    It emits the draw that seeds those streams, if there are any.
    """
    draws = list(filter(is_draw, operations))
    for each in draws:
        each.detail = ir.Routine.named(each.name.removesuffix("_in_chunk") + "_in_chunk")
    return code.routine("draw_bits", draws[0].operands[0], 64) if draws else None


def _grain(call: ir.Operation, survey: Survey) -> int:
    """The passes that are worth a chunk. One that loops or calls may take any time."""
    operations = survey.usual(call.callee)
    if len(ir.Flow(call.callee).loops) > 1 or any(each.opcode == "call" for each in operations):
        return 1
    cost = sum(_SLOW if each.opcode in ("math", "routine") else 1 for each in operations)
    return max(1, _WORTH_A_CHUNK // max(cost, 1))


def _for_pool(body: ir.Function, draws: bool) -> ir.Function:
    """A copy, whose start and stop count from a `first`, and which leaves its results in memory."""
    copies = ir.copy_blocks(body.blocks(), {})
    chunk, start, stop, *rest = ir.fresh(body.entry.parameters, {})
    first, results, seed = ir.Variable("i64"), ir.Variable("ptr"), ir.Variable("i64")
    entry = ir.Emitter(ir.Block([chunk, start, stop, first, results, seed, *rest]))
    if draws:
        entry.routine("start_stream", seed, chunk)
    bounds = [entry.binary("add", first, each) for each in (start, stop)]
    entry.jump(copies[body.entry], chunk, *bounds, *rest)
    for block in (each for each in copies.values() if each.terminator.opcode == "return"):
        code, values = ir.Emitter(block), block.operations.pop().operands
        for pair in zip(_result_places(code, results, chunk, body.results), values, strict=True):
            code.do("store", *pair, detail=_RESULTS)
        code.do("return")
    return ir.Function(body.name, entry.block)


def _fetch_results(
    block: ir.Block, serial: ir.Operation, results: ir.Atom, is_split: ir.Atom | None
) -> None:
    """Replaces the call of a chunk by loads of its results. With `is_split`, only if that holds."""
    after, code = block.cut_at(serial, serial.results), ir.Emitter(ir.Block())
    kinds = [each.kind for each in serial.results if each.kind != "ref"]
    places = _result_places(code, results, serial.operands[0], kinds)
    loads = (code.load(kind, at, 0, _RESULTS) for kind, at in zip(kinds, places, strict=True))
    code.jump(after, *[ir.NO_OBJECT if r.kind == "ref" else next(loads) for r in serial.results])
    if is_split is None:
        ir.Emitter(block).jump(code.block)
        return
    serial.results = tuple(ir.fresh(serial.results, {}))
    in_order = ir.jumping_to(ir.Edge(after, serial.results), [serial])
    ir.Emitter(block).end(is_split, ir.Edge(code.block), ir.Edge(in_order), None)


def _result_places(
    code: ir.Emitter, results: ir.Atom, chunk: ir.Atom, kinds: Sequence[ir.Kind]
) -> list[ir.Atom]:
    """The results have a row for each chunk."""
    row = code.offset(results, code.binary("mul", chunk, _row_size(kinds)))
    return [code.offset(row, ir.word(_row_size(kinds[:at]))) for at in range(len(kinds))]


def _row_size(kinds: Sequence[ir.Kind]) -> int:
    return 8 * sum(map(ir.words_in, kinds))
