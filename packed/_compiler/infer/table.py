"""The table of fast forms, which `ops/` fills.

    @rule(len, Range)
    def length_of_range(c, value): ...

says that `len(value)` has a fast form when the type of `value` is a `Range`. A form declines by
`need`, or by giving None, and the next is tried. With none left, unions are split and the rules
tried again; and then CPython does the work.
"""

from __future__ import annotations

import sys
from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import signature
from operator import attrgetter
from types import EllipsisType, FunctionType, UnionType
from typing import NamedTuple, TypeVar

from packed._compiler.infer import ty
from packed._compiler.infer.ty import Value

Form = Callable[..., Value | None]
Pattern = type | UnionType | Callable[[ty.Type], object] | EllipsisType
_T = TypeVar("_T")
_F = TypeVar("_F", bound=Form)
_LIBRARIES = sys.stdlib_module_names - {"unittest"} | {"packed", "numpy"}


class Rule(NamedTuple):
    function: object  # which this keeps alive, since the table knows it by its address
    patterns: tuple[Pattern, ...]
    counts: range  # of arguments
    form: Form
    is_told: bool  # whether the form is first given the function
    takes_keywords: bool
    turn: int

    def matches(self, arguments: Sequence[Value], keywords: Iterable[str] = ()) -> bool:
        """The keywords may be any names at all."""
        if len(arguments) not in self.counts:
            return False
        for argument, pattern in zip(arguments, self.patterns):  # noqa: B905, as `strict` is slow
            given = argument.type
            if pattern is str or pattern is type:
                fits: object = isinstance(given, ty.Known) and issubclass(given.cls, pattern)
            elif isinstance(pattern, FunctionType):
                fits = pattern(given)
            else:
                fits = isinstance(given, pattern)  # type: ignore[arg-type]
            if not fits:
                return False
        if not (keywords and self.takes_keywords):
            return not keywords
        form, count = self.form, self.is_told + 1 + len(arguments)
        if isinstance(form, partial):
            count, form = count + len(form.args), form.func
        try:
            signature(form).bind(*range(count), **dict.fromkeys(keywords))
        except TypeError:
            return False
        return True

    def attempt(self, c: object, /, *arguments: object, **keywords: Value) -> Value | None:
        given = [self.function, c, *arguments]
        for at, pattern in enumerate(self.patterns[: len(arguments)], 2):
            if (pattern is str or pattern is type) and isinstance(argument := given[at], Value):
                given[at] = argument.known
        try:
            return self.form(*given[not self.is_told :], **keywords)
        except Declined:
            return None


_rules: dict[int, list[Rule]] = {}


def rules_for(function: object) -> Sequence[Rule]:
    return _rules.get(id(function), ())


def ask(hook: object, matched: Sequence[Value], c: object, *given: object) -> Value | None:
    """The first result that a rule for a hook gives. Their patterns are for `matched`."""
    results = (each.attempt(c, *given) for each in rules_for(hook) if each.matches(matched))
    return next(filter(None, results), None)


def is_cythons(function: object) -> bool:
    return type(function).__name__ == "cython_function_or_method"


def is_genuine(function: object) -> bool:
    """False for a mock, or other code that a program has put in the place of a library's."""
    has_home = isinstance(function, type) or is_cythons(function)
    home = (function if has_home else type(function)).__module__
    if isinstance(function, FunctionType):
        home = function.__globals__.get("__name__", "")
    return home.partition(".")[0] in _LIBRARIES


class _Adder:
    def __call__(
        self,
        function: object,
        *patterns: Pattern,
        optional: int = 0,
        either_order: bool = False,
        keywords: bool = False,
        first: bool = False,
        fallback: bool = False,
        last: bool = False,
        is_told: bool = False,
    ) -> Callable[[_F], _F]:
        """A pattern is a class of types or a test of one, and `...` stands for more arguments.

        The patterns `str` and `type` are for a known name or class, which the form is given itself.
        The last `optional` arguments may be left off. A list of functions share the form.

        One that is `first` is tried before the other rules, a `fallback` after them, and the one
        that is `last` after the fallbacks.
        """
        fixed = tuple(each for each in patterns if each is not ...)
        turn, orders = fallback + 2 * last - first, [fixed[::-1]] * either_order + [fixed]
        counts = range(len(fixed) - optional, len(fixed) + 1 if fixed == patterns else sys.maxsize)

        def add(form: _F) -> _F:
            for each in function if isinstance(function, list) else [function]:
                for order in orders if id(each) in _rules or is_genuine(each) else ():
                    made = Rule(each, order, counts, form, is_told, keywords, turn)
                    insort(_rules.setdefault(id(each), []), made, key=attrgetter("turn"))
            return form

        return add

    def for_each(
        self, functions: Iterable[object], *patterns: Pattern, optional: int = 0, **options: bool
    ) -> Callable[[_F], _F]:
        """For one form that serves several functions. It is first told which is called."""
        return self(list(functions), *patterns, optional=optional, is_told=True, **options)


rule = _Adder()


class Declined(Exception):
    """The form does not apply, so the next is tried."""


def need(condition: _T | None) -> _T:
    """Declines unless it is true, and gives it. A form must not do this in one arm of a branch."""
    if not condition:
        raise Declined
    return condition
