"""Operators and built-in functions that a class defines by its special methods."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import Caller, call_value
from packed._compiler.infer.context import Arguments, Keywords
from packed._compiler.infer.table import rules_for
from packed._compiler.ops.attributes import by_attribute, is_built_in, lacks
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS
from packed._compiler.runtime.watches import ABSENT
from packed._compiler.stdlib import iterables

_NOT_IMPLEMENTED = ty.Known(NotImplemented)
_MIRRORS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def defines(c: Context, value: Value, name: str) -> bool:
    """Whether each of the value's classes has this method, written by its user in Python."""
    found = [c.class_attribute(cls, name) for cls in value.type.classes]
    return bool(found) and all(
        isinstance(each, FunctionType) and not each.__module__.startswith("packed.")
        for each in found
    )


def call_special(c: Context, name: str, value: Value, *arguments: Value) -> Value:
    def build(narrowed: Value) -> Value:
        return c.apply(c.class_attribute(narrowed.type.classes[0], name), narrowed, *arguments)

    return by_attribute(c, value, name, build)


def _unless_declined(c: Context, result: Value, otherwise: Callable[[], Value]) -> Value:
    """The result of a special method, or else what follows from its giving NotImplemented."""

    def judge(member: Value) -> Value:
        if not ty.is_unknown(member.type):
            return otherwise() if member.type == _NOT_IMPLEMENTED else member
        is_declined = c.apply(operator.is_, member, Value(_NOT_IMPLEMENTED)).atom
        return c.either(is_declined, otherwise, lambda: member, likely=False)

    may_decline = {ty.ANY, ty.UNEXPECTED, _NOT_IMPLEMENTED} & set(result.type.members)
    return c.split(result, judge) if may_decline else result


def _reflected(
    function: Callable[..., object], reflection: str, left: object, right: object
) -> object:
    """What Python does once the left operand's method has given NotImplemented."""
    has_method = find_in_class(type(right), reflection) is not ABSENT
    if has_method and (function in COMPARISONS or type(left) is not type(right)):
        result = intrinsics.special_method(right, reflection)(left)  # type: ignore[operator]
        if result is not NotImplemented:
            return result
    if function in (operator.eq, operator.ne):
        return (left is right) == (function is operator.eq)
    return function(_inert(type(left).__name__), _inert(type(right).__name__))


def _not_in_place(function: Callable[..., object], left: object, right: object) -> object:
    """What Python does once the method for the like of `+=` has given NotImplemented."""
    try:
        return vars(operator)[f"__{OPERATORS[function]}__"](left, right)
    except TypeError as error:
        is_from_method = error.__traceback__ and error.__traceback__.tb_next
        if is_from_method or not str(error).startswith("unsupported operand"):
            raise
    return function(_inert(type(left).__name__), _inert(type(right).__name__))


@cache
def _inert(class_name: str) -> object:
    """An object that has no operators, so that Python words the error."""
    return type(class_name, (), {})()


@rule.for_each([*OPERATORS, *COMPARISONS], ty.Type, ty.Type, fallback=True)
def operate(function: BuiltinFunctionType, c: Context, left: Value, right: Value) -> Value:
    name = OPERATORS.get(function) or COMPARISONS[function]
    if function.__name__ == f"i{name}":
        if defines(c, left, f"__i{name}__"):
            plain = partial(c.apply, _not_in_place, function, left, right)
            return _unless_declined(c, call_special(c, f"__i{name}__", left, right), plain)
        need(lacks(c, left, f"__i{name}__"))
    return binary(c, constant(function), left, right)


@rule(_not_in_place, ty.Known, ty.Type, ty.Type)
def binary(c: Context, function: Value, left: Value, right: Value) -> Value:
    name = OPERATORS.get(function.known) or COMPARISONS[function.known]

    def after(result: Value, untried: str) -> Value:
        finish = partial(c.invoke_as, ty.UNEXPECTED, _reflected, function, untried, left, right)
        return _unless_declined(c, result, finish)

    method, reflection = f"__{name}__", f"__{_MIRRORS.get(name, f'r{name}')}__"
    lefts, rights = left.type.classes, need(right.type.classes)
    if defines(c, left, method):
        # A subclass on the right is asked first.
        subclasses = [b for b in rights if any(a is not b and issubclass(b, a) for a in lefts)]
        need(all(is_built_in(c, cls, reflection) for cls in subclasses))
        return after(call_special(c, method, left, right), reflection)
    is_silent = lefts in ((int,), (float,), (bool,)) and not issubclass(rights[0], int | float)
    if name in _MIRRORS and lefts:
        is_silent |= all(getattr(cls, method) is vars(object)[method] for cls in lefts)
        is_silent &= name != "ne" and all(is_built_in(c, cls, method) for cls in lefts)
    need(is_silent and defines(c, right, reflection))
    return after(call_special(c, reflection, right, left), "__neither__")


