"""A call becomes a fast form, or a call of compiled code, or else a call through CPython."""

from __future__ import annotations

import operator
import sys
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from inspect import CO_GENERATOR
from math import prod
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
)

from packed._compiler import ir
from packed._compiler.frontend.graph import Unsupported
from packed._compiler.frontend.intrinsics import call_with
from packed._compiler.frontend.reader import read
from packed._compiler.infer import ty
from packed._compiler.infer.assumptions import is_mutable_class
from packed._compiler.infer.body import can_fuse
from packed._compiler.infer.context import Arguments, Context, Keywords
from packed._compiler.infer.names import as_callee, lifted
from packed._compiler.infer.stores import is_library_file
from packed._compiler.infer.table import ask, rules_for
from packed._compiler.infer.ty import Value, constant
from packed._compiler.options import Options
from packed._compiler.runtime.dispatcher import Dispatcher

MOST_CASES = 32
# Of the standard library, these are plain arithmetic, and are compiled like the user's own code.
_COMPILED_MODULES = frozenset({"random", "colorsys"})
# The operators that CPython's C API has a function for, which saves calling an object.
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
# The forms of these ask the object itself, or else confirm its class themselves.
_BY_NAME = {*map(id, (getattr, setattr, object.__setattr__, operator.is_, operator.is_not))}
_BY_NAME |= {id(list.append)}  # which makes no use of its item's class
_MOST_ARGUMENTS = 4
_COMPARISONS = [id(vars(operator)[name]) for name in ("lt", "le", "eq", "ne", "gt", "ge")]
# The modules and functions in C that wait for other threads.
_WAITING = {"_thread", "_queue", "_socket", "_signal", "select", "posix", "nt", "sleep", "input"}


def _module_of(function: object) -> str:
    return str(getattr(function, "__module__", ""))


