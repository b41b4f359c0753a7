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
from packed._records.annotations import info_of
from packed._records.functions import fields
from packed._schema.foreign_layouts import Foreign, read_ctype, read_dtype

_LAYOUT_OPTIONS = {"layout", "pack", "union"}
_FOREIGN_ORDER: Any = "big" if sys.byteorder == "little" else "little"


def _placed_class(struct: classes.Struct, options: dict[str, Any], fill: bool = True) -> Any:
    """A record class for a struct.

    Members stay in their places, unless the options ask for a layout of their own.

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
    """A record class with the fields of a structured dtype, and its offsets where they can stay."""
    if dtype.names is None:
        raise TypeError(f"{name} needs a structured dtype, which has named fields, not {dtype}")
    members, keeps_layout, names = [], True, field_names(name, dtype.names)
    for field, offset, part, _ in read_dtype(dtype).members:
        annotation = _for_dtype(f"{name}_{names[field]}", part, _nested(options))
        keeps_layout &= _has_size(annotation, part.size)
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


def ctypes_class(name: str, ctype: Any, options: dict[str, Any]) -> Any:
    """A record class with the layout of a ctypes structure or union."""
    members = []
    order = _FOREIGN_ORDER if hasattr(ctype, "_swappedbytes_") else "native"
    for field, offset, part, width in read_ctype(ctype).members:
        annotation = _for_ctype(f"{name}.{field}", part, _nested(options))
        start = _first_bit(ctype, order, field, width) if width else 8 * offset
        members.append(classes.Member(field, annotation, start, width))
    size, align = ctypes.sizeof(ctype), min(ctypes.alignment(ctype) or 1, 8)
    struct = classes.Struct(name, issubclass(ctype, ctypes.Union), size, align, members, order)
    return _placed_class(struct, options)


def _has_size(annotation: Any, size: int) -> bool:
    if Reference() in getattr(annotation, "__metadata__", ()):
        return False
    info = info_of(annotation)
    return info.size == size and not info.holds_pointers


def _first_bit(ctype: Any, order: Any, field: str, width: int) -> int:
    """Finds a bitfield by trial, as what ctypes says of a bitfield is not always what it does."""
    memory = bytearray(ctypes.sizeof(ctype) + 16)  # with room for an access past either end
    setattr(ctype.from_buffer(memory, 8), field, -1)
    order = sys.byteorder if order == "native" else order
    bits = int.from_bytes(memory[8:-8], order)
    if bits.bit_count() != width:
        raise LayoutError(f"ctypes does not give {ctype.__name__}.{field} its {width} bits")
    end = bits.bit_length()
    return 8 * ctypes.sizeof(ctype) - end if order == "big" else end - width


def _for_dtype(name: str, part: Foreign, options: dict[str, Any]) -> Any:
    """The annotation for part of a dtype. What has no inline form becomes a reference."""
    if part.element is not None:
        return _array(_for_dtype(name, part.element, options), part)
    if part.kind == "struct":
        return dtype_class(name, part.source, options)
    if part.source.kind in "UT":
        return _markers.text
    if part.kind in ("char", "bytes") and part.size:
        base: Any = str if part.kind == "char" else bytes
        return Annotated[base, Length(part.size)]
    if part.kind in ("bool", "int", "uint", "float") and part.size <= 8:
        size = max(part.size, 4) if part.kind == "float" else part.size
        return _in_order(classes.number(part.kind, size), part)
    return _for_time(part) if part.source.kind in "mM" else Annotated[object, Reference()]


def _for_time(part: Foreign) -> Any:
    import numpy as np

    unit: Any = np.datetime_data(part.source)[0]
    if part.source.kind == "M" and unit in ("Y", "M", "W", "D"):
        return Annotated[dt.date, Unit("D")]
    unit = unit if unit in ("ms", "us", "ns") else "ns" if unit in ("ps", "fs", "as") else "s"
    return _in_order(Annotated[part.source.type, Unit(unit)], part)


def _for_ctype(label: str, part: Foreign, options: dict[str, Any]) -> Any:
    """The annotation for part of a ctypes type, which is always of the same size."""
    if part.element is not None:
        return _array(_for_ctype(label, part.element, options), part)
    if part.kind == "struct":
        return ctypes_class(part.source.__name__, part.source, options)
    code = getattr(part.source, "_type_", None)
    if code == "O":
        raise LayoutError(f"{label} is a py_object, which cannot lie in memory that ctypes owns")
    if code in ("g", "F", "D", "G"):  # long double, and the complex numbers
        return Annotated[bytes, Length(part.size)]
    if part.kind in ("bool", "char", "int", "uint", "float"):
        return _in_order(classes.number(part.kind, part.size), part)
    return classes.number("uint", part.size)  # an address, or a wide character


def _array(element: Any, part: Foreign) -> Any:
    """Nested arrays of the part's shape. An array of references is one reference."""
    if Reference() not in getattr(element, "__metadata__", ()):
        for length in reversed(part.shape):
            element = classes.array(element, length)
    return element


def _in_order(annotation: Any, part: Foreign) -> Any:
    return Annotated[annotation, ByteOrder(_FOREIGN_ORDER)] if part.is_swapped else annotation
