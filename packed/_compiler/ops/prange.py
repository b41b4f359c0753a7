"""`prange`. A loop over it is put within a loop over chunks, as `ir/markers.py` shows.

That is done to the graph, so that the partial results are typed, checked and combined as any
other values are. The statements that are added call the steps at the end of this file.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import Action, Block, Constant, Line, Operand, Statement
from packed._compiler.infer import Arguments, Context, Keywords, Value, need, rule, ty
from packed._compiler.infer.blocks import Blocks, Fused
from packed._compiler.infer.body import Body
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.statements import NO_VALUE, as_written
from packed._compiler.infer.table import Form
from packed._compiler.ir import markers
from packed._compiler.ops.builtin_iterators import RangeIterator, iterate_range
from packed._compiler.ops.logical.decimal_values import adds_in_any_order
from packed._compiler.runtime import failures
from packed._compiler.runtime.threads import prange

# The variables that each reduction gains: its value before the loop, the result of the chunks so
# far, whether this chunk has yet to meet a term, and whether its result replaces theirs.
_OF_REDUCTION = ("first", "total", "is_fresh", "is_alone")
_NOT_A_NUMBER = "is carried from one pass to the next, and may not be a number"
# For each operator, the one that combines its partial results.
_COMBINERS: dict[object, Callable[..., object]] = {
    getattr(operator, f"__{i}{name}__"): getattr(operator, f"__{name.replace('sub', 'add')}__")
    for name in ("add", "sub", "mul", "and", "or", "xor")
    for i in ("", "i")
} | {min: min, max: max}
_SUBTRACTIONS = (operator.sub, operator.isub)


class Reduction(NamedTuple):
    name: str
    combine: Callable[..., object]
    is_reversed: bool  # as in `max(x, best)`, where a tie or a NaN goes to the later value
    steps: list[Statement]  # the calls that take the variable one term further
    place: ir.Place  # of the loop


class Dependent(Exception):
    """The loop's passes depend on each other. The argument says how, to follow "because"."""


@rule(prange, ...)
def make_prange(c: Context, *given: Value) -> Value:
    if c.options.parallel and isinstance(c, Blocks) and 1 <= len(given) <= 3:
        header, place = _loop_over_result(c), ir.Place(c.scope.code, c.statement.line)
        try:
            if header is not None and not _is_within_chunk(c.body, header):
                c.assumptions.refute("copies are checked")  # no serial number crosses such a loop
                _split(c, header, place)
                raise Fused
        except Dependent as reason:
            c.routine(markers.SERIAL, ir.address_of(place), ir.address_of(str(reason)))
    return c.apply(range, *given)


