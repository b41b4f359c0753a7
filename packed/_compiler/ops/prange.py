"""`prange`. A loop over it is put within a loop over chunks, as `ir/markers.py` shows.

That is done to the graph, so that the partial results are typed, checked and combined as any
other values are. The private functions here only name the steps, and are never called.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import Action, Block, Constant, Operand, Statement
from packed._compiler.infer.blocks import Blocks, Fused
from packed._compiler.infer.body import Body
from packed._compiler.infer.builder import FALSE, address_of
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.reductions import Dependent, Reduction, reductions_of
from packed._compiler.infer.statements import NO_VALUE, as_written
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import NONE, UNEXPECTED, Known, Type, Value, members_of
from packed._compiler.infer.values.scalars import I64, LENGTH, Bool, Float, Int, boolean, integer
from packed._compiler.ir import markers
from packed._compiler.ir.nodes import Literal, Place
from packed._compiler.ops.iterators import RangeIterator, iterate_range
from packed._compiler.ops.logical.decimal_values import adds_in_any_order
from packed._compiler.ops.numbers.floats import Real, Single
from packed._compiler.ops.numbers.integers import Whole
from packed._compiler.runtime import failures
from packed._compiler.runtime.threads import prange

# The variables that each reduction gains: its value before the loop, the result of the chunks so
# far, whether this chunk has yet to meet a term, and whether its result replaces theirs.
_OF_REDUCTION = ("first", "total", "is_fresh", "is_alone")


def _bounds() -> None: ...
def _plan() -> None: ...
def _begin() -> None: ...
def _start() -> None: ...
def _require_order() -> None: ...
def _rival() -> None: ...
def _or_nan() -> None: ...
def _end() -> None: ...
def _combine() -> None: ...


@rule(prange, ...)
def make_prange(c: Context, *given: Value) -> Value:
    if c.options.parallel and isinstance(c, Blocks) and 1 <= len(given) <= 3:
        header, place = _loop_over_result(c), Place(c.scope.code, c.statement.line)
        try:
            if header is not None and not _is_within_chunk(c.body, header):
                _split(c, header, place)
                raise Fused
        except Dependent as reason:
            c.routine(markers.SERIAL, address_of(place), address_of(str(reason)))
    return c.apply(range, *given)


@rule(call_class)
def numba_prange(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    is_prange = cls.__name__ == "prange" and cls.__module__.startswith("numba.")
    return make_prange(c, *arguments) if is_prange and not keywords else None


def _loop_over_result(c: Blocks) -> Block | None:
    """The header, if the present statement is the call in `for ... in prange(...)`."""
    match c.source.statements[-3:]:
        case [call, Statement(operands=(Constant(intrinsics.iterate), source)), last]:
            is_direct = call is c.statement and isinstance(c.read(call.operands[0]).type, Known)
            if is_direct and source == call.target and last.action is Action.JUMP:
                (header,) = c.source.successors
                is_loop = header in c.body.assigned and len(header.statements) == 1
                return header if is_loop and header.statements[0].action is Action.NEXT else None
    return None


def _is_within_chunk(body: Body, block: Block) -> bool:
    earlier = (each for before in body.blocks[: body.order[block]] for each in before.statements)
    named = [o.value for each in earlier for o in each.operands[:1] if isinstance(o, Constant)]
    return sum(each is _begin for each in named) > sum(each is _end for each in named)


def _split(c: Blocks, header: Block, place: Place) -> None:
    reductions = reductions_of(c.body, header)
    for name in reductions:
        if not _is_number(c.state.get(name, NO_VALUE)):
            raise Dependent(_not_a_number(name))
    call, iterate, jump = c.source.statements[-3:]
    whole, iterator = str(call.target), str(iterate.target)
    count, numbers, chunks, chunk = (f"{whole}.{each}" for each in ("n", "all", "rest", "chunk"))

    do, run = partial(_statement, place), partial(_call, place)
    before = [
        run(whole, _bounds, *call.operands[1:]),
        run(count, _plan, Constant(place), whole),
        run(numbers, range, count),
        run(chunks, intrinsics.iterate, numbers),
    ]
    opening, closing = [run(iterator, _begin, whole, count, chunk)], [run(None, _end)]
    for name, reduction in reductions.items():
        first, total, is_fresh, is_alone = (f"{whole}.{each}.{name}" for each in _OF_REDUCTION)
        how, where = Constant(reduction), (Constant(place), Constant(name))
        before.append(do(Action.LOAD, first, name))
        opening = [
            do(Action.MOVE, total, name),
            *opening,
            run(name, _start, how, chunk, first),
            run(is_fresh, operator.ne, chunk, Constant(0)),
            run(is_alone, operator.eq, chunk, Constant(0)),
        ]
        for step in reduction.steps if reduction.combine in (min, max) else ():
            block = next(each for each in c.body.blocks if step in each.statements)
            at = block.statements.index(step)
            added = [run(None, _require_order, *where, how, *step.operands[1:])]
            if reduction.is_reversed:
                added += _follow_order(step, is_fresh, is_alone, place)
            block.statements[at:at] = added
        closing.append(run(name, _combine, how, total, name, is_fresh, is_alone, *where))
    start = Block([*opening, jump], [header])
    outer = Block([do(Action.NEXT, chunk, chunks)], [start, header.successors[1]])
    header.successors[1] = Block([*closing, jump], [outer])
    c.source.statements[-3:], c.source.successors = [*before, jump], [outer]
    c.body.frames |= dict.fromkeys((start, outer, header.successors[1]), c.body.frames[header])
    c.body.analyse(c.body.blocks[0])


def _statement(place: Place, action: Action, target: str | None, *operands: Operand) -> Statement:
    return Statement(action, target, operands, place.line, ())


def _call(place: Place, target: str | None, function: object, *arguments: Operand) -> Statement:
    return _statement(place, Action.CALL, target, Constant(function), *arguments)


def _follow_order(step: Statement, is_fresh: str, is_alone: str, place: Place) -> list[Statement]:
    """Changes a step of `best = max(x, best)`, and gives the statements that must come before it.

    A tie goes to `x`, and a NaN makes `best` forget all before it. So no value is neutral: a chunk
    starts from its own first term, and its result stands alone once it has met a NaN.
    """
    function, *terms, best = step.operands
    term, rival, added = terms[0], f"{step.target}.rival", []
    if len(terms) > 1:
        term = f"{step.target}.term"
        added.append(replace(step, target=term, operands=(function, *terms)))
    step.operands = function, term, rival
    return [
        *added,
        _call(place, rival, _rival, term, best, is_fresh),
        _statement(place, Action.MOVE, is_fresh, Constant(False)),
        _call(place, is_alone, _or_nan, is_alone, term),
    ]


def _is_number(value: Value) -> bool:
    """What a wrong guess would give does not count: it needs Python, so it is never split."""
    members = set(members_of(value.type)) - {UNEXPECTED}
    return bool(members) and all(isinstance(t, Real) or adds_in_any_order(t) for t in members)


def _reduction(how: Value) -> Reduction:
    reduction = known(how)
    assert isinstance(reduction, Reduction)
    return reduction


def _not_a_number(name: object) -> str:
    return f"{as_written(str(name))} is carried from one pass to the next, and may not be a number"


@rule(_bounds, ...)
def range_in_registers(c: Context, *given: Value) -> Value:
    def whole(value: Value) -> Value:
        if isinstance(value.type, Whole):
            return value
        return c.expect(c.invoke(operator.index, value), I64, failures.overflow)

    return c.apply(range, *(c.split(each, whole) for each in given))


@rule(_plan, Known, Type)
def plan(c: Context, place: Value, whole: Value) -> Value:
    _, first, end = iterate_range(c, whole).parts
    return Value(LENGTH, c.routine(markers.PLAN, c.box(place), first.atom, end.atom))


@rule(_begin, Type, Type, Type)
def begin(c: Context, whole: Value, count: Value, chunk: Value) -> Value:
    iterator = iterate_range(c, whole)
    assert isinstance(iterator.type, RangeIterator)
    _, first, end = iterator.parts
    start, stop = (Value(each.type, c.binary("add", each.atom, 0)) for each in (first, end))
    c.routine(markers.BEGIN, *(each.atom for each in (chunk, start, stop, count, first, end)))
    return RangeIterator.of([whole, start, stop], iterator.type.by_one)


@rule(_start, Known, Type, Type)
def starting_value(c: Context, how: Value, chunk: Value, first: Value) -> Value:
    """The first chunk goes on from the variable's value. Others start with one that is neutral."""
    combine = _reduction(how).combine
    if combine not in (operator.add, operator.mul, operator.xor) or not _is_number(first):
        return first  # for the rest, it does no harm to use a value twice

    def neutral(number: Value) -> Value:
        if isinstance(number.type, Float | Single):
            return Value(
                number.type, Literal(number.atom.kind, (-0.0, 1.0)[combine is operator.mul])
            )
        if number.type == UNEXPECTED:
            return number
        is_one = combine is operator.mul
        return boolean(is_one) if isinstance(number.type, Bool) else integer(int(is_one))

    return c.either(c.compare("eq", chunk.atom, 0), lambda: first, lambda: c.split(first, neutral))


