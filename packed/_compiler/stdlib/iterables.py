"""Built-in functions that loop. `ops/builtins.py` says when each stands in for the original."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, Self, TypeVar


class _Ordered(Protocol):
    def __lt__(self, other: Self, /) -> bool: ...
    def __gt__(self, other: Self, /) -> bool: ...


_T = TypeVar("_T")
_O = TypeVar("_O", bound=_Ordered)
_INTS_TOO = sys.version_info >= (3, 14)


def add_each(add: Callable[[object, _T], None], target: object, items: Iterable[_T]) -> None:
    for item in items:
        add(target, item)


def any_(items: Iterable[object], /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_(items: Iterable[object], /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Iterable[object], wanted: object) -> bool:
    for item in items:  # noqa: SIM110
        if wanted in (item,):
            return True
    return False


def total(items: Iterable[float], start: float) -> float:
    for item in items:
        start = start + item
    return start


def is_pythons_float(item: object) -> bool:
    """Unlike the test itself, this has a fast form that tells NumPy's floats apart."""
    return type(item) is float


def compensated_total(items: Iterable[float], start: float) -> float:
    """As `sum` adds from Python 3.12 on: a run of floats keeps the error that rounding has lost."""
    lost = 0.0
    is_plain = type(start) is int or type(start) is float
    for item in items:
        is_exact_int = type(item) is int or type(item) is bool
        if (
            is_plain
            and type(start) is float
            and (is_pythons_float(item) or (_INTS_TOO and is_exact_int))
        ):
            addend = float(item)
            rounded = start + addend
            larger, smaller = (start, addend) if abs(start) >= abs(addend) else (addend, start)
            lost += (larger - rounded) + smaller
            start = rounded
            continue
        if not (is_exact_int or is_pythons_float(item)):
            if isinstance(start, float) and lost and math.isfinite(lost):
                start = start + lost
            lost, is_plain = 0.0, False
        start = start + item
    # Only a float has lost anything, and saying so keeps this addition from other types.
    return start + lost if isinstance(start, float) and lost and math.isfinite(lost) else start


def reduce(function: Callable[[_T, _T], _T], items: Iterable[_T], result: _T) -> _T:
    for item in items:
        result = function(result, item)
    return result


def product(items: Iterable[float], /, *, start: float = 1) -> float:
    for item in items:
        start = start * item
    return start


def extreme(
    items: Iterable[_T], key: Callable[[_T], _O] | None, is_least: bool, default: tuple[_T, ...]
) -> _T:
    """`min` or `max`. There is a default if `default` has an item."""
    is_first = True
    for item in items:
        rank = item if key is None else key(item)
        if is_first or (rank < best_rank if is_least else rank > best_rank):  # type: ignore  # noqa: F821
            best, best_rank, is_first = item, rank, False  # noqa: F841
    if not is_first:
        return best
    if default:
        return default[0]
    raise error_from(min if is_least else max, "")


def error_from(function: Callable[..., object], *arguments: object) -> ValueError:
    """What a call raises, in the words of this version of Python."""
    try:
        function(*arguments)
    except ValueError as error:
        return error.with_traceback(None)
    raise AssertionError


def first(items: Iterable[_T]) -> _T:
    """`next`, of an iterator that nothing else holds."""
    for item in items:
        return item
    raise StopIteration


def next_if_any(iterator: Iterator[_T]) -> tuple[_T] | None:
    try:
        return (next(iterator),)
    except StopIteration:
        return None


def first_or(items: Iterable[_T], default: _T) -> _T:
    for item in items:
        return item
    return default
