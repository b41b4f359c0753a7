"""Why something cannot be compiled, in a few lines."""

import collections
import linecache
import os
import re
from pathlib import Path
from typing import Any

from numba.core import errors, ir

# Numba passes errors on as text inside longer ones. These are kept to be recognised in that text.
_recent: collections.deque["Refusal"] = collections.deque(maxlen=512)

_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
_MOST_CALLERS = 3
_LONGEST_REASON = 300
_GLOBAL_ADVICE: dict[Any, str] = {
    list | set | frozenset: "make it a tuple or a NumPy array, or pass it as an argument",
    dict: "index a tuple or a NumPy array, or pass a numba.typed.Dict as an argument",
    object: "pass numbers, arrays, records or containers as arguments",
}
_KNOWN_LIMITS = {
    "exception_match(": "compiled code cannot tell exceptions apart: write `except Exception:`",
    "length_of_iterator(": "numpy.array([...]) cannot measure this loop: name the list first",
    "yield in a closure": "a generator expression compiles only under packed.jit",
    "Use of reduction variable": "a prange loop can accumulate only plain numbers and arrays, "
    "by +=, *=, min or max: keep a variable for each field, and use float() or int() on a variant",
}


class Refusal(errors.TypingError, TypeError):
    """One line of reason, then the source lines that led to it, innermost first."""

    def __init__(self, reason: str, lines: tuple[str, ...] = ()) -> None:
        self.reason = reason
        self.lines = lines
        errors.TypingError.__init__(self, "\n".join((reason, *lines)), highlighting=False)
        _recent.append(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Refusal, (self.reason, self.lines)

    def at(self, loc: Any) -> "Refusal":
        is_users = loc is not None and loc.line and not loc.filename.startswith(_PACKAGE)
        if not is_users or len(self.lines) > _MOST_CALLERS:
            return Refusal(self.reason, self.lines)
        source = linecache.getline(loc.filename, loc.line).strip()
        line = f'  File "{loc.filename}", line {loc.line}: {source}'
        return Refusal(self.reason, self.lines + (line,) * (line not in self.lines))


class Missing(Refusal):
    """A type lacks an operation. If others in its variant have it, this waits for run time."""

    def __init__(self, exception: type[Exception], reason: str) -> None:
        super().__init__(reason)
        self.exception = exception


class Untyped(Refusal):
    """A value has no type yet. That is an error only if nothing else explains it."""

    REASON = "the elements have no known type here: make them in this function, or pass them in"

    def __init__(self) -> None:
        super().__init__(self.REASON)


class Refusals(Refusal):
    """Several, in one message."""

    def __init__(self, items: tuple[Refusal, ...]) -> None:
        self.items = items
        lines = [f"{n}. {item}" for n, item in enumerate(items, 1)]
        super().__init__(
            f"{len(items)} things cannot be compiled:", (*"\n".join(lines).split("\n"),)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Refusals, (self.items,)

    def at(self, loc: Any) -> Refusal:
        return Refusals(tuple(item.at(loc) for item in self.items))


def combined(refusals: list[Refusal]) -> Refusal:
    """One error for all, which names each cause once however often it was reached."""
    items: dict[tuple[str, ...], Refusal] = {}
    for refusal in refusals:
        for item in refusal.items if isinstance(refusal, Refusals) else (refusal,):
            items.setdefault((item.reason, *item.lines[:1]), item)
    return Refusals(tuple(items.values())) if len(items) > 1 else next(iter(items.values()))


def changeable_global(name: str) -> Refusal:
    return Refusal(f"a global {name} can change, so it is not compiled in: pass it as an argument")


def unusable_global(name: str, value: object) -> Refusal:
    if value is ir.UNDEFINED:
        return Refusal(f"the name {name} is not defined")
    if callable(value):
        return Refusal(f"{name}() cannot be compiled: write a loop, or do this in Python")
    advice = next(text for kind, text in _GLOBAL_ADVICE.items() if isinstance(value, kind))
    return Refusal(
        f"compiled code cannot use the global {name}, a {type(value).__name__}: {advice}"
    )


def is_consequence(error: Exception) -> bool:
    """Whether a statement failed only because an earlier one gave no type."""
    return any(symptom in str(error) for symptom in ("Undecided type", Untyped.REASON))


def shorten(error: Exception) -> Refusal:
    """The cause of one of Numba's errors, and where it arose."""
    loc = getattr(error, "loc", None)
    if isinstance(error, Refusal):
        return error.at(loc)
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    quoted = [
        refusal
        for refusal in reversed(_recent)
        if refusal.reason in text and all(line.strip() in text for line in refusal.lines)
    ]
    if quoted:
        return max(quoted, key=lambda refusal: len(refusal.lines)).at(loc)
    return Refusal(_summary(text)).at(loc)


def _summary(text: str) -> str:
    for symptom, reason in _KNOWN_LIMITS.items():
        if symptom in text:
            return reason
    if found := re.search(r"No implementation of function .*\s+>>> (.*)", text):
        return f"{found[1]} cannot be compiled: change the arguments, or do this in Python"
    lines = [line.strip() for line in text.splitlines()]
    reasons = (line for line in lines if line and not line.startswith("Failed in"))
    reason = next(reasons, "Numba gives no reason (NUMBA_FULL_TRACEBACKS=1 shows where it failed)")
    return f"cannot compile this: {reason[:_LONGEST_REASON]}"
