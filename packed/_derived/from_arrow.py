"""Annotations for the fields of an Arrow schema."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

import numpy as np

from packed import _markers
from packed._columns.declared_types import FineTime
from packed._containers.sequences import array_class
from packed._derived.making import Member, class_of, field_names
from packed._formats.arrow.arrow_references import NOTE
from packed._formats.arrow.arrow_types import is_list, pa, retyped
from packed._formats.arrow.origins import original
from packed._markers import Inline, Length, Reference, Scale, Unit
from packed._records.annotations import info_of
from packed._schema.logical.decimals import DIGITS
from packed._schema.logical.times import zone_name

_NESTED_OPTIONS = ("layout", "pack", "byteorder", "frozen", "order")


def schema_class(name: str, fields: Iterable[Any], options: dict[str, Any]) -> Any:
    fields = list(map(original, fields))
    names = field_names(name, (field.name for field in fields))
    inner = {key: options[key] for key in _NESTED_OPTIONS if key in options}
    members = []
    for field in fields:
        own = names[field.name]
        annotation = _inline(field, f"{name}_{own}", inner) or _reference(_plain(field.type))
        members.append(Member(own, annotation, field.name))
    return class_of(name, members, options)


def _plain(kind: Any) -> Any:
    """The type of the values, however they are encoded."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return _plain(kind.value_type)
    is_opaque = isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid()
    return _plain(kind.storage_type) if is_opaque else kind


def _reference(kind: Any) -> Any:
    """The annotation of a reference for an Arrow type, which it carries along for export."""
    if kind == pa.uuid() or kind == pa.time64("ns"):
        return Annotated[(UUID if kind == pa.uuid() else FineTime) | None, Reference()]
    kind = retyped(kind, lambda part: part)  # with Arrow's names for a list's parts, not Parquet's
    return Annotated[Decimal | None if pa.types.is_decimal(kind) else object, Reference(), kind]


def _inline(field: Any, name: str, options: dict[str, Any]) -> Any:
    """The annotation that stores a field inline, or None. `name` is for a class that it needs."""
    kind = _plain(field.type)
    if NOTE in (field.metadata or {}) and "decimal" in str(kind):
        return None  # saved from references, each of which gets its own exponent back
    if pa.types.is_struct(kind):
        found = schema_class(name, kind, options)
        info = info_of(found)
        if field.nullable and (info.holds_refs or info.holds_lists):
            return None
    elif is_list(kind):
        is_fixed = pa.types.is_fixed_size_list(kind)
        if field.nullable or (options.get("frozen") and not is_fixed):
            return None
        item = _inline(kind.value_field, name, options)
        found = item and array_class(info_of(item))
        return Annotated[found, Length(kind.list_size)] if found and is_fixed else found
    else:
        found = _scalar(kind)
    return found | None if found and field.nullable else found


def _scalar(kind: Any) -> Any:
    types = pa.types
    if types.is_boolean(kind):
        return bool
    if types.is_integer(kind):
        return getattr(_markers, f"{'i' if types.is_signed_integer(kind) else 'u'}{kind.bit_width}")
    if types.is_floating(kind):
        return _markers.f64 if kind.bit_width == 64 else _markers.f32
    if types.is_decimal(kind) and 0 <= kind.scale <= DIGITS and kind.precision <= DIGITS:
        return Annotated[Decimal, Scale(kind.scale)]
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _markers.text
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return Annotated[bytes, Inline(15)]
    if types.is_fixed_size_binary(kind) and kind.byte_width:
        return Annotated[bytes, Length(kind.byte_width)]
    if types.is_date(kind):
        return Annotated[dt.date, Unit("D")]
    is_fine = getattr(kind, "unit", None) == "ns"
    if types.is_timestamp(kind):
        return Annotated[
            np.datetime64 if is_fine else dt.datetime,
            Unit(kind.unit, kind.tz and zone_name(kind.tz)),
        ]
    if types.is_duration(kind):
        return Annotated[np.timedelta64 if is_fine else dt.timedelta, Unit(kind.unit)]
    return Annotated[dt.time, Unit(kind.unit)] if types.is_time(kind) and not is_fine else None
