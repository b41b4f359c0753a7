"""What compiled code assumes about the program around it. Each call first tests that it holds."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal, get_args

ABSENT: Final = object()

Source = Literal[
    "global", "class attribute", "cell", "code", "defaults", "subclasses", "mro", "answer"
]
# A claim that a watch has shown false, with `id(owner)` and the name. One that was not "kept" had
# changed before a call began. One that "lasts" does not change during a call.
Change = tuple[str, int, str]


@dataclass(frozen=True, slots=True, eq=False)
class Watch:
    """`owner` still has `expected`, which may be ABSENT.

    By source, the owner is: a dict; a class, searched along its MRO with no descriptor called; a
    cell; a function, for its code; a function, for its tuple or None of defaults if `name` is
    empty, or else for that keyword default; a class, for the tuple of its direct subclasses; a
    class, for its MRO; a function of C, for what it gives when called with no arguments.

    An equal int, float, str or bytes counts as the same, but 0.0 does not count as -0.0.

    Of a weak watch's `expected`, the dispatcher keeps only the address. A call holds the object
    that it finds there for as long as it runs. That may be a later object at the same address, so
    the machine code tests its type, as it does an argument's.

    One that must last is tested again whenever the call has run other code, and when it ends. If it
    fails then, the call raises, unless `accepts` is true of the replacement.
    """

    source: Source
    owner: object
    name: str
    expected: object
    is_weak: bool = False
    must_last: bool = False
    accepts: Callable[[object], bool] | None = None

    def for_c(self) -> tuple[object, ...]:
        """The tuple that csrc/runtime/dispatch/watches.c parses."""
        source, name = get_args(Source).index(self.source), sys.intern(self.name)
        expected = () if self.expected is ABSENT else (self.expected,)
        return source, self.owner, name, self.is_weak, self.must_last, self.accepts, *expected

    def rank(self) -> tuple[bool, int, int]:
        """C needs those that must last first, by source and then by owner."""
        return not self.must_last, get_args(Source).index(self.source), id(self.owner)
