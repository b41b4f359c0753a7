"""`operator`'s getters, `functools` and `bisect`."""

from __future__ import annotations

import bisect
import functools
import operator
from functools import partial

from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.infer.calls import call_value
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.stdlib import bisection, iterables


class Prepared(ty.Composite):
    """What `maker` gives for these arguments: a getter, or a partial function."""

    maker: type
    site: object

    def box(self, c: Context, value: Value) -> ir.Atom:
        c.assumptions.refute("stays", self.site)
        return c.invoke(self.maker, *value.parts)


def _prepared(maker: type, c: Context, *parts: Value) -> Value | None:
    stays = c.assumptions.holds("stays", c.site)
    return Prepared.of(map(c.shared, parts), maker, c.site) if stays else None


@rule(operator.attrgetter, ty.Known, ...)
def attribute_getter(c: Context, *names: Value) -> Value | None:
    are_names = all(type(name.known) is str for name in names)
    return _prepared(operator.attrgetter, c, *names) if are_names else None


@rule(partial, ty.Closure | ty.Method | ty.Known, ...)
def partial_function(c: Context, function: Value, *arguments: Value) -> Value | None:
    is_function = not isinstance(function.type, ty.Known) or callable(function.known)
    return _prepared(partial, c, function, *arguments) if is_function else None


rule(operator.itemgetter, ty.Type, ...)(partial(_prepared, operator.itemgetter))


@rule(call_value, Prepared)
def call(
    c: Context, value: Value, arguments: list[Value], keywords: dict[str, Value]
) -> Value | None:
    assert isinstance(value.type, Prepared)
    maker = value.type.maker
    if maker is partial:
        return c.call(value.parts[0], [*value.parts[1:], *arguments], keywords)
    if len(arguments) != 1 or keywords:
        return None
    if maker is operator.attrgetter and not all(isinstance(p, ty.Known) for p in value.type.parts):
        return None
    subject = c.shared(arguments[0])

    def get(key: Value) -> Value:
        if maker is operator.itemgetter:
            return c.apply(operator.getitem, subject, key)
        steps = map(constant, str(key.known).split("."))
        return functools.reduce(partial(c.apply, getattr), steps, subject)

    found = [get(key) for key in value.parts]
    return found[0] if len(found) == 1 else ty.Tuple.of(found)


@rule(functools.reduce, ty.Type, ty.Type, ty.Type)
def reduce(c: Context, *given: Value) -> Value | None:
    return None if is_opaque(*given) else c.apply(iterables.reduce, *given)


@rule.for_each([bisect.bisect_left, bisect.bisect_right], ty.Type, ty.Type)
def search(function: object, c: Context, *given: Value) -> Value | None:
    is_left = constant(function is bisect.bisect_left)
    return None if is_opaque(*given) else c.apply(bisection.bisect, *given, is_left)


@rule.for_each(COMPARISONS, ty.Closure, ty.Closure)
def compare_functions(function: object, c: Context, left: Value, right: Value) -> Value:
    """As may happen to the callbacks in a heap of tuples. Functions have no order."""
    if function in (operator.eq, operator.ne):
        return c.apply(operator.is_ if function is operator.eq else operator.is_not, left, right)
    raise c.fail(function, c.box(left), c.box(right))


@rule(setattr, ty.Closure, ty.Type, ty.Type)
def change_function(c: Context, function: Value, name: Value, value: Value) -> None:
    """Its code or its defaults may be replaced, so from now on only CPython calls it."""
    assert isinstance(function.type, ty.Closure)
    if not isinstance(name.known, str) or name.known in ("__code__", "__defaults__"):
        c.assumptions.refute("unchanged", function.type.scope.code)
