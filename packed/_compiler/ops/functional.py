"""Functions as arguments, `operator`'s getters, `functools` and `bisect`."""

from __future__ import annotations

import bisect
import functools
import operator
import sys
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import cast

from packed._compiler import ir
from packed._compiler.infer import Arguments, Context, Keywords, Value, need, rule, ty
from packed._compiler.infer.calls import Caller, call_value
from packed._compiler.infer.names import is_definition
from packed._compiler.infer.stores import Namespace, is_library_file
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.stdlib import bisection, iterables


class Passed(ty.Type):
    """A lambda or a local function from outside the call. It is unboxed as a `Closure`."""

    code: ty.Known
    namespace: ty.Known
    defaults: ty.Type
    contents: tuple[ty.Type, ...]  # of its cells

    def reboxed(self) -> ty.Type:
        return self

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        code, namespace = cast(CodeType, self.code.value), cast(Namespace, self.namespace.value)
        assert isinstance(c, Caller)
        if not c.assumptions.holds("unchanged", code):
            return Value(ty.ANY, reference)
        cells = [ty.Cell(CellType, (code, name)) for name in code.co_freevars]
        for cell, content in zip(cells, self.contents, strict=True):
            c.add_hint(cell.name, content)
        closure = ty.Closure(
            (ty.ANY, self.defaults, *cells), c.scope_of(code, namespace, c.options)
        )
        return closure.unbox(c, reference, otherwise)

    def __str__(self) -> str:
        return cast(CodeType, self.code.value).co_name


@ty.classifier
def function_type(value: object, depth: int) -> ty.Type | None:
    """One that a module names is itself. Any other is known by its code, since it may be new."""
    if not is_definition(value) or isinstance(value, type | ModuleType | MethodType):
        return None
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    if home and vars(home).get(getattr(value, "__name__", "")) is value:
        return ty.Known(value)
    if depth >= ty.DEEPEST - 2:
        return None
    if not isinstance(value, FunctionType) or is_library_file(value.__code__.co_filename):
        return None
    held = (None if each == CellType() else each.cell_contents for each in value.__closure__ or ())
    parts = (ty.type_of(each, depth + 1).reboxed() for each in (value.__defaults__, *held))
    return Passed(ty.Known(value.__code__), ty.Known(value.__globals__), next(parts), tuple(parts))


class Prepared(ty.Composite):
    """What `maker` gives for these arguments: a getter, or a partial function."""

    maker: type
    site: object

    def box(self, c: Context, value: Value) -> ir.Atom:
        c.assumptions.refute("stays", self.site)
        return c.invoke(self.maker, *value.parts)


@rule.for_each([operator.itemgetter], ty.Type, ...)
def _prepared(maker: type, c: Context, *parts: Value) -> Value:
    need(c.assumptions.holds("stays", c.site))
    return Prepared.of(map(c.shared, parts), maker, c.site)


@rule(operator.attrgetter, ty.Known, ...)
def attribute_getter(c: Context, *names: Value) -> Value:
    need(all(type(name.known) is str for name in names))
    return _prepared(operator.attrgetter, c, *names)


@rule(partial, ty.Closure | ty.Method | ty.Known, ...)
def partial_function(c: Context, function: Value, *arguments: Value) -> Value:
    need(not isinstance(function.type, ty.Known) or callable(function.known))
    return _prepared(partial, c, function, *arguments)


@rule(call_value, Prepared)
def call(c: Context, value: Value, arguments: Arguments, keywords: Keywords) -> Value:
    maker = value.type_as(Prepared).maker
    if maker is partial:
        return c.call(value.parts[0], [*value.parts[1:], *arguments], keywords)
    need(len(arguments) == 1 and not keywords)
    need(maker is operator.itemgetter or all(isinstance(p.type, ty.Known) for p in value.parts))
    need(len(value.parts) == 1 or not arguments[0].type.instances)  # each use could box it
    subject = c.shared(arguments[0])

    def get(key: Value) -> Value:
        if maker is operator.itemgetter:
            return c.apply(operator.getitem, subject, key)
        return functools.reduce(partial(c.apply, getattr), str(key.known).split("."), subject)

    found = [get(key) for key in value.parts]
    return found[0] if len(found) == 1 else ty.Tuple.of(found)


@rule(functools.reduce, ty.Type, ty.Type, ty.Type)
def reduce(c: Context, *given: Value) -> Value | None:
    return None if is_opaque(*given) else c.apply(iterables.reduce, *given)


@rule.for_each([bisect.bisect_left, bisect.bisect_right], ty.Type, ty.Type)
def search(function: object, c: Context, items: Value, wanted: Value) -> Value:
    need(not (is_opaque(items, wanted) or issubclass(items.type.cls or object, dict)))
    return c.apply(bisection.bisect, items, wanted, function is bisect.bisect_left)


@rule.for_each(COMPARISONS, ty.Closure, ty.Closure)
def compare_functions(function: object, c: Context, left: Value, right: Value) -> Value:
    """As may happen to the callbacks in a heap of tuples. Functions have no order."""
    if function in (operator.eq, operator.ne):
        return c.apply(operator.is_ if function is operator.eq else operator.is_not, left, right)
    raise c.fail(function, left, right)


@rule(setattr, ty.Closure, ty.Type, ty.Type)
def change_function(c: Context, function: Value, name: Value, value: Value) -> None:
    """Its code or its defaults may be replaced, so from now on only CPython calls it."""
    if not isinstance(name.known, str) or name.known in ("__code__", "__defaults__"):
        c.assumptions.refute("unchanged", function.type_as(ty.Closure).scope.code)


@rule(getattr, ty.Closure, str, first=True)
def expose_cells(c: Context, function: Value, name: str) -> None:
    """They may be assigned from outside, so each must be a real cell."""
    for cell in function.type.walk() if name == "__closure__" else ():
        if isinstance(cell, ty.Captured):
            c.assumptions.refute("by value", cell.name)
