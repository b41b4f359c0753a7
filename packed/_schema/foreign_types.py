"""NumPy's scalar types and ctypes' types, as annotations."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from packed._schema.foreign_layouts import Foreign, read_ctype, read_dtype


class ForeignNumber(NamedTuple):
    name: str  # "bool", or one such as "i32"
    is_swapped: bool = False  # as `c_int.__ctype_be__` is on a little-endian machine


def foreign_number(cls: Any) -> ForeignNumber | None:
    """The field type that holds exactly the values of a NumPy or ctypes number type."""
    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if not isinstance(cls, type):
        return None
    if numpy and issubclass(cls, numpy.generic) and cls in numpy.sctypeDict.values():
        return _number(read_dtype(numpy.dtype(cls)))
    if ctypes and cls.__base__ is ctypes.c_int.__base__:
        return _number(read_ctype(cls))
    return None


def _number(found: Foreign) -> ForeignNumber | None:
    if found.kind in ("int", "uint") or (found.kind == "float" and found.size in (4, 8)):
        return ForeignNumber(f"{found.kind[0]}{8 * found.size}", found.is_swapped)
    return ForeignNumber("bool") if found.kind == "bool" else None


def inline_spelling(cls: Any) -> str | None:
    """What to write to store a NumPy scalar type or a ctypes type; None for any other class."""
    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if not isinstance(cls, type):
        return None
    if number := foreign_number(cls):
        return number.name
    if numpy and issubclass(cls, numpy.generic):
        return _numpy_spelling(cls, numpy)
    if ctypes and issubclass(cls, ctypes.Structure.__base__):
        return _ctypes_spelling(cls, ctypes)
    return None


def _numpy_spelling(cls: type, numpy: Any) -> str:
    for name in ("datetime64", "timedelta64"):
        if issubclass(cls, getattr(numpy, name)):
            return f'Annotated[numpy.{name}, Unit("ns")]'
    for family, spelling in ((numpy.str_, "str"), (numpy.bytes_, "bytes"), (numpy.void, "bytes")):
        if issubclass(cls, family):
            return f"Annotated[{spelling}, Length(n)]"
    if issubclass(cls, numpy.complexfloating):
        return "a PackedObject class"
    return "a type such as i64 or f32"


def _ctypes_spelling(cls: Any, ctypes: Any) -> str:
    code: Any = getattr(cls, "_type_", None)
    if issubclass(cls, ctypes.Array) and code is not None:
        element = "bytes" if code is ctypes.c_char else f"Array[{inline_spelling(code)}]"
        return f"Annotated[{element}, Length({cls._length_})]"
    if issubclass(cls, ctypes.Structure | ctypes.Union | ctypes.Array):
        return "a PackedObject class"
    if code == "c":
        return "Annotated[bytes, Length(1)]"
    if not isinstance(code, str) or code in "PzZ":
        return f"u{8 * ctypes.sizeof(ctypes.c_void_p)}"
    return "a type such as i64 or f32"
