"""What `raise`, `except` and `match` are read as."""

from __future__ import annotations

import operator
from functools import partial
from types import BuiltinFunctionType, WrapperDescriptorType

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Arguments, Context, Keywords, Value, boolean, need, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.names import look_up
from packed._compiler.ops.classes.instances import ANY_DATA, Fields, Ordinary
from packed._compiler.ops.objects import certainly_instance
from packed._platform import HAS_GIL


def _is_exception_class(value: Value) -> bool:
    return isinstance(value.known, type) and issubclass(value.known, BaseException)


@rule(call_class, fallback=True)
def construct(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    """An exception whose class has no code of its own for this, and so is made by C alone."""
    need(not keywords and type(cls) is type and issubclass(cls, BaseException))
    makers = (c.class_attribute(cls, name) for name in ("__new__", "__init__"))
    need(all(isinstance(each, BuiltinFunctionType | WrapperDescriptorType) for each in makers))
    return Value(ty.ANY, c.routine("call_object", cls, ty.Tuple.of(map(c.shared, arguments))))


@rule(intrinsics.make_exception, ty.Type)
def make_exception(c: Context, value: Value) -> Value:
    is_built_in = _is_exception_class(value) and value.known.__module__ == "builtins"
    error = Value(ty.ANY, c.invoke(value) if is_built_in else c.box(value))
    is_ready = c.nonzero(c.routine("is_exception", error.atom))
    return c.usually(is_ready, lambda: error, ty.ANY, intrinsics.make_exception, error)


@rule(intrinsics.push_handled, ty.Object)
def start_handling(c: Context, error: Value) -> Value:
    return Value(ty.ANY, c.routine("start_handling", error.atom))


@rule(intrinsics.pop_handled, ty.Object)
def stop_handling(c: Context, outer: Value) -> Value:
    c.routine("stop_handling", outer.atom)
    return Value(ty.NONE)


@rule(intrinsics.exception_matches, ty.Object, ty.Known | ty.Tuple)
def exception_matches(c: Context, error: Value, named: Value) -> Value:
    classes = named.parts if isinstance(named.type, ty.Tuple) else [named]
    need(all(map(_is_exception_class, classes)))
    tests = (c.routine("PyErr_GivenExceptionMatches", error.atom, cls) for cls in classes)
    return boolean(c.any_of(*map(c.nonzero, tests)))


@rule(intrinsics.match_sequence, ty.Tuple | ty.Number)
def is_sequence(c: Context, subject: Value) -> Value:
    return boolean(isinstance(subject.type, ty.Tuple))


@rule(intrinsics.match_class, lambda subject: subject.classes, type, ty.Int, ty.Tuple)
def match_class(c: Context, subject: Value, cls: type, count: Value, given: Value) -> Value | None:
    if type(cls) is type and certainly_instance(c, [cls], subject.type) is False:
        return Value(ty.NONE)
    positional, names = count.bounds.low, [name.known for name in given.parts]
    is_itself = cls in (int, float, bool, str) and positional == 1 and not names
    if positional and not is_itself:
        order = c.class_attribute(cls, "__match_args__")
        if type(order) is not tuple or positional > len(order):
            return None
        names = [*order[:positional], *names]
    need(all(type(name) is str for name in names) and len(set(names)) == len(names))
    info = _core.class_info(cls)
    certain = [field.name for field in info.fields] if info else []
    certain += subject.type.names if isinstance(subject.type, Fields) else ()
    doubtful = [str(name) for name in names if name not in certain]
    need(not doubtful or (HAS_GIL and isinstance(subject.type, Ordinary)))
    test = c.apply(operator.truth, c.apply(isinstance, subject, cls))
    found = (test.facts and test.facts[1]) or subject

    def parts(otherwise: ir.Block) -> Value:
        for name in doubtful:  # one that is missing fails the match
            look_up(c, found.atom, name, ANY_DATA, otherwise)
        attributes = [c.apply(getattr, found, str(name)) for name in names]
        return ty.Tuple.of([found] if is_itself else attributes)

    def by_python() -> Value:
        with c.guessed_wrong():
            return c.interpret(intrinsics.match_class, subject, cls, count, given)

    matched = partial(c.or_else, parts, by_python) if doubtful else partial(parts, ir.Block())
    return c.either(test.atom, matched, lambda: Value(ty.NONE))
