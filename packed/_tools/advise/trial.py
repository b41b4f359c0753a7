"""Pastes the declarations into a copy of the program, and explains its hot function there.

The function is analysed for the kinds of argument that it was seen to take, and is never run.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import linecache
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from packed import _core
from packed._records.functions import zero
from packed._tools.advise.advice import Advice
from packed._tools.explanation import Line, explain
from packed._tools.recording.work import STRIDE, Function, Outline, Work, outline

_FEWEST_ACCESSES = 2000  # below which no function is worth compiling
_LEAST_SHARE = 0.3  # of the accesses, for a function to be hot
_NEARLY = 0.8
_numbers = itertools.count(1)


class Verdict(NamedTuple):
    function: Function
    share: float
    slow_lines: list[Line]  # those in loops that would call the interpreter
    failure: str | None = None  # why there is no telling


def _named(names: dict[str, Any], qualname: str) -> Any:
    first, *rest = qualname.split(".")
    found = names.get(first)
    for name in rest:
        found = inspect.getattr_static(found, name, None)
    return getattr(found, "__func__", found)


def _mentions_a_record(value: Any) -> bool:
    if isinstance(value, Outline | _core.Container):
        return True
    items = value.items() if isinstance(value, dict) else value
    return isinstance(value, list | tuple | set | dict) and any(map(_mentions_a_record, items))


def _hottest(work: Work) -> Function | None:
    """The outermost, as each call from Python has a cost. Those that take no record come last:
    they tend to be `main`, with its input and output."""
    found = [
        each
        for each in work.within_block()
        if getattr(_named(each.names, each.code.co_qualname), "__code__", None) is each.code
        if not each.code.co_flags & inspect.CO_GENERATOR and not each.code.co_name.startswith("__")
        if each.samples >= _LEAST_SHARE * work.samples
    ]
    takers = [each for each in found if _mentions_a_record(each.arguments)] or found
    most = max((each.samples for each in takers), default=0)
    return next((each for each in takers if each.samples >= _NEARLY * most), None)


class _Copy:
    """The program's globals, with the new classes in place of the old."""

    def __init__(self, advice: Advice, names: dict[str, Any]) -> None:
        self._watched = {cls for cls, plan in advice.plans.items() if plan.was_used}
        self._converted = {cls for cls in self._watched if advice.plans[cls].is_converted}
        self.module = ModuleType(f"pasted_{next(_numbers)}")
        methods = (each for cls in self._watched for each in vars(cls).values())
        homes = [each.__globals__ for each in methods if isinstance(each, FunctionType)]
        self._homes = [
            home for home in homes if home.get("__name__") not in sys.stdlib_module_names
        ]
        self._homes.append(names)
        self.names = vars(self.module)

    def paste(self, source: str) -> None:
        name = self.module.__name__
        for home in self._homes:
            self.names.update(home, __name__=name)
        for cls in self._converted:  # or a forward reference would find the old class
            self.names.pop(cls.__name__, None)
        filename = "<declarations>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        before = dict(self.names)
        exec(compile(source, filename, "exec", dont_inherit=True), self.names)
        for key, value in before.items():
            if self.names[key] is value:
                self.names[key] = self._moved(value)

    def _moved(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and any(value.__globals__ is h for h in self._homes):
            twin = FunctionType(
                value.__code__, self.names, None, value.__defaults__, value.__closure__
            )
            twin.__kwdefaults__ = value.__kwdefaults__
            return twin
        sketch = outline(value, self._watched)
        return self.sample(sketch) if _mentions_a_record(sketch) else value

    def sample(self, value: Any) -> Any:
        """A value of the type that an outline will have after pasting."""
        if isinstance(value, Outline):
            if value.cls in self._converted or _core.class_info(value.cls):
                return zero(self.names.get(value.cls.__name__, value.cls))
            return object.__new__(object if hasattr(value.cls, "__del__") else value.cls)
        if type(value) is dict:
            return dict(map(self.sample, value.items()))
        return type(value)(map(self.sample, value)) if type(value) in (list, tuple, set) else value


@contextlib.contextmanager
def _pasted(advice: Advice, source: str, names: dict[str, Any]) -> Iterator[_Copy]:
    copy = _Copy(advice, names)
    sys.modules[copy.module.__name__] = copy.module  # where annotations are looked up
    try:
        copy.paste(source)
        yield copy
    finally:
        del sys.modules[copy.module.__name__]


def hot_function(advice: Advice, source: str, work: Work) -> Verdict | None:
    """The function to compile, with what it would leave to the interpreter."""
    function = _hottest(work) if is_busy(work) else None
    if function is None:
        return None
    code, share = function.code, function.samples / work.samples
    try:
        with _pasted(advice, source, function.names) as copy:
            given = list(map(copy.sample, function.arguments))
            named = zip(
                code.co_varnames[code.co_argcount :], given[code.co_argcount :], strict=False
            )
            plain = _named(copy.names, code.co_qualname)
            explanation = explain(plain, *given[: code.co_argcount], **dict(named))
    except Exception as error:  # the declarations run the program's own class bodies
        return Verdict(function, share, [], f"{type(error).__name__}: {error}")
    return Verdict(
        function,
        share,
        explanation.slow_lines,
        None if explanation.functions else explanation.heading,
    )


def is_busy(work: Work) -> bool:
    return work.samples * STRIDE >= _FEWEST_ACCESSES
