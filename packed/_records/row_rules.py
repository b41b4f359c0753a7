"""What a tuple or dict must give to stand for a record. See csrc/python/values/rows.c."""

from __future__ import annotations

import datetime as dt
import enum
from numbers import Number
from types import NoneType
from typing import TypeAlias

from packed._core import Field, TypeInfo, class_info
from packed._records.constructor import has_generated_init
from packed._schema.referents import classes_in, referent

_DATA = (Number, str, bytes, dt.date, dt.time, dt.timedelta, enum.Enum)

# The values that need no converting: None for all, or else the classes whose exact instances do
# not. `list` and `tuple` may come in a pair with the rule for their items.
Taken: TypeAlias = "tuple[type | tuple[type, Taken], ...] | None"


def row_rules(info: TypeInfo) -> tuple[tuple[int, ...], tuple[Taken, ...]]:
    """The positions of the fields that a row must give, and what each reference takes as it is."""
    # A written __init__, like that of an ordinary class, says for itself what it needs.
    is_checked = info.ordinary is None and has_generated_init(info.cls) and not info.is_union
    required = [
        position
        for position, field in enumerate(info.fields)
        if is_checked
        and not (field.name in info.defaults or field.name in info.factories)
        and _is_data(info, field)
    ]
    taken = [
        _taken_as_is(referent(info, f.name)) if f.info.is_reference else None for f in info.fields
    ]
    return tuple(required), tuple(taken)


def _members(declared: object) -> tuple[object, ...]:
    is_union = isinstance(declared, tuple) and declared[0] == "union"
    return declared[1:] if is_union else (declared,)  # type: ignore[index]


def _is_data(record: TypeInfo, field: Field) -> bool:
    """Whether the field's zero would pass for a value, as opposed to None or an empty list."""
    if not field.info.is_reference:
        return _holds_data(field.info)
    members = _members(referent(record, field.name))
    return all(isinstance(each, type) and issubclass(each, _DATA) for each in members)


def _holds_data(info: TypeInfo) -> bool:
    if info.is_record:
        return any(_is_data(info, field) for field in info.fields)
    if info.is_variant:
        return not info.has_none_member
    if info.is_fixed_array:
        return info.size > 0 and info.element is not None and _holds_data(info.element)
    return info.size > 0 and not (info.is_list or info.is_lock)


def _taken_as_is(declared: object) -> Taken:
    if all(cls is object or class_info(cls) for cls in classes_in(declared)):
        return None
    return NoneType, *filter(None, map(_form, _members(declared)))


def _form(declared: object) -> type | tuple[type, Taken] | None:
    match declared:
        case ("list", items):
            return list, _taken_as_is(items)
        case ("tuples", items):
            return tuple, _taken_as_is(items)
        case ("tuple", *_):  # tables have no form for it, so nothing converts it
            return tuple
    return declared if isinstance(declared, type) else None
