"""Operators and built-in functions that a class defines by its special methods."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, rule, ty
from packed._compiler.infer.calls import call_value
from packed._compiler.ops.attributes import by_class, is_built_in
from packed._compiler.ops.numbers.integers import COMPARISONS, OPERATORS, with_in_place
from packed._compiler.runtime.watches import ABSENT

_NOT_IMPLEMENTED = ty.Known(NotImplemented)
_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "** or pow()", "matmul": "@", "lshift": "<<", "rshift": ">>"},
    **{"and": "&", "or": "|", "xor": "^"},
}
_MIRRORS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_SIGNS = {"lt": "<", "gt": ">", "le": "<=", "ge": ">="}


def defines(c: Context, value: Value, name: str) -> bool:
    """Whether each of the value's classes has this method, written by its user in Python."""
    found = [c.assumptions.class_attribute(cls, name) for cls in value.type.classes]
    return bool(found) and all(
        isinstance(each, FunctionType) and not each.__module__.startswith("packed.")
        for each in found
    )


def lacks(c: Context, value: Value, name: str) -> bool:
    classes = value.type.classes
    return bool(classes) and all(c.assumptions.class_attribute(k, name) is ABSENT for k in classes)


def call_special(c: Context, name: str, value: Value, *arguments: Value) -> Value:
    def method(cls: type) -> object:
        return c.assumptions.class_attribute(cls, name)

    def build(narrowed: Value) -> Value:
        return c.apply(method(narrowed.type.classes[0]), narrowed, *arguments)

    return by_class(c, value, lambda cls: id(method(cls)), build)


def _unless_declined(c: Context, result: Value, otherwise: Callable[[], Value]) -> Value:
    """The result of a special method, or else what follows from its giving NotImplemented."""

    def judge(member: Value) -> Value:
        if member.type not in (ty.ANY, ty.UNEXPECTED):
            return otherwise() if member.type == _NOT_IMPLEMENTED else member
        is_declined = c.apply(operator.is_, member, Value(_NOT_IMPLEMENTED)).atom
        return c.either(is_declined, otherwise, lambda: member, likely=False)

    may_decline = {ty.ANY, ty.UNEXPECTED, _NOT_IMPLEMENTED} & set(result.type.members)
    return c.split(result, judge) if may_decline else result


def _reflected(name: str, reflection: str, left: object, right: object) -> object:
    """What Python does once the left operand's method has given NotImplemented."""
    method = getattr(type(right), reflection, None)
    if method is not None and (name in _MIRRORS or type(left) is not type(right)):
        result = method(right, left)
        if result is not NotImplemented:
            return result
    classes = type(left).__name__, type(right).__name__
    if name in ("eq", "ne"):
        return (left is right) == (name == "eq")
    if name in _SIGNS:
        raise TypeError(
            "'{}' not supported between instances of '{}' and '{}'".format(_SIGNS[name], *classes)
        )
    raise TypeError(
        "unsupported operand type(s) for {}: '{}' and '{}'".format(_SYMBOLS[name], *classes)
    )


@rule.for_each([*OPERATORS, *COMPARISONS], ty.Type, ty.Type, fallback=True)
def operate(function: BuiltinFunctionType, c: Context, left: Value, right: Value) -> Value | None:
    name = OPERATORS.get(function) or COMPARISONS[function]
    is_in_place, method = function.__name__ == f"i{name}", f"__i{name}__"
    if is_in_place and defines(c, left, method):
        plain = partial(c.apply, with_in_place(name)[0], left, right)
        return _unless_declined(c, call_special(c, method, left, right), plain)
    return _binary(name, c, left, right) if not is_in_place or lacks(c, left, method) else None


