"""Reads the layout of a NumPy dtype, a ctypes type or a buffer's format into one form."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

SIMPLE_FORMAT = re.compile(r"([@=<>!]?)\d*(\D)")
_FORMAT_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQN", "uint"),
    **dict.fromkeys("efdg", "float"),
    **dict.fromkeys("cs", "char"),
    **dict.fromkeys("PzZ", "address"),
    "x": "bytes",
    "?": "bool",
}
_NUMPY_KINDS = {
    "i": "int",
    "u": "uint",
    "f": "float",
    "c": "complex",
    "b": "bool",
    "S": "char",
    "V": "bytes",
}


class Foreign(NamedTuple):
    """Another library's type. Its kind is "struct", "array", one of those above, or its name."""

    kind: str
    size: int
    big_endian: bool = False
    members: tuple[ForeignMember, ...] = ()  # of a struct or union
    element: Foreign | None = None
    shape: tuple[int, ...] = ()
    source: Any = None  # the dtype or the ctypes type

    @property
    def is_swapped(self) -> bool:
        """Whether its bytes are in the other order than this machine's."""
        return self.size > 1 and self.big_endian != (sys.byteorder == "big")


class ForeignMember(NamedTuple):
    name: str
    offset: int  # of a bitfield, that of the integer which holds it
    type: Foreign
    bit_width: int = 0


def read_format(text: str, size: int) -> Foreign:
    """The type of `size` bytes that a `struct` format of one letter stands for."""
    simple = SIMPLE_FORMAT.fullmatch(text)
    if simple is None or simple[2] not in _FORMAT_KINDS:
        return Foreign(repr(text), size)
    is_native = simple[1] in ("", "@", "=")
    big_endian = sys.byteorder == "big" if is_native else simple[1] != "<"
    return Foreign(_FORMAT_KINDS[simple[2]], size, big_endian)


def read_ctype(ctype: Any) -> Foreign:
    """The layout of a ctypes type, with inherited members first."""
    import ctypes

    size = ctypes.sizeof(ctype)
    if issubclass(ctype, ctypes.Array):
        array: Any = ctype
        found = Foreign("array", size, element=read_ctype(array._type_), shape=(array._length_,))
    elif issubclass(ctype, ctypes.Structure | ctypes.Union):
        members = tuple(
            ForeignMember(name, vars(base)[name].offset, read_ctype(inner), *bits)
            for base in reversed(ctype.__mro__)
            for name, inner, *bits in vars(base).get("_fields_", ())
        )
        found = Foreign("struct", size, members=members)
    elif issubclass(ctype, ctypes._SimpleCData):
        found = read_format(memoryview(ctype.from_buffer(bytearray(size))).format, size)
    else:
        found = Foreign("address", size, sys.byteorder == "big")
    return found._replace(source=ctype)


def read_dtype(dtype: Any) -> Foreign:
    """The layout of a NumPy dtype."""
    size = dtype.itemsize
    if dtype.subdtype:
        found = Foreign("array", size, element=read_dtype(dtype.base), shape=dtype.shape)
    elif dtype.names is not None:
        fields = ((name, *dtype.fields[name][:2]) for name in dtype.names)
        members = tuple(ForeignMember(name, at, read_dtype(inner)) for name, inner, at in fields)
        found = Foreign("struct", size, members=members)
    else:
        big_endian = (sys.byteorder == "big") == dtype.isnative
        found = Foreign(_NUMPY_KINDS.get(dtype.kind, dtype.name), size, big_endian)
    return found._replace(source=dtype)
