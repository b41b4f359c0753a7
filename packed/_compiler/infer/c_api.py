"""The operators that CPython's C API has a function for, which saves calling an object."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import MethodDescriptorType

from packed._compiler.infer.builder import NO_OBJECT, address_of
from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import Value
from packed._compiler.ir.nodes import Atom, Effect, Kind, Literal, Routine


def _routine(name: str, count: int, result: Kind = "ref") -> Routine:
    return Routine(name, result, ("ref",) * count, Effect.ANY)


_ARITHMETIC = {
    **{"add": "Add", "sub": "Subtract", "mul": "Multiply", "truediv": "TrueDivide"},
    **{"floordiv": "FloorDivide", "mod": "Remainder", "and_": "And", "or_": "Or", "xor": "Xor"},
}
ROUTINES: dict[object, Routine] = {
    getattr: _routine("PyObject_GetAttr", 2),
    setattr: _routine("PyObject_SetAttr", 3, "i32"),
    operator.getitem: _routine("PyObject_GetItem", 2),
    operator.setitem: _routine("PyObject_SetItem", 3, "i32"),
    operator.delitem: _routine("PyObject_DelItem", 2, "i32"),
    set.add: _routine("PySet_Add", 2, "i32"),
    iter: _routine("PyObject_GetIter", 1),
    next: _routine("next_or_stop", 1),
    **{vars(operator)[name]: _routine(f"PyNumber_{api}", 2) for name, api in _ARITHMETIC.items()},
    **{
        vars(operator)[f"i{name.rstrip('_')}"]: _routine(f"PyNumber_InPlace{api}", 2)
        for name, api in _ARITHMETIC.items()
    },
}
_BY_ADDRESS = {id(function): routine for function, routine in ROUTINES.items()}
_MOST_ARGUMENTS = 4
_CALL_METHOD = _routine("call_c_method", 1 + _MOST_ARGUMENTS)
_COMPARE = Routine("PyObject_RichCompare", "ref", ("ref", "ref", "i32"), Effect.ANY)
_COMPARISONS = [id(vars(operator)[name]) for name in ("lt", "le", "eq", "ne", "gt", "ge")]


def call_method(c: Context, method: object, arguments: Sequence[Value]) -> Atom | None:
    """Calls a method that is written in C. None if there are too many arguments, or none."""
    if not 0 < len(arguments) <= _MOST_ARGUMENTS:
        return None
    unused = [NO_OBJECT] * (_MOST_ARGUMENTS - len(arguments))
    return c.routine(_CALL_METHOD, address_of(method), *map(c.box, arguments), *unused)


def by_api(c: Context, function: object, *arguments: Value) -> Atom:
    """As `Context.invoke`, and quicker for a function that gives an object and has a routine."""
    return direct_call(c, function, arguments) or c.invoke(function, *arguments)


def direct_call(c: Context, function: object, arguments: Sequence[Value]) -> Atom | None:
    """The result, or a status for a function that gives None. None if there is no such routine."""
    if id(function) in _COMPARISONS and len(arguments) == 2:
        which = Literal("i32", _COMPARISONS.index(id(function)))
        return c.routine(_COMPARE, *map(c.box, arguments), which)
    routine = _BY_ADDRESS.get(id(function))
    if routine is None and type(function) is MethodDescriptorType:
        return call_method(c, function, arguments)
    if routine is None or len(arguments) != len(routine.parameters):
        return None
    if function is set.add and arguments[0].type.cls is not set:
        return None
    return c.routine(routine, *map(c.box, arguments))
