"""What can be asked of any value: identity, truth, length and class."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import FunctionType, UnionType

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.infer.assumptions import Varying
from packed._compiler.ops.attributes import among, is_as_in
from packed._compiler.ops.numbers.integers import OPERATORS

Verdict = Callable[[ty.Type], bool | None]
_ORDERINGS = operator.lt, operator.le, operator.gt, operator.ge
_NUMERIC = [*OPERATORS, *_ORDERINGS, operator.neg, abs, int, float, math.sqrt, intrinsics.iterate]


def sorted_out(c: Context, union: Value, verdict: Verdict, test: Callable[[Value], Value]) -> Value:
    """Tests a union. `verdict` gives the answer for a member where its type alone decides."""
    if all(verdict(member) is not None for member in union.type.members):
        passing = [member for member in union.type.members if verdict(member)]
        is_certain = len(passing) == len(union.type.members)
        result = boolean(is_certain or c.any_of(*(c.holds(union, member) for member in passing)))
    else:
        result = c.split(union, test)
    if_true = c.narrowed(union, lambda member: verdict(member) is not False)
    return result.showing(union, if_true, c.narrowed(union, lambda m: verdict(m) is not True))


@rule(operator.not_, ty.Type)
def negation(c: Context, value: Value) -> Value:
    truth = c.apply(operator.truth, value)
    result = boolean(c.negated(truth.atom))
    if truth.facts is None:
        return result
    subject, if_true, if_false = truth.facts
    return result.showing(subject, if_false, if_true)


def _is_certainly(first: ty.Type, second: ty.Type) -> bool | None:
    if isinstance(first, ty.Known) and isinstance(second, ty.Known):
        return first == second
    if second == ty.NONE and not isinstance(first, ty.Object):
        return False
    classes, others = first.classes, second.classes
    return False if classes and others and not set(classes) & set(others) else None


@rule(operator.is_, ty.Type, ty.Type)
def is_same(c: Context, left: Value, right: Value) -> Value:
    if left is right:
        return boolean(True)
    has_union_second = isinstance(right.type, ty.Union) and not isinstance(left.type, ty.Union)
    if has_union_second or left.type == ty.NONE:
        left, right = right, left
    if isinstance(left.type, ty.Union):
        is_certain = partial(_is_certainly, second=right.type)
        return sorted_out(c, left, is_certain, lambda member: c.apply(operator.is_, member, right))
    if (verdict := _is_certainly(left.type, right.type)) is not None:
        return boolean(verdict)
    if all(isinstance(each.type, ty.Float | ty.Single) for each in (left, right)):
        reals = c.as_float(left).atom, c.as_float(right).atom
        bits = (c.emit("bitcast", "i64", each) for each in reals)  # so that 0.0 is not -0.0
        is_alike = c.all_of(c.compare("eq", *bits), c.compare("ord", *reals))
        return boolean(c.any_of(is_alike, c.is_one_nan(left.atom, right.atom)))
    if left.type.family == right.type.family and isinstance(left.type, ty.Number):
        return c.apply(operator.eq, left, right)  # a number in a register has no identity
    if not any(isinstance(each.type, ty.Known) for each in (left, right)):
        c.need_identity(left)
        c.need_identity(right)
    return boolean(c.compare("eq", c.box(left), c.box(right)))


def _is_literal(given: ty.Type) -> bool:
    return isinstance(given, ty.Known) and given.cls in (str, bytes, type(None))


rule(operator.is_not, ty.Type, ty.Type)(lambda c, left, right: negation(c, is_same(c, left, right)))
rule(id, ty.Composite)(Context.need_identity)
rule(bool, ty.Type)(lambda c, value: c.apply(operator.truth, value))
rule(operator.truth, ty.Closure | ty.Method)(lambda c, value: boolean(True))
rule(operator.truth, _is_literal)(lambda c, value: boolean(bool(value.known)))


@rule(operator.truth, ty.Union)
def truth_of_union(c: Context, union: Value) -> Value:
    test = partial(c.apply, operator.truth)
    return sorted_out(c, union, lambda member: False if member == ty.NONE else None, test)


@rule(operator.truth, ty.Type, last=True)
def truth_of_object(c: Context, value: Value) -> Value:
    return boolean(c.nonzero(c.routine("PyObject_IsTrue", value)))


@rule(len, lambda given: not isinstance(given, ty.Union), last=True)
def length_of_object(c: Context, value: Value) -> Value:
    return Value(ty.Int(0, ty.I64.high), c.routine("length_of", value))  # a range may be that long


def _is_plain(given: ty.Type) -> bool:
    return given.cls in (int, float, bool, str, bytes, type(None))


@rule.for_each([operator.eq, operator.ne], _is_plain, _is_plain)
def equal_constants(function: Callable[..., bool], c: Context, a: Value, b: Value) -> Value | None:
    if isinstance(a.type, ty.Known) and isinstance(b.type, ty.Known):
        return boolean(function(a.known, b.known))
    return boolean(function is operator.ne) if ty.NONE in (a.type, b.type) else None


def _classes_named(c: Context, value: Value) -> list[type] | None:
    """The classes in the second argument of `isinstance`, if they are known and ordinary."""
    if isinstance(value.type, ty.Tuple):
        found = [_classes_named(c, item) for item in value.parts]
        return None if None in found else [cls for each in found for cls in each or ()]
    named = value.known
    if isinstance(named, UnionType):
        return _classes_named(c, constant(named.__args__))
    if isinstance(named, type) and is_as_in(c, type(named), type, "__instancecheck__"):
        return [named]
    return None


@rule(operator.or_, ty.Known, ty.Known)
def union_of_classes(c: Context, *operands: Value) -> Value:
    """Each is None, a union, or a class on which `|` runs none of the program's code."""
    classes = need([each.known for each in operands if each.type != ty.NONE])
    for each in classes:
        need(isinstance(each, type | UnionType))
        need(isinstance(each, UnionType) or is_as_in(c, type(each), type, "__or__", "__ror__"))
    return constant(operator.or_(*(each.known for each in operands)))