def _binary(name: str, c: Context, left: Value, right: Value) -> Value | None:
    def after(result: Value, untried: str) -> Value:
        operands = constant(name), constant(untried), left, right
        return _unless_declined(
            c, result, partial(c.invoke_as, ty.UNEXPECTED, _reflected, *operands)
        )

    reflection = f"__{_MIRRORS.get(name, f'r{name}')}__"
    lefts, rights = left.type.classes, right.type.classes
    if not rights:
        return None
    if defines(c, left, f"__{name}__"):
        # A subclass on the right is asked first.
        subclasses = [b for b in rights if any(a is not b and issubclass(b, a) for a in lefts)]
        if not all(is_built_in(c, cls, reflection) for cls in subclasses):
            return None
        return after(call_special(c, f"__{name}__", left, right), reflection)
    is_silent = lefts in ((int,), (float,), (bool,)) and not issubclass(rights[0], int | float)
    if name in _MIRRORS and lefts:
        is_silent |= all(getattr(k, f"__{name}__") is vars(object)[f"__{name}__"] for k in lefts)
        is_silent &= name != "ne" and all(is_built_in(c, cls, f"__{name}__") for cls in lefts)
    if is_silent and defines(c, right, reflection):
        return after(call_special(c, reflection, right, left), "__neither__")
    return None


@rule.for_each([operator.neg, operator.pos, operator.invert, abs], ty.Type, fallback=True)
@rule.for_each([operator.getitem, operator.setitem, operator.delitem], ty.Type, ..., fallback=True)
def forwarded(function: Callable[..., object], c: Context, *operands: Value) -> Value | None:
    """Calls the special method that is named after the function."""
    name = f"__{function.__name__}__"
    return call_special(c, name, *operands) if defines(c, operands[0], name) else None


@rule(operator.contains, ty.Type, ty.Type, fallback=True)
def contains(c: Context, container: Value, item: Value) -> Value | None:
    found = forwarded(operator.contains, c, container, item)
    return found and c.apply(operator.truth, found)


class _Sized:
    """Lets `len` and `bool` pass judgement on what a special method has returned."""

    def __init__(self, result: int) -> None:
        self.result = result

    def __len__(self) -> int:
        return self.result


class _Truthful(_Sized):
    def __bool__(self) -> bool:
        return self.result  # type: ignore[return-value]


def _as_length(result: int) -> int:
    return len(_Sized(result))


@rule(len, ty.Type, fallback=True)
def length(c: Context, value: Value) -> Value | None:
    result = forwarded(len, c, value)
    if result is None:
        return None
    if isinstance(result.type, ty.Int) and result.atom.kind == "i64":
        c.check(c.compare("sge", result.atom, 0), _as_length, result.atom)
        return result
    return c.invoke_as(ty.I64, _as_length, result)


def _as_truth(result: int) -> bool:
    return bool(_Truthful(result))


@rule(operator.truth, ty.Type, fallback=True)
def truth(c: Context, value: Value) -> Value | None:
    if result := forwarded(bool, c, value):
        return (
            result if isinstance(result.type, ty.Bool) else c.invoke_as(ty.BOOL, _as_truth, result)
        )
    if not lacks(c, value, "__bool__"):
        return None
    if lacks(c, value, "__len__"):
        return boolean(True)
    methods = (c.assumptions.class_attribute(cls, "__len__") for cls in value.type.classes)
    is_sized = all(each is not ABSENT for each in methods)
    return c.apply(operator.truth, c.apply(len, value)) if is_sized else None


@rule(intrinsics.iterate, ty.Type, fallback=True)
def iterate(c: Context, value: Value) -> Value | None:
    result = forwarded(iter, c, value)
    if result is None or ty.is_lazy(result):
        return result
    return Value(ty.ANY, c.invoke(_as_iterator, result))


def _as_iterator(result: object) -> object:
    if not hasattr(type(result), "__next__"):
        raise TypeError(f"iter() returned non-iterator of type '{type(result).__name__}'")
    return result


@rule(intrinsics.special_method, ty.Type, ty.Known, fallback=True)
def special_method(c: Context, value: Value, name: Value) -> Value | None:
    text = str(name.known)
    if value.type.cls is None or not defines(c, value, text):
        return None
    return ty.Method.of([constant(c.assumptions.class_attribute(value.type.cls, text)), value])


@rule(call_value, ty.Type, fallback=True)
def call_instance(
    c: Context, value: Value, arguments: list[Value], keywords: dict[str, Value]
) -> Value | None:
    if value.type == ty.NONE or value.type.cls is None or not defines(c, value, "__call__"):
        return None
    method = c.assumptions.class_attribute(value.type.cls, "__call__")
    return c.apply(method, value, *arguments, **keywords)
