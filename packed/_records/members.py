"""What a class says of its fields apart from their storage, for the methods that are generated."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from packed._core import Field, TypeInfo
from packed._schema.memo import per_type


class Member(NamedTuple):
    """A field or an `InitVar`."""

    annotation: Any
    kw_only: bool = False
    compare: bool = True
    repr: bool = True
    is_field: bool = True
    default: tuple[Any, ...] = ()  # an InitVar's, if it has one


class Members(NamedTuple):
    """Kept in `TypeInfo.members`."""

    by_name: dict[str, Member]
    compared: tuple[str, ...] | None  # by the generated ==; None to compare by identity
    ordered: tuple[str, ...] | None  # by the generated < and the rest; None if there are none


def comparable(by_name: dict[str, Member]) -> tuple[str, ...]:
    return tuple(name for name, member in by_name.items() if member.is_field and member.compare)


@per_type
def positional(info: TypeInfo) -> tuple[str, ...]:
    """The parameters of the generated constructor that can be given by position."""
    return tuple(name for name, member in info.members.by_name.items() if not member.kw_only)


@per_type
def init_vars(info: TypeInfo) -> dict[str, Member]:
    return {name: member for name, member in info.members.by_name.items() if not member.is_field}


@per_type
def compared_fields(info: TypeInfo) -> list[Field]:
    names = info.members.compared
    return _fields_among(info, comparable(info.members.by_name) if names is None else names)


@per_type
def ordered_fields(info: TypeInfo) -> list[Field]:
    return _fields_among(info, info.members.ordered or ())


def _fields_among(info: TypeInfo, names: tuple[str, ...]) -> list[Field]:
    wanted = set(names)
    return [field for field in info.fields if field.name in wanted and not field.info.is_lock]


def is_missing(value: object) -> bool:
    """Whether this is `dataclasses.MISSING`, or the copy of it that a pickled class brings."""
    from dataclasses import MISSING

    return value is MISSING or type(value).__name__ == "_MISSING_TYPE"


def is_field_call(value: object) -> bool:
    """Whether this came from `dataclasses.field`. That module is slow to import."""
    return "dataclasses" in sys.modules and isinstance(value, sys.modules["dataclasses"].Field)