def is_library_class(cls: type) -> bool:
    """Whether it is written in C, or comes from a module that is not the program's own."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    is_installed = is_library_file(file) and cls.__module__ != "__main__"
    return is_installed or not is_mutable_class(cls) or cls.__module__.partition(".")[0] == "packed"


class Caller(Context):
    package: str  # that of the function that was decorated

    @abstractmethod
    def scope_of(
        self, code: CodeType, namespace: dict[str, object], options: Options
    ) -> ty.Scope: ...

    @abstractmethod
    def call_compiled(self, scope: ty.Scope, arguments: list[Value]) -> Value | None:
        """None if this statement has called it with too many sorts of arguments."""

    def call(
        self, function: Value, arguments: Arguments, keywords: Mapping[str, Value] = {}
    ) -> Value:
        if isinstance(function.type, ty.Union):
            return self.split(function, lambda member: self.call(member, arguments, keywords))
        if isinstance(function.type, ty.Method):
            unbound, instance = function.parts[:2]
            return self.call(unbound, [instance, *arguments], keywords)
        if self.options.bigint and self._may_overflow(function, arguments):
            return self._or_as_python_ints(function, arguments, keywords)
        result = self._by_rule(function, arguments, keywords)
        result = result or self._by_compiling(function, arguments, keywords)
        return result or self.through_python(function, arguments, keywords)

    def note_fallback(self, function: Value, arguments: Arguments) -> None:
        """For `explain`: the last operation is a call that has no fast form."""

    def _may_overflow(self, function: Value, arguments: Arguments) -> bool:
        """Whether this is arithmetic, which has no effects and so can be tried twice."""
        is_built_in = isinstance(function.known, BuiltinMethodType) or function.known is int
        are_numbers = all(isinstance(each.type, ty.Number) for each in arguments)
        return is_built_in and are_numbers and bool(rules_for(function.known))

    def _or_as_python_ints(
        self, function: Value, arguments: Arguments, keywords: Keywords
    ) -> Value:
        """Tries the fast form. If that fails, Python gives its answer or its error."""
        failed, landing, options, ends = ir.Block(), self.landing, self.options, []
        was_needed = []

        def fail() -> ir.Block:
            was_needed.append(True)
            return failed

        self.landing, self.options = fail, replace(options, bigint=False)
        try:
            with self.within(self.block):
                ends.append(self.ending(self.call(function, arguments, keywords)))
        finally:
            self.landing, self.options = landing, options
        if was_needed:
            with self.within(failed):
                self.emit("catch", "ref")
                again = self.invoke(function, *arguments, keywords=keywords)
                ends.append((self.block, Value(ty.UNEXPECTED, again)))
        return self.merge(ends)

    def _by_rule(self, function: Value, arguments: Arguments, keywords: Keywords) -> Value | None:
        if isinstance(function.type, ty.Closure):
            return None
        if not isinstance(function.type, ty.Known):
            self.confirm_class(function)
            return ask(call_value, [function], self, function, arguments, keywords)
        target = function.type.value
        if isinstance(target, MethodType | BuiltinMethodType) and (unbound := _unbound(target)):
            return self.call(unbound, [self._bound_to(target.__self__), *arguments], keywords)
        for operand in arguments[:2]:
            if operand.type.may_change_class and rules_for(target) and id(target) not in _BY_NAME:
                self.confirm_class(operand)
        for each in rules_for(target):
            self.given_up = None
            applies = each.matches(arguments, keywords)
            if applies and (result := each.attempt(self, *arguments, **keywords)):
                pointed_into = (each for each in arguments if not _is_guessed_number(each.type))
                held = [a for v in pointed_into for a in v.atoms if isinstance(a, ir.Variable)]
                if references := [a for a in held if a.kind == "ref" and a is not self.given_up]:
                    self.do("keep", *references)
                return result
        call = target, arguments, keywords
        if isinstance(target, type) and (made := ask(call_class, [], self, *call)):
            return made
        return self._by_cases(function, arguments, keywords) if rules_for(target) else None

    def _bound_to(self, instance: object) -> Value:
        """What a known method is bound to. Only one whose type says more than itself is unboxed."""
        is_opaque = isinstance(ty.type_of(instance), ty.Object)
        return constant(instance) if is_opaque else lifted(self, instance)

    def _by_cases(self, function: Value, arguments: Arguments, keywords: Keywords) -> Value | None:
        """Splits the first union among the arguments."""
        cases = prod(len(each.type.members) for each in arguments)
        if cases == 1 or (cases > MOST_CASES and not isinstance(arguments[0].type, ty.Union)):
            return None
        if self.has_guessed_wrong and _has_unexpected(arguments):
            return None
        given = arguments[0].type
        if given.is_guess and ty.NONE in given.members and _reaches_into(function):
            return self._apart(function, arguments, keywords, [0], (ty.NONE, ty.UNEXPECTED))
        at = next(i for i, each in enumerate(arguments) if isinstance(each.type, ty.Union))
        before, after = arguments[:at], arguments[at + 1 :]

        def arm(member: Value) -> Value:
            if self.has_guessed_wrong and member.type == ty.UNEXPECTED:
                self.doubt()
            return self.call(function, [*before, member, *after], keywords)

        return self.split(arguments[at], arm)

    def _by_compiling(
        self, function: Value, arguments: Arguments, keywords: Keywords
    ) -> Value | None:
        callee = self.callee_of(function)
        if callee is None:
            return None
        # A function of `stdlib/` stands for Python's own only where it is compiled.
        must_compile = callee.scope.is_library or isinstance(function.type, ty.Closure)
        if self.is_raising and not must_compile:
            return None
        try:
            graph = read(callee.scope.code)
        except Unsupported:
            return None
        is_users = isinstance(function.type, ty.Known) and not callee.scope.is_library
        is_users &= not any(ty.unmade_closures(each.type) for each in arguments)
        if is_users and not graph.code.co_flags & CO_GENERATOR:
            # A wrong guess is left to the interpreter, so that it does not spread to the callee.
            if self.has_guessed_wrong and _has_unexpected(arguments):
                return None
            if guesses := [at for at, each in enumerate(arguments) if each.type.is_guess]:
                return self._apart(function, arguments, keywords, guesses, (ty.UNEXPECTED,))
        bound = callee.bind(self, arguments, keywords)
        if bound is None:
            return None
        if not graph.code.co_flags & CO_GENERATOR:
            return self.call_compiled(callee.scope, bound)
        if not (can_fuse(graph) and self.assumptions.holds("fuses", self.site)):
            return None
        parts = [function, *arguments, *keywords.values()]
        return ty.Generator.of(parts, callee.scope, tuple(keywords), self.site)

    def _apart(
        self,
        function: Value,
        arguments: Arguments,
        keywords: Keywords,
        guesses: list[int],
        rare: tuple[ty.Type, ...],
    ) -> Value:
        """One call for when no guessed argument is of a rare type, and one for when any is."""
        right, tests = list(arguments), []
        for at in guesses:
            right[at] = self.narrowed(arguments[at], lambda each: each not in rare) or right[at]
            if isinstance(right[at].type, ty.Union):
                tests += [self.compare("ne", arguments[at].atom, self.tag_of(t)) for t in rare]
            else:
                tests.append(self.holds(arguments[at], right[at].type))

        def wrong() -> Value:
            with self.guessed_wrong():
                return self.through_python(function, arguments, keywords)

        as_guessed = partial(self.call, function, right, keywords)
        return self.either(self.all_of(*tests), as_guessed, wrong, likely=True)

    def callee_of(self, function: Value) -> ty.Callee | None:
        """None for whatever is not a Python function that is to be compiled."""
        if isinstance(function.type, ty.Closure):
            _, defaults, *cells = function.parts
            if defaults.type != ty.NONE and not isinstance(defaults.type, ty.Tuple):
                return None
            given = [] if defaults.type == ty.NONE else defaults.parts
            return ty.Callee(function.type.scope, given, {}, cells)
        target = function.known
        plain = target.py_func if isinstance(target, Dispatcher) else target
        if not isinstance(plain, FunctionType):
            return None
        parts = "", *(plain.__kwdefaults__ or ())
        if not all(self.assumptions.holds("lasts", id(plain), name) for name in parts):
            return None
        if isinstance(target, Dispatcher):
            return self.taken_apart(plain, target.options)
        options = Options() if plain.__module__ in _COMPILED_MODULES else self.options
        return self.taken_apart(plain, options) if self._is_own(plain) else None

    def is_left_to_python(self, function: object) -> bool:
        plain = function.__func__ if type(function) is MethodType else function
        if type(plain) is not FunctionType or rules_for(function) or rules_for(plain):
            return False
        return _is_foreign(ty.Known(plain)) and not self._is_own(plain)

    def _is_own(self, function: FunctionType) -> bool:
        """Other people's libraries look at frames, and are mostly not worth compiling."""
        module = str(function.__globals__.get("__name__"))
        if module.partition(".")[0] == "packed":
            return module.startswith("packed._compiler.stdlib")
        if module in _COMPILED_MODULES or module.partition(".")[0] == self.package:
            return True
        return not is_library_file(function.__code__.co_filename)

    def taken_apart(self, function: FunctionType, options: Options) -> ty.Callee:
        if not _module_of(function).startswith("packed."):
            watch = partial(self.assumptions.watch, must_last=True)
            watch("code", function, "", function.__code__)
            if function.__defaults__:  # or else a call that would need one is left to CPython
                watch("defaults", function, "", function.__defaults__)
            for name, value in (function.__kwdefaults__ or {}).items():
                watch("defaults", function, name, value)
        scope = self.scope_of(function.__code__, function.__globals__, options)
        return as_callee(self, function, scope)

    def through_python(
        self, function: Value, arguments: Arguments, keywords: Keywords, *, is_fast: bool = False
    ) -> Value:
        was_wrong = self.has_guessed_wrong or _has_unexpected([function, *arguments])
        given = [t for each in (*arguments, *keywords.values()) for t in each.type.walk()]
        calls_back = any(map(_is_users_function, given))
        is_foreign = not is_fast and (calls_back or _is_foreign(function.type))
        if is_foreign:
            self.assumptions.refute("no Python")
        if is_foreign and not (was_wrong or self.is_raising):
            self.assumptions.refute("no foreign calls")
        if self.has_guessed_wrong:
            self.doubt()
        if was_wrong:
            arguments = [ty.made_late(self, each) for each in arguments]
        may_be_none = self.has_guessed_wrong and arguments and ty.NONE in arguments[0].type.members
        direct = None if keywords or may_be_none else _direct_call(self, function.known, arguments)
        result = direct or self.invoke(function, *arguments, keywords=keywords)
        if not (is_fast or self.has_guessed_wrong):
            self.note_fallback(function, arguments)
        is_of_c = isinstance(function.known, BuiltinMethodType | MethodDescriptorType)
        has_code = any(each.may_have_finalizer or each == ty.UNEXPECTED for each in given)
        if calls_back or has_code or function.known is setattr or not is_of_c:
            self.recheck_thread()
        if result.kind != "ref":
            return Value(ty.NONE)
        return Value(ty.UNEXPECTED if was_wrong else ty.ANY, result)

    def doubt(self, value: Value | None = None) -> None:
        """Lets the fast code be left here, if the value shows a guess wrong, or with no value.

        Python may run at this point.
        """
        if not self.is_raising and (value is None or value.type.is_guess):
            is_right = self.negated(self.holds(value, ty.UNEXPECTED)) if value else ir.FALSE
            self.attempt("doubt", (), is_right)

    def recheck_thread(self) -> None:
        if not self.is_raising:
            ask(after_python, [], self)


