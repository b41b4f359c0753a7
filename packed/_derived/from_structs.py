"""Classes with the layout of a NumPy dtype or a ctypes structure."""

from __future__ import annotations

import contextlib
import ctypes
import datetime as dt
import sys
from typing import Annotated, Any

from packed import _markers
from packed._c import struct_classes as classes
from packed._core import LayoutError
from packed._derived.making import Member, class_of, field_names
from packed._markers import Bits, ByteOrder, Length, Reference, Unit
from packed._records.functions import fields
from packed._schema.annotations import info_of

_LAYOUT_OPTIONS = {"layout", "pack", "union"}
_FOREIGN_ORDER: Any = "big" if sys.byteorder == "little" else "little"


def _placed_class(struct: classes.Struct, options: dict[str, Any], fill: bool = True) -> Any:
    """Members stay in their places, unless the options ask for a layout of their own.

    Gaps become fields that default to zero or, without `fill`, give None.
    """
    options = {"byteorder": struct.byteorder, **options}
    names = field_names(struct.name, (member.name for member in struct.members))
    if _LAYOUT_OPTIONS & options.keys():
        members = [Member(names[m.name], _with_bits(m), m.name) for m in struct.members]
        return class_of(struct.name, members, {"union": struct.is_union, **options})
    ordered = sorted(struct.members, key=lambda member: member.start)
    columns = {f"member{number}": member.name for number, member in enumerate(ordered)}
    numbered = [member._replace(name=name) for name, member in zip(columns, ordered, strict=True)]
    model = classes.struct_class(struct._replace(members=numbered), {"__module__": __name__})
    if not fill and len(fields(model)) > len(ordered):
        return None
    if info_of(model.__base__).fields:  # only a subclass could have the alignment too
        model = model.__base__
    given = [names[name] for name in columns.values()]
    members = []
    for field in fields(model):
        column, name = columns.get(field.name), field.name
        while name in given:
            name += "_"
        members.append(Member(name if column is None else names[column], field.annotation, column))
    layout = {key: info_of(model).options[key] for key in _LAYOUT_OPTIONS}
    return class_of(struct.name, members, {**layout, **options})


def _with_bits(member: classes.Member) -> Any:
    bits = member.bit_width
    return Annotated[member.annotation, Bits(bits)] if bits else member.annotation


def _nested(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key in ("frozen", "order")}


def dtype_class(name: str, dtype: Any, options: dict[str, Any]) -> Any:
    if dtype.names is None:
        raise TypeError(f"{name} needs a structured dtype, which has named fields, not {dtype}")
    members, keeps_layout = [], True
    for field, own in field_names(name, dtype.names).items():
        part, offset = dtype.fields[field][:2]
        annotation = _from_dtype(f"{name}_{own}", part, _nested(options))
        keeps_layout &= _has_size(annotation, part.itemsize)
        members.append(classes.Member(field, annotation, 8 * offset))
    is_union = len(members) > 1 and all(m.start == 0 and dtype[m.name].itemsize for m in members)
    struct = classes.Struct(name, is_union, dtype.itemsize, min(dtype.alignment, 8), members)
    if not keeps_layout:
        return _placed_class(struct._replace(is_union=False), {"layout": "dense", **options})
    natural = max((info_of(member.annotation).align for member in members), default=1)
    for align in (struct.align, natural):  # a dtype may have C's offsets and not say so
        with contextlib.suppress(LayoutError):
            if cls := _placed_class(struct._replace(align=align), options, fill=False):
                return cls
    return _placed_class(struct, options)


def _has_size(annotation: Any, size: int) -> bool:
    if Reference() in getattr(annotation, "__metadata__", ()):
        return False
    info = info_of(annotation)
    return info.size == size and not info.holds_pointers


