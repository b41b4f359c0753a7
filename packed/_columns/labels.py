"""pandas pairs rows by their labels, and a container by position. Where they differ, it raises."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any


def is_pandas(values: object, *class_names: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(values, getattr(pandas, n)) for n in class_names)


def check_positions(values: Any, count: int, what: str) -> None:
    """Refuses a mask or a column for `count` rows if its index shows that it was reordered."""
    if not is_pandas(values, "Series", "DataFrame"):
        return
    index = values.index
    if index.dtype.kind not in "iu" or index.is_monotonic_increasing or not index.is_unique:
        return
    # Integers with no name are the numbers that the rows once had, of which a filter leaves some.
    if index.name is None or (index.min(), index.max(), len(index)) == (0, count - 1, count):
        raise ValueError(
            f"{what} would be taken by position, but its index puts the rows in another order: "
            "use .sort_index() to go by the index, or .to_numpy() to go by position"
        )


def _indexes(table: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for name, values in table.items():
        if isinstance(values, Mapping):
            yield from _indexes(values)
        elif is_pandas(values, "Series", "DataFrame"):
            yield name, values.index


def shared_index(table: Mapping[Any, Any]) -> Any:
    """The index of the Series among the columns, or None. Raises unless they all have the same."""
    indexes = _indexes(table)
    first, shared = next(indexes, (None, None))
    for name, index in indexes:
        if not index.equals(shared):
            raise ValueError(
                f"the Series {first!r} and {name!r} do not have the same labels in the same order: "
                "put them in a DataFrame to pair them by label, or use .to_numpy() to pair them "
                "by position"
            )
    return shared
