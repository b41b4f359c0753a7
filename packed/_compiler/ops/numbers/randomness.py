"""`random`. Its bits are drawn in C from the generator's own state, so the stream is Python's.

The distributions are the standard library's own code, compiled.
"""

from __future__ import annotations

import _random
import functools
import operator
import random
from dataclasses import dataclass

from packed import _core
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import class_classifier, rule
from packed._compiler.infer.values.lattice import ANY, UNEXPECTED, Known, Object, Type, Value
from packed._compiler.infer.values.scalars import FLOAT, I64, WIDE, Int, integer
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.numbers.integers import bounds, clipped, within
from packed._compiler.runtime import failures
from packed._compiler.runtime.watches import ABSENT
from packed._compiler.stdlib import draws

_DRAWS = Effect.READS | Effect.WRITES | Effect.NEEDS_GIL
_RANDOM = Routine("draw_float", "f64", ("ref",), _DRAWS)
_BITS = Routine("draw_bits", "i64", ("ref", "i64"), _DRAWS)
_IS_PLAIN = Routine("is_plain_generator", "i32", ("ref",), Effect.READS | Effect.NEEDS_GIL)


@dataclass(frozen=True)
class Random(Object):
    """A `random.Random` on which no method has been replaced."""

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        found = super().unbox(c, reference, otherwise)
        c.leave_unless(c.compare("ne", c.routine(_IS_PLAIN, reference), 0), otherwise)
        return found


@class_classifier
def generator_type(cls: type) -> Type | None:
    return Random(cls) if cls is random.Random else None


@functools.cache
def _has_known_layout() -> bool:
    """CPython does not publish where the state lies, so a draw is tried against its own."""
    ours, theirs = _random.Random(7), _random.Random(7)
    is_as_expected: bool = _core.runtime["holds_state"](ours, theirs.getstate())
    return is_as_expected


@rule(getattr, Random | Known, Known)
def attribute(c: Context, generator: Value, given: Value) -> Value | None:
    name = str(known(given))
    if generator.type.cls is not random.Random or name == "gauss_next":
        return None
    if isinstance(generator.type, Known):
        if name in vars(generator.type.value):
            return None
        c.assumptions.watch("global", vars(generator.type.value), name, ABSENT)
    return from_class(c, generator, name)


def _can_draw(generator: Value) -> bool:
    return issubclass(generator.type.cls or object, _random.Random) and _has_known_layout()


@rule(_random.Random.random, Type)
def draw_float(c: Context, generator: Value) -> Value | None:
    return Value(FLOAT, c.routine(_RANDOM, c.box(generator))) if _can_draw(generator) else None


@rule(_random.Random.getrandbits, Type, Int)
def draw_bits(c: Context, generator: Value, given: Value) -> Value | None:
    if not _can_draw(generator):
        return None

    def natively() -> Value:
        count = clipped(c, given, Int(0, 64))
        bits = c.resized(c.routine(_BITS, c.box(generator), count.atom), "i128", signed=False)
        return clipped(c, Value(WIDE, bits), Int(0, 2 ** bounds(count).high - 1))

    def slowly() -> Value:
        return Value(UNEXPECTED, c.invoke(_random.Random.getrandbits, generator, given))

    return c.either(within(c, given, Int(0, 64)), natively, slowly, likely=True)


_SMALL = Int(-(2**61), 2**61)


def _where_small(
    c: Context, function: object, generator: Value, low: Value, high: Value, *given: Value
) -> Value:
    """A number from `low` up to `high`. Python draws it, or raises, unless the range is usual."""
    if not all(bounds(each).lies_within(I64) for each in given):
        return Value(ANY, c.invoke(function, generator, *given))

    def natively() -> Value:
        first = clipped(c, low, _SMALL)
        count = c.apply(operator.sub, clipped(c, high, _SMALL), first)
        return c.apply(operator.add, first, c.apply(draws.below, generator, count))

    def slowly() -> Value:
        return c.expect(c.invoke(function, generator, *given), I64, failures.overflow)

    is_usual = c.all_of(
        within(c, low, _SMALL), within(c, high, _SMALL), c.apply(operator.lt, low, high).atom
    )
    return c.either(is_usual, natively, slowly, likely=True)


def _has_usual_draws(c: Context, generator: Value) -> bool:
    """Whether the methods that the others are built on are the standard ones."""
    if generator.type.cls is not random.Random:
        return False
    found = [attribute(c, generator, constant(name)) for name in _STANDARD]
    return all(
        each and known(each.parts[0]) is standard
        for each, standard in zip(found, _STANDARD.values(), strict=True)
    )


_STANDARD = {
    name: getattr(random.Random, name) for name in ("_randbelow", "getrandbits", "randrange")
}


@rule(_STANDARD["_randbelow"], Type, Int)
def below(c: Context, generator: Value, count: Value) -> Value | None:
    if not (_has_usual_draws(c, generator) and bounds(count).lies_within(I64)):
        return None
    return _where_small(c, _STANDARD["_randbelow"], generator, integer(0), count, count)


@rule(random.Random.randrange, Type, Int, ...)
def from_range(c: Context, generator: Value, *given: Value) -> Value | None:
    if not (_has_usual_draws(c, generator) and all(isinstance(each.type, Int) for each in given)):
        return None
    if len(given) > 2:
        return c.guess(c.invoke(random.Random.randrange, generator, *given), I64)
    low, high = [integer(0), *given][-2:]
    return _where_small(c, random.Random.randrange, generator, low, high, *given)


@rule(random.Random.randint, Type, Int, Int)
def from_interval(c: Context, generator: Value, low: Value, high: Value) -> Value | None:
    if not _has_usual_draws(c, generator):
        return None
    wider = Int(bounds(high).low + 1, bounds(high).high + 1)
    above = Value(wider, c.binary("add", c.resized(high.atom, wider.kinds[0]), 1))
    return _where_small(c, random.Random.randint, generator, low, above, low, high)
