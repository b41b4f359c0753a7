"""Converts, as an import would, the values of a row that csrc/python/values/rows.c cannot store."""

from __future__ import annotations

from typing import Any

from packed._columns.coercion import Foreign
from packed._columns.declared_types import as_declared, imported_as, is_blank, is_optional
from packed._columns.encoding import cells_for, opened
from packed._columns.importing import build
from packed._columns.reading import read_all, unchanged
from packed._columns.stored_layout import make_field
from packed._columns.tree import REFUSALS, Objects, Where, logical_in
from packed._core import TypeInfo
from packed._schema.memo import per_type
from packed._schema.referents import full_referent, is_complete
from packed._schema.registry import bare_array


def converted(value: object, info: TypeInfo) -> object:
    """What the value stands for in a field of this type; NotImplemented if an import refuses it."""
    field = make_field(info)
    logical = logical_in(field)
    if logical and isinstance(value, str) and not is_blank(value):
        return logical.imported(value)
    where = Where(info.name, None)
    try:
        column = opened(Foreign(Objects([value]), info.name), field, where)
        return cells_for(column, field, where)[0]
    except REFUSALS:
        return NotImplemented


@per_type
def _declarations(record: TypeInfo) -> dict[str, Any]:
    """What `imported_as` gives for those fields in whose annotations every name is defined."""
    return {}


def converted_reference(value: Any, record: TypeInfo, name: str) -> object:
    known = _declarations(record)
    if name not in known and is_complete(full_referent(record, name)):
        known[name] = imported_as(record, name)
    declared = known[name] if name in known else imported_as(record, name)
    if declared is None:
        return value
    where = Where(f"{record.name}.{name}", None)
    return as_declared([value], declared, where, is_optional(record, name))[0]


def redefined(container: Any, info: TypeInfo) -> object:
    """The records of an earlier class of the same name, with their fields matched by name."""
    with unchanged(container):
        return build(bare_array(info), read_all(container), Where(info.name))
