"""The type that a buffer declares for its items, by its format, its dtype or its ctypes class."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

_SIMPLE = re.compile(r"([@=<>!]?)\d*(\D)")
_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQN", "uint"),
    **dict.fromkeys("efdg", "float"),
    **dict.fromkeys("csx", "bytes"),
    **dict.fromkeys("PzZ", "address"),
    "?": "bool",
}
_NUMPY_KINDS = {"i": "int", "u": "uint", "f": "float", "b": "bool", "S": "bytes", "V": "bytes"}


class Declared(NamedTuple):
    kind: str  # a number's, or "bytes", "address", "struct", "array" or a name for another type
    size: int
    big_endian: bool = False
    members: tuple[Member, ...] = ()
    element: Declared | None = None


class Member(NamedTuple):
    name: str
    offset: int
    type: Declared


def array_of(element: Declared, size: int) -> Declared:
    """An array of 8-bit integers is how NumPy and C spell bytes."""
    if element.kind == "bytes" or (element.size == 1 and element.kind in ("int", "uint")):
        return Declared("bytes", size)
    return Declared("array", size, element=element)


def declared_item(data: memoryview) -> Declared:
    """From the exporter's own type where it has one, as formats often leave padding out."""
    # ctypes gives the format "B" for a union, and before Python 3.12 for a packed structure.
    if _SIMPLE.fullmatch(data.format) and (data.format != "B" or data.itemsize == 1):
        return _from_format(data.format, data.itemsize)
    source = data.obj
    ctypes = sys.modules.get("ctypes")
    if ctypes and isinstance(source, ctypes.Array | ctypes.Structure | ctypes.Union):
        ctype: Any = type(source)
        while issubclass(ctype, ctypes.Array):
            ctype = ctype._type_
        return _from_ctypes(ctype, ctypes)
    import numpy as np

    try:
        typed = source if isinstance(source, np.ndarray | np.generic) else np.asarray(data)
    except (ValueError, RuntimeError):  # NumPy cannot read the format
        return Declared(repr(data.format), data.itemsize)
    item = _from_dtype(typed.dtype)
    return item if item.size == data.itemsize else array_of(item, data.itemsize)


def _from_format(text: str, size: int) -> Declared:
    simple = _SIMPLE.fullmatch(text)
    if simple is None or simple[2] not in _KINDS:
        return Declared(repr(text), size)
    is_native = simple[1] in ("", "@", "=")
    big_endian = sys.byteorder == "big" if is_native else simple[1] != "<"
    return Declared(_KINDS[simple[2]], size, big_endian)


def _from_ctypes(ctype: Any, ctypes: Any) -> Declared:
    size = ctypes.sizeof(ctype)
    if issubclass(ctype, ctypes.Array):
        return array_of(_from_ctypes(ctype._type_, ctypes), size)
    if issubclass(ctype, ctypes._Pointer | ctypes._CFuncPtr):
        return Declared("address", size, sys.byteorder == "big")
    if not issubclass(ctype, ctypes.Structure | ctypes.Union):
        return _from_format(memoryview(ctype.from_buffer(bytearray(size))).format, size)
    members = [
        Member("", getattr(ctype, name).offset, Declared("bytes", ctypes.sizeof(inner)))
        if bits
        else Member(name, getattr(ctype, name).offset, _from_ctypes(inner, ctypes))
        for base in ctype.__mro__
        for name, inner, *bits in vars(base).get("_fields_", ())
    ]
    return Declared("struct", size, members=tuple(members))


def _from_dtype(dtype: Any) -> Declared:
    size = dtype.itemsize
    if dtype.subdtype:
        return array_of(_from_dtype(dtype.base), size)
    if dtype.names:
        fields = ((name, *dtype.fields[name][:2]) for name in dtype.names)
        members = tuple(Member(name, at, _from_dtype(inner)) for name, inner, at in fields)
        return Declared("struct", size, members=members)
    big_endian = dtype.str[0] == ">"
    if dtype.kind == "c":
        return array_of(Declared("float", size // 2, big_endian), size)
    return Declared(_NUMPY_KINDS.get(dtype.kind, dtype.name), size, big_endian)
