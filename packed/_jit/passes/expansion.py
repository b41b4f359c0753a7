"""Rewrites the Python that Numba cannot type as Python that it can.

Built-in functions become the loops in recipes.py, closures are inlined, and generators are fused
with their loops. What depends on a type waits for a hint from inference.py.
"""

import enum
import functools
import heapq
import inspect
import math
import operator
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast

import numpy
from numba.core import ir

from packed import _core
from packed._jit.codegen.errors import Refusal
from packed._jit.codegen.fingerprints import is_library
from packed._jit.ops import recipes, selection
from packed._jit.ops.closures import make_closure
from packed._jit.ops.formatting import format_value, formatted, printed
from packed._jit.ops.steps import refuse, something
from packed._jit.passes.global_names import UNKNOWN
from packed._jit.passes.inlining import Callee, Graph, Site, op_of, site_of
from packed._jit.passes.patterns import rewrite_class_pattern
from packed._jit.passes.reading import match_class
from packed._jit.types.invocables import Emitter, Known, Operation

Hint = Callable[["Expansion", Any], object]

_RECIPES: dict[Any, Any] = {
    all: recipes.all_of,
    any: recipes.any_of,
    list: recipes.listed,
    max: recipes.greatest,
    min: recipes.least,
    sorted: recipes.in_order,
    sum: recipes.total,
    math.prod: recipes.product,
    heapq.heapify: recipes.heapify,
    heapq.heappop: recipes.heappop,
    heapq.heappush: recipes.heappush,
    heapq.heappushpop: recipes.heappushpop,
    heapq.heapreplace: recipes.heapreplace,
    heapq.nlargest: recipes.largest,
    heapq.nsmallest: recipes.smallest,
}
# For when an argument is a generator.
_GENERATOR_RECIPES: dict[Any, Any] = {
    enumerate: recipes.numbered,
    filter: recipes.filtered,
    map: recipes.mapped,
    next: recipes.first,
    set: recipes.set_of,
    zip: recipes.paired,
}
# These read all of an iterable before they do anything else.
_READ_WHOLE = ("copy_from", "filter", "join", "keep", "take", "update")
_STRAY_GENERATOR = (
    "a generator compiles only where one loop steps through it, as in `for`, sum(), min() or "
    "list(): make a list of it with [...]"
)


class _Passed(NamedTuple):
    """A closure within its wrapper, where its first argument holds the variables that it shares."""

    function: Any
    names: tuple[str, ...]


def _entry(table: dict[Any, Any], function: object) -> Any:
    return next((recipe for known, recipe in table.items() if known is function), None)


def _is_users(value: object) -> bool:
    return isinstance(value, FunctionType) and not is_library(value)


def _is_recipe(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__module__ == recipes.__name__


def _calls_itself(code: CodeType) -> bool:
    """A generator that does so is given other advice."""
    return code.co_name in code.co_freevars and not code.co_flags & inspect.CO_GENERATOR


def _is_container_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, _core.Container)


def generated(name: str, parameters: list[str], /, *lines: str, **names: Any) -> Any:
    """A function of these lines and globals. The text holds only identifiers from running code."""
    body = "".join(f"\n    {line}" for line in lines)
    exec(f"def function({', '.join(parameters)}):{body}", names)
    names["function"].__qualname__ = name
    return names["function"]


@functools.cache
def _getter(kind: type, keys: tuple[Any, ...]) -> Any:
    """The function that `attrgetter` or `itemgetter` stands for, or None."""
    if kind is operator.itemgetter:
        reads = [f"item[{key}]" for key in keys if type(key) is int]
    else:
        paths = [key for key in keys if type(key) is str]
        reads = [f"item.{path}" for path in paths if all(map(str.isidentifier, path.split(".")))]
    is_whole = keys and len(reads) == len(keys)
    return generated(kind.__name__, ["item"], f"return {', '.join(reads)}") if is_whole else None


