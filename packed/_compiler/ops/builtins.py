"""Chooses the code in `stdlib/iterables.py` for the built-in functions that loop."""

from __future__ import annotations

import math
import operator
import sys
from functools import partial

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, rule, ty
from packed._compiler.infer.resuming import returns_nothing
from packed._compiler.stdlib import iterables


def is_opaque(*values: Value) -> bool:
    """Whether these are only Python objects, on which CPython's own loop is the fastest."""
    return all(isinstance(value.type, ty.Object) or value.type == ty.NONE for value in values)


def _looping(plain: object, c: Context, items: Value, **keywords: Value) -> Value | None:
    return None if is_opaque(items) else c.apply(plain, items, **keywords)


rule(any, ty.Type)(partial(_looping, iterables.any_))
rule(all, ty.Type)(partial(_looping, iterables.all_))
rule(math.prod, ty.Type, keywords=True)(partial(_looping, iterables.product))
rule(operator.contains, ty.Iterator | ty.Generator, ty.Type)(
    lambda c, *v: c.apply(iterables.contains, *v)
)
rule(iter, ty.Type)(lambda c, items: c.apply(intrinsics.iterate, items))


@rule(sum, ty.Type, keywords=True)
@rule(sum, ty.Type, ty.Type)
def total(c: Context, items: Value, start: Value | None = None) -> Value | None:
    start = start or integer(0)
    if is_opaque(items) or start.type.cls in (None, str, bytes, bytearray):
        return None
    is_compensated = sys.version_info >= (3, 12) and not c.options.fastmath
    return c.apply(iterables.compensated_total if is_compensated else iterables.total, items, start)


@rule(iterables.is_pythons_float, ty.Float)
def is_pythons_float(c: Context, item: Value) -> Value:
    return boolean(item.type == ty.FLOAT or c.options.float32)


@rule.for_each([min, max], ty.Type, ..., keywords=True, fallback=True)
def extreme(function: object, c: Context, *given: Value, **keywords: Value) -> Value | None:
    is_least = constant(function is min)
    key, default = keywords.get("key", Value(ty.NONE)), keywords.get("default")
    if keywords.keys() - {"key", "default"} or (default and len(given) > 1):
        return None
    if len(given) == 1:
        if is_opaque(given[0], key):
            return None
        defaults = ty.Tuple.of([c.shared(default)] if default else [])
        return c.apply(iterables.extreme, given[0], key, is_least, defaults)
    items = [c.shared(each) for each in given]
    if keywords:
        return c.apply(iterables.extreme, ty.Tuple.of(items), key, is_least, ty.Tuple.of([]))
    if len(items) > 2:
        return c.apply(function, c.apply(function, *items[:2]), *items[2:])
    is_better = c.apply(operator.lt if function is min else operator.gt, items[1], items[0])
    return c.either(c.apply(operator.truth, is_better).atom, lambda: items[1], lambda: items[0])


@rule(next, ty.Iterator | ty.Generator)
@rule(next, ty.Iterator | ty.Generator, ty.Type)
def first(c: Context, items: Value, *default: Value) -> Value | None:
    may_return = isinstance(items.type, ty.Generator) and not returns_nothing(items.type.scope.code)
    if may_return and not default:
        return None
    return c.apply(iterables.first, items, ty.Tuple.of(map(c.shared, default)))


@rule.for_each([map, filter], ty.Type, ty.Type)
def lazily(cls: type, c: Context, function: Value, items: Value) -> Value | None:
    if is_opaque(function, items) or not c.assumptions.holds("fuses", c.site):
        return None
    plain = iterables.mapped if cls is map else iterables.filtered
    return c.apply(plain, function, c.apply(intrinsics.iterate, items))
