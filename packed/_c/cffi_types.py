"""What cffi's types say about themselves."""

from __future__ import annotations

import keyword
import re
import sys
from functools import cache
from typing import Any

# Fields that `define` invents, for members and bits that have no name in C.
UNNAMED = "unnamed_"
UNNAMED_FIELD = re.compile(UNNAMED + r"\d+")


@cache
def plain_ffi() -> Any:
    """An FFI that declares nothing, to measure and cast the types of any other."""
    import cffi

    return cffi.FFI()


def is_aggregate(ctype: Any) -> bool:
    return ctype.kind in ("struct", "union")


def number_kind(ctype: Any) -> str | None:
    """One of "int", "uint", "float", "bool" and "char"; None if no field type can hold it."""
    if ctype.kind in ("pointer", "function"):
        return "uint"
    if ctype.kind not in ("primitive", "enum"):
        return None
    if ctype.kind == "primitive":
        if ctype.cname == "long double" or "complex" in ctype.cname.lower():
            return None
        named = {"float": "float", "double": "float", "_Bool": "bool", "char": "char"}
        if ctype.cname in named:
            return named[ctype.cname]
    return "int" if int(plain_ffi().cast(ctype, -1)) < 0 else "uint"


def size_of(ctype: Any) -> int:
    """The size of a cffi type in bytes.

    A flexible array member counts as empty, as it does in the size of its struct.
    """
    if ctype.kind == "array" and ctype.length is None:
        return 0
    return int(plain_ffi().sizeof(ctype))


def first_bit(member: Any) -> int:
    """Where a struct's member starts, counting bits in the order that bitfields fill them."""
    start: int = 8 * member.offset
    if member.bitsize < 0:
        return start
    if sys.byteorder == "little":
        return start + int(member.bitshift)
    return start + 8 * size_of(member.type) - int(member.bitshift + member.bitsize)


def python_name(c_name: str) -> str:
    """A field name for a C member's name, which Python or a record may have a use for."""
    name = c_name.replace("$", "_")
    if name.startswith("__"):  # a class body would mangle it
        return "c" + name
    return name + "_" if keyword.iskeyword(name) or name == "copy_from" else name
