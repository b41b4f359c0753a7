"""`random`. Its bits are drawn in C from the generator's own state, so the stream is Python's.

The distributions are the standard library's own code, compiled.
"""

from __future__ import annotations

import _random
import functools
import operator
import random

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, integer, need, rule, ty
from packed._compiler.infer.table import is_genuine
from packed._compiler.ops.attributes import from_class
from packed._compiler.runtime.watches import ABSENT
from packed._compiler.stdlib import numbers

_SMALL = ty.Int(-(2**61), 2**61)
_STANDARD = {n: getattr(random.Random, n) for n in ("_randbelow", "getrandbits", "randrange")}


class Random(ty.Object):
    """A `random.Random` on which no method has been replaced."""

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        found = super().unbox(c, reference, otherwise)
        c.leave_unless(c.compare("ne", c.routine("is_plain_generator", reference), 0), otherwise)
        return found


ty.class_classifier(lambda cls: Random(cls) if cls is random.Random else None)


@rule(random.Random, ...)
def make_generator(c: Context, *seed: Value) -> Value:
    return c.guess(c.delegate(random.Random, *seed).atom, Random(random.Random))


@functools.cache
def _has_known_layout() -> bool:
    """CPython does not publish where the state lies, so a draw is tried against its own."""
    ours, theirs = _random.Random(7), _random.Random(7)
    return bool(_core.runtime["holds_state"](ours, theirs.getstate()))


@rule(getattr, Random | ty.Known, str)
def attribute(c: Context, generator: Value, name: str) -> Value:
    need(generator.type.cls is random.Random and name != "gauss_next")
    if isinstance(generator.type, ty.Known):
        need(name not in vars(generator.type.value))
        c.assumptions.watch("global", vars(generator.type.value), name, ABSENT, must_last=True)
    return from_class(c, generator, name)


def _can_draw(generator: ty.Type) -> bool:
    return issubclass(generator.cls or object, _random.Random) and _has_known_layout()


rule(_random.Random.random, _can_draw)(lambda c, it: Value(ty.FLOAT, c.routine("draw_float", it)))


@rule.for_each([_random.Random.getrandbits], _can_draw, ty.Int)
def draw_bits(function: object, c: Context, generator: Value, given: Value) -> Value:
    def natively() -> Value:
        count = c.clipped(given, ty.Int(0, 64))
        bits = c.resized(c.routine("draw_bits", generator, count), "i128", signed=False)
        return c.clipped(Value(ty.WIDE, bits), ty.Int(0, 2**count.bounds.high - 1))

    is_usual = c.fits(given, ty.Int(0, 64))
    return c.usually(is_usual, natively, ty.UNEXPECTED, function, generator, given)


@rule.for_each([_STANDARD["_randbelow"], random.Random.randrange], ty.Type, ty.Int)
@rule.for_each([random.Random.randrange, random.Random.randint], ty.Type, ty.Int, ty.Int)
@rule.for_each([random.Random.randrange], ty.Type, ty.Int, ty.Int, ty.Int)
def draw_int(function: object, c: Context, generator: Value, *given: Value) -> Value:
    """Python draws it, or raises, unless the range has no step and is small and not empty."""
    for name, standard in _STANDARD.items():  # the methods that the others are built on
        need(c.class_attribute(random.Random, name) is standard and is_genuine(standard))
        attribute(c, generator, name)  # which declines if the generator hides it
    if len(given) > 2 or not all(each.bounds.lies_within(ty.I64) for each in given):
        return c.guess(c.invoke(function, generator, *given), ty.I64 if len(given) > 2 else ty.ANY)
    low, high = [integer(0), *given][-2:]
    if function is random.Random.randint:
        high = c.unbounded("add", high, integer(1))

    def natively() -> Value:
        first = c.clipped(low, _SMALL)
        count = c.apply(operator.sub, c.clipped(high, _SMALL), first)
        return c.apply(operator.add, first, c.apply(numbers.draw_below, generator, count))

    are_small = c.all_of(c.fits(low, _SMALL), c.fits(high, _SMALL))
    is_usual = c.all_of(are_small, c.apply(operator.lt, low, high).atom)
    return c.usually(is_usual, natively, ty.I64, function, generator, *given)