@rule(_require_order, Known, Known, Known, ...)
def require_order(c: Context, place: Value, name: Value, how: Value, *operands: Value) -> Value:
    """A `float32` rounds what it is compared with, so among mixed terms the order matters."""
    terms = operands[:-1] if _reduction(how).is_reversed else operands[1:]
    others = {each for term in terms for each in members_of(term.type)} - {UNEXPECTED}
    has_single = any(isinstance(t, Single) for each in operands for t in members_of(each.type))
    if has_single and not all(isinstance(each, Single) for each in others):
        why = f"{as_written(str(known(name)))} compares float32 with numbers of another type"
        c.routine(markers.SERIAL, c.box(place), c.box(constant(why)))
    return Value(NONE)


@rule(_rival, Type, Type, Type)
def rival(c: Context, term: Value, best: Value, is_fresh: Value) -> Value:
    if isinstance(term.type, Int) and isinstance(best.type, Int):
        return best  # equal ints cannot be told apart
    return c.either(is_fresh.atom, lambda: term, lambda: best)


@rule(_or_nan, Type, Type)
def or_nan(c: Context, truth: Value, term: Value) -> Value:
    def tested(number: Value) -> Value:
        if not isinstance(number.type, Float | Single):
            return truth
        return boolean(c.any_of(truth.atom, c.compare("uno", number.atom, number.atom)))

    return c.split(term, tested)


@rule(_end)
def end(c: Context) -> Value:
    c.routine(markers.END)
    return Value(NONE)


@rule(_combine, Known, Type, Type, Type, Type, Known, Known)
def combined(
    c: Context,
    how: Value,
    total: Value,
    part: Value,
    is_fresh: Value,
    is_alone: Value,
    place: Value,
    name: Value,
) -> Value:
    if not (_is_number(total) and _is_number(part)):
        c.routine(markers.SERIAL, c.box(place), c.box(constant(_not_a_number(known(name)))))
        return part
    combine, is_reversed, _ = _reduction(how)
    are_ints = isinstance(total.type, Int) and isinstance(part.type, Int)

    def with_total(part: Value) -> Value:
        if is_reversed:
            is_unused = FALSE if are_ints else is_fresh.atom
            return c.either(is_unused, lambda: total, lambda: c.apply(combine, part, total))
        # A sum or a product of Python's bools is an int, so one that is still a bool had no terms.
        if combine in (operator.add, operator.mul) and type(part.type) is Bool:
            return total
        return c.apply(combine, total, part)

    return c.either(is_alone.atom, lambda: part, lambda: c.split(part, with_total))
