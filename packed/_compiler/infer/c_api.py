"""The operators that CPython's C API has a function for, which saves calling an object."""

from __future__ import annotations

import operator
from types import MethodDescriptorType

from packed._compiler import ir
from packed._compiler.infer.context import Arguments, Context
from packed._compiler.infer.ty import Value

_ARITHMETIC = {
    **{"add": "Add", "sub": "Subtract", "mul": "Multiply", "truediv": "TrueDivide"},
    **{"floordiv": "FloorDivide", "mod": "Remainder", "and": "And", "or": "Or", "xor": "Xor"},
}
ROUTINES: dict[object, str] = {
    getattr: "PyObject_GetAttr",
    setattr: "PyObject_SetAttr",
    operator.getitem: "PyObject_GetItem",
    operator.setitem: "PyObject_SetItem",
    operator.delitem: "PyObject_DelItem",
    set.add: "PySet_Add",
    iter: "PyObject_GetIter",
    next: "next_or_stop",
}
for _name, _api in _ARITHMETIC.items():
    ROUTINES[vars(operator)[f"__{_name}__"]] = f"PyNumber_{_api}"
    ROUTINES[vars(operator)[f"__i{_name}__"]] = f"PyNumber_InPlace{_api}"
_BY_ADDRESS = {id(function): routine for function, routine in ROUTINES.items()}
_MOST_ARGUMENTS = 4
_COMPARISONS = [id(vars(operator)[name]) for name in ("lt", "le", "eq", "ne", "gt", "ge")]


def call_method(c: Context, method: object, arguments: Arguments) -> ir.Atom | None:
    """Calls a method that is written in C. None if there are too many arguments, or none."""
    if not 0 < len(arguments) <= _MOST_ARGUMENTS:
        return None
    return c.routine("call_c_method", ir.address_of(method), *arguments)


def by_api(c: Context, function: object, *arguments: Value) -> ir.Atom:
    """As `Context.invoke`, and quicker for a function that gives an object and has a routine."""
    return direct_call(c, function, arguments) or c.invoke(function, *arguments)


def direct_call(c: Context, function: object, arguments: Arguments) -> ir.Atom | None:
    """The result, or a status for a function that gives None. None if there is no such routine."""
    if id(function) in _COMPARISONS and len(arguments) == 2:
        return c.routine("PyObject_RichCompare", *arguments, _COMPARISONS.index(id(function)))
    routine = _BY_ADDRESS.get(id(function))
    if routine is None and type(function) is MethodDescriptorType:
        return call_method(c, function, arguments)
    if routine is None or len(arguments) != len(ir.Routine.named(routine).parameters):
        return None
    if function is set.add and arguments[0].type.cls is not set:
        return None
    return c.routine(routine, *arguments)
