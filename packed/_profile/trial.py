"""Pastes the declarations into a copy of the program, and compiles its hot function there.

The function is compiled for the kinds of argument that it was seen to take, and is never run.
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
from packed._compiler.decorator import jit
from packed._profile.advice import Advice
from packed._profile.work import STRIDE, Function, Outline, Work, outline
from packed._records.functions import zero

_FEWEST_ACCESSES = 2000  # below which no function is worth compiling
_LEAST_SHARE = 0.3  # of the accesses, for a function to be hot
_NEARLY = 0.8
_MOST_TRIED = 3
_numbers = itertools.count(1)


class Verdict(NamedTuple):
    function: Function
    share: float
    refusal: str | None  # why it does not compile
    was_tried: bool = True


def _named(names: dict[str, Any], qualname: str) -> Any:
    first, *rest = qualname.split(".")
    found = names.get(first)
    for name in rest:
        found = inspect.getattr_static(found, name, None)
    return getattr(found, "__func__", found)


def _mentions_a_record(value: Any) -> bool:
    if isinstance(value, Outline | _core.Container):
        return True
    return isinstance(value, list | tuple) and any(map(_mentions_a_record, value))


def _candidates(work: Work) -> list[Function]:
    """Outermost first, as each call from Python has a cost. Those that take no record come last:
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
    return [each for each in takers if each.samples >= _NEARLY * most][:_MOST_TRIED]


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
            if value.cls not in self._converted and not _core.class_info(value.cls):
                raise TypeError(
                    f"{value.cls.__name__} stays an ordinary class, which cannot be passed"
                )
            return zero(self.names.get(value.cls.__name__, value.cls))
        return type(value)(map(self.sample, value)) if type(value) in (list, tuple) else value


@contextlib.contextmanager
def _pasted(advice: Advice, source: str, names: dict[str, Any]) -> Iterator[_Copy]:
    copy = _Copy(advice, names)
    sys.modules[copy.module.__name__] = copy.module  # where annotations are looked up
    try:
        copy.paste(source)
        yield copy
    finally:
        del sys.modules[copy.module.__name__]


def _refusal(advice: Advice, source: str, function: Function) -> str | None:
    try:
        with _pasted(advice, source, function.names) as copy:
            compiled: Any = jit(_named(copy.names, function.code.co_qualname))
            compiled.entry_for(tuple(map(copy.sample, function.arguments)))
    except ImportError:
        raise
    except Exception as error:  # the declarations run the program's own class bodies
        return str(error)
    return None


def hot_function(advice: Advice, source: str, work: Work) -> Verdict | None:
    """The outermost hot function that compiles, or else the outermost with what stops it."""
    first = None
    for function in _candidates(work) if is_busy(work) else ():
        share = function.samples / work.samples
        try:
            verdict = Verdict(function, share, _refusal(advice, source, function))
        except ImportError:
            return Verdict(function, share, None, was_tried=False)
        if verdict.refusal is None:
            return verdict
        first = first or verdict
    return first


def is_busy(work: Work) -> bool:
    return work.samples * STRIDE >= _FEWEST_ACCESSES
