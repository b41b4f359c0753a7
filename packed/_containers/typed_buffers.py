"""Warns when a buffer declares a struct that contradicts the class that is laid over it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from packed._core import TypeInfo
from packed._types.memo import per_type
from packed._types.warning import warn

_ADVICE = (
    'check the order of the fields and layout="c" or pack= on the class, '
    'or pass memoryview(buffer).cast("B") to read the bytes regardless'
)
_REMEMBERED = 64


class _Struct(NamedTuple):
    size: int
    members: list[_Member]


class _Member(NamedTuple):
    name: str
    offset: int
    size: int
    struct: _Struct | None  # its own, or that of its elements


def check_declared_struct(info: TypeInfo, data: memoryview, offset: int, is_array: bool) -> None:
    # ctypes gives the format "B" for a union, and before Python 3.12 for a packed structure.
    is_typed = "T{" in data.format or (data.format == "B" and data.itemsize > 1)
    if not is_typed or info.kind != "record" or not data.itemsize:
        return
    key = type(data.obj), data.format, data.itemsize, offset % data.itemsize, is_array
    agreed = _agreed(info)
    if key in agreed:
        return
    declared = _declared(data)
    around = list(_structs_around(declared, offset % data.itemsize))
    if is_array and all(struct.size != info.size for struct, _ in around):
        fault = f"{info.name} has {info.size} bytes, but the buffer's items have {declared.size}"
    else:
        fault = next(_misplaced(info, info.name, around), "")
    if fault:
        warn(f"{fault}: {_ADVICE}")
    elif len(agreed) < _REMEMBERED:
        agreed.add(key)


@per_type
def _agreed(info: TypeInfo) -> set[Any]:
    return set()


def _structs_around(struct: _Struct, offset: int) -> Iterator[tuple[_Struct, int]]:
    """Each struct that holds the byte at `offset`, and where in it that byte is."""
    yield struct, offset
    for member in struct.members:
        if member.struct and member.offset <= offset < member.offset + member.size:
            yield from _structs_around(member.struct, (offset - member.offset) % member.struct.size)


def _misplaced(info: TypeInfo, label: str, around: list[tuple[_Struct, int]]) -> Iterator[str]:
    """The class may stand for any of the structs, so a field is right if one of them agrees."""
    members: dict[str, list[_Member]] = {}
    for struct, start in around:
        for member in struct.members:
            members.setdefault(member.name, []).append(
                member._replace(offset=member.offset - start)
            )
    for field in info.fields:
        if field.bit_width or field.name not in members:
            continue
        named = members[field.name]
        found = next((member for member in named if member.offset == field.offset), named[-1])
        is_number = field.info.kind in ("int", "uint", "float")
        if found.offset != field.offset or (is_number and found.size != field.size):
            yield (
                f"{label}.{field.name} is {field.size} bytes at offset {field.offset}, "
                f"but the buffer has it as {found.size} at {found.offset}"
            )
        inner = field.info
        while inner.element is not None:
            inner = inner.element
        if found.struct and inner.kind == "record":
            yield from _misplaced(inner, f"{label}.{field.name}", [(found.struct, 0)])


def _declared(data: memoryview) -> _Struct:
    """From the exporter's own type where it has one, as formats often leave padding out."""
    source = data.obj
    ctypes = sys.modules.get("ctypes")
    if ctypes and isinstance(source, ctypes.Array | ctypes.Structure | ctypes.Union):
        struct = _from_ctypes(type(source), ctypes)
    else:
        import numpy as np

        try:
            typed = source if isinstance(source, np.ndarray | np.generic) else np.asarray(data)
            struct = _from_dtype(typed.dtype)
        except (ValueError, RuntimeError):  # NumPy cannot read the format
            struct = None
    return struct or _Struct(data.itemsize, [])


def _from_ctypes(ctype: Any, ctypes: Any) -> _Struct | None:
    while issubclass(ctype, ctypes.Array):
        ctype = ctype._type_
    members = [
        _Member(
            name, getattr(ctype, name).offset, ctypes.sizeof(inner), _from_ctypes(inner, ctypes)
        )
        for base in ctype.__mro__
        for name, inner, *bits in vars(base).get("_fields_", ())
        if not bits
    ]
    return _Struct(ctypes.sizeof(ctype), members) if members else None


def _from_dtype(dtype: Any) -> _Struct | None:
    members = [
        _Member(name, offset, inner.itemsize, _from_dtype(inner))
        for name, (inner, offset, *_) in (dtype.base.fields or {}).items()
    ]
    return _Struct(dtype.base.itemsize, members) if members else None
