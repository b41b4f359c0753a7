"""`range`, `enumerate` and `zip`."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field

from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.context import Context, constant, folder, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.functions import Generator
from packed._compiler.infer.values.iterators import Iterator, advance
from packed._compiler.infer.values.lattice import Composite, Type, Value, within
from packed._compiler.infer.values.scalars import I64, LENGTH, Int, Tuple, boolean, integer
from packed._compiler.ir.nodes import Atom, Block
from packed._compiler.ops.numbers.integers import Whole, as_int, bounds, settled
from packed._compiler.runtime import failures
from packed._compiler.stdlib import builtins

FIRST = Value(LENGTH, word(0))


def following(c: Context, index: Value) -> Value:
    return Value(LENGTH, c.binary("add", index.atom, 1, "nsw"))


@dataclass(frozen=True)
class Range(Composite):
    """Its parts are the start, the stop and the step. A constant remembers its object."""

    origin: range | None = field(default=None, compare=False)

    @property
    def cls(self) -> type:
        return range

    def box(self, c: Context, value: Value) -> Atom:
        origin = self.origin
        if origin is not None and self.parts == tuple(each.type for each in _ends_of(origin)):
            return address_of(origin)
        return c.invoke(range, *value.parts)


def _ends_of(numbers: range) -> list[Value]:
    return [integer(each) for each in (numbers.start, numbers.stop, numbers.step)]


@folder
def constant_range(value: object) -> Value | None:
    if type(value) is not range:
        return None
    ends = _ends_of(value)
    return Range.of(ends, value) if all(bounds(each).lies_within(I64) for each in ends) else None


@rule(range, Whole)
@rule(range, Whole, Whole)
@rule(range, Whole, Whole, Whole)
def make_range(c: Context, *given: Value) -> Value:
    parts = [settled(c, as_int(c, each), I64) for each in given]
    start, stop, step = [*[integer(0)] * (len(parts) == 1), *parts, integer(1)][:3]
    if bounds(step).low <= 0 <= bounds(step).high:
        c.check(c.compare("ne", step.atom, 0), range, start.atom, stop.atom, step.atom)
    return Range.of([start, stop, step])


def count_of(c: Context, start: Value, stop: Value, step: Value) -> Atom:
    """How many numbers a range has, as an unsigned word."""
    step = as_int(c, step)
    ascends = (
        boolean(bounds(step).low > 0).atom
        if bounds(step).low * bounds(step).high > 0
        else c.compare("sgt", step.atom, 0)
    )
    low, high = c.select(ascends, start.atom, stop.atom), c.select(ascends, stop.atom, start.atom)
    stride = c.select(ascends, step.atom, c.binary("sub", word(0), step.atom))
    steps = c.binary("udiv", c.binary("sub", c.binary("sub", high, low), 1), stride)
    return c.select(c.compare("slt", low, high), c.binary("add", steps, 1), word(0))


@rule(len, Range)
def length(c: Context, value: Value) -> Value:
    count = count_of(c, *value.parts)
    c.check(c.compare("sge", count, 0), failures.overflow)
    return Value(Int(0, I64.high), count)


@dataclass(frozen=True)
class RangeIterator(Iterator):
    """Its parts are the range, a counter, and where that ends.

    With a step of 1 the counter is the item. Otherwise it counts passes, which cannot overflow.
    """

    by_one: bool
    backwards: bool = False

    @property
    def cls(self) -> type:
        return type(iter(range(0)))

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(reversed if self.backwards else iter, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        whole, counter, end = value.parts
        start, stop, step = (as_int(c, each) for each in whole.parts)
        c.leave_unless(
            c.compare("slt" if self.by_one else "ult", counter.atom, end.atom), exhausted
        )
        after = Value(I64, c.binary("add", counter.atom, 1, "nsw" if self.by_one else None))
        item = counter.atom
        if self.backwards:
            item = c.binary("sub", end.atom, after.atom)
        if not self.by_one:
            item = c.binary("add", start.atom, c.binary("mul", item, step.atom))
        first, last = bounds(start), bounds(stop)
        interval = first
        if bounds(step).high > 0:
            interval = Int(interval.low, max(interval.high, last.high - 1))
        if bounds(step).low < 0:
            interval = Int(min(interval.low, last.low + 1), interval.high)
        return Value(interval, item), RangeIterator.of(
            [whole, after, end], self.by_one, self.backwards
        )


@rule(intrinsics.iterate, Range)
def iterate_range(c: Context, value: Value, backwards: bool = False) -> Value:
    start, stop, step = value.parts
    if known(step) == 1 and not backwards:
        return RangeIterator.of([value, Value(I64, start.atom), stop], True)
    count = Value(I64, count_of(c, start, stop, step))
    return RangeIterator.of([value, Value(I64, word(0)), count], False, backwards)


rule(reversed, Range)(lambda c, value: iterate_range(c, value, backwards=True))
rule(intrinsics.iterate, Iterator | Generator)(lambda c, value: value)


@rule(operator.contains, Range, Whole)
def range_contains(c: Context, value: Value, item: Value) -> Value | None:
    start, stop, step = value.parts
    if known(step) != 1:
        return None
    return boolean(
        c.all_of(c.apply(operator.le, start, item).atom, c.apply(operator.lt, item, stop).atom)
    )


def _has_generator(value: Value) -> bool:
    return any(isinstance(part, Generator) for part in within(value.type))


@dataclass(frozen=True)
class Enumerate(Iterator):
    """Its parts are an iterator, the number to start from, and how many items it has given."""

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(enumerate, *value.parts[:2])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        inner, start, count = value.parts
        item, after = advance(c, inner, exhausted)
        numbered = Tuple.of([c.apply(operator.add, as_int(c, start), count), item])
        return numbered, Enumerate.of([after, start, following(c, count)])


@rule(enumerate, Type, keywords=True)
@rule(enumerate, Type, Whole)
def make_enumerate(
    c: Context, items: Value, start: Value | None = None, **others: Value
) -> Value | None:
    start = start or integer(0)
    if (
        others
        or not isinstance(start.type, Whole)
        or not bounds(first := as_int(c, start)).lies_within(I64)
    ):
        return None
    inner = c.apply(intrinsics.iterate, items)
    if not _has_generator(inner):
        return Enumerate.of([inner, first, FIRST])
    if c.assumptions.holds("fuses", c.site):
        return c.apply(builtins.numbered, inner, first)
    return Enumerate.of([c.shared(inner), first, FIRST])


@dataclass(frozen=True)
class Zip(Iterator):
    """Its parts are iterators."""

    is_strict: bool

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(zip, *value.parts, keywords={"strict": constant(self.is_strict)})

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        items, afters = [], []
        for index, inner in enumerate(value.parts):
            ended = Block() if self.is_strict else exhausted
            if self.is_strict:
                with c.within(ended):
                    self._end(c, value.parts, index, exhausted)
            item, after = advance(c, inner, ended)
            items.append(item)
            afters.append(after)
        return Tuple.of(items), Zip.of(afters, self.is_strict)

    def _end(self, c: Context, iterators: list[Value], first_to_end: int, exhausted: Block) -> None:
        """All must end together."""
        if first_to_end > 0:
            raise c.fail(_unequal, word(len(iterators)), word(first_to_end), word(0))
        for index, inner in enumerate(iterators[1:], 1):
            further = Block()
            with c.within(c.block):
                advance(c, inner, further)
                raise c.fail(_unequal, word(len(iterators)), word(index), word(2))
            c.block = further
        c.jump(exhausted)


def _unequal(count: int, odd_one: int, its_length: int) -> None:
    list(zip(*(range(its_length if i == odd_one else 1) for i in range(count)), strict=True))


@rule(zip, Type, ..., keywords=True)
def make_zip(
    c: Context, *sources: Value, strict: Value | None = None, **others: Value
) -> Value | None:
    is_strict = False if strict is None else known(strict)
    if others or not isinstance(is_strict, bool):
        return None
    inner = [c.apply(intrinsics.iterate, source) for source in sources]
    return Zip.of([c.shared(each) if _has_generator(each) else each for each in inner], is_strict)
