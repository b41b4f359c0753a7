"""Chooses the code in `stdlib/builtins.py` for the built-in functions that loop."""

from __future__ import annotations

import math
import operator
import sys
from functools import partial

from packed._compiler.frontend import intrinsics
from packed._compiler.infer.context import Context, constant
from packed._compiler.infer.resuming import returns_nothing
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.functions import Generator
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import NONE, Object, Type, Value
from packed._compiler.infer.values.scalars import FLOAT, Float, Tuple, boolean, integer
from packed._compiler.stdlib import builtins


def is_opaque(*values: Value) -> bool:
    """Whether these are only Python objects, on which CPython's own loop is the fastest."""
    return all(isinstance(value.type, Object) or value.type == NONE for value in values)


def _looping(plain: object, c: Context, items: Value, **keywords: Value) -> Value | None:
    return None if is_opaque(items) else c.apply(plain, items, **keywords)


rule(any, Type)(partial(_looping, builtins.any_))
rule(all, Type)(partial(_looping, builtins.all_))
rule(math.prod, Type, keywords=True)(partial(_looping, builtins.product))
rule(operator.contains, Iterator | Generator, Type)(
    partial(lambda c, a, b: c.apply(builtins.contains, a, b))
)


@rule(sum, Type, keywords=True)
@rule(sum, Type, Type)
def total(c: Context, items: Value, start: Value | None = None, **others: Value) -> Value | None:
    start = start or integer(0)
    if others or is_opaque(items) or start.type.cls in (None, str, bytes, bytearray):
        return None
    is_compensated = sys.version_info >= (3, 12) and not c.options.fastmath
    return c.apply(builtins.compensated_total if is_compensated else builtins.total, items, start)


@rule(builtins.is_pythons_float, Float)
def is_pythons_float(c: Context, item: Value) -> Value:
    return boolean(item.type == FLOAT or c.options.float32)


def _extreme(is_least: bool, c: Context, *given: Value, **keywords: Value) -> Value | None:
    key, default = keywords.get("key", Value(NONE)), keywords.get("default")
    if keywords.keys() - {"key", "default"} or (default and len(given) > 1):
        return None
    if len(given) == 1:
        if is_opaque(given[0], key):
            return None
        defaults = Tuple.of([c.shared(default)] if default else [])
        return c.apply(builtins.extreme, given[0], key, constant(is_least), defaults)
    items = [c.shared(each) for each in given]
    if keywords:
        return c.apply(builtins.extreme, Tuple.of(items), key, constant(is_least), Tuple.of([]))
    if len(items) > 2:
        function = min if is_least else max
        return c.apply(function, c.apply(function, *items[:2]), *items[2:])
    is_better = c.apply(
        operator.truth, c.apply(operator.lt if is_least else operator.gt, items[1], items[0])
    )
    return c.either(is_better.atom, lambda: items[1], lambda: items[0])


rule(min, Type, ..., keywords=True, fallback=True)(partial(_extreme, True))
rule(max, Type, ..., keywords=True, fallback=True)(partial(_extreme, False))


@rule(next, Iterator | Generator)
@rule(next, Iterator | Generator, Type)
def first(c: Context, items: Value, *default: Value) -> Value | None:
    if isinstance(items.type, Generator) and not (
        default or returns_nothing(items.type.scope.code)
    ):
        return None
    return c.apply(builtins.first, items, Tuple.of(map(c.shared, default)))


@rule(iter, Type)
def make_iterator(c: Context, items: Value) -> Value:
    return c.apply(intrinsics.iterate, items)


def _lazily(plain: object, c: Context, function: Value, items: Value) -> Value | None:
    if is_opaque(function, items) or not c.assumptions.holds("fuses", c.site):
        return None
    return c.apply(plain, function, c.apply(intrinsics.iterate, items))


rule(map, Type, Type)(partial(_lazily, builtins.mapped))
rule(filter, Type, Type)(partial(_lazily, builtins.filtered))
