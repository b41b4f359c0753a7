"""Annotations for the fields that stay references, exact enough for compiled code to read them."""

from __future__ import annotations

import enum
import re
from collections.abc import Container

from packed._tools.recording.observations import Values

_NONE: type = type(None)
_NAMED = {str, bytes, dict, set, frozenset, complex, bytearray, int, float, bool}


def _common_base(kinds: set[type], records: Container[type], written: str) -> type | None:
    """The base that the program's own annotation names, since another run may meet more of its
    subclasses; or else the nearest."""
    first = next(iter(kinds))
    bases = [b for b in first.__mro__ if b in records and all(b in k.__mro__ for k in kinds)]
    named = [base for base in bases if base.__name__ in re.findall(r"\w+", written)]
    return next(iter(named or bases), None)


def _tuple(values: Values, records: Container[type], written: str) -> str:
    if len(values.lengths) != 1 or not values.parts:
        return "tuple"
    parts = [_describe(part, records, written, True) for part in values.parts]
    return "tuple" if "object" in parts else f"tuple[{', '.join(parts)}]"


def _describe(values: Values, records: Container[type], written: str, is_item: bool) -> str:
    kinds = values.types - {_NONE}
    optional = " | None" if _NONE in values.types else ""
    if not kinds:
        return "object"
    if base := _common_base(kinds, records, written):
        is_quoted_whole = is_item and optional
        name = f'"{base.__name__} | None"' if is_quoted_whole else f'"{base.__name__}"'
        return name if is_item else f"Ref[{name}]{optional}"
    if is_item and kinds == {int, float}:
        return f"int | float{optional}"
    if len(kinds) > 1:
        return "object"
    (kind,) = kinds
    if kind is list:
        item = _describe(values.items or Values(), records, written, True)
        return ("list" if item == "object" else f"list[{item}]") + optional
    if kind is tuple:
        return _tuple(values, records, written) + optional
    is_enum = issubclass(kind, enum.Enum) and kind.__qualname__ == kind.__name__
    is_bare_number = kind in (int, float, bool) and not is_item
    return (
        kind.__name__ + optional if (kind in _NAMED or is_enum) and not is_bare_number else "object"
    )


def annotation(values: Values, records: Container[type], written: str) -> str:
    """`records` are the classes that will be packed. `written` is the field's old annotation, which
    also tells what this run did not show, as for a list that stayed empty."""
    found = _describe(values, records, written, False)
    if found == "list" and (match := re.fullmatch(r"list\[['\"]?(?:\w+\.)*(\w+)['\"]?\]", written)):
        return f'list["{match[1]}"]'
    return found
