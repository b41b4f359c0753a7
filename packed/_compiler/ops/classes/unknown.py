"""Guesses at an object of unknown type, from what is done with it."""

from __future__ import annotations

import operator
import sys
from functools import partial

from packed import _core
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import is_library_class
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import ANY, UNEXPECTED, Known, Object, Type, Value
from packed._compiler.infer.values.scalars import FLOAT, I64, Float, Int
from packed._compiler.ops.collections import List, collection
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place
from packed._compiler.ops.storage.places import Instance
from packed._compiler.runtime.watches import ABSENT
from packed._schema.referents import is_linkable, subclasses_of

_MOST_CLASSES = 12


def _is_unknown(c: Context, value: Value) -> bool:
    return value.type in (ANY, UNEXPECTED) and not (c.has_guessed_wrong or c.is_raising)


def _as(function: object, at: int, likely: Type, c: Context, *operands: Value) -> Value | None:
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


def _as_record(
    function: object, c: Context, value: Value, name: Value, *stored: Value
) -> Value | None:
    classes = _record_classes_with(str(known(name))) if _is_unknown(c, value) else ()
    if not 0 < len(classes) <= _MOST_CLASSES:
        return None
    return _as(function, 0, Instance(classes), c, value, name, *stored)


rule(getattr, Object, Known)(partial(_as_record, getattr))
rule(setattr, Object, Known, Type)(partial(_as_record, setattr))

# Not for arithmetic on ints, where Python's have more room.
_ARITHMETIC = [each for name in ("add", "sub", "mul", "truediv") for each in with_in_place(name)]
for _function in (*COMPARISONS, *_ARITHMETIC):
    rule(_function, Object, Float)(partial(_as, _function, 0, FLOAT))
    rule(_function, Float, Object)(partial(_as, _function, 1, FLOAT))
for _function in COMPARISONS:
    rule(_function, Object, Int)(partial(_as, _function, 0, I64))
    rule(_function, Int, Object)(partial(_as, _function, 1, I64))
for _function in (operator.getitem, operator.setitem):
    rule(_function, List, Object, ...)(partial(_as, _function, 1, I64))
    rule(_function, Object, Int, ...)(partial(_as, _function, 0, collection(list)))
rule(range, Object)(partial(_as, range, 0, I64))
