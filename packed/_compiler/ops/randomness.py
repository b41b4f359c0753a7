"""`random`. Its bits are drawn in C from the generator's own state, so the stream is Python's.

The distributions are the standard library's own code, compiled.
"""

from __future__ import annotations

import _random
import functools
import sys
from dataclasses import dataclass

from packed import _core
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.lattice import Known, Object, Type, Value
from packed._compiler.infer.scalars import FLOAT, WIDE, Int
from packed._compiler.infer.table import class_classifier, rule
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.integers import as_index, bounds, clipped, within
from packed._compiler.runtime import failures
from packed._compiler.runtime.watches import ABSENT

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


def _is_random(cls: type | None) -> bool:
    return "random" in sys.modules and cls is getattr(sys.modules["random"], "Random", ABSENT)


@class_classifier
def generator_type(cls: type) -> Type | None:
    return Random(cls) if _is_random(cls) else None


@functools.cache
def _has_known_layout() -> bool:
    """CPython does not publish where the state lies, so a draw is tried against its own."""
    ours, theirs = _random.Random(7), _random.Random(7)
    is_as_expected: bool = _core.runtime["holds_state"](ours, theirs.getstate())
    return is_as_expected


@rule(getattr, Random | Known, Known)
def attribute(c: Context, generator: Value, given: Value) -> Value | None:
    name = str(known(given))
    if not _is_random(generator.type.cls) or name == "gauss_next":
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
    count = as_index(c, given)
    if count is None or not _can_draw(generator) or bounds(count).low > 64:
        return None
    most = Int(0, 2 ** max(0, min(bounds(count).high, 64)) - 1)
    drawing = constant(_random.Random.getrandbits)
    c.check(
        within(c, count, Int(0, 64)), failures.replay, c.box(drawing), c.box(generator), count.atom
    )
    bits = c.resized(c.routine(_BITS, c.box(generator), count.atom), "i128", signed=False)
    return clipped(c, Value(WIDE, bits), most)
