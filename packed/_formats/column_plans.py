"""Plans by which csrc/python/columns/plans.c reads and stores a column without calling Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from packed._columns.checked.array import checked
from packed._columns.checked.optional import over_zeros
from packed._columns.dtypes import dtype_of
from packed._core import ColumnPlan, Field
from packed._schema.logical.base import Logical
from packed._schema.logical.times import TICKS, Time
from packed._schema.paths import optional_member

_API = np._core.multiarray._ARRAY_API  # type: ignore[attr-defined]
# From 1970, the days that Python's classes can hold in any zone.
_FIRST_DAY, _LAST_DAY = -719_160, 2_932_894
_MOST = 2**63 - 1


def plan_column(
    container: Any, path: str, label: str, offset: int, field: Field, final: bool
) -> None:
    """Leaves a plan under a path to one value in each element, or None if its type has none."""
    container._info.memo.setdefault(path, _plan(container, label, offset, field, final))


def _plan(container: Any, label: str, offset: int, field: Field, final: bool) -> ColumnPlan | None:
    member = optional_member(field.info)
    value = member or field
    if (found := _form_of(value)) is None:
        return None
    form, dtype = found
    model = checked(np.empty(0, dtype), label, value.info)
    if member is not None:
        if form not in ("view", "integers") or not dtype.isnative:
            return None
        form, model = "integers", over_zeros(model, np.empty(0, bool))
    distance = member.offset if member else 0
    place = container, offset + distance, value, distance, final
    return ColumnPlan(_API, *place, form, model, dtype.itemsize, _bounds(value))


def _form_of(field: Field) -> tuple[str, np.dtype[Any]] | None:
    """The name of the column's form in plans.c, and its dtype."""
    info, logical = field.info, field.info.logical
    if not info.is_value:
        return None
    if field.bit_width:
        stored = "?" if info.kind == "bool" else f"{info.kind[0]}{info.size}"
        return ("integers", np.dtype(stored)) if info.is_number else None
    if info.is_number or (info.stores_number and logical and logical.view_dtype):
        return "view", dtype_of(info)
    if isinstance(logical, Time):
        return "integers", np.dtype(logical.dtype)
    if logical and logical.classes == (str,):
        return "strings", np.dtype("T")
    has_no_form = logical and type(logical).to_numpy is Logical.to_numpy
    return ("objects", np.dtype(object)) if info.is_reference or has_no_form else None


def _bounds(field: Field) -> tuple[int, int] | None:
    """Stored numbers that the field is sure to take, or None if it takes all that its dtype has."""
    info, time = field.info, field.info.logical
    if field.bit_width:
        width = 1 if info.kind == "bool" else min(field.bit_width - (info.stores_signed), 63)
        return -(2**width) if info.stores_signed else 0, 2**width - 1
    if not isinstance(time, Time):
        return None if info.is_number else (1, 0)
    first, last = (0, 1) if time.kind == "time" else (_FIRST_DAY, _LAST_DAY)
    per_day = TICKS["D"] // TICKS[time.unit]
    return max(first * per_day, -_MOST), min(last * per_day - 1, _MOST)
