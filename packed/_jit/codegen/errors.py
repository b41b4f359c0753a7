"""Why something cannot be compiled, in a few lines."""

import collections
import linecache
import os
import re
from pathlib import Path
from typing import Any

from numba.core import errors, ir, types

from packed._jit.codegen import advice

# Numba passes errors on as text inside longer ones. These are kept to be recognised in that text.
_recent: collections.deque["Refusal"] = collections.deque(maxlen=512)

# Lines in these folders are not the user's.
_LIBRARIES = tuple(
    f"{Path(file).parents[up]}{os.sep}" for file, up in ((__file__, 2), (ir.__file__, 1))
)
_MOST_CALLERS = 3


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
        is_users = loc is not None and loc.line and not loc.filename.startswith(_LIBRARIES)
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


def _line_numbers(refusal: Refusal) -> list[int]:
    """Outermost first."""
    return [int(re.findall(r'", line (\d+)', line)[0]) for line in reversed(refusal.lines)]


def combined(refusals: list[Refusal]) -> Refusal:
    """One error for all, which names each cause once however often it was reached."""
    items: dict[tuple[str, ...], Refusal] = {}
    for refusal in refusals:
        for item in refusal.items if isinstance(refusal, Refusals) else (refusal,):
            items.setdefault((item.reason, *item.lines[:1]), item)
    ordered = sorted(items.values(), key=_line_numbers)
    return Refusals(tuple(ordered)) if len(ordered) > 1 else ordered[0]


def changeable_global(name: str) -> Refusal:
    return Refusal(f"a global {name} can change, so it is not compiled in: pass it as an argument")


def unusable_global(name: str, value: object) -> Refusal:
    if value is ir.UNDEFINED:
        return Refusal(f"the name {name} is not defined")
    return Refusal(advice.for_global(name, value))


def unsupported_call(callee: Any, kinds: tuple[Any, ...]) -> Refusal:
    names = ", ".join(map(str, kinds))
    if isinstance(getattr(callee, "this", None), types.Set):
        return Refusal(f"a set cannot hold {names} in compiled code: {advice.NOT_A_KEY}")
    name = getattr(getattr(callee, "typing_key", None), "__name__", callee)
    return Refusal(
        f"{name}({names}) cannot be compiled: change the arguments, or do this in Python"
    )


def is_consequence(error: Exception) -> bool:
    """Whether a statement failed only because an earlier one gave no type."""
    return any(symptom in str(error) for symptom in ("Undecided type", Untyped.REASON))


def forget_frames() -> None:
    """A refusal that was overcome is still remembered, and would keep its callers' variables."""
    for refusal in _recent:
        refusal.__traceback__ = refusal.__context__ = refusal.__cause__ = None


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
    return Refusal(advice.for_error(text)).at(loc)
