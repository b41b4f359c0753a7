"""The ctypes structure that matches a class."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

from packed._c.c_source import is_struct, packing
from packed._core import Field, LayoutError, TypeInfo
from packed._records.annotations import info_of
from packed._schema.memo import per_type
from packed._schema.paths import require_bytes

_Entry = tuple[Any, ...]  # of `_fields_`
_SPARE = "_packed_"  # starts the names of padding and of anonymous members


def ctypes_type(cls: Any) -> Any:
    """The `ctypes.Structure` or `ctypes.Union` with the layout of `cls`, checked field by field."""
    info = info_of(cls)
    require_bytes(info)
    return _ctype(info)


@per_type
def _ctype(info: TypeInfo) -> Any:
    if info.element is not None:
        return _ctype(info.element) * info.length
    if info.kind in ("bytes", "text"):
        return (ctypes.c_ubyte if info.kind == "bytes" else ctypes.c_char) * info.size
    if not is_struct(info):
        return _number(info)
    return _variant(info) if info.is_variant else _record(info)


def _number(info: TypeInfo) -> Any:
    if info.kind == "bool":
        return ctypes.c_bool
    if info.stores_float:
        native: Any = ctypes.c_float if info.size == 4 else ctypes.c_double
    else:
        native = _integer(info, info.size)
    return native.__ctype_be__ if info.big_endian else native.__ctype_le__


def _integer(info: TypeInfo, size: int) -> Any:
    return getattr(ctypes, f"c_{'int' if info.stores_signed else 'uint'}{8 * size}")


def _structure(name: str, base: Any, entries: list[_Entry], pack: int) -> Any:
    body: dict[str, Any] = {"_pack_": pack, "_layout_": "ms"} if pack else {}
    body["_anonymous_"] = [
        name
        for name, ctype, *_ in entries
        if name.startswith(_SPARE) and hasattr(ctype, "_fields_")
    ]
    return type(name, (base,), {**body, "_fields_": entries})


def _variant(info: TypeInfo) -> Any:
    members = [field for field in info.fields if not field.info.is_none]
    entries = [(field.name, _ctype(field.info)) for field in members]
    payload = _structure(info.name, ctypes.Union, entries, packing(info))
    entries = [("tag", ctypes.c_uint8), (_SPARE + "value", payload)]
    ctype = _structure(info.name, ctypes.Structure, entries, packing(info))
    if difference := _difference(info, members, ctype):
        raise LayoutError(f"ctypes cannot express {info.name}: {difference}")
    return ctype


def _record(info: TypeInfo) -> Any:
    """The ctypes structure or union for a record.

    Plainly declared if ctypes then agrees, as only such a structure can be passed by value.
    """
    base = ctypes.Union if info.is_union else ctypes.Structure
    ctype = _structure(info.name, base, list(map(_entry, info.fields)), packing(info))
    if _difference(info, info.fields, ctype):
        ctype = _structure(info.name, base, list(_spelt_out(info)), info.align)
        if difference := _difference(info, info.fields, ctype):
            raise LayoutError(f"ctypes cannot express {info.name}: {difference}")
    return ctype


def _entry(field: Field) -> _Entry:
    if field.bit_width:
        return field.name, _integer(field.info, field.info.size), field.bit_width
    return field.name, _ctype(field.info)


def _spelt_out(info: TypeInfo) -> Iterator[_Entry]:
    """Each field or run of bitfields in a packed structure, with arrays to pad and align."""
    reached = 0
    for number, fields in enumerate(_runs(info)):
        start = fields[0].offset
        if start > reached:
            yield f"{_SPARE}gap{number}", ctypes.c_ubyte * (start - reached)
        if fields[0].bit_width:
            holder = _bitfields(info, fields)
        else:
            holder = _structure(info.name, ctypes.Structure, [_entry(fields[0])], 1)
        yield f"{_SPARE}{number}", holder
        reached = max(reached, start + ctypes.sizeof(holder))
    if info.size > reached:
        yield _SPARE + "gap", ctypes.c_ubyte * (info.size - (0 if info.is_union else reached))
    yield _SPARE + "alignment", getattr(ctypes, f"c_uint{8 * info.align}") * 0


def _runs(info: TypeInfo) -> list[list[Field]]:
    """Each field on its own, but for bitfields that share a byte."""
    runs: list[list[Field]] = []
    for field in info.fields:
        if field.bit_offset:
            runs[-1].append(field)
        else:
            runs.append([field])
    return runs


def _bitfields(info: TypeInfo, fields: list[Field]) -> Any:
    span = fields[-1].offset + fields[-1].size - fields[0].offset
    size = 1 << (span - 1).bit_length()
    if size > 8:
        raise LayoutError(
            f"ctypes cannot express {info.name}.{fields[-1].name}: its bits span {span} bytes"
        )
    base = ctypes.BigEndianStructure if fields[0].info.big_endian else ctypes.LittleEndianStructure
    entries = [(field.name, _integer(field.info, size), field.bit_width) for field in fields]
    return _structure(info.name, base, entries, 1)


def _difference(info: TypeInfo, fields: Any, ctype: Any) -> str | None:
    for field in fields:
        if field.bit_width:
            if not _has_same_bits(info, field, ctype):
                return f"it puts the bits of {field.name} elsewhere"
        elif (offset := getattr(ctype, field.name).offset) != field.offset:
            return f"it puts {field.name} at offset {offset} instead of {field.offset}"
    ours, theirs = (info.size, info.align), (ctypes.sizeof(ctype), ctypes.alignment(ctype))
    return None if ours == theirs else f"its size and alignment are {theirs} instead of {ours}"


def _has_same_bits(info: TypeInfo, field: Field, ctype: Any) -> bool:
    """Whether ctypes puts a bitfield in the same bits as we do.

    By trial, as what ctypes says of a bitfield is not always what it does.
    """
    if getattr(ctype, field.name).offset < 0:  # a fault of ctypes, in unions
        return False
    width, start = field.bit_width, 8 * field.offset + field.bit_offset
    size = max(info.size, ctypes.sizeof(ctype)) + 8  # room for an access past the end
    for pattern in (1, (1 << width) - 1):
        memory = bytearray(size)
        instance = ctype.from_buffer(memory)
        setattr(instance, field.name, pattern)
        if field.info.big_endian:
            expected = (pattern << 8 * size - start - width).to_bytes(size, "big")
        else:
            expected = (pattern << start).to_bytes(size, "little")
        is_negative = field.info.stores_signed and pattern >> width - 1
        if memory != expected or getattr(instance, field.name) != (-1 if is_negative else pattern):
            return False
    return True
