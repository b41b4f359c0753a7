"""What compiled code assumes about the program around it. Each call first tests that it holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final, Literal

ABSENT: Final = object()

Source = Literal["global", "class attribute", "cell", "code", "defaults", "subclasses"]


@dataclass(frozen=True, slots=True, eq=False)
class Watch:
    """`owner` still has `expected`, which may be ABSENT.

    By source, the owner is: a dict; a class, searched along its MRO with no descriptor called; a
    cell; a function, for its code; a function, for its tuple or None of defaults, or for the
    keyword default `name`; a class, for the tuple of its direct subclasses.

    A weak watch keeps only the object's address and its key as an argument. The call holds the
    object for as long as it runs.
    """

    source: Source
    owner: object
    name: str
    expected: object
    is_weak: bool = False