def _from_dtype(name: str, dtype: Any, options: dict[str, Any]) -> Any:
    import numpy as np

    kind, size = dtype.kind, dtype.itemsize
    found: Any
    if dtype.subdtype:
        found = _from_dtype(name, dtype.base, options)
        if Reference() in getattr(found, "__metadata__", ()):
            return found
        for length in reversed(dtype.shape):
            found = classes.array(found, length)
        return found
    if dtype.names is not None:
        return dtype_class(name, dtype, options)
    if kind in "UT":
        return _markers.text
    if kind in "SV" and size:
        return Annotated[str, Length(size)] if kind == "S" else Annotated[bytes, Length(size)]
    if kind == "b":
        return bool
    if kind in "iuf" and size <= 8:
        found = getattr(_markers, f"{kind}{8 * (max(size, 4) if kind == 'f' else size)}")
    elif kind in "mM":
        unit: Any = np.datetime_data(dtype)[0]
        if kind == "M" and unit in ("Y", "M", "W", "D"):
            return Annotated[dt.date, Unit("D")]
        unit = unit if unit in ("ms", "us", "ns") else "ns" if unit in ("ps", "fs", "as") else "s"
        found = Annotated[dtype.type, Unit(unit)]
    else:
        return Annotated[object, Reference()]
    return found if dtype.isnative else Annotated[found, ByteOrder(_FOREIGN_ORDER)]


def ctypes_class(name: str, ctype: Any, options: dict[str, Any]) -> Any:
    members = []
    order = _FOREIGN_ORDER if hasattr(ctype, "_swappedbytes_") else "native"
    for owner in reversed(ctype.__mro__):
        for field, part, *width in vars(owner).get("_fields_", ()):
            annotation = _from_ctype(f"{name}.{field}", part, _nested(options))
            offset = vars(owner)[field].offset
            start = _first_bit(ctype, order, field, *width) if width else 8 * offset
            members.append(classes.Member(field, annotation, start, *width))
    size, align = ctypes.sizeof(ctype), min(ctypes.alignment(ctype) or 1, 8)
    struct = classes.Struct(name, issubclass(ctype, ctypes.Union), size, align, members, order)
    return _placed_class(struct, options)


def _first_bit(ctype: Any, order: Any, field: str, width: int) -> int:
    """By trial, as what ctypes says of a bitfield is not always what it does."""
    memory = bytearray(ctypes.sizeof(ctype) + 16)  # with room for an access past either end
    setattr(ctype.from_buffer(memory, 8), field, -1)
    order = sys.byteorder if order == "native" else order
    bits = int.from_bytes(memory[8:-8], order)
    if bits.bit_count() != width:
        raise LayoutError(f"ctypes does not give {ctype.__name__}.{field} its {width} bits")
    end = bits.bit_length()
    return 8 * ctypes.sizeof(ctype) - end if order == "big" else end - width


def _from_ctype(label: str, ctype: Any, options: dict[str, Any]) -> Any:
    if issubclass(ctype, ctypes.Structure | ctypes.Union):
        return ctypes_class(ctype.__name__, ctype, options)
    code, size = getattr(ctype, "_type_", None), ctypes.sizeof(ctype)
    if issubclass(ctype, ctypes.Array):
        return classes.array(_from_ctype(label, code, options), ctype._length_)
    if code == "O":
        raise LayoutError(f"{label} is a py_object, which cannot lie in memory that ctypes owns")
    if code in ("g", "F", "D", "G"):  # long double, and the complex numbers
        return Annotated[bytes, Length(size)]
    kinds = {"?": "bool", "c": "char", "f": "float", "d": "float", **dict.fromkeys("bhilq", "int")}
    found = classes.number(kinds.get(str(code), "uint"), size)  # a pointer is its address
    twins = [
        getattr(ctype, f"__ctype_{order[0]}e__", None) for order in (_FOREIGN_ORDER, sys.byteorder)
    ]
    is_foreign = twins[0] is ctype and twins[1] is not ctype
    return Annotated[found, ByteOrder(_FOREIGN_ORDER)] if is_foreign else found