def _derives(c: Context, wanted: list[type] | None, cls: type) -> bool | None:
    """None if only Python can tell, as of a proxy, which gives another class as its `__class__`."""
    found = (c.class_attribute(cls, name) for name in ("__class__", "__getattribute__"))
    may_pose = (isinstance(each, property | type | FunctionType | Varying) for each in found)
    if wanted is None or any(may_pose):
        return None
    return any(base is each for base in c.assumptions.mro(cls) for each in wanted)


def certainly_instance(c: Context, wanted: list[type] | None, given: ty.Type) -> bool | None:
    """What `isinstance` gives for every value of the type, or else None."""
    answers = {_derives(c, wanted, cls) for cls in given.classes}
    return answers.pop() if len(answers) == 1 else None


@rule(isinstance, ty.Type, ty.Type)
def is_instance(c: Context, value: Value, classes: Value) -> Value:
    wanted = _classes_named(c, classes)
    verdict = partial(certainly_instance, c, wanted)
    if isinstance(value.type, ty.Union):
        c.confirm_class(value)
        return sorted_out(c, value, verdict, lambda member: c.apply(isinstance, member, classes))
    if (certain := verdict(value.type)) is not None:
        return boolean(certain)
    groups = defaultdict[bool | None, list[type]](list)
    for cls in value.type.classes:
        groups[_derives(c, wanted, cls)].append(cls)
    if not groups or None in groups:
        return c.invoke_as(ty.BOOL, isinstance, value, classes)
    narrowed = among(value, groups[True]), among(value, groups[False])
    return boolean(c.has_class(value.atom, *groups[True])).showing(value, *narrowed)


def _is_number_or_none(given: ty.Type) -> bool:
    return given == ty.NONE or isinstance(given, ty.Number)


@rule.for_each(_NUMERIC, _is_number_or_none, ...)
def on_none(function: object, c: Context, *operands: Value) -> None:
    """Arithmetic on None raises, so that nothing follows from the None in an optional number."""
    types = [each.type for each in operands]
    if ty.NONE in types and all(map(_is_number_or_none, types)):
        raise c.fail(function, *operands)


@rule.for_each([len, operator.getitem, operator.setitem], lambda given: given == ty.NONE, ...)
@rule.for_each([setattr], lambda given: given == ty.NONE, ty.Known, ty.Type, first=True)
def of_none(function: object, c: Context, none: Value, *others: Value) -> None:
    """Raises as Python does. Only a name has a say in that, so nothing else is boxed."""
    raise c.fail(function, none, *(it if isinstance(it.type, ty.Known) else none for it in others))


@rule(None, ...)
def call_none(c: Context, *arguments: Value) -> None:
    raise c.fail(None)
