"""Loops over a sequence by its indexes, and `range`, `enumerate` and `zip`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import field

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.infer.statements import Statements
from packed._compiler.ops.numbers.integers import may_be_zero, settled
from packed._compiler.runtime import failures
from packed._compiler.stdlib import generators, iterables

# A sequence as it is now: its length, and a way to read the item at an index that is within that.
Indexed = tuple[ir.Atom, Callable[[ir.Atom], Value]]
Opener = Callable[..., Indexed]
_ZERO, _NO = integer(0), boolean(False)


class ByIndex(ty.Iterator):
    """Its parts are a sequence, anything else that `opener` takes, and the next index.

    The sequence is opened afresh in each pass, since the loop may change it.
    """

    opener: Opener
    backwards: bool = False

    @classmethod
    def over(cls, opener: Opener, *sequence: Value) -> Value:
        return cls.of([*sequence, Value(ty.I64, ir.word(0))], opener)

    @classmethod
    def backwards_over(cls, opener: Opener, c: Context, sequence: Value) -> Value:
        need(c.assumptions.holds("reversed stays"))
        last = c.binary("sub", opener(c, sequence)[0], 1, "nsw")
        return cls.of([sequence, Value(ty.I64, last)], opener, True)

    def box(self, c: Context, value: Value) -> ir.Atom:
        return self.box_over(c, value.parts[0], self.backwards)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        *sequence, index = value.parts
        length, item_at = self.opener(c, *sequence)
        c.leave_unless(c.compare("ult" if self.backwards else "slt", index.atom, length), exhausted)
        after = c.binary("add", index.atom, -1 if self.backwards else 1, "nsw")
        return item_at(index.atom), Value(self, *value.atoms[:-1], after)


class Range(ty.Composite):
    """Its parts are the start, the stop and the step. A constant remembers its object."""

    origin: range | None = field(default=None, compare=False)
    cls = range

    def box(self, c: Context, value: Value) -> ir.Atom:
        origin = self.origin
        if origin is not None and self.parts == tuple(each.type for each in _ends_of(origin)):
            return ir.address_of(origin)
        return c.invoke(range, *value.parts)


def _ends_of(numbers: range) -> list[Value]:
    return [integer(each) for each in (numbers.start, numbers.stop, numbers.step)]


@ty.folder
def constant_range(value: object) -> Value | None:
    if type(value) is not range:
        return None
    ends = _ends_of(value)
    return Range.of(ends, value) if all(each.bounds.lies_within(ty.I64) for each in ends) else None


@rule(range, ty.Whole, ty.Whole, ty.Whole, optional=2)
def make_range(c: Context, *given: Value) -> Value:
    parts = [settled(c, c.as_int(each), ty.I64) for each in given]
    start, stop, step = [*[integer(0)] * (len(parts) == 1), *parts, integer(1)][:3]
    if may_be_zero(step):
        c.check(c.nonzero(step.atom), range, start.atom, stop.atom, step.atom)
    return Range.of([start, stop, step])


def count_of(c: Context, start: Value, stop: Value, step: Value) -> ir.Atom:
    """How many numbers a range has, as an unsigned word."""
    step = c.as_int(step)
    least, most = step.bounds.low, step.bounds.high
    ascends = boolean(least > 0).atom if least * most > 0 else c.compare("sgt", step.atom, 0)
    low, high = c.select(ascends, start.atom, stop.atom), c.select(ascends, stop.atom, start.atom)
    stride = c.select(ascends, step.atom, c.binary("sub", 0, step.atom))
    steps = c.binary("udiv", c.binary("sub", c.binary("sub", high, low), 1), stride)
    return c.select(c.compare("slt", low, high), c.binary("add", steps, 1), 0)


@rule(len, Range)
def length(c: Context, value: Value) -> Value:
    count = count_of(c, *value.parts)
    c.check(c.compare("sge", count, 0), failures.overflow)
    return Value(ty.Int(0, ty.I64.high), count)


class RangeIterator(ty.Iterator):
    """Its parts are the range, a counter, and where that ends.

    With a step of 1 the counter is the item. Otherwise it counts passes, which cannot overflow.
    """

    by_one: bool
    backwards: bool = False

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(reversed if self.backwards else iter, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        whole, counter, end = value.parts
        start, stop, step = map(c.as_int, whole.parts)
        has_more = c.compare("slt" if self.by_one else "ult", counter.atom, end.atom)
        c.leave_unless(has_more, exhausted)
        after = Value(ty.I64, c.binary("add", counter.atom, 1, "nsw" if self.by_one else None))
        item = counter.atom
        if self.backwards:
            item = c.binary("sub", end.atom, after.atom)
        if not self.by_one:
            item = c.binary("add", start.atom, c.binary("mul", item, step.atom))
        first, last = start.bounds, stop.bounds
        low = min(first.low, last.low + 1) if step.bounds.low < 0 else first.low
        high = max(first.high, last.high - 1) if step.bounds.high > 0 else first.high
        stepped = RangeIterator.of([whole, after, end], self.by_one, self.backwards)
        return Value(ty.Int(low, high), item), stepped


@rule(intrinsics.iterate, Range)
def iterate_range(c: Context, value: Value, backwards: bool = False) -> Value:
    start, stop, step = value.parts
    if step.known == 1 and not backwards:
        return RangeIterator.of([value, Value(ty.I64, start.atom), stop], True)
    count = Value(ty.I64, count_of(c, start, stop, step))
    return RangeIterator.of([value, Value(ty.I64, ir.word(0)), count], False, backwards)


rule(reversed, Range)(lambda c, value: iterate_range(c, value, backwards=True))
rule(intrinsics.iterate, ty.Iterator | ty.Generator)(lambda c, value: value)


@rule(intrinsics.delegate_to, lambda given: not isinstance(given, ty.Union), ty.Type)
def delegate_to(c: Context, value: Value, is_new: Value) -> Value:
    """Only an iterator that something else may hold needs to be closed."""
    iterator = c.apply(intrinsics.iterate, value)
    if isinstance(iterator.type, ty.Iterator) and iterator.type.has_own_stop:
        iterator = Value(ty.ANY, c.box(iterator))
    is_shared = isinstance(value.type, ty.Resumable) and not is_new.known
    if not (is_shared or ty.is_unknown(iterator.type)):
        return iterator
    if value.type != ty.UNEXPECTED:
        assert isinstance(c, Statements)
        c.assumptions.refute("closes nothing", c.scope.code)
    closing = c.invoke(intrinsics.delegate_to, iterator, is_new)
    return Value(ty.ANY if is_shared else iterator.type, closing)


@rule(operator.contains, Range, ty.Whole)
def range_contains(c: Context, value: Value, item: Value) -> Value:
    start, stop, step = value.parts
    need(step.known == 1)
    tests = c.apply(operator.le, start, item), c.apply(operator.lt, item, stop)
    return boolean(c.all_of(*(each.atom for each in tests)))


def _is_under_next(c: Context, skipped: int = 0) -> bool:
    """Whether a StopIteration here would go straight to `next`, which is to raise that very one."""
    assert isinstance(c, Statements)
    *between, taker = (frame.scope for frame in c.body.frames[c.source].and_callers())
    chains = generators.chain.__code__, generators.flatten.__code__  # which go on to the next part
    passes = all(each.is_library and each.code not in chains for each in between[skipped:])
    return passes and taker.code is iterables.first.__code__


rule(generators.ending)(lambda c: constant(() if _is_under_next(c, 1) else StopIteration))


class Opened(ty.Iterator):
    """Its one part may be an iterator of Python's, whose `__iter__` is not to be called again."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.box(*value.parts)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        def step(member: Value) -> Value:
            if ty.is_unknown(member.type) and _is_under_next(c):
                return ty.Tuple.of([c.delegate(next, member), member])
            return ty.Tuple.of(ty.advance(c, member, exhausted))

        item, after = c.split(value.parts[0], step).parts
        return item, Opened.of([after])


