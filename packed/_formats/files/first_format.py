"""Recognises the files that format 1 could have saved, as it put no mark on them.

Each is an IPC file of one uncompressed batch, with no metadata and only some of Arrow's types.
"""

from __future__ import annotations

from typing import Any

from packed._formats.arrow.arrow_types import pa

_PLAIN = {
    *(pa.from_numpy_dtype(code) for code in "?bBhHiIqQfd"),
    *(pa.null(), pa.string(), pa.binary(), pa.date32(), pa.time64("us"), pa.duration("us")),
}
_LARGE = {pa.large_string(), pa.large_binary()}


def is_first_format(schema: Any, batches: list[Any], file: Any) -> bool:
    """Whether it could have saved the IPC file in the buffer `file`, which has these batches."""
    if schema.metadata or len(batches) != 1:
        return False
    buffers = (buffer for column in batches[0].columns for buffer in column.buffers() if buffer)
    is_uncompressed = all(0 <= buffer.address - file.address < file.size for buffer in buffers)
    return is_uncompressed and all(_is_written(field, file.size >= 2**31) for field in schema)


def _is_written(field: Any, is_large: bool) -> bool:
    """Whether it wrote such fields. It took the large types only past 2 GB."""
    kind, types = field.type, pa.types
    if field.metadata or not field.nullable:
        return False
    has_parts = types.is_struct(kind) or types.is_list(kind) or types.is_fixed_size_list(kind)
    if has_parts or (is_large and types.is_large_list(kind)):
        return all(_is_written(kind.field(place), is_large) for place in range(kind.num_fields))
    if types.is_timestamp(kind):
        return bool(kind.unit == "us")
    if isinstance(kind, pa.BaseExtensionType):
        return False
    return (
        kind in _PLAIN
        or (is_large and kind in _LARGE)
        or types.is_decimal(kind)
        or types.is_fixed_size_binary(kind)
    )
