"""The table of fast forms, which `ops/` fills.

    @rule(len, Range)
    def length_of_range(c, value): ...

says that `len(value)` has a fast form when the type of `value` is a `Range`. A rule may give None
to decline, and the next is tried. With none left, unions are split and the rules tried again;
and then CPython does the work.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import signature
from operator import attrgetter
from types import EllipsisType, FunctionType, UnionType
from typing import NamedTuple, TypeVar

from packed._compiler.infer.context import LONGEST_TUPLE
from packed._compiler.infer.values.lattice import ANY, NONE, Object, Type, Value
from packed._compiler.infer.values.scalars import BOOL, FLOAT, I64, WIDE, Tuple

DEEPEST = 5  # levels of tuples and collections that a type describes

Form = Callable[..., Value | None]
Pattern = type | UnionType | Callable[[Type], object] | EllipsisType
_F = TypeVar("_F", bound=Form)
Classifier = Callable[[object, int], Type | None]
ClassClassifier = Callable[[type], Type | None]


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
_classifiers: list[Classifier] = []
_class_classifiers: list[ClassClassifier] = []


def rule(
    function: object,
    *patterns: Pattern,
    keywords: bool = False,
    first: bool = False,
    fallback: bool = False,
    last: bool = False,
) -> Callable[[_F], _F]:
    """Each pattern is a class of types or a test of one, and `...` stands for further arguments.

    One that is `first` is tried before the other rules, a `fallback` after them, and the one that
    is `last` after the fallbacks.
    """

    def add(form: _F) -> _F:
        made = Rule(function, patterns, form, keywords, fallback + 2 * last - first)
        insort(_rules.setdefault(id(function), []), made, key=attrgetter("turn"))
        return form

    return add


def rule_for_each(
    functions: Iterable[object], *patterns: Pattern, **options: bool
) -> Callable[[_F], _F]:
    """As `rule`, for one form that serves several functions. It is first told which is called."""

    def add(form: _F) -> _F:
        for function in functions:
            rule(function, *patterns, **options)(partial(form, function))
        return form

    return add


def rules_for(function: object) -> Sequence[Rule]:
    return _rules.get(id(function), ())


def classifier(classify: Classifier) -> Classifier:
    """Adds a function that gives the type of some Python objects, and None for the others.

    It is also told how deep within collections the object is, and should stop at a few levels.
    """
    _classifiers.append(classify)
    return classify


def type_of(value: object, depth: int = 0) -> Type:
    """The type that an argument or a global is unboxed to."""
    if value is None:
        return NONE
    if type(value) is int:
        return next((each for each in (I64, WIDE) if each.low <= value <= each.high), ANY)
    if type(value) in (float, bool):
        return FLOAT if type(value) is float else BOOL
    if type(value) is tuple and len(value) <= LONGEST_TUPLE and depth < DEEPEST:
        return Tuple(tuple(type_of(item, depth + 1) for item in value))
    found = filter(None, (classify(value, depth) for classify in _classifiers))
    return next(found, None) or type_of_class(type(value))


def class_classifier(classify: ClassClassifier) -> ClassClassifier:
    """Adds a function that gives the type of any instance of some classes, and else None."""
    _class_classifiers.append(classify)
    return classify


def type_of_class(cls: type) -> Type:
    """The type for an object of which only the class is known, as from an annotation."""
    found = filter(None, (classify(cls) for classify in _class_classifiers))
    return next(found, Object(cls) if cls in _BUILT_IN else ANY)


_BUILT_IN = frozenset({str, bytes, bytearray})