def _opened(iterator: Value) -> Value:
    return Opened.of([iterator]) if any(map(ty.is_unknown, iterator.type.members)) else iterator


rule(generators.opened, ty.Type)(lambda c, items: _opened(c.apply(intrinsics.iterate, items)))


def _has_generator(value: Value) -> bool:
    return any(isinstance(part, ty.Generator) for part in value.type.walk())


def _steppable(c: Context, iterator: Value) -> Value:
    """A generator cannot be fused into a loop through another iterator."""
    return c.shared(iterator) if _has_generator(iterator) else iterator


class Enumerate(ty.Iterator):
    """Its parts are an iterator, the number to start from, and how many items it has given."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(enumerate, *value.parts[:2])

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        inner, start, count = value.parts
        item, after = ty.advance(c, inner, exhausted)
        numbered = ty.Tuple.of([c.apply(operator.add, c.as_int(start), count), item])
        count = Value(ty.LENGTH, c.binary("add", count.atom, 1, "nsw"))
        return numbered, Enumerate.of([after, start, count])


@rule(enumerate, ty.Type, keywords=True)
@rule(enumerate, ty.Type, ty.Whole)
def make_enumerate(c: Context, items: Value, start: Value = _ZERO) -> Value:
    need(isinstance(start.type, ty.Whole))
    first = c.as_int(start)
    need(first.bounds.lies_within(ty.I64))
    inner = c.apply(intrinsics.iterate, items)
    if _has_generator(inner) and c.assumptions.holds("fuses", c.site):
        return c.apply(generators.numbered, inner, first)
    return Enumerate.of([_opened(_steppable(c, inner)), first, Value(ty.LENGTH, ir.word(0))])


class Zip(ty.Iterator):
    """Its parts are iterators."""

    is_strict: bool

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(zip, *value.parts, keywords={"strict": constant(self.is_strict)})

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        items, afters = [], []
        for index, inner in enumerate(value.parts):
            ended = ir.Block() if self.is_strict else exhausted
            if self.is_strict:
                with c.within(ended):
                    _end_together(c, value.parts, index, exhausted)
            item, after = ty.advance(c, inner, ended)
            items.append(item)
            afters.append(after)
        return ty.Tuple.of(items), Zip.of(afters, self.is_strict)


def _end_together(c: Context, iterators: list[Value], first_to_end: int, end: ir.Block) -> None:
    if first_to_end > 0:
        raise c.fail(_unequal, len(iterators), first_to_end, 0)
    for index, inner in enumerate(iterators[1:], 1):
        further = ir.Block()
        with c.within(c.block):
            ty.advance(c, inner, further)
            raise c.fail(_unequal, len(iterators), index, 2)
        c.block = further
    c.jump(end)


def _unequal(count: int, odd_one: int, its_length: int) -> None:
    list(zip(*(range(its_length if i == odd_one else 1) for i in range(count)), strict=True))


@rule(zip, ty.Type, ..., keywords=True)
def make_zip(c: Context, *sources: Value, strict: Value = _NO) -> Value:
    need(isinstance(strict.known, bool))
    inner = [c.apply(intrinsics.iterate, source) for source in sources]
    parts = [_steppable(c, each) for each in inner]
    return Zip.of(parts if strict.known else map(_opened, parts), strict.known)
