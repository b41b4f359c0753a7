"""What a header declares, as classes, annotations and integers."""

from __future__ import annotations

import ctypes
from itertools import count
from typing import Annotated, Any

from packed._c import struct_classes as classes
from packed._c.headers.cross_check import CrossCheck
from packed._c.headers.cursors import (
    constants_of,
    declared_in,
    name_of,
    refuse_foreign_order,
    type_key,
)
from packed._c.headers.libclang import Header, cindex, enum_value, kind_of
from packed._c.headers.placed_bits import BitfieldRule, PlacedBits
from packed._core import LayoutError

_NUMBER_KINDS = {
    **dict.fromkeys(("SCHAR", "SHORT", "INT", "LONG", "LONGLONG"), "int"),
    **dict.fromkeys(("UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG", "POINTER"), "uint"),
    **dict.fromkeys(("CHAR_S", "CHAR_U"), "char"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "float"),
    "BOOL": "bool",
}


class Declarations:
    """Types are translated when they are asked for, so one that fails spoils no other."""

    def __init__(self, header: Header, bitfields: BitfieldRule | None) -> None:
        self.types: dict[str, Any] = {}  # cursors, by typedef and by "struct tag"
        self.integers: dict[str, int] = {}
        self.macros: dict[str, None] = {}
        self._made: dict[int, list[tuple[Any, Any]]] = {}
        self._depth = 0
        self._placed = PlacedBits(header, bitfields)
        for kind, cursor in declared_in(header.unit.cursor):
            if kind == "MACRO_DEFINITION" and cursor.location.file is not None:
                self.macros[cursor.spelling] = None
            elif kind == "ENUM_CONSTANT_DECL":
                self.integers[cursor.spelling] = enum_value(cursor)
            elif key := type_key(kind, cursor):
                self.types[key] = cursor
        self.integers |= header.integers(list(self.macros))
        self._check = CrossCheck(header, self.integers)

    def integer(self, name: str) -> int:
        self._check.check_integer(name)
        return self.integers[name]

    def translate(self, key: str) -> Any:
        """The class of a struct, union or enum; for any other typedef, its annotation."""
        translated = self._translate(key)
        self._check.check_type(key, self.types[key].type)
        return translated

    def _translate(self, key: str) -> Any:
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
        """The annotation for a C type.

        `name` is for a type that has none of its own, and `label` is for errors.
        """
        refuse_foreign_order(written, label)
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
            cls = self._new_record(cursor, name_of(cursor) or fallback)
        finally:
            self._depth -= 1
        known.append((cursor, cls))
        return cls

    def _new_record(self, cursor: Any, name: str) -> Any:
        ctype = cursor.type
        refuse_foreign_order(ctype, name)
        members, numbers = [], count(1)
        for field in ctype.get_fields():
            c_name, start = name_of(field), field.get_field_offsetof()
            if not field.is_bitfield():
                inner = f"{name}_{c_name or f'unnamed_{next(numbers)}'}"
                annotation = self._annotation(field.type, inner, f"{name}.{c_name}")
                members.append((c_name, annotation, start, 0))
            elif c_name:
                width = field.get_bitfield_width()
                members.append((c_name, self._bitfield(field, name, width), start, width))
        is_union = kind_of(cursor) == "UNION_DECL"
        size, align = ctype.get_size(), ctype.get_align()
        bits = self._placed.among(cursor)
        return classes.included_struct(name, is_union, size, align, tuple(members), *bits)

    def _bitfield(self, field: Any, owner: str, width: int) -> Any:
        ctype = field.type.get_canonical()
        if kind_of(ctype) in ("CHAR_S", "CHAR_U"):
            return classes.number("int" if kind_of(ctype) == "CHAR_S" else "uint", 1)
        if kind_of(ctype) == "ENUM":
            declaration = ctype.get_declaration()
            is_signed = _NUMBER_KINDS.get(kind_of(declaration.enum_type.get_canonical())) == "int"
            least = -(1 << width - 1) if is_signed else 0
            if any(not 0 <= value - least < 1 << width for _, value in constants_of(declaration)):
                ctype = declaration.enum_type
        return self._annotation(ctype, f"{owner}_{field.spelling}", f"{owner}.{field.spelling}")


def _enum(cursor: Any, fallback: str) -> Any:
    return classes.included_enum(name_of(cursor) or fallback, constants_of(cursor))


def _atomic_value(ctype: Any) -> Any:
    """The T of `_Atomic T`, which the bindings have no method for."""
    prototype = ctypes.CFUNCTYPE(cindex.Type, cindex.Type)
    value = prototype(("clang_Type_getValueType", cindex.conf.lib))(ctype)
    return cindex.Type.from_result(value, None, (ctype,))
