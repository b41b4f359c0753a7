"""Calls of methods that CPython runs. As in the interpreter, they need no bound method."""

from __future__ import annotations

import sys

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.calls import call_value
from packed._compiler.infer.statements import Statements
from packed._compiler.runtime.watches import ABSENT
from packed._platform import HAS_GIL


class Unbound(ty.Composite):
    """Its parts are a method and its instance, or else any attribute and a mark that calls skip."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.routine("bind_method", *value.parts)

    def __str__(self) -> str:
        return str(ty.ANY)


def _is_object(given: ty.Type) -> bool:
    return given == ty.ANY or isinstance(given, ty.Boxed)


@rule(intrinsics.special_method, _is_object, str, last=True)
def special_method_of(c: Context, owner: Value, name: str) -> Value:
    bound = c.invoke(_core.runtime["bind_special"], owner, name, constant(ABSENT))
    is_there = c.compare("ne", bound, ir.address_of(ABSENT))
    c.check(is_there, intrinsics.special_method, owner, constant(name))
    return Value(ty.ANY, bound)


@rule(getattr, _is_object, str, last=True)
def method_of(c: Context, owner: Value, name: str) -> Value:
    assert isinstance(c, Statements)
    need(HAS_GIL and not c.is_rare and c.body.gives_callee(c.source, c.statement))
    instance = c.emit("slot", "ptr", detail=8)
    method = c.routine("load_method", owner, sys.intern(name), instance)
    c.note_fallback(constant(getattr), [owner, constant(name)])
    parts = Value(ty.ANY, method), Value(ty.ANY, c.borrow(instance, 0, ir.OBJECT))
    c.recheck_thread()
    return Unbound.of(parts)


@rule(call_value, Unbound)
def call_method(c: Context, method: Value, arguments: Arguments, keywords: Keywords) -> Value:
    function, instance = method.parts
    return c.through_python(function, [instance, *arguments], keywords)