def call_method(c: Context, method: object, arguments: Arguments) -> ir.Atom | None:
    """Calls a method that is written in C. None if there are too many arguments, or none."""
    if not 0 < len(arguments) <= _MOST_ARGUMENTS:
        return None
    return c.routine("call_c_method", ir.address_of(method), *arguments)


def by_api(c: Context, function: object, *arguments: Value) -> ir.Atom:
    """As `Context.invoke`, and quicker for a function that gives an object and has a routine."""
    return _direct_call(c, function, arguments) or c.invoke(function, *arguments)


def _direct_call(c: Context, function: object, arguments: Arguments) -> ir.Atom | None:
    """The result, or a status for a function that gives None. None if there is no such routine."""
    if id(function) in _COMPARISONS and len(arguments) == 2:
        return c.routine("PyObject_RichCompare", *arguments, _COMPARISONS.index(id(function)))
    if function is call_with and [each.type.cls for each in arguments[1:]] == [tuple, dict]:
        return c.routine("call_object", *arguments)
    routine = _BY_ADDRESS.get(id(function))
    if routine is None and type(function) is MethodDescriptorType:
        return call_method(c, function, arguments)
    if routine is None or len(arguments) != len(ir.Routine.named(routine).parameters):
        return None
    if function is set.add and arguments[0].type.cls is not set:
        return None
    return c.routine(routine, *arguments)


