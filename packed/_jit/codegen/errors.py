"""Why something cannot be compiled, in a few lines."""

import collections
import linecache
import re
from typing import Any

from numba.core import errors

# Numba passes errors on as text inside longer ones. These are kept to be recognised in that text.
_recent: collections.deque["Refusal"] = collections.deque(maxlen=64)

_MOST_CALLERS = 3
_LONGEST_REASON = 300
_KNOWN_LIMITS = {
    "exception_match(": "compiled code cannot tell exceptions apart: write `except Exception:`",
    "length_of_iterator(": "numpy.array([...]) cannot measure this loop: name the list first",
    "yield in a closure": "a generator expression cannot be compiled: write a loop, or use [...]",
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
        if loc is None or not loc.line or len(self.lines) > _MOST_CALLERS:
            return Refusal(self.reason, self.lines)
        source = linecache.getline(loc.filename, loc.line).strip()
        line = f'  File "{loc.filename}", line {loc.line}: {source}'
        return Refusal(self.reason, self.lines + (line,) * (line not in self.lines))


class Missing(Refusal):
    """A type lacks an operation. If others in its variant have it, this waits for run time."""

    def __init__(self, exception: type[Exception], reason: str) -> None:
        super().__init__(reason)
        self.exception = exception


def changeable_global(name: str) -> Refusal:
    return Refusal(f"a global {name} can change, so it is not compiled in: pass it as an argument")


def shorten(error: Exception) -> Refusal:
    """The cause of one of Numba's errors, and where it arose."""
    loc = getattr(error, "loc", None)
    if isinstance(error, Refusal):
        return error.at(loc)
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    for refusal in reversed(_recent):
        if refusal.reason in text and all(line.strip() in text for line in refusal.lines):
            return refusal.at(loc)
    return Refusal(_summary(text)).at(loc)


def _summary(text: str) -> str:
    for symptom, reason in _KNOWN_LIMITS.items():
        if symptom in text:
            return reason
    if found := re.search(r"Untyped global name '(\w+)'.*type of <class 'builtin_f", text):
        return f"{found[1]}() cannot be compiled: write a loop, or do this in Python"
    if found := re.search(r"Untyped global name '(\w+)'.*type of <class '(.*?)'>", text):
        return (
            f"compiled code cannot use the global {found[1]}, a {found[2]}: "
            "pass numbers, arrays, records or containers as arguments"
        )
    if found := re.search(r"No implementation of function .*\s+>>> (.*)", text):
        return f"{found[1]} cannot be compiled: change the arguments, or do this in Python"
    lines = [line.strip() for line in text.splitlines()]
    reasons = (line for line in lines if line and not line.startswith("Failed in"))
    reason = next(reasons, "Numba gives no reason (NUMBA_FULL_TRACEBACKS=1 shows where it failed)")
    return f"cannot compile this: {reason[:_LONGEST_REASON]}"
