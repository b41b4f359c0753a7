"""C identifiers for Python names, which may be C keywords, macros, repeated or not ASCII."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Keywords up to C23 and GNU C, and the common macros that would replace a lone word.
_TAKEN = re.compile(
    r"""alignas|alignof|asm|auto|bool|break|case|char|const|constexpr|continue|default|do|double
    |else|enum|extern|false|float|for|goto|if|inline|int|long|nullptr|register|restrict|return
    |short|signed|sizeof|static|static_assert|struct|switch|thread_local|true|typedef|typeof
    |typeof_unqual|union|unsigned|void|volatile|while
    |linux|unix|i386|errno|stdin|stdout|stderr|complex|offsetof|NULL|EOF|FILE|WINAPI
    |(u?int\w*|s?size|ptrdiff|wchar|char\d+|max_align|nullptr)_t
    |(U?INT\w*|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)_(MIN|MAX|WIDTH|C)""",
    re.VERBOSE,
)
_COMPILERS_OWN = re.compile(r"_[A-Z_]|\d|$|PACKED_DEFINED_")


def c_identifier(name: str) -> str:
    """`name` if C can use it; otherwise the nearest spelling that it can."""
    name = re.sub(r"[^\x00-\x7f]", lambda found: f"u{ord(found[0]):04x}", name)
    name = re.sub(r"\W+", "_", name)
    if _COMPILERS_OWN.match(name):
        return "x" + name
    return name + "_" if _TAKEN.fullmatch(name) else name


class Scope:
    """Hands out identifiers that differ from each other."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self._used = set(used)

    def claim(self, name: str) -> str:
        stem = identifier = c_identifier(name)
        number = 1
        while identifier in self._used:
            number += 1
            identifier = f"{stem.rstrip('_')}_{number}"
        self._used.add(identifier)
        return identifier


def member_names(names: Iterable[str], used: Iterable[str] = ()) -> dict[str, str]:
    """The identifier for each of a struct's members. A name that C accepts is always kept."""
    scope = Scope(used)
    usable_first = sorted(names, key=lambda name: c_identifier(name) != name)
    return {name: scope.claim(name) for name in usable_first}
