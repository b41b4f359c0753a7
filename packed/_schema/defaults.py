"""What a field holds when the data being read does not mention it."""

from __future__ import annotations

from typing import Any

from packed._core import Field, TypeInfo
from packed._markers import ZERO


def default_values(record: TypeInfo, field: Field, count: int, label: str) -> list[Any] | None:
    """A value for each of `count` rows, or None if the field is to stay zero."""
    if field.name in record.factories:
        factory = record.factories[field.name]
        return [factory() for _ in range(count)]
    if field.name in record.defaults:
        default = record.defaults[field.name]
        return None if default is ZERO else [default] * count
    if field.info.is_lock or field.size == 0:
        return None
    raise ValueError(f"{label} is missing from the data and has no default")
