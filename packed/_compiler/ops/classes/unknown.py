"""Guesses at an object of unknown type, from what is done with it."""

from __future__ import annotations

import operator
import sys
from enum import EnumType
from functools import partial

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import is_library_class
from packed._compiler.ops.collections import List, collection
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place
from packed._compiler.ops.storage.places import Instance
from packed._compiler.ops.storage.references import MIXED_RECORDS
from packed._compiler.runtime.watches import ABSENT
from packed._schema.referents import is_linkable, subclasses_of

_MOST_CLASSES = 12


def _is_unknown(c: Context, value: Value) -> bool:
    return value.type in (ty.ANY, ty.UNEXPECTED) and not (c.has_guessed_wrong or c.is_raising)


def _as(function: object, at: int, likely: ty.Type, c: Context, *operands: Value) -> Value | None:
    if not _is_unknown(c, operands[at]):
        return None
    before, after = operands[:at], operands[at + 1 :]
    return c.split(
        c.guess(operands[at].atom, likely), lambda it: c.apply(function, *before, it, *after)
    )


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


def _as_record(
    function: object, c: Context, value: Value, name: Value, *stored: Value
) -> Value | None:
    classes = _record_classes_with(str(name.known)) if _is_unknown(c, value) else ()
    classes = classes and _nearest(c, classes)
    if not 0 < len(classes) <= _MOST_CLASSES:
        return None
    return _as(function, 0, Instance(classes), c, value, name, *stored)


rule(getattr, ty.Object, ty.Known)(partial(_as_record, getattr))
rule(setattr, ty.Object, ty.Known, ty.Type)(partial(_as_record, setattr))

# Not for arithmetic on ints, where Python's have more room.
_ARITHMETIC = [each for name in ("add", "sub", "mul", "truediv") for each in with_in_place(name)]
for _function in (*COMPARISONS, *_ARITHMETIC):
    rule(_function, ty.Object, ty.Float)(partial(_as, _function, 0, ty.FLOAT))
    rule(_function, ty.Float, ty.Object)(partial(_as, _function, 1, ty.FLOAT))
for _function in COMPARISONS:
    rule(_function, ty.Object, ty.Int)(partial(_as, _function, 0, ty.I64))
    rule(_function, ty.Int, ty.Object)(partial(_as, _function, 1, ty.I64))
for _function in (operator.getitem, operator.setitem):
    rule(_function, List, ty.Object, ...)(partial(_as, _function, 1, ty.I64))
    rule(_function, ty.Object, ty.Int, ...)(partial(_as, _function, 0, collection(list)))


def _as_the_other(function: object, c: Context, left: Value, right: Value) -> Value | None:
    """What is tested for equality is likely to be of the same type."""
    at = 0 if _is_unknown(c, left) else 1
    other = (right, left)[at].type
    is_plain = isinstance(other, Instance) or other.cls is str or isinstance(other.cls, EnumType)
    return _as(function, at, other.reboxed(), c, left, right) if is_plain else None


def _as_ints(function: object, c: Context, left: Value, right: Value) -> Value | None:
    """Unlike the other guesses this one has little to go on, so CPython's arm counts as slow."""
    if not (_is_unknown(c, left) and _is_unknown(c, right)):
        return None
    otherwise = ir.Block()
    result = c.apply(function, *(ty.I64.unbox(c, each.atom, otherwise) for each in (left, right)))
    ends, c.block = [(c.block, result)], otherwise
    asked = c.interpret(function, left, right)
    return c.merge([*ends, (c.block, Value(ty.UNEXPECTED, asked.atom))])


for _function in (operator.eq, operator.ne):
    rule(_function, ty.Object, ty.Type, fallback=True)(partial(_as_the_other, _function))
    rule(_function, ty.Type, ty.Object, fallback=True)(partial(_as_the_other, _function))
for _function in COMPARISONS:
    rule(_function, ty.Object, ty.Object)(partial(_as_ints, _function))
rule(range, ty.Object)(partial(_as, range, 0, ty.I64))
