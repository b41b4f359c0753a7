"""What a saved file says of the schema that a `record_class` came from, to give that class again.

A saved column has its field's name and allows nulls. Where the class says otherwise, the column's
metadata has "packed.origin": a JSON object that maps its name to [the source's name, whether it
was nullable, such an object for its parts, a time's unit or a fixed array's length or null]. The
last is for Parquet, which has neither seconds nor fixed lists. A list's item is named "". This form
must be read for ever.
"""

from __future__ import annotations

import json
from typing import Any

from packed._columns.spellings import COLUMN_NAMES
from packed._columns.tree import data_fields
from packed._core import TypeInfo
from packed._formats.arrow.arrow_types import is_list, pa, with_item
from packed._schema.paths import optional_member

_NOTE = b"packed.origin"


def with_origins(schema: Any, info: TypeInfo) -> Any:
    """The schema of an export, with the notes for its class."""
    if COLUMN_NAMES not in vars(info.cls):
        return schema
    origins = _parts(info)
    fields = []
    for field in schema:
        origin = origins[field.name]
        note = {_NOTE: json.dumps({field.name: origin})}
        is_plain = origin == [field.name, True, {}, None]
        fields.append(
            field if is_plain else field.with_metadata({**(field.metadata or {}), **note})
        )
    return pa.schema(fields)


def _origin(name: str, info: TypeInfo) -> list[Any]:
    member = optional_member(info)
    value = member.info if member else info
    in_seconds = getattr(value.logical, "unit", None) == "s"
    form = value.length if value.is_fixed_array else "s" if in_seconds else None
    return [name, info.is_variant or info.is_reference, _parts(value), form]


def _parts(info: TypeInfo) -> dict[str, Any]:
    if info.element is not None:
        return {"": _origin("item", info.element)}
    if not info.is_splittable:
        return {}
    columns = {field: column for column, field in getattr(info.cls, COLUMN_NAMES, {}).items()}
    return {f.name: _origin(columns.get(f.name, f.name), f.info) for f in data_fields(info)}


def original(field: Any) -> Any:
    """An Arrow field as it was before it became a field of a class and was saved."""
    note = (field.metadata or {}).get(_NOTE)
    try:
        return field if note is None else _restored(field, json.loads(note).get(field.name))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError(f"the file's note on the column {field.name!r} is damaged") from None


def _restored(field: Any, origin: Any) -> Any:
    if origin is None:
        return field
    name, nullable, parts, form = origin
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([_restored(part, parts.get(part.name)) for part in kind])
    elif is_list(kind):
        item = _restored(kind.value_field, parts.get(""))
        kind = with_item(kind, item) if form is None else pa.list_(item, form)
    elif form and pa.types.is_timestamp(kind):
        kind = pa.timestamp(form, kind.tz)
    elif form and pa.types.is_time32(kind):
        kind = pa.time32(form)
    return pa.field(name, kind, nullable, field.metadata)
