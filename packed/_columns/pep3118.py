"""A type as the buffer protocol describes it. The NumPy dtype is made from the same pieces."""

import struct
import sys
from typing import NamedTuple

from packed._core import Field, TypeInfo
from packed._schema.paths import unknown_kind

VALUE = "value"  # the one column of elements that have no fields to name
_CODES = {
    "int": {1: "b", 2: "h", 4: "i", 8: "q"},
    "uint": {1: "B", 2: "H", 4: "I", 8: "Q"},
    "float": {4: "f", 8: "d"},
    "bool": {1: "?"},
}


class Piece(NamedTuple):
    """A named byte range of a record: a field, or bitfields that share bytes."""

    name: str
    offset: int
    size: int
    info: TypeInfo | None  # None for bytes that neither notation can look into
    bitfields: tuple[Field, ...] = ()


def pieces(info: TypeInfo) -> list[Piece]:
    """The named byte ranges of a record or variant.

    Names what cannot be described instead of calling it padding, which NumPy does not copy.
    """
    if info.is_variant:
        start = max(member.offset for member in info.fields)
        size = max(member.size for member in info.fields)
        return [Piece("tag", 0, 1, None), Piece(info.name, start, size, None)]
    found: list[Piece] = []
    for field in info.fields:
        if not field.bit_width:
            found.append(Piece(field.name, field.offset, field.size, field.info))
            continue
        piece = Piece(f"{field.name}({field.bit_width})", field.offset, field.size, None, (field,))
        if found and not info.is_union and field.offset < found[-1].offset + found[-1].size:
            run = found.pop()
            size = field.offset + field.size - run.offset
            name = f"{run.name}|{piece.name}"
            piece = Piece(name, run.offset, size, None, (*run.bitfields, field))
        found.append(piece)
    return found


def buffer_format(info: TypeInfo) -> str:
    if info.logical and info.logical.count_unit:
        return _format(info)
    if info.stores_number and (info.size == 1 or info.big_endian == (sys.byteorder == "big")):
        # memoryview can index only a bare native code, and NumPy's int64 is a long if that fits.
        code = _CODES[info.kind][info.size]
        code = {"q": "l", "Q": "L"}.get(code, code) if struct.calcsize("l") == 8 else code
        # "@" changes nothing, but keeps Numba from taking a time or a choice for a number.
        return f"@{code}" if info.logical else code
    element = info
    while element.element is not None:
        element = element.element
    if element.is_opaque or element.is_lock:
        shape, _, opaque = _format(info).partition("=")
        return f"{shape}T{{={opaque}:{VALUE}:}}"  # without a name, the bytes would be padding
    return _format(info)


def _format(info: TypeInfo) -> str:
    """The buffer protocol's format for a type.

    Every item states its byte order, which also turns off implicit alignment.
    """
    shape = []
    while info.element is not None:
        shape.append(str(info.length))
        info = info.element
    prefix = f"({','.join(shape)})" if shape else ""
    if info.stores_number:
        number = (">" if info.big_endian else "<") + _CODES[info.kind][info.size]
        unit = info.logical and info.logical.count_unit
        return prefix + (f"T{{{number}:count:(0)B:{unit}:}}" if unit else number)
    if info.kind == "text":
        return f"{prefix}={info.size}s"
    if info.has_fields and not info.is_union:
        return f"{prefix}T{{{_members(info)}}}"
    if info.is_opaque or info.is_lock:
        # Not "s", from which NumPy drops trailing NULs. The notation has no overlapping fields.
        return f"{prefix}={info.size}x"
    raise unknown_kind(info)


def _members(info: TypeInfo) -> str:
    items = []
    end = 0
    for piece in pieces(info):
        if piece.offset > end:
            items.append(f"={piece.offset - end}x")
        opaque = "=B" if piece.size == 1 else f"={piece.size}x"
        items.append(f"{_format(piece.info) if piece.info else opaque}:{piece.name}:")
        end = piece.offset + piece.size
    if info.size > end:
        items.append(f"={info.size - end}x")
    return "".join(items)
