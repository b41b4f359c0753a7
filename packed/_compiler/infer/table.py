"""The table of fast forms, which `ops/` fills.

    @rule(len, Range)
    def length_of_range(c, value): ...

says that `len(value)` has a fast form when the type of `value` is a `Range`. A form declines by
`need`, or by giving None, and the next is tried. With none left, unions are split and the rules
tried again; and then CPython does the work.
"""

from __future__ import annotations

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


class Rule(NamedTuple):
    function: object  # which this keeps alive, since the table knows it by its address
    patterns: tuple[Pattern, ...]
    form: Form
    takes_keywords: bool
    turn: int

    def takes(self, count: int, keywords: Iterable[str]) -> bool:
        """Whether the form can be given these keywords, which may be any names at all."""
        if not self.takes_keywords:
            return False
        form, leading = self.form, count + 1
        if isinstance(form, partial):
            leading += len(form.args)
            form = form.func
        try:
            signature(form).bind(*range(leading), **dict.fromkeys(keywords))
        except TypeError:
            return False
        return True

    def attempt(self, /, *arguments: object, **keywords: Value) -> Value | None:
        try:
            return self.form(*arguments, **keywords)
        except Declined:
            return None

    def matches(self, arguments: Sequence[Value]) -> bool:
        if len(arguments) < len(self.patterns) - (self.patterns[-1:] == (...,)):
            return False
        for argument, pattern in zip(arguments, self.patterns, strict=False):
            if pattern is ...:
                return True
            given, is_test = argument.type, isinstance(pattern, FunctionType)
            if not (pattern(given) if is_test else isinstance(given, pattern)):  # type: ignore[arg-type, operator]
                return False
        return len(arguments) <= len(self.patterns)


_rules: dict[int, list[Rule]] = {}


def rules_for(function: object) -> Sequence[Rule]:
    return _rules.get(id(function), ())


class _Adder:
    def __call__(
        self,
        function: object,
        *patterns: Pattern,
        keywords: bool = False,
        first: bool = False,
        fallback: bool = False,
        last: bool = False,
    ) -> Callable[[_F], _F]:
        """A pattern is a class of types or a test of one, and `...` stands for more arguments.

        One that is `first` is tried before the other rules, a `fallback` after them, and the one
        that is `last` after the fallbacks.
        """

        def add(form: _F) -> _F:
            made = Rule(function, patterns, form, keywords, fallback + 2 * last - first)
            insort(_rules.setdefault(id(function), []), made, key=attrgetter("turn"))
            return form

        return add

    def for_each(
        self, functions: Iterable[object], *patterns: Pattern, **options: bool
    ) -> Callable[[_F], _F]:
        """For one form that serves several functions. It is first told which is called."""

        def add(form: _F) -> _F:
            for function in functions:
                self(function, *patterns, **options)(partial(form, function))
            return form

        return add


rule = _Adder()


class Declined(Exception):
    """The form does not apply, so the next is tried."""


def need(condition: _T | None) -> _T:
    """Declines unless it is true, and gives it. A form must not do this in one arm of a branch."""
    if not condition:
        raise Declined
    return condition