@rule(call_class)
def numba_prange(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    need(cls.__name__ == "prange" and cls.__module__.startswith("numba.") and not keywords)
    return make_prange(c, *arguments)


def _loop_over_result(c: Blocks) -> Block | None:
    """The header, if the present statement is the call in `for ... in prange(...)`."""
    match c.source.statements[-3:]:
        case [call, Statement(operands=(Constant(intrinsics.iterate), source)), last]:
            is_direct = call is c.statement and isinstance(c.read(call.operands[0]).type, ty.Known)
            if is_direct and source == call.target and last.action is Action.JUMP:
                (header,) = c.source.successors
                is_loop = header in c.body.assigned and len(header.statements) == 1
                return header if is_loop and header.statements[0].action is Action.NEXT else None
    return None


def _is_within_chunk(body: Body, block: Block) -> bool:
    earlier = (each for before in body.blocks[: body.order[block]] for each in before.statements)
    named = [each.callee for each in earlier]
    return sum(each is _begin for each in named) > sum(each is _end for each in named)


class _Loop:
    """What a loop carries from pass to pass, and whether its passes can be taken in any order."""

    def __init__(self, body: Body, header: Block, place: ir.Place) -> None:
        """For the loop whose header is a NEXT. Raises `Dependent` unless all are reductions."""
        if header.handler is not None:
            raise Dependent("it is within try or with")
        if body.frames[header].caller is not None:
            raise Dependent("it is in a generator")
        taken, exhausted = header.successors
        blocks = ir.reachable([header], lambda b: [taken] if b is header else b.targets())
        self.namespace, self.place = body.frames[header].scope.namespace, place
        self.uses: dict[Operand, list[Statement]] = defaultdict(list)
        self.assignments: dict[Operand, list[Statement]] = defaultdict(list)
        for block in sorted(blocks, key=body.order.__getitem__):
            is_outside = block is exhausted or body.order[block] < body.order[header]
            if is_outside or block.last.action is Action.RETURN:
                raise Dependent("it can be left early, by break or return")
            for each in block.statements:
                for operand in each.operands:
                    self.uses[operand].append(each)
                if each.target is not None:
                    self.assignments[each.target].append(each)
                if each.action is Action.NEXT and block is not header:
                    self.assignments[each.operands[0]].append(each)
        carried = sorted(body.live[header].intersection(self.assignments))
        self.reductions = list(map(self._reduction, carried))

    def _function_of(self, call: Statement) -> object:
        match self.assignments.get(call.operands[0]):
            case [Statement(Action.LOAD_GLOBAL, detail=str(name))] if name not in self.namespace:
                return {"min": min, "max": max}.get(name)
        return call.callee

    def _reduction(self, name: str) -> Reduction:
        """Each read of the variable must lead, by one sort of operator, to its next assignment."""
        refusal = Dependent(
            f"{as_written(name)} is carried from one pass to the next or out of the loop, and "
            "is not a reduction by one of +, -, *, &, |, ^, min and max"
        )
        uses, ways, steps, ends = self.uses, set(), [], []
        for load in uses[name]:
            if load.action is not Action.LOAD:
                raise refusal
            value = str(load.target)
            while len(uses[value]) == 1 and (call := uses[value][0]).action is Action.CALL:
                function, is_later = self._function_of(call), call.operands[1:2] != (value,)
                if function not in _COMBINERS or call.detail or len(call.operands) < 3:
                    raise refusal
                if is_later and (function in _SUBTRACTIONS or call.operands[-1] != value):
                    raise refusal
                ways.add((_COMBINERS[function], is_later and function in (min, max)))
                steps.append(call)
                value = str(call.target)
            if len(uses[value]) != 1 or uses[value][0].action is not Action.MOVE:
                raise refusal
            ends += uses[value]
        is_one_each = Counter(ends) == Counter(self.assignments[name])  # unlike `sum = sum + sum`
        if len(ways) != 1 or not is_one_each:
            raise refusal
        return Reduction(name, *ways.pop(), steps, self.place)


def _split(c: Blocks, header: Block, place: ir.Place) -> None:
    body, reductions = c.body, _Loop(c.body, header, place).reductions
    for reduction in reductions:
        name, value = as_written(reduction.name), c.state.get(reduction.name, NO_VALUE)
        if not _is_number(value):
            raise Dependent(f"{name} {_NOT_A_NUMBER}")
        may_be_bool = any(isinstance(each, ty.Bool) for each in value.type.members)
        if may_be_bool and reduction.combine in (operator.add, operator.mul):
            # A sum of NumPy's bools is a bool, so its terms cannot be regrouped.
            raise Dependent(f"{name} is a sum or a product that may start as a bool")
    call, iterate, jump = c.source.statements[-3:]
    whole, iterator = str(call.target), str(iterate.target)
    count, numbers, chunks, chunk = (f"{whole}.{each}" for each in ("n", "all", "rest", "chunk"))

    do, run = Line(place.line).do, Line(place.line).call
    before = [
        run(whole, _bounds, *call.operands[1:]),
        run(count, _plan, Constant(place), whole),
        run(numbers, range, count),
        run(chunks, intrinsics.iterate, numbers),
    ]
    opening, closing = [run(iterator, _begin, whole, count, chunk)], [run(None, _end)]
    for reduction in reductions:
        name, how = reduction.name, Constant(reduction)
        first, total, is_fresh, is_alone = (f"{whole}.{each}.{name}" for each in _OF_REDUCTION)
        before.append(do(Action.LOAD, first, name))
        opening = [
            do(Action.MOVE, total, name),
            *opening,
            run(name, _start, how, chunk, first),
            run(is_fresh, operator.ne, chunk, Constant(0)),
            run(is_alone, operator.eq, chunk, Constant(0)),
        ]
        for step in reduction.steps if reduction.combine in (min, max) else ():
            block = next(each for each in body.blocks if step in each.statements)
            at = block.statements.index(step)
            added = [run(None, _require_order, how, *step.operands[1:])]
            if reduction.is_reversed:
                added += _follow_order(step, is_fresh, is_alone, Line(place.line))
            block.statements[at:at] = added
        closing.append(run(name, _combine, how, total, name, is_fresh, is_alone))
    start = body.new_block(header, [*opening, jump], header)
    outer = body.new_block(header, [do(Action.NEXT, chunk, chunks)], start, header.successors[1])
    header.successors[1] = body.new_block(header, [*closing, jump], outer)
    c.source.statements[-3:], c.source.successors = [*before, jump], [outer]
    body.analyse()


def _follow_order(step: Statement, is_fresh: str, is_alone: str, line: Line) -> list[Statement]:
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
        line.call(rival, _rival, term, best, is_fresh),
        line.do(Action.MOVE, is_fresh, Constant(False)),
        line.call(is_alone, _or_nan, is_alone, term),
    ]


