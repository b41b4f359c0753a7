"""Chooses the functions to compile: the outermost that do the work, below any harness.

The compiler follows calls, so one decorator covers all that a function calls, and compiles it once.
"""

from __future__ import annotations

import dis
import inspect
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from packed._tools.recording.stack_samples import Stack, Work

_LEAST_SHARE = 0.01  # of the samples, for a function to be worth compiling
_OWN_SHARE = 0.3  # of its samples, for a harness to count as doing the work itself
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_INTERPRETED = {"locals", "eval", "exec"}
_SETS_UP = {"import_module", "argv", "parse_args", "parse_known_args"}
_CLOCKS = {"time", "perf_counter", "process_time", "monotonic", "default_timer"}
_CLOCKS |= {f"{name}_ns" for name in _CLOCKS}


class Hot(NamedTuple):
    code: CodeType
    share: float
    needs_bigint: bool

    @property
    def decorator(self) -> str:
        return "jit(bigint=True)" if self.needs_bigint else "jit"


def _can_be_decorated(code: CodeType) -> bool:
    """A nested function would be compiled again each time that it is defined."""
    return (
        bool(code.co_flags & inspect.CO_OPTIMIZED)
        and not code.co_flags & _SUSPENDS
        and "<" not in code.co_qualname
        and code.co_name not in ("__new__", "__init_subclass__", "__class_getitem__")
        and _INTERPRETED.isdisjoint(_globals_used(code))
    )


def _globals_used(code: CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}


def _is_harness(code: CodeType) -> bool:
    """Whether it finds the work, or times it and reports, by the names that it uses."""
    names, called = set(code.co_names), _globals_used(code)
    imports = any(step.opname == "IMPORT_NAME" for step in dis.get_instructions(code))
    is_timer = "print" in called and bool(names & _CLOCKS)
    return imports or is_timer or bool(names & _SETS_UP or called & {"__import__", "input"})


def _only_reports(code: CodeType) -> bool:
    has_loop = any("BACKWARD" in step.opname for step in dis.get_instructions(code))
    return not has_loop and "print" in _globals_used(code)


def _is_own_work(code: CodeType, stack: Stack) -> bool:
    return all(each.co_qualname.startswith(f"{code.co_qualname}.<locals>") for each in stack[1:])


def _is_suitable(code: CodeType, stacks: Counter[Stack]) -> bool:
    """`stacks` all begin with `code`."""
    if not _can_be_decorated(code):
        return False
    own = sum(count for stack, count in stacks.items() if _is_own_work(code, stack))
    if own >= _OWN_SHARE * stacks.total():
        return True
    harnesses = set(filter(_is_harness, {each for stack in stacks for each in stack}))
    above = sum(count for stack, count in stacks.items() if harnesses.intersection(stack[:-1]))
    return code not in harnesses and not _only_reports(code) and 2 * above < stacks.total()


def _outermost(stacks: Counter[Stack]) -> Iterator[tuple[CodeType, int]]:
    by_caller: dict[CodeType, Counter[Stack]] = {}
    for stack, count in stacks.items():
        if stack:
            by_caller.setdefault(stack[0], Counter())[stack] = count
    for code, within in by_caller.items():
        if _is_suitable(code, within):
            yield code, within.total()
        else:
            yield from _outermost(Counter({stack[1:]: n for stack, n in within.items()}))


def hot_functions(work: Work) -> list[Hot]:
    """The hottest first."""
    stacks = work.stacks
    samples: Counter[CodeType] = Counter()
    for code, count in _outermost(stacks):
        samples[code] += count
    return [
        Hot(code, count / stacks.total(), code in work.with_bigints)
        for code, count in samples.most_common()
        if count > 1 and count >= _LEAST_SHARE * stacks.total()
    ]