@rule.for_each([operator.neg, operator.pos, operator.invert, abs, next], ty.Type, fallback=True)
@rule.for_each([operator.getitem, operator.setitem, operator.delitem], ty.Type, ..., fallback=True)
def forwarded(function: Callable[..., object], c: Context, *operands: Value) -> Value:
    """Calls the special method that is named after the function."""
    need(defines(c, operands[0], f"__{function.__name__}__"))
    return call_special(c, f"__{function.__name__}__", *operands)


@rule(operator.contains, ty.Type, ty.Type, fallback=True)
def contains(c: Context, container: Value, item: Value) -> Value:
    return c.apply(operator.truth, forwarded(operator.contains, c, container, item))


class _Returning:
    """An object whose special methods all give what one of the program's has returned."""

    def __init__(self, result: int) -> None:
        self.result = result

    def __len__(self) -> int:
        return self.result

    __bool__ = __iter__ = __len__


def _judged(function: Callable[[_Returning], object], result: int) -> object:
    """What `len`, `bool` or `iter` makes of the result of its special method."""
    return function(_Returning(result))


@rule(len, ty.Type, fallback=True)
def length(c: Context, value: Value) -> Value:
    def judge(result: Value) -> Value:
        if isinstance(result.type, ty.Int) and result.atom.kind == "i64":
            c.check(c.compare("sge", result.atom, 0), _judged, len, result.atom)
            return result
        return c.invoke_as(ty.I64, _judged, len, result)

    return c.split(forwarded(len, c, value), judge)


@rule(operator.truth, ty.Type, fallback=True)
def truth(c: Context, value: Value) -> Value:
    def judge(said: Value) -> Value:
        return said if isinstance(said.type, ty.Bool) else c.invoke_as(ty.BOOL, _judged, bool, said)

    if defines(c, value, "__bool__"):
        return c.split(call_special(c, "__bool__", value), judge)
    need(lacks(c, value, "__bool__"))
    if lacks(c, value, "__len__"):
        return boolean(True)
    need(all(c.class_attribute(cls, "__len__") is not ABSENT for cls in value.type.classes))
    return c.apply(operator.truth, c.apply(len, value))


class Stepped(ty.Iterator):
    """Its one part is an object whose class has a `__next__` in Python."""

    has_own_stop = True

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.box(value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        found = c.apply(iterables.next_if_any, value.parts[0])
        c.leave_unless(c.apply(operator.truth, found).atom, exhausted)
        if (present := c.narrowed(found, lambda each: each != ty.NONE)) is None:
            raise c.stop()
        return c.apply(operator.getitem, present, 0), value


@rule(intrinsics.iterate, ty.Type, fallback=True)
def iterate(c: Context, value: Value) -> Value:
    def judge(member: Value) -> Value:
        if isinstance(member.type, ty.Iterator | ty.Generator):
            return member
        return Value(ty.ANY, c.invoke(_judged, iter, member))

    result = forwarded(iter, c, value)
    if result.type.kinds == ("ref",) and defines(c, result, "__next__"):
        return Stepped.of([result])
    return c.split(result, judge) if ty.is_lazy(result) else judge(result)


@rule(intrinsics.special_method, ty.Type, str, fallback=True)
def special_method(c: Context, value: Value, name: str) -> Value:
    need(value.type.cls is not None and defines(c, value, name))
    return ty.Method.of([constant(c.class_attribute(value.type.classes[0], name)), value])


@rule(intrinsics.enter, ty.Type)
def enter(c: Context, method: Value) -> Value:
    """If `__enter__` replaces a name, the call stops only where `__exit__` will put that back."""

    def call(member: Value) -> Value:
        assert isinstance(c, Caller)
        function = member.parts[0] if isinstance(member.type, ty.Method) else member
        if not rules_for(function.known) and c.callee_of(function) is None:
            c.routine("skip_next_recheck")
        return c.call(member, [])

    return c.split(method, call)


@rule(intrinsics.begin_block, ty.Type)
def begin_block(c: Context, entered: Value) -> Value:
    if any(each in (ty.ANY, ty.UNEXPECTED) for each in entered.type.members):
        c.routine("recheck")
    return Value(ty.NONE)


@rule(call_value, ty.Type, fallback=True)
def call_instance(c: Context, value: Value, arguments: Arguments, keywords: Keywords) -> Value:
    return c.call(special_method(c, value, "__call__"), arguments, keywords)
