"""What the types of a function's variables do not tell: how each is used, and where it is from."""

import operator
from typing import Any

import numpy
from numba import prange
from numba.core import ir, types

from packed._jit.numba_compat import analysis, ir_utils
from packed._jit.passes.statements import read_by
from packed._jit.types.base import is_ours

_REDUCING = (
    *(operator.add, operator.sub, operator.mul, operator.truediv),
    *(operator.iadd, operator.isub, operator.imul, operator.itruediv),
    *(min, max),
)


def _is_prange(func_ir: Any, header: Any) -> bool:
    for step in header.find_exprs("iternext"):
        node = step
        for operation, operand in (("getiter", "value"), ("call", "value"), (None, "func")):
            node = ir_utils.guard(ir_utils.get_definition, func_ir, getattr(node, operand))
            if operation is not None and getattr(node, "op", None) != operation:
                return False
        if isinstance(node, ir.Expr):
            return bool(node.op == "getattr" and node.attr == "prange")
        return getattr(node, "value", None) is prange
    return False


class Accumulators:
    """The variables that carry a value round a prange loop. Numba reduces only its own numbers,
    and only by its own operators."""

    def __init__(self, func_ir: Any, is_parallel: bool) -> None:
        self._names: set[str] = set()
        self._readers: set[int] = set()
        blocks = func_ir.blocks
        loops = analysis.compute_cfg_from_blocks(blocks).loops().values() if is_parallel else ()
        for loop in (each for each in loops if _is_prange(func_ir, blocks[each.header])):
            names = {
                each.target.unversioned_name
                for each in blocks[loop.header].find_insts(ir.Assign)
                if getattr(each.value, "op", None) == "phi"
            }
            self._names |= names
            for statement in (each for label in loop.body for each in blocks[label].body):
                if any(variable.unversioned_name in names for variable in read_by(statement)):
                    self._readers.add(id(statement))

    def is_reduction(self, statement: Any, function: Any) -> bool:
        return id(statement) in self._readers and function in _REDUCING

    def is_assigned_by(self, statement: Any) -> bool:
        if not isinstance(statement, ir.Assign):
            return False
        return id(statement) in self._readers or statement.target.unversioned_name in self._names


def is_from_numpy(assigned: dict[str, list[Any]], type_of: Any, statement: Any) -> bool:
    """Whether an operand would be a NumPy scalar in the interpreter, as far as one function shows.

    It is if it comes from an array or from a NumPy function, or is worked out from one that does.
    """
    pending, seen = read_by(statement), set()
    while pending:
        name = pending.pop().name
        kind = type_of(name)
        if name in seen or is_ours(kind):
            continue
        seen.add(name)
        if isinstance(kind, types.Array | types.NumberClass) or getattr(kind, "pymod", 0) is numpy:
            return True
        for node in assigned.get(name, ()):
            if isinstance(node, ir.Var):
                pending.append(node)
            elif isinstance(node, ir.Global | ir.FreeVar):
                home = getattr(node.value, "__module__", None) or type(node.value).__module__
                if home == "numpy":
                    return True
            elif not isinstance(node, ir.Expr):
                continue
            elif node.op in ("getitem", "static_getitem"):
                pending.append(node.value)
            elif node.op == "phi":
                pending += [each for each in node.incoming_values if isinstance(each, ir.Var)]
            elif node.op != "call" or _passes_on(type_of(node.func.name)):
                pending += node.list_vars()
            else:
                pending.append(node.func)
    return False


def _passes_on(callee: Any) -> bool:
    """Whether a function's result is of its arguments' kind."""
    passing = (abs, min, max, sum, zip, enumerate, iter, next)
    return isinstance(callee, types.Dispatcher) or getattr(callee, "typing_key", None) in passing
