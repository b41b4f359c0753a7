"""Which functions do the work, found by looking at the stack on some of the field accesses."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

STRIDE = 7  # accesses per sample; odd and prime, so as not to keep step with a loop
_LOOKS = 8  # at the variables of one function
_ITEMS = 64  # of a collection, to find the types of
_DEPTH = 3
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME", "LOAD_GLOBAL", "STORE_FAST_LOAD_FAST")


class Outline(NamedTuple):
    """Stands for an object of a watched class, which must not be kept alive."""

    cls: type


@dataclass
class Function:
    code: CodeType
    names: dict[str, Any]  # its globals
    depth: int  # on the stack, when it was first seen
    samples: int = 0  # in it or in what it called
    arguments: list[Any] = field(default_factory=list)  # outlines of them


def outline(value: Any, watched: Container[type], depth: int = _DEPTH) -> Any:
    """A small value of the same type, with an `Outline` for each watched object."""
    kind = type(value)
    if kind in watched:
        return Outline(kind)
    if kind is tuple:
        return tuple(outline(item, watched, depth - 1) for item in value) if depth > 0 else ()
    if kind is dict:
        pairs = _one_of_each(value.items(), lambda pair: tuple(map(type, pair)), watched, depth)
        return dict(filter(None, pairs))  # at the last depth, a pair's outline is empty
    return kind(_one_of_each(value, type, watched, depth)) if kind in (list, set) else value


def _one_of_each(
    items: Iterable[Any], sort_of: Callable[[Any], object], watched: Container[type], depth: int
) -> list[Any]:
    """Outlines of some items, no two of the same sort."""
    found = {sort_of(item): item for item in itertools.islice(items, _ITEMS if depth > 0 else 0)}
    return [outline(item, watched, depth - 1) for item in found.values()]


@functools.cache
def _compared_by_identity(code: CodeType) -> frozenset[str]:
    """The variables that are operands of `is` or of `id`."""
    if code.co_name == "__eq__":  # where `self is other` is only a short cut
        return frozenset()
    names: set[str] = set()
    steps = [each for each in dis.get_instructions(code) if each.opname != "PUSH_NULL"]
    for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        is_test = third.opname == "IS_OP" and second.opname.startswith(_LOADS)
        operands = [second] if is_test or first.argval == "id" else []
        if is_test and not isinstance(second.argval, tuple):  # or else it loads both
            operands.append(first)
        for operand in operands:
            if operand.opname.startswith(_LOADS):
                both = isinstance(operand.argval, tuple)
                names.update(operand.argval if both else [operand.argval])
    return frozenset(names)


def _users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        home = str(frame.f_globals.get("__name__")).partition(".")[0]
        if home != "packed" and home not in sys.stdlib_module_names:
            yield frame
        frame = frame.f_back


def _variables(frame: FrameType) -> dict[str, Any]:
    found = dict(snapshot := frame.f_locals)
    # Before 3.13 the frame keeps this copy of its variables, which would delay their deaths.
    is_copy = type(snapshot) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and {"locals", "vars", "exec", "eval"}.isdisjoint(frame.f_code.co_names):
        snapshot.clear()
    return found


class Work:
    def __init__(self, watched: Container[type], caller: FrameType | None) -> None:
        self.samples = 0
        self.functions: dict[CodeType, Function] = {}
        self.compared: set[type] = set()  # the classes whose objects `is` or `id` was used on
        self._watched = watched
        self._accesses = itertools.count()
        # What was running before the block began is no part of the work.
        self._outside = {frame.f_code for frame in _users_frames(caller)}

    def note_access(self, frame: FrameType) -> None:
        if next(self._accesses) % STRIDE:
            return
        self.samples += 1
        frames = list(_users_frames(frame))
        outermost = {each.f_code: (len(frames) - n, each) for n, each in enumerate(frames)}
        for code, (depth, each) in outermost.items():
            function = self.functions.get(code)
            if function is None:
                function = self.functions[code] = Function(code, each.f_globals, depth)
                variables = _variables(each)
                given = map(
                    variables.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                )
                function.arguments = [outline(value, self._watched) for value in given]
            function.samples += 1
            if (names := _compared_by_identity(code)) and _is_due(function.samples):
                variables = {**each.f_globals, **_variables(each)}
                self.compared.update(type(variables.get(name)) for name in names)

    def within_block(self) -> list[Function]:
        """The functions that ran within the profiled block, outermost first."""
        found = (each for each in self.functions.values() if each.code not in self._outside)
        return sorted(found, key=lambda each: each.depth)


def _is_due(samples: int) -> bool:
    return samples <= _LOOKS or samples.bit_count() == 1
