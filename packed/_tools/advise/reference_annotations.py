"""Annotations for the fields that stay references, exact enough for compiled code to read them.

Classes are named in quotes, so that no module has to import another, or define one earlier.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from packed._tools.recording.observations import Values

_NONE: type = type(None)
_NUMBERS = {int, float, bool}
_MOST_ALTERNATIVES = 4
_WITH_ITEMS = (list, set, frozenset, deque)


class Spelling(NamedTuple):
    records: Container[type]  # the classes that will be packed
    name_of: Callable[[type], str | None]  # as the field's module can say it
    written: str  # the field's old annotation


def _bases(kinds: set[type], spelling: Spelling) -> Iterator[type]:
    """A class for each family of records: the base that the program's own annotation names, since
    another run may meet more of its subclasses; or else the nearest that they share."""
    families: dict[type, list[type]] = {}
    for kind in kinds:
        root = next(base for base in reversed(kind.__mro__) if base in spelling.records)
        families.setdefault(root, []).append(kind)
    for members in families.values():
        bases = [base for base in members[0].__mro__ if base in spelling.records]
        shared = [base for base in bases if all(base in each.__mro__ for each in members)]
        named = [base for base in shared if base.__name__ in re.findall(r"\w+", spelling.written)]
        yield (named or shared)[0]


def _arguments(kind: type, values: Values, spelling: Spelling) -> list[str]:
    if kind is tuple:
        if len(values.lengths) == 1 and values.lengths == {len(values.parts)}:
            return [_describe(part, spelling) for part in values.parts]
        items = Values()
        for part in values.parts:
            items.merge(part)
        return [_describe(items, spelling), "..."]
    if issubclass(kind, dict):
        return [_describe(each or Values(), spelling) for each in (values.keys, values.items)]
    return [_describe(values.items or Values(), spelling)] if issubclass(kind, _WITH_ITEMS) else []


def _describe(values: Values, spelling: Spelling) -> str:
    records = {kind for kind in values.types if kind in spelling.records}
    kinds = [*_bases(records, spelling), *(values.types - records - {_NONE})]
    names = [spelling.name_of(kind) for kind in kinds]
    if not 0 < len(kinds) <= _MOST_ALTERNATIVES or None in names:
        return "object"
    alternatives = []
    for kind, name in zip(kinds, names, strict=True):
        arguments = _arguments(kind, values, spelling)
        is_telling = set(arguments) - {"object", "..."}
        alternatives.append(f"{name}[{', '.join(arguments)}]" if is_telling else str(name))
    alternatives.sort(key=lambda name: (name == "float", name))
    return " | ".join(alternatives + ["None"] * (_NONE in values.types))


def _needs_quotes(annotation: str) -> bool:
    built_in = (
        "int|float|bool|complex|str|bytes|bytearray|list|tuple|dict|set|frozenset|object|None"
    )
    return any(not re.fullmatch(built_in, name) for name in re.findall(r"\w+", annotation))


def annotation(values: Values, spelling: Spelling) -> str:
    found = _describe(values, spelling)
    # The old annotation tells what this run did not show, as for a list that stayed empty.
    match = re.fullmatch(r"list\[['\"]?(?:\w+\.)*(\w+)['\"]?\]", spelling.written)
    if found == "list" and match:
        found = f"list[{match[1]}]"
    if not _needs_quotes(found):
        is_inline = values.types - {_NONE} <= _NUMBERS  # as it would be, if it were declared bare
        return "object" if is_inline else found
    optional = " | None" if _NONE in values.types else ""
    found = found.removesuffix(optional)
    if values.types - {_NONE} == {list}:
        return f'list["{found.removeprefix("list[").removesuffix("]")}"]{optional}'
    return f'Ref["{found}"]{optional}'
