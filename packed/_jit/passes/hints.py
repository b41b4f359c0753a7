"""The rewrites that depend on a type, chosen from the types that a failed inference did find."""

import dis
import functools
import inspect
import itertools
import operator
from typing import Any

import numpy
from numba.core import ir, types

from packed._jit.ops import protocols, recipes
from packed._jit.ops.array_views import copied_array, viewed_array
from packed._jit.ops.attributes import ContainerClass
from packed._jit.ops.steps import uniform
from packed._jit.passes.expansion import Expansion, Hint, generated
from packed._jit.passes.inlining import Callee, Site, site_of
from packed._jit.types.base import alternatives
from packed._jit.types.invocables import Known, Operation
from packed._jit.types.text import Text
from packed._jit.types.views import Sequence

_TAKE_ITERABLES = (enumerate, iter, zip)
_READING = ("getattr", "getitem", "static_getitem", "getiter")
_CONCATENATING = (operator.add, operator.iadd, operator.mul, operator.imul)
_JOIN = (types.UnicodeType, "join")
_MOST_HINTS = 4  # for one expression, so that retrying comes to an end


def _is_placeholder(function: Any) -> bool:
    """Whether a method only raises or gives None, as a base class's often does."""
    steps = list(dis.get_instructions(function))
    results = [
        step if step.opname == "RETURN_CONST" else before
        for before, step in itertools.pairwise(steps)
        if step.opname in ("RETURN_CONST", "RETURN_VALUE")
    ]
    gives_none = all("CONST" in each.opname and each.argval is None for each in results)
    return gives_none and not inspect.isgeneratorfunction(function)


def _method(name: str, functions: list[Any], count: int = 0, keywords: tuple[str, ...] = ()) -> Any:
    """A function that does what a method does, by inlining whichever function that is."""
    positional = [f"_{n}" for n in range(count)]
    arguments = ", ".join([*positional, *(f"{each}={each}" for each in keywords)])
    names: dict[str, Any] = {}
    cases = []
    for n, function in enumerate(functions):
        names[f"_method{n}"] = Callee(function)
        names[f"_uses{n}"] = Known(Operation(protocols.uses, name, function))
        names[f"_as{n}"] = Known(Operation(protocols.narrowed, name, function))
        call = f"_method{n}(_as{n}(_this), {arguments})"
        if len(functions) == 1:
            cases.append(f"return {call}")
        elif _is_placeholder(function):
            cases.append(f"{call}; raise TypeError('None is not iterable')")
        else:
            cases.append(f"yield from {call}; return")
    body = [f"if _uses{n}(_this): {case}" for n, case in enumerate(cases[:-1])] + cases[-1:]
    parameters = ["_this", *positional, *keywords]
    return generated(name, parameters, *body, **names, __name__=recipes.__name__)


def _wrap(function: Any, operand: str | int, graph: Expansion, statement: Any) -> None:
    """Passes one operand through a function."""
    node = statement.value
    if isinstance(operand, str):
        setattr(node, operand, graph.wrapped(statement, function, getattr(node, operand)))
    else:
        node.args = list(node.args)
        node.args[operand] = graph.wrapped(statement, function, node.args[operand])


def _call_instead(function: Any, graph: Expansion, statement: Any) -> None:
    graph.replace(statement, function, *statement.value.args)


def _call_method(function: Any, graph: Expansion, statement: Any) -> None:
    call = statement.value
    graph.replace(statement, function, graph.receiver(call), *call.args, **dict(call.kws))


def _search(graph: Expansion, statement: Any) -> None:
    graph.replace(statement, recipes.contains, statement.value.lhs, statement.value.rhs)


def _compare_in_a_loop(graph: Expansion, statement: Any) -> None:
    call = statement.value
    call.args = [graph.before(statement, ir.Expr.build_tuple(list(call.args), call.loc))]


def _iterables(node: Any, typemap: dict[str, Any]) -> dict[str | int, Any]:
    """The operands that an expression steps through."""
    if node.op in ("getiter", "exhaust_iter"):
        return {"value": node.value}
    if node.op == "binop" and node.fn is operator.contains:
        has_own = protocols.implementations(typemap.get(node.lhs.name), "__contains__")
        return {} if has_own else {"lhs": node.lhs}
    callee = typemap.get(node.func.name) if node.op == "call" else None
    takes_one = isinstance(callee, ContainerClass) or getattr(callee, "attribute", "") == "extend"
    if takes_one or getattr(callee, "typing_key", None) in _TAKE_ITERABLES:
        return dict(enumerate(node.args))
    return {}


