"""What compiled code assumes about the program around it. Each call first tests that it holds."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Final, Literal, get_args

ABSENT: Final = object()

Source = Literal[
    "global", "class attribute", "cell", "code", "defaults", "subclasses", "mro", "answer"
]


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

    One that must last is tested again when the call ends, which raises if the code has gone on
    with what was replaced meanwhile.
    """

    source: Source
    owner: object
    name: str
    expected: object
    is_weak: bool = False
    must_last: bool = False

    def for_c(self) -> tuple[object, ...]:
        """The tuple that csrc/runtime/dispatch/watches.c parses."""
        source = get_args(Source).index(self.source)
        expected = () if self.expected is ABSENT else (self.expected,)
        return (source, self.owner, sys.intern(self.name), self.is_weak, self.must_last, *expected)