def _has_unexpected(values: Arguments) -> bool:
    return any(each.type == ty.UNEXPECTED for each in values)


def _reaches_into(function: Value) -> bool:
    """Whether it all but always raises when its first argument is None."""
    return id(function.known) in map(id, (getattr, setattr, operator.getitem, operator.setitem))


def _is_guessed_number(given: ty.Type) -> bool:
    others = (each for each in given.members if each not in (ty.NONE, ty.UNEXPECTED))
    return given.is_guess and all(isinstance(each, ty.Number) for each in others)


def _unbound(method: MethodType | BuiltinMethodType) -> Value | None:
    """The function of a method that has no rules itself. That of a C class must have some."""
    if isinstance(method, MethodType):
        return None if rules_for(method) else constant(method.__func__)
    found = getattr(type(method.__self__), method.__name__, None)
    is_it = isinstance(found, MethodDescriptorType) and found.__get__(method.__self__) == method
    return constant(found) if is_it and rules_for(found) else None


def _is_users_function(given: ty.Type) -> bool:
    if isinstance(given, ty.Known) and isinstance(given.value, MethodType):
        given = ty.Known(given.value.__func__)
    is_callable = isinstance(given, ty.Known) and callable(given.value)
    return isinstance(given, ty.Closure) or (is_callable and _is_foreign(given))


def _is_foreign(function: ty.Type) -> bool:
    """Whether a call is likely to run the program's own Python, be it on another thread."""
    if not isinstance(function, ty.Known):
        return isinstance(function, ty.Object | ty.Closure)
    target = function.value
    if isinstance(target, FunctionType | Dispatcher):
        return _module_of(target).partition(".")[0] not in ("packed", "numpy", *_COMPILED_MODULES)
    if isinstance(target, type):
        return isinstance(target.__init__, FunctionType)  # type: ignore[misc]
    if not isinstance(target, BuiltinMethodType | MethodDescriptorType):
        return False
    home = _module_of(getattr(target, "__objclass__", target))
    return home in _WAITING or target.__name__ in _WAITING


def call_class() -> None:
    """Its rules are given any class that is called, a list of arguments and a dict of keywords."""


def after_python() -> None:
    """Its rules are what `recheck_thread` builds."""


def call_value() -> None:
    """Its rules are given any other value that is called, with the same list and dict."""
