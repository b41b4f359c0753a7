"""Warnings of what is allowed but was hardly meant, such as a NumPy type as an annotation."""

from __future__ import annotations

import sys
import types
import typing
from typing import Any, Final, get_args, get_origin

from packed._core import TypeInfo
from packed._markers import Reference
from packed._types.annotations import Context, unwrap
from packed._types.warning import warn

_C_FORMS = {
    "str": "Annotated[str, Length(n)]",
    "bytes": "Annotated[bytes, Length(n)]",
    "list": "Annotated[Array[T], Length(n)]",
    "tuple": "Annotated[Array[T], Length(n)]",
}


def check_inherited_order(name: str, base: TypeInfo, order: str) -> None:
    """For a subclass that adds no fields, so that only a subclass of its own could use `order`."""
    new, old = (sys.byteorder if o == "native" else o for o in (order, base.options["byteorder"]))
    if new != old:
        warn(
            f"{name} has byteorder={order!r}, but the fields that it inherits keep their order: "
            f"use packed.with_byteorder({base.name}, {order!r})"
        )


def check_reference(label: str, annotation: Any, context: Context, in_c_layout: bool) -> None:
    """`annotation` is that of a field that has turned out to be a reference."""
    base, markers = unwrap(annotation, context)
    if Reference in markers:
        return
    if get_origin(base) is Final:
        return check_reference(label, get_args(base)[0], context, in_c_layout)
    is_union = get_origin(base) in (typing.Union, types.UnionType)
    members = [unwrap(each, context) for each in get_args(base)] if is_union else [(base, markers)]
    bare = [
        each for each, marks in members if Reference not in marks and each is not types.NoneType
    ]
    for member in bare:
        if meant := _spelling(member):
            return warn(
                f"{label} is a reference that can hold any object, as {member.__name__} is not a "
                f"field type: write {meant}, or Ref[...] if a reference is meant"
            )
    if in_c_layout and bare:
        name = getattr(get_origin(bare[0]) or bare[0], "__name__", "")
        warn(
            f'{label} is a reference to a Python object, so with layout="c" there is still no C '
            f"struct: write {_C_FORMS.get(name, 'an inline type')}, "
            "or Ref[...] if a reference is meant"
        )


def _spelling(cls: Any) -> str | None:
    """What stores the values of a NumPy scalar type or a ctypes type; None for any other."""
    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if not isinstance(cls, type):
        return None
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
            return _C_FORMS[spelling]
    if cls in numpy.sctypeDict.values():
        return _number(numpy.dtype(cls).kind, numpy.dtype(cls).itemsize)
    return "a type such as i64 or f64"


def _ctypes_spelling(cls: Any, ctypes: Any) -> str:
    code: Any = getattr(cls, "_type_", None)
    if issubclass(cls, ctypes.Array) and code is not None:
        element = "bytes" if code is ctypes.c_char else f"Array[{_ctypes_spelling(code, ctypes)}]"
        return f"Annotated[{element}, Length({cls._length_})]"
    if issubclass(cls, ctypes.Structure | ctypes.Union | ctypes.Array):
        return "a PackedObject class"
    if code == "c":
        return "Annotated[bytes, Length(1)]"
    kind = {**dict.fromkeys("bhilq", "i"), **dict.fromkeys("fdg", "f"), "?": "b"}.get(code, "u")
    return _number(kind, ctypes.sizeof(cls if isinstance(code, str) else ctypes.c_void_p))


def _number(kind: str, size: int) -> str:
    if kind in "iu" and size <= 8:
        return f"{kind}{8 * size}"
    if kind == "f":
        return "f32" if size <= 4 else "f64"
    return "bool" if kind == "b" else "a PackedObject class"
