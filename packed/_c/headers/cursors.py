"""What libclang's cursors and types say, where its bindings do not say it plainly."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from packed._c.headers.libclang import FOREIGN_ORDER, enum_value, kind_of
from packed._core import LayoutError

_TAGS = {"STRUCT_DECL": "struct", "UNION_DECL": "union", "ENUM_DECL": "enum"}
_IDENTIFIER = re.compile(r"[\w$]+")


def name_of(cursor: Any) -> str:
    """A declaration's name, or "" if it is anonymous, which libclang spells with its place."""
    return str(cursor.spelling) if _IDENTIFIER.fullmatch(cursor.spelling) else ""


def declared_in(parent: Any) -> Iterator[tuple[str, Any]]:
    """Each cursor with its kind, those within structs, unions and enums too."""
    for cursor in parent.get_children():
        kind = kind_of(cursor)
        yield kind, cursor
        if kind in _TAGS:
            yield from declared_in(cursor)


def type_key(kind: str, cursor: Any) -> str | None:
    """How C spells the type that the cursor declares: a typedef, or such as "struct tag"."""
    if kind == "TYPEDEF_DECL":
        return str(cursor.spelling)
    key = f"{_TAGS[kind]} {name_of(cursor)}" if kind in _TAGS else None
    return key if key and key == cursor.type.spelling else None


def named_types(parent: Any) -> dict[str, Any]:
    return {key: each for kind, each in declared_in(parent) if (key := type_key(kind, each))}


def constants_of(enum: Any) -> tuple[tuple[str, int], ...]:
    children = (enum.get_definition() or enum).get_children()
    return tuple(
        (c.spelling, enum_value(c)) for c in children if kind_of(c) == "ENUM_CONSTANT_DECL"
    )


def refuse_foreign_order(ctype: Any, label: str) -> None:
    """Raises if a type has the `scalar_storage_order` attribute.

    Looks through typedefs and arrays, as the attribute may be on any of them.
    """
    while True:
        declaration = ctype.get_declaration()
        kind = kind_of(declaration)
        children = declaration.get_children() if kind in (*_TAGS, "TYPEDEF_DECL") else ()
        if any(kind_of(c) == "ANNOTATE_ATTR" and c.spelling == FOREIGN_ORDER for c in children):
            raise LayoutError(f"{label} has gcc's {FOREIGN_ORDER}: remove it and give byteorder=")
        if kind == "TYPEDEF_DECL":
            ctype = declaration.underlying_typedef_type
        elif kind_of(ctype) in ("CONSTANTARRAY", "INCOMPLETEARRAY"):
            ctype = ctype.element_type
        else:
            return
