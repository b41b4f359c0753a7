"""Guesses at an object of unknown type, from what is done with it."""

from __future__ import annotations

import operator
import sys
from enum import EnumType
from functools import partial

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, need, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import is_library_class
from packed._compiler.infer.ty import is_unknown
from packed._compiler.ops.classes.instances import Ordinary
from packed._compiler.ops.collections import List, collection
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place
from packed._compiler.ops.storage import codecs, runs
from packed._compiler.ops.storage.places import Instance
from packed._compiler.ops.storage.records import info_in, is_one_record, settable_codec
from packed._compiler.ops.storage.references import MIXED_RECORDS
from packed._compiler.runtime.watches import ABSENT
from packed._schema.referents import is_linkable, subclasses_of

_MOST_CLASSES = 12
_NUMBERS: dict[type, ty.Type] = {codecs.Integer: ty.I64, codecs.Real: ty.FLOAT}


def _guessed(likely: ty.Type, function: object, c: Context, *operands: Value) -> Value:
    """Guesses at the first operand whose type is unknown."""
    need(not c.is_rare)
    at = [is_unknown(each.type) for each in operands].index(True)
    before, after = operands[:at], operands[at + 1 :]
    guess = c.guess(operands[at], likely)
    return c.split(guess, lambda member: c.apply(function, *before, member, *after))


def _record_classes_with(name: str) -> tuple[type, ...]:
    """Those that the program's modules define at their top level."""
    return tuple(
        cls
        for cls in dict.fromkeys(subclasses_of(_core.Record))
        if is_linkable(cls)
        and getattr(sys.modules.get(cls.__module__), "__dict__", {}).get(cls.__name__) is cls
        and not is_library_class(cls)
        and find_in_class(cls, name) is not ABSENT
        and find_in_class(_core.Record, name) is ABSENT
    )


def _nearest(c: Context, classes: tuple[type, ...]) -> tuple[type, ...]:
    """If annotations name some of the classes, only those of the same modules."""
    mixed = (c.hint(MIXED_RECORDS) or ty.ANY).members
    modules = {cls.__module__ for each in mixed for cls in each.classes if cls in classes}
    return tuple(cls for cls in classes if cls.__module__ in modules) or classes


@rule.for_each([getattr], is_unknown, str)
@rule.for_each([setattr], is_unknown, str, ty.Type)
def as_holder(function: object, c: Context, value: Value, name: str, *stored: Value) -> Value:
    """It is likely to be a record with this attribute, or of a class that was seen with it."""
    need(not c.is_rare)
    classes = _record_classes_with(name)
    classes = classes and _nearest(c, classes)
    are_few = 0 < len(classes) <= _MOST_CLASSES
    likely = Instance(classes) if are_few else need(c.hint((Ordinary, name)))
    need(not is_unknown(likely))
    return _guessed(likely, function, c, value, constant(name), *stored)


@rule.for_each([setattr], is_one_record, str, is_unknown)
def as_the_field(function: object, c: Context, record: Value, name: str, value: Value) -> Value:
    likely = need(_NUMBERS.get(type(settable_codec(info_in(record), name))))
    return _guessed(likely, function, c, record, constant(name), value)


@rule.for_each([operator.setitem], runs.is_sequence, ty.Whole, is_unknown)
def as_the_element(function: object, c: Context, *operands: Value) -> Value:
    likely = need(_NUMBERS.get(type(runs.element_codec(operands[0].type))))
    return _guessed(likely, function, c, *operands)


# Not for arithmetic on ints, where Python's have more room.
_ON_FLOATS = [*COMPARISONS, *with_in_place("add", "sub", "mul", "truediv")]
_SUBSCRIPTS = operator.getitem, operator.setitem
rule.for_each(_ON_FLOATS, is_unknown, ty.Float, either_order=True)(partial(_guessed, ty.FLOAT))
rule.for_each(COMPARISONS, is_unknown, ty.Int, either_order=True)(partial(_guessed, ty.I64))
rule.for_each(_SUBSCRIPTS, List, is_unknown, ...)(partial(_guessed, ty.I64))
rule.for_each(_SUBSCRIPTS, is_unknown, ty.Int, ...)(partial(_guessed, collection(list)))
rule.for_each([range], is_unknown)(partial(_guessed, ty.I64))


@rule.for_each([operator.eq, operator.ne], is_unknown, ty.Type, either_order=True, fallback=True)
def as_the_other(function: object, c: Context, left: Value, right: Value) -> Value:
    """What is tested for equality is likely to be of the same type."""
    other = right.type if is_unknown(left.type) else left.type
    need(isinstance(other, Instance) or other.cls is str or isinstance(other.cls, EnumType))
    return _guessed(other.reboxed(), function, c, left, right)


@rule.for_each(COMPARISONS, is_unknown, is_unknown)
def as_ints(function: object, c: Context, *operands: Value) -> Value:
    """Unlike the other guesses this one has little to go on, so CPython's arm counts as slow."""

    def natively(otherwise: ir.Block) -> Value:
        return c.apply(function, *(ty.I64.unbox(c, each.atom, otherwise) for each in operands))

    need(not c.is_rare)
    return c.or_else(natively, lambda: c.interpret(function, *operands).retyped(ty.UNEXPECTED))
