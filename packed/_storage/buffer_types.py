"""The type that a buffer declares for its items, by its format, its dtype or its ctypes class."""

from __future__ import annotations

import sys
from typing import Any

from packed._schema.foreign_layouts import (
    SIMPLE_FORMAT,
    Foreign,
    ForeignMember,
    read_ctype,
    read_dtype,
    read_format,
)


def array_of(element: Foreign, size: int) -> Foreign:
    """An array that fills `size` bytes. One of 8-bit integers is how NumPy and C spell bytes."""
    if element.kind == "bytes" or (element.size == 1 and element.kind in ("int", "uint")):
        return Foreign("bytes", size)
    return Foreign("array", size, element=element)


def declared_item(data: memoryview) -> Foreign:
    """The type of one item: the exporter's own if it has one, as formats often omit padding."""
    # ctypes gives the format "B" for a union, and before Python 3.12 for a packed structure.
    if SIMPLE_FORMAT.fullmatch(data.format) and (data.format != "B" or data.itemsize == 1):
        return _simplified(read_format(data.format, data.itemsize))
    source = data.obj
    ctypes = sys.modules.get("ctypes")
    if ctypes and isinstance(source, ctypes.Array | ctypes.Structure | ctypes.Union):
        ctype: Any = type(source)
        while issubclass(ctype, ctypes.Array):
            ctype = ctype._type_
        return _simplified(read_ctype(ctype))
    import numpy as np

    try:
        typed = source if isinstance(source, np.ndarray | np.generic) else np.asarray(data)
    except (ValueError, RuntimeError):  # NumPy cannot read the format
        return Foreign(repr(data.format), data.itemsize)
    item = _simplified(read_dtype(typed.dtype))
    return item if item.size == data.itemsize else array_of(item, data.itemsize)


def _simplified(found: Foreign) -> Foreign:
    """The type with bytes for its characters and bitfields, and two floats for a complex number."""
    if found.element is not None:
        return array_of(_simplified(found.element), found.size)
    if found.kind == "complex":
        return array_of(Foreign("float", found.size // 2, found.big_endian), found.size)
    if found.kind == "char" or (found.kind == "struct" and not found.members):
        return Foreign("bytes", found.size)
    members = (
        ForeignMember("", member.offset, Foreign("bytes", member.type.size))
        if member.bit_width
        else member._replace(type=_simplified(member.type))
        for member in found.members
    )
    return found._replace(members=tuple(members))
