"""pandas pairs rows by their labels, and a container by position. This warns where they differ."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from packed._types.warning import warn


def is_pandas(values: object, *class_names: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(values, getattr(pandas, n)) for n in class_names)


def _is_reordering(one: Any, other: Any) -> bool:
    if len(one) != len(other) or one.nlevels != other.nlevels or one.equals(other):
        return False
    return bool(one.isin(other).all() and other.isin(one).all())


def check_positions(values: Any, count: int, what: str) -> None:
    """For a mask or a column that is about to be paired with `count` rows."""
    if not is_pandas(values, "Series", "DataFrame") or values.index.dtype.kind not in "iu":
        return
    if _is_reordering(values.index, sys.modules["pandas"].RangeIndex(count)):
        warn(
            f"{what} is taken by position, but its index puts the rows in another order: "
            "use sort_index() to go by the index, or to_numpy() to go by position"
        )


def _indexes(table: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for name, values in table.items():
        if isinstance(values, Mapping):
            yield from _indexes(values)
        elif is_pandas(values, "Series", "DataFrame"):
            yield name, values.index


def shared_index(table: Mapping[Any, Any]) -> Any:
    """The index that all the Series among the columns have, or None."""
    distinct: list[tuple[Any, Any]] = []
    for name, index in _indexes(table):
        if any(index.equals(other) for _, other in distinct):
            continue
        for first, other in distinct:
            if _is_reordering(index, other):
                warn(
                    f"the Series {first!r} and {name!r} have the same labels in different orders, "
                    "but are paired by position: put them in a DataFrame to pair them by label"
                )
                return None
        distinct.append((name, index))
    return distinct[0][1] if len(distinct) == 1 else None
