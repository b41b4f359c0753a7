"""Converts, as an import would, the values of a row that csrc/python/rows.c cannot store."""

from __future__ import annotations

from typing import Any

from packed._core import TypeInfo
from packed._interop.declared import as_declared, imported_as, is_blank, is_optional
from packed._interop.encoding import cells_for, opened
from packed._interop.foreign import Foreign
from packed._interop.importing import build
from packed._interop.reading import read_all, unchanged
from packed._interop.stored import make_field
from packed._interop.tree import REFUSALS, Objects, Where, logical_in
from packed._types.registry import array_class


def converted(value: object, info: TypeInfo) -> object:
    """What the value stands for in a field of this type; NotImplemented if an import refuses it."""
    field = make_field(info)
    logical = logical_in(field)
    if logical and isinstance(value, str) and not is_blank(value):
        return logical.imported(value)
    where = Where(info.name, None)
    try:
        column = opened(Foreign(Objects([value]), info.name, False), field, where)
        return cells_for(column, field, where)[0]
    except REFUSALS:
        return NotImplemented


def converted_reference(value: object, record: TypeInfo, name: str) -> object:
    declared = imported_as(record, name)
    if declared is None:
        return value
    where = Where(f"{record.name}.{name}", None)
    return as_declared([value], declared, where, is_optional(record, name))[0]


def redefined(container: Any, info: TypeInfo) -> object:
    """The records of an earlier class of the same name, with their fields matched by name."""
    with unchanged(container):
        return build(array_class(info), read_all(container), Where(info.name))
