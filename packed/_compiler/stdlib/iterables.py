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
_IS_NEWER = sys.version_info >= (3, 14)  # `sum` then compensates for ints and complex numbers too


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


def is_word(item: object) -> bool:
    """Whether it is an int that `sum` adds in a machine word. A wider one ends its run."""
    return type(item) is int and -(2**63) <= item < 2**63


def is_pythons_float(item: object) -> bool:
    """Unlike the test itself, this has a fast form that tells NumPy's floats apart."""
    return type(item) is float


def is_complex(total: object) -> bool:
    """Unlike the test itself, this builds nothing for a union of other numbers."""
    return type(total) is complex


def compensated_total(items: Iterable[float], start: complex) -> complex:
    """As `sum` adds from Python 3.12 on: a run of floats keeps the error that rounding has lost.

    Only a run of ints may come before that. From 3.14 on, one of complex numbers may follow.
    """
    lost = lost_imag = 0.0
    is_plain = is_word(start) or type(start) is float or (_IS_NEWER and is_complex(start))
    for item in items:
        is_int, is_float = is_word(item) or type(item) is bool, is_pythons_float(item)
        if is_plain and type(start) is float and (is_float or (_IS_NEWER and is_int)):
            addend = float(item)
            rounded = start + addend  # `_lost_in` is written out, which is quicker to compile
            larger, smaller = (start, addend) if abs(start) >= abs(addend) else (addend, start)
            lost += (larger - rounded) + smaller
            start = rounded
        elif is_plain and (not (is_int or is_float) or is_complex(start)):
            start, lost, lost_imag, is_plain = add_unusual(start, lost, lost_imag, item)
        else:
            start = start + item
    if is_plain and is_complex(start):
        return restored(start, lost, lost_imag)
    # Only a float has lost anything, and saying so keeps this addition from other types.
    return start + lost if isinstance(start, float) and lost and math.isfinite(lost) else start


def add_unusual(
    start: complex, lost: float, lost_imag: float, item: complex
) -> tuple[complex, float, float, bool]:
    """The sum, what its two parts have lost, and whether it is still in a run."""
    if type(start) is complex and type(item) is complex:
        lost += _lost_in(start.real, item.real)
        lost_imag += _lost_in(start.imag, item.imag)
        return start + item, lost, lost_imag, True
    if type(start) is complex and isinstance(item, int | float):
        return start + float(item), lost + _lost_in(start.real, float(item)), lost_imag, True
    if type(start) is float and isinstance(item, int) and (_IS_NEWER or -(2**63) <= item < 2**63):
        lost += _lost_in(start, float(item)) if _IS_NEWER else 0.0
        return start + float(item), lost, lost_imag, True
    total = restored(start, lost, lost_imag) + item
    starts_floats = type(start) is int and is_pythons_float(total)
    starts_complex = type(start) is not complex and type(total) is complex
    return total, 0.0, 0.0, starts_floats or (_IS_NEWER and starts_complex)


def _lost_in(first: float, second: float) -> float:
    larger, smaller = (first, second) if abs(first) >= abs(second) else (second, first)
    return (larger - (first + second)) + smaller


def restored(total: complex, lost: float, lost_imag: float) -> complex:
    """The sum with what it has lost. Adding -0.0 changes nothing."""
    real = lost if lost and math.isfinite(lost) else -0.0
    if type(total) is complex:
        return total + complex(real, lost_imag if lost_imag and math.isfinite(lost_imag) else -0.0)
    return total + real if isinstance(total, float) else total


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