class Expansion(Graph):
    def __init__(self, func_ir: Any, hints: dict[Site, list[Hint]]) -> None:
        super().__init__(func_ir)
        self.hints: dict[Site | None, list[Hint]] = {s: list(h) for s, h in hints.items()}

    def run(self) -> None:
        while any(map(self._expand, self.assignments())):
            pass
        for statement in self.assignments():
            if op_of(statement.value) == "call":
                self._finish_call(statement)
        self.finish()

    def refuse(self, statement: Any, reason: str) -> None:
        statement.value = self.call(statement, refuse, self.constant(statement, reason))
        self.changed()

    def replace(self, statement: Any, function: Any, *args: Any, **named: Any) -> bool:
        statement.value = self.call(statement, function, *args, **named)
        self.changed()
        return True

    def _operate(self, statement: Any, emit: Emitter, *args: Any, **named: Any) -> None:
        self.replace(statement, Known(Operation(emit)), *args, **named)

    def _expand(self, statement: Any) -> bool:
        """Whether anything was changed."""
        node = statement.value
        if isinstance(node, ir.Expr) and (hints := self.hints.get(site_of(node))):
            hints.pop(0)(self, statement)
            self.changed()
            return True
        if getter := self._getter_in(node):
            statement.value = ir.Global("getter", getter, node.loc)
            self.changed()
            return True
        if op_of(node) == "make_function" and _calls_itself(node.code):
            reason = f"{node.code.co_name} is nested and calls itself: define it in the module"
            self.refuse(statement, reason)
            return True
        if op_of(node) == "call":
            return self._expand_call(statement)
        if op_of(node) == "binop" and node.fn is operator.contains and self._generates(node.lhs):
            return self.replace(statement, recipes.contains, node.lhs, node.rhs)
        if op_of(node) == "build_set" and node.items:  # `add` says what a set cannot hold
            items = self.before(statement, ir.Expr.build_tuple(list(node.items), node.loc))
            return self.replace(statement, recipes.set_of, items)
        if op_of(node) == "getiter" and isinstance(cls := self.value(node.value), enum.EnumType):
            members = [self.constant(statement, member) for member in cast(Any, cls)]
            node.value = self.before(statement, ir.Expr.build_tuple(members, node.loc))
            self.changed()
            return True
        if op_of(node) == "inplace_binop" and self._generates(node.rhs):
            node.rhs = self.wrapped(statement, recipes.listed, node.rhs)
            return True
        if op_of(node) == "exhaust_iter" and self._generates(node.value):
            count = self.constant(statement, node.count)
            node.value = self.wrapped(statement, recipes.unpacked, node.value, count)
            return True
        return False

    def wrapped(self, statement: Any, function: Any, *args: Any) -> Any:
        """A variable for the result of a call that is made just before a statement."""
        variable = self.before(statement, self.call(statement, function, *args))
        self.changed()
        return variable

    def _getter_in(self, node: Any) -> Any:
        getters = (operator.attrgetter, operator.itemgetter)
        if op_of(node) == "call" and any(self.value(node.func) is kind for kind in getters):
            return _getter(self.value(node.func), tuple(map(self.value, node.args)))
        value = None if isinstance(node, ir.Var) else self.value(node)
        return _getter(*value.__reduce__()) if type(value) in getters else None

    def _generates(self, variable: Any) -> bool:
        node = self.definition(variable)
        if (source := self.passes_on(node)) is not None:
            return self._generates(source)
        callee = self._callee(node) if op_of(node) == "call" else None
        return callee is not None and inspect.isgeneratorfunction(callee.function)

    def _callee(self, call: Any) -> Callee | None:
        """What to inline for a call, if anything."""
        if closure := self.closure(self.definition(call.func)):
            return closure
        function = self.value(call.func)
        if isinstance(function, Callee):
            return function
        if recipe := _entry(_RECIPES, function):
            return Callee(recipe)
        if function is next and len(call.args) == 2:
            return Callee(recipes.first_or if self._generates(call.args[0]) else recipes.next_or)
        recipe = _entry(_GENERATOR_RECIPES, function)
        if recipe and (
            function is map or function is filter or any(map(self._generates, call.args))
        ):
            return Callee(recipe)
        if _is_recipe(function):
            return Callee(function)
        if _is_users(function) and (
            inspect.isgeneratorfunction(function) or any(map(self._generates, call.args))
        ):
            return Callee(function)
        return None

    def _expand_call(self, statement: Any) -> bool:
        call = statement.value
        function = self.value(call.func)
        if function is match_class:
            try:
                rewrite_class_pattern(self, statement)
            except Refusal as refusal:
                self.refuse(statement, refusal.reason)
            return True
        if isinstance(function, _Passed):
            self._inline_passed(statement, function)
            return True
        if function is getattr and len(call.args) == 2:
            if isinstance(name := self.value(call.args[1]), str):
                statement.value = ir.Expr.getattr(call.args[0], name, call.loc)
                self.changed()
            return isinstance(name, str)
        if function is len and isinstance(
            cls := call.args and self.value(call.args[0]), enum.EnumType
        ):
            statement.value = ir.Const(len(cls), call.loc)
            self.changed()
            return True
        if function is list and not (call.args or call.kws or call.vararg):
            statement.value = ir.Expr.build_list([], call.loc)
            return True
        if function is filter and call.args and self.value(call.args[0]) is None:
            call.args = [self.constant(statement, recipes.same), *call.args[1:]]
            self.changed()
        if _entry(_RECIPES, function) or self._method_name(call) == "sort":
            call.kws = [(n, v) for n, v in call.kws if n != "key" or self.value(v) is not None]
        if (function is min or function is max) and len(call.args) > 1 and call.kws:
            call.args = [self.before(statement, ir.Expr.build_tuple(list(call.args), call.loc))]
            self.changed()
        if len(call.args) == 1 and not call.kws and self._expand_filling(statement, function):
            return True
        callee = self._callee(call)
        if callee is None or not self.can_inline(statement, callee):
            return False
        if function is recipes.yield_from:
            if self.uses[statement.target.name]:
                self.refuse(statement, "the value of `yield from` cannot be compiled: yield it")
                return True
        elif inspect.isgeneratorfunction(callee.function):
            return self.fuse(statement, callee)
        self.inline(statement, callee)
        return True

    def _method_name(self, call: Any) -> str | None:
        method = self.definition(call.func)
        is_method = op_of(method) == "getattr" and self.value(method) is UNKNOWN
        return method.attr if is_method else None

    def receiver(self, call: Any) -> Any:
        """Of a method call that is to be replaced. The method is no longer looked up."""
        method = self.definition(call.func)
        lookup = next(each for each in self.assignments() if each.value is method)
        lookup.value = method.value
        return lookup.target

    def _expand_filling(self, statement: Any, function: Any) -> bool:
        """A generator that goes into a container or a list."""
        call = statement.value
        (items,), name = call.args, self._method_name(call)
        if not self._generates(items):
            return False
        if _is_container_class(function):
            return self.replace(statement, recipes.filled, call.func, items)
        if name == "extend":
            target = self.receiver(call)
            self.refresh()
            is_list = op_of(self.definition(target)) == "build_list"
            recipe = recipes.append_each if is_list else recipes.extend
            return self.replace(statement, recipe, target, items)
        is_read_whole = name in _READ_WHOLE or (
            isinstance(function, type) and issubclass(function, _core.Table)
        )
        if is_read_whole:
            call.args = [self.wrapped(statement, recipes.listed, items)]
            self.changed()
        return is_read_whole

    def _inline_passed(self, statement: Any, passed: _Passed) -> None:
        captured, *statement.value.args = statement.value.args
        shared = {}
        for index, name in enumerate(passed.names):
            item = ir.Expr.static_getitem(captured, index, None, statement.loc)
            shared[name] = self.before(statement, item, name)
        self.inline(statement, Callee(passed.function, shared))

    def _finish_call(self, statement: Any) -> None:
        call = statement.value
        function, callee = self.value(call.func), self._callee(call)
        site, named = site_of(call), dict(call.kws)
        if callee is not None and inspect.isgeneratorfunction(callee.function):
            # Numba has generators of its own, for functions of numbers.
            if function is UNKNOWN or isinstance(function, Callee) or _is_recipe(function):
                self.refuse(statement, callee.why_it_cannot_be_inlined(site) or _STRAY_GENERATOR)
        elif function is numpy.array and call.args and self._is_flat_list(call.args[0]):
            # Numba would fill the array directly, which it can for only a few kinds of loop.
            call.args = [self.wrapped(statement, something, call.args[0]), *call.args[1:]]
            self.changed()
        elif function is format_value:
            self._operate(statement, formatted, *call.args)
        elif (function is str or function is repr) and len(call.args) == 1 and not named:
            conversion = self.constant(statement, "r" if function is repr else "s")
            self._operate(
                statement, formatted, *call.args, conversion, self.constant(statement, "")
            )
        elif function is format and len(call.args) in (1, 2):
            blank = self.constant(statement, "")
            self._operate(statement, formatted, call.args[0], blank, [*call.args, blank][1])
        elif function is print and named:
            self._print(statement, named)
        elif function is UNKNOWN or _is_users(function):
            self._pass_functions(statement)

    def _is_flat_list(self, variable: Any) -> bool:
        made = self.definition(variable)
        calls = (each.value for each in self.assignments() if op_of(each.value) == "call")
        items = [
            self.definition(call.args[0])
            for call in calls
            if self._method_name(call) == "append" and len(call.args) == 1
            if self.definition(self.definition(call.func).value) is made
        ]
        return op_of(made) == "build_list" and {*map(op_of, items)} - {"build_list"} != set()

    def _print(self, statement: Any, named: dict[str, Any]) -> None:
        call, stream = statement.value, "stdout"
        if "file" in named and self.value(file := named.pop("file")) is not None:
            node = self.definition(file)
            is_of_sys = op_of(node) == "getattr" and self.value(node.value) is sys
            if not is_of_sys or node.attr not in ("stdout", "stderr"):
                self.refuse(statement, "compiled code prints only to sys.stdout or sys.stderr")
                return
            stream = node.attr
            self.receiver(ir.Expr.call(file, (), (), call.loc))
        self.replace(statement, Known(Operation(printed, stream)), *call.args, **named)

    def _pass_functions(self, statement: Any) -> None:
        """Gives a method or helper its function arguments in a form that it can call."""
        call, name = statement.value, self._method_name(statement.value)

        def passed(variable: Any) -> Any:
            function = self.value(variable)
            if closure := self.closure(self.definition(variable)):
                return self._closure_value(statement, closure)
            if _is_users(function) and name in selection.METHODS:
                return self.wrapped(statement, Known(Operation(make_closure, function)))
            if name == "sort" and op_of(listed := self.definition(variable)) == "build_list":
                listed.op = "build_tuple"
            return variable

        before = call.list_vars()
        call.args = [passed(each) for each in call.args]
        call.kws = [(keyword, passed(each)) for keyword, each in call.kws]
        if name == "sort" and call.kws:
            receiver = self.receiver(call)
            self._operate(
                statement, selection.sort_anything, receiver, *call.args, **dict(call.kws)
            )
        elif call.list_vars() != before:
            self.changed()

    def _closure_value(self, statement: Any, closure: Callee) -> Any:
        code = closure.function.__code__
        if reason := closure.why_it_cannot_be_passed():
            return self.wrapped(statement, refuse, self.constant(statement, reason))
        parameters = ["_captured", *code.co_varnames[: code.co_argcount]]
        body = _Passed(closure.function, tuple(closure.shared))
        wrapper = generated(
            code.co_qualname, parameters, f"return _body({', '.join(parameters)})", _body=body
        )
        items = ir.Expr.build_tuple(list(closure.shared.values()), statement.loc)
        captured = self.before(statement, items)
        return self.wrapped(statement, Known(Operation(make_closure, wrapper)), captured)