def _for_iteration(node: Any, typemap: dict[str, Any], earlier: int) -> Hint | None:
    for operand, variable in _iterables(node, typemap).items():
        kind = typemap.get(variable.name)
        # What `__iter__` gave, on an earlier hint, may be a record with `__next__`.
        for name in ("__next__", "__iter__") if earlier else ("__iter__",):
            if functions := protocols.implementations(kind, name):
                return functools.partial(_wrap, _method(name, functions), operand)
        if node.op == "getiter" and isinstance(kind, types.Tuple) and len(kind) > 0:
            return functools.partial(_wrap, uniform, operand)
        if node.op == "binop" and isinstance(kind, types.IteratorType):
            return _search
    return None


def _for_text(node: Any, result: Any, typemap: dict[str, Any]) -> Hint | None:
    """What inline text cannot do where it lies is done on a `str` of it."""
    if result.name in typemap:
        return None
    if node.op == "call" and len(node.args) == 1:
        is_join = getattr(typemap.get(node.func.name), "typing_key", None) == _JOIN
        item = getattr(typemap.get(node.args[0].name), "dtype", None)
        return functools.partial(_wrap, recipes.strings, 0) if is_join and _is_str(item) else None
    operands: tuple[str, ...] = ("value",) if node.op in _READING else ()
    if node.op in ("binop", "inplace_binop") and node.fn in _CONCATENATING:
        operands = ("lhs", "rhs")
    found = [each for each in operands if _is_str(typemap.get(getattr(node, each).name))]
    return functools.partial(_wrap, str, found[0]) if found else None


def _is_str(kind: Any) -> bool:
    return isinstance(kind, Text) and kind.is_decodable


def _for_call(call: Any, result: Any, typemap: dict[str, Any]) -> Hint | None:
    callee = typemap.get(call.func.name)
    name = getattr(callee, "attribute", "")
    functions = protocols.implementations(getattr(callee, "receiver", None), name)
    if name != "__next__" and any(map(inspect.isgeneratorfunction, functions)):
        method = _method(name, functions, len(call.args), tuple(dict(call.kws)))
        return functools.partial(_call_method, method)
    if getattr(callee, "typing_key", None) in (min, max) and len(call.args) > 1:
        kinds = [typemap.get(each.name) for each in call.args]
        is_untyped = None not in kinds and typemap.get(result.name) is None
        return _compare_in_a_loop if is_untyped else None
    kind = typemap.get(call.args[0].name) if len(call.args) == 1 and not call.kws else None
    function = kind and _stand_in(getattr(callee, "typing_key", None), kind)
    return functools.partial(_call_instead, function) if function else None


def _stand_in(function: Any, kind: Any) -> Any:
    """What to call in a built-in function's place, on one argument of this type."""
    if (function is numpy.asarray or function is numpy.array) and isinstance(kind, Sequence):
        return viewed_array if function is numpy.asarray else copied_array
    if function is next and protocols.implementations(kind, "__next__"):
        return recipes.own_next
    if function is not reversed:
        return None
    if functions := protocols.implementations(kind, "__reversed__"):
        return _method("__reversed__", functions)
    if isinstance(kind, types.RangeType):
        return recipes.reversed_range
    return recipes.backwards if all(map(protocols.is_indexed, alternatives(kind))) else None


def new_hints(
    func_ir: Any, typemap: dict[str, Any], known: dict[Site, list[Hint]]
) -> dict[Site, list[Hint]]:
    """For each expression that has a new hint, all of its hints in order."""
    found = {}
    for statement in (s for block in func_ir.blocks.values() for s in block.find_insts(ir.Assign)):
        node = statement.value
        site = site_of(node) if isinstance(node, ir.Expr) else None
        if site is None or len(earlier := known.get(site, [])) >= _MOST_HINTS:
            continue
        hint = _for_iteration(node, typemap, len(earlier))
        hint = hint or _for_text(node, statement.target, typemap)
        if hint := hint or (
            _for_call(node, statement.target, typemap) if node.op == "call" else None
        ):
            found[site] = [*earlier, hint]
    return found