def _is_number(value: Value) -> bool:
    """What a wrong guess would give does not count: it needs Python, so it is never split."""
    members = set(value.type.members) - {ty.UNEXPECTED}
    return bool(members) and all(isinstance(t, ty.Real) or adds_in_any_order(t) for t in members)


def _reduction(how: Value) -> Reduction:
    reduction = how.known
    assert isinstance(reduction, Reduction)
    return reduction


def _stay_serial(c: Context, reduction: Reduction, why: str) -> None:
    reason = f"{as_written(reduction.name)} {why}"
    c.routine(markers.SERIAL, ir.address_of(reduction.place), ir.address_of(reason))


def _step(form: Form) -> Form:
    """Makes a form the rule for calls of itself, which only this file puts in a graph."""
    return rule(form, ...)(form)


@_step
def _bounds(c: Context, *given: Value) -> Value:
    def whole(value: Value) -> Value:
        if isinstance(value.type, ty.Whole):
            return value
        return c.expect(c.invoke(operator.index, value), ty.I64, failures.overflow)

    return c.apply(range, *(c.split(each, whole) for each in given))


@_step
def _plan(c: Context, place: Value, whole: Value) -> Value:
    _, first, end = iterate_range(c, whole).parts
    return Value(ty.LENGTH, c.routine(markers.PLAN, c.box(place), first.atom, end.atom))


@_step
def _begin(c: Context, whole: Value, count: Value, chunk: Value) -> Value:
    iterator = iterate_range(c, whole)
    _, first, end = iterator.parts
    start, stop = (Value(each.type, c.binary("add", each.atom, 0)) for each in (first, end))
    c.routine(markers.BEGIN, *(each.atom for each in (chunk, start, stop, count, first, end)))
    return RangeIterator.of([whole, start, stop], iterator.type_as(RangeIterator).by_one)


@_step
def _start(c: Context, how: Value, chunk: Value, first: Value) -> Value:
    """The first chunk goes on from the variable's value. Others start with one that is neutral."""
    combine = _reduction(how).combine
    if combine not in (operator.add, operator.mul, operator.xor) or not _is_number(first):
        return first  # for the rest, it does no harm to use a value twice
    is_one = combine is operator.mul

    def neutral(number: Value) -> Value:
        if isinstance(number.type, ty.Float | ty.Single):
            return Value(number.type, ir.Literal(number.atom.kind, 1.0 if is_one else -0.0))
        if number.type == ty.UNEXPECTED:
            return number
        if isinstance(number.type, ty.Bool):
            return Value(replace(number.type, always=None), ir.FALSE)
        return ty.integer(int(is_one))

    return c.either(c.compare("eq", chunk.atom, 0), lambda: first, lambda: c.split(first, neutral))


@_step
def _require_order(c: Context, how: Value, *operands: Value) -> Value:
    """A `float32` rounds what it is compared with, so among mixed terms the order matters."""
    terms = operands[:-1] if _reduction(how).is_reversed else operands[1:]
    others = {each for term in terms for each in term.type.members} - {ty.UNEXPECTED}
    has_single = any(isinstance(t, ty.Single) for each in operands for t in each.type.members)
    if has_single and not all(isinstance(each, ty.Single) for each in others):
        _stay_serial(c, _reduction(how), "compares float32 with numbers of another type")
    return Value(ty.NONE)


@_step
def _rival(c: Context, term: Value, best: Value, is_fresh: Value) -> Value:
    if isinstance(term.type, ty.Int) and isinstance(best.type, ty.Int):
        return best  # equal ints cannot be told apart
    return c.either(is_fresh.atom, lambda: term, lambda: best)


@_step
def _or_nan(c: Context, truth: Value, term: Value) -> Value:
    def tested(number: Value) -> Value:
        if not isinstance(number.type, ty.Float | ty.Single):
            return truth
        return ty.boolean(c.any_of(truth.atom, c.compare("uno", number.atom, number.atom)))

    return c.split(term, tested)


@_step
def _end(c: Context) -> Value:
    c.routine(markers.END)
    return Value(ty.NONE)


@_step
def _combine(
    c: Context, how: Value, total: Value, part: Value, fresh: Value, alone: Value
) -> Value:
    """The result of the chunks so far, with that of one more."""
    _, combine, is_reversed, *_ = _reduction(how)
    if not (_is_number(total) and _is_number(part)):
        _stay_serial(c, _reduction(how), _NOT_A_NUMBER)
        return part
    are_ints = isinstance(total.type, ty.Int) and isinstance(part.type, ty.Int)

    def with_total() -> Value:
        if not is_reversed:
            return c.apply(combine, total, part)
        is_unused = ir.FALSE if are_ints else fresh.atom
        return c.either(is_unused, lambda: total, lambda: c.apply(combine, part, total))

    return c.either(alone.atom, lambda: part, with_total)
