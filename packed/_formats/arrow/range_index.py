"""A named pandas index that is a range, which an Arrow table holds only in its schema's metadata.

The metadata outlives a sort or a filter, so only a table fresh from its frame is trusted.
"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import numpy as np

from packed._columns.tree import Column, Unreadable
from packed._formats.arrow.arrow_types import pa

_MARK = b"packed.range_index"


def with_index(table: Any, is_fresh: bool = False) -> Any:
    """With a column for each such index, which is of nulls if the rows no longer fit it."""
    metadata = dict(table.schema.metadata or {})
    if b"pandas" not in metadata:
        return table
    with suppress(KeyError, TypeError, ValueError, OverflowError):  # not pandas' own
        for index in json.loads(metadata.pop(b"pandas"))["index_columns"]:
            name = index["name"] if isinstance(index, dict) else None
            if name is None or str(name) in table.schema.names:
                continue
            labels = range(index["start"], index["stop"], index["step"])
            is_whole = len(labels) == len(table) or not len(table)
            column = pa.array(labels.start + labels.step * np.arange(len(table)))
            column = column if is_whole else pa.nulls(len(table))
            mark = None if is_whole and (is_fresh or len(table) < 2) else {_MARK: b""}
            table = table.append_column(
                pa.field(str(name), column.type, not is_whole, mark), column
            )
        return table.replace_schema_metadata(metadata)
    return table


def is_lost(field: Any) -> bool:
    return _MARK in (field.metadata or ()) and field.nullable


def unless_guessed(field: Any, column: Column) -> Column:
    """The column, or one that no field can take if `with_index` had to guess it."""
    if _MARK not in (field.metadata or ()):
        return column
    doubt = "no longer fits its rows" if is_lost(field) else "a sort would have left as it was"
    trust = "" if is_lost(field) else ", or, if the rows were never reordered, import a DataFrame"
    return Unreadable(
        column.count,
        f"the pandas index {field.name!r} is only a range in the table's metadata, which {doubt}: "
        f"call reset_index() before the frame leaves pandas{trust}",
    )
