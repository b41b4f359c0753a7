"""What a header declares, as classes, annotations and integers."""

from __future__ import annotations

import ctypes
import re
from itertools import count
from typing import Annotated, Any

from packed._core import LayoutError
from packed._ffi import classes
from packed._ffi.compiler import FOREIGN_ORDER, Header, cindex, kind_of
from packed._ffi.placed_bits import PlacedBits

_TAGS = {"STRUCT_DECL": "struct", "UNION_DECL": "union", "ENUM_DECL": "enum"}
_NUMBER_KINDS = {
    **dict.fromkeys(("SCHAR", "SHORT", "INT", "LONG", "LONGLONG"), "int"),
    **dict.fromkeys(("UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG", "POINTER"), "uint"),
    **dict.fromkeys(("CHAR_S", "CHAR_U"), "char"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "float"),
    "BOOL": "bool",
}
_IDENTIFIER = re.compile(r"[\w$]+")


class Declarations:
    """Types are translated when they are asked for, so one that fails spoils no other."""

    def __init__(self, header: Header) -> None:
        self.types: dict[str, Any] = {}  # cursors, by typedef and by "struct tag"
        self.integers: dict[str, int] = {}
        self.macros: dict[str, None] = {}
        self._made: dict[int, list[tuple[Any, Any]]] = {}
        self._depth = 0
        self._placed = PlacedBits(header)
        self._collect(header.unit.cursor)
        self.integers |= header.integers(list(self.macros))

    def _collect(self, parent: Any) -> None:
        for cursor in parent.get_children():
            kind = kind_of(cursor)
            if kind == "MACRO_DEFINITION" and cursor.location.file is not None:
                self.macros[cursor.spelling] = None
            elif kind == "ENUM_CONSTANT_DECL":
                self.integers[cursor.spelling] = cursor.enum_value
            elif kind == "TYPEDEF_DECL":
                self.types[cursor.spelling] = cursor
            elif kind in _TAGS:
                if cursor.type.spelling == f"{_TAGS[kind]} {cursor.spelling}" and _name(cursor):
                    self.types[cursor.type.spelling] = cursor
                self._collect(cursor)

    def translate(self, key: str) -> Any:
        """The class of a struct, union or enum; for any other typedef, its annotation."""
        ctype, name = self.types[key].type, key.split()[-1]
        if kind_of(ctype.get_canonical()) == "ENUM":
            return _enum(ctype.get_canonical().get_declaration(), name)
        annotation = self._annotation(ctype, name, key)
        if ctype.get_align() > ctype.get_canonical().get_align():
            raise LayoutError(
                f"{key} adds an alignment to {ctype.get_canonical().spelling}: use that"
            )
        return annotation

    def _annotation(self, written: Any, name: str, label: str) -> Any:
        """`name` is for a type that has none of its own, and `label` is for errors."""
        _refuse_foreign_order(written, label)
        ctype = written.get_canonical()
        kind = kind_of(ctype)
        if kind == "RECORD":
            return self._record(ctype, name, label)
        if kind == "ENUM":
            declaration = ctype.get_declaration()
            integer = self._annotation(declaration.enum_type, name, label)
            return Annotated[_enum(declaration, name), integer]
        if kind in ("CONSTANTARRAY", "INCOMPLETEARRAY"):
            element = self._annotation(ctype.element_type, name, label)
            return classes.array(element, max(ctype.get_array_size(), 0))
        if kind == "ATOMIC" and kind_of(value := _atomic_value(ctype)) != "RECORD":
            return self._annotation(value, name, label)
        if kind not in _NUMBER_KINDS:
            raise LayoutError(f"{label} is {ctype.spelling}, which no field type can hold")
        return classes.number(_NUMBER_KINDS[kind], ctype.get_size())

    def _record(self, ctype: Any, fallback: str, label: str) -> Any:
        cursor = ctype.get_declaration()
        if ctype.get_size() < 0:
            raise LayoutError(f"{label} is opaque: the header does not give its members")
        known = self._made.setdefault(cursor.hash, [])
        for other, cls in known:
            if other == cursor:
                return cls
        if self._depth >= classes.MAX_DEPTH:
            raise LayoutError(f"{label} is nested more than {classes.MAX_DEPTH} levels deep")
        self._depth += 1
        try:
            cls = self._new_record(cursor, _name(cursor) or fallback)
        finally:
            self._depth -= 1
        known.append((cursor, cls))
        return cls

    def _new_record(self, cursor: Any, name: str) -> Any:
        ctype = cursor.type
        _refuse_foreign_order(ctype, name)
        members, numbers = [], count(1)
        for field in ctype.get_fields():
            c_name, start = _name(field), field.get_field_offsetof()
            if not field.is_bitfield():
                inner = f"{name}_{c_name or f'unnamed_{next(numbers)}'}"
                annotation = self._annotation(field.type, inner, f"{name}.{c_name}")
                members.append((c_name, annotation, start, 0))
            elif c_name:
                width = field.get_bitfield_width()
                members.append((c_name, self._bitfield(field, name, width), start, width))
        is_union = kind_of(cursor) == "UNION_DECL"
        size, align = ctype.get_size(), ctype.get_align()
        placed = self._placed.among(cursor)
        return classes.included_struct(name, is_union, size, align, tuple(members), placed)

    def _bitfield(self, field: Any, owner: str, width: int) -> Any:
        ctype = field.type.get_canonical()
        if kind_of(ctype) in ("CHAR_S", "CHAR_U"):
            return classes.number("int" if kind_of(ctype) == "CHAR_S" else "uint", 1)
        if kind_of(ctype) == "ENUM":
            declaration = ctype.get_declaration()
            is_signed = _NUMBER_KINDS.get(kind_of(declaration.enum_type.get_canonical())) == "int"
            least = -(1 << width - 1) if is_signed else 0
            if any(not 0 <= value - least < 1 << width for _, value in _constants(declaration)):
                ctype = declaration.enum_type
        return self._annotation(ctype, f"{owner}_{field.spelling}", f"{owner}.{field.spelling}")


def _name(cursor: Any) -> str:
    """Empty for what is anonymous, which libclang spells with its place in the file."""
    return str(cursor.spelling) if _IDENTIFIER.fullmatch(cursor.spelling) else ""


def _constants(enum: Any) -> tuple[tuple[str, int], ...]:
    children = (enum.get_definition() or enum).get_children()
    return tuple((c.spelling, c.enum_value) for c in children if kind_of(c) == "ENUM_CONSTANT_DECL")


def _enum(cursor: Any, fallback: str) -> Any:
    return classes.included_enum(_name(cursor) or fallback, _constants(cursor))


def _atomic_value(ctype: Any) -> Any:
    """The T of `_Atomic T`, which the bindings have no method for."""
    prototype = ctypes.CFUNCTYPE(cindex.Type, cindex.Type)
    value = prototype(("clang_Type_getValueType", cindex.conf.lib))(ctype)
    return cindex.Type.from_result(value, None, (ctype,))


def _refuse_foreign_order(ctype: Any, label: str) -> None:
    """Looks through typedefs and arrays, as the attribute may be on any of them."""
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
