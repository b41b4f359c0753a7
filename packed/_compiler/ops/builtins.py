"""Chooses the code in `stdlib/iterables.py` for the built-in functions that loop."""

from __future__ import annotations

import math
import operator
import sys
from functools import partial

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.infer.resuming import returns_nothing
from packed._compiler.stdlib import iterables

_Lazy = ty.Iterator | ty.Generator
_ZERO = integer(0)


def is_opaque(*values: Value) -> bool:
    """Whether these are only Python objects, on which CPython's own loop is the fastest."""
    return all(isinstance(value.type, ty.Object) or value.type == ty.NONE for value in values)


def _looping(plain: object, c: Context, items: Value, **keywords: Value) -> Value | None:
    return None if is_opaque(items) else c.apply(plain, items, **keywords)


rule(any, ty.Type)(partial(_looping, iterables.any_))
rule(all, ty.Type)(partial(_looping, iterables.all_))
rule(math.prod, ty.Type, keywords=True)(partial(_looping, iterables.product))
rule(operator.contains, _Lazy, ty.Type)(lambda c, *given: c.apply(iterables.contains, *given))
rule(iterables.error_from, ...)(lambda c, *given: c.delegate(iterables.error_from, *given))


@rule(iter, ty.Type)
def iterator_of(c: Context, items: Value) -> Value:
    """One of the program's own is left as its object, since a loop calls `__iter__` on that too."""

    def is_own(given: ty.Type) -> bool:
        return isinstance(given, ty.Iterator) and given.has_own_stop

    found = c.apply(intrinsics.iterate, items)
    if not any(map(is_own, found.type.members)):
        return found
    return c.split(found, lambda each: each.parts[0] if is_own(each.type) else each)


@rule(sum, ty.Type, ty.Type, optional=1, keywords=True)
def total(c: Context, items: Value, /, start: Value = _ZERO) -> Value:
    need(not is_opaque(items) and start.type.cls not in (None, str, bytes, bytearray))
    is_compensated = sys.version_info >= (3, 12) and not c.options.fastmath
    return c.apply(iterables.compensated_total if is_compensated else iterables.total, items, start)


@rule.for_each([iterables.add_unusual, iterables.restored], ...)
def after_wrong_guess(function: object, c: Context, *given: Value) -> Value:
    """Only an object of unknown type brings a sum of ints and floats here, so CPython goes on."""
    members = {member for each in given for member in each.type.members}
    is_usual = all(isinstance(t, ty.Whole) or t == ty.FLOAT or ty.is_unknown(t) for t in members)
    need(any(map(ty.is_unknown, members if is_usual else (each.type for each in given))))
    found = c.delegate(function, *given).retyped(ty.UNEXPECTED)
    state = ty.Tuple((ty.UNEXPECTED, ty.FLOAT, ty.FLOAT, ty.BOOL))
    return found if function is iterables.restored else c.expect(found, state)


@rule(iterables.is_complex, ty.Type)
def is_complex(c: Context, total: Value) -> Value:
    if all(each.cls not in (complex, None) for each in total.type.members):
        return boolean(False)
    return c.apply(operator.is_, c.apply(type, total), complex)


@rule(iterables.is_word, ty.Number)
def is_word(c: Context, item: Value) -> Value:
    return c.apply(operator.is_, c.apply(type, item), constant(int))


@rule(iterables.is_pythons_float, ty.Float)
def is_pythons_float(c: Context, item: Value) -> Value:
    return boolean(item.type == ty.FLOAT or c.options.float32)


@rule.for_each([min, max], ty.Type, ..., keywords=True, fallback=True)
def extreme(function: object, c: Context, *given: Value, **keywords: Value) -> Value:
    key, default = keywords.get("key", Value(ty.NONE)), keywords.get("default")
    need(keywords.keys() <= ({"key", "default"} if len(given) == 1 else {"key"}))
    if len(given) == 1:
        need(not is_opaque(given[0], key))
        defaults = ty.Tuple.of([c.shared(default)] if default else [])
        return c.apply(iterables.extreme, given[0], key, function is min, defaults)
    items = [c.shared(each) for each in given]
    if keywords or any(each.type.instances for each in items):
        return c.apply(iterables.extreme, ty.Tuple.of(items), key, function is min, ty.Tuple.of([]))
    if len(items) > 2:
        return c.apply(function, c.apply(function, *items[:2]), *items[2:])
    is_better = c.apply(operator.lt if function is min else operator.gt, items[1], items[0])
    return c.either(c.apply(operator.truth, is_better).atom, lambda: items[1], lambda: items[0])


def _may_return(source: ty.Type) -> bool:
    """Whether an iterator within it may give a value, which fusing would lose."""
    if isinstance(source, ty.Generator) and not source.scope.is_library:
        return not returns_nothing(source.scope.code)
    if isinstance(source, ty.Iterator) and source.has_own_stop:
        return True
    return isinstance(source, _Lazy | ty.Union) and any(map(_may_return, source.parts))


rule(next, _Lazy, ty.Type)(lambda c, *given: c.apply(iterables.first_or, *given))


@rule(next, _Lazy)
def first(c: Context, items: Value) -> Value | None:
    return None if _may_return(items.type) else c.apply(iterables.first, items)
